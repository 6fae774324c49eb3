//! Doubles the body of a tiny loop, so that every other iteration falls through instead of jumping.
//!
//! Both halves keep their test, so no trip count is needed.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::{Duplicator, pass};

/// The most instructions that make code in a loop that is unrolled.
const TINY: usize = 5;

/// The pass `unroll`.
#[derive(Default)]
pub struct Unroll {
    duplicator: Duplicator,
}

pass!(Unroll, "unroll");

impl Unroll {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let (func, flow) = (body.func(), body.flow());
        if !flow.has_loops() {
            return;
        }
        let makes_code = |&&inst: &&Value| {
            !matches!(func[inst].op, Opcode::Phi | Opcode::PtrAdd | Opcode::Icmp | Opcode::Snapshot)
        };
        for &block in flow.order() {
            if flow.loop_ranks(block).len() == 1
                && func[func.terminator(block)].op == Opcode::Branch
                && func.insts(block).iter().filter(makes_code).count() <= TINY
                && self.duplicator.can_copy(body, block)
            {
                self.duplicator.request(block, block, None);
            }
        }
        self.duplicator.finish(body);
        body.commit();
    }
}
