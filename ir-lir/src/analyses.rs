//! Use-def chains and dominators, which are computed on request.

use crate::{Block, Edge, Function, Inst, VReg};
use cranelift_entity::{EntityRef, SecondaryMap};
use davit_ir_core as ssa;
use davit_ir_ssa::Flow;
use petgraph::graph::{DiGraph, NodeIndex};

/// Where a virtual register gets its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Def {
    /// From this instruction.
    Inst(Inst),
    /// From the phi at this position in this block.
    Phi(Block, usize),
}

/// Where a virtual register is used. Debug values and undefined operands are no uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// At this index among the [operands](Function::operands) of this instruction.
    Operand(Inst, usize),
    /// As the argument at this position on this edge.
    Argument(Edge, usize),
}

/// The definition and the uses of each virtual register.
#[derive(Clone, Debug)]
pub struct Chains {
    defs: SecondaryMap<VReg, Option<Def>>,
    uses: SecondaryMap<VReg, Vec<Use>>,
    blocks: Vec<Block>,
}

impl Chains {
    /// The chains of `func`.
    pub fn new(func: &Function) -> Self {
        let mut chains = Self { defs: SecondaryMap::new(), uses: SecondaryMap::new(), blocks: Vec::new() };
        for block in func.blocks.keys() {
            for (position, &phi) in func.phis(block).iter().enumerate() {
                chains.defs[phi] = Some(Def::Phi(block, position));
            }
            for inst in func.insts_of(block) {
                chains.blocks.push(block);
                func.defs(inst).for_each(|vreg| chains.defs[vreg] = Some(Def::Inst(inst)));
                for (index, operand) in func.operands(inst).iter().enumerate() {
                    operand.used().inspect(|&vreg| chains.uses[vreg].push(Use::Operand(inst, index)));
                }
            }
            for edge in func.succs(block) {
                for (position, &arg) in func.args(edge).iter().enumerate() {
                    chains.uses[arg].push(Use::Argument(edge, position));
                }
            }
        }
        chains
    }

    /// The definition of `vreg`. A constant has none.
    pub fn def(&self, vreg: VReg) -> Option<Def> {
        self.defs[vreg]
    }

    /// The uses of `vreg`, in order.
    pub fn uses(&self, vreg: VReg) -> &[Use] {
        &self.uses[vreg]
    }

    /// The block of `inst`.
    pub fn block_of(&self, inst: Inst) -> Block {
        self.blocks[inst.index()]
    }

    /// The block in which `vreg` is defined.
    pub fn home_of(&self, vreg: VReg) -> Option<Block> {
        self.def(vreg).map(|def| match def {
            Def::Inst(inst) => self.block_of(inst),
            Def::Phi(block, _) => block,
        })
    }

    /// Whether nothing uses anything that `inst` of `func` defines.
    pub fn all_defs_dead(&self, func: &Function, inst: Inst) -> bool {
        func.defs(inst).all(|vreg| self.uses(vreg).is_empty())
    }
}

/// The dominator tree and the loops of the blocks that the entry reaches.
pub struct Dominators(Flow);

fn node(block: Block) -> ssa::Block {
    ssa::Block::new(block.index())
}

impl Dominators {
    /// Those of `func`.
    pub fn new(func: &Function) -> Self {
        Self::of_graph(func.blocks.len(), func.edges.values().map(|edge| (edge.from, edge.to)))
    }

    pub(crate) fn of_graph(blocks: usize, edges: impl Iterator<Item = (Block, Block)>) -> Self {
        let mut graph = DiGraph::<(), ()>::from_edges(edges.map(|(from, to)| (from.as_u32(), to.as_u32())));
        while graph.node_count() < blocks.max(1) {
            graph.add_node(());
        }
        Self(Flow::new(&graph, NodeIndex::new(0)))
    }

    /// Whether every path from the entry to `block` passes `by`. A block dominates itself.
    pub fn dominates(&self, by: Block, block: Block) -> bool {
        self.0.dominates(node(by), node(block))
    }

    /// The immediate dominator; `None` for the entry.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.0.idom(node(block)).map(|parent| Block::new(parent.index()))
    }

    /// How often `block` runs in one call, if each loop goes round eight times.
    pub fn guess_frequency(&self, block: Block) -> f32 {
        8f32.powi(self.0.loop_depth(node(block)).min(8) as i32)
    }

    /// The blocks, each after its dominators and each loop contiguous.
    pub fn order(&self) -> impl Iterator<Item = Block> {
        self.0.order().iter().map(|block| Block::new(block.index()))
    }
}
