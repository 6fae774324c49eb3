//! The instructions of a generator, and the numbers by which a resumption says how it went.
//!
//! A generator's function has one result. Its type is that of every value that is yielded, sent and returned.

use crate::*;

/// The second result of resuming a generator, an `i32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Status {
    /// It has yielded the value, and can be resumed again.
    Yielded = 0,
    /// It has returned the value, and is finished.
    Returned = 1,
    /// It was not resumed, because it is running.
    Running = 2,
    /// It was not resumed, because it is finished.
    Finished = 3,
}

impl Function {
    /// A `yield_from` or `yield_then_from`, which passes `args` to `send` before each value.
    pub fn yield_from_node(
        &mut self,
        op: Opcode,
        send: FuncId,
        args: &[Value],
        value: Value,
        snapshot: Value,
    ) -> Node {
        let node = self.list_node(op, send.0, args.iter().copied().chain([value, snapshot]));
        Node { ty: self.yielded_type(), ..node }
    }

    /// What the `yield_from` or `yield_then_from` `node` passes before each value; nothing for other nodes.
    #[inline]
    pub fn send_arguments(&self, node: &Node) -> &[Value] {
        let list = node.list().filter(|_| node.is_yield());
        list.map_or(&[], |list| &self.pool[list.start..list.end - 2])
    }

    /// The type of what the function yields, if it is a generator.
    pub fn yielded_type(&self) -> Type {
        self.signature().results.first().copied().unwrap_or_default()
    }
}

impl Node {
    /// Whether this suspends a generator.
    #[inline]
    pub fn is_yield(&self) -> bool {
        self.op.effects().contains(Effects::GENERATOR.union(Effects::RESUMES))
    }
}
