//! Makes the blocks, edges and phis of the machine IR.

use super::Lower;
use cranelift_entity::EntityRef;
use davit_ir_core::Value;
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
}

impl Lower<'_> {
    pub fn shape_blocks(&mut self) {
        let (func, flow, lir) = (self.func, self.flow, &mut self.out.lir);
        for &block in flow.order() {
            let (from, first) = (lir.blocks.next_key(), lir.edges.len());
            for to in Cfg(func).neighbors(block) {
                lir.edges.push(EdgeData { from, to: Block::new(flow.rank(to)), args: 0 });
            }
            let (frequency, cold) =
                (self.buffers.frequencies.of(block), self.buffers.frequencies.is_cold(block));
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
            let count = self.buffers.blocks[rank].phis as usize;
            if count != 0 {
                self.shape_phis(Block::new(rank), &func.insts(block)[..count]);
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
        let (lir, super::Buffers { arguments, blocks, .. }) = (&mut self.out.lir, &mut *self.buffers);
        let (count, preds) = (lir.phis.len() - first, lir.blocks[block].preds);
        lir.blocks[block].phis = Span::new(first..first + count);
        for (index, &edge) in lir.preds[preds.range()].iter().enumerate() {
            let edge = &mut lir.edges[edge];
            edge.args = (arguments.len() + index * count) as u32;
            blocks[edge.from.index()].arguments = edge.args;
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
