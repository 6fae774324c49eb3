//! Lowers float arithmetic and conversions.

use super::Lower;
use super::operands::{WithSource, size};
use crate::encode::Cond;
use crate::opcodes::{FMA_F32, FMA_F64, Op};
use davit_ir_core::{Node, Opcode, TrapCode, Type, Value};
use davit_ir_lir::VReg;

/// The immediate with which the processor does the scalar or vector rounding `op`, and raises no precision exception.
pub(super) fn rounding_mode(op: Opcode) -> u8 {
    use Opcode::*;
    match op {
        FNearest | VNearest => 8,
        FFloor | VFloor => 9,
        FCeil | VCeil => 10,
        _ => 11,
    }
}

impl Lower<'_> {
    #[inline(never)]
    pub fn float(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        let (def, ty, size) = (self.def(inst), node.ty, size(node.ty));
        let (sign, magnitude) = (u128::from(ty.sign_bit()), u128::from(ty.mask() >> 1));
        let (op, variant) = match node.op {
            FAdd => return self.two_address(Op::FAdd, def, node),
            FSub => return self.two_address(Op::FSub, def, node),
            FMul => return self.two_address(Op::FMul, def, node),
            FDiv => return self.two_address(Op::FDiv, def, node),
            FMin | FMax => {
                let (x, y) = (self.low(node.args[0]), self.low(node.args[1]));
                return self.binary_into(if node.op == FMin { Op::FMin } else { Op::FMax }, size, def, x, y);
            }
            FNeg | FAbs => {
                let (op, mask) = if node.op == FNeg { (Op::FXor, sign) } else { (Op::FAnd, magnitude) };
                let (x, mask) = (self.low(node.args[0]), self.pooled(mask));
                return self.binary_into(op, size, def, x, mask);
            }
            FCopysign => {
                let [x, y] = [(node.args[0], magnitude), (node.args[1], sign)].map(|(value, mask)| {
                    let (value, mask) = (self.low(value), self.pooled(mask));
                    self.binary(Op::FAnd, ty, value, mask)
                });
                return self.binary_into(Op::FOr, size, def, x, y);
            }
            FSqrt => (Op::FSqrt, 0),
            op => (Op::FRound, rounding_mode(op)),
        };
        let x = self.low(node.args[0]);
        self.op(op, size).variant(variant).reg(def).reg(x).finish();
    }

    #[inline(never)]
    pub fn fma(&mut self, inst: Value, node: &Node) {
        let (size, [mut x, mut y, addend]) = (size(node.ty), node.args);
        if !self.has_v3() {
            return self.call_library(if size == 4 { FMA_F32 } else { FMA_F64 }, &node.args, Some(inst));
        }
        if self.is_memory(x, size) {
            (x, y) = (y, x);
        }
        let (def, addend, x, y) = (self.def(inst), self.low(addend), self.low(x), self.reg_or_mem(y, size));
        self.op(Op::Fma, size).reg(def).reg(addend).reg(x).source(y).finish();
    }

    pub fn convert(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        let (def, x) = (self.def(inst), node.args[0]);
        let (from, to) = (self.func.ty(x), node.ty);
        match node.op {
            Bitcast => {
                let (op, source) = match (from.is_float(), to.is_float()) {
                    _ if self.is_memory(x, size(to)) => {
                        (if to.is_float() { Op::FLoad } else { Op::Mov }, self.absorb(x))
                    }
                    (true, _) => (Op::FromXmm, self.reg(x).into()),
                    (_, true) => (Op::ToXmm, self.reg(x).into()),
                    _ => (Op::Mov, self.reg(x).into()),
                };
                self.op(op, size(to)).reg(def).source(source).finish();
            }
            FPromote | FDemote => {
                let x = self.low(x);
                self.op(Op::FResize, size(from)).reg(def).reg(x).finish();
            }
            SToF | UToF => {
                let bytes = if node.op == UToF && from == Type::I32 { 8 } else { size(from) };
                let (op, x) = (
                    if node.op == UToF && from == Type::I64 { Op::U64ToF } else { Op::SToF },
                    self.extended(x, node.op == SToF, bytes),
                );
                self.op(op, size(to)).variant(bytes).reg(def).operand(x).finish();
            }
            _ => {
                let (x, signed) = (self.low(x), matches!(node.op, FToS | FToSSat));
                if matches!(node.op, FToS | FToU) {
                    self.check_range(x, from, to, signed);
                }
                self.saturate(def, x, from, node, signed);
            }
        }
    }

    /// Traps unless `x`, rounded toward zero, fits `to`.
    fn check_range(&mut self, x: VReg, from: Type, to: Type, signed: bool) {
        let low = if signed { -i128::from(to.sign_bit()) } else { 0 };
        // The nearest floats outside the range.
        let (below, above) = if from == Type::F32 {
            let bounds = [((low - 1) as f32).min((low as f32).next_down()), (low + (1 << to.bits())) as f32];
            bounds.map(|bound| u64::from(bound.to_bits())).into()
        } else {
            [((low - 1) as f64).min((low as f64).next_down()), (low + (1 << to.bits())) as f64]
                .map(f64::to_bits)
                .into()
        };
        let [below, above] = [below, above].map(|bits| self.constant(from, bits));
        self.op(Op::Ucomi, size(from)).reg(x).reg(below).finish();
        self.trap_if(Cond::P, TrapCode::BAD_CONVERSION);
        self.trap_if(Cond::Be, TrapCode::INTEGER_OVERFLOW);
        self.op(Op::Ucomi, size(from)).reg(x).reg(above).finish();
        self.trap_if(Cond::Ae, TrapCode::INTEGER_OVERFLOW);
    }

    fn saturate(&mut self, def: VReg, x: VReg, from: Type, node: &Node, signed: bool) {
        let to = node.ty;
        if to == Type::I64 || to == Type::I32 && signed {
            let op = if signed { Op::FToSSat } else { Op::FToU64Sat };
            self.op(op, size(from)).variant(size(to)).reg(def).reg(x).finish();
            return;
        }
        let mut value = self.temp(Type::I64);
        self.op(Op::FToSSat, size(from)).variant(8).reg(value).reg(x).finish();
        if !node.is_essential() {
            let low = if signed { to.sign_bit().wrapping_neg() } else { 0 };
            for (cond, bound) in [(Cond::L, low), (Cond::G, low.wrapping_add(to.mask()))] {
                let (bound, clamped) = (self.constant(Type::I64, bound), self.temp(Type::I64));
                self.op(Op::Cmp, 8).reg(value).reg(bound).finish();
                self.op(Op::Cmov, 8).variant(cond as u8).reg(clamped).reg(value).reg(bound).finish();
                value = clamped;
            }
        }
        self.op(Op::Movzx, 4).reg(def).reg(value).finish();
    }
}
