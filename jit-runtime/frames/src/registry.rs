//! Which function an address belongs to.
//!
//! One tree for the process holds an entry for each group of functions that were installed together. The
//! signal handler reads it under its lock. That is safe because only faults are handled, which a thread
//! causes itself: either it does not hold the lock, and waits for one that will release it, or it does,
//! and is told so, and then it was not running compiled code.

use davit_codegen_x64::FrameTable;
use davit_heap::ForkLock;
use davit_ir_core::FuncId;
use std::collections::BTreeMap;
use std::sync::Arc;

static REGISTRY: ForkLock<Registry> = ForkLock::new(Registry(BTreeMap::new()));

/// What the walker knows of one function.
#[derive(Clone, Debug)]
pub struct FunctionInfo {
    /// Where it starts, from the address of its [`Registration`].
    pub offset: u32,
    /// Its size in bytes.
    pub len: u32,
    /// Its id in backtraces.
    pub id: FuncId,
    /// Its name in backtraces.
    pub name: Box<str>,
    /// Whether backtraces show it. Stubs are walked but not shown.
    pub visible: bool,
    /// The shape of its frame, and its sites.
    pub frames: FrameTable,
}

/// Makes functions known to the walker and the signal handler, until it is dropped.
#[derive(Debug)]
pub struct Registration {
    address: usize,
    functions: Arc<[FunctionInfo]>,
}

impl Registration {
    /// Registers `functions`, whose offsets from `address` ascend.
    ///
    /// # Safety
    ///
    /// The tables must describe the code that is there, for as long as the result lives. No other
    /// registration may overlap it. The code must hold nothing that abandoning its frames would break.
    pub unsafe fn new(address: usize, functions: Arc<[FunctionInfo]>) -> Self {
        REGISTRY.with(|registry| registry.0.insert(address, functions.clone()));
        Self { address, functions }
    }

    /// The functions, as they were given.
    #[inline]
    pub fn functions(&self) -> &[FunctionInfo] {
        &self.functions
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        REGISTRY.with(|registry| registry.0.remove(&self.address));
    }
}

/// The functions of each registration, by its address.
pub(crate) struct Registry(BTreeMap<usize, Arc<[FunctionInfo]>>);

/// An address in a registered function.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub function: &'a FunctionInfo,
    pub offset: u32,
}

impl Registry {
    /// Lends the registry; `None` if this thread was interrupted while it held the lock.
    pub fn read<T>(section: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        REGISTRY.try_with(|registry| section(registry))?
    }

    pub fn find(&self, address: usize) -> Option<Place<'_>> {
        let (base, functions) = self.0.range(..=address).next_back()?;
        let offset = u32::try_from(address - base).ok()?;
        let function = functions[..functions.partition_point(|info| info.offset <= offset)].last()?;
        let offset = offset - function.offset;
        (offset < function.len).then_some(Place { function, offset })
    }
}
