//! Generates boxing, followed by what may fold against it.

use super::writer::{INTS, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Opcode::*;
use davit_ir_core::{Node, Opcode, Type, Value};

/// The first NaNs that two schemes of boxing leave to other kinds.
const LIMITS: [u64; 2] = [0xfff9 << 48, 0xfffe << 48];

impl Writer<'_> {
    /// A word is boxed, and then tested or unboxed, mostly by the same scheme.
    pub fn tagging(&mut self, c: &Choices) -> Value {
        let scheme = || {
            let limit = c.pick(&LIMITS);
            (c.pick(&[1, 0, 3, 32, 47]), [c.pick(&[0, limit.wrapping_neg()]), limit])
        };
        let (ty, (shift, floats)) = (c.pick(&INTS), scheme());
        let tag = c.pick(&[1, 0, 0xfffc << 48, c.boundary()]) & !(ty.mask() << shift);
        let word = match c.below(4) {
            0 | 1 => {
                let payload = self.integer(c, ty, c.below(2));
                self.tagged(Box, Type::Ref, payload, &[shift, tag])
            }
            2 => {
                let float = self.data(c, Type::F64);
                self.tagged(BoxFloat, Type::Ref, float, &floats)
            }
            _ => self.data(c, Type::Ref),
        };
        self.leak(c, word);
        let (shift, floats) = if c.one_in(4) { scheme() } else { (shift, floats) };
        match c.below(5) {
            0 => self.tagged(Unbox, c.pick(&[ty, ty, Type::I64, Type::I8]), word, &[shift]),
            1 => {
                let mask = c.pick(&[1, 7, 0xffff << 48, c.boundary()]);
                self.tagged(HasTag, Type::I32, word, &[mask, c.pick(&[tag, c.boundary()]) & mask])
            }
            2 => self.tagged(IsFloat, Type::I32, word, &floats),
            3 => self.tagged(Untag, Type::Ptr, word, &[!c.pick(&[7, 0xffff << 48, c.boundary()])]),
            _ => {
                let float = self.tagged(UnboxFloat, Type::F64, word, &floats[..1]);
                if c.one_in(2) { self.tagged(BoxFloat, Type::Ref, float, &floats) } else { float }
            }
        }
    }

    fn tagged(&mut self, op: Opcode, ty: Type, value: Value, constants: &[u64]) -> Value {
        let mut node = Node::unary(op, ty, value);
        for (arg, &bits) in node.args[1..].iter_mut().zip(constants) {
            *arg = self.constant(Type::I64, bits);
        }
        self.emit(node)
    }
}
