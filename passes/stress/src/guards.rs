//! Makes guards fail when a countdown says so.
//!
//! Each guard is followed by the IR of [`Countdown::tick`] and by a copy of itself that tests the result.
//! The original is left as it was, next to the instruction whose flags it may use.

use crate::Countdown;
use davit_ir_core::{Access, IntCond, MemFlags, Node, Opcode, Type};
use davit_ir_ssa::{Body, Pass, Source};

/// Counts each guard that passes as an event, and takes its exit if the countdown fires. The code has the
/// countdown's address, so that must outlive it.
pub struct FailGuards(pub Countdown);

impl FailGuards {
    /// Queues the edits to `body`.
    pub fn apply(&self, body: &mut Body) {
        let func = body.func();
        let neighbours = func.layout.iter().flat_map(|&block| func.insts(block).windows(2));
        let guards = neighbours.filter(|pair| matches!(func[pair[0]].op, Opcode::Guard | Opcode::GuardZero));
        let guards: Vec<_> = guards.map(|pair| (pair[0], pair[1])).collect();
        let access = Access::of(Type::I64).with(MemFlags::VOLATILE);
        for (guard, next) in guards {
            let (counter, one) = (body.constant(Type::Ptr, self.0.address()), body.constant(Type::I64, 1));
            let (node, position) = (body.func()[guard], body.func().positions[guard.as_u32() as usize]);
            let mut add = |node| body.insert_before(next, node);
            let left = add(Node::load(Type::I64, access, counter, Countdown::LEFT));
            let period = add(Node::load(Type::I64, access, counter, Countdown::PERIOD));
            let passes = add(Node::icmp(IntCond::Ne, left, one));
            let less = add(Node::binary(Opcode::Sub, Type::I64, left, one));
            let less = add(Node::ternary(Opcode::Select, Type::I64, [left, less, left]));
            let left = add(Node::ternary(Opcode::Select, Type::I64, [passes, less, period]));
            add(Node::store(access, counter, Countdown::LEFT, left));
            let copy = add(Node::guard(Opcode::Guard, passes, node.args[1], node.reason(), node.exit_id()));
            body.func_mut().positions[copy.as_u32() as usize] = position;
        }
    }
}

impl Pass for FailGuards {
    fn name(&self) -> &'static str {
        "fail-guards"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        self.apply(body);
    }
}
