//! Generates the control flow of a function, for generators that then fill in its blocks.
//!
//! Sequences, choices and loops nest as in a source program. Stray edges are then added, which make
//! breaks, continues, critical edges and irreducible regions.
//!
//! Ensures: block 0 has no predecessor, and every other has an earlier one, so it also follows its
//! dominators. Two blocks are joined by at most one edge. A block with several successors has a later one.

use super::Choices;
use petgraph::algo::dominators::simple_fast;
use petgraph::graph::{DiGraph, NodeIndex};

const MAX_NESTING: usize = 4;

/// What a block does for a counted loop, which is known by the index of its preheader.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Duty {
    None,
    /// Precedes the loop.
    Prepare,
    /// Stays in the loop by its first edge, or leaves by its second.
    Test(usize),
}

pub(super) struct Node {
    /// For the block's contents.
    pub choices: Choices,
    pub succs: Vec<usize>,
    pub duty: Duty,
    /// The number of counted loops around it.
    pub depth: u32,
    /// Its immediate dominator; the entry is its own.
    pub dominator: usize,
}

pub(super) struct Graph {
    pub nodes: Vec<Node>,
    /// Whether there is no stray edge.
    pub structured: bool,
}

impl Graph {
    /// A graph that stops growing once it has `size` blocks.
    pub fn generate(c: &Choices, size: usize) -> Self {
        let [entry, body, exit, strays] = c.split();
        let graph = Self { nodes: Vec::new(), structured: true };
        let mut grower = Grower { graph, open: Vec::new(), breaks: Vec::new(), size };
        grower.block(entry, Duty::None);
        grower.sequence(&body, 0);
        grower.block(exit, Duty::None);
        let mut graph = grower.graph;
        strays.parts(c.pick(&[0, 0, 2, 1 + size / 3])).iter().for_each(|c| graph.add_stray(c));
        graph.find_dominators();
        graph
    }

    fn add_stray(&mut self, c: &Choices) {
        let (from, to) = (c.below(self.nodes.len()), 1 + c.below(self.nodes.len() - 1));
        let node = &mut self.nodes[from];
        let goes_on = node.succs.iter().any(|&succ| succ > from);
        if goes_on && !node.succs.contains(&to) && !matches!(node.duty, Duty::Test(_)) {
            node.succs.push(to);
            self.structured = false;
        }
    }

    fn find_dominators(&mut self) {
        let edges = self
            .nodes
            .iter()
            .zip(0..)
            .flat_map(|(node, from)| node.succs.iter().map(move |&to| (from, to as u32)));
        let dominators = simple_fast(&DiGraph::<(), ()>::from_edges(edges), NodeIndex::new(0));
        for (index, node) in self.nodes.iter_mut().enumerate() {
            node.dominator =
                dominators.immediate_dominator(NodeIndex::new(index)).map_or(0, NodeIndex::index);
        }
    }
}

struct Grower {
    graph: Graph,
    /// The blocks that lead to the next one. Never empty after the entry.
    open: Vec<usize>,
    /// For each enclosing loop, the blocks that break out of it.
    breaks: Vec<Vec<usize>>,
    size: usize,
}

impl Grower {
    fn block(&mut self, choices: Choices, duty: Duty) -> usize {
        let (index, depth) = (self.graph.nodes.len(), self.breaks.len() as u32);
        self.graph.nodes.push(Node { choices, succs: Vec::new(), duty, depth, dominator: 0 });
        self.close(index);
        self.open.push(index);
        index
    }

    fn close(&mut self, to: usize) {
        for from in self.open.drain(..) {
            let succs = &mut self.graph.nodes[from].succs;
            if !succs.contains(&to) {
                succs.push(to);
            }
        }
    }

    fn sequence(&mut self, c: &Choices, nesting: usize) {
        for c in c.parts(if nesting == 0 { 5 } else { 2 }) {
            if self.graph.nodes.len() >= self.size || nesting == MAX_NESTING {
                break;
            }
            match c.weighted(&[(2, 0), (3, 1), (1, 2), (3, 3)]) {
                0 => self.straight(&c),
                1 => self.choice(&c, 2, nesting + 1),
                2 => self.choice(&c, 9, nesting + 1),
                _ => self.counted_loop(&c, nesting + 1),
            }
        }
    }

    fn straight(&mut self, c: &Choices) {
        let [contents] = c.split();
        let block = self.block(contents, Duty::None);
        if !self.breaks.is_empty() && c.one_in(2) {
            let level = c.below(self.breaks.len());
            self.breaks[level].push(block);
        }
    }

    fn choice(&mut self, c: &Choices, most: usize, nesting: usize) {
        let [contents, arms] = c.split();
        let (head, arms) = (self.block(contents, Duty::None), arms.parts(most));
        let mut exits = if arms.len() < 2 || c.one_in(4) { vec![head] } else { Vec::new() };
        for arm in arms {
            let [contents, body, last] = arm.split();
            self.open.push(head);
            self.block(contents, Duty::None);
            if arm.one_in(2) {
                self.sequence(&body, nesting);
            }
            match arm.below(12) {
                // Falls through into the next arm.
                1 => {}
                // Leaves the function.
                2 => {
                    self.block(last, Duty::None);
                    self.open.clear();
                }
                _ => exits.append(&mut self.open),
            }
        }
        self.open.append(&mut exits);
        if self.open.is_empty() {
            self.open.push(head);
        }
    }

    fn counted_loop(&mut self, c: &Choices, nesting: usize) {
        let [before, top, body, bottom] = c.split();
        let preheader = self.block(before, Duty::Prepare);
        let (header, test) = (preheader + 1, Duty::Test(preheader));
        self.breaks.push(if c.one_in(4) { vec![preheader] } else { Vec::new() });
        let tester = match c.below(3) {
            0 => self.block(top, test),
            1 => {
                self.block(top, Duty::None);
                self.sequence(&body, nesting);
                self.block(bottom, test)
            }
            _ => {
                self.block(top, test);
                self.sequence(&body, nesting);
                self.block(bottom, Duty::None);
                header
            }
        };
        self.close(header);
        self.open = self.breaks.pop().expect("this loop's entry is the last");
        self.open.push(tester);
    }
}
