//! Copies of instructions.

use davit_ir_core::*;
use davit_ir_ssa::Body;

/// `node` with its own copy of whatever it keeps in the pool of `func`.
pub(crate) fn unshared(func: &mut Function, mut node: Node) -> Node {
    if let Some(range) = node.pool_range() {
        node.args[0] = Value::new(func.pool.len());
        func.pool.extend_from_within(range);
    }
    node
}

/// Queues a copy of `inst` before `anchor`, with the source position of `inst` and the given `operands`.
pub fn copy_before(body: &mut Body, anchor: Value, inst: Value, operands: &[Value]) -> Value {
    let func = body.func_mut();
    let node = unshared(func, func[inst]);
    let copy = func.push_with_results(node, func.positions[inst.index()]);
    func.operands_mut(copy).copy_from_slice(operands);
    body.move_before(anchor, copy);
    copy
}
