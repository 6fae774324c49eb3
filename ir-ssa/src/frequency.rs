//! Estimates how often each block runs, from hints, traps and loops.
//!
//! One forward walk hands each block's frequency on to its successors. A loop multiplies what enters it,
//! and its exits are scaled to give back just what entered, so errors do not compound along a function.

use crate::{Flow, refill};
use davit_ir_core::{Block, CallFlags, EntityRef, Function, Hint, Opcode, Value};

/// The assumed number of iterations of a loop.
const TRIPS: f32 = 8.0;
/// The weight of a cold edge, where an ordinary one has 1.
const COLD_WEIGHT: f32 = 1.0 / 1024.0;
const LEAST: f32 = 1e-9;
const MOST: f32 = 1e12;

/// How often each block is expected to run in one call.
#[derive(Default)]
pub struct Frequencies {
    blocks: Vec<Estimate>,
    /// For each open loop: its header, what entered it, and where its exits start in `exits`.
    open: Vec<(Block, f32, usize)>,
    exits: Vec<(Block, f32)>,
}

#[derive(Clone, Copy, Default)]
struct Estimate {
    frequency: f32,
    /// Reached by some edge that is not cold.
    warm: bool,
    /// Every path from here ends in a trap or exit, or passes a cold call.
    doomed: bool,
}

impl Frequencies {
    /// The expected runs of `block`, where the entry has 1.
    #[inline]
    pub fn of(&self, block: Block) -> f32 {
        self.blocks[block.index()].frequency
    }

    /// Whether only unlikely edges lead to `block`, or it must end in a trap.
    #[inline]
    pub fn is_cold(&self, block: Block) -> bool {
        !self.blocks[block.index()].warm
    }

    /// Estimates the blocks of `func`.
    pub fn compute(&mut self, func: &Function, flow: &Flow) {
        refill(&mut self.blocks, func.blocks.len(), Estimate::default());
        for &block in flow.order().iter().rev() {
            let node = &func[func.terminator(block)];
            let is_cold_call = |&inst: &Value| {
                let node = &func[inst];
                matches!(node.op, Opcode::Call | Opcode::CallIndirect | Opcode::CallMethod)
                    && node.call_effects().flags.contains(CallFlags::COLD)
            };
            self.blocks[block.index()].doomed = node.op != Opcode::Return
                && func.edges(node).all(|edge| self.blocks[edge.0.index()].doomed)
                || func.insts(block).iter().any(is_cold_call);
        }
        let entry = &mut self.blocks[flow.order()[0].index()];
        (entry.frequency, entry.warm) = (1.0, true);

        for (rank, &block) in flow.order().iter().enumerate() {
            let here = &mut self.blocks[block.index()];
            if flow.loop_header(block) == Some(block) {
                self.open.push((block, here.frequency, self.exits.len()));
                here.frequency *= TRIPS;
            }
            here.frequency = here.frequency.clamp(LEAST, MOST);
            self.spread(func, flow, block);
            while let Some(&(header, entered, first)) = self.open.last()
                && flow.loop_ranks(header).end == rank + 1
            {
                self.open.pop();
                let total: f32 = self.exits[first..].iter().map(|exit| exit.1).sum();
                for (target, share) in self.exits.drain(first..) {
                    let further = flow.loop_depth(header).saturating_sub(flow.loop_depth(target) + 1).min(12);
                    self.blocks[target.index()].frequency +=
                        entered * (share / total) / TRIPS.powi(further as i32);
                }
            }
        }
    }

    fn spread(&mut self, func: &Function, flow: &Flow, block: Block) {
        let here = self.blocks[block.index()];
        let edges = func.edges(&func[func.terminator(block)]);
        let loop_end = flow.loop_header(block).map_or(usize::MAX, |header| flow.loop_ranks(header).end);
        let favoured = edges.clone().any(|edge| edge.1 == Hint::Likely);
        let weigh = |blocks: &[Estimate], (target, hint): (Block, Hint)| {
            if hint == Hint::Unlikely || blocks[target.index()].doomed && !here.doomed {
                COLD_WEIGHT
            } else if hint == Hint::None && (favoured || flow.rank(target) >= loop_end) {
                1.0 / TRIPS
            } else {
                1.0
            }
        };
        let scale = here.frequency / edges.clone().map(|edge| weigh(&self.blocks, edge)).sum::<f32>();
        for edge in edges.filter(|edge| flow.rank(edge.0) > flow.rank(block)) {
            let weight = weigh(&self.blocks, edge);
            let target = &mut self.blocks[edge.0.index()];
            target.warm |= here.warm && weight != COLD_WEIGHT;
            if flow.rank(edge.0) >= loop_end {
                self.exits.push((edge.0, weight * scale));
            } else {
                target.frequency += weight * scale;
            }
        }
    }
}
