//! Chooses the table at a block that several edges enter.
//!
//! The hottest predecessor's table is adopted, so colder paths pay for the moves. A value that other
//! predecessors have only in memory stays in its register if it is likelier to be used than to be reloaded.

use crate::walk::{Walk, edge_frequency};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// What the forward edges pass to one phi.
#[derive(Clone, Copy)]
pub struct PhiStats {
    /// The frequency of the edges on which the argument is only in the phi's own slot.
    in_slot: f32,
    /// Whether it is in that slot on every edge.
    clean: bool,
    /// Its register on the hottest edge that has it in one.
    reg: Option<(PReg, f32)>,
}

impl Walk<'_> {
    /// Sets up the table for `block` from its forward edges, and gives their summed frequency.
    pub fn merge(&mut self, block: Block) -> f32 {
        let preds = self.func.blocks[block].preds.range();
        let forward = preds.start
            ..preds.start
                + self.func.preds(block).partition_point(|&edge| self.func.edges[edge].from < block);
        let (mut primary, mut most, mut total) = (self.func.preds[forward.start], 0.0, 0.0);
        for &edge in &self.func.preds[forward.clone()] {
            let frequency = edge_frequency(self.func, edge);
            total += frequency;
            if frequency >= most {
                (primary, most) = (edge, frequency);
            }
        }
        self.inherit(self.func.edges[primary].from);

        let phis = self.func.blocks[block].phis.range();
        crate::refill(
            &mut self.record.phi_stats,
            phis.len(),
            PhiStats { in_slot: 0.0, clean: true, reg: None },
        );
        let mut missing = [0.0f32; PReg::COUNT];
        for index in forward {
            let edge = self.func.preds[index];
            if edge != primary || !phis.is_empty() {
                self.survey(edge, edge == primary, &mut missing);
            }
        }

        let entered = std::mem::replace(&mut self.frequency, total);
        for reg in self.occupied.iter() {
            let (vreg, missing) = (self.holders[reg.index()], missing[reg.index()]);
            if missing > 0.0
                && missing > 0.02 * total
                && missing >= total * self.chance_of_use(vreg, self.safe.contains(reg))
            {
                self.live.values[vreg].spilled |= !self.live.values[vreg].constant;
                self.release(reg);
            }
        }
        // Phis that can stay where their arguments are go first.
        for settled in [true, false] {
            for (index, position) in phis.clone().enumerate() {
                let (phi, stats) = (self.func.phis[position], self.record.phi_stats[index]);
                let value = &self.live.values[phi];
                let near = stats.reg.map_or(RegSet::EMPTY, |best| best.0.into()) - self.occupied;
                if value.cursor == 0 || value.reg.is_some() || settled && near.is_empty() {
                    continue;
                }
                if stats.in_slot > 0.02 * total
                    && stats.in_slot >= total * self.chance_of_use(phi, !(near & self.safe).is_empty())
                {
                    continue;
                }
                let free = self.bank(phi) - self.occupied;
                if let Some(reg) = near.first().or_else(|| self.pick_free(phi, free, RegSet::EMPTY)) {
                    let is_header = self.live.blocks[block.index()].loop_end != crate::liveness::NO_BLOCK;
                    self.hold(phi, reg, !stats.clean || is_header);
                    self.expect_relatives_in(phi, reg);
                }
            }
        }
        self.frequency = entered;
        total
    }

    /// Compares the end of `edge` with the table: adds its frequency to `missing` for each register whose
    /// value it has in none, spreads its dirt, and notes where it has the arguments of phis.
    fn survey(&mut self, edge: Edge, is_primary: bool, missing: &mut [f32; PReg::COUNT]) {
        let (frequency, EdgeData { from, to, .. }) = (edge_frequency(self.func, edge), self.func.edges[edge]);
        let span = self.record.boundaries[from.index()].end;
        let mut found = RegSet::EMPTY;
        for held in self.record.held(span) {
            if let Some(reg) = self.live.values[held.vreg].reg {
                found |= reg;
                if held.dirty {
                    self.dirty |= reg;
                }
            }
        }
        (self.occupied - found).iter().for_each(|reg| missing[reg.index()] += frequency);

        let weight = if is_primary { f32::MAX } else { frequency };
        for (index, (&arg, &phi)) in self.func.args(edge).iter().zip(self.func.phis(to)).enumerate() {
            let shares_slot = self.live.values[arg].family == self.live.values[phi].family;
            let held = self.record.held(span).find(|held| held.vreg == arg);
            let stats = &mut self.record.phi_stats[index];
            stats.clean &= shares_slot && held.is_none_or(|held| !held.dirty);
            match held {
                Some(held)
                    if stats.reg.is_none_or(|best| weight > best.1) && !self.occupied.contains(held.reg) =>
                {
                    stats.reg = Some((held.reg, weight));
                }
                None if shares_slot => stats.in_slot += frequency,
                _ => {}
            }
        }
    }
}
