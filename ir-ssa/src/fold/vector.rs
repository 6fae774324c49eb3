//! The rules for vectors. A constant with a zero upper half is a `const`, and any other a `vpair` of two.

use super::Context;
use davit_ir_core::*;

/// The `v128` with these bits.
pub(super) fn constant(cx: &mut impl Context, bits: u128) -> Value {
    let halves = [bits as u64, (bits >> 64) as u64].map(|half| cx.constant(Type::I64, half));
    cx.compute(Node::vector(Opcode::VPair, Type::Void, 0, &halves))
}

#[inline(never)]
pub(super) fn fold(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    use Opcode::*;
    let (func, [x, y, _]) = (cx.func(), node.args);
    let mut known = [Some(0); 3];
    for (bits, &operand) in known.iter_mut().zip(node.inline_operands()) {
        *bits = func.wide_constant(operand);
    }
    if let [Some(a), Some(b), Some(c)] = known {
        return match eval_vector(node, [a, b, c]) {
            bits if bits >> 64 == 0 => Some(cx.constant(node.ty, bits as u64)),
            _ if node.op == VPair => None,
            bits => Some(constant(cx, bits)),
        };
    }
    if known[0].is_some() && node.op.has(Effects::COMMUTES) {
        node.args.swap(0, 1);
        return fold(cx, node);
    }
    let (inner, lane) = (func[x], node.lane());
    match (node.op, inner.op) {
        (VNot, VNot) => Some(inner.args[0]),
        (VExtract, VSplat) if inner.lane() == lane => Some(inner.args[0]),
        (VExtract, VInsert) if inner.aux == node.aux => Some(inner.args[1]),
        (VExtract, VPair) if lane == Type::I64 => Some(inner.args[usize::from(node.detail())]),
        (VAnd | VOr, _) if x == y => Some(x),
        (VAnd, _) if known[1] == Some(u128::MAX) => Some(x),
        (VOr | VXor, _) if known[1] == Some(0) => Some(x),
        // A float's sum with zero may change its sign, or quiet it.
        (VAdd | VSub, _) if known[1] == Some(0) && lane.is_int() => Some(x),
        (VShl | VUShr | VSShr, _) if known[1].is_some_and(|count| count % u128::from(lane.bits()) == 0) => {
            Some(x)
        }
        _ => None,
    }
}
