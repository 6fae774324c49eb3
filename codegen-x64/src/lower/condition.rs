//! Lowers comparisons, and what consumes them.
//!
//! A comparison is repeated just before each branch, trap or select that tests it, so the flags never
//! live across anything but the allocator's moves, which leave them alone.

use super::Lower;
use super::operands::{WithSource, size};
use crate::encode::Cond;
use crate::opcodes::{Op, Test};
use cranelift_entity::EntityRef;
use davit_ir_core::{Effects, FloatCond, IntCond, MemFlags, Node, Opcode, Shape, Type, Value};
use davit_ir_lir::Operand;

/// An epoch that no instruction has, with which no load is foldable.
const NO_FOLDING: u32 = u32::MAX;

fn flags_for(cond: IntCond) -> Cond {
    match cond {
        IntCond::Eq => Cond::E,
        IntCond::Ne => Cond::Ne,
        IntCond::Slt => Cond::L,
        IntCond::Sle => Cond::Le,
        IntCond::Sgt => Cond::G,
        IntCond::Sge => Cond::Ge,
        IntCond::Ult => Cond::B,
        IntCond::Ule => Cond::Be,
        IntCond::Ugt => Cond::A,
        IntCond::Uge => Cond::Ae,
    }
}

impl Lower<'_> {
    /// Sets the flags, and gives the test that holds if the integer `value` is not zero.
    pub fn test(&mut self, value: Value) -> Test {
        let (node, info) = (self.func[value], self.info[value.index()]);
        let is_repeatable = matches!(
            node.op,
            Opcode::Icmp | Opcode::Fcmp | Opcode::HasTag | Opcode::IsFloat | Opcode::VAny | Opcode::VAll
        ) && (info.uses == 1 || info.epoch <= self.block_epoch || !self.is_wanted(value));
        if is_repeatable {
            // A comparison that may be emitted again must not take a load with it.
            let epoch = self.epoch;
            self.epoch = if info.uses == 1 { epoch } else { NO_FOLDING };
            let test = self.compare(&node);
            self.epoch = epoch;
            return test;
        }
        // Arithmetic moves down to the test of its flag, unless code for another operand may need its result.
        if node.op == Opcode::Proj
            && self.out.lir.insts.len() == self.start
            && self.earlier.iter().rev().find(|&&inst| !self.func[inst].op.has(Effects::DESCRIBES))
                == Some(&node.args[0])
            && matches!(self.func[node.args[0]].op.shape(), Shape::Flagged | Shape::Carrying)
        {
            let cond = self.flagged(node.args[0], &self.func[node.args[0]].clone());
            self.info[node.args[0].index()].is_needed = false;
            return Test::Simple(cond);
        }
        Test::Simple(self.compare_imm(IntCond::Ne, value, 0))
    }

    fn compare(&mut self, node: &Node) -> Test {
        let [mut x, mut y, _] = node.args;
        let bytes = self.func.ty(x).bytes() as u8;
        if node.op == Opcode::Fcmp {
            return self.compare_floats(node.float_cond(), x, y, bytes);
        }
        if node.op != Opcode::Icmp {
            return Test::Simple(if node.op.is_vector() {
                self.test_vector(node)
            } else {
                self.test_tag(node)
            });
        }
        let mut cond = node.int_cond();
        if let Some(imm) = self.imm(y) {
            return Test::Simple(self.compare_imm(cond, x, imm));
        }
        if self.is_memory(x, bytes) && !self.is_memory(y, bytes) {
            (x, y, cond) = (y, x, cond.swapped());
        }
        let (left, right) = (self.reg(x), self.reg_or_mem(y, bytes));
        self.op(Op::Cmp, bytes).operand(left).source(right).finish();
        Test::Simple(flags_for(cond))
    }

    fn compare_imm(&mut self, mut cond: IntCond, x: Value, mut imm: i32) -> Cond {
        let (ty, is_equality) = (self.func.ty(x), matches!(cond, IntCond::Eq | IntCond::Ne));
        if imm == 0
            && is_equality
            && let Some(and) = self.sole(x, Opcode::And)
        {
            let set = self.test_bits(&and);
            return if cond == IntCond::Ne { set } else { set.negated() };
        }
        let mut bytes = ty.bytes() as u8;
        // A narrow load is compared at its own size if the constant is among the values that it can give.
        if let Some(access) =
            self.foldable(x).map(|load| load.access()).filter(|access| access.bytes() < ty.bytes())
            && access.extend(ty, imm as u64) == imm as u64 & ty.mask()
            && (access.bytes() != 2 || i8::try_from(imm).is_ok())
        {
            bytes = access.bytes() as u8;
            if cond.is_signed() && !access.has(MemFlags::SIGNED) {
                cond = IntCond::ALL[cond as usize + (IntCond::Ult as usize - IntCond::Slt as usize)];
            }
        } else if let Some(and) = self.sole(x, Opcode::And)
            && self.func.constant(and.args[1]) == Some(0xff)
            && (0..=0xff).contains(&imm)
            && !cond.is_signed()
        {
            let low = self.reg(and.args[0]);
            self.op(Op::CmpImm, 1).operand(low).imm(imm).finish();
            return flags_for(cond);
        }
        if (cond, imm) == (IntCond::Sgt, -1) || (cond, imm) == (IntCond::Slt, 1) {
            (cond, imm) = (if imm == 1 { IntCond::Sle } else { IntCond::Sge }, 0);
        }
        let source = self.reg_or_mem(x, bytes);
        self.op(Op::CmpImm, bytes).source(source).imm(imm).finish();
        flags_for(cond)
    }

    /// Sets the flags, and gives the condition that holds if the result of `and` is not zero.
    fn test_bits(&mut self, and: &Node) -> Cond {
        let ([x, y, _], mut bytes) = (and.args, and.ty.bytes() as u8);
        let one_bit = |value| {
            self.sole(value, Opcode::Shl)
                .filter(|shl| self.func.constant(shl.args[0]) == Some(1))
                .map(|shl| shl.args[1])
        };
        let low_bit = self
            .sole(x, Opcode::UShr)
            .filter(|shr| self.func.constant(y) == Some(1) && self.imm(shr.args[1]).is_none());
        let indexed = low_bit
            .map(|shr| (shr.args[0], shr.args[1]))
            .or(one_bit(x).map(|i| (y, i)))
            .or(one_bit(y).map(|i| (x, i)));
        if let Some((bits, index)) = indexed.filter(|_| bytes >= 4) {
            let (bits, index) = (self.reg(bits), self.reg(index));
            self.op(Op::Bt, bytes).operand(bits).operand(index).finish();
            return Cond::B;
        }
        let (left, right) = match self.func.constant(y) {
            Some(mask @ ..=0xffff_ffff) => {
                // A load that may trap must touch all its bytes.
                let loaded = self
                    .foldable(x)
                    .map(|load| load.access().bytes() as u8)
                    .filter(|&n| n == 8 && mask >> 31 == 0 || n < 8 && mask >> (8 * n) == 0);
                bytes = loaded.filter(|&n| n != 2).unwrap_or(if mask <= 0xff { 1 } else { 4 });
                (
                    if loaded == Some(bytes) { self.absorb(x) } else { self.reg(x).into() },
                    Operand::imm(mask as i32),
                )
            }
            _ if self.is_memory(y, bytes) => (self.absorb(y), self.reg(x)),
            _ => (self.reg_or_mem(x, bytes), self.reg_or_imm(y)),
        };
        self.op(Op::Test, bytes).source(left).operand(right).finish();
        Cond::Ne
    }

    /// `ucomis` reports unordered operands as below and equal, so orderings are tested as "above".
    fn compare_floats(&mut self, cond: FloatCond, x: Value, y: Value, bytes: u8) -> Test {
        use FloatCond::*;
        let (x, y) = if matches!(cond, Lt | Le | NotLt | NotLe) { (y, x) } else { (x, y) };
        let (left, right) = (self.reg(x), self.reg_or_mem(y, bytes));
        self.op(Op::Ucomi, bytes).operand(left).source(right).finish();
        Test::Simple(match cond {
            Eq | Ne if x != y => return Test::FloatEqual(cond == Eq),
            Lt | Gt => Cond::A,
            Le | Ge => Cond::Ae,
            NotLt | NotGt => Cond::Be,
            NotLe | NotGe => Cond::B,
            Ordered | Eq => Cond::Np,
            Unordered | Ne => Cond::P,
        })
    }

    fn is_float_equality(&self, node: &Node) -> bool {
        node.op == Opcode::Fcmp && matches!(node.float_cond(), FloatCond::Eq | FloatCond::Ne)
    }

    /// A comparison as the value 0 or 1.
    pub fn boolean(&mut self, inst: Value, node: &Node) {
        let def = self.def(inst);
        if self.info[inst.index()].uses != 1 {
            self.epoch = NO_FOLDING;
        }
        if self.is_float_equality(node) {
            let ty = self.func.ty(node.args[0]);
            let (left, right, mask) =
                (self.low(node.args[0]), self.reg_or_mem(node.args[1], size(ty)), self.temp(ty));
            let predicate = if node.float_cond() == FloatCond::Eq { 0 } else { 4 };
            self.op(Op::FMask, size(ty)).variant(predicate).reg(mask).reg(left).source(right).finish();
            let bits = self.unary(Op::FromXmm, 4, Type::I32, mask);
            self.binary_into(Op::And, 4, def, bits, Operand::imm(1));
        } else {
            let test = self.compare(node);
            self.op(Op::Set, 4).variant(test.variant()).reg(def).finish();
        }
    }

    pub fn select(&mut self, inst: Value, node: &Node) {
        let (def, size, [cond, mut yes, mut no]) = (self.def(inst), size(node.ty), node.args);
        let (compare, in_xmm) = (self.func[cond], node.ty.is_float_or_vector());
        if compare.op == Opcode::Fcmp && node.ty.is_float() && self.pick_extreme(inst, &compare, yes, no) {
            return;
        }
        // The tied operand is overwritten, so it had best be one that ends here.
        let is_spare = |value: Value| {
            self.info[value.index()].uses == 1 && !self.is_memory(value, size) || self.bits(value).is_some()
        };
        let swap = is_spare(yes) && !is_spare(no) || self.is_memory(no, size) && !self.is_memory(yes, size);
        if swap {
            (yes, no) = (no, yes);
        }
        let (otherwise, chosen) =
            (self.low(no), if in_xmm { self.reg(yes).into() } else { self.reg_or_mem(yes, size) });
        let test = if self.is_float_equality(&compare) && !in_xmm {
            Test::Simple(self.compare_imm(IntCond::Ne, cond, 0))
        } else {
            self.test(cond)
        };
        let (op, test) =
            (if in_xmm { Op::FCmov } else { Op::Cmov }, if swap { test.negated() } else { test });
        self.op(op, size).variant(test.variant()).reg(def).reg(otherwise).source(chosen).finish();
    }

    /// `a < b ? a : b` and `a > b ? a : b` are what `minss` and `maxss` compute.
    fn pick_extreme(&mut self, inst: Value, compare: &Node, yes: Value, no: Value) -> bool {
        let (cond, yes, no) = match compare.float_cond() {
            cond @ (FloatCond::NotLt | FloatCond::NotGt) => (cond.negated(), no, yes),
            cond => (cond, yes, no),
        };
        let op = match if compare.args[..2] == [yes, no] {
            Some(cond)
        } else {
            (compare.args[..2] == [no, yes]).then(|| cond.swapped())
        } {
            Some(FloatCond::Lt) => Op::FLesser,
            Some(FloatCond::Gt) => Op::FGreater,
            _ => return false,
        };
        let (def, left, right) = (self.def(inst), self.low(yes), self.low(no));
        self.binary_into(op, size(self.func.ty(inst)), def, left, right);
        true
    }
}
