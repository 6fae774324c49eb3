//! What a client's collector needs of an engine: roots, safepoints, and stopping the world.

use crate::{Jit, relink};
use davit_frames::{ExitState, Mutator, Stopped};
use davit_ir_core::{Deopt, RootCell};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Of so many stops of the world, one searches all code for what can be freed.
const STOPS_PER_SEARCH: u32 = 16;

impl Jit {
    /// A cell that holds the reference `bits`, and is a root for as long as it has an owner. Code that
    /// embeds it is one. Call this on a mutator; the cell can then go to a thread that compiles.
    pub fn root(&self, bits: u64) -> RootCell {
        let cell = RootCell::new(AtomicU64::new(bits));
        self.0.world.add_root(&cell);
        cell
    }

    /// Runs `work` with the references in `words` as roots of this thread.
    #[inline]
    pub fn with_roots<T>(&self, words: &[Cell<u64>], work: impl FnOnce() -> T) -> T {
        self.0.world.id().with_roots(words, &[], work)
    }

    /// Lends `deopt` to `work` in the form that an exit's handler gets, with its references as roots.
    pub fn with_state<T>(&self, deopt: Deopt, work: impl FnOnce(&ExitState) -> T) -> T {
        ExitState::with(self.0.world.id(), deopt, work)
    }

    /// Makes this thread one that collections wait for and find the roots of, until the result is dropped.
    /// If only one thread uses the client's heap, it needs none.
    pub fn mutator(&self) -> Mutator {
        self.0.world.mutator()
    }

    /// Waits, if this thread is a mutator, while another has stopped the world. Otherwise it is one load.
    #[inline]
    pub fn safepoint(&self) {
        self.0.world.safepoint();
    }

    /// The address of the byte that polls test: it is not zero while a thread wants the others to stop.
    pub fn safepoint_flag(&self) -> usize {
        self.0.world.flag_address()
    }

    /// Runs `work`, such as waiting for a lock, as one long safepoint: collections go ahead meanwhile.
    ///
    /// # Safety
    ///
    /// `work` must not run compiled code, touch the client's heap, make or read roots, or call the other
    /// methods for collection of any engine.
    pub unsafe fn blocking<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the contract is the caller's.
        unsafe { self.0.world.blocking(work) }
    }

    /// Waits until every other mutator is at a safepoint, and keeps them there until the result is dropped.
    /// This is itself a safepoint, since another thread may have asked first. It also frees dead code.
    pub fn stop_the_world(&self) -> Stopped {
        let stopped = self.0.world.stop();
        if self.0.stops.fetch_add(1, Ordering::Relaxed) % STOPS_PER_SEARCH == STOPS_PER_SEARCH - 1 {
            relink::reclaim();
        } else if davit_frames::has_retired() {
            davit_frames::reclaim();
        }
        stopped
    }
}
