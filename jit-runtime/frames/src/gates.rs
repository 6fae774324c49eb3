//! The assembly routines through which control passes between Rust and compiled code.
//!
//! [`entry`] saves the registers that System V preserves and notes its stack pointer, the *landing*.
//! [`leave`] goes back there from any depth, as if the call had returned. [`host`] is the way out to a
//! host function, and saves the same registers in a [`HostRecord`], where a collector can find them.
//! [`exit`] is the way out to an exit's handler, and saves them all in an [`ExitRecord`].
//!
//! Each has unwind directives that hold at every instruction, so debuggers and Rust's backtraces cross it.

use crate::host::{HostFunction, dispatch};
use crate::walk::{Cursor, Registers};
use davit_codegen_x64::registers::{R12, R13, R14, R15, RBP, RBX};
use davit_ir_lir::PReg;
use std::arch::naked_asm;
use std::mem::offset_of;
use std::ptr;

/// What [`host`] leaves on the stack while a host function runs.
#[repr(C)]
pub(crate) struct HostRecord {
    /// The registers of [`HOST_SAVED`], which are loaded from here on the way back.
    saved: [u64; 6],
    return_address: usize,
}

const HOST_SAVED: [PReg; 6] = [R15, R14, R13, R12, RBX, RBP];

/// What [`exit`] leaves on the stack while a handler runs.
#[repr(C)]
pub(crate) struct ExitRecord {
    /// By number. Both kinds are loaded from here on the way back, and `rsp` is set only then.
    pub general: [u64; 16],
    xmm: [[u64; 2]; 16],
    return_address: usize,
}

/// The address of either record, with the lowest bit set for an exit's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Record(usize);

impl Record {
    pub const NONE: Self = Self(0);

    pub fn of_host(record: *mut HostRecord) -> Self {
        Self(record as usize)
    }

    pub fn of_exit(record: *mut ExitRecord) -> Self {
        Self(record as usize | 1)
    }

    /// The state of the frame that called the gate.
    ///
    /// # Safety
    ///
    /// That call must be in progress.
    pub unsafe fn caller(self) -> Cursor {
        let offsets = [offset_of!(HostRecord, return_address), offset_of!(ExitRecord, return_address)];
        // SAFETY: the record is on the stack until the gate returns.
        unsafe { Cursor::returning_from((self.0 & !1) + offsets[self.0 & 1], 0) }
    }

    /// Where the registers of that frame are, while the call is in progress.
    pub fn registers(self) -> Registers {
        let word = |index| ((self.0 & !1) as *mut u64).wrapping_add(index);
        if self.0 & 1 != 0 {
            // An XMM register, whose number is 16 or more, takes two words.
            return Registers(std::array::from_fn(|number| word(number + number.saturating_sub(16))));
        }
        let mut registers = Registers([ptr::null_mut(); _]);
        HOST_SAVED.iter().enumerate().for_each(|(index, reg)| registers.0[reg.index()] = word(index));
        registers
    }
}

/// A dispatcher's answer when compiled code is to go on. Any but these two is a landing to leave for.
pub(crate) const RESUME: usize = 0;
/// A dispatcher's answer when there is too little stack for the client's code.
pub(crate) const OVERFLOW: usize = 1;

/// The stack that a gate makes sure of, for its dispatcher to check the rest with. At most a page, so
/// that the probe cannot skip a guard page.
pub(crate) const PROBED_BYTES: usize = 4096;

/// The body of a gate, as one procedure in the unwind tables.
macro_rules! gate {
    ([$($line:expr),* $(,)?] $(, $($operands:tt)*)?) => {
        naked_asm!(".cfi_startproc", $($line,)* ".cfi_endproc" $(, $($operands)*)?)
    };
}

/// Six pushes and a spare word, which make the stack 16-byte aligned again after a call.
macro_rules! save {
    () => {
        r".irp r, rbp, rbx, r12, r13, r14, r15
            push \r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset \r, 0
        .endr
        sub rsp, 8; .cfi_adjust_cfa_offset 8"
    };
}

