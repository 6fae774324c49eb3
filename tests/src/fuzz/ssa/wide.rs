//! Generates the arithmetic that gives two words: chains of carries, and widening multiplication.

use super::writer::{INTS, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Opcode::*;
use davit_ir_core::{EntityRef, Node, Type, Value};

impl Writer<'_> {
    /// Links that pass on a carry, perhaps with other work or uses between them. Gives the last carry.
    pub fn carries(&mut self, c: &Choices) -> Value {
        let (ty, mut carry) =
            (c.pick(&INTS), if c.one_in(2) { self.flagged(c) } else { self.data_or_constant(c, Type::I32) });
        let op = c.pick(&[AddCarry, SubBorrow]);
        for _ in 0..=c.below(4) {
            let (op, ty) =
                if c.one_in(6) { (c.pick(&[AddCarry, SubBorrow]), c.pick(&INTS)) } else { (op, ty) };
            let x = self.data_or_constant(c, ty);
            let y = if c.one_in(3) { self.load(c, ty) } else { self.data_or_constant(c, ty) };
            let sum = self.emit(Node::ternary(op, ty, [x, y, carry]));
            carry = self.leak(c, Value::new(sum.index() + 1));
            if !c.one_in(6) {
                self.offer(sum);
            }
            if c.one_in(6) && self.environment.memory.is_some() {
                self.store(c);
            }
        }
        carry
    }

    /// Gives one half of a product, and mostly offers the other.
    pub fn widening(&mut self, c: &Choices) -> Value {
        let ty = c.pick(&INTS);
        let (x, y) =
            (self.data(c, ty), if c.one_in(3) { self.load(c, ty) } else { self.data_or_constant(c, ty) });
        let (low, given) = (self.binary(c.pick(&[UMulWide, SMulWide]), x, y), c.below(2));
        if !c.one_in(3) {
            self.offer(Value::new(low.index() + 1 - given));
        }
        Value::new(low.index() + given)
    }
}
