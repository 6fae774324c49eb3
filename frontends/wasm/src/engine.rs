//! What modules and stores share: the compiler, the numbering of function types, and the host's stubs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, PoisonError};

use davit_jit_runtime::registers::RBX;
use davit_jit_runtime::{self as jit, CallConv, Convention, Jit, Options, Signature, Type};

use crate::error::Error;
use crate::helpers::Helper;
use crate::signatures::{Lease, Signatures};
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
    signatures: Signatures,
    stubs: Mutex<HashMap<FuncType, Stub>>,
}

/// What host functions of one type are called through. It lasts as long as the engine.
struct Stub {
    code: jit::Func,
    signature: u32,
    _lease: Lease,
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
        Ok(Self(Arc::new(Shared {
            jit,
            conventions,
            helpers,
            signatures: Signatures::default(),
            stubs: Mutex::default(),
        })))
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

    pub(crate) fn signatures(&self) -> &Signatures {
        &self.0.signatures
    }

    /// The code of every host function of the type `ty`, and the type's number. The code's context is the
    /// function's number in the store.
    pub(crate) fn host_stub(&self, ty: &FuncType) -> Result<(jit::Func, u32), Error> {
        // No panic can leave the map inconsistent, so poisoning is ignored.
        let mut stubs = self.0.stubs.lock().unwrap_or_else(PoisonError::into_inner);
        let stub = match stubs.entry(ty.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                // SAFETY: `call_host` checks the types of the results. A callback that overflows the stack
                // meets the thread's guard page, as any Rust code would.
                let code = unsafe {
                    self.jit().host_function("host function", self.signature(ty, false), store::call_host)?
                };
                let (numbers, lease) = self.signatures().lease(std::slice::from_ref(ty));
                entry.insert(Stub { code, signature: numbers[0], _lease: lease })
            }
        };
        Ok((stub.code.clone(), stub.signature))
    }
}
