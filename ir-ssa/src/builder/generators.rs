//! The builder's yields.

use super::Builder;
use davit_ir_core::*;

impl Builder {
    /// The bytes that this generator's frame takes, as an `i64`. It is known once the generator is split.
    pub fn frame_size(&mut self) -> Value {
        self.compute_seldom(Node { ty: Type::I64, ..Node::nullary(Opcode::FrameSize) })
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
