//! SIMD: one row for each operator.
//!
//! The IR has no compound operations. A load that splats, extends or replaces a lane is a plain load and a
//! vector operation, and so on; the back end fuses them again.

use davit_jit_runtime::Opcode::*;
use davit_jit_runtime::Type::{F32, F64, I8, I16, I32, I64, V128, Void};
use davit_jit_runtime::{FloatCond, IntCond, Opcode, Type};
use wasmparser::MemArg;

use super::Translator;
use super::memory::plain;

impl Translator<'_> {
    operators! { vector:
        visit_v128_not => (VNot, Void);
        visit_v128_and => (VAnd, Void);
        visit_v128_or => (VOr, Void);
        visit_v128_xor => (VXor, Void);
        visit_v128_any_true => (VAny, Void);
        visit_i8x16_swizzle => (VSwizzle, Void);
        visit_i8x16_all_true => (VAll, I8);
        visit_i16x8_all_true => (VAll, I16);
        visit_i32x4_all_true => (VAll, I32);
        visit_i64x2_all_true => (VAll, I64);
        visit_i8x16_bitmask => (VSigns, I8);
        visit_i16x8_bitmask => (VSigns, I16);
        visit_i32x4_bitmask => (VSigns, I32);
        visit_i64x2_bitmask => (VSigns, I64);
        visit_i8x16_add => (VAdd, I8);
        visit_i16x8_add => (VAdd, I16);
        visit_i32x4_add => (VAdd, I32);
        visit_i64x2_add => (VAdd, I64);
        visit_f32x4_add => (VAdd, F32);
        visit_f64x2_add => (VAdd, F64);
        visit_i8x16_sub => (VSub, I8);
        visit_i16x8_sub => (VSub, I16);
        visit_i32x4_sub => (VSub, I32);
        visit_i64x2_sub => (VSub, I64);
        visit_f32x4_sub => (VSub, F32);
        visit_f64x2_sub => (VSub, F64);
        visit_i16x8_mul => (VMul, I16);
        visit_i32x4_mul => (VMul, I32);
        visit_i64x2_mul => (VMul, I64);
        visit_f32x4_mul => (VMul, F32);
        visit_f64x2_mul => (VMul, F64);
        visit_i8x16_neg => (VNeg, I8);
        visit_i16x8_neg => (VNeg, I16);
        visit_i32x4_neg => (VNeg, I32);
        visit_i64x2_neg => (VNeg, I64);
        visit_f32x4_neg => (VNeg, F32);
        visit_f64x2_neg => (VNeg, F64);
        visit_i8x16_abs => (VAbs, I8);
        visit_i16x8_abs => (VAbs, I16);
        visit_i32x4_abs => (VAbs, I32);
        visit_i64x2_abs => (VAbs, I64);
        visit_f32x4_abs => (VAbs, F32);
        visit_f64x2_abs => (VAbs, F64);
        visit_i8x16_add_sat_s => (VSAddSat, I8);
        visit_i16x8_add_sat_s => (VSAddSat, I16);
        visit_i8x16_add_sat_u => (VUAddSat, I8);
        visit_i16x8_add_sat_u => (VUAddSat, I16);
        visit_i8x16_sub_sat_s => (VSSubSat, I8);
        visit_i16x8_sub_sat_s => (VSSubSat, I16);
        visit_i8x16_sub_sat_u => (VUSubSat, I8);
        visit_i16x8_sub_sat_u => (VUSubSat, I16);
        visit_i8x16_min_s => (VSMin, I8);
        visit_i16x8_min_s => (VSMin, I16);
        visit_i32x4_min_s => (VSMin, I32);
        visit_i8x16_min_u => (VUMin, I8);
        visit_i16x8_min_u => (VUMin, I16);
        visit_i32x4_min_u => (VUMin, I32);
        visit_i8x16_max_s => (VSMax, I8);
        visit_i16x8_max_s => (VSMax, I16);
        visit_i32x4_max_s => (VSMax, I32);
        visit_i8x16_max_u => (VUMax, I8);
        visit_i16x8_max_u => (VUMax, I16);
        visit_i32x4_max_u => (VUMax, I32);
        visit_i8x16_avgr_u => (VAverage, I8);
        visit_i16x8_avgr_u => (VAverage, I16);
        visit_i16x8_q15mulr_sat_s => (VQ15Mul, I16);
        visit_i8x16_popcnt => (VPopcnt, I8);
        visit_i8x16_shl => (VShl, I8);
        visit_i16x8_shl => (VShl, I16);
        visit_i32x4_shl => (VShl, I32);
        visit_i64x2_shl => (VShl, I64);
        visit_i8x16_shr_s => (VSShr, I8);
        visit_i16x8_shr_s => (VSShr, I16);
        visit_i32x4_shr_s => (VSShr, I32);
        visit_i64x2_shr_s => (VSShr, I64);
        visit_i8x16_shr_u => (VUShr, I8);
        visit_i16x8_shr_u => (VUShr, I16);
        visit_i32x4_shr_u => (VUShr, I32);
        visit_i64x2_shr_u => (VUShr, I64);
        visit_f32x4_div => (VDiv, F32);
        visit_f64x2_div => (VDiv, F64);
        visit_f32x4_min => (VFMin, F32);
        visit_f64x2_min => (VFMin, F64);
        visit_f32x4_max => (VFMax, F32);
        visit_f64x2_max => (VFMax, F64);
        visit_f32x4_sqrt => (VSqrt, F32);
        visit_f64x2_sqrt => (VSqrt, F64);
        visit_f32x4_ceil => (VCeil, F32);
        visit_f64x2_ceil => (VCeil, F64);
        visit_f32x4_floor => (VFloor, F32);
        visit_f64x2_floor => (VFloor, F64);
        visit_f32x4_trunc => (VTrunc, F32);
        visit_f64x2_trunc => (VTrunc, F64);
        visit_f32x4_nearest => (VNearest, F32);
        visit_f64x2_nearest => (VNearest, F64);
    }

    // These change the type of the lanes.
    operators! { vector:
        visit_i32x4_dot_i16x8_s => (VDot, I16);
        visit_i16x8_extadd_pairwise_i8x16_s => (VSPairAdd, I8);
        visit_i16x8_extadd_pairwise_i8x16_u => (VUPairAdd, I8);
        visit_i32x4_extadd_pairwise_i16x8_s => (VSPairAdd, I16);
        visit_i32x4_extadd_pairwise_i16x8_u => (VUPairAdd, I16);
        visit_i8x16_narrow_i16x8_s => (VSNarrow, I16);
        visit_i8x16_narrow_i16x8_u => (VUNarrow, I16);
        visit_i16x8_narrow_i32x4_s => (VSNarrow, I32);
        visit_i16x8_narrow_i32x4_u => (VUNarrow, I32);
        visit_i16x8_extend_low_i8x16_s => (VSExtLow, I8);
        visit_i16x8_extend_low_i8x16_u => (VZExtLow, I8);
        visit_i16x8_extend_high_i8x16_s => (VSExtHigh, I8);
        visit_i16x8_extend_high_i8x16_u => (VZExtHigh, I8);
        visit_i32x4_extend_low_i16x8_s => (VSExtLow, I16);
        visit_i32x4_extend_low_i16x8_u => (VZExtLow, I16);
        visit_i32x4_extend_high_i16x8_s => (VSExtHigh, I16);
        visit_i32x4_extend_high_i16x8_u => (VZExtHigh, I16);
        visit_i64x2_extend_low_i32x4_s => (VSExtLow, I32);
        visit_i64x2_extend_low_i32x4_u => (VZExtLow, I32);
        visit_i64x2_extend_high_i32x4_s => (VSExtHigh, I32);
        visit_i64x2_extend_high_i32x4_u => (VZExtHigh, I32);
        visit_i32x4_trunc_sat_f32x4_s => (VFToSSat, F32);
        visit_i32x4_trunc_sat_f32x4_u => (VFToUSat, F32);
        visit_i32x4_trunc_sat_f64x2_s_zero => (VFToSSat, F64);
        visit_i32x4_trunc_sat_f64x2_u_zero => (VFToUSat, F64);
        visit_f32x4_convert_i32x4_s => (VSToF, F32);
        visit_f32x4_convert_i32x4_u => (VUToF, F32);
        visit_f64x2_convert_low_i32x4_s => (VSToF, F64);
        visit_f64x2_convert_low_i32x4_u => (VUToF, F64);
        visit_f32x4_demote_f64x2_zero => (VDemote, Void);
        visit_f64x2_promote_low_f32x4 => (VPromote, Void);
    }

    operators! { reversed:
        visit_f32x4_pmin => (VLesser, F32);
        visit_f64x2_pmin => (VLesser, F64);
        visit_f32x4_pmax => (VGreater, F32);
        visit_f64x2_pmax => (VGreater, F64);
    }

    operators! { multiply_extended:
        visit_i16x8_extmul_low_i8x16_s => (VSExtLow, I8);
        visit_i16x8_extmul_low_i8x16_u => (VZExtLow, I8);
        visit_i16x8_extmul_high_i8x16_s => (VSExtHigh, I8);
        visit_i16x8_extmul_high_i8x16_u => (VZExtHigh, I8);
        visit_i32x4_extmul_low_i16x8_s => (VSExtLow, I16);
        visit_i32x4_extmul_low_i16x8_u => (VZExtLow, I16);
        visit_i32x4_extmul_high_i16x8_s => (VSExtHigh, I16);
        visit_i32x4_extmul_high_i16x8_u => (VZExtHigh, I16);
        visit_i64x2_extmul_low_i32x4_s => (VSExtLow, I32);
        visit_i64x2_extmul_low_i32x4_u => (VZExtLow, I32);
        visit_i64x2_extmul_high_i32x4_s => (VSExtHigh, I32);
        visit_i64x2_extmul_high_i32x4_u => (VZExtHigh, I32);
    }

    operators! { compare_int_lanes:
        visit_i8x16_eq => (IntCond::Eq, I8);
        visit_i16x8_eq => (IntCond::Eq, I16);
        visit_i32x4_eq => (IntCond::Eq, I32);
        visit_i64x2_eq => (IntCond::Eq, I64);
        visit_i8x16_ne => (IntCond::Ne, I8);
        visit_i16x8_ne => (IntCond::Ne, I16);
        visit_i32x4_ne => (IntCond::Ne, I32);
        visit_i64x2_ne => (IntCond::Ne, I64);
        visit_i8x16_lt_s => (IntCond::Slt, I8);
        visit_i16x8_lt_s => (IntCond::Slt, I16);
        visit_i32x4_lt_s => (IntCond::Slt, I32);
        visit_i64x2_lt_s => (IntCond::Slt, I64);
        visit_i8x16_lt_u => (IntCond::Ult, I8);
        visit_i16x8_lt_u => (IntCond::Ult, I16);
        visit_i32x4_lt_u => (IntCond::Ult, I32);
        visit_i8x16_gt_s => (IntCond::Sgt, I8);
        visit_i16x8_gt_s => (IntCond::Sgt, I16);
        visit_i32x4_gt_s => (IntCond::Sgt, I32);
        visit_i64x2_gt_s => (IntCond::Sgt, I64);
        visit_i8x16_gt_u => (IntCond::Ugt, I8);
        visit_i16x8_gt_u => (IntCond::Ugt, I16);
        visit_i32x4_gt_u => (IntCond::Ugt, I32);
        visit_i8x16_le_s => (IntCond::Sle, I8);
        visit_i16x8_le_s => (IntCond::Sle, I16);
        visit_i32x4_le_s => (IntCond::Sle, I32);
        visit_i64x2_le_s => (IntCond::Sle, I64);
        visit_i8x16_le_u => (IntCond::Ule, I8);
        visit_i16x8_le_u => (IntCond::Ule, I16);
        visit_i32x4_le_u => (IntCond::Ule, I32);
        visit_i8x16_ge_s => (IntCond::Sge, I8);
        visit_i16x8_ge_s => (IntCond::Sge, I16);
        visit_i32x4_ge_s => (IntCond::Sge, I32);
        visit_i64x2_ge_s => (IntCond::Sge, I64);
        visit_i8x16_ge_u => (IntCond::Uge, I8);
        visit_i16x8_ge_u => (IntCond::Uge, I16);
        visit_i32x4_ge_u => (IntCond::Uge, I32);
    }

    operators! { compare_float_lanes:
        visit_f32x4_eq => (FloatCond::Eq, F32);
        visit_f64x2_eq => (FloatCond::Eq, F64);
        visit_f32x4_ne => (FloatCond::Ne, F32);
        visit_f64x2_ne => (FloatCond::Ne, F64);
        visit_f32x4_lt => (FloatCond::Lt, F32);
        visit_f64x2_lt => (FloatCond::Lt, F64);
        visit_f32x4_gt => (FloatCond::Gt, F32);
        visit_f64x2_gt => (FloatCond::Gt, F64);
        visit_f32x4_le => (FloatCond::Le, F32);
        visit_f64x2_le => (FloatCond::Le, F64);
        visit_f32x4_ge => (FloatCond::Ge, F32);
        visit_f64x2_ge => (FloatCond::Ge, F64);
    }

    operators! { splat:
        visit_i8x16_splat => (I8);
        visit_i16x8_splat => (I16);
        visit_i32x4_splat => (I32);
        visit_i64x2_splat => (I64);
        visit_f32x4_splat => (F32);
        visit_f64x2_splat => (F64);
    }

    operators! { extract(index: u8):
        visit_i32x4_extract_lane => (I32);
        visit_i64x2_extract_lane => (I64);
        visit_f32x4_extract_lane => (F32);
        visit_f64x2_extract_lane => (F64);
    }

    operators! { extract_narrow(index: u8):
        visit_i8x16_extract_lane_s => (SExt, I8);
        visit_i16x8_extract_lane_s => (SExt, I16);
        visit_i8x16_extract_lane_u => (ZExt, I8);
        visit_i16x8_extract_lane_u => (ZExt, I16);
    }

    operators! { replace(index: u8):
        visit_i8x16_replace_lane => (I8);
        visit_i16x8_replace_lane => (I16);
        visit_i32x4_replace_lane => (I32);
        visit_i64x2_replace_lane => (I64);
        visit_f32x4_replace_lane => (F32);
        visit_f64x2_replace_lane => (F64);
    }

    operators! { load_vector(at: MemArg):
        visit_v128_load => (V128);
        visit_v128_load32_zero => (I32);
        visit_v128_load64_zero => (I64);
    }

    operators! { load_extended(at: MemArg):
        visit_v128_load8x8_s => (VSExtLow, I8);
        visit_v128_load8x8_u => (VZExtLow, I8);
        visit_v128_load16x4_s => (VSExtLow, I16);
        visit_v128_load16x4_u => (VZExtLow, I16);
        visit_v128_load32x2_s => (VSExtLow, I32);
        visit_v128_load32x2_u => (VZExtLow, I32);
    }

    operators! { load_splat(at: MemArg):
        visit_v128_load8_splat => (I8);
        visit_v128_load16_splat => (I16);
        visit_v128_load32_splat => (I32);
        visit_v128_load64_splat => (I64);
    }

    operators! { load_lane(at: MemArg, index: u8):
        visit_v128_load8_lane => (I8);
        visit_v128_load16_lane => (I16);
        visit_v128_load32_lane => (I32);
        visit_v128_load64_lane => (I64);
    }

    operators! { store_lane(at: MemArg, index: u8):
        visit_v128_store8_lane => (I8);
        visit_v128_store16_lane => (I16);
        visit_v128_store32_lane => (I32);
        visit_v128_store64_lane => (I64);
    }

    pub(super) fn visit_v128_const(&mut self, value: wasmparser::V128) {
        self.apply(|b, []| b.vconst(value.into()));
    }

    pub(super) fn visit_v128_store(&mut self, at: MemArg) {
        self.store(plain(V128), at.offset);
    }

    pub(super) fn visit_i8x16_shuffle(&mut self, indices: [u8; 16]) {
        self.apply(|b, [x, y]| b.vshuffle(x, y, indices));
    }

    pub(super) fn visit_v128_andnot(&mut self) {
        self.vector(VNot, Void);
        self.vector(VAnd, Void);
    }

    pub(super) fn visit_v128_bitselect(&mut self) {
        self.apply(|b, [yes, no, mask]| b.vector(VSelect, Void, &[mask, yes, no]));
    }

    /// Replaces as many operands as `op` takes with its result.
    #[inline(never)]
    fn vector(&mut self, op: Opcode, lane: Type) {
        let height = self.work.stack.len() - usize::from(op.arity());
        let result = self.b.vector(op, lane, &self.work.stack[height..]);
        self.work.stack.truncate(height);
        self.push(result);
    }

    fn reversed(&mut self, op: Opcode, lane: Type) {
        self.apply(|b, [x, y]| b.vector(op, lane, &[y, x]));
    }

    fn multiply_extended(&mut self, extend: Opcode, lane: Type) {
        self.apply(|b, operands: [_; 2]| {
            let extended = operands.map(|operand| b.vector(extend, lane, &[operand]));
            b.vector(VMul, Type::int_of(2 * lane.bytes()), &extended)
        });
    }

    fn compare_int_lanes(&mut self, condition: IntCond, lane: Type) {
        self.apply(|b, [x, y]| b.vicmp(condition, lane, x, y));
    }

    fn compare_float_lanes(&mut self, condition: FloatCond, lane: Type) {
        self.apply(|b, [x, y]| b.vfcmp(condition, lane, x, y));
    }

    fn splat(&mut self, lane: Type) {
        let value = self.pop_as(lane);
        self.apply(|b, []| b.vector(VSplat, lane, &[value]));
    }

    fn extract(&mut self, index: u8, lane: Type) {
        self.apply(|b, [vector]| b.vextract(lane, index, vector));
    }

    fn extract_narrow(&mut self, index: u8, extend: Opcode, lane: Type) {
        self.extract(index, lane);
        self.apply(|b, [value]| b.convert(extend, I32, value));
    }

    fn replace(&mut self, index: u8, lane: Type) {
        let value = self.pop_as(lane);
        self.apply(|b, [vector]| b.vinsert(index, vector, value));
    }

    /// Loads the first `width` of a vector, with zeros for the rest.
    fn load_vector(&mut self, at: MemArg, width: Type) {
        self.load((V128, plain(width)), at.offset);
    }

    fn load_extended(&mut self, at: MemArg, extend: Opcode, lane: Type) {
        self.load_vector(at, I64);
        self.vector(extend, lane);
    }

    fn load_splat(&mut self, at: MemArg, lane: Type) {
        self.load((lane, plain(lane)), at.offset);
        self.splat(lane);
    }

    fn load_lane(&mut self, at: MemArg, index: u8, lane: Type) {
        let vector = self.pop();
        self.load((lane, plain(lane)), at.offset);
        self.apply(|b, [value]| b.vinsert(index, vector, value));
    }

    fn store_lane(&mut self, at: MemArg, index: u8, lane: Type) {
        self.extract(index, lane);
        self.store(plain(lane), at.offset);
    }
}
