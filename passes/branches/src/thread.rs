//! Sends an edge past a branch whose outcome that edge decides.
//!
//! An edge decides it by passing constants to the phis that the condition is computed from, as a flag does,
//! or by passing a value that was itself just tested in the same way, as `a && b` does. The edge gets a copy
//! of the block, which ends in a jump. A loop's header is left alone, since the loop would gain an entry.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::{Duplicator, operand_from, pass, test_on_edge};

/// The most instructions, besides phis, in a block that is copied. It also bounds the recursion.
const MOST_COPIED: usize = 6;
/// The most predecessors that it may have.
const MOST_PREDS: usize = 32;

/// The pass `thread`.
#[derive(Default)]
pub struct Thread {
    duplicator: Duplicator,
}

pass!(Thread, "thread");

impl Thread {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let (func, flow) = (body.func(), body.flow());
        for &block in flow.order() {
            if !(2..=MOST_PREDS).contains(&flow.preds(block).len()) || flow.loop_header(block) == Some(block)
            {
                continue;
            }
            let (phis, rest) = func.insts(block).split_at(func.phis(block).len());
            let branch = &func[func.terminator(block)];
            if phis.is_empty() || rest.len() > MOST_COPIED || branch.op != Opcode::Branch {
                continue;
            }
            for &pred in flow.preds(block) {
                let edge = Edge { func, pred, phis, rest };
                let tested = || {
                    let (cond, truth) = match *flow.preds(pred) {
                        [before] if func[func.terminator(pred)].op == Opcode::Jump => {
                            test_on_edge(func, before, pred)
                        }
                        _ => test_on_edge(func, pred, block),
                    }?;
                    edge.repeats(branch.args[0], cond).then_some(truth)
                };
                if let Some(truth) = edge.constant(branch.args[0]).map(|bits| bits != 0).or_else(tested)
                    && self.duplicator.can_copy(body, block)
                {
                    self.duplicator.request(pred, block, Some(branch.target(usize::from(!truth))));
                }
            }
        }
        self.duplicator.finish(body);
        body.commit();
    }
}

/// A block as it is seen from one predecessor.
struct Edge<'a> {
    func: &'a Function,
    pred: Block,
    phis: &'a [Value],
    rest: &'a [Value],
}

impl Edge<'_> {
    /// The node of `value`, if the block computes it from its operands alone.
    fn computed(&self, value: Value) -> Option<&Node> {
        let node = self.rest.contains(&value).then(|| &self.func[value])?;
        (self.func.is_pure(node) && !matches!(node.op, Opcode::FuncAddr | Opcode::SelectGuard))
            .then_some(node)
    }

    fn passed(&self, value: Value) -> Value {
        let is_own = self.func[value].op == Opcode::Phi && self.phis.contains(&value);
        if is_own { operand_from(self.func, value, self.pred) } else { value }
    }

    fn constant(&self, value: Value) -> Option<u64> {
        let Some(node) = self.computed(value) else { return self.func.constant(self.passed(value)) };
        if node.op.is_vector() {
            return None;
        }
        self.func.eval_with(node, |operand| self.constant(operand)).map(|results| results[0])
    }

    /// Whether the block's `value` equals `earlier`, which was computed before the edge.
    fn repeats(&self, value: Value, earlier: Value) -> bool {
        let Some(node) = self.computed(value) else { return self.passed(value) == earlier };
        let other = &self.func[earlier];
        (node.op, node.ty, node.aux) == (other.op, other.ty, other.aux)
            && node.inline_operands().iter().zip(other.inline_operands()).all(|(&a, &b)| self.repeats(a, b))
    }
}
