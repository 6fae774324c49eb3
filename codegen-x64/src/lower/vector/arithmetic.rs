//! The vector arithmetic that has no instruction of its own.

use super::masks::UNORDERED;
use super::{Lower, by_size, of};
use crate::lower::float::rounding_mode;
use crate::opcodes::Op::{self, *};
use davit_ir_core::Opcode::*;
use davit_ir_core::Type::*;
use davit_ir_core::{Function, Node, Opcode, Type, Value};
use davit_ir_lir::{Operand, VReg};

/// How far lanes are shifted: by a constant, or by the low word of a vector.
#[derive(Clone, Copy)]
pub(super) enum Count {
    Known(u32),
    In(VReg),
}

/// Whether the upper half of each 64-bit lane of `value` is known to be zero.
fn has_short_lanes(func: &Function, value: Value) -> bool {
    let is_short =
        |value| func.wide_constant(value).is_some_and(|bits| bits & I64.vector_of(|_| !0 << 32) == 0);
    let node = &func[value];
    match node.op {
        VAnd => is_short(node.args[1]),
        VUShr => node.lane() == I64 && func.constant(node.args[1]).is_some_and(|count| count % 64 >= 32),
        VZExtLow | VZExtHigh => node.lane() == I32,
        _ => is_short(value),
    }
}

