//! What a client's collector needs of an engine: roots, safepoints, and host functions that may collect.

use crate::{Error, Func, Jit, Trap, relink};
use davit_frames::{ExitState, Mutator, Stopped};
use davit_ir_core::{Deopt, RootCell, Signature, Type};
use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering};

/// Of so many stops of the world, one searches all code for what can be freed.
const STOPS_PER_SEARCH: u32 = 16;

/// A call of a [managed host function](Jit::managed_host_function). Its references are roots.
pub struct HostCall<'a> {
    jit: &'a Jit,
    args: &'a [Cell<u64>],
    results: &'a [Cell<u64>],
}

impl HostCall<'_> {
    /// The engine that made the function.
    pub fn jit(&self) -> &Jit {
        self.jit
    }

    /// Argument number `index` as it is now, extended with zeros.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[inline]
    pub fn arg(&self, index: usize) -> u64 {
        self.args[index].get()
    }

    /// Sets result number `index`, which is zero until then.
    ///
    /// # Panics
    ///
    /// If there is none.
    #[inline]
    pub fn set_result(&self, index: usize, bits: u64) {
        self.results[index].set(bits);
    }
}

impl Jit {
    /// Like [`Jit::host_function`], for a function that may collect while it still needs its arguments or
    /// has set results: those of type `ref` are roots until it returns. Its calls must be safepoints.
    ///
    /// # Safety
    ///
    /// As for [`Jit::host_function`].
    pub unsafe fn managed_host_function(
        &self,
        name: &str,
        signature: Signature,
        function: impl Fn(&HostCall<'_>) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Func, Error> {
        let types: Box<[Type]> =
            Type::words(&signature.params).chain(Type::words(&signature.results)).collect();
        let (jit, params) = (self.clone(), signature.param_words());
        self.install_host(name, signature, params, move |words| {
            let words = Cell::from_mut(words).as_slice_of_cells();
            let (args, results) = words.split_at(params);
            jit.0.world.id().with_roots(words, &types, || {
                jit.options().stress.collect.iter().for_each(|collect| collect(&jit));
                function(&HostCall { jit: &jit, args, results })
            })
        })
    }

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
