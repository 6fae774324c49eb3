//! Which types the text leaves out. The printer omits exactly what these rules let the parser restore.
//!
//! An opcode that no rule names still round-trips: its types are written out.

use crate::{Opcode, Shape, Type};

/// Where the type of an instruction's first result comes from, unless it follows the opcode.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ResultRule {
    Is(Type),
    /// From any operand whose rule is [`OperandRule::Result`].
    Operands,
    Callee,
    /// From its lanes.
    Lanes,
    /// The function's own result.
    Yielded,
    Stated,
}

/// The type of a constant operand without a suffix.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OperandRule {
    Is(Type),
    /// That of the result, which this operand always shares.
    Result,
    /// That of the result, though another would do.
    Count,
    /// That of the other operand.
    Peer,
    Stated,
}

pub(super) fn result_rule(op: Opcode) -> ResultRule {
    use {Opcode::*, ResultRule::*};
    match (op.shape(), op) {
        (Shape::Unary(_) | Shape::Binary(_) | Shape::Ternary | Shape::Shift, _) => Operands,
        _ if op.gives_two() => Operands,
        (Shape::Vector(..), _) => Lanes,
        (_, AtomicLoad) => Stated,
        (Shape::Atomic(_), _) if op != AtomicStore => Operands,
        (_, Select | SelectGuard | Phi) => Operands,
        (_, FPromote | UnboxFloat) => Is(Type::F64),
        (_, FDemote) => Is(Type::F32),
        (Shape::Convert(..), _) | (_, Load | Const | Unbox) => Stated,
        (_, Icmp | Fcmp | HasTag | IsFloat) => Is(Type::I32),
        (_, PtrAdd | FuncAddr | DataAddr | SlotAddr | Untag) => Is(Type::Ptr),
        (_, Box | BoxFloat | Embedded) => Is(Type::Ref),
        (_, FrameSize) => Is(Type::I64),
        _ if op.has(crate::Effects::GENERATOR) => Yielded,
        _ if op.has(crate::Effects::CALLS) => Callee,
        _ => Is(Type::Void),
    }
}

/// The rule for operand `index`. `listed` has a callee's parameters, the results that a return gives, or a
/// vector's lane.
pub(super) fn operand_rule(op: Opcode, index: usize, listed: &[Type]) -> OperandRule {
    use {Opcode::*, OperandRule::*};
    let from_list = |index: usize| listed.get(index).map_or(Stated, |&ty| Is(ty));
    match (op, index) {
        _ if let Shape::Vector(form, _) = op.shape() => match form.operand(index, Type::Void) {
            Type::Void => from_list(0),
            ty => Is(ty),
        },
        (_, 0) if matches!(op.shape(), Shape::Atomic(_)) => Is(Type::Ptr),
        (AddCarry | SubBorrow, 2) => Is(Type::I32),
        (_, 1) if op.shape() == Shape::Shift => Count,
        (Select | SelectGuard | Branch | TrapIf | Guard | GuardZero | CallIf, 0) | (MemFill, 1) => {
            Is(Type::I32)
        }
        _ if op == Const || result_rule(op) == ResultRule::Operands => Result,
        (Icmp | Fcmp, _) => Peer,
        (PtrAdd, 1) | (MemCopy | MemFill, 2) => Is(Type::I64),
        (PtrAdd | MemCopy | MemFill, _) | (Load | Store | CallIndirect | TailCallIndirect, 0) => {
            Is(Type::Ptr)
        }
        (_, 1..) if matches!(op.shape(), Shape::Tagging(_)) => Is(Type::I64),
        (BoxFloat, _) => Is(Type::F64),
        (Unbox | HasTag | UnboxFloat | IsFloat | Untag, _) => Is(Type::Ref),
        (CallIndirect | CallIf | TailCallIndirect, _) => from_list(index - 1),
        _ => from_list(index),
    }
}

impl OperandRule {
    /// The type that the rule gives, where `peer` is that of the other operand if the text shows it.
    pub fn implied(self, result: Type, peer: Option<Type>) -> Option<Type> {
        match self {
            Self::Is(ty) => Some(ty),
            Self::Result | Self::Count => Some(result),
            Self::Peer => peer,
            Self::Stated => None,
        }
    }
}

/// The `listed` types of [`operand_rule`] for `node`.
pub(super) fn listed_types<'a>(func: &'a crate::Function, node: &crate::Node) -> &'a [Type] {
    match node.op {
        Opcode::YieldFrom | Opcode::YieldThenFrom => {
            func.decls.get_signature_of(node.func()).map_or(&[], |signature| &signature.params)
        }
        op if op.is_vector() => {
            let types: &[Type] = &Type::ALL;
            types.iter().find(|&&ty| ty == node.lane()).map_or(&[], std::slice::from_ref)
        }
        Opcode::Return | Opcode::Yield => &func.signature().results,
        _ => func.call_signature(node).map_or(&[], |signature| &signature.params),
    }
}
