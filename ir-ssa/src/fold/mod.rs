//! Local rewrites, which the builder and the passes share.
//!
//! Every rule keeps its node's type and traps, and moves toward one canonical form: constants on the
//! right, additions rather than subtractions of constants, no negated comparisons. A rule makes new
//! nodes only from the operands' operands or of cheaper kinds, which is why folding ends.

mod bits;
mod compare;
mod divide;
mod integer;
mod tagging;
mod vector;

pub use bits::possible_bits;
pub use compare::{branch_condition, guard};
use davit_ir_core::*;

/// Where folding finds operands and puts new nodes. Operands of existing nodes must not be aliases
/// for anything known.
pub trait Context {
    /// The function.
    fn func(&self) -> &Function;

    /// The constant of type `ty` with the low bits of `bits`.
    fn constant(&mut self, ty: Type, bits: u64) -> Value;

    /// A value that computes the well-typed, pure `node`, and is available to the node being folded.
    fn compute(&mut self, node: Node) -> Value;
}

/// Simplifies a node with one result that touches no memory. Gives a value to use instead of it, or
/// else leaves `node` in canonical form.
#[inline(always)]
pub fn fold(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    match node.op.shape() {
        Shape::Tagging(_) => return tagging::fold(cx, node),
        Shape::Vector(..) => return vector::fold(cx, node),
        Shape::Ternary => return evaluate_all(cx.func(), node).map(|[bits, _]| cx.constant(node.ty, bits)),
        Shape::Unary(Class::Float) | Shape::Binary(Class::Float) | Shape::Convert(Class::Float, ..) => {
            tagging::bypass_boxes(cx.func(), node)
        }
        _ if node.op == Opcode::Fcmp => tagging::bypass_boxes(cx.func(), node),
        _ => {}
    }
    let func = cx.func();
    let (first, second) = match *node.inline_operands() {
        [x] => (func.constant(x), Some(0)),
        [x, y] => (func.constant(x), func.constant(y)),
        [_, _, _] if node.op.shape() == Shape::Fixed(3) => return compare::select(cx, node),
        _ => return None,
    };
    let mut right = second;
    if let Some(a) = first {
        if let Some(b) = second {
            return evaluate(cx, node, a, b);
        } else if node.op == Opcode::Icmp {
            (*node, right) = (Node::icmp(node.int_cond().swapped(), node.args[1], node.args[0]), first);
        } else if node.op.has(Effects::COMMUTES) {
            node.args.swap(0, 1);
            right = first;
        }
    }
    match (node.op.shape(), right) {
        (Shape::Binary(Class::Int) | Shape::Shift, Some(c)) => integer::with_constant(cx, node, c),
        (Shape::Binary(Class::Int) | Shape::Shift, None) => integer::binary(cx, node),
        (Shape::Unary(_) | Shape::Convert(..), _) => unary(cx, node),
        _ if node.op == Opcode::Icmp => compare::icmp(cx, node, right),
        _ if node.op == Opcode::PtrAdd => ptr_add(cx, node, right),
        _ => None,
    }
}

/// Like [`fold`], for arithmetic that [gives two](Opcode::gives_two) results.
pub fn flagged(cx: &mut impl Context, node: &mut Node) -> Option<(Value, Value)> {
    let func = cx.func();
    if let Some([first, second]) = evaluate_all(func, node) {
        let ty = func.later_result(node, 1);
        return Some((cx.constant(node.ty, first), cx.constant(ty, second)));
    }
    if node.op.shape() == Shape::Carrying && func.constant(node.args[2]).is_some_and(|carry| carry & 1 == 0) {
        let op = if node.op == Opcode::AddCarry { Opcode::UAddOver } else { Opcode::USubOver };
        *node = Node::binary(op, node.ty, node.args[0], node.args[1]);
    }
    if func.constant(node.args[0]).is_some() && node.op.has(Effects::COMMUTES) {
        node.args.swap(0, 1);
    }
    None
}

/// The results of `node`, if its operands are constants and it does not trap.
pub(crate) fn evaluate_all(func: &Function, node: &Node) -> Option<[u64; 2]> {
    func.eval_with(node, |operand| func.constant(operand))
}

/// Like [`fold`], for a load or store: moves constants into the offset, makes accesses through a
/// volatile pointer volatile, and reads constant data.
#[inline]
pub fn access(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    let func = cx.func();
    let mut base = &func[node.args[0]];
    if base.op == Opcode::PtrAdd {
        let offset = func.constant(base.args[1]).and_then(|c| (c as i64).checked_add(node.offset().into()));
        if let Some(offset) = offset.and_then(|offset| i32::try_from(offset).ok()) {
            *node = node.at(base.args[0], offset);
        }
        base = &func[base.args[0]];
    }
    if matches!(base.op, Opcode::PtrAdd | Opcode::Const | Opcode::DataAddr) {
        through_constant(cx, node)
    } else {
        None
    }
}

