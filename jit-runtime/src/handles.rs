//! Handles to installed code, which keep it alive.

use crate::unit::Unit;
use crate::{Error, Jit, Trap, stubs};
use davit_codegen_x64::Convention;
use davit_frames::FunctionInfo;
use davit_heap::{Dependent, Held, synchronize_cores};
use davit_ir_core::{FuncId, Signature};
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The compiled functions of one [`Source`](crate::Source). They are freed together, once this and
/// every [`Func`] from it are dropped.
#[derive(Clone)]
pub struct Module(pub(crate) Arc<Unit>);

impl Module {
    /// The function `id`; `None` if it is an import or is not declared.
    pub fn func(&self, id: FuncId) -> Option<Func> {
        self.index_of(id).map(|index| self.func_at(index))
    }

    /// The first local function called `name`.
    pub fn find(&self, name: &str) -> Option<Func> {
        self.0.image.functions().iter().position(|info| *info.name == *name).map(|index| self.func_at(index))
    }

    /// The address of the local function `id`, which holds for as long as the module lives.
    pub fn address(&self, id: FuncId) -> Option<usize> {
        self.index_of(id).map(|index| self.0.image.address(index))
    }

    /// Every local function, by ascending id.
    pub fn funcs(&self) -> impl ExactSizeIterator<Item = Func> {
        (0..self.0.entries.len()).map(|index| self.func_at(index))
    }

    /// The bytes of all the functions, with their jump tables and constants, but not the padding between them.
    pub fn code_bytes(&self) -> usize {
        self.0.image.functions().iter().map(|info| info.len as usize).sum()
    }

    pub(crate) fn func_at(&self, index: usize) -> Func {
        Func { unit: self.0.clone(), index }
    }

    fn index_of(&self, id: FuncId) -> Option<usize> {
        self.0.image.functions().binary_search_by_key(&id, |info| info.id).ok()
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.funcs()).finish()
    }
}

/// A compiled function or a host function. It keeps its code alive, and all that the code imports.
#[derive(Clone)]
pub struct Func {
    pub(crate) unit: Arc<Unit>,
    pub(crate) index: usize,
}

impl Func {
    /// The declared name.
    pub fn name(&self) -> &str {
        &self.info().name
    }

    /// The declared signature.
    pub fn signature(&self) -> &Signature {
        &self.unit.entries[self.index].signature
    }

    /// Where the code starts, for other compiled code to call for as long as this handle lives.
    ///
    /// Foreign code may call it too, in its convention, but a trap is then fatal to the process: there is
    /// no call to return it from.
    pub fn address(&self) -> usize {
        self.unit.image.address(self.index)
    }

    /// The linked machine code, with its jump tables and constants. Code that may be patched is copied.
    pub fn code(&self) -> Cow<'_, [u8]> {
        let bytes =
            || &self.unit.image.memory().bytes()[self.info().offset as usize..][..self.info().len as usize];
        if self.unit.image.has_exits {
            let _no_patches = Held::lock();
            Cow::Owned(bytes().to_vec())
        } else {
            Cow::Borrowed(bytes())
        }
    }

    /// The bytes of the tables that describe the function's frames, stack maps and snapshots.
    pub fn metadata_bytes(&self) -> usize {
        let frames = &self.info().frames;
        let lists = size_of_val(&frames.steps[..]) + size_of_val(&frames.sites[..]);
        size_of::<FunctionInfo>() + lists + frames.managed.as_ref().map_or(0, |tables| tables.size())
    }

    /// Does to this function, the rest of its module and their continuations what breaking one of their
    /// assumptions would: see [`Assumption::invalidate`](crate::Assumption::invalidate).
    pub fn invalidate(&self) -> Result<(), Error> {
        self.unit.clone().invalidate()?;
        synchronize_cores();
        Ok(())
    }

    /// Whether it has not been invalidated.
    pub fn is_valid(&self) -> bool {
        !self.unit.mutable.with(|mutable| mutable.is_invalid)
    }

    /// Drops this handle once no frame needs it. That is for a function whose [address](Func::address) code
    /// could load until now, and may still be running.
    pub fn retire(self) {
        davit_frames::retire(self.unit);
    }

    /// Calls the function with the arguments at the start of `values`, and leaves its results there.
    ///
    /// Each value is the low bits of one word: an argument's other bits are ignored, and a result's are
    /// zero. A `v128` takes two, the low one first. Pinned parameters are passed like any other. It is an error if
    /// `values` is shorter than the parameters or the results. A panic in a host function goes on from here.
    ///
    /// # Safety
    ///
    /// The IR is trusted as `unsafe` Rust is. With these arguments, every access that it makes must be
    /// valid, or be marked [`TRAPS`](crate::MemFlags::TRAPS) and fault. Every pointer that it calls must
    /// be a function of the stated signature, which stays alive until this call ends or is
    /// [retired](Func::retire).
    pub unsafe fn call(&self, values: &mut [u64]) -> Result<(), Trap> {
        let (needed, given) = (stubs::words(self.signature(), 0), values.len());
        if given < needed {
            let name = self.name();
            return Err(Trap::host(format!("calling `{name}` takes {needed} words, but {given} are given")));
        }
        let trampoline = self.trampoline().map_err(Trap::host)?;
        // SAFETY: the trampoline is for this signature, and `self` keeps it and the function registered.
        // There are enough words, and the caller vouches for the IR.
        unsafe { davit_frames::enter(trampoline, self.address(), values.as_mut_ptr()) }
    }

    pub(crate) fn trampoline(&self) -> Result<usize, Error> {
        let (cached, runtime) = (&self.unit.entries[self.index].trampoline, &self.unit.jit.0);
        let mut address = cached.load(Ordering::Acquire);
        if address == 0 {
            address = runtime.stubs.trampoline(&runtime.heap, self.signature())?;
            cached.store(address, Ordering::Release);
        }
        Ok(address)
    }

    pub(crate) fn convention(&self) -> &Convention {
        self.unit.convention(self.index)
    }

    /// Checks that code of `jit` can call it as the function `name` with the signature `wanted`.
    pub(crate) fn check(&self, name: &str, wanted: &Signature, jit: &Jit) -> Result<(), Error> {
        if self.signature() != wanted {
            Err(Error::signature(name, self.signature(), wanted))
        } else if Some(self.convention()) != jit.target().convention(wanted.conv) {
            Err(Error::Convention(name.into()))
        } else {
            Ok(())
        }
    }

    pub(crate) fn info(&self) -> &FunctionInfo {
        &self.unit.image.functions()[self.index]
    }
}

impl fmt::Debug for Func {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Func({:?} at {:#x})", self.name(), self.address())
    }
}
