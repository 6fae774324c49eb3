//! What a thread needs before it runs compiled code: the end of its stack, a stack for signals, and a
//! place in the list of threads.
//!
//! The handler for an overflow cannot run on the stack that overflowed. A thread keeps an alternate stack
//! that it already has if that is large enough, and otherwise gets one until it ends.

use crate::threads::Membership;
use crate::{Trap, signals};
use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::{io, ptr};

/// Room for the kernel's signal frame, which is over 10 KB with the largest vector registers, for our
/// handler and for the one that it passes a signal on to.
const SIGNAL_STACK_BYTES: usize = 64 << 10;
const GUARD_BYTES: usize = 4096;

thread_local! {
    static STACK_LIMIT: Cell<usize> = const { Cell::new(0) };
    static PREPARED: OnceCell<Option<Box<Prepared>>> = const { OnceCell::new() };
}

/// The lowest address of this thread's stack, or 0 if it is not known.
#[inline]
pub(crate) fn stack_limit() -> usize {
    STACK_LIMIT.get()
}

/// Whether there are `bytes` of stack below `address`. On a stack that is not the thread's own, such as a
/// coroutine's, the difference means nothing and is either negative or too large.
#[inline]
pub(crate) fn has_room(address: usize, bytes: usize) -> bool {
    address.wrapping_sub(stack_limit()) >= bytes
}

pub(crate) struct Prepared {
    _signal_stack: Option<SignalStack>,
    _membership: Membership,
}

/// Makes the process and this thread ready for compiled code. A thread that is already destroying its
/// locals cannot keep what that takes, and is given it to hold for the call.
#[inline]
pub(crate) fn prepare() -> Result<Option<Box<Prepared>>, Trap> {
    if PREPARED.try_with(|prepared| prepared.get().is_some()) == Ok(true) {
        return Ok(None);
    }
    set_up().map_err(|error| Trap::host(format!("cannot prepare the thread for compiled code: {error}")))
}

#[cold]
fn set_up() -> io::Result<Option<Box<Prepared>>> {
    signals::install();
    STACK_LIMIT.set(find_stack_limit().unwrap_or(0));
    let mut prepared = Some(Box::new(Prepared {
        _signal_stack: SignalStack::install()?,
        _membership: Membership::new(None),
    }));
    let _ = PREPARED.try_with(|kept| kept.set(prepared.take()));
    Ok(prepared)
}

/// For the main thread glibc reads `/proc`, and fails without it.
fn find_stack_limit() -> Option<usize> {
    let (mut attributes, mut low, mut len) = (MaybeUninit::uninit(), ptr::null_mut(), 0);
    // SAFETY: the attributes are used only once the first call has initialized them, and destroyed once.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        let error = libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut len);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
        (error == 0).then_some(low as usize)
    }
}

/// An alternate signal stack above a guard page, which starts at this address.
struct SignalStack(*mut libc::c_void);

impl SignalStack {
    const DISABLED: libc::stack_t =
        libc::stack_t { ss_sp: ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };

    /// `None` if the thread has a good one.
    fn install() -> io::Result<Option<Self>> {
        let current = Self::current();
        if current.ss_flags & libc::SS_DISABLE == 0 && current.ss_size >= SIGNAL_STACK_BYTES {
            return Ok(None);
        }
        let (len, flags) = (GUARD_BYTES + SIGNAL_STACK_BYTES, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let stack = match unsafe { libc::mmap(ptr::null_mut(), len, libc::PROT_NONE, flags, -1, 0) } {
            libc::MAP_FAILED => return Err(io::Error::last_os_error()),
            address => Self(address),
        };
        let new = libc::stack_t { ss_sp: stack.bottom(), ss_flags: 0, ss_size: SIGNAL_STACK_BYTES };
        // SAFETY: the memory is ours, and is unmapped only when it is no longer the signal stack.
        let installed = unsafe {
            libc::mprotect(new.ss_sp, new.ss_size, libc::PROT_READ | libc::PROT_WRITE) == 0
                && libc::sigaltstack(&new, ptr::null_mut()) == 0
        };
        if installed { Ok(Some(stack)) } else { Err(io::Error::last_os_error()) }
    }

    fn current() -> libc::stack_t {
        let mut current = Self::DISABLED;
        // SAFETY: this only writes `current`.
        unsafe { libc::sigaltstack(ptr::null(), &mut current) };
        current
    }

    fn bottom(&self) -> *mut libc::c_void {
        self.0.wrapping_byte_add(GUARD_BYTES)
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        // SAFETY: the memory is ours, and is unmapped only once the kernel no longer uses it. Disabling
        // fails while a handler runs on it, and then it is leaked.
        unsafe {
            if Self::current().ss_sp != self.bottom()
                || libc::sigaltstack(&Self::DISABLED, ptr::null_mut()) == 0
            {
                libc::munmap(self.0, GUARD_BYTES + SIGNAL_STACK_BYTES);
            }
        }
    }
}
