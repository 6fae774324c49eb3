//! Widens lanes, and converts them between integers and floats.

use super::arithmetic::Count;
use super::masks::{LESS_OR_EQUAL, ORDERED};
use super::{Lower, by_size};
use crate::lower::float::rounding_mode;
use crate::opcodes::Op::{self, *};
use davit_ir_core::Opcode::*;
use davit_ir_core::Type::*;
use davit_ir_core::{Node, Type, Value};
use davit_ir_lir::{Operand, VReg};

const SIGN_EXTENDS: [Op; 3] = [Pmovsxbw, Pmovsxwd, Pmovsxdq];

/// The bits of the double 2^52, in whose low word any `u32` can stand to give their sum.
const TWO_52: u64 = 0x4330 << 48;
/// The bits of the single 2^31.
const TWO_31: u64 = 0x4f00_0000;

impl Lower<'_> {
    pub(super) fn vector_conversion(&mut self, node: &Node) -> VReg {
        let (lane, x) = (node.lane(), node.args[0]);
        match node.op {
            VSExtLow => self.widen_low(by_size(SIGN_EXTENDS, lane), x),
            VZExtLow => self.widen_low(by_size([Pmovzxbw, Pmovzxwd, Pmovzxdq], lane), x),
            VSToF => self.widen_low(Cvtdq2pd, x),
            VPromote => self.widen_low(Cvtps2pd, x),
            VSExtHigh => {
                let x = self.vector_source(x);
                let high = self.v1_imm(Pshufd, x, Operand::shuffle(0xee));
                self.unary(by_size(SIGN_EXTENDS, lane), 8, V128, high)
            }
            op => {
                let x = self.low(x);
                match op {
                    VZExtHigh => {
                        self.with_splat(by_size([Punpckhbw, Punpckhwd, Punpckhdq], lane), x, lane, 0)
                    }
                    VUToF => self.unsigned_to_floats(lane, x),
                    VFToSSat => self.floats_to_signed(lane, x),
                    _ => self.floats_to_unsigned(lane, x),
                }
            }
        }
    }

    /// These read 8 bytes, which need no alignment.
    fn widen_low(&mut self, op: Op, x: Value) -> VReg {
        let x = self.reg_or_mem(x, 8);
        self.unary(op, 8, V128, x)
    }

    fn unsigned_to_floats(&mut self, lane: Type, x: VReg) -> VReg {
        if lane == F64 {
            let sum = self.with_splat(Punpckldq, x, I32, TWO_52 >> 32);
            return self.with_splat(Subpd, sum, F64, TWO_52);
        }
        // Both halves convert exactly, so only their sum is rounded.
        let [low, high] = self.split_words(x).map(|half| self.v1(Cvtdq2ps, half));
        let high = self.with_splat(Mulps, high, F32, 65536f32.to_bits().into());
        self.v2(Addps, high, low)
    }

    /// The processor gives the least integer for whatever does not fit, which is right only for what is too low.
    fn floats_to_signed(&mut self, lane: Type, x: VReg) -> VReg {
        let is_number = self.float_mask(ORDERED, lane, x, x);
        let x = self.v2(Pand, is_number, x);
        if lane == F64 {
            let clamped = self.with_splat(Minpd, x, F64, f64::from(i32::MAX).to_bits());
            return self.v1(Cvttpd2dq, clamped);
        }
        let (is_high, converted) = (self.reaches_two_31(x), self.v1(Cvttps2dq, x));
        self.v2(Pxor, converted, is_high)
    }

    fn floats_to_unsigned(&mut self, lane: Type, x: VReg) -> VReg {
        // For a NaN, the maximum is the second operand.
        let x = self.with_splat(if lane == F64 { Maxpd } else { Maxps }, x, lane, 0);
        if lane == F64 {
            let clamped = self.with_splat(Minpd, x, F64, f64::from(u32::MAX).to_bits());
            let whole = self.v1_imm(Roundpd, clamped, Operand::imm(rounding_mode(VTrunc).into()));
            let (sum, zero) = (self.with_splat(Addpd, whole, F64, TWO_52), self.splat(I8, 0));
            return self.v2_imm(Shufps, sum, zero, Operand::shuffle(0x88));
        }
        // From 2^31 on, the conversion gives the top bit, and the excess is converted for the others.
        let excess = self.with_splat(Subps, x, F32, TWO_31);
        let [low, rest] = [x, excess].map(|floats| self.v1(Cvttps2dq, floats));
        let has_excess = self.shift_lanes(VSShr, I32, low, Count::Known(31));
        let (rest, is_high) = (self.v2(Pand, rest, has_excess), self.reaches_two_31(excess));
        let converted = self.v2(Por, low, rest);
        self.v2(Por, converted, is_high)
    }

    fn reaches_two_31(&mut self, x: VReg) -> VReg {
        let limit = self.splat(F32, TWO_31);
        self.float_mask(LESS_OR_EQUAL, F32, limit, x)
    }
}
