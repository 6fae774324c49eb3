//! Constants and arithmetic: one row for each operator.

use davit_jit_runtime::Type::{F32, F64, I8, I16, I32, I64};
use davit_jit_runtime::{FloatCond, IntCond, Opcode, Type, Value};
use wasmparser::{Ieee32, Ieee64};

use super::Translator;

impl Translator<'_> {
    operators! { unary:
        visit_i32_clz visit_i64_clz => (Opcode::Clz);
        visit_i32_ctz visit_i64_ctz => (Opcode::Ctz);
        visit_i32_popcnt visit_i64_popcnt => (Opcode::Popcnt);
        visit_f32_abs visit_f64_abs => (Opcode::FAbs);
        visit_f32_neg visit_f64_neg => (Opcode::FNeg);
        visit_f32_ceil visit_f64_ceil => (Opcode::FCeil);
        visit_f32_floor visit_f64_floor => (Opcode::FFloor);
        visit_f32_trunc visit_f64_trunc => (Opcode::FTrunc);
        visit_f32_nearest visit_f64_nearest => (Opcode::FNearest);
        visit_f32_sqrt visit_f64_sqrt => (Opcode::FSqrt);
    }

    operators! { binary:
        visit_i32_add visit_i64_add => (Opcode::Add);
        visit_i32_sub visit_i64_sub => (Opcode::Sub);
        visit_i32_mul visit_i64_mul => (Opcode::Mul);
        visit_i32_div_s visit_i64_div_s => (Opcode::SDiv);
        visit_i32_div_u visit_i64_div_u => (Opcode::UDiv);
        visit_i32_rem_s visit_i64_rem_s => (Opcode::SRem);
        visit_i32_rem_u visit_i64_rem_u => (Opcode::URem);
        visit_i32_and visit_i64_and => (Opcode::And);
        visit_i32_or visit_i64_or => (Opcode::Or);
        visit_i32_xor visit_i64_xor => (Opcode::Xor);
        visit_i32_shl visit_i64_shl => (Opcode::Shl);
        visit_i32_shr_s visit_i64_shr_s => (Opcode::SShr);
        visit_i32_shr_u visit_i64_shr_u => (Opcode::UShr);
        visit_i32_rotl visit_i64_rotl => (Opcode::Rotl);
        visit_i32_rotr visit_i64_rotr => (Opcode::Rotr);
        visit_f32_add visit_f64_add => (Opcode::FAdd);
        visit_f32_sub visit_f64_sub => (Opcode::FSub);
        visit_f32_mul visit_f64_mul => (Opcode::FMul);
        visit_f32_div visit_f64_div => (Opcode::FDiv);
        visit_f32_min visit_f64_min => (Opcode::FMin);
        visit_f32_max visit_f64_max => (Opcode::FMax);
        visit_f32_copysign visit_f64_copysign => (Opcode::FCopysign);
    }

    operators! { is_zero:
        visit_i32_eqz => (I32);
        visit_i64_eqz visit_ref_is_null => (I64);
    }

    operators! { compare_ints:
        visit_i32_eq visit_i64_eq => (IntCond::Eq);
        visit_i32_ne visit_i64_ne => (IntCond::Ne);
        visit_i32_lt_s visit_i64_lt_s => (IntCond::Slt);
        visit_i32_lt_u visit_i64_lt_u => (IntCond::Ult);
        visit_i32_gt_s visit_i64_gt_s => (IntCond::Sgt);
        visit_i32_gt_u visit_i64_gt_u => (IntCond::Ugt);
        visit_i32_le_s visit_i64_le_s => (IntCond::Sle);
        visit_i32_le_u visit_i64_le_u => (IntCond::Ule);
        visit_i32_ge_s visit_i64_ge_s => (IntCond::Sge);
        visit_i32_ge_u visit_i64_ge_u => (IntCond::Uge);
    }

    operators! { compare_floats:
        visit_f32_eq visit_f64_eq => (FloatCond::Eq);
        visit_f32_ne visit_f64_ne => (FloatCond::Ne);
        visit_f32_lt visit_f64_lt => (FloatCond::Lt);
        visit_f32_gt visit_f64_gt => (FloatCond::Gt);
        visit_f32_le visit_f64_le => (FloatCond::Le);
        visit_f32_ge visit_f64_ge => (FloatCond::Ge);
    }

    operators! { convert:
        visit_i32_wrap_i64 => (Opcode::Trunc, I32);
        visit_i64_extend_i32_s => (Opcode::SExt, I64);
        visit_i64_extend_i32_u => (Opcode::ZExt, I64);
        visit_i32_trunc_f32_s visit_i32_trunc_f64_s => (Opcode::FToS, I32);
        visit_i32_trunc_f32_u visit_i32_trunc_f64_u => (Opcode::FToU, I32);
        visit_i64_trunc_f32_s visit_i64_trunc_f64_s => (Opcode::FToS, I64);
        visit_i64_trunc_f32_u visit_i64_trunc_f64_u => (Opcode::FToU, I64);
        visit_i32_trunc_sat_f32_s visit_i32_trunc_sat_f64_s => (Opcode::FToSSat, I32);
        visit_i32_trunc_sat_f32_u visit_i32_trunc_sat_f64_u => (Opcode::FToUSat, I32);
        visit_i64_trunc_sat_f32_s visit_i64_trunc_sat_f64_s => (Opcode::FToSSat, I64);
        visit_i64_trunc_sat_f32_u visit_i64_trunc_sat_f64_u => (Opcode::FToUSat, I64);
        visit_f32_convert_i32_s visit_f32_convert_i64_s => (Opcode::SToF, F32);
        visit_f32_convert_i32_u visit_f32_convert_i64_u => (Opcode::UToF, F32);
        visit_f64_convert_i32_s visit_f64_convert_i64_s => (Opcode::SToF, F64);
        visit_f64_convert_i32_u visit_f64_convert_i64_u => (Opcode::UToF, F64);
        visit_f32_demote_f64 => (Opcode::FDemote, F32);
        visit_f64_promote_f32 => (Opcode::FPromote, F64);
        visit_i32_reinterpret_f32 => (Opcode::Bitcast, I32);
        visit_i64_reinterpret_f64 => (Opcode::Bitcast, I64);
        visit_f32_reinterpret_i32 => (Opcode::Bitcast, F32);
        visit_f64_reinterpret_i64 => (Opcode::Bitcast, F64);
    }

    operators! { extend_sign:
        visit_i32_extend8_s => (I8, I32);
        visit_i32_extend16_s => (I16, I32);
        visit_i64_extend8_s => (I8, I64);
        visit_i64_extend16_s => (I16, I64);
        visit_i64_extend32_s => (I32, I64);
    }

    operators! { with_carry:
        visit_i64_add128 => (Opcode::UAddOver, Opcode::AddCarry);
        visit_i64_sub128 => (Opcode::USubOver, Opcode::SubBorrow);
    }

    operators! { multiply_wide:
        visit_i64_mul_wide_s => (Opcode::SMulWide);
        visit_i64_mul_wide_u => (Opcode::UMulWide);
    }

    #[inline]
    pub(super) fn visit_i32_const(&mut self, value: i32) {
        self.constant(I32, value as u64);
    }

    #[inline]
    pub(super) fn visit_i64_const(&mut self, value: i64) {
        self.constant(I64, value as u64);
    }

    pub(super) fn visit_f32_const(&mut self, value: Ieee32) {
        self.constant(F32, value.bits().into());
    }

    pub(super) fn visit_f64_const(&mut self, value: Ieee64) {
        self.constant(F64, value.bits());
    }

    pub(super) fn constant(&mut self, ty: Type, bits: u64) {
        self.apply(|b, []| b.constant(ty, bits));
    }

    fn unary(&mut self, op: Opcode) {
        self.apply(|b, [x]| b.unary(op, x));
    }

    fn binary(&mut self, op: Opcode) {
        self.apply(|b, [x, y]| b.binary(op, x, y));
    }

    fn is_zero(&mut self, ty: Type) {
        self.constant(ty, 0);
        self.compare_ints(IntCond::Eq);
    }

    fn compare_ints(&mut self, condition: IntCond) {
        self.apply(|b, [x, y]| b.icmp(condition, x, y));
    }

    fn compare_floats(&mut self, condition: FloatCond) {
        self.apply(|b, [x, y]| b.fcmp(condition, x, y));
    }

    fn convert(&mut self, op: Opcode, to: Type) {
        self.apply(|b, [x]| b.convert(op, to, x));
    }

    fn extend_sign(&mut self, from: Type, to: Type) {
        self.convert(Opcode::Trunc, from);
        self.convert(Opcode::SExt, to);
    }

    #[inline(never)]
    fn with_carry(&mut self, low_op: Opcode, high_op: Opcode) {
        let [x_low, x_high, y_low, y_high] = self.operands();
        let (low, carry) = self.b.flagged(low_op, x_low, y_low);
        let (high, _) = self.b.carrying(high_op, x_high, y_high, carry);
        self.work.stack.extend([low, high]);
    }

    #[inline(never)]
    fn multiply_wide(&mut self, op: Opcode) {
        let [x, y] = self.operands();
        let (low, high) = self.b.widening(op, x, y);
        self.work.stack.extend([low, high]);
    }

    /// Pops an operand, and cuts it down if it is an integer wider than `ty`.
    pub(super) fn pop_as(&mut self, ty: Type) -> Value {
        let value = self.pop();
        if self.b.type_of(value) == ty { value } else { self.b.trunc(ty, value) }
    }

    /// Pushes the integer `value`, extended with zeros if it is narrower than `ty`.
    pub(super) fn push_as(&mut self, ty: Type, value: Value) {
        self.apply(|b, []| if b.type_of(value) == ty { value } else { b.zext(ty, value) });
    }
}
