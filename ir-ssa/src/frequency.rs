//! Estimates how often each block runs, from hints, traps and loops.
//!
//! One forward walk hands each block's frequency on to its successors. A loop multiplies what enters it,
//! and its exits are scaled to give back just what entered, so errors do not compound along a function.

use crate::{Flow, refill};
use davit_ir_core::{Block, CallFlags, EntityRef, Function, Hint, Node, Opcode, Value};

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
    /// For each open loop: its header, what entered it, where its exits start in `exits`, and its end.
    open: Vec<(Block, f32, usize, usize)>,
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
        self.compute_knowing(func, flow, true);
    }

    /// Like [`Frequencies::compute`], and quicker if `func` is known to have no cold calls.
    pub fn compute_knowing(&mut self, func: &Function, flow: &Flow, may_have_cold_calls: bool) {
        refill(&mut self.blocks, func.blocks.len(), Estimate::default());
        let is_cold_call = |&inst: &Value| {
            let node = &func[inst];
            matches!(node.op, Opcode::Call | Opcode::CallIndirect | Opcode::CallMethod)
                && node.call_effects().flags.contains(CallFlags::COLD)
        };
        for &block in flow.order().iter().rev() {
            let (node, doomed) =
                (&func[func.terminator(block)], |target: Block| self.blocks[target.index()].doomed);
            self.blocks[block.index()].doomed = match node.op {
                Opcode::Jump | Opcode::Branch => {
                    doomed(node.target(0)) & doomed(node.target(usize::from(node.op == Opcode::Branch)))
                }
                Opcode::Return | Opcode::TailCall | Opcode::TailCallIndirect => false,
                _ => func.edges(node).all(|edge| doomed(edge.0)),
            } || may_have_cold_calls
                && func.insts(block).iter().any(is_cold_call);
        }
        let entry = &mut self.blocks[flow.order()[0].index()];
        (entry.frequency, entry.warm) = (1.0, true);

        for (rank, &block) in flow.order().iter().enumerate() {
            let here = &mut self.blocks[block.index()];
            if flow.loop_header(block) == Some(block) {
                self.open.push((block, here.frequency, self.exits.len(), flow.loop_ranks(block).end));
                here.frequency *= TRIPS;
            }
            here.frequency = here.frequency.clamp(LEAST, MOST);
            let (node, here) = (&func[func.terminator(block)], *here);
            let from = Source { here, rank, loop_end: self.open.last().map_or(usize::MAX, |open| open.3) };
            match node.op {
                Opcode::Jump => self.pass(
                    flow,
                    &from,
                    node.target(0),
                    self.weigh(flow, &from, (node.target(0), Hint::None), false),
                    here.frequency,
                ),
                Opcode::Branch => self.fork(flow, &from, node),
                Opcode::Switch => self.spread(flow, &from, &func.switches[node.cases()].targets),
                _ => {}
            }
            while let Some((header, entered, first, _)) = self.open.pop_if(|open| open.3 == rank + 1) {
                let total: f32 = self.exits[first..].iter().map(|exit| exit.1).sum();
                for (target, share) in self.exits.drain(first..) {
                    let further = flow.loop_depth(header).saturating_sub(flow.loop_depth(target) + 1).min(12);
                    self.blocks[target.index()].frequency +=
                        entered * (share / total) / TRIPS.powi(further as i32);
                }
            }
        }
    }

    /// What [`Frequencies::spread`] does, for the two edges of a `branch`.
    #[inline(always)]
    fn fork(&mut self, flow: &Flow, from: &Source, branch: &Node) {
        let (yes, no, hint) = (branch.target(0), branch.target(1), branch.hint());
        let (first, second) = (
            self.weigh(flow, from, (yes, hint), false),
            self.weigh(flow, from, (no, hint.opposite()), false),
        );
        let scale = from.here.frequency / (first + second);
        self.pass(flow, from, yes, first, first * scale);
        self.pass(flow, from, no, second, second * scale);
    }

    fn spread(&mut self, flow: &Flow, from: &Source, edges: &[(Block, Hint)]) {
        let favoured = edges.iter().any(|edge| edge.1 == Hint::Likely);
        let scale = from.here.frequency
            / edges.iter().map(|&edge| self.weigh(flow, from, edge, favoured)).sum::<f32>();
        for &edge in edges {
            let weight = self.weigh(flow, from, edge, favoured);
            self.pass(flow, from, edge.0, weight, weight * scale);
        }
    }

    /// The weight of an edge, beside which another may be `favoured` as likely.
    #[inline(always)]
    fn weigh(&self, flow: &Flow, from: &Source, (target, hint): (Block, Hint), favoured: bool) -> f32 {
        if hint == Hint::Unlikely || self.blocks[target.index()].doomed && !from.here.doomed {
            COLD_WEIGHT
        } else if hint == Hint::None && (favoured || flow.rank(target) >= from.loop_end) {
            1.0 / TRIPS
        } else if let Hint::Weight(percent) = hint {
            f32::from(percent).max(0.5) / 50.0
        } else {
            1.0
        }
    }

    #[inline(always)]
    fn pass(&mut self, flow: &Flow, from: &Source, target: Block, weight: f32, frequency: f32) {
        let (rank, estimate) = (flow.rank(target), &mut self.blocks[target.index()]);
        if rank > from.rank {
            estimate.warm |= from.here.warm && weight != COLD_WEIGHT;
            if rank >= from.loop_end {
                self.exits.push((target, frequency));
            } else {
                estimate.frequency += frequency;
            }
        }
    }
}

/// The block whose frequency is being handed on.
struct Source {
    here: Estimate,
    rank: usize,
    /// The rank after its innermost loop.
    loop_end: usize,
}
