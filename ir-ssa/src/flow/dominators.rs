//! The dominator tree, by Semi-NCA (Georgiadis, Tarjan and Werneck).
//!
//! Its second step climbs the tree built so far, which is quadratic when thousands of checks share
//! an exit; skew-binary jump pointers (Myers) make each climb logarithmic. petgraph's `simple_fast`
//! is quadratic on the same shape, and serves as the oracle in the tests.

use super::{Flow, NONE};
use davit_ir_core::{Block, EntityRef};

/// A node's working state. All fields but `depth` and `size` are preorder numbers.
#[derive(Clone, Copy)]
pub(super) struct Vertex {
    /// The path-compressed parent; later the immediate dominator.
    up: u32,
    /// The least semidominator on the compressed path; later the jump pointer.
    best: u32,
    semi: u32,
    depth: u32,
    size: u32,
}

/// Where the jump pointer of a child of `parent` leads. `at` gives a node's jump pointer and depth.
#[inline]
pub(crate) fn jump_target(parent: u32, at: impl Fn(u32) -> (u32, u32)) -> u32 {
    let (once, depth) = at(parent);
    let (twice, once_depth) = at(once);
    if depth - once_depth == once_depth - at(twice).1 { twice } else { parent }
}

impl Flow {
    pub(super) fn find_dominators(&mut self) {
        let mut forest = std::mem::take(&mut self.forest);
        forest.clear();
        forest.extend(self.visited.iter().map(|&(_, up)| Vertex {
            up,
            best: up,
            semi: up,
            depth: 0,
            size: 1,
        }));

        for w in (1..forest.len()).rev() {
            // A lone predecessor is the parent, and so already the semidominator.
            if let preds @ [_, _, ..] = {
                let (start, end) = self.info[self.visited[w].0 as usize].preds;
                &self.preds[start as usize..end as usize]
            } {
                let mut semi = forest[w].semi;
                for pred in preds {
                    let v = self.info[pred.index()].preorder;
                    let candidate = if v as usize <= w {
                        v
                    } else {
                        least_above(&mut forest, &mut self.scratch, v, w as u32)
                    };
                    semi = semi.min(candidate);
                }
                (forest[w].semi, forest[w].best) = (semi, semi);
            }
        }

        for w in 1..forest.len() {
            let (mut idom, semi) = (self.visited[w].1, forest[w].semi);
            while idom > semi {
                let at = &forest[idom as usize];
                idom = if at.best > semi { at.best } else { at.up };
            }
            let best = jump_target(idom, |v| (forest[v as usize].best, forest[v as usize].depth));
            forest[w] = Vertex { up: idom, best, depth: forest[idom as usize].depth + 1, ..forest[w] };
        }

        for w in (1..forest.len()).rev() {
            let Vertex { up, size, .. } = forest[w];
            forest[up as usize].size += size;
        }
        // `semi` now counts out the positions within each subtree.
        for w in 0..forest.len() {
            let Vertex { up, size, .. } = forest[w];
            let (idom, start) = if w == 0 {
                (NONE, 0)
            } else {
                let next = &mut forest[up as usize].semi;
                (self.visited[up as usize].0, std::mem::replace(next, *next + size))
            };
            forest[w].semi = start + 1;
            let info = &mut self.info[Block::from_u32(self.visited[w].0).index()];
            (info.idom, info.subtree) = (idom, (start, size));
        }
        self.forest = forest;
    }
}

/// The least semidominator among `v` and its ancestors numbered above `w`. Compresses that path.
fn least_above(forest: &mut [Vertex], path: &mut Vec<u32>, v: u32, w: u32) -> u32 {
    path.clear();
    let mut top = v;
    while forest[top as usize].up > w {
        path.push(top);
        top = forest[top as usize].up;
    }
    let Vertex { up, mut best, .. } = forest[top as usize];
    for &below in path.iter().rev() {
        let vertex = &mut forest[below as usize];
        best = best.min(vertex.best);
        (vertex.up, vertex.best) = (up, best);
    }
    best
}
