//! One call from Rust into compiled code, and the ways in which it ends.
//!
//! Each call in progress has an [`Activation`] in its Rust frame, linked to the one outside it. A trap
//! ends only the innermost: whoever stops it, the signal handler or a host function's dispatcher, leaves
//! the reason and the frames there and jumps to its landing. The backtrace is named after that, on the
//! ordinary stack, and goes on through the exits of the outer activations.

use crate::gates::{self, Exit};
use crate::registry::Registry;
use crate::walk::{Cursor, Sites};
use crate::{Trap, thread};
use davit_ir_core::TrapCode;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

thread_local! {
    static INNERMOST: Cell<*const Activation> = const { Cell::new(ptr::null()) };
}

/// Why an activation's frames were abandoned.
pub(crate) enum Reason {
    Fault(TrapCode),
    Host(Trap),
    Panic(Box<dyn Any + Send>),
}

pub(crate) struct Activation {
    outer: *const Activation,
    /// The entry gate's stack pointer.
    landing: Cell<usize>,
    /// The record of the host function that is running, or null.
    pub exit: Cell<*const Exit>,
    reason: Cell<Option<Reason>>,
    /// Set along with `reason`.
    sites: Cell<MaybeUninit<Sites>>,
}

/// Calls `code(callee, words)`, a System V function, and turns a trap in it into an error. A panic in a
/// host function that it calls goes on from here.
///
/// The first call in a process installs the signal handlers, and the first on a thread gives it a stack
/// for them; later ones make no system call.
///
/// # Safety
///
/// `code` must be safe to call with those arguments. It and all the compiled code that it runs must stay
/// registered until this returns.
pub unsafe fn enter(code: usize, callee: usize, words: *mut u64) -> Result<(), Trap> {
    let _signal_stack = thread::prepare()?;
    let activation = Activation {
        outer: INNERMOST.get(),
        landing: Cell::new(0),
        exit: Cell::new(ptr::null()),
        reason: Cell::new(None),
        sites: Cell::new(MaybeUninit::uninit()),
    };
    INNERMOST.set(&activation);
    // SAFETY: the caller's promise. The gate returns once, whichever way the code ends.
    unsafe { gates::entry(callee, words, code, activation.landing.as_ptr()) };
    INNERMOST.set(activation.outer);
    activation.reason.take().map_or(Ok(()), |reason| Err(activation.report(reason)))
}

impl Activation {
    /// Lends this thread's innermost activation, if it has one.
    pub fn with_innermost<T>(work: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: an activation is linked only while its call is in progress, and that call outlasts
        // anything that the thread starts meanwhile.
        work(unsafe { INNERMOST.get().as_ref() })
    }

    pub fn landing(&self) -> usize {
        self.landing.get()
    }

    /// Prepares to abandon the frames from `cursor` out, and gives the landing to jump to, or the reason
    /// back if they are not all compiled frames. This allocates and frees nothing.
    ///
    /// # Safety
    ///
    /// `cursor` must be the state of a frame of this thread, inside this activation.
    pub unsafe fn abandon(
        &self,
        registry: &Registry,
        cursor: Cursor,
        reason: Reason,
    ) -> Result<usize, Reason> {
        let mut sites = Sites::new();
        // SAFETY: the caller's promise.
        if !unsafe { sites.walk(registry, cursor, self.landing()) } {
            return Err(reason);
        }
        self.sites.set(MaybeUninit::new(sites));
        self.reason.set(Some(reason));
        Ok(self.landing())
    }

    #[cold]
    fn report(&self, reason: Reason) -> Trap {
        let mut trap = match reason {
            Reason::Fault(code) => Trap::from(code),
            Reason::Host(trap) => trap,
            Reason::Panic(payload) => std::panic::resume_unwind(payload),
        };
        if trap.backtrace().frames.is_empty() {
            // SAFETY: `abandon` set the sites along with the reason.
            let mut sites = unsafe { self.sites.replace(MaybeUninit::uninit()).assume_init() };
            let backtrace = Registry::read(|registry| {
                self.walk_outer(registry, &mut sites);
                Some(sites.resolve(registry))
            });
            *trap.backtrace_mut() = backtrace.unwrap_or_default();
        }
        trap
    }

    /// Adds the frames of the outer activations. One that called foreign code directly has no exit to
    /// start from, and is left out.
    fn walk_outer(&self, registry: &Registry, sites: &mut Sites) {
        let mut next = self.outer;
        // SAFETY: the outer calls are in progress, so their activations are still there.
        while let Some(outer) = unsafe { next.as_ref() }
            && !sites.is_full()
        {
            if !outer.exit.get().is_null() {
                // SAFETY: the host function is running, so its exit and its callers are on the stack.
                unsafe { sites.walk(registry, Exit::caller(outer.exit.get()), outer.landing()) };
            }
            next = outer.outer;
        }
    }
}
