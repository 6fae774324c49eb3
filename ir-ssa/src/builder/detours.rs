//! Takes edges straight past the blocks that do nothing but jump.
//!
//! Structured source code leaves many, where one construct ends just before another. Each would cost every
//! later stage its time, and a merge would cost phis as well.

use super::BlockState;
use davit_ir_core::*;

#[derive(Default)]
pub(super) struct Detours {
    /// The blocks without instructions or assignments, in the order of their filling, each with its target.
    empty: Vec<(Block, Block)>,
    /// By block: where control really goes.
    onward: Vec<Block>,
}

impl Detours {
    pub fn clear(&mut self) {
        self.empty.clear();
    }

    #[inline]
    pub fn add(&mut self, block: Block, target: Block) {
        self.empty.push((block, target));
    }

    /// Redirects the jumps and branches of `func`, which has no phis yet.
    pub fn bypass(&mut self, func: &mut Function, states: &[BlockState]) {
        if self.empty.is_empty() {
            return;
        }
        self.onward.clear();
        self.onward.extend(func.blocks.keys());
        for &(block, target) in self.empty.iter().rev() {
            // A loop keeps its header, and the one way into it.
            let is_header = |block: Block| states[block.index()] == BlockState::Revisited;
            let enters_loop = is_header(target) && func.blocks[target].start > func.blocks[block].start;
            if !is_header(block) && !enters_loop {
                self.onward[block.index()] = self.onward[target.index()];
            }
        }
        for &block in &func.layout {
            let inst = func.terminator(block);
            let (node, onward) = (func[inst], |target: Block| self.onward[target.index()]);
            match node.op {
                Opcode::Jump => func.nodes[inst] = Node::jump(onward(node.target(0))),
                Opcode::Branch if onward(node.target(0)) != onward(node.target(1)) => {
                    func.nodes[inst] = Node::branch(
                        node.args[0],
                        onward(node.target(0)),
                        onward(node.target(1)),
                        node.hint(),
                    );
                }
                _ => {}
            }
        }
    }
}
