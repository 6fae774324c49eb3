//! One call from Rust into compiled code, and the ways in which it ends.
//!
//! Each call in progress has an [`Activation`] in its Rust frame, linked to the one outside it. A trap
//! ends only the innermost: whoever stops it, the signal handler or a gate's dispatcher, leaves the reason
//! and the frames there and jumps to its landing. The backtrace is named after that, on the ordinary
//! stack, and goes on through the frames of the outer activations.

use crate::abandoned::Abandoned;
use crate::backtrace::Sites;
use crate::gates::{self, Record};
use crate::reclaim::Retired;
use crate::registry::Registry;
use crate::threads::Local;
use crate::walk::{Cursor, Registers, Walked};
use crate::{Trap, thread};
use davit_ir_core::TrapCode;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// Why an activation's frames were abandoned.
pub(crate) enum Reason {
    Fault(TrapCode),
    Host(Trap),
    Panic(Box<dyn Any + Send>),
}

pub(crate) struct Activation {
    pub outer: *const Activation,
    /// The function that was called.
    pub callee: usize,
    /// The entry gate's stack pointer.
    landing: Cell<usize>,
    /// How compiled code has called out to Rust, if that is what is running.
    record: Cell<Record>,
    /// The code of its frames, as of the last search for code to free.
    pub holds: Cell<Option<Box<[Retired]>>>,
    is_abandoned: Cell<bool>,
    /// Set along with `is_abandoned`, so that a call which returns has nothing to read or drop here.
    remains: Cell<MaybeUninit<(Reason, Sites, Abandoned)>>,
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
/// registered until this returns, or be [retired](crate::retire).
pub unsafe fn enter(code: usize, callee: usize, words: *mut u64) -> Result<(), Trap> {
    let _prepared = thread::prepare()?;
    Local::with(|local| {
        let activation = Activation {
            outer: local.innermost.get(),
            callee,
            landing: Cell::new(0),
            record: Cell::new(Record::NONE),
            holds: Cell::new(None),
            is_abandoned: Cell::new(false),
            remains: Cell::new(MaybeUninit::uninit()),
        };
        let _announcement = activation.outer.is_null().then(|| local.announce());
        local.innermost.set(&activation);
        // SAFETY: the caller's promise. The gate returns once, whichever way the code ends.
        unsafe { gates::entry(callee, words, code, activation.landing.as_ptr()) };
        local.innermost.set(activation.outer);
        if activation.is_abandoned.get() { Err(activation.report()) } else { Ok(()) }
    })
}

impl Activation {
    /// Lends this thread's innermost activation, if it has one.
    #[inline]
    pub fn with_innermost<T>(work: impl FnOnce(Option<&Self>) -> T) -> T {
        // SAFETY: an activation is linked only while its call is in progress, and that call outlasts
        // anything that the thread starts meanwhile.
        work(unsafe { Local::with(|local| local.innermost.get()).as_ref() })
    }

    /// `first` and the activations outside it.
    ///
    /// # Safety
    ///
    /// `first` must be null, or a call that stays in progress for `'a`.
    pub unsafe fn chain<'a>(first: *const Self) -> impl Iterator<Item = &'a Self> {
        // SAFETY: the caller's promise, and the outer calls outlast that one.
        unsafe { std::iter::successors(first.as_ref(), |activation| activation.outer.as_ref()) }
    }

    pub fn landing(&self) -> usize {
        self.landing.get()
    }

    /// Runs `work` for the gate that made `record`, with the compiled frames open to walks meanwhile.
    #[inline]
    pub fn call_out<T>(
        activation: Option<&Self>,
        record: Record,
        work: impl FnOnce() -> Result<T, Trap>,
    ) -> Result<T, Reason> {
        let previous = activation.map(|activation| (activation, activation.record.replace(record)));
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if let Some((activation, record)) = previous {
            activation.record.set(record);
        }
        outcome.map_err(Reason::Panic)?.map_err(Reason::Host)
    }

