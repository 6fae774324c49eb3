//! What modules and stores share: the compiler, the numbering of function types, and the host's stubs.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use davit_jit_runtime::registers::RBX;
use davit_jit_runtime::{self as jit, CallConv, Convention, Jit, Options, Signature, Type};
use indexmap::IndexMap;

use crate::error::Error;
use crate::helpers::Helper;
use crate::store;
use crate::types::FuncType;

/// Compiles modules. Clones are the same engine, and any thread may use it.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

struct Shared {
    jit: Jit,
    /// The target's numbers for [`Engine::convention`] and [`Engine::repinning_convention`].
    conventions: [CallConv; 2],
    /// In the order of [`Helper::ALL`].
    helpers: Vec<jit::Func>,
    /// Every function type met so far, and the stub through which host functions of that type are called.
    types: Mutex<IndexMap<FuncType, Option<jit::Func>>>,
}

impl Engine {
    /// An engine whose back end has `options`. They may have no pass or instruction of the client's own.
    pub fn new(options: Options) -> Result<Self, Error> {
        if options.has_client_code() {
            let cause = "a client's pass or instruction could break the sandbox, and needs the unsafe `Engine::with_passes`";
            return Err(Error::Usage(cause.into()));
        }
        // SAFETY: there is no pass or instruction but Davit's own.
        unsafe { Self::with_passes(options) }
    }

    /// Like [`Engine::new`], with any passes and instructions.
    ///
    /// # Safety
    ///
    /// Each pass and instruction of the client's must keep the meaning of the code that it replaces, with all
    /// its traps, and whatever it adds must be sound to run.
    pub unsafe fn with_passes(mut options: Options) -> Result<Self, Error> {
        let mut add = |convention| options.target.add_convention(convention).map_err(jit::Error::from);
        let conventions = [add(Self::convention())?, add(Self::repinning_convention())?];
        let jit = Jit::with_options(options)?;
        let helpers = Helper::ALL.iter().map(|helper| helper.compile(&jit)).collect::<Result<_, _>>()?;
        Ok(Self(Arc::new(Shared { jit, conventions, helpers, types: Mutex::default() })))
    }

    /// How Wasm functions are called: the first parameter is the instance's context, pinned to `rbx`.
    pub fn convention() -> Convention {
        Convention::fast().with_pinned(&[RBX])
    }

    /// The convention of a module that can make a tail call to another instance. Any of its functions may
    /// return with that instance's context in `rbx`, so each caller puts its own back.
    ///
    /// Other modules can call it as if it had [`Engine::convention`]: a call that leaves the instance
    /// passes another context, and so restores its own in either convention.
    pub fn repinning_convention() -> Convention {
        Convention { repins: true, ..Self::convention() }
    }

    /// The back end.
    pub fn jit(&self) -> &Jit {
        &self.0.jit
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn helpers(&self) -> &[jit::Func] {
        &self.0.helpers
    }

    /// The signature of compiled functions of the type `ty`, in a module that `repins` or not.
    pub(crate) fn signature(&self, ty: &FuncType, repins: bool) -> Signature {
        let params = std::iter::once(Type::Ptr).chain(ty.params().iter().map(|param| param.ir()));
        let results = ty.results().iter().map(|result| result.ir());
        Signature::new(params, results).with_conv(self.0.conventions[usize::from(repins)])
    }

    /// A number other than zero that is equal only for equal types. Indirect calls compare these.
    pub(crate) fn signature_number(&self, ty: &FuncType) -> u32 {
        let mut types = self.types();
        let entry = types.entry(ty.clone());
        let number = u32::try_from(entry.index() + 1).expect("so many types do not fit in memory");
        entry.or_default();
        number
    }

    /// The code of every host function of the type `ty`. Its context is the function's number in the store.
    pub(crate) fn host_stub(&self, ty: &FuncType) -> Result<jit::Func, Error> {
        let mut types = self.types();
        let stub = types.entry(ty.clone()).or_default();
        if let Some(stub) = stub {
            return Ok(stub.clone());
        }
        // SAFETY: `call_host` checks the types of the results. A callback that overflows the stack meets
        // the thread's guard page, as any Rust code would.
        let made = unsafe {
            self.jit().host_function("host function", self.signature(ty, false), store::call_host)?
        };
        Ok(stub.insert(made).clone())
    }

    /// No panic can leave the map inconsistent, so poisoning is ignored.
    fn types(&self) -> MutexGuard<'_, IndexMap<FuncType, Option<jit::Func>>> {
        self.0.types.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
