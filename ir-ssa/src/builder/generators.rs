//! The builder's yields, and copies of instructions from another function.

use super::{Builder, MISSING, Results};
use davit_ir_core::*;

impl Builder {
    /// The bytes that this generator's frame takes, as an `i64`. It is known once the generator is split.
    pub fn frame_size(&mut self) -> Value {
        self.compute(Node { ty: Type::I64, ..Node::nullary(Opcode::FrameSize) })
    }

    /// Suspends a new generator in the frame of the `ptr` or `ref` `holder`, which its caller gets.
    /// Gives what it is first resumed with, and whether that is an error.
    pub fn initial_yield(&mut self, holder: Value, snapshot: Value) -> (Value, Value) {
        self.suspend(Node::binary(Opcode::InitialYield, self.func().yielded_type(), holder, snapshot))
    }

    /// Suspends the generator, and hands `value` to whoever resumed it. Gives what it is next resumed
    /// with, and whether that is an error.
    pub fn yield_value(&mut self, value: Value, snapshot: Value) -> (Value, Value) {
        self.suspend(Node::binary(Opcode::Yield, self.func().yielded_type(), value, snapshot))
    }

    /// Delegates to `send`, which takes `args`, a value and whether that is an error, and gives a value and a
    /// [`Status`]. Sends it `value`; then, as long as it yields, yields the same and sends on what comes back.
    /// Gives its last value and status.
    pub fn yield_from(
        &mut self,
        send: FuncId,
        args: &[Value],
        value: Value,
        snapshot: Value,
    ) -> (Value, Value) {
        let node = self.body.func.yield_from_node(Opcode::YieldFrom, send, args, value, snapshot);
        self.suspend(node)
    }

    /// Like [`Builder::yield_from`] without the first send: it starts by yielding `value`.
    pub fn yield_then_from(
        &mut self,
        send: FuncId,
        args: &[Value],
        value: Value,
        snapshot: Value,
    ) -> (Value, Value) {
        let node = self.body.func.yield_from_node(Opcode::YieldThenFrom, send, args, value, snapshot);
        self.suspend(node)
    }

    /// Appends a copy of `inst` of `source`, whose declarations and slots this function shares, with other
    /// `operands`. It must be no phi or parameter, and name no block. Gives its results, or else itself.
    pub fn copy(&mut self, source: &Function, inst: Value, operands: &[Value]) -> Results {
        let Some(mut node) = source.nodes.get(inst).copied() else {
            return Results::from_elem(
                self.fail(format!("{inst} is not in the function that it is copied from")),
                2,
            );
        };
        let is_bound = matches!(node.op, Opcode::Phi | Opcode::Param | Opcode::Proj)
            || node.op.has(Effects::GENERATOR)
            || node.op.has(Effects::ENDS) && source.edges(&node).next().is_some();
        if is_bound || operands.len() != source.operands(&node).len() {
            let failed = self.fail(format!("`{}` cannot be copied with these operands", node.op.name()));
            return Results::from_elem(failed, source.result_count(&node).max(1));
        }
        if let Some(range) = node.pool_range() {
            let pool = &mut self.body.func.pool;
            node.args[0] = Value::new(pool.len());
            pool.extend(operands.iter().chain(&source.pool[range][operands.len()..]));
        } else {
            node.args[..operands.len()].copy_from_slice(operands);
        }
        self.has_volatile_pointers |= node.is_volatile_pointer();
        let value = match node.op {
            _ if node.op.has(Effects::CALLS) => return self.perform_call(node),
            _ if node.op.has(Effects::FLOATS) => self.floating(node),
            _ if node.op.has(Effects::ENDS) => {
                self.end(node);
                MISSING
            }
            Opcode::DuringCall => {
                self.during_call(operands[0]);
                MISSING
            }
            _ => self.perform(node),
        };
        match value {
            MISSING => Results::from_elem(MISSING, 2),
            _ => (value.index()..).take(source.result_count(&node).max(1)).map(Value::new).collect(),
        }
    }

    fn suspend(&mut self, node: Node) -> (Value, Value) {
        if self.during.is_some() {
            self.fail(super::NO_CALL);
        }
        let results = self.perform_call(node);
        // Computing a value again is cheaper than keeping it in the frame.
        self.run.1 = self.func().nodes.next_key();
        (results[0], results[1])
    }
}
