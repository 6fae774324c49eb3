//! Instructions that Davit does not have, added without changing it. Together they use every constraint.
//!
//! ```
//! use davit_jit_runtime::{Type::*, *};
//!
//! let mut options = Options::default();
//! options.target.define("crc32", davit_example_custom_instructions::crc32());
//!
//! let mut b = Builder::new("checksum", Signature::new([I64], [I32]));
//! let crc32 = b.declare().import("crc32", Signature::new([I32, I64], [I32]));
//! let start = b.iconst(I32, -1);
//! let sum = b.call(crc32, &[start, b.param(0)]);
//! b.ret(&sum);
//!
//! // SAFETY: the function touches no memory.
//! let checksum = unsafe { Jit::with_options(options)?.compile(&mut b)?.typed::<u64, u32>()? };
//! assert_eq!(!checksum.call(u64::from_le_bytes(*b"12345678"))?, 0x6087_809a);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(clippy::useless_conversion, reason = "`dynasm!` converts every register number")]

use davit_codegen_x64::custom::{Def, Found, Instruction, Temp, Use, dynasmrt};
use davit_codegen_x64::encode::Cond;
use davit_codegen_x64::registers::{R10, RAX, RBX, RCX, RDI, RDX};
use davit_ir_core::{CallConv, TrapCode};
use dynasmrt::{DynasmApi, DynasmLabelApi, dynasm};

/// `(i32, i64) -> i32`: a CRC-32C after eight more bytes, which are read from wherever they are.
pub fn crc32() -> Instruction {
    Instruction::new(|code| {
        let (sum, spare) = (code.output(0), code.temp(0));
        match code.find(1) {
            Found::Register(word) => dynasm!(code; .arch x64; crc32 Rq(sum), Rq(word)),
            Found::Stack(offset) => dynasm!(code; .arch x64; crc32 Rq(sum), QWORD [rsp + offset]),
            Found::Constant(bits) => {
                dynasm!(code; .arch x64; mov Rq(spare), QWORD bits as i64; crc32 Rq(sum), Rq(spare));
            }
        }
    })
    .inputs([Use::REGISTER, Use::ANYWHERE.at_start()])
    .temps([Temp::General])
    .outputs([Def::Reuse(0)])
    .pure()
}

/// `(i64, i64) -> i64`: the unsigned sum, or all ones if that does not fit.
pub fn saturating_add() -> Instruction {
    Instruction::new(|code| {
        let (sum, spare) = (code.output(0), code.temp(0));
        match code.find(1) {
            Found::Constant(bits) => {
                dynasm!(code; .arch x64; mov Rq(spare), QWORD bits as i64; add Rq(sum), Rq(spare))
            }
            _ => {
                let other = code.input(1);
                dynasm!(code; .arch x64; add Rq(sum), Rq(other));
            }
        }
        dynasm!(code; .arch x64; sbb Rq(spare), Rq(spare); or Rq(sum), Rq(spare));
    })
    .inputs([Use::REGISTER, Use::REGISTER_OR_CONSTANT.at_start()])
    .temps([Temp::General])
    .outputs([Def::Reuse(0)])
    .commutative()
    .pure()
}

/// `(i8) -> i32`: whether an even number of bits is set.
pub fn is_even_parity() -> Instruction {
    let emit = Instruction::new(|code| {
        let byte = code.input(0);
        dynasm!(code; .arch x64; test Rb(byte), Rb(byte));
    });
    emit.inputs([Use::REGISTER.at_start()]).outputs([Def::Condition(Cond::P)]).pure()
}

/// `(i64) -> i64`: the bits up to the highest one that is set, in reverse order.
pub fn mirror() -> Instruction {
    Instruction::new(|code| {
        let (mirrored, rest) = (code.output(0), code.temp(0));
        dynasm!(code; .arch x64
            ; xor Rd(mirrored), Rd(mirrored)
            ; again:
            ; shr Rq(rest), 1
            ; adc Rq(mirrored), Rq(mirrored)
            ; test Rq(rest), Rq(rest)
            ; jnz <again
        );
    })
    .inputs([Use::KEEP_ALIVE.at_start()])
    .temps([Temp::CopyOf(0)])
    .outputs([Def::Free])
    .pure()
}

/// `(v128) -> i32`: the wrapped sum of four lanes.
pub fn sum_lanes() -> Instruction {
    Instruction::new(|code| {
        let (sum, vector, work) = (code.output(0), code.input(0), code.temp(0));
        dynasm!(code; .arch x64
            ; pshufd Rx(work), Rx(vector), 0x4e
            ; paddd Rx(work), Rx(vector)
            ; phaddd Rx(work), Rx(work)
            ; movd Rd(sum), Rx(work)
        );
    })
    .inputs([Use::REGISTER.at_start()])
    .temps([Temp::Float])
    .outputs([Def::Free])
    .pure()
}

/// `() -> i64`: the time-stamp counter, once all earlier instructions are done.
pub fn timestamp() -> Instruction {
    Instruction::new(|code| dynasm!(code; .arch x64; lfence; rdtsc)).outputs([Def::Pair(RAX, RDX)])
}

/// `(i32) -> (i32, i32)`: the first two words of a leaf of `cpuid`.
pub fn cpuid() -> Instruction {
    Instruction::new(|code| dynasm!(code; .arch x64; xor ecx, ecx; cpuid))
        .inputs([Use::fixed(RAX).at_start()])
        .temps([Temp::Fixed(RCX)])
        .outputs([Def::Fixed(RAX), Def::Fixed(RBX)])
        .clobbers(RDX.into())
}

/// `(ptr, i64)`: a store that is then written back from the cache. A fault is a trap.
pub fn store_through() -> Instruction {
    Instruction::new(|code| {
        let address = code.input(0);
        code.may_trap(TrapCode::MEMORY_FAULT);
        match code.find(1) {
            Found::Register(value) => dynasm!(code; .arch x64; mov [Rq(address)], Rq(value)),
            Found::Constant(bits) => dynasm!(code; .arch x64; mov QWORD [Rq(address)], bits as i32),
            Found::Stack(_) => unreachable!("a storable input is not on the stack"),
        }
        dynasm!(code; .arch x64; clflush [Rq(address)]);
    })
    .inputs([Use::REGISTER, Use::STORABLE])
}

/// `() -> ptr`: the address of the thread's own storage, which is cheaper to read again than to keep.
pub fn thread_pointer() -> Instruction {
    let emit = Instruction::new(|code| {
        let pointer = code.output(0);
        dynasm!(code; .arch x64; fs mov Rq(pointer), [0]);
    });
    emit.outputs([Def::Free]).at_uses()
}

/// `(T) -> T`: its input, of which the optimizer then knows nothing.
pub fn opaque() -> Instruction {
    Instruction::new(|_| {}).inputs([Use::KEEP_ALIVE]).outputs([Def::Rename(0)]).pure()
}

/// `(ptr, ptr, i64) -> i64`: calls a nested C function, with a static chain and one argument.
pub fn call_nested() -> Instruction {
    Instruction::new(|code| code.call(code.input(0)))
        .inputs([Use::REGISTER, Use::fixed(R10), Use::fixed(RDI)].map(Use::at_start))
        .outputs([Def::CallResult])
        .calls(CallConv::C)
}
