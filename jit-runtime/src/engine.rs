//! The engine: settings, a code heap, and the ways to turn IR into handles.

use crate::link::{self, Bindings, Compiled};
use crate::sources::Alone;
use crate::stubs::{Service, Stubs};
use crate::timing::{Step, Times};
use crate::worker::{Recipe, Worker};
use crate::{Error, Func, Imports, Module, Options, Threads, parallel, relink};
use davit_codegen_x64::{Cpu, Target};
use davit_frames::World;
use davit_heap::Heap;
use davit_ir_core::{FuncId, Linkage};
use davit_ir_ssa::{Builder, Source};
use davit_pass_stress::HookCalls;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A compiler and the memory for its code. Clones share both, and any thread may use them.
///
/// Handles do not borrow the engine: code lives for as long as a handle to it does, and so does its engine.
#[derive(Clone)]
pub struct Jit(pub(crate) Arc<Runtime>);

pub(crate) struct Runtime {
    pub recipe: Arc<Recipe>,
    pub heap: Heap,
    pub stubs: Stubs,
    pub world: World,
    /// How often the world has been stopped.
    pub stops: AtomicU32,
    stress_hook: OnceLock<Service>,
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
        options.target.debug_info |= !options.listeners.is_empty();
        if let Threads::Count(count @ 2..) = options.threads {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(count);
            let pool = pool.thread_name(|index| format!("davit-{index}")).build();
            options.threads = Threads::Pool(Arc::new(pool.map_err(|e| Error::Threads(e.to_string()))?));
        }
        let jit = Self(Arc::new(Runtime {
            heap: match options.listeners.iter().any(|listener| listener.needs_breakpoints()) {
                true => Heap::with_breakpoints(options.code_budget),
                false => Heap::with_budget(options.code_budget),
            },
            stubs: Stubs::new(&options)?,
            recipe: Arc::new(Recipe::new(options)),
            world: World::default(),
            stops: 0.into(),
            stress_hook: OnceLock::new(),
        }));
        if jit.options().stress.hooked() != 0 {
            let runtime = Arc::downgrade(&jit.0);
            let hook =
                jit.0.stubs.service(&jit.0.heap, HookCalls::signature(), jit.options(), move |words| {
                    let jit = Self(runtime.upgrade().expect("code keeps its engine alive"));
                    jit.options().stress.hook(&jit, words[0] as u32)
                })?;
            jit.0.recipe.stress_hook.get_or_init(|| jit.0.stress_hook.get_or_init(|| hook).address());
        }
        Ok(jit)
    }

    /// The settings.
    #[inline]
    pub fn options(&self) -> &Options {
        &self.0.recipe.options
    }

    /// The CPU level and conventions that code is compiled for.
    pub fn target(&self) -> &Target {
        &self.0.recipe.options.target
    }

    /// Finishes and compiles the function in `builder`, on this thread.
    pub fn compile(&self, builder: &mut Builder) -> Result<Func, Error> {
        self.compile_with(builder, &Imports::new())
    }

    /// Like [`Jit::compile`]. Any other function that the code refers to is taken from `imports`.
    pub fn compile_with(&self, builder: &mut Builder, imports: &Imports) -> Result<Func, Error> {
        self.compile_for(self.target(), builder, imports)
    }

    pub(crate) fn compile_for(
        &self,
        target: &Target,
        builder: &mut Builder,
        imports: &Imports,
    ) -> Result<Func, Error> {
        let (source, id) = (Alone(builder.func().decls.clone()), builder.func().id);
        let compiled = Worker::with_cached(|worker| {
            worker.compile(&self.0.recipe, target, &source, id, builder, |_| Ok(()))
        })?;
        let callees = compiled.callees().filter(|&callee| callee != id).collect();
        let bindings = imports.bind(self, source.declarations(), callees)?;
        Ok(self.link(&source, vec![compiled], bindings)?.func_at(0))
    }

    /// Builds and compiles every local function of `source`, in parallel. If several fail, the error is
    /// that of the lowest id. A panic in the source or in a pass reaches the caller.
    pub fn compile_module(&self, source: &dyn Source) -> Result<Module, Error> {
        self.compile_module_with(source, &Imports::new())
    }

    /// Like [`Jit::compile_module`]. Every import that `source` declares is taken from `imports`, except that
    /// one which the target [defines](Target::define) is needed only if the code still refers to it.
    pub fn compile_module_with(&self, source: &dyn Source, imports: &Imports) -> Result<Module, Error> {
        let decls = source.declarations();
        let with = |linkage| decls.functions.keys().filter(move |&id| decls.functions[id].linkage == linkage);
        let is_instruction = |id: &FuncId| self.target().defines(&decls.functions[*id].name);
        let mut bindings =
            imports.bind(self, decls, with(Linkage::Import).filter(|id| !is_instruction(id)).collect())?;
        let compiled = parallel::compile(&self.0.recipe, source, with(Linkage::Local).collect())?;
        if self.target().has_own_instructions() {
            let callees = compiled.iter().flat_map(Compiled::callees);
            let called =
                callees.filter(|id| decls.functions[*id].linkage == Linkage::Import && is_instruction(id));
            imports.bind_more(self, decls, called.collect(), &mut bindings)?;
        }
        self.link(source, compiled, bindings)
    }

    /// The time spent so far in each stage, in order and summed over threads: `build`, `lower`, `allocate`,
    /// `emit` and `link`, with each pass in its place. Empty without [`Options::time_stages`].
    pub fn stage_times(&self) -> Vec<(&'static str, Duration)> {
        self.0.recipe.times.as_ref().map_or_else(Vec::new, Times::read)
    }

    /// The bytes of code that the engine holds, which is what [`Options::code_budget`] limits.
    pub fn code_in_use(&self) -> usize {
        self.0.heap.used()
    }

    /// Frees now whatever code no frame, caller or handle needs, which otherwise happens from time to time.
    /// It waits for no thread, so it leaves what another thread that is running compiled code may be using.
    pub fn reclaim(&self) {
        relink::reclaim();
    }

    fn link(&self, source: &dyn Source, code: Vec<Compiled>, bindings: Bindings) -> Result<Module, Error> {
        self.0
            .recipe
            .stage(Step::Link, || link::unit(self, source.declarations(), code, bindings).map(Module))
    }
}

impl std::fmt::Debug for Jit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let options = &self.0.recipe.options;
        let mut fields = f.debug_struct("Jit");
        fields
            .field("opt_level", &options.opt_level)
            .field("cpu", &options.target.cpu)
            .finish_non_exhaustive()
    }
}
