//! Stops the threads that share one collected heap, at their safepoints.
//!
//! Whoever stops a world raises its flag and waits until every other mutator is parked. A mutator parks
//! when it polls the flag, and for as long as it blocks. One that wants to stop a world that is already
//! stopping parks first, so any number may ask at once, and they take turns.

use crate::roots::{self, RootsError};
use crate::threads::{Membership, THREADS, ThreadId, wait_until};
use davit_heap::{ForkLock, Held};
use davit_ir_core::RootCell;
use foldhash::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

/// The threads, frames and embedded references of one collected heap. Clones are the same world.
#[derive(Clone, Default)]
pub struct World(Arc<Shared>);

#[derive(Default)]
struct Shared {
    flag: AtomicBool,
    /// By address, with the number at which the dead ones are next removed.
    cells: ForkLock<(HashMap<usize, Weak<AtomicU64>>, usize)>,
}

/// Tells a [`World`] from the others that are alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorldId(usize);

/// Makes a thread one of those that a collection waits for and finds the roots of, until it is dropped.
#[must_use]
pub struct Mutator {
    _membership: Membership,
    _world: World,
}

/// A world in which only this thread runs. The others go on when this is dropped.
pub struct Stopped {
    world: World,
    /// False if this thread had stopped it already.
    is_outermost: bool,
    _membership: Membership,
}

impl World {
    /// Its identity.
    #[inline]
    pub fn id(&self) -> WorldId {
        WorldId(Arc::as_ptr(&self.0) as usize)
    }

    /// The address of a byte that is not zero while some thread wants the others to stop.
    pub fn flag_address(&self) -> usize {
        self.0.flag.as_ptr() as usize
    }

    /// Makes `cell` a root for as long as it has an owner. Adding it again changes nothing.
    pub fn add_root(&self, cell: &RootCell) {
        self.0.cells.with(|(cells, limit)| {
            if cells.len() >= *limit {
                cells.retain(|_, cell| cell.strong_count() != 0);
                *limit = 2 * cells.len() + 16;
            }
            cells.insert(cell.as_ptr() as usize, Arc::downgrade(cell));
        });
    }

    /// Makes this thread a mutator. This waits while the world is stopped.
    pub fn mutator(&self) -> Mutator {
        Mutator { _membership: Membership::new(Some(self.id())), _world: self.clone() }
    }

    /// Parks this thread, if it is a mutator, while another has the world stopped.
    #[inline]
    pub fn safepoint(&self) {
        if self.0.flag.load(Ordering::Relaxed) {
            drop(self.park());
        }
    }

    /// Runs `work` with this thread parked, and then waits until the world is not stopped.
    ///
    /// # Safety
    ///
    /// `work` must not run compiled code, make or touch roots, or join, leave or stop any world.
    pub unsafe fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        let _parked = self.park();
        work()
    }

    /// Waits until every other mutator is parked. Another thread's collection may come first.
    pub fn stop(&self) -> Stopped {
        let (id, thread, _membership) = (self.id(), ThreadId::current(), Membership::new(Some(self.id())));
        let mut is_outermost = false;
        wait_until(|threads| {
            let must_wait = threads.is_stopped_by_another(id);
            let member = threads.member(thread, Some(id)).expect("the thread has joined");
            if !std::mem::replace(&mut member.parked, must_wait) && must_wait {
                threads.changed();
            }
            if !must_wait && threads.stops.iter().all(|stop| stop.0.id() != id) {
                threads.stops.push((self.clone(), thread));
                self.set_flag(true);
                is_outermost = true;
            }
            let mut others =
                threads.members.iter().filter(|member| member.world == Some(id) && member.thread != thread);
            !must_wait && others.all(|member| member.parked)
        });
        Stopped { world: self.clone(), is_outermost, _membership }
    }

    pub(crate) fn set_flag(&self, raised: bool) {
        self.0.flag.store(raised, Ordering::Relaxed);
    }

    #[cold]
    fn park(&self) -> Parked {
        THREADS.with(|threads| {
            if let Some(member) = threads.member(ThreadId::current(), Some(self.id())) {
                member.parked = true;
                threads.changed();
            }
        });
        Parked(self.id())
    }
}

struct Parked(WorldId);

impl Drop for Parked {
    fn drop(&mut self) {
        wait_until(|threads| {
            let must_wait = threads.is_stopped_by_another(self.0);
            threads.member(ThreadId::current(), Some(self.0)).is_none_or(|member| {
                member.parked = must_wait;
                !must_wait
            })
        });
    }
}

impl Stopped {
    /// Shows `visit` every root once: those of this thread, of the parked mutators and of the cells. A slot
    /// may hold null or a tagged value. On an error, none has been shown.
    ///
    /// # Safety
    ///
    /// A slot may be changed only to the same object's new address. Every call that is in progress in
    /// compiled code must be a safepoint, and `visit` must not run compiled code or touch roots.
    pub unsafe fn visit_roots(&self, mut visit: impl FnMut(&mut u64)) -> Result<(), RootsError> {
        let (mut slots, id, held) = (Vec::new(), self.world.id(), Held::lock());
        for member in THREADS.read(&held).members.iter().filter(|member| member.world == Some(id)) {
            // SAFETY: the thread is this one, or stays parked while the world is stopped.
            unsafe { roots::gather(&held, member.thread.local(), id, &mut slots)? };
        }
        let cells: Vec<_> = self.world.0.cells.read(&held).0.values().filter_map(Weak::upgrade).collect();
        drop(held);
        for slot in slots.into_iter().chain(cells.iter().map(|cell| cell.as_ptr())) {
            // SAFETY: the slot is on a stack that cannot change, or in a cell that no mutator is reading.
            visit(unsafe { &mut *slot });
        }
        Ok(())
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        if self.is_outermost {
            THREADS.with(|threads| {
                threads.stops.retain(|stop| stop.0.id() != self.world.id());
                self.world.set_flag(false);
                threads.changed();
            });
        }
    }
}
