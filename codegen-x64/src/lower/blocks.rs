//! Makes the blocks, edges and phis of the machine IR.
//!
//! There, edges carry the arguments of phis and may be parallel, so a block that only splits an edge is left out.

use super::Lower;
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use davit_ir_core::{Opcode, Value};
use davit_ir_lir::{Block, BlockData, EdgeData, Span, VReg};
use davit_ir_ssa::Cfg;
use davit_ir_ssa::petgraph::visit::IntoNeighbors;

#[derive(Clone, Copy, Default)]
pub(super) struct BlockInfo {
    /// The epoch of its first instruction.
    pub epoch: u32,
    /// The number of its phis, dead ones included.
    pub phis: u32,
    /// Where the arguments start on its edge into the block that is being set up.
    arguments: u32,
    /// Its number in the machine IR; `None` if it only splits an edge.
    pub number: PackedOption<Block>,
}

impl Lower<'_> {
    pub fn shape_blocks(&mut self) {
        let (func, flow, lir) = (self.func, self.flow, &mut self.out.lir);
        let super::Buffers { blocks, frequencies, sources, .. } = &mut *self.buffers;
        let jump_of =
            |block| func.insts(block).first().map(|&inst| &func[inst]).filter(|node| node.op == Opcode::Jump);
        let mut count = 0;
        for (&block, info) in flow.order().iter().zip(blocks.iter_mut()) {
            // What jumps back into a loop stays, so that the loop keeps its extent.
            let splits_edge = func.blocks[block].range().len() == 1
                && jump_of(block).is_some_and(|jump| {
                    matches!(*flow.preds(block), [pred] if jump_of(pred).is_none())
                        && flow.preds(jump.target(0)).len() > 1
                        && flow.rank(jump.target(0)) > flow.rank(block)
                });
            info.number = (!splits_edge).then(|| Block::new(count)).into();
            count += usize::from(!splits_edge);
        }
        sources.clear();
        lir.blocks.reserve(count);
        lir.insts.reserve(func.order.len());
        lir.operands.reserve(3 * func.order.len());
        lir.vregs.reserve(func.order.len());
        for (rank, &block) in flow.order().iter().enumerate() {
            let Some(from) = blocks[rank].number.expand() else { continue };
            let (first, frequency) = (lir.edges.len(), frequencies.of(block));
            let successors = Cfg(func).neighbors(block);
            let share = frequency / successors.len() as f32;
            for next in successors {
                let (mut source, mut target) = (rank, flow.rank(next));
                let frequency = frequencies.of(next).min(if target <= rank || flow.preds(next).len() == 1 {
                    frequency
                } else {
                    share
                });
                if blocks[target].number.is_none()
                    && let Some(jump) = jump_of(next)
                {
                    (source, target) = (target, flow.rank(jump.target(0)));
                }
                lir.edges.push(EdgeData {
                    from,
                    to: blocks[target].number.expect("a merge is never left out"),
                    args: 0,
                    frequency,
                });
                sources.push(source as u32);
            }
            let cold = frequencies.is_cold(block);
            lir.blocks.push(BlockData {
                succs: Span::new(first..lir.edges.len()),
                frequency,
                cold,
                ..Default::default()
            });
        }
        lir.link_preds();

        self.buffers.arguments.clear();
        for (rank, &block) in flow.order().iter().enumerate() {
            let BlockInfo { phis, number, .. } = self.buffers.blocks[rank];
            if let Some(number) = number.expand().filter(|_| phis != 0) {
                self.shape_phis(number, &func.insts(block)[..phis as usize]);
            }
        }
        self.out.lir.phi_args.resize(self.buffers.arguments.len(), VReg::new(0));
    }

    fn shape_phis(&mut self, block: Block, phis: &[Value]) {
        let first = self.out.lir.phis.len();
        for &phi in phis {
            if self.info[phi.index()].uses != 0 {
                let vreg = self.def(phi);
                self.out.lir.phis.push(vreg);
            }
        }
        let (lir, super::Buffers { arguments, blocks, sources, .. }) =
            (&mut self.out.lir, &mut *self.buffers);
        let (count, preds) = (lir.phis.len() - first, lir.blocks[block].preds);
        lir.blocks[block].phis = Span::new(first..first + count);
        for (index, &edge) in lir.preds[preds.range()].iter().enumerate() {
            let args = (arguments.len() + index * count) as u32;
            (lir.edges[edge].args, blocks[sources[edge.index()] as usize].arguments) = (args, args);
        }
        arguments.resize(arguments.len() + preds.len() * count, Value::MISSING);
        for (index, &phi) in phis.iter().filter(|phi| self.info[phi.index()].uses != 0).enumerate() {
            for (from, value) in self.func.incoming(&self.func[phi]) {
                arguments[blocks[self.flow.rank(from)].arguments as usize + index] = value;
            }
        }
    }

    /// Asks for the values that `edges` pass to phis.
    #[inline]
    pub fn pass_phi_arguments(&mut self, edges: Span) {
        for edge in edges.range() {
            let edge = self.out.lir.edges.as_values_slice()[edge];
            for index in (edge.args as usize..).take(self.out.lir.blocks[edge.to].phis.len()) {
                self.out.lir.phi_args[index] = self.exact(self.buffers.arguments[index]);
            }
        }
    }
}