    /// The record of the call out to Rust that is in progress. Foreign code that is called directly has none.
    pub fn record(&self) -> Option<Record> {
        Some(self.record.get()).filter(|&record| record != Record::NONE)
    }

    /// Shows `each` the frames below the call out to Rust, and tells whether those are all of them.
    ///
    /// # Safety
    ///
    /// The activation's thread must be this one, or be parked.
    pub unsafe fn walk<'a>(&self, registry: &'a Registry, each: impl FnMut(&Walked<'a>)) -> bool {
        // SAFETY: the gate's call is in progress, so its record and its callers are on the stack.
        self.record().is_some_and(|record| unsafe { record.caller().walk(registry, self.landing(), each) })
    }

    /// Prepares to abandon the frames from `cursor` out, and gives the landing to jump to, or the reason
    /// back if they are not all compiled frames. This allocates only for frames that own values, and so
    /// never in a signal handler that has interrupted the allocator.
    ///
    /// # Safety
    ///
    /// `cursor` and `registers` must be the state of a frame of this thread, inside this activation.
    pub unsafe fn abandon(
        &self,
        registry: &Registry,
        (cursor, mut registers): (Cursor, Registers),
        reason: Reason,
    ) -> Result<usize, Reason> {
        // An exit's values are its handler's once that has started, and then the reason is no fault.
        let (mut sites, mut abandoned) = (Sites::new(), Abandoned::default());
        let with_exit = matches!(reason, Reason::Fault(_));
        // SAFETY: the caller's promise, and the registers follow the walk.
        let complete = unsafe {
            cursor.walk(registry, self.landing(), |frame| {
                sites.add(frame);
                abandoned.add(frame, &registers, with_exit);
                registers.leave(frame);
            })
        };
        if !complete {
            return Err(reason);
        }
        self.remains.set(MaybeUninit::new((reason, sites, abandoned)));
        self.is_abandoned.set(true);
        Ok(self.landing())
    }

    /// Gives the landing for a failure in the Rust code that a gate has called.
    ///
    /// # Safety
    ///
    /// `record` must be that gate's, whose call is in progress, and `activation` the innermost.
    #[cold]
    #[inline(never)]
    pub unsafe fn fail(activation: Option<&Self>, record: Record, reason: Reason) -> usize {
        // SAFETY: the gate's caller is a frame of this thread, inside its innermost activation.
        let abandon = |registry: &Registry| unsafe {
            Some(activation?.abandon(registry, (record.caller(), record.registers()), reason))
        };
        match Registry::read(abandon) {
            Some(Ok(landing)) => landing,
            _ => {
                eprintln!("a host function failed under compiled code that foreign code had called directly");
                std::process::abort()
            }
        }
    }

    #[cold]
    fn report(&self) -> Trap {
        // SAFETY: this is called once, after `abandon` has set these.
        let (reason, mut sites, abandoned) =
            unsafe { self.remains.replace(MaybeUninit::uninit()).assume_init() };
        let mut outcome = match reason {
            Reason::Fault(code) => Ok(Trap::from(code)),
            Reason::Host(trap) => Ok(trap),
            Reason::Panic(payload) => Err(payload),
        };
        if let Ok(trap) = &mut outcome
            && trap.backtrace().frames.is_empty()
        {
            let backtrace = Registry::read(|registry| {
                // SAFETY: the outer calls are in progress on this thread. One that called foreign code
                // directly has no record to start from, and is left out.
                unsafe {
                    for outer in Self::chain(self.outer) {
                        if !sites.is_full() {
                            outer.walk(registry, |frame| sites.add(frame));
                        }
                    }
                }
                Some(sites.resolve(registry))
            });
            *trap.backtrace_mut() = backtrace.unwrap_or_default();
        }
        abandoned.report();
        outcome.unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    }
}
