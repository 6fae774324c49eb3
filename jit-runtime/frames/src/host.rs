//! Rust closures that compiled code calls.
//!
//! The closure runs only if its headroom is left on the stack, so an overflow is found in compiled code
//! and never inside Rust. Its error or panic is caught, and all its frames have ended, before the gate
//! abandons the compiled ones.

use crate::activation::{Activation, Reason};
use crate::gates::{self, Exit, OVERFLOW, RESUME};
use crate::registry::Registry;
use crate::{Trap, thread};
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The least headroom: enough to walk the frames after a failure.
const MIN_HEADROOM: usize = 16 << 10;

type Closure = dyn Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync;

/// A closure over an array of words. Registered code runs it with a System V call of
/// [`HostFunction::gate`], passing [`HostFunction::address`] and the address of the array.
pub struct HostFunction {
    words: usize,
    headroom: usize,
    closure: Box<Closure>,
}

impl HostFunction {
    /// A function that is given an array of `words` words, and at least `headroom` bytes of stack.
    pub fn new(
        words: usize,
        headroom: usize,
        closure: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Self {
        Self { words, headroom: headroom.max(MIN_HEADROOM), closure: Box::new(closure) }
    }

    /// The address of the routine that runs any host function.
    pub fn gate() -> usize {
        gates::host as *const () as usize
    }

    /// What stands for this function in a call of the gate, for as long as it is not moved.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self) as usize
    }

    /// Apart from [`dispatch`], whose own frame must fit in what the gate has probed.
    ///
    /// # Safety
    ///
    /// `exit` must be the record of the gate's call that is in progress.
    #[inline(never)]
    unsafe fn run(&self, words: &mut [u64], exit: *const Exit, activation: Option<&Activation>) -> usize {
        let previous = activation.map(|activation| (activation, activation.exit.replace(exit)));
        let outcome = catch_unwind(AssertUnwindSafe(|| (self.closure)(words)));
        if let Some((activation, exit)) = previous {
            activation.exit.set(exit);
        }
        let reason = match outcome {
            Ok(Ok(())) => return RESUME,
            Ok(Err(trap)) => Reason::Host(trap),
            Err(payload) => Reason::Panic(payload),
        };
        // SAFETY: the caller's promise.
        unsafe { fail(reason, exit, activation) }
    }
}

/// Runs `function` for the gate, and tells it how to go on.
///
/// # Safety
///
/// `words` must be as many initialized words as `function` takes, and `exit` the gate's record.
pub(crate) unsafe extern "sysv64" fn dispatch(
    function: &HostFunction,
    words: *mut u64,
    exit: *const Exit,
) -> usize {
    // On a stack that is not the thread's own, such as a coroutine's, the difference means nothing and is
    // either negative or too large.
    if (exit as usize).wrapping_sub(thread::stack_limit()) < function.headroom {
        return OVERFLOW;
    }
    // SAFETY: the caller's promises.
    Activation::with_innermost(|activation| unsafe {
        function.run(std::slice::from_raw_parts_mut(words, function.words), exit, activation)
    })
}

/// Gives the landing for a host function's failure.
///
/// # Safety
///
/// `exit` must be the record of the gate's call that is in progress.
#[cold]
unsafe fn fail(reason: Reason, exit: *const Exit, activation: Option<&Activation>) -> usize {
    // SAFETY: the gate's caller is a frame of this thread, inside its innermost activation.
    let abandon =
        |registry: &Registry| Some(unsafe { activation?.abandon(registry, Exit::caller(exit), reason) });
    match Registry::read(abandon) {
        Some(Ok(landing)) => landing,
        _ => {
            eprintln!("a host function failed under compiled code that foreign code had called directly");
            std::process::abort()
        }
    }
}
