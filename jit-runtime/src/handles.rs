//! Handles to installed code, which keep it alive.

use crate::engine::Runtime;
use crate::link::{Bindings, Image};
use crate::{Error, Trap, stubs};
use davit_codegen_x64::Convention;
use davit_frames::FunctionInfo;
use davit_ir_core::{Declarations, FuncId, Signature};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// Functions that were linked together, and all that their code points at.
pub(crate) struct Unit {
    pub image: Image,
    /// One for each function of the image.
    pub entries: Box<[Entry]>,
    pub bindings: Bindings,
    /// The owner of the constant data, if there is any.
    pub _data: Option<Arc<Declarations>>,
    pub runtime: Arc<Runtime>,
}

/// How a function is called from Rust.
pub(crate) struct Entry {
    pub signature: Signature,
    /// The address of the runtime's trampoline for the signature, or 0 until it is first needed.
    pub trampoline: AtomicUsize,
}

impl Drop for Unit {
    /// Frees a chain of imports in a loop, since the client decides how long it is.
    fn drop(&mut self) {
        let mut pending = std::mem::take(&mut self.bindings.funcs);
        while let Some(func) = pending.pop() {
            if let Some(mut unit) = Arc::into_inner(func.unit) {
                pending.append(&mut unit.bindings.funcs);
            }
        }
    }
}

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

    /// The bytes of all the functions, with their tables, their constants and the padding between them.
    pub fn code_bytes(&self) -> usize {
        self.0.image.functions().last().map_or(0, |last| (last.offset + last.len) as usize)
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
    unit: Arc<Unit>,
    index: usize,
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

    /// The linked machine code, with its tables and constants.
    pub fn code(&self) -> &[u8] {
        &self.unit.image.bytes()[self.info().offset as usize..][..self.info().len as usize]
    }

    /// Calls the function with the arguments at the start of `values`, and leaves its results there.
    ///
    /// Each value is the low bits of one word: an argument's other bits are ignored, and a result's are
    /// zero. Pinned parameters are passed like any other. It is an error if `values` is shorter than
    /// the parameters or the results. A panic in a host function goes on from here.
    ///
    /// # Safety
    ///
    /// The IR is trusted as `unsafe` Rust is. With these arguments, every access that it makes must be
    /// valid, or be marked [`TRAPS`](crate::MemFlags::TRAPS) and fault. Every pointer that it calls must
    /// be a function of the stated signature, which stays alive until this call ends.
    pub unsafe fn call(&self, values: &mut [u64]) -> Result<(), Trap> {
        let (needed, given) = (stubs::words(self.signature()), values.len());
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
        let (cached, runtime) = (&self.unit.entries[self.index].trampoline, &self.unit.runtime);
        let mut address = cached.load(Ordering::Acquire);
        if address == 0 {
            address = runtime.stubs.trampoline(&runtime.heap, self.signature())?;
            cached.store(address, Ordering::Release);
        }
        Ok(address)
    }

    pub(crate) fn convention(&self) -> Option<&Convention> {
        self.unit.runtime.stubs.target().convention(self.signature().conv)
    }

    fn info(&self) -> &FunctionInfo {
        &self.unit.image.functions()[self.index]
    }
}

impl fmt::Debug for Func {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Func({:?} at {:#x})", self.name(), self.address())
    }
}
