//! Identities of integer arithmetic, logic and shifts.

use super::{Context, divide, possible_bits};
use davit_ir_core::{Opcode::*, *};

/// Folds `x op c`, where only `c` is constant.
#[inline(always)]
pub(super) fn with_constant(cx: &mut impl Context, node: &mut Node, mut c: u64) -> Option<Value> {
    let (ty, all) = (node.ty, node.ty.mask());
    let (mut op, mut x, original) = (node.op, node.args[0], (node.op, c));
    match op {
        Sub => (op, c) = (Add, c.wrapping_neg() & all),
        Mul if c.is_power_of_two() => (op, c) = (Shl, c.trailing_zeros().into()),
        Rotr => (op, c) = (Rotl, c.wrapping_neg() & u64::from(ty.bits() - 1)),
        Shl | UShr | SShr | Rotl => c &= u64::from(ty.bits() - 1),
        SDiv | UDiv | SRem | URem => return divide::by_constant(cx, op, x, c),
        _ => {}
    }

    // (y op d) op c is y op (d combined with c).
    let inner = cx.func()[x];
    if inner.op == op
        && let Some(d) = cx.func().constant(inner.args[1])
    {
        let last = u64::from(ty.bits() - 1);
        let combined = match op {
            Add => Some(d.wrapping_add(c)),
            Mul => Some(d.wrapping_mul(c)),
            And => Some(d & c),
            Or => Some(d | c),
            Xor => Some(d ^ c),
            Rotl => Some((d & last) + c).map(|sum| sum & last),
            SShr => Some(((d & last) + c).min(last)),
            Shl | UShr if (d & last) + c > last => return Some(cx.constant(ty, 0)),
            Shl | UShr => Some((d & last) + c),
            _ => None,
        };
        if let Some(combined) = combined {
            (x, c) = (inner.args[0], combined & all);
        }
    }

    match (op, c) {
        (Add | Or | Xor | Shl | UShr | SShr | Rotl, 0) | (Mul, 1) => return Some(x),
        (Mul | SMulHigh | UMulHigh | And, 0) => return Some(cx.constant(ty, 0)),
        (Or, _) if c == all => return Some(cx.constant(ty, all)),
        (Xor, _) if c == all => return Some(cx.compute(Node::unary(Not, ty, x))),
        (Mul, _) if c == all => return Some(cx.compute(Node::unary(Neg, ty, x))),
        (And, _) => match possible_bits(cx.func(), x) {
            bits if bits & !c == 0 => return Some(x),
            bits if bits & c == 0 => return Some(cx.constant(ty, 0)),
            _ => {}
        },
        _ => {}
    }
    let constant = if (op, c) == original { node.args[1] } else { cx.constant(ty, c) };
    *node = Node::binary(op, ty, x, constant);
    None
}

/// Folds `x op y`, where `y` is not constant.
#[inline(always)]
pub(super) fn binary(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    let (ty, [x, y, _]) = (node.ty, node.args);
    let (left, right) = (cx.func()[x], cx.func()[y]);
    match (node.op, left.op, right.op) {
        (And | Or, ..) if x == y => return Some(x),
        (Sub | Xor, ..) if x == y => return Some(cx.constant(ty, 0)),
        (Sub, Const, _) if left.as_const() == Some(0) => return Some(cx.compute(Node::unary(Neg, ty, y))),
        (Sub, Add, _) if left.args[1] == y => return Some(left.args[0]),
        (Sub, Add, _) if left.args[0] == y => return Some(left.args[1]),
        (Sub, _, Neg) => *node = Node::binary(Add, ty, x, right.args[0]),
        (Add, _, Neg) => *node = Node::binary(Sub, ty, x, right.args[0]),
        (Add, Neg, _) => *node = Node::binary(Sub, ty, y, left.args[0]),
        // Only the low bits of a count matter.
        (Shl | UShr | SShr | Rotl | Rotr, _, ZExt | SExt | Trunc) => node.args[1] = right.args[0],
        (Shl | UShr | SShr | Rotl | Rotr, _, And)
            if !cx.func().constant(right.args[1])? & u64::from(ty.bits() - 1) == 0 =>
        {
            node.args[1] = right.args[0];
        }
        _ => {}
    }
    None
}
