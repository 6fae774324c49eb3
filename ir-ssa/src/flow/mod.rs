//! Predecessors, dominators, loops and a block order, for any petgraph graph.
//!
//! One depth-first search numbers the nodes and collects the edges; the dominator tree, the loop
//! forest and the order follow from those arrays. Nothing recurses, and buffers are reused.

mod dominators;
mod loops;

use crate::refill;
use davit_ir_core::{Block, EntityRef};
pub(crate) use dominators::jump_target;
use petgraph::visit::{DfsPostOrder, IntoNeighbors, NodeIndexable, Visitable, Walker};

const NONE: u32 = u32::MAX;

/// What is known of one node. Other nodes are named by their index in the graph.
#[derive(Clone, Copy)]
struct Info {
    /// Position in the depth-first preorder, or `NONE` if unreachable.
    preorder: u32,
    rank: u32,
    /// The range of `Flow::preds`.
    preds: (u32, u32),
    idom: u32,
    /// Position in a preorder of the dominator tree, and the size of the subtree.
    subtree: (u32, u32),
    /// The header of the innermost loop around the node; for a header, itself.
    header: u32,
    /// For a header: the header of the next loop out, and the number of nodes in its own loop.
    outer: u32,
    loop_size: u32,
    loop_depth: u32,
}

const UNREACHED: Info = Info {
    preorder: NONE,
    rank: NONE,
    preds: (0, 0),
    idom: NONE,
    subtree: (NONE, 0),
    header: NONE,
    outer: NONE,
    loop_size: 0,
    loop_depth: 0,
};

/// The control flow of the part of a graph that its root reaches.
///
/// A node is named by the [`Block`] that has its index in the graph. Loops are natural loops: a cycle
/// that can be entered at several nodes is not one, and makes the graph [irreducible](Self::is_irreducible).
#[derive(Default)]
pub struct Flow {
    info: Vec<Info>,
    order: Vec<Block>,
    preds: Vec<Block>,
    irreducible: bool,
    has_loops: bool,
    /// The nodes in depth-first preorder, each with the preorder number of its parent.
    visited: Vec<(u32, u32)>,
    edges: Vec<(u32, u32)>,
    stack: Vec<(u32, u32)>,
    forest: Vec<dominators::Vertex>,
    scratch: Vec<u32>,
}

impl Flow {
    /// Analyses `graph` from `root`, preferring to order nodes by index.
    pub fn new<G: IntoNeighbors + NodeIndexable + Visitable>(graph: G, root: G::NodeId) -> Self {
        let mut flow = Self::default();
        flow.compute(graph, root, (0..graph.node_bound()).map(Block::new));
        flow
    }

    /// Analyses `graph` from `root`. `preferred` lists the nodes in the order to keep where possible.
    pub fn compute<G>(&mut self, graph: G, root: G::NodeId, preferred: impl Iterator<Item = Block>)
    where
        G: IntoNeighbors + NodeIndexable + Visitable,
    {
        self.search(graph, root);
        self.gather_preds();
        self.find_dominators();
        self.irreducible = false;
        if !self.adopt(preferred) {
            let postorder: Vec<_> = DfsPostOrder::new(graph, root).iter(graph).collect();
            self.irreducible = !self.adopt(postorder.iter().rev().map(|&n| Block::new(graph.to_index(n))));
        }
        self.find_loops();
    }

    /// The reachable nodes. Each comes after its dominators, each loop is contiguous with its header
    /// first, and only edges that close a cycle lead backwards.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The position of a reachable `block` in [`Flow::order`].
    #[inline]
    pub fn rank(&self, block: Block) -> usize {
        self.info[block.index()].rank as usize
    }

    /// Whether the root reaches `block`.
    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.info.get(block.index()).is_some_and(|info| info.preorder != NONE)
    }

    /// The reachable predecessors of `block`.
    #[inline]
    pub fn preds(&self, block: Block) -> &[Block] {
        let (start, end) = self.info[block.index()].preds;
        &self.preds[start as usize..end as usize]
    }

    /// The immediate dominator; `None` for the root.
    #[inline]
    pub fn idom(&self, block: Block) -> Option<Block> {
        named(self.info[block.index()].idom)
    }

    /// Whether every path from the root to the reachable `block` passes `by`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, by: Block, block: Block) -> bool {
        let (start, size) = self.info[by.index()].subtree;
        self.info[block.index()].subtree.0.wrapping_sub(start) < size
    }

    /// Whether some cycle has more than one entry.
    pub fn is_irreducible(&self) -> bool {
        self.irreducible
    }

    /// Whether there is any natural loop.
    pub fn has_loops(&self) -> bool {
        self.has_loops
    }

    /// The header of the innermost loop that contains `block`.
    #[inline]
    pub fn loop_header(&self, block: Block) -> Option<Block> {
        named(self.info[block.index()].header)
    }

    /// The header of the loop just outside the loop of `header`.
    #[inline]
    pub fn outer_loop(&self, header: Block) -> Option<Block> {
        named(self.info[header.index()].outer)
    }

    /// The ranks of the blocks in the loop of `header`; empty if it heads no loop.
    #[inline]
    pub fn loop_ranks(&self, header: Block) -> std::ops::Range<usize> {
        let info = &self.info[header.index()];
        info.rank as usize..info.rank as usize + info.loop_size as usize
    }

    /// How many loops contain `block`.
    #[inline]
    pub fn loop_depth(&self, block: Block) -> u32 {
        self.info[block.index()].loop_depth
    }

    fn search<G: IntoNeighbors + NodeIndexable>(&mut self, graph: G, root: G::NodeId) {
        refill(&mut self.info, graph.node_bound(), UNREACHED);
        self.visited.clear();
        self.edges.clear();
        self.stack.push((graph.to_index(root) as u32, 0));
        while let Some((node, parent)) = self.stack.pop() {
            if self.info[node as usize].preorder != NONE {
                continue;
            }
            let number = self.visited.len() as u32;
            self.info[node as usize].preorder = number;
            self.visited.push((node, parent));
            for next in graph.neighbors(graph.from_index(node as usize)) {
                let next = graph.to_index(next);
                self.edges.push((node, next as u32));
                self.info[next].preds.1 += 1;
                if self.info[next].preorder == NONE {
                    self.stack.push((next as u32, number));
                }
            }
        }
    }

    fn gather_preds(&mut self) {
        let mut start = 0;
        for info in &mut self.info {
            let count = info.preds.1;
            info.preds = (start, start);
            start += count;
        }
        self.preds.resize(self.edges.len(), Block::new(0));
        for &(from, to) in &self.edges {
            let end = &mut self.info[to as usize].preds.1;
            self.preds[*end as usize] = Block::from_u32(from);
            *end += 1;
        }
    }

    /// Takes `order` as the order, and says whether it is complete and leads back only to dominators.
    fn adopt(&mut self, order: impl Iterator<Item = Block>) -> bool {
        self.order.clear();
        for block in order {
            let info = &mut self.info[block.index()];
            if info.preorder != NONE {
                info.rank = self.order.len() as u32;
                self.order.push(block);
            }
        }
        self.order.len() == self.visited.len()
            && self.edges.iter().all(|&(from, to)| {
                let (from, to) = (Block::from_u32(from), Block::from_u32(to));
                self.rank(from) < self.rank(to) || self.dominates(to, from)
            })
    }
}

#[inline]
fn named(index: u32) -> Option<Block> {
    (index != NONE).then(|| Block::from_u32(index))
}
