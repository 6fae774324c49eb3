//! The loop forest, and the order in which every loop is contiguous.
//!
//! Headers are visited innermost first. Each claims the nodes that reach its back edges, stepping over
//! inner loops by union-find, so the cost does not grow with the depth of nesting.

use super::{Flow, NONE};
use davit_ir_core::{Block, EntityRef};

impl Flow {
    pub(super) fn find_loops(&mut self) {
        self.has_loops = false;
        let mut headers = std::mem::take(&mut self.stack);
        headers.extend(self.edges.iter().filter_map(|&(from, to)| {
            let (latch, header) = (Block::from_u32(from), Block::from_u32(to));
            self.dominates(header, latch).then(|| (!(self.rank(header) as u32), from))
        }));
        if !headers.is_empty() {
            self.has_loops = true;
            headers.sort_unstable();
            self.scratch.clear();
            self.scratch.extend(0..self.info.len() as u32);
            for back_edges in headers.chunk_by(|a, b| a.0 == b.0) {
                self.claim(self.order[!back_edges[0].0 as usize].as_u32(), back_edges);
            }
            self.gather_loops();
        }
        headers.clear();
        self.stack = headers;
    }

    /// Builds the loop of `header`. `scratch` links each claimed node toward its outermost header.
    fn claim(&mut self, header: u32, back_edges: &[(u32, u32)]) {
        let work = &mut self.edges;
        work.clear();
        work.extend_from_slice(back_edges);
        let mut size = 1;
        while let Some((_, mut node)) = work.pop() {
            while self.scratch[node as usize] != node {
                let above = self.scratch[self.scratch[node as usize] as usize];
                self.scratch[node as usize] = above;
                node = above;
            }
            if node == header {
                continue;
            }
            self.scratch[node as usize] = header;
            let info = &mut self.info[node as usize];
            *(if info.header == NONE { &mut info.header } else { &mut info.outer }) = header;
            size += info.loop_size.max(1);
            work.extend(
                self.preds[info.preds.0 as usize..info.preds.1 as usize].iter().map(|p| (0, p.as_u32())),
            );
        }
        let info = &mut self.info[header as usize];
        (info.header, info.loop_size) = (header, size);
    }

    /// Moves each loop's nodes up behind its header. `scratch` holds each loop's next free rank.
    fn gather_loops(&mut self) {
        let mut next_outside = 0;
        for block in &self.order {
            let info = self.info[block.index()];
            let is_header = info.header == block.as_u32();
            let around = if is_header { info.outer } else { info.header };
            let (next, depth) = match around {
                NONE => (&mut next_outside, 0),
                _ => (&mut self.scratch[around as usize], self.info[around as usize].loop_depth),
            };
            let rank = std::mem::replace(next, *next + info.loop_size.max(1));
            self.scratch[block.index()] = rank + 1;
            let info = &mut self.info[block.index()];
            (info.rank, info.loop_depth) = (rank, depth + u32::from(is_header));
        }
        for &(node, _) in &self.visited {
            self.order[self.info[node as usize].rank as usize] = Block::from_u32(node);
        }
    }
}