macro_rules! restore {
    () => {
        r"add rsp, 8; .cfi_adjust_cfa_offset -8
        .irp r, r15, r14, r13, r12, rbx, rbp
            pop \r; .cfi_adjust_cfa_offset -8; .cfi_same_value \r
        .endr"
    };
}

/// Stores the landing in `landing`, and calls `code(callee, words)`.
///
/// # Safety
///
/// `code` must be a System V function that may be called with those arguments.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn entry(callee: usize, words: *mut u64, code: usize, landing: *mut usize) {
    gate!([save!(), "mov [rcx], rsp", "call rdx", restore!(), "ret"])
}

/// Returns from the call of [`entry`] that stored `landing`.
///
/// # Safety
///
/// That call must be in progress, with only compiled frames inside it.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn leave(landing: usize) -> ! {
    gate!([
        ".cfi_def_cfa rdi, 64; .cfi_offset rbp, -16; .cfi_offset rbx, -24; .cfi_offset r12, -32",
        ".cfi_offset r13, -40; .cfi_offset r14, -48; .cfi_offset r15, -56",
        "mov rsp, rdi; .cfi_def_cfa_register rsp",
        restore!(),
        "ret",
    ])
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
    gate!([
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
        ],
        probed = const PROBED_BYTES,
        no_room = const OVERFLOW,
        dispatch = sym dispatch,
        overflow = sym overflow,
        leave = sym leave,
    )
}

/// Repeats an instruction for each general register but `rsp`, as `r`, with its number as `.Ln`, and another
/// for the number `n` of each XMM register.
macro_rules! each_register {
    ($general:literal, $xmm:literal) => {
        concat!(
            ".set .Ln, 0\n",
            ".irp r, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15\n",
            ".if .Ln != 4\n",
            $general,
            "\n.endif\n.set .Ln, .Ln + 1\n.endr\n",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n",
            $xmm,
            "\n.endr",
        )
    };
}

/// Saves every register, runs the handler of the exit whose stub has called, and does what the dispatcher
/// answers. To go on is to return with the registers that are then in the record. It probes as [`host`] does.
///
/// # Safety
///
/// Only the stub of an exit may call it.
#[unsafe(naked)]
pub(crate) unsafe extern "sysv64" fn exit() {
    gate!([
        "test [rsp - {probed}], eax",
        "sub rsp, {saved}; .cfi_adjust_cfa_offset {saved}",
        each_register!("mov [rsp + 8 * .Ln], \\r; .cfi_rel_offset \\r, 8 * .Ln", "movups [rsp + {vectors} + 16 * \\n], xmm\\n"),
        "mov rbx, rsp; .cfi_def_cfa_register rbx",
        "mov rdi, rsp",
        "and rsp, -16",
        "call {dispatch}",
        "mov rsp, rbx; .cfi_def_cfa_register rsp",
        "mov rdi, rax",
        "cmp rax, {no_room}",
        "ja {leave}",
        each_register!("mov \\r, [rsp + 8 * .Ln]; .cfi_same_value \\r", "movups xmm\\n, [rsp + {vectors} + 16 * \\n]"),
        "je 2f",
        "mov rsp, [rsp + 32]; .cfi_def_cfa_offset 8",
        "ret",
        "2: .cfi_def_cfa_offset {saved} + 8",
        "add rsp, {saved}; .cfi_def_cfa_offset 8",
        "jmp {overflow}",
        ],
        probed = const PROBED_BYTES,
        vectors = const offset_of!(ExitRecord, xmm),
        saved = const offset_of!(ExitRecord, return_address),
        no_room = const OVERFLOW,
        dispatch = sym crate::exit::dispatch,
        overflow = sym overflow,
        leave = sym leave,
    )
}

/// The address that [`Symbol::Exit`](davit_codegen_x64::Symbol::Exit) stands for.
pub fn exit_gate() -> usize {
    exit as *const () as usize
}

/// Raises a stack overflow by way of the signal handler, which has a stack to walk the frames on.
#[unsafe(naked)]
pub(crate) extern "sysv64" fn overflow() -> ! {
    gate!(["ud2"])
}
