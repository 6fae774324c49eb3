//! Appends a block to its only predecessor, where that jumps to it.
//!
//! Instruction selection folds loads and arithmetic into their users only within a block.

use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_pass_support::{pass, rename_preds};

/// The pass `merge`.
#[derive(Default)]
pub struct Merge {
    /// By block: the block that it is now part of.
    heads: Vec<Block>,
}

pass!(Merge, "merge");

impl Merge {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        if body.flow().order().iter().all(|&block| follower(body, block).is_none()) {
            return;
        }
        self.heads.clear();
        self.heads.extend(body.func().blocks.keys());
        for rank in 0..body.flow().order().len() {
            let head = body.flow().order()[rank];
            if self.heads[head.index()] == head && follower(body, head).is_some() {
                self.gather(body, head);
            }
        }
        for rank in 0..body.flow().order().len() {
            let block = body.flow().order()[rank];
            rename_preds(body.func_mut(), block, |pred| self.heads[pred.index()]);
        }
        body.commit();
    }

    /// Gives `head` a new slice of the order, with the whole chain of blocks that it starts.
    fn gather(&mut self, body: &mut Body, head: Block) {
        let (start, mut next) = (body.func().order.len() as u32, Some(head));
        while let Some(block) = next {
            next = follower(body, block);
            let func = body.func_mut();
            let range = func.blocks[block].range();
            func.order.extend_from_within(range.start..range.end - usize::from(next.is_some()));
            self.heads[block.index()] = head;
        }
        let func = body.func_mut();
        func.blocks[head] = BlockData { start, end: func.order.len() as u32 };
    }
}

/// The block that runs just when `block` has.
fn follower(body: &Body, block: Block) -> Option<Block> {
    let (func, last) = (body.func(), &body.func()[body.func().terminator(block)]);
    let next = (last.op == Opcode::Jump).then(|| last.target(0))?;
    (body.flow().preds(next).len() == 1 && func.phis(next).is_empty()).then_some(next)
}
