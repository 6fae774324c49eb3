//! Chooses the table at a block that several edges enter.
//!
//! The hottest predecessor's table is adopted, so colder paths pay for the moves. A value that other
//! predecessors have only in memory stays in its register if it is likelier to be used than to be reloaded.

use crate::liveness::NO_BLOCK;
use crate::walk::Walk;
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// Reloads on edges that are rarer than this, relative to the block, are not worth weighing.
const NEGLIGIBLE: f32 = 0.02;

/// A forward edge into the block.
#[derive(Clone, Copy)]
pub struct Arrival {
    frequency: f32,
    table: u32,
    args: u32,
}

/// A phi that is to get a register, but not the one in which it is wanted.
#[derive(Clone, Copy)]
pub struct Applicant {
    phi: VReg,
    /// The register of its argument on the hottest edge that has it in a free one.
    near: RegSet,
    dirty: bool,
}

impl Walk<'_> {
    /// Sets up the table for `block` from its forward edges, and gives their summed frequency.
    pub fn merge(&mut self, block: Block) -> f32 {
        let mut arrivals = std::mem::take(&mut self.record.arrivals);
        let (mut primary, mut most, mut total) = ((0, block), 0.0, 0.0);
        for &edge in self.func.preds(block) {
            let EdgeData { from, args, frequency, .. } = self.func.edges[edge];
            if from >= block {
                break;
            }

            total += frequency;
            if frequency >= most {
                (primary, most) = ((arrivals.len(), from), frequency);
            }
            arrivals.push(Arrival { frequency, table: self.record.boundaries[from.index()].end, args });
        }
        arrivals.swap(0, primary.0);
        self.inherit(primary.1);
        let own = std::mem::replace(&mut self.frequency, total);
        self.reconcile(&arrivals[1..]);
        self.place_phis(block, &arrivals);
        self.frequency = own;
        arrivals.clear();
        self.record.arrivals = arrivals;
        total
    }

    /// Adjusts the adopted table to the `others` that arrive.
    fn reconcile(&mut self, others: &[Arrival]) {
        let (mut missing, mut missed) = ([0.0f32; PReg::COUNT], RegSet::EMPTY);
        for arrival in others {
            let (table, mut absent) = (&self.record.tables[arrival.table as usize], self.table.occupied);
            for there in table.occupied.iter() {
                let here = self.values[table[there]].reg.map_or(RegSet::EMPTY, RegSet::from);
                absent -= here;
                self.table.dirty |= if table.dirty.contains(there) { here } else { RegSet::EMPTY };
            }
            absent.iter().for_each(|reg| missing[reg.index()] += arrival.frequency);
            missed |= absent;
        }
        for reg in missed.iter() {
            let share = missing[reg.index()] / self.frequency;
            if share > NEGLIGIBLE && share >= self.chance_of_use(self.table[reg], self.safe.contains(reg)) {
                self.release(reg);
            }
        }
        // A resident has to be home by the end of the loop, and other edges probably have it there.
        if !others.is_empty() && !(self.expected - self.table.occupied).is_empty() {
            for reg in (self.table.occupied - self.expected).iter() {
                let (vreg, dirty) = (self.table[reg], self.table.dirty.contains(reg));
                let vacant = |&home: &PReg| (self.expected - self.table.occupied).contains(home);
                if let Some(home) = self.values[vreg].home.filter(vacant)
                    && self.is_resident(vreg)
                {
                    self.release(reg);
                    self.hold(vreg, home, dirty);
                }
            }
        }
    }

    /// Phis that can go where they are wanted go first, then those that can stay where their arguments are.
    fn place_phis(&mut self, block: Block, arrivals: &[Arrival]) {
        let is_header = self.live.blocks[block.index()].loop_end != NO_BLOCK;
        for (index, &phi) in self.func.phis(block).iter().enumerate() {
            let (family, is_dead) = (self.values[phi].family, self.values[phi].cursor == 0);
            let (mut regs, mut near, mut hottest, mut in_slot, mut dirty) =
                (RegSet::EMPTY, RegSet::EMPTY, 0.0, 0.0, is_header);
            for arrival in arrivals {
                let arg = arrival.args as usize + index;
                let (reg, shares_slot) =
                    (self.record.arg_regs[arg], self.values[self.func.phi_args[arg]].family == family);
                regs |= reg;
                dirty |= !shares_slot | !(self.record.tables[arrival.table as usize].dirty & reg).is_empty();
                in_slot += if reg.is_empty() && shares_slot { arrival.frequency } else { 0.0 };
                if !(reg - self.table.occupied).is_empty() && (near.is_empty() || arrival.frequency > hottest)
                {
                    (near, hottest) = (reg, arrival.frequency);
                }
            }
            let wanted = (self.values.preferred(phi) & (self.expected | regs)) - self.table.occupied;
            let share = in_slot / self.frequency;
            if is_dead
                || share > NEGLIGIBLE
                    && share >= self.chance_of_use(phi, !(wanted.or_else(near) & self.safe).is_empty())
            {
                continue;
            }
            match wanted.first() {
                Some(reg) => self.hold(phi, reg, dirty),
                None => self.record.applicants.push(Applicant { phi, near, dirty }),
            }
        }
        for insist in [true, false] {
            for index in 0..self.record.applicants.len() {
                let Applicant { phi, near, dirty } = self.record.applicants[index];
                let free = self.bank(phi) - self.table.occupied;
                if self.values[phi].reg.is_none()
                    && let Some(reg) =
                        if insist { (near & free).first() } else { self.pick_free(phi, free, RegSet::EMPTY) }
                {
                    self.hold(phi, reg, dirty);
                    self.expect_relatives_in(phi, reg);
                }
            }
        }
        self.record.applicants.clear();
    }
}