/// How many `ptr_add`s folding looks through for a volatile pointer. The builder finds the rest at its end.
const POINTER_DEPTH: usize = 16;

/// Makes the load or store `node` volatile if its address comes from a volatile pointer.
fn inherit_volatility(func: &Function, node: &mut Node) {
    let bases = std::iter::successors(Some(&func[node.args[0]]), |n| {
        (n.op == Opcode::PtrAdd).then(|| &func[n.args[0]])
    });
    if bases.take(POINTER_DEPTH).any(Node::is_volatile_pointer) {
        *node = node.with_access(node.access().with(MemFlags::VOLATILE));
    }
}

fn through_constant(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    let func = cx.func();
    inherit_volatility(func, node);
    if node.op != Opcode::Load || node.access().has(MemFlags::VOLATILE) {
        return None;
    }
    let bytes = func.constant_bytes(node.args[0], node.offset())?.get(..node.access().bytes() as usize)?;
    let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u128::from(byte));
    Some(match u64::try_from(bits) {
        Ok(bits) => cx.constant(node.ty, node.access().extend(node.ty, bits)),
        Err(_) => vector::constant(cx, bits),
    })
}

fn evaluate(cx: &mut impl Context, node: &Node, a: u64, b: u64) -> Option<Value> {
    let first = &cx.func()[node.args[0]];
    // The sum must stay marked.
    if node.op == Opcode::PtrAdd && first.is_volatile_pointer() {
        return None;
    }
    let [bits, _] = eval(node, first.ty, [a, b, 0]).ok()?;
    Some(cx.constant(node.ty, bits))
}

#[inline]
fn ptr_add(cx: &mut impl Context, node: &mut Node, bytes: Option<u64>) -> Option<Value> {
    let (base, index) = (cx.func()[node.args[0]], cx.func()[node.args[1]]);
    match bytes {
        Some(0) if base.ty == Type::Ptr => return Some(node.args[0]),
        Some(c) if base.op == Opcode::PtrAdd => {
            let sum = cx.func().constant(base.args[1])?.wrapping_add(c);
            node.args = [base.args[0], cx.constant(Type::I64, sum), node.args[2]];
        }
        None if index.op == Opcode::ZExt && cx.func().ty(index.args[0]) == Type::I32 => {
            node.args[1] = index.args[0]
        }
        _ => {}
    }
    None
}

fn unary(cx: &mut impl Context, node: &mut Node) -> Option<Value> {
    use Opcode::*;
    let inner = cx.func()[node.args[0]];
    let (ty, x) = (node.ty, inner.args[0]);
    match (node.op, inner.op) {
        (Neg, Neg) | (Not, Not) | (Bswap, Bswap) | (FNeg, FNeg) => return Some(x),
        (Bswap, _) if ty == Type::I8 => return Some(node.args[0]),
        (FAbs, FAbs | FNeg) | (Trunc, Trunc) => node.args[0] = x,
        (ZExt | SExt, ZExt) | (SExt, SExt) => *node = Node::unary(inner.op, ty, x),
        // A reference that went through an integer may have moved since.
        (Bitcast, Bitcast)
            if cx.func().ty(x) == ty && ty != Type::Ref && !cx.func().observes_address(&inner) =>
        {
            return Some(x);
        }
        (Trunc, ZExt | SExt) => match cx.func().ty(x).cmp(&ty) {
            std::cmp::Ordering::Equal => return Some(x),
            std::cmp::Ordering::Less => *node = Node::unary(inner.op, ty, x),
            std::cmp::Ordering::Greater => node.args[0] = x,
        },
        (ZExt, Trunc) if cx.func().ty(x) == ty && possible_bits(cx.func(), x) <= inner.ty.mask() => {
            return Some(x);
        }
        _ => {}
    }
    None
}

/// `x op c`.
fn with(cx: &mut impl Context, op: Opcode, x: Value, c: u64) -> Value {
    let ty = cx.func().ty(x);
    let c = cx.constant(ty, c);
    cx.compute(Node::binary(op, ty, x, c))
}

/// `x op y`.
fn apply(cx: &mut impl Context, op: Opcode, x: Value, y: Value) -> Value {
    cx.compute(Node::binary(op, cx.func().ty(x), x, y))
}
