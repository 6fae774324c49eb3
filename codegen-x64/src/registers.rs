//! The x86-64 registers. General ones have their hardware numbers, and XMM ones 16 more.

use davit_ir_lir::{PReg, RegSet};

macro_rules! registers {
    ($($name:ident $text:literal = $number:literal),*) => {
        $(#[doc = concat!("`", $text, "`.")] pub const $name: PReg = PReg($number);)*

        /// The name of each register.
        pub const NAMES: [&str; PReg::COUNT] = [
            $($text,)*
            "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",
            "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15",
        ];
    };
}

registers!(
    RAX "rax" = 0, RCX "rcx" = 1, RDX "rdx" = 2, RBX "rbx" = 3, RSP "rsp" = 4, RBP "rbp" = 5, RSI "rsi" = 6, RDI "rdi" = 7,
    R8 "r8" = 8, R9 "r9" = 9, R10 "r10" = 10, R11 "r11" = 11, R12 "r12" = 12, R13 "r13" = 13, R14 "r14" = 14, R15 "r15" = 15
);

/// The XMM register `number`, from 0 to 15.
pub const fn xmm(number: u8) -> PReg {
    PReg(16 + number)
}

/// The general registers that can hold values: all but `rsp`.
pub const GENERAL: RegSet = RegSet(0xffff & !(1 << RSP.0));
/// The XMM registers that can hold values: all but [`SCRATCH`].
pub const FLOAT: RegSet = RegSet(0x7fff_0000);
/// Never allocated: memory-to-memory moves and multi-instruction sequences use it freely.
pub const SCRATCH: PReg = xmm(15);
/// Free in every prologue and epilogue, where stack probes count with it.
pub const PROBE: PReg = R11;
