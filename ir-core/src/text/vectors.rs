//! The words between a vector opcode and its operands, as in `vicmp i32x4 slt` and `vextract f32x4[2]`.

use crate::{FloatCond, IntCond, Node, Opcode, Shape, Type, VectorForm};
use std::fmt;

/// The word for lanes of type `lane`.
pub(super) fn name(lane: Type) -> String {
    format!("{lane}x{}", lane.lane_count())
}

/// The names of the conditions of the comparison `op`, by their numbers.
pub(super) fn conditions(op: Opcode) -> Vec<&'static str> {
    match op {
        Opcode::Icmp | Opcode::VIcmp => IntCond::ALL.iter().map(|cond| cond.name()).collect(),
        _ => FloatCond::ALL.iter().map(|cond| cond.name()).collect(),
    }
}

/// The words for `node`, each after a space.
pub(super) fn lanes_of(node: &Node) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        if node.lane() != Type::Void {
            write!(f, " {}", name(node.lane()))?;
        }
        match node.op.shape() {
            Shape::Vector(VectorForm::Extract | VectorForm::Insert, _) => write!(f, "[{}]", node.detail()),
            Shape::Vector(VectorForm::Compare, _) => {
                write!(f, " {}", conditions(node.op).get(usize::from(node.detail())).unwrap_or(&"?"))
            }
            _ => Ok(()),
        }
    })
}
