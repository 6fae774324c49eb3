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
    /// Its registers on all edges.
    regs: RegSet,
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
            PhiStats { in_slot: 0.0, clean: true, reg: None, regs: RegSet::EMPTY },
        );
        let mut missing = [0.0f32; PReg::COUNT];
        for index in forward {
            let edge = self.func.preds[index];
            if edge != primary || !phis.is_empty() {
                self.survey(edge, edge == primary, &mut missing);
            }
        }

        let entered = std::mem::replace(&mut self.frequency, total);
        for reg in self.table.occupied.iter() {
            let (vreg, missing) = (self.table[reg], missing[reg.index()]);
            if missing > 0.0
                && missing > 0.02 * total
                && missing >= total * self.chance_of_use(vreg, self.safe.contains(reg))
            {
                self.values[vreg].spilled |= !self.values[vreg].constant;
                self.release(reg);
            } else if let Some(home) =
                (self.values.preferred(vreg) & (self.expected - self.table.occupied)).first()
                && !self.expected.contains(reg)
                && self.is_resident(vreg)
            {
                // It has to be back there by the end of the loop, and other edges probably have it there.
                let dirty = self.table.dirty.contains(reg);
                self.release(reg);
                self.hold(vreg, home, dirty);
            }
        }
        // Phis that can go where they are wanted go first, then those that can stay where their arguments are.
        for round in (0..3).filter(|_| !phis.is_empty()) {
            for (index, position) in phis.clone().enumerate() {
                let (phi, stats) = (self.func.phis[position], self.record.phi_stats[index]);
                let value = &self.values[phi];
                let wanted =
                    (self.values.preferred(phi) & (self.expected | stats.regs)) - self.table.occupied;
                let near = wanted
                    .or_else(stats.reg.map_or(RegSet::EMPTY, |best| best.0.into()) - self.table.occupied);
                if value.cursor == 0
                    || value.reg.is_some()
                    || round == 0 && wanted.is_empty()
                    || round == 1 && near.is_empty()
                {
                    continue;
                }
                if stats.in_slot > 0.02 * total
                    && stats.in_slot >= total * self.chance_of_use(phi, !(near & self.safe).is_empty())
                {
                    continue;
                }
                let free = self.bank(phi) - self.table.occupied;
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
        let (table, mut found) =
            (&self.record.tables[self.record.boundaries[from.index()].end as usize], RegSet::EMPTY);
        if !is_primary {
            for there in table.occupied.iter() {
                if let Some(reg) = self.values[table[there]].reg {
                    found |= reg;
                    self.table.dirty.0 |= u32::from(table.dirty.contains(there)) << reg.index();
                }
            }
            (self.table.occupied - found).iter().for_each(|reg| missing[reg.index()] += frequency);
        }

        let weight = if is_primary { f32::MAX } else { frequency };
        for (index, (&arg, &phi)) in self.func.args(edge).iter().zip(self.func.phis(to)).enumerate() {
            let shares_slot = self.values[arg].family == self.values[phi].family;
            let held = table.find(arg);
            let stats = &mut self.record.phi_stats[index];
            stats.clean &= shares_slot && held.is_none_or(|reg| !table.dirty.contains(reg));
            stats.regs |= held.map_or(RegSet::EMPTY, RegSet::from);
            match held {
                Some(held)
                    if stats.reg.is_none_or(|best| weight > best.1)
                        && !self.table.occupied.contains(held) =>
                {
                    stats.reg = Some((held, weight));
                }
                None if shares_slot => stats.in_slot += frequency,
                _ => {}
            }
        }
    }
}