impl Lower<'_> {
    pub(super) fn vector_arithmetic(&mut self, node: &Node) -> VReg {
        let (lane, x) = (node.lane(), self.low(node.args[0]));
        let sign = lane.sign_bit();
        match (node.op, lane) {
            (VNeg, F32 | F64) => self.with_splat(Pxor, x, lane, sign),
            (VAbs, F32 | F64) => self.with_splat(Pand, x, lane, !sign),
            (VNeg, _) => {
                let zero = self.splat(lane, 0);
                self.v2(of(VSub, lane), zero, x)
            }
            (VAbs, _) => {
                let zero = self.splat(lane, 0);
                let negative = self.v2(Pcmpgtq, zero, x);
                self.flip_and_subtract(x, negative)
            }
            (VCeil | VFloor | VTrunc | VNearest, _) => self.v1_imm(
                if lane == F32 { Roundps } else { Roundpd },
                x,
                Operand::imm(rounding_mode(node.op).into()),
            ),
            // The first operand of `pmaddubsw` is unsigned, and the second signed.
            (VSPairAdd, I8) => {
                let ones = self.splat(I8, 1);
                self.v2(Pmaddubsw, ones, x)
            }
            (VUPairAdd, I8) => self.with_splat(Pmaddubsw, x, I8, 1),
            (VSPairAdd, _) => self.with_splat(Pmaddwd, x, I16, 1),
            (VUPairAdd, _) => {
                let [low, high] = self.split_words(x);
                self.v2(Paddd, low, high)
            }
            (VPopcnt, _) => {
                let table = self.vector_constant(I8.vector_of(|nibble| nibble.count_ones().into()));
                let shifted = self.shift_lanes(VUShr, I16, x, Count::Known(4));
                let [low, high] = [x, shifted].map(|bytes| {
                    let nibbles = self.with_splat(Pand, bytes, I8, 15);
                    self.v2(Pshufb, table, nibbles)
                });
                self.v2(Paddb, low, high)
            }
            (VMul, _) => self.long_lane_product(node, x),
            (VShl | VUShr | VSShr, _) => self.vector_shift(node, x),
            _ => {
                let y = self.low(node.args[1]);
                self.binary_sequence(node.op, lane, x, y)
            }
        }
    }

    /// Multiplies 64-bit lanes by their halves, leaving out the upper ones that are known to be zero.
    fn long_lane_product(&mut self, node: &Node, x: VReg) -> VReg {
        let y = self.low(node.args[1]);
        let terms = [(node.args[0], x, y), (node.args[1], y, x)].map(|(value, high, low)| {
            (!has_short_lanes(self.func, value)).then(|| {
                let high = self.shift_lanes(VUShr, I64, high, Count::Known(32));
                self.v2(Pmuludq, high, low)
            })
        });
        let cross = terms.into_iter().flatten().reduce(|left, right| self.v2(Paddq, left, right));
        let high = cross.map(|cross| self.shift_lanes(VShl, I64, cross, Count::Known(32)));
        let low = self.v2(Pmuludq, x, y);
        high.map_or(low, |high| self.v2(Paddq, low, high))
    }

    fn binary_sequence(&mut self, op: Opcode, lane: Type, x: VReg, y: VReg) -> VReg {
        match op {
            // Only the least number times itself overflows, and that alone gives the least number.
            VQ15Mul => {
                let product = self.v2(Pmulhrsw, x, y);
                let overflowed = self.with_splat(Pcmpeqw, product, I16, 0x8000);
                self.v2(Pxor, product, overflowed)
            }
            // The instructions give their second operand for zeros and NaNs, so both orders are joined.
            _ => {
                let (pick, join) = if op == VFMin { (VLesser, Por) } else { (VGreater, Pand) };
                let [one, other] = [(x, y), (y, x)].map(|(x, y)| self.v2(of(pick, lane), x, y));
                let (joined, is_nan) = (self.v2(join, one, other), self.float_mask(UNORDERED, lane, x, y));
                let above_payload = Count::Known(if lane == F32 { 10 } else { 13 });
                let payload = self.shift_lanes(VUShr, lane, is_nan, above_payload);
                let filled = self.v2(Por, joined, is_nan);
                self.v2(Pandn, payload, filled)
            }
        }
    }

    /// The product of two vectors that are widened alike, where that can be had without widening them.
    pub(super) fn widened_product(&mut self, node: &Node) -> Option<VReg> {
        let ([x, y], lane) = ([0, 1].map(|index| self.func[node.args[index]]), node.lane());
        let is_widening = matches!(x.op, VSExtLow | VSExtHigh | VZExtLow | VZExtHigh);
        let is_alike = (x.op, x.aux) == (y.op, y.aux) && matches!((x.lane(), lane), (I16, I32) | (I32, I64));
        // Widening a load is free.
        if !is_widening
            || !is_alike
            || lane == I32 && [x, y].iter().any(|half| self.is_memory(half.args[0], 8))
        {
            return None;
        }
        let (signed, high) = (matches!(x.op, VSExtLow | VSExtHigh), matches!(x.op, VSExtHigh | VZExtHigh));
        let [x, y] = [x, y].map(|half| self.low(half.args[0]));
        Some(if lane == I64 {
            let [x, y] =
                [x, y].map(|v| self.v1_imm(Pshufd, v, Operand::shuffle(if high { 0xfa } else { 0x50 })));
            self.v2(if signed { Pmuldq } else { Pmuludq }, x, y)
        } else {
            let [lows, highs] = [Pmullw, if signed { Pmulhw } else { Pmulhuw }].map(|op| self.v2(op, x, y));
            self.v2(if high { Punpckhwd } else { Punpcklwd }, lows, highs)
        })
    }

    fn vector_shift(&mut self, node: &Node, x: VReg) -> VReg {
        let (op, lane, known) = (node.op, node.lane(), self.func.constant(node.args[1]));
        // Bytes are shifted as words. To the right they are first doubled, and so go 8 further.
        let is_doubled = lane == I8 && (op == VSShr || op == VUShr && known.is_none());
        let count = match known {
            Some(count) => Count::Known(count as u32 % lane.bits() + 8 * u32::from(is_doubled)),
            None => {
                let count = self.low(node.args[1]);
                let count = self.binary(Op::And, I32, count, Operand::imm(lane.bits() as i32 - 1));
                let count =
                    if is_doubled { self.binary(Op::Add, I32, count, Operand::imm(8)) } else { count };
                Count::In(self.unary(ToXmm, 4, V128, count))
            }
        };
        match (lane, count) {
            _ if is_doubled => {
                let [low, high] = [Punpcklbw, Punpckhbw].map(|unpack| {
                    let doubled = self.v2(unpack, x, x);
                    self.shift_lanes(op, I16, doubled, count)
                });
                self.v2(if op == VSShr { Packsswb } else { Packuswb }, low, high)
            }
            (I8, Count::Known(by)) => {
                let shifted = self.shift_lanes(op, I16, x, count);
                self.with_splat(Pand, shifted, I8, if op == VShl { 0xff << by } else { 0xff >> by })
            }
            (I8, _) => {
                let ones = self.splat(I8, 0xff);
                let [shifted, kept] = [x, ones].map(|words| self.shift_lanes(op, I16, words, count));
                let kept = self.with_splat(Pshufb, kept, I8, 0);
                self.v2(Pand, shifted, kept)
            }
            (I64, _) if op == VSShr => {
                let sign = match count {
                    Count::Known(by) => self.splat(I64, I64.sign_bit() >> by),
                    Count::In(_) => {
                        let sign = self.splat(I64, I64.sign_bit());
                        self.shift_lanes(VUShr, I64, sign, count)
                    }
                };
                let shifted = self.shift_lanes(VUShr, I64, x, count);
                self.flip_and_subtract(shifted, sign)
            }
            _ => self.shift_lanes(op, lane, x, count),
        }
    }

    /// A shift that has an instruction: none of bytes, and no signed one of 64 bits.
    pub(super) fn shift_lanes(&mut self, op: Opcode, lane: Type, x: VReg, count: Count) -> VReg {
        let (by_vector, by_imm) = match op {
            VShl => ([Psllw, Pslld, Psllq], [PsllwImm, PslldImm, PsllqImm]),
            VUShr => ([Psrlw, Psrld, Psrlq], [PsrlwImm, PsrldImm, PsrlqImm]),
            _ => ([Psraw, Psrad, Psrad], [PsrawImm, PsradImm, PsradImm]),
        };
        let half = Type::int_of(lane.bytes() / 2);
        match count {
            Count::Known(by) => self.v2(by_size(by_imm, half), x, Operand::imm(by as i32)),
            Count::In(count) => self.v2(by_size(by_vector, half), x, count),
        }
    }

    /// `(x ^ bits) - bits` in 64-bit lanes, which negates by all ones, and extends a sign by its bit.
    fn flip_and_subtract(&mut self, x: VReg, bits: VReg) -> VReg {
        let flipped = self.v2(Pxor, x, bits);
        self.v2(Psubq, flipped, bits)
    }

    /// The low and the high 16 bits of each 32-bit lane.
    pub(super) fn split_words(&mut self, x: VReg) -> [VReg; 2] {
        [self.with_splat(Pand, x, I32, 0xffff), self.shift_lanes(VUShr, I32, x, Count::Known(16))]
    }
}
