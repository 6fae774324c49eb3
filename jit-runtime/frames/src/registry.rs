//! Which function an address belongs to.
//!
//! One tree for the process holds an entry for each group of functions that were installed together. The
//! signal handler reads it under its lock. That is safe because only faults are handled, which a thread
//! causes itself: either it does not hold the lock, and waits for one that will release it, or it does,
//! and is told so, and then it was not running compiled code.

use crate::{Owner, WorldId};
use davit_codegen_x64::tables::ManagedTables;
use davit_codegen_x64::{Convention, FrameTable};
use davit_heap::ForkLock;
use davit_ir_core::{FuncId, Signature};
use davit_ir_lir::RegSet;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub(crate) static REGISTRY: ForkLock<Registry> = ForkLock::new(Registry(BTreeMap::new()));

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
    /// The registers that hold its first parameters throughout.
    pub pinned: Pinned,
}

/// The pinned registers of a function.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pinned {
    pub(crate) all: RegSet,
    pub(crate) references: RegSet,
}

impl Pinned {
    /// Those of a function with `signature`, whose convention is `convention`.
    pub fn new(signature: &Signature, convention: &Convention) -> Self {
        Self { all: RegSet::of(&convention.pinned), references: convention.pinned_references(signature) }
    }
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
        REGISTRY
            .with(|registry| registry.0.insert(address, Entry { functions: functions.clone(), owner: None }));
        Self { address, functions }
    }

    /// Gives the functions an owner, which is not kept alive. Without one, their exits are traps and their
    /// references are in no world.
    ///
    /// # Safety
    ///
    /// What `owner` says of them must be true.
    pub unsafe fn set_owner(&self, owner: Weak<dyn Owner>, world: WorldId) {
        REGISTRY.with(|registry| {
            registry.0.get_mut(&self.address).expect("it is registered").owner = Some((owner, world))
        });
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
pub(crate) struct Registry(BTreeMap<usize, Entry>);

struct Entry {
    functions: Arc<[FunctionInfo]>,
    owner: Option<(Weak<dyn Owner>, WorldId)>,
}

/// An address in a registered function.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    entry: &'a Entry,
    pub function: &'a FunctionInfo,
    /// Of the function in its registration.
    pub index: usize,
    pub offset: u32,
}

impl<'a> Place<'a> {
    /// While a frame is here, something else keeps the owner alive, so the result may be dropped under the lock.
    pub fn owner(&self) -> Option<Arc<dyn Owner>> {
        self.entry.owner.as_ref()?.0.upgrade()
    }

    pub fn world(&self) -> Option<WorldId> {
        self.entry.owner.as_ref().map(|owner| owner.1)
    }

    /// The function's tables, if it has any, with the offset to which a call here returns.
    pub fn tables(&self) -> Option<(&'a ManagedTables, u32)> {
        Some((self.function.frames.managed.as_deref()?, self.offset + 1))
    }
}

impl Registry {
    /// Lends the registry; `None` if this thread was interrupted while it held the lock.
    pub fn read<T>(section: impl FnOnce(&Self) -> Option<T>) -> Option<T> {
        REGISTRY.try_with(|registry| section(registry))?
    }

    pub fn find(&self, address: usize) -> Option<Place<'_>> {
        let (base, entry) = self.0.range(..=address).next_back()?;
        let offset = u32::try_from(address - base).ok()?;
        let index = entry.functions.partition_point(|info| info.offset <= offset).checked_sub(1)?;
        let function = &entry.functions[index];
        let offset = offset - function.offset;
        (offset < function.len).then_some(Place { entry, function, index, offset })
    }
}
