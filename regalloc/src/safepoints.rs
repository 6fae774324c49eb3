//! Reports what is live at safepoints.
//!
//! A moving collector must update every copy of a reference that will be read again, and must be shown no
//! other word. So a slot is reported when its value is in no register, or is known to be in both; the walk
//! only notes the table and the live references, since stores and residents are settled later.

use crate::liveness::Liveness;
use crate::walk::{Record, Walk};
use davit_ir_lir::*;

/// The most references that the safepoints of a function report. Few values and few calls can make very many.
pub const MOST_ROOTS: usize = 1 << 26;

#[derive(Default)]
pub struct Safepoints {
    /// The traced values that have been defined and whose ranges may not have ended.
    active: Vec<VReg>,
    /// Each instruction with its table, and where its references end in `roots`.
    sites: Vec<(Inst, u32, u32)>,
    roots: Vec<VReg>,
    /// The safepoint at which there were too many.
    pub excess: Option<Inst>,
}

impl Safepoints {
    pub fn clear(&mut self) {
        self.active.clear();
        self.sites.clear();
        self.roots.clear();
        self.excess = None;
    }

    pub fn trace(&mut self, vreg: VReg) {
        self.active.push(vreg);
    }
}

impl Walk<'_> {
    /// Notes the state after `inst`, whose kept values have not been released yet.
    pub fn safepoint(&mut self, inst: Inst, saves: bool) {
        if self.record.safepoints.active.is_empty() && !saves || self.record.safepoints.excess.is_some() {
            return;
        }
        let stamp = self.new_stamp();
        for operand in self.operands[self.func.insts[inst].operands()]
            .iter()
            .filter(|operand| operand.has(RegFlags::KEEP))
        {
            operand.vreg().inspect(|&vreg| self.values[vreg].stamp = stamp);
        }
        let (mut active, first) =
            (std::mem::take(&mut self.record.safepoints.active), self.record.safepoints.roots.len());
        active.retain(|&vreg| {
            let value = &self.values[vreg];
            // A range that a loop has stretched ends at the first instruction after that loop.
            let in_range = value.end > self.position;
            if (value.def < self.position || value.phi)
                && (value.stamp == stamp || in_range && self.lives_on(vreg))
            {
                self.record.safepoints.roots.push(vreg);
            }
            in_range
        });
        self.record.safepoints.active = active;
        let end = self.record.safepoints.roots.len();
        if end > MOST_ROOTS {
            self.record.safepoints = Safepoints { excess: Some(inst), ..Safepoints::default() };
            return;
        }
        if end > first || saves {
            let table = self.snapshot();
            self.record.safepoints.sites.push((inst, table, end as u32));
        }
    }
}

pub fn report(live: &Liveness, record: &Record, allocation: &mut Allocation) {
    allocation.safepoints.clear();
    allocation.traced_slots.clear();
    let mut start = 0;
    for &(inst, table, end) in &record.safepoints.sites {
        let is_result = |vreg| {
            live.values[vreg].def == inst.as_u32() && !live.values[vreg].phi && !live.values[vreg].constant
        };
        let table = &record.tables[table as usize];
        let (first, mut traced) = (allocation.traced_slots.len(), RegSet::EMPTY);
        for &vreg in &record.safepoints.roots[std::mem::replace(&mut start, end as usize)..end as usize] {
            let (value, held) = (&live.values[vreg], table.find(vreg));
            traced |= held.map_or(RegSet::EMPTY, RegSet::from);
            if value.spilled
                && (value.is_stored_at_def() || held.is_none_or(|reg| !table.dirty.contains(reg)))
            {
                allocation.traced_slots.push(allocation.slot(vreg));
            }
        }
        let slots = Span::new(first..allocation.traced_slots.len());
        allocation.safepoints.push(Safepoint {
            inst,
            live: table.occupied.iter().filter(|&reg| !is_result(table[reg])).collect(),
            traced,
            slots,
        });
    }
}
