//! Finds the dominating instruction that already computes a node.
//!
//! The table is sized once for the function, never grows, and gives up after a few probes, since a miss
//! costs only a repeated instruction.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::Chains;

/// How many entries of one hash a search looks at.
pub const PROBES: usize = 4;

#[derive(Default)]
pub struct Numbering(Chains<(Node, Value, Block)>);

impl Numbering {
    pub fn reset(&mut self, func: &Function) {
        self.0.reset(func.order.len());
    }

    /// A value that equals `node` in `here`; if there is none, `fresh` is noted as one.
    #[inline(always)]
    pub fn find_or_record(&mut self, body: &Body, here: Block, node: Node, fresh: Value) -> Option<Value> {
        let [x, y, _] = node.args.map(|operand| u64::from(operand.as_u32()));
        let list = self.0.list_for(x << 28 ^ y << 8 ^ node.op as u64);
        let is_usable =
            |entry: &(Node, Value, Block)| entry.0 == node && body.flow().dominates(entry.2, here);
        let known = self.0.find(list, PROBES, is_usable).map(|entry| entry.1);
        if known.is_none() {
            self.0.push(list, (node, fresh, here));
        }
        known
    }
}
