//! Facts that code depends on, and the telling of that code when one stops being true.
//!
//! A fact is marked as broken and its dependents are read in one section, and code is added only in a
//! section that finds it whole. So code is either refused or told. The list is emptied only once all have
//! been told and the cores synchronized: a second thread that breaks the fact meanwhile does the same work,
//! and so neither returns early.

use crate::{ForkLock, HeapError, synchronize_cores};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

/// Code that an [`Assumption`] can invalidate.
pub trait Dependent: Send + Sync {
    /// Patches the code. This may be called more than once, and the caller synchronizes the cores.
    fn invalidate(self: Arc<Self>) -> Result<(), HeapError>;
}

/// Something that compiled code takes to be true without checking. Clones are the same assumption.
/// Once broken it stays so, and dropping it breaks nothing.
#[derive(Clone, Default)]
pub struct Assumption(Arc<Fact>);

#[derive(Default)]
struct Fact {
    broken: AtomicBool,
    dependents: ForkLock<Vec<Weak<dyn Dependent>>>,
}

impl Assumption {
    /// One that holds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether it has not been invalidated.
    #[inline]
    pub fn holds(&self) -> bool {
        !self.0.broken.load(Ordering::Acquire)
    }

    /// Breaks the assumption. Once this returns, every thread exits at the next patch point that it meets
    /// in dependent code, and no more code can depend on it. Without dependents, it makes no system call.
    ///
    /// It fails only if a `fork` found no memory or file descriptor to copy the code with, and there is
    /// still none. It can then be repeated.
    pub fn invalidate(&self) -> Result<(), HeapError> {
        let dependents = self.0.dependents.with(|dependents| {
            self.0.broken.store(true, Ordering::Release);
            dependents.clone()
        });
        let mut patched = false;
        for dependent in dependents.iter().filter_map(Weak::upgrade) {
            dependent.invalidate()?;
            patched = true;
        }
        if patched {
            synchronize_cores();
        }
        self.0.dependents.with(std::mem::take);
        Ok(())
    }

    /// Adds `dependent`, which is not kept alive. False if the assumption is already broken.
    #[must_use]
    pub fn watch(&self, dependent: Weak<dyn Dependent>) -> bool {
        self.0.dependents.with(|dependents| {
            let holds = self.holds();
            if holds {
                push_weak(dependents, dependent);
            }
            holds
        })
    }

    /// The same for all clones, and different for any other assumption that is alive.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }
}

/// Appends to `list`, and drops its dead entries often enough that it stays in proportion to the live ones.
fn push_weak<T: ?Sized>(list: &mut Vec<Weak<T>>, entry: Weak<T>) {
    if list.len() == list.capacity() {
        list.retain(|entry| entry.strong_count() != 0);
        list.reserve(list.len());
    }
    list.push(entry);
}

impl std::fmt::Debug for Assumption {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Assumption").field("holds", &self.holds()).finish()
    }
}
