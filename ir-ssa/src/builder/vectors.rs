//! The builder's vector operations.

use super::Builder;
use davit_ir_core::*;

impl Builder {
    /// The constant `v128` with these bits.
    pub fn vconst(&mut self, bits: u128) -> Value {
        let [low, high] = [bits as u64, (bits >> 64) as u64].map(|half| self.constant(Type::I64, half));
        self.vector(Opcode::VPair, Type::Void, &[low, high])
    }

    /// An operation of [`Shape::Vector`] that has no index or condition. `lane` is [`Type::Void`] for one
    /// that only sees bits.
    pub fn vector(&mut self, op: Opcode, lane: Type, operands: &[Value]) -> Value {
        match op.shape() {
            Shape::Vector(VectorForm::Compare | VectorForm::Extract | VectorForm::Insert, _) => {
                self.wrong_shape(op, "vector")
            }
            Shape::Vector(form, _) if operands.len() == form.arity().into() => {
                self.compute_seldom(Node::vector(op, lane, 0, operands))
            }
            Shape::Vector(form, _) => self.fail(format!(
                "`{}` takes {} operands, but is given {}",
                op.name(),
                form.arity(),
                operands.len()
            )),
            _ => self.wrong_shape(op, "vector"),
        }
    }

    /// See [`Opcode::VExtract`].
    pub fn vextract(&mut self, lane: Type, index: u8, vector: Value) -> Value {
        self.compute_seldom(Node::vector(Opcode::VExtract, lane, index, &[vector]))
    }

    /// See [`Opcode::VInsert`]. The lanes have the type of `value`.
    pub fn vinsert(&mut self, index: u8, vector: Value, value: Value) -> Value {
        self.compute_seldom(Node::vector(Opcode::VInsert, self.type_of(value), index, &[vector, value]))
    }

    /// See [`Opcode::VIcmp`].
    pub fn vicmp(&mut self, cond: IntCond, lane: Type, x: Value, y: Value) -> Value {
        self.compute_seldom(Node::vector(Opcode::VIcmp, lane, cond as u8, &[x, y]))
    }

    /// See [`Opcode::VFcmp`].
    pub fn vfcmp(&mut self, cond: FloatCond, lane: Type, x: Value, y: Value) -> Value {
        self.compute_seldom(Node::vector(Opcode::VFcmp, lane, cond as u8, &[x, y]))
    }

    /// A [`Opcode::VShuffle`] with constant indices.
    pub fn vshuffle(&mut self, x: Value, y: Value, indices: [u8; 16]) -> Value {
        let indices = self.vconst(u128::from_le_bytes(indices));
        self.vector(Opcode::VShuffle, Type::Void, &[x, y, indices])
    }
}
