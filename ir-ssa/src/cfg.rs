//! A function's blocks as a petgraph graph.

use davit_ir_core::{Block, EntityRef, Function, Hint, Opcode};
use petgraph::visit::{GraphBase, GraphRef, IntoNeighbors, NodeIndexable, VisitMap, Visitable};

/// The control-flow graph of a function, read straight from its terminators.
#[derive(Clone, Copy)]
pub struct Cfg<'a>(pub &'a Function);

/// The successors of a block.
pub struct Successors<'a> {
    inline: std::iter::Take<std::array::IntoIter<Block, 2>>,
    listed: std::slice::Iter<'a, (Block, Hint)>,
}

impl Iterator for Successors<'_> {
    type Item = Block;

    #[inline]
    fn next(&mut self) -> Option<Block> {
        self.inline.next().or_else(|| self.listed.next().map(|edge| edge.0))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.inline.len() + self.listed.len();
        (len, Some(len))
    }
}

impl ExactSizeIterator for Successors<'_> {}

/// The blocks that a traversal has seen.
pub struct Visited(Vec<bool>);

impl GraphBase for Cfg<'_> {
    type NodeId = Block;
    type EdgeId = (Block, Block);
}

impl GraphRef for Cfg<'_> {}

impl<'a> IntoNeighbors for Cfg<'a> {
    type Neighbors = Successors<'a>;

    #[inline]
    fn neighbors(self, block: Block) -> Successors<'a> {
        let node = &self.0[self.0.terminator(block)];
        let count = usize::from(node.op == Opcode::Jump) + 2 * usize::from(node.op == Opcode::Branch);
        let listed = if node.op == Opcode::Switch { &self.0.switches[node.cases()].targets[..] } else { &[] };
        Successors { inline: [node.target(0), node.target(1)].into_iter().take(count), listed: listed.iter() }
    }
}

impl NodeIndexable for Cfg<'_> {
    fn node_bound(&self) -> usize {
        self.0.blocks.len()
    }

    #[inline]
    fn to_index(&self, block: Block) -> usize {
        block.index()
    }

    #[inline]
    fn from_index(&self, index: usize) -> Block {
        Block::new(index)
    }
}

impl Visitable for Cfg<'_> {
    type Map = Visited;

    fn visit_map(&self) -> Visited {
        Visited(vec![false; self.node_bound()])
    }

    fn reset_map(&self, map: &mut Visited) {
        crate::refill(&mut map.0, self.node_bound(), false);
    }
}

impl VisitMap<Block> for Visited {
    fn visit(&mut self, block: Block) -> bool {
        !std::mem::replace(&mut self.0[block.index()], true)
    }

    fn is_visited(&self, block: &Block) -> bool {
        self.0[block.index()]
    }

    fn unvisit(&mut self, block: Block) -> bool {
        std::mem::take(&mut self.0[block.index()])
    }
}
