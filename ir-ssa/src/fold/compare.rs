//! Folds comparisons, and the conditions of selects, branches and guards.

use super::{Context, possible_bits};
use davit_ir_core::*;

/// Folds `x cond y`, where `right` is the value of `y` if it is constant.
#[inline]
pub(super) fn icmp(cx: &mut impl Context, node: &mut Node, right: Option<u64>) -> Option<Value> {
    use IntCond::*;
    let [x, y, _] = node.args;
    let (left, mut cond) = (cx.func()[x], node.int_cond());
    let Some(mut c) = right else {
        return (x == y).then(|| cx.constant(Type::I32, cond.holds(left.ty, 0, 0).into()));
    };
    if !left.ty.is_int() {
        return None;
    }
    match (cond, c) {
        (Ult, 1) | (Ule, 0) => (cond, c) = (Eq, 0),
        (Uge, 1) | (Ugt, 0) => (cond, c) = (Ne, 0),
        _ => {}
    }
    if c == 0 && matches!(cond, Eq | Ne) {
        match left.op {
            Opcode::Icmp | Opcode::Fcmp if cond == Ne => return Some(x),
            Opcode::Icmp => *node = Node::icmp(left.int_cond().negated(), left.args[0], left.args[1]),
            Opcode::Fcmp => *node = Node::fcmp(left.float_cond().negated(), left.args[0], left.args[1]),
            Opcode::ZExt | Opcode::SExt => {
                *node = Node::icmp(cond, left.args[0], cx.constant(cx.func().ty(left.args[0]), 0));
            }
            _ if right != Some(0) => *node = Node::icmp(cond, x, cx.constant(left.ty, 0)),
            _ => *node = Node::icmp(cond, x, y),
        }
        return None;
    }
    // An ordering that holds alike at both ends of the operand's range holds throughout.
    let most = possible_bits(cx.func(), x);
    let (low, high) = if cond.is_signed() && most >= left.ty.sign_bit() {
        (left.ty.sign_bit(), left.ty.mask() >> 1)
    } else {
        (0, most)
    };
    let answer = cond.holds(left.ty, low, c);
    let settled =
        if matches!(cond, Eq | Ne) { c & !most != 0 } else { answer == cond.holds(left.ty, high, c) };
    settled.then(|| cx.constant(Type::I32, answer.into()))
}

/// The integer that `cond` compares with zero, and whether the test is for equality.
#[inline]
fn zero_test(func: &Function, cond: Value) -> Option<(Value, bool)> {
    let node = &func[cond];
    let tests = node.op == Opcode::Icmp
        && matches!(node.int_cond(), IntCond::Eq | IntCond::Ne)
        && func.constant(node.args[1]) == Some(0)
        && func.ty(node.args[0]).is_int();
    tests.then(|| (node.args[0], node.int_cond() == IntCond::Eq))
}

/// Makes the `branch` `node` test an integer itself, where it tests its comparison with zero.
#[inline]
pub fn branch_condition(func: &Function, node: &mut Node) {
    match zero_test(func, node.args[0]) {
        Some((x, true)) => *node = Node::branch(x, node.target(1), node.target(0), node.hint().opposite()),
        Some((x, false)) => node.args[0] = x,
        None => {}
    }
}

/// Makes the `guard` or `guard_zero` `node` test an integer itself, where it tests its comparison with zero.
/// Says whether it passes, if that is known.
#[inline]
pub fn guard(func: &Function, node: &mut Node) -> Option<bool> {
    while let Some((x, negated)) = zero_test(func, node.args[0]) {
        node.args[0] = x;
        if negated {
            node.op = if node.op == Opcode::Guard { Opcode::GuardZero } else { Opcode::Guard };
        }
    }
    func.constant(node.args[0]).map(|bits| (bits != 0) == (node.op == Opcode::Guard))
}

pub(super) fn select(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    let func = cx.func();
    if let Some((x, negated)) = zero_test(func, node.args[0]) {
        node.args[0] = x;
        if negated {
            node.args.swap(1, 2);
        }
    }
    let [cond, yes, no] = node.args;
    match (func.constant(cond), func.constant(yes), func.constant(no)) {
        (Some(0), ..) => Some(no),
        (Some(_), ..) => Some(yes),
        _ if yes == no => Some(yes),
        (_, Some(a @ 0..=1), Some(b @ 0..=1)) if a != b && node.ty == Type::I32 => {
            let zero = cx.constant(func.ty(cond), 0);
            Some(cx.compute(Node::icmp(if a == 1 { IntCond::Ne } else { IntCond::Eq }, cond, zero)))
        }
        _ => None,
    }
}
