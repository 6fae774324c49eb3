//! Chooses which values a loop keeps in registers at its header, and revises that choice.
//!
//! Values are ranked by their weighted uses in the loop. The best of those that live across its calls get
//! the registers that calls leave alone. The choice is optimistic, since the loop's own need for registers
//! is not known yet: when a resident is evicted before its first use in the loop, and reloading it on the
//! way back would cost more than it saves, it is struck from the record as if it had never been there.

use crate::liveness::NO_BLOCK;
use crate::walk::Walk;
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// Registers of each class that are not filled at a header.
const HEADROOM: usize = 2;

#[derive(Clone, Copy)]
pub struct Loop {
    /// The positions that it spans.
    pub start: u32,
    pub end: u32,
    /// The number of calls after it.
    pub calls_after: u32,
    /// How often it is entered.
    entered: f32,
    expected: RegSet,
    /// Where its part of the record starts.
    residents: usize,
    tables: usize,
    moves: usize,
    kept: usize,
}

#[derive(Clone, Copy)]
pub struct Resident {
    vreg: VReg,
    /// The frequency of evictions that it can still afford.
    credit: f32,
    /// Whether the loop uses it.
    used: bool,
}

/// What a scan of the loop's code found, besides the tallies.
#[derive(Default)]
struct Demand {
    calls: f32,
    /// The registers that frequent instructions other than calls insist on.
    fixed: RegSet,
}

