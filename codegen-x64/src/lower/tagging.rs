//! Lowers boxing, unboxing and tag tests.

use super::Lower;
use super::operands::WithSource;
use crate::encode::Cond;
use crate::opcodes::Op;
use davit_ir_core::{Node, Opcode, Type};
use davit_ir_lir::{Address, Operand, VReg};

impl Lower<'_> {
    /// The constants that describe the tag.
    fn tag(&self, node: &Node) -> [u64; 2] {
        [1, 2].map(|i| {
            node.inline_operands().get(i).and_then(|&operand| self.func.constant(operand)).unwrap_or(0)
        })
    }

    /// `bits` as an immediate where it fits one.
    fn word(&mut self, bits: u64) -> Operand {
        i32::try_from(bits as i64)
            .map_or_else(|_| Operand::virt(self.constant(Type::I64, bits)), Operand::imm)
    }

    /// `x op bits`, unless `bits` is zero.
    fn unless_zero(&mut self, op: Op, x: VReg, bits: u64) -> VReg {
        if bits == 0 {
            return x;
        }
        let bits = self.word(bits);
        self.binary(op, Type::I64, x, bits)
    }

    fn compare_word(&mut self, x: VReg, bits: u64) {
        let bits = self.word(bits);
        self.op(if bits.vreg().is_some() { Op::Cmp } else { Op::CmpImm }, 8).reg(x).operand(bits).finish();
    }

    pub fn tagging(&mut self, def: VReg, node: &Node) {
        let (x, [second, third]) = (node.args[0], self.tag(node));
        let (op, size, source) = match node.op {
            Opcode::Box => {
                let payload = self.extended(x, false, 8);
                if let (1..=3, Ok(displacement)) = (second, i32::try_from(third)) {
                    let address =
                        Address { base: Operand::NONE, index: Some((payload, 1 << second)), displacement };
                    self.op(Op::Lea, 8).reg(def).address(address).finish();
                    return;
                }
                let shifted = self.unless_zero(Op::Shl, VReg::from_u32(payload.payload), second);
                (Op::Mov, 8, self.unless_zero(Op::Or, shifted, third))
            }
            Opcode::Unbox => {
                let (word, is_clean) = (self.low(x), node.ty != Type::I32 || second == 32);
                let shifted = self.unless_zero(
                    if node.ty == Type::I32 && is_clean { Op::Shr } else { Op::Sar },
                    word,
                    second,
                );
                if is_clean {
                    (Op::Mov, node.ty.bytes().max(4) as u8, shifted)
                } else {
                    (Op::Movzx, 4, shifted)
                }
            }
            Opcode::BoxFloat => {
                let float = self.low(x);
                let mut bits = self.unary(Op::FromXmm, 8, Type::I64, float);
                if !matches!(self.func[x].op, Opcode::SToF | Opcode::UToF) {
                    let (greatest, clamped) = (self.constant(Type::I64, third - 1), self.temp(Type::I64));
                    self.op(Op::Cmp, 8).reg(bits).reg(greatest).finish();
                    self.op(Op::Cmov, 8).variant(Cond::A as u8).reg(clamped).reg(bits).reg(greatest).finish();
                    bits = clamped;
                }
                (Op::Mov, 8, self.unless_zero(Op::Add, bits, second))
            }
            Opcode::UnboxFloat => {
                let word = self.low(x);
                (Op::ToXmm, 8, self.unless_zero(Op::Add, word, second.wrapping_neg()))
            }
            _ => {
                let (word, mask) = (self.low(x), self.word(second));
                return self.binary_into(Op::And, 8, def, word, mask);
            }
        };
        self.op(op, size).reg(def).source(source).finish();
    }

    /// Sets the flags for a `has_tag` or `is_float`, and gives the condition under which it holds.
    pub fn test_tag(&mut self, node: &Node) -> Cond {
        let (word, [second, third]) = (self.low(node.args[0]), self.tag(node));
        if node.op == Opcode::IsFloat && second.wrapping_add(third) == 0 {
            // The floats are the highest words.
            self.compare_word(word, second);
            return Cond::Ae;
        } else if node.op == Opcode::IsFloat {
            let bits = self.unless_zero(Op::Add, word, second.wrapping_neg());
            self.compare_word(bits, third);
            return Cond::B;
        }
        let (mask, tag, low_zeros) = (second, third, second.trailing_zeros());
        if mask != 0 && mask.leading_ones() + low_zeros == 64 {
            let high = self.unless_zero(Op::Shr, word, low_zeros.into());
            self.compare_word(high, tag >> low_zeros);
        } else if tag == 0 || tag == mask && mask.is_power_of_two() {
            let operand = self.word(mask);
            self.op(Op::Test, if mask <= 0xff { 1 } else { 8 }).reg(word).operand(operand).finish();
            return if tag == 0 { Cond::E } else { Cond::Ne };
        } else {
            let bits = self.unless_zero(Op::And, word, mask);
            self.compare_word(bits, tag);
        }
        Cond::E
    }
}
