//! Lowers integer arithmetic. Types narrower than 32 bits are computed in 32 wherever the upper bits
//! cannot reach the result.

use super::Lower;
use super::operands::{WithSource, extension, size};
use crate::encode::Cond;
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, Node, Opcode, TrapCode, Type, Value};
use davit_ir_lir::{Address, InstData, Operand, VReg};

impl Lower<'_> {
    pub fn integer(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        let (def, size, x) = (self.def(inst), size(node.ty), node.args[0]);
        match node.op {
            Sub => self.two_address(Op::Sub, def, node),
            Or => self.two_address(Op::Or, def, node),
            Xor => self.two_address(Op::Xor, def, node),
            And => self.and(def, node),
            Mul => self.multiply(def, node),
            SMulHigh | UMulHigh => self.multiply_high(def, node),
            SDiv | UDiv | SRem | URem => self.divide(def, node),
            Clz | Ctz | Popcnt => self.count_bits(def, node),
            Bswap if node.ty.bytes() < 4 => {
                let x = self.low(x);
                self.binary_into(Op::Rol, node.ty.bytes() as u8, def, x, Operand::imm(8));
            }
            Neg | Not | Bswap => {
                let (op, x) = (
                    [Op::Bswap, Op::Neg, Op::Not]
                        [usize::from(node.op == Neg) + 2 * usize::from(node.op == Not)],
                    self.low(x),
                );
                self.op(op, size).reg(def).reg(x).finish();
            }
            _ => unreachable!("`{}` is not integer arithmetic", node.op.name()),
        }
    }

    /// `op r, r/m/imm`, with a foldable load on the right if the operation commutes.
    #[inline]
    pub fn two_address(&mut self, op: Op, def: VReg, node: &Node) {
        self.two_address_sized(op, size(node.ty), def, node);
    }

    fn two_address_sized(&mut self, op: Op, size: u8, def: VReg, node: &Node) {
        let [mut x, mut y, _] = node.args;
        let takes_imm = !node.ty.is_float() && op != Op::Imul;
        if node.op.has(Effects::COMMUTES)
            && self.is_memory(x, size)
            && !self.is_memory(y, size)
            && !(takes_imm && self.imm(y).is_some())
        {
            (x, y) = (y, x);
        }
        let (left, right) =
            (self.low(x), if takes_imm { self.reg_mem_or_imm(y, size) } else { self.reg_or_mem(y, size) });
        self.binary_into(op, size, def, left, right);
    }

    fn and(&mut self, def: VReg, node: &Node) {
        let ([x, y, _], size) = (node.args, size(node.ty));
        let complement =
            |value| self.sole(value, Opcode::Not).filter(|_| self.has_v3()).map(|not| not.args[0]);
        match (self.func.constant(y), complement(x), complement(y)) {
            (Some(mask @ (0xff | 0xffff | 0xffff_ffff)), ..) => {
                let x = self.masked(x, mask).map_or_else(|| self.reg(x), Operand::virt);
                self.op(Op::Movzx, mask.count_ones() as u8 / 8).reg(def).operand(x).finish();
            }
            (Some(mask @ ..=0xffff_ffff), ..) => {
                let x = self.masked(x, mask).unwrap_or_else(|| self.low(x));
                self.binary_into(Op::And, 4, def, x, Operand::imm(node.ty.signed(mask) as i32));
            }
            (None, Some(inverted), _) | (None, _, Some(inverted)) => {
                let other = if complement(x).is_some() { y } else { x };
                let (left, right) = (self.low(inverted), self.reg_or_mem(other, size));
                self.binary_into(Op::Andn, size, def, left, right);
            }
            _ => self.two_address(Op::And, def, node),
        }
    }

    /// If `value` is a right shift that may as well be a rotation under `mask`, which spares a copy: that.
    fn masked(&mut self, value: Value, mask: u64) -> Option<VReg> {
        let shift = self.sole(value, Opcode::UShr).filter(|shift| self.has_v3() && shift.ty.bytes() >= 4)?;
        let count = self
            .func
            .constant(shift.args[1])
            .filter(|&count| count < shift.ty.bits().into() && mask <= shift.ty.mask() >> count)?;
        let source = self.low(shift.args[0]);
        Some(self.binary(Op::ShrLow, shift.ty, source, Operand::imm(count as i32)))
    }

    fn multiply(&mut self, def: VReg, node: &Node) {
        let ([x, y, _], size) = (node.args, size(node.ty));
        match self.imm(y) {
            Some(factor @ (3 | 5 | 9)) => {
                let base = self.reg(x);
                self.op(Op::Lea, size)
                    .reg(def)
                    .address(Address { base, index: Some((base, factor as u8 - 1)), displacement: 0 })
                    .finish();
            }
            Some(factor) => {
                let x = self.reg_or_mem(x, size);
                self.op(Op::ImulImm, size).reg(def).source(x).imm(factor).finish();
            }
            None => self.two_address(Op::Imul, def, node),
        }
    }

    /// The full product of two integers of up to 32 bits.
    fn long_product(&mut self, node: &Node, signed: bool) -> VReg {
        let (x, y, product) = (
            self.extended(node.args[0], signed, 8),
            self.extended(node.args[1], signed, 8),
            self.temp(Type::I64),
        );
        self.op(Op::Imul, 8).reg(product).operand(x).operand(y).finish();
        product
    }

    /// `mul` or one-operand `imul`, into the two halves.
    fn wide_product(&mut self, op: Op, [low, high]: [VReg; 2], node: &Node) {
        let size = size(node.ty);
        let (x, y) = (self.low(node.args[1]), self.reg_or_mem(node.args[0], size));
        self.op(op, size).reg(low).reg(high).reg(x).source(y).finish();
    }

    fn multiply_high(&mut self, def: VReg, node: &Node) {
        let signed = node.op == Opcode::SMulHigh;
        if node.ty == Type::I64 {
            let low = self.temp(node.ty);
            self.wide_product(if signed { Op::ImulWide } else { Op::MulWide }, [low, def], node);
        } else {
            let product = self.long_product(node, signed);
            self.high_half(def, product, node.ty);
        }
    }

    fn high_half(&mut self, def: VReg, product: VReg, ty: Type) {
        self.binary_into(
            Op::Shr,
            if ty == Type::I32 { 8 } else { 4 },
            def,
            product,
            Operand::imm(ty.bits() as i32),
        );
    }

    #[inline(never)]
    pub fn widening(&mut self, inst: Value, node: &Node) {
        let (signed, high) = (node.op == Opcode::SMulWide, Value::new(inst.index() + 1));
        let high = if self.func[high].op == Opcode::Proj { self.def(high) } else { self.temp(node.ty) };
        let low = self.def(inst);
        if node.ty == Type::I64 {
            self.wide_product(if signed { Op::ImulWide } else { Op::MulWide }, [low, high], node);
        } else {
            let product = self.long_product(node, signed);
            self.op(Op::Movzx, 4).reg(low).reg(product).finish();
            self.high_half(high, product, node.ty);
        }
    }

    /// The processor faults alike on a zero divisor and on overflow, so a signed division tests for zero first.
    fn divide(&mut self, def: VReg, node: &Node) {
        let (signed, size) = (matches!(node.op, Opcode::SDiv | Opcode::SRem), size(node.ty));
        let (x, y) = (self.extended(node.args[0], signed, size), self.extended(node.args[1], signed, size));
        let (other, mut trap) = (self.temp(node.ty), TrapCode::DIVISION_BY_ZERO);
        if node.op == Opcode::SDiv {
            self.op(Op::CmpImm, size).operand(y).imm(0).finish();
            self.trap_if(Cond::E, std::mem::replace(&mut trap, TrapCode::INTEGER_OVERFLOW));
        }
        let (op, quotient, remainder) = match node.op {
            Opcode::SDiv => (Op::Idiv, def, other),
            Opcode::UDiv => (Op::Div, def, other),
            Opcode::SRem => (Op::Irem, other, def),
            _ => (Op::Div, other, def),
        };
        self.op(op, size).reg(quotient).reg(remainder).operand(x).operand(y).trap(trap.0).finish();
        if node.op == Opcode::SDiv && node.ty.bytes() < 4 {
            self.op(Op::CmpImm, 4).reg(def).imm(node.ty.sign_bit() as i32).finish();
            self.trap_if(Cond::E, trap);
        }
    }

    pub fn trap_if(&mut self, cond: Cond, code: TrapCode) {
        debug_assert_ne!(code.0, InstData::NO_TRAP);
        self.op(Op::TrapIf, 0).variant(cond as u8).trap(code.0).finish();
    }

    fn count_bits(&mut self, def: VReg, node: &Node) {
        let (ty, size) = (node.ty, size(node.ty));
        let (width, spare) = (u32::from(size) * 8, u32::from(size) * 8 - ty.bits());
        let source = match node.op {
            _ if spare == 0 => self.reg_or_mem(node.args[0], size),
            Opcode::Ctz => {
                let x = self.low(node.args[0]);
                self.binary(Op::Or, ty, x, Operand::imm(1 << ty.bits())).into()
            }
            _ => self.extended(node.args[0], false, 4).into(),
        };
        let count = if node.op == Opcode::Clz && spare != 0 { self.temp(ty) } else { def };
        match (node.op, self.has_v3()) {
            (Opcode::Popcnt, _) => drop(self.op(Op::Popcnt, size).reg(count).source(source).finish()),
            (Opcode::Clz, true) => drop(self.op(Op::Lzcnt, size).reg(count).source(source).finish()),
            (_, true) => drop(self.op(Op::Tzcnt, size).reg(count).source(source).finish()),
            // The scans give a bit's index, and set the zero flag if there is none.
            (op, false) => {
                let leading = op == Opcode::Clz;
                let none = self.constant(ty, u64::from(if leading { 2 * width - 1 } else { width }));
                let index = self.unary(if leading { Op::Bsr } else { Op::Bsf }, size, ty, source);
                let chosen = if leading { self.temp(ty) } else { count };
                self.op(Op::Cmov, size).variant(Cond::E as u8).reg(chosen).reg(index).reg(none).finish();
                if leading {
                    self.binary_into(Op::Xor, size, count, chosen, Operand::imm(width as i32 - 1));
                }
            }
        }
        if count != def {
            self.binary_into(Op::Sub, 4, def, count, Operand::imm(spare as i32));
        }
    }

    /// At 32 and 64 bits the processor reduces the count modulo the width by itself.
    pub fn shift(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        let (def, [x, count, _]) = (self.def(inst), node.args);
        let (bits, narrow) = (node.ty.bits() as i32, node.ty.bytes() < 4);
        let size = if node.op == Shl { size(node.ty) } else { node.ty.bytes() as u8 };
        let (by_imm, by_cl, by_reg) = match node.op {
            Shl => (Op::Shl, Op::ShlCl, Some(Op::Shlx)),
            UShr => (Op::Shr, Op::ShrCl, Some(Op::Shrx)),
            SShr => (Op::Sar, Op::SarCl, Some(Op::Sarx)),
            Rotl => (Op::Rol, Op::RolCl, None),
            _ => (Op::Rol, Op::RorCl, None),
        };
        if let Some(count) = self.func.constant(count) {
            let count = if node.op == Rotr { count.wrapping_neg() } else { count } as i32 & (bits - 1);
            if by_imm == Op::Rol && self.has_v3() && !narrow {
                let x = self.reg_or_mem(x, size);
                self.op(Op::Rorx, size).reg(def).source(x).imm(-count & (bits - 1)).finish();
            } else if node.op == Shl && count == 1 {
                let x = self.low(x);
                self.binary_into(Op::Add, size, def, x, x);
            } else {
                let x = self.low(x);
                self.binary_into(by_imm, size, def, x, Operand::imm(count));
            }
            return;
        }
        let count = self.bit_index(count, node.ty);
        if let Some(op) = by_reg.filter(|_| self.has_v3() && size >= 4) {
            let x = self.reg_or_mem(x, size);
            self.op(op, size).reg(def).source(x).reg(count).finish();
        } else {
            let x = self.low(x);
            self.binary_into(by_cl, size, def, x, count);
        }
    }

    /// `index`, reduced modulo the width of `ty` where the processor would not.
    fn bit_index(&mut self, index: Value, ty: Type) -> VReg {
        let index = self.low(index);
        if ty.bytes() < 4 {
            self.binary(Op::And, Type::I32, index, Operand::imm(ty.bits() as i32 - 1))
        } else {
            index
        }
    }

    pub fn resize(&mut self, inst: Value, node: &Node) {
        let (def, x) = (self.def(inst), node.args[0]);
        let bytes = if node.op == Opcode::Trunc { 4 } else { self.func.ty(x).bytes() as u8 };
        let (op, source) = match node.op {
            Opcode::ZExt if bytes == 4 && !self.is_memory(x, 4) => (Op::Mov, self.clean(x).into()),
            op => (extension(op == Opcode::SExt, node.ty), self.reg_or_mem(x, bytes)),
        };
        self.op(op, if op == Op::Mov { 8 } else { bytes }).reg(def).source(source).finish();
    }

    /// Lowers an operation with a flag as its second result, and gives the condition that is then the flag.
    pub fn flagged(&mut self, inst: Value, node: &Node) -> Cond {
        use Opcode::*;
        let (def, ty, bytes) = (self.def(inst), node.ty, node.ty.bytes() as u8);
        match node.op {
            AddCarry | SubBorrow => {
                self.carrying(inst);
                return Cond::B;
            }
            SAddOver | UAddOver => self.two_address_sized(Op::AddFlags, bytes, def, node),
            SSubOver | USubOver => self.two_address_sized(Op::Sub, bytes, def, node),
            BitTestSet => {
                let (x, index) = (self.low(node.args[0]), self.bit_index(node.args[1], ty));
                self.binary_into(Op::Bts, size(ty), def, x, index);
            }
            SMulOver if bytes >= 4 => self.two_address(Op::Imul, def, node),
            UMulOver if bytes >= 4 => {
                let high = self.temp(ty);
                self.wide_product(Op::MulWide, [def, high], node);
            }
            _ => {
                let product = self.long_product(node, node.op == SMulOver);
                self.op(extension(node.op == SMulOver, ty), bytes).reg(def).reg(product).finish();
                self.op(Op::Cmp, 4).reg(def).reg(product).finish();
            }
        }
        let cond = match node.op {
            UAddOver | USubOver | BitTestSet => Cond::B,
            SMulOver | UMulOver if bytes < 4 => Cond::Ne,
            _ => Cond::O,
        };
        self.keep_flag(inst, cond);
        cond
    }

    /// Gives the second result of `inst`, if anything wants it, the truth of `cond`.
    pub fn keep_flag(&mut self, inst: Value, cond: Cond) {
        let flag = Value::new(inst.index() + 1);
        if self.is_wanted(flag) && self.func[flag].op == Opcode::Proj {
            let flag = self.def(flag);
            self.op(Op::Set, 4).variant(cond as u8).reg(flag).finish();
        }
    }
}
