//! The engine: settings, a code heap, and the ways to turn IR into handles.

use crate::link::{self, Bindings, Compiled};
use crate::sources::Alone;
use crate::stubs::Stubs;
use crate::timing::{Step, Times};
use crate::worker::{Recipe, Worker};
use crate::{Error, Func, Imports, Module, Options, Scalars, Threads, Trap, parallel, typed};
use davit_codegen_x64::{Cpu, Target};
use davit_frames::HostFunction;
use davit_heap::Heap;
use davit_ir_core::{CallConv, Linkage, Signature};
use davit_ir_ssa::{Builder, Source};
use std::sync::Arc;
use std::time::Duration;

/// A compiler and the memory for its code. Clones share both, and any thread may use them.
///
/// Handles do not borrow the engine: code lives for as long as a handle to it does.
#[derive(Clone)]
pub struct Jit {
    recipe: Arc<Recipe>,
    runtime: Arc<Runtime>,
}

/// The part of an engine that its handles need.
pub(crate) struct Runtime {
    pub heap: Heap,
    pub stubs: Stubs,
}

impl Jit {
    /// An engine with the default [`Options`].
    pub fn new() -> Result<Self, Error> {
        Self::with_options(Options::default())
    }

    /// An engine with `options`. A CPU level that this machine lacks is an error.
    pub fn with_options(mut options: Options) -> Result<Self, Error> {
        if Cpu::host() < Some(options.target.cpu) {
            return Err(Error::Cpu(options.target.cpu));
        }
        if let Threads::Count(count @ 2..) = options.threads {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(count);
            let pool = pool.thread_name(|index| format!("davit-{index}")).build();
            options.threads = Threads::Pool(Arc::new(pool.map_err(|e| Error::Threads(e.to_string()))?));
        }
        let runtime = Runtime { heap: Heap::default(), stubs: Stubs::new(&options)? };
        Ok(Self { recipe: Arc::new(Recipe::new(options)), runtime: Arc::new(runtime) })
    }

    /// The CPU level and conventions that code is compiled for.
    pub fn target(&self) -> &Target {
        &self.recipe.options.target
    }

    /// Finishes and compiles the function in `builder`, on this thread.
    pub fn compile(&self, builder: &mut Builder) -> Result<Func, Error> {
        self.compile_with(builder, &Imports::new())
    }

    /// Like [`Jit::compile`]. Any other function that the code refers to is taken from `imports`.
    pub fn compile_with(&self, builder: &mut Builder, imports: &Imports) -> Result<Func, Error> {
        let (source, id) = (Alone(builder.func().decls.clone()), builder.func().id);
        let compiled =
            Worker::with_cached(|worker| worker.compile(&self.recipe, &source, id, builder, |_| Ok(())))?;
        let callees = compiled.callees().filter(|&callee| callee != id);
        let bindings = imports.bind(self, source.declarations(), callees)?;
        Ok(self.link(&source, vec![compiled], bindings)?.func_at(0))
    }

    /// Builds and compiles every local function of `source`, in parallel. If several fail, the error is
    /// that of the lowest id. A panic in the source or in a pass reaches the caller.
    pub fn compile_module(&self, source: &dyn Source) -> Result<Module, Error> {
        self.compile_module_with(source, &Imports::new())
    }

    /// Like [`Jit::compile_module`]. Every import that `source` declares is taken from `imports`.
    pub fn compile_module_with(&self, source: &dyn Source, imports: &Imports) -> Result<Module, Error> {
        let decls = source.declarations();
        let with = |linkage| decls.functions.keys().filter(move |&id| decls.functions[id].linkage == linkage);
        let bindings = imports.bind(self, decls, with(Linkage::Import))?;
        let compiled = parallel::compile(&self.recipe, source, with(Linkage::Local).collect())?;
        self.link(source, compiled, bindings)
    }

    /// Makes `function` callable from compiled code with `signature`, in any convention.
    ///
    /// It is given one word for each parameter or each result, whichever are more. It finds the
    /// arguments there, extended with zeros, and leaves its results there. If it fails or panics, the
    /// compiled frames are abandoned, and the trap or panic goes on from the call that entered them.
    /// It may call compiled code in turn.
    ///
    /// # Safety
    ///
    /// The results must be fit for whatever its callers do with them, and it must use no more stack than
    /// [`Options::host_headroom`] unless it knows that there is more.
    pub unsafe fn host_function(
        &self,
        name: &str,
        signature: Signature,
        function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let headroom = self.recipe.options.host_headroom;
        let host = Arc::new(HostFunction::new(crate::stubs::words(&signature), headroom, function));
        let (stub, decls) = self.runtime.stubs.host(name, signature, &host)?;
        let bindings = Bindings { _host: Some(host), ..Bindings::default() };
        Ok(link::module(&self.runtime, &decls, vec![stub], bindings)?.func_at(0))
    }

    /// Like [`Jit::host_function`], with the signature taken from the closure's types.
    ///
    /// # Safety
    ///
    /// As for [`Jit::host_function`].
    pub unsafe fn typed_host_function<P: Scalars, R: Scalars>(
        &self,
        name: &str,
        conv: CallConv,
        function: impl Fn(P) -> Result<R, Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let untyped = move |words: &mut [u64]| function(P::load(words)).map(|results| results.store(words));
        // SAFETY: the contract is the caller's.
        unsafe { self.host_function(name, typed::signature::<P, R>(conv), untyped) }
    }

    /// The time spent so far in each stage, in order and summed over threads: `build`, each pass,
    /// `lower`, `allocate`, `emit` and `link`. Empty without [`Options::time_stages`].
    pub fn stage_times(&self) -> Vec<(&'static str, Duration)> {
        self.recipe.times.as_ref().map_or_else(Vec::new, Times::read)
    }

    fn link(&self, source: &dyn Source, code: Vec<Compiled>, bindings: Bindings) -> Result<Module, Error> {
        self.recipe.stage(Step::Link, || link::module(&self.runtime, source.declarations(), code, bindings))
    }
}

impl std::fmt::Debug for Jit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let options = &self.recipe.options;
        let mut fields = f.debug_struct("Jit");
        fields
            .field("opt_level", &options.opt_level)
            .field("cpu", &options.target.cpu)
            .finish_non_exhaustive()
    }
}
