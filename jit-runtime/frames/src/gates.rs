//! The assembly routines through which control passes between Rust and compiled code.
//!
//! [`entry`] saves the registers that System V preserves and notes its stack pointer, the *landing*.
//! [`leave`] goes back there from any depth, as if the call had returned. [`host`] is the way out to a
//! host function, and saves the same registers in an [`Exit`], where a collector can find them.

use crate::host::{HostFunction, dispatch};
use crate::walk::Cursor;
use std::arch::naked_asm;
use std::mem::offset_of;

/// What [`host`] leaves on the stack while a host function runs.
#[repr(C)]
pub(crate) struct Exit {
    /// `r15`, `r14`, `r13`, `r12`, `rbx` and `rbp`, which are loaded from here on the way back.
    pub saved: [u64; 6],
    pub return_address: usize,
}

impl Exit {
    /// The state of the frame that called the gate.
    ///
    /// # Safety
    ///
    /// That call must be in progress.
    pub unsafe fn caller(exit: *const Self) -> Cursor {
        // SAFETY: the record is on the stack until the gate returns.
        unsafe { Cursor::returning_from(exit as usize + offset_of!(Self, return_address), 0) }
    }
}

/// [`dispatch`]'s answer when compiled code is to go on. Any but these two is a landing to leave for.
pub(crate) const RESUME: usize = 0;
/// [`dispatch`]'s answer when there is too little stack for the host function.
pub(crate) const OVERFLOW: usize = 1;

/// The stack that [`host`] makes sure of, for [`dispatch`] to check the rest with. At most a page, so
/// that the probe cannot skip a guard page.
pub(crate) const PROBED_BYTES: usize = 4096;

/// Six pushes and a spare word, which make the stack 16-byte aligned again after a call.
macro_rules! save {
    () => {
        "push rbp; push rbx; push r12; push r13; push r14; push r15; sub rsp, 8"
    };
}

macro_rules! restore {
    () => {
        "add rsp, 8; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp"
    };
}

/// Stores the landing in `landing`, and calls `code(callee, words)`.
///
/// # Safety
///
/// `code` must be a System V function that may be called with those arguments.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn entry(callee: usize, words: *mut u64, code: usize, landing: *mut usize) {
    naked_asm!(save!(), "mov [rcx], rsp", "call rdx", restore!(), "ret")
}

/// Returns from the call of [`entry`] that stored `landing`.
///
/// # Safety
///
/// That call must be in progress, with only compiled frames inside it.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn leave(landing: usize) -> ! {
    naked_asm!("mov rsp, rdi", restore!(), "ret")
}

/// Calls `function` on `words` through [`dispatch`], and does what that answers.
///
/// The first instruction is a probe. The signal handler takes a fault there, or at [`overflow`], for a
/// stack overflow in the caller, whose return address is on top of the stack in both places.
///
/// # Safety
///
/// As for [`dispatch`].
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn host(function: *const HostFunction, words: *mut u64) {
    naked_asm!(
        "test [rsp - {probed}], eax",
        save!(),
        "lea rdx, [rsp + 8]",
        "call {dispatch}",
        restore!(),
        "cmp rax, {no_room}",
        "je {overflow}",
        "mov rdi, rax",
        "ja {leave}",
        "ret",
        probed = const PROBED_BYTES,
        no_room = const OVERFLOW,
        dispatch = sym dispatch,
        overflow = sym overflow,
        leave = sym leave,
    )
}

/// Raises a stack overflow by way of the signal handler, which has a stack to walk the frames on.
#[unsafe(naked)]
pub(crate) extern "sysv64" fn overflow() -> ! {
    naked_asm!("ud2")
}
