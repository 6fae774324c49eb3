//! The operands, sizes and conditions that each opcode takes.

use crate::opcodes::Op;
use crate::vector_instructions::with_vector_instructions;
use davit_ir_lir::{Accepts, Condition, MemoryEffect, Rules};

const fn condition(name: &'static str, negated: u8, swapped: Option<u8>) -> Condition {
    Condition { name, negated: Some(negated), swapped }
}

/// By their hardware numbers, and then the two that take two jumps: floats are ordered and equal, or not.
const CONDITIONS: [Condition; 18] = [
    condition("o", 1, None),
    condition("no", 0, None),
    condition("b", 3, Some(7)),
    condition("ae", 2, Some(6)),
    condition("e", 5, Some(4)),
    condition("ne", 4, Some(5)),
    condition("be", 7, Some(3)),
    condition("a", 6, Some(2)),
    condition("s", 9, None),
    condition("ns", 8, None),
    condition("p", 11, None),
    condition("np", 10, None),
    condition("l", 13, Some(15)),
    condition("ge", 12, Some(14)),
    condition("le", 15, Some(13)),
    condition("g", 14, Some(12)),
    condition("fne", 17, Some(16)),
    condition("feq", 16, Some(17)),
];
const SIMPLE: &[Condition] = CONDITIONS.split_at(16).0;

/// Sets of conditions.
const OVERFLOW: u32 = 0b0011;
const CARRY: u32 = 0b1100;
const ZERO: u32 = 0b11_0000;
/// With the two for floats, which test it too.
const PARITY: u32 = 0b11 << 10 | 0b11 << 16;

const R: Accepts = Accepts::INT;
const I: Accepts = Accepts::IMMEDIATE;
const M: Accepts = Accepts::ADDRESS;
const RM: Accepts = R.union(M).union(Accepts::POOL_ENTRY);
const RW: Accepts = R.union(Accepts::WIDE_IMMEDIATE);
const RI: Accepts = RW.union(I);
const RMW: Accepts = RM.union(RW);
const RMI: Accepts = RM.union(RI);
const X: Accepts = Accepts::FLOAT;
const XP: Accepts = X.union(Accepts::POOL_ENTRY);
const XM: Accepts = XP.union(M).union(Accepts::FLOAT_IMMEDIATE);
const V: Accepts = XP.union(M);
const MASK: Accepts = I.union(Accepts::SHUFFLE_MASK);
const CALLEE: Accepts = R.union(Accepts::SYMBOL);
const KEPT: Accepts = Accepts::REGISTER.union(Accepts::SNAPSHOT);

const ALL: &[u8] = &[1, 2, 4, 8];
const LONG: &[u8] = &[4, 8];

const fn new(operands: &'static [Accepts], sizes: &'static [u8]) -> Rules {
    Rules::new(operands, sizes)
}

const fn vector(operands: &'static [Accepts], sizes: &'static [u8]) -> Rules {
    Rules { result_bytes: Some(16), ..new(operands, sizes) }
}

macro_rules! vector_rules {
    (
        {}
        commuting: $($c:ident $cm:ident),*; binary: $($b:ident $bm:ident),*; binary_imm: $($i:ident $im:ident),*;
        unary: $($u:ident $um:ident),*; unary_imm: $($v:ident $vm:ident),*;
        shift: $($s:ident $sm:ident),*; signs: $($g:ident $gm:ident),*;
    ) => {
        const fn of_vector(op: Op) -> Option<Rules> {
            Some(match op {
                $(Op::$c)|* | $(Op::$b)|* => vector(&[X, X, V], &[16]),
                $(Op::$i)|* => vector(&[X, X, V, MASK], &[16]),
                $(Op::$u)|* => vector(&[X, V], &[16]),
                $(Op::$v)|* => vector(&[X, V, MASK], &[16]),
                $(Op::$s)|* => vector(&[X, X, I], &[16]),
                $(Op::$g)|* => Rules { result_bytes: Some(4), ..new(&[R, X], &[16]) },
                _ => return None,
            })
        }
    };
}

with_vector_instructions!(vector_rules {});

