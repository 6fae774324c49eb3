//! Folds boxing, unboxing and tag tests against each other, where the result is the same for every word.
//!
//! Boxing what was unboxed is not folded: it gives the old word only if that had the tag.

use super::{Context, possible_bits};
use davit_ir_core::*;

/// The constants that describe the tag of `node`.
fn description(func: &Function, node: &Node) -> [u64; 2] {
    [1, 2].map(|i| node.inline_operands().get(i).and_then(|&operand| func.constant(operand)).unwrap_or(0))
}

pub(super) fn fold(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    use Opcode::*;
    let func = cx.func();
    let (inner, [second, third]) = (func[node.args[0]], description(func, node));
    if let Some(bits) = inner.as_const() {
        let [bits, _] = eval(node, inner.ty, [bits, second, third]).ok()?;
        return Some(cx.constant(node.ty, bits));
    }
    let x = inner.args[0];
    let answer = match (node.op, inner.op) {
        (Unbox, Box) => {
            let same = description(func, &inner)[0] == second && func.ty(x) == node.ty;
            return (same && survives_shift(func, x, second)).then_some(x);
        }
        (UnboxFloat, BoxFloat) => {
            return (description(func, &inner)[0] == second && has_open_payload(func[x].op)).then_some(x);
        }
        (BoxFloat, UnboxFloat) => {
            let first = &func[x];
            let same = first.op == BoxFloat
                && description(func, first) == [second, third]
                && description(func, &inner)[0] == second;
            return same.then_some(x);
        }
        (HasTag, Box) => {
            let (payload, tag) = boxed_bits(func, &inner);
            let differs = (tag ^ third) & second & !payload != 0;
            (differs || second & payload == 0).then_some(!differs)
        }
        (HasTag, BoxFloat) => {
            is_within(description(func, &inner), (third, third | !second)).filter(|&all| !all)
        }
        (IsFloat, Box) => {
            let (payload, tag) = boxed_bits(func, &inner);
            is_within([second, third], (tag, tag | payload))
        }
        (IsFloat, BoxFloat) => (description(func, &inner) == [second, third]).then_some(true),
        _ => None,
    };
    answer.map(|answer| cx.constant(Type::I32, answer.into()))
}

/// The bits that the payload of the `box` `node` may set, and its tag.
fn boxed_bits(func: &Function, node: &Node) -> (u64, u64) {
    let [shift, tag] = description(func, node);
    (possible_bits(func, node.args[0]) << shift, tag)
}

/// Whether the words from `low` to `high` are all floats, or none is.
fn is_within([offset, limit]: [u64; 2], (low, high): (u64, u64)) -> Option<bool> {
    let (low, high) = (low.wrapping_sub(offset), high.wrapping_sub(offset));
    (low <= high && (low < limit) == (high < limit)).then_some(low < limit)
}

/// Whether shifting `x` left in a word and back again, with the sign, gives `x`.
fn survives_shift(func: &Function, x: Value, shift: u64) -> bool {
    let node = &func[x];
    let width = match node.op {
        Opcode::SExt => func.ty(node.args[0]).bits().into(),
        Opcode::Unbox => 64 - description(func, node)[0],
        _ => 65 - u64::from(possible_bits(func, x).leading_zeros()),
    };
    width.min(node.ty.bits().into()) + shift <= 64
}

/// Whether `op` neither specifies the payload of a NaN that it gives, nor depends on that of one it takes.
fn has_open_payload(op: Opcode) -> bool {
    match op.shape() {
        Shape::Unary(Class::Float) | Shape::Binary(Class::Float) => {
            !matches!(op, Opcode::FNeg | Opcode::FAbs | Opcode::FCopysign)
        }
        Shape::Convert(from, to, _) => from == Class::Float || to == Class::Float,
        _ => op == Opcode::Fcmp,
    }
}

/// Lets float arithmetic take a float itself where it has been boxed and unboxed, which changes nothing
/// but the payload of a NaN.
#[inline]
pub(super) fn bypass_boxes(func: &Function, node: &mut Node) {
    for i in 0..node.inline_operands().len() {
        let unboxed = &func[node.args[i]];
        if unboxed.op == Opcode::UnboxFloat && has_open_payload(node.op) {
            let boxed = &func[unboxed.args[0]];
            if boxed.op == Opcode::BoxFloat && description(func, boxed)[0] == description(func, unboxed)[0] {
                node.args[i] = boxed.args[0];
            }
        }
    }
}
