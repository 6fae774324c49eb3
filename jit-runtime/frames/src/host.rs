//! Rust closures that compiled code calls.
//!
//! The closure runs only if its headroom is left on the stack, so an overflow is found in compiled code
//! and never inside Rust. Its error or panic is caught, and all its frames have ended, before the gate
//! abandons the compiled ones.

use crate::activation::Activation;
use crate::gates::{self, HostRecord, OVERFLOW, RESUME, Record};
use crate::{Trap, thread};

/// The least headroom: enough to walk the frames after a failure.
pub(crate) const MIN_HEADROOM: usize = 16 << 10;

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
    /// `record` must be that of the gate's call that is in progress.
    #[inline(never)]
    unsafe fn run(&self, words: &mut [u64], record: Record, activation: Option<&Activation>) -> usize {
        match Activation::call_out(activation, record, || (self.closure)(words)) {
            Ok(()) => RESUME,
            // SAFETY: the caller's promise.
            Err(reason) => unsafe { Activation::fail(activation, record, reason) },
        }
    }
}

/// Runs `function` for the gate, and tells it how to go on.
///
/// # Safety
///
/// `words` must be as many initialized words as `function` takes, and `record` the gate's.
pub(crate) unsafe extern "sysv64" fn dispatch(
    function: &HostFunction,
    words: *mut u64,
    record: *mut HostRecord,
) -> usize {
    if !thread::has_room(record as usize, function.headroom) {
        return OVERFLOW;
    }
    // SAFETY: the caller's promises.
    Activation::with_innermost(|activation| unsafe {
        function.run(
            std::slice::from_raw_parts_mut(words, function.words),
            Record::of_host(record),
            activation,
        )
    })
}