/// The rules of `op`; none for what refers to tables that only lowering makes.
pub const fn of(op: Op) -> Option<Rules> {
    use MemoryEffect::{Orders, Updates, Writes};
    use Op::*;
    Some(match op {
        Mov => new(&[R, RMI], LONG),
        Movzx => new(&[R, RM], &[1, 2, 4]),
        Movsx32 => new(&[R, RM], &[1, 2]),
        Movsx64 => Rules { result_bytes: Some(8), ..new(&[R, RM], &[1, 2, 4]) },
        Store => Rules { memory: Writes, ..new(&[M, RI], ALL) },
        StoreNt => Rules { memory: Writes, ..new(&[M, R], LONG) },
        Lea => {
            Rules { memory: MemoryEffect::None, ..new(const { &[R, M.union(Accepts::POOL_ENTRY)] }, LONG) }
        }
        Symbol => new(&[R, Accepts::SYMBOL], &[8]),
        BlockAddress => new(&[R, Accepts::BLOCK_ADDRESS], &[8]),
        Push => new(&[R, Accepts::UNWIND], &[8]),
        Pop => new(&[R, Accepts::UNWIND], &[8]),

        Add => new(&[R, R, RMI], LONG),
        AddFlags | Adc | Sbb | Sub | And | Or | Xor => new(&[R, R, RMI], ALL),
        Imul => Rules { testable: OVERFLOW | CARRY, ..new(&[R, R, RMW], LONG) },
        ImulImm => Rules { testable: OVERFLOW | CARRY, ..new(&[R, RM, I], LONG) },
        Andn => Rules { testable: !PARITY, ..new(&[R, R, RMW], LONG) },
        Neg | Not => new(&[R, R], ALL),
        Bswap => new(&[R, R], LONG),
        Bts => Rules { testable: CARRY, ..new(&[R, R, R], LONG) },
        Shl | Shr | Sar | Rol => new(&[R, R, I], ALL),
        ShrLow => new(&[R, R, I], LONG),
        ShlCl | ShrCl | SarCl | RolCl | RorCl => new(&[R, R, R], ALL),
        Shlx | Shrx | Sarx => new(&[R, RM, R], LONG),
        Rorx => new(&[R, RM, I], LONG),
        Popcnt | Lzcnt | Tzcnt | Bsf | Bsr => Rules { testable: ZERO, ..new(&[R, RM], LONG) },
        MulWide | ImulWide => Rules { testable: OVERFLOW | CARRY, ..new(&[R, R, R, RMW], LONG) },
        Div | Idiv | Irem => new(&[R, R, R, RMW], LONG),
        AddTo | SubTo | AndTo | OrTo | XorTo => Rules { memory: Updates, ..new(&[M, RI], ALL) },

        AtomicLoad => Rules { memory: Orders, ..new(&[R, M], ALL) },
        Xchg | Xadd | FetchAnd | FetchOr | FetchXor => Rules { memory: Orders, ..new(&[R, R, M], ALL) },
        Cmpxchg => Rules { memory: Orders, testable: u32::MAX, ..new(&[R, R, R, M], ALL) },
        LockAdd | LockSub | LockAnd | LockOr | LockXor => {
            Rules { memory: Orders, testable: u32::MAX, ..new(&[M, RI], ALL) }
        }

        Cmp => new(&[R, RMW], ALL),
        CmpImm => new(&[RM, I], ALL),
        Test => new(&[RM, RI], ALL),
        Bt => Rules { testable: CARRY, ..new(const { &[R, R.union(I)] }, LONG) },
        Set => Rules { conditions: SIMPLE, ..new(&[R], &[4]) },
        Cmov => Rules { conditions: SIMPLE, ..new(&[R, R, RMW], LONG) },
        FCmov => Rules { conditions: &CONDITIONS, ..new(&[X, X, X], &[4, 8, 16]) },
        TrapIf => Rules { conditions: &CONDITIONS, ..new(&[], &[]) },
        Branch => Rules { conditions: &CONDITIONS, successors: Some(2), ..new(&[], &[]) },

        FLoad => new(&[X, XM], &[4, 8, 16]),
        FStore => Rules { memory: Writes, ..new(&[M, X], &[4, 8, 16]) },
        ToXmm => new(&[X, RMW], LONG),
        FromXmm => new(&[R, X], LONG),
        FAdd | FSub | FMul | FDiv | FLesser | FGreater => new(&[X, X, XM], LONG),
        FMask => Rules { variants: &[0, 1, 2, 3, 4, 5, 6, 7], ..new(&[X, X, XM], LONG) },
        FAnd | FOr | FXor => new(&[X, X, XP], LONG),
        FMin | FMax => new(&[X, X, X], LONG),
        FSqrt => new(&[X, X], LONG),
        FRound => Rules { variants: &[8, 9, 10, 11], ..new(&[X, X], LONG) },
        FResize => Rules { result_bytes: Some(0), ..new(&[X, X], LONG) },
        Ucomi => new(&[X, XM], LONG),
        SToF => Rules { variants: LONG, ..new(&[X, R], LONG) },
        U64ToF => Rules { variants: &[0, 8], ..new(&[X, R], LONG) },
        FToSSat => Rules { variants: LONG, result_bytes: Some(0), ..new(&[R, X], LONG) },
        FToU64Sat => Rules { variants: &[0, 8], result_bytes: Some(8), ..new(&[R, X], LONG) },

        Fma => new(&[X, X, X, XM], LONG),
        Pinsr => vector(&[X, X, RM, I], ALL),
        Pextr => new(&[R, X, I], ALL),
        PextrTo => Rules { memory: Writes, ..new(&[M, X, I], ALL) },
        Broadcast => vector(&[X, V], ALL),
        Ptest => new(&[X, V], &[16]),
        Pblendvb => new(&[X, X, V, X], &[16]),
        // These read less than a vector from memory.
        Insertps => vector(&[X, X, V, MASK], &[4, 16]),
        Pmovsxbw | Pmovsxwd | Pmovsxdq | Cvtdq2pd | Pmovzxbw | Pmovzxwd | Pmovzxdq | Cvtps2pd => {
            vector(&[X, V], &[8, 16])
        }

        Entry | Ret => Rules { rest: Accepts::REGISTER, ..new(&[], &[]) },
        Probe => new(&[I], &[8]),
        Call | CallSafepoint => {
            Rules { rest: KEPT.union(Accepts::CLOBBERS), variants: &[], ..new(&[CALLEE, I], &[8]) }
        }
        Guard => Rules { rest: KEPT, conditions: &CONDITIONS, ..new(&[Accepts::SNAPSHOT], &[]) },
        PatchPoint | Exit => Rules { rest: KEPT, ..new(&[Accepts::SNAPSHOT], &[]) },
        Keep => new(&[Accepts::REGISTER], &[]),
        Nop | Int3 | Trap | Fence => new(&[], &[]),
        Jump => Rules { successors: Some(1), ..new(&[], &[]) },
        JumpTo => Rules { successors: None, ..new(&[R], &[8]) },
        Switch => Rules { successors: None, ..new(&[R, Accepts::JUMP_TABLE], LONG) },
        TailCall => Rules { rest: Accepts::REGISTER, ..new(&[CALLEE, I, I], &[8]) },
        _ => return of_vector(op),
    })
}
