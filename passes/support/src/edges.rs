//! Queries and edits about edges and the phi operands that travel on them.

use davit_ir_core::*;
use davit_ir_ssa::{Body, Flow};

/// The one predecessor of `block` that it does not dominate, if there is just one. For a loop's header,
/// that is where the loop is entered from.
#[inline]
pub fn entry_of(flow: &Flow, block: Block) -> Option<Block> {
    let mut entries = flow.preds(block).iter().filter(|&&pred| !flow.dominates(block, pred));
    entries.next().copied().filter(|_| entries.next().is_none())
}

/// A loop with one way in and one way round.
#[derive(Clone, Copy, Debug)]
pub struct Cycle {
    /// The predecessor of the header outside the loop.
    pub entry: Block,
    /// The block at which each iteration starts.
    pub header: Block,
    /// The predecessor of the header inside the loop.
    pub latch: Block,
}

impl Cycle {
    /// The loop that `header` heads, if it has this form.
    #[inline]
    pub fn at(flow: &Flow, header: Block) -> Option<Self> {
        let &[a, b] = flow.preds(header) else { return None };
        let (entry, latch) = if flow.rank(a) < flow.rank(b) { (a, b) } else { (b, a) };
        (flow.loop_header(header) == Some(header)).then_some(Self { entry, header, latch })
    }

    /// The edge on which the last test of an iteration stays in the loop: the back edge, or else the
    /// only edge into the latch.
    pub fn last_edge(&self, body: &Body) -> (Block, Block) {
        let func = body.func();
        match *body.flow().preds(self.latch) {
            [pred] if func[func.terminator(self.latch)].op == Opcode::Jump => (pred, self.latch),
            _ => (self.latch, self.header),
        }
    }
}

/// The condition of the branch that ends `from`, and whether it is not zero on the edge to `to`.
#[inline]
pub fn test_on_edge(func: &Function, from: Block, to: Block) -> Option<(Value, bool)> {
    let node = &func[func.terminator(from)];
    (node.op == Opcode::Branch).then(|| (node.args[0], node.target(0) == to))
}

/// The operand of `phi` for `pred`.
///
/// # Panics
/// If it has none.
pub fn operand_from(func: &Function, phi: Value, pred: Block) -> Value {
    func.incoming(&func[phi]).find(|entry| entry.0 == pred).expect("a phi names each predecessor").1
}

/// Makes the edge from `from` to `old` lead to `new`, to which `from` has no edge yet. Phis stay as they are.
pub fn retarget(func: &mut Function, from: Block, old: Block, new: Block) {
    let inst = func.terminator(from);
    let (node, swap) = (func[inst], |block| if block == old { new } else { block });
    match node.op {
        Opcode::Jump => func.nodes[inst] = Node::jump(new),
        Opcode::Branch => {
            func.nodes[inst] =
                Node::branch(node.args[0], swap(node.target(0)), swap(node.target(1)), node.hint());
        }
        _ => func.switches[node.cases()].targets.iter_mut().for_each(|edge| edge.0 = swap(edge.0)),
    }
}

/// Passes each predecessor that the phis of `block` name through `rename`.
pub fn rename_preds(func: &mut Function, block: Block, rename: impl Fn(Block) -> Block) {
    for index in func.blocks[block].range().take(func.phis(block).len()) {
        func.remap_incoming(func.order[index], |pred| Some(rename(pred)));
    }
}

/// A block that runs just when the edge from `entry` to `header` is taken: `entry` itself, or a new one.
pub fn preheader(body: &mut Body, entry: Block, header: Block) -> Block {
    if body.func()[body.func().terminator(entry)].op == Opcode::Jump {
        return entry;
    }
    let block = body.add_block(entry, Node::jump(header));
    retarget(body.func_mut(), entry, header, block);
    rename_preds(body.func_mut(), header, |pred| if pred == entry { block } else { pred });
    block
}