impl Walk<'_> {
    #[inline]
    pub fn close_loops(&mut self) {
        while let Some(ended) = self.record.loops.pop_if(|around| around.end <= self.position) {
            self.record.residents.truncate(ended.residents);
            self.expected = self.record.loops.last().map_or(RegSet::EMPTY, |around| around.expected);
        }
    }

    /// Whether the current loop uses `vreg`, and expects it in a register at its header.
    pub fn is_resident(&self, vreg: VReg) -> bool {
        let first = self.record.loops.last().map_or(0, |around| around.residents);
        self.record.residents[first..].iter().any(|resident| resident.vreg == vreg && resident.used)
    }

    /// Rearranges the table for the loop of `header`, which is `entered` so often.
    pub fn open_loop(&mut self, header: Block, entered: f32) {
        let last = self.live.blocks[header.index()].loop_end;
        let end = self.func.blocks[Block::from_u32(last)].insts.end;
        let stamp = self.new_stamp();
        let demand = self.scan_loop(header, last, stamp);
        self.rank_candidates(header, stamp);

        // Decide who stays, and who among them must be safe from calls.
        let mut room = self.machine.allocatable.map(|bank| bank.len().saturating_sub(HEADROOM));
        let mut safe_room = self.machine.allocatable.map(|bank| (bank & self.safe).len());
        let first = self.record.residents.len();
        let (mut staying, mut arriving) = (RegSet::EMPTY, [(VReg::new(0), false); PReg::COUNT]);
        let mut arrivals = 0;
        for index in 0..self.record.candidates.len() {
            let (weight, vreg) = self.record.candidates[index];
            let value = &self.values[vreg];
            let (class, is_phi) = (value.class as usize, value.phi && value.block == self.block);
            let calls = if is_phi && demand.calls > 0.0 {
                demand.calls.min(self.calls_around(header, vreg))
            } else {
                demand.calls
            };
            let is_safe = value.reg.is_some_and(|reg| self.safe.contains(reg));
            let needs_safety = calls > 0.25 * entered
                && !value.constant
                && safe_room[class] > 0
                && (weight > entered || is_safe);
            let pays = weight
                > calls * if is_phi { 0.5 } else { 1.0 }
                    + if value.reg.is_some() { -0.25 } else { 1.0 } * entered;
            if room[class] == 0 || !(needs_safety || pays) {
                continue;
            }
            room[class] -= 1;
            safe_room[class] = safe_room[class].saturating_sub(usize::from(needs_safety || is_safe));
            self.record.residents.push(Resident { vreg, credit: weight + 0.5 * entered, used: weight > 0.0 });
            match value
                .reg
                .filter(|&reg| is_safe || !(needs_safety || demand.fixed.contains(reg) && weight > 0.0))
            {
                Some(reg) => staying |= reg,
                None => {
                    arriving[arrivals] = (vreg, needs_safety);
                    arrivals += 1;
                }
            }
        }

        let mut moved_dirty = 0u32;
        for (index, &(vreg, _)) in arriving[..arrivals].iter().enumerate() {
            let value = &self.values[vreg];
            let dirty = value.phi && value.block == self.block
                || value.reg.is_some_and(|reg| self.table.dirty.contains(reg));
            moved_dirty |= u32::from(dirty) << index;
        }
        self.release_all(self.table.occupied - staying);
        for safe_first in [true, false] {
            for (index, &(vreg, _)) in
                arriving[..arrivals].iter().enumerate().filter(|entry| entry.1.1 == safe_first)
            {
                let free = self.bank(vreg) - self.table.occupied;
                let unsaved = self.machine.callee_saved - self.written;
                let fit = if safe_first {
                    free & self.safe
                } else {
                    (free - demand.fixed - self.safe).or_else(free - demand.fixed)
                };
                let choice =
                    (fit & self.values.preferred(vreg)).or_else(fit - unsaved).or_else(fit).or_else(free);
                // The highest numbers, which leaves those with short encodings to the loop's temporaries.
                let reg = choice.iter().last().expect("residents leave headroom");
                self.hold(vreg, reg, moved_dirty >> index & 1 != 0);
            }
        }

        self.expected = RegSet::EMPTY;
        for resident in &self.record.residents[first..] {
            let value = &mut self.values[resident.vreg];
            if resident.used {
                value.home = value.reg;
                self.expected |= value.reg.map_or(RegSet::EMPTY, RegSet::from);
            }
            if value.constant {
                value.end = value.end.max(end);
            }
        }
        self.record.loops.push(Loop {
            start: self.position,
            end,
            calls_after: self.live.blocks[last as usize].calls_after,
            entered,
            expected: self.expected,
            residents: first,
            tables: self.record.tables.len(),
            moves: self.record.moves.len(),
            kept: self.record.kept.len(),
        });
    }

    /// Tallies the uses in the loop, apart from inner loops, which make their own choice, and lists the values from outside.
    /// What a phi's family does counts for the family.
    fn scan_loop(&mut self, header: Block, last: u32, stamp: u32) -> Demand {
        self.record.candidates.clear();
        let (mut demand, mut number, start) = (Demand::default(), header.as_u32(), self.position);
        while number <= last {
            let loop_end = self.live.blocks[number as usize].loop_end;
            if loop_end != NO_BLOCK && number != header.as_u32() {
                let calls =
                    |block: u32| self.live.calls[self.live.blocks[block as usize].calls_after as usize];
                demand.calls += ((calls(number - 1) - calls(loop_end)) as f32).min(self.frequency);
                number = loop_end + 1;
                continue;
            }
            let block = &self.func.blocks[Block::from_u32(number)];
            let frequency = block.frequency.min(self.frequency);
            for inst in &self.func.insts.as_values_slice()[block.insts.range()] {
                let is_call = self.func.descriptors[usize::from(inst.opcode)].has(Traits::CALLS);
                demand.calls += if is_call { frequency } else { 0.0 };
                for operand in &self.operands[inst.operands()] {
                    let Some(vreg) = operand.vreg().filter(|_| !operand.has(RegFlags::KEEP)) else {
                        continue;
                    };
                    let (value, fixed) = (&mut self.values[vreg], operand.has(RegFlags::FIXED));
                    if fixed && !is_call && 4.0 * frequency > self.frequency {
                        demand.fixed |= operand.reg();
                    }
                    if value.def < start {
                        // Reading memory or making a constant in place is nearly as good as a register.
                        let share = match (value.constant, fixed) {
                            (true, true) => continue,
                            (true, false) => 0.4,
                            _ if fixed || operand.has(RegFlags::ANY) => 0.7,
                            _ => 1.0,
                        };
                        if value.count(stamp, share * frequency) {
                            self.record.candidates.push((0.0, vreg));
                        }
                    } else if let Some(family) = value.family.expand() {
                        self.values[family].count(stamp, frequency);
                    }
                }
            }
            number += 1;
        }
        demand
    }

    /// Completes the candidates with the phis and with what is in registers, and sorts them best first.
    fn rank_candidates(&mut self, header: Block, stamp: u32) {
        let (live_in, candidates) =
            (self.live.live_in(self.block, self.position), &mut self.record.candidates);
        candidates.iter_mut().for_each(|candidate| candidate.0 = self.values[candidate.1].tally(stamp));
        for reg in self.table.occupied.iter() {
            let vreg = self.table[reg];
            let value = &self.values[vreg];
            if value.stamp != stamp && value.def < self.position {
                candidates.push((0.0, vreg));
            }
        }
        for &phi in self.func.phis(header) {
            let value = &self.values[phi];
            if value.cursor != 0 {
                candidates
                    .push((value.family.map(|family| self.values[family].tally(stamp)).unwrap_or(0.0), phi));
            }
        }
        // In an irreducible loop, a value may be used without being live at the header.
        candidates.retain(|&(_, vreg)| {
            let value = &self.values[vreg];
            value.def >= self.position || value.constant || live_in.contains(value)
        });
        candidates.sort_unstable_by_key(|&(weight, vreg)| {
            u64::from(!weight.to_bits()) << 32 | u64::from(vreg.as_u32())
        });
    }

    /// The frequency of the calls that `phi` lives across, or the value that comes back to it.
    fn calls_around(&self, header: Block, phi: VReg) -> f32 {
        let back = self.func.preds(header).last().zip(crate::families::index_of(self.func.phis(header), phi));
        let after_def = back.map_or(0.0, |(&edge, index)| {
            let arg = &self.values[self.func.args(edge)[index]];
            let calls = |block: usize| self.live.calls[self.live.blocks[block].calls_after as usize];
            let latch = self.func.edges[edge].from.index();
            if arg.def > self.position { (calls(arg.block as usize - 1) - calls(latch)) as f32 } else { 0.0 }
        });
        self.crossing(phi) + after_def
    }

    /// Charges an eviction of `vreg` to the loops that have not used it yet, and takes it out of those
    /// where it cannot pay. Says whether it was taken out of any, in which case it is in its slot.
    pub fn revise_loops(&mut self, vreg: VReg) -> bool {
        let (record, value) = (&mut *self.record, &mut self.values[vreg]);
        let recorded = record.tables.len() + record.moves.len() + record.kept.len();
        let since = |around: &Loop| recorded - around.tables - around.moves - around.kept;
        let (mut cost, mut end, mut outermost) = (self.frequency, record.residents.len(), None);
        for around in record.loops.iter().rev().take_while(|around| value.last_use < around.start) {
            let Some(resident) = record.residents[around.residents..end].iter_mut().find(|r| r.vreg == vreg)
            else {
                break;
            };
            resident.credit -= cost;
            if resident.credit >= 0.0 || since(around) > self.revisions {
                break;
            }
            resident.used = false;
            (cost, end, outermost) = (around.entered, around.residents, Some(around));
        }
        let Some(around) = outermost.filter(|_| self.revisions > 0) else { return false };
        self.revisions -= since(around);
        for table in &mut record.tables[around.tables..] {
            if let Some(reg) = table.find(vreg) {
                table.vacate(reg);
            }
        }
        for (_, store) in
            record.moves[around.moves..].iter_mut().filter(|entry| entry.1.to == value.memory(vreg))
        {
            store.from = store.to;
        }
        for span in &record.kept[around.kept..] {
            let kept = self.operands[span.range()]
                .iter_mut()
                .filter(|operand| operand.has(RegFlags::KEEP) && operand.vreg() == Some(vreg));
            kept.for_each(|operand| operand.set_place(value.absent()));
        }
        value.spilled = !value.constant;
        if value.phi && value.def == around.start {
            (value.def_reg, value.home) = (None, None);
        }
        true
    }
}
