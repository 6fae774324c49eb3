//! Gives spilled values their slots, and decides where they are stored.
//!
//! A value is stored once after its definition, or at each of its evictions, whichever runs less often.
//! Families whose ranges are disjoint take turns in one slot.

use crate::liveness::Liveness;
use crate::walk::Record;
use cranelift_entity::EntityRef;
use davit_ir_lir::*;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

const UNASSIGNED: u32 = u32::MAX;

#[derive(Default)]
pub struct Slots {
    /// The spilled values, each with the first position at which a store after its definition can stand.
    spilled: Vec<(u32, VReg)>,
    /// For sizes 4, 8 and 16: the slots, by the position up to which they are taken.
    taken: [BinaryHeap<Reverse<(u32, u32)>>; 3],
}

impl Slots {
    pub fn assign(
        &mut self,
        func: &Function,
        live: &mut Liveness,
        record: &Record,
        allocation: &mut Allocation,
    ) {
        self.spilled.clear();
        self.spilled.extend(
            live.values
                .iter()
                .filter(|entry| entry.1.spilled)
                .map(|(vreg, v)| (v.def + u32::from(!v.phi), vreg)),
        );
        self.spilled
            .sort_unstable_by_key(|&(position, vreg)| u64::from(position) << 32 | u64::from(vreg.as_u32()));
        // A family's founder is defined first; its range is stretched over the spilled members'.
        for &(_, vreg) in &self.spilled {
            let value = &mut live.values[vreg];
            let at_def = func.blocks[Block::from_u32(value.block)].frequency;
            value.store_cost =
                if value.def_reg.is_some() && value.store_cost >= 0.7 * at_def { f32::INFINITY } else { 0.0 };
            let (family, end) = (value.family.expand().unwrap_or(vreg), value.end);
            live.values[family].end = live.values[family].end.max(end);
        }

        crate::refill(
            &mut allocation.slots,
            if self.spilled.is_empty() { 0 } else { live.values.len() },
            UNASSIGNED,
        );
        self.taken.iter_mut().for_each(BinaryHeap::clear);
        let (mut size, mut gap) = (0u32, None);
        for &(_, vreg) in &self.spilled {
            let value = &live.values[vreg];
            let family = value.family.expand().unwrap_or(vreg);
            if allocation.slots[family.index()] == UNASSIGNED {
                let bytes = u32::from(value.bytes).max(4);
                let taken = &mut self.taken[bytes.ilog2() as usize - 2];
                let offset = match taken.peek() {
                    Some(&Reverse((until, offset))) if until < value.def => {
                        taken.pop().map_or(offset, |_| offset)
                    }
                    _ => gap.take_if(|_| bytes == 4).unwrap_or_else(|| {
                        let offset = size.next_multiple_of(bytes);
                        gap = gap.or((offset > size).then_some(size));
                        size = offset + bytes;
                        offset
                    }),
                };
                taken.push(Reverse((live.values[family].end, offset)));
                allocation.slots[family.index()] = offset;
            }
            allocation.slots[vreg.index()] = allocation.slots[family.index()];
        }
        allocation.spill_bytes = size;
        crate::refill(&mut allocation.always_stored, allocation.slots.len(), false);
        self.spilled.iter().for_each(|&(_, vreg)| {
            allocation.always_stored[vreg.index()] = live.values[vreg].is_stored_at_def()
        });
        self.write_moves(live, record, allocation);
    }

    /// Merges the walk's moves with the stores after definitions.
    fn write_moves(&self, live: &Liveness, record: &Record, allocation: &mut Allocation) {
        let Allocation { moves, slots, .. } = allocation;
        moves.clear();
        moves.reserve(record.moves.len() + self.spilled.len());
        let stores = self.spilled.iter().filter_map(|&(position, vreg)| {
            let value = &live.values[vreg];
            let reg = value.def_reg.filter(|_| value.is_stored_at_def())?;
            Some((
                Inst::from_u32(position),
                value.copy(Location::Reg(reg), Location::Slot(slots[vreg.index()])),
            ))
        });
        let mut stores = stores.peekable();
        for &(inst, copy) in &record.moves {
            moves.extend(std::iter::from_fn(|| stores.next_if(|store| store.0 <= inst)));
            if copy.from != copy.to && !is_needless(live, copy) {
                moves.push((inst, locate(slots, copy)));
            }
        }
        moves.extend(stores);
    }
}

/// Whether `copy` is a proposed store of a value that is stored after its definition instead.
#[inline]
pub fn is_needless(live: &Liveness, copy: Move) -> bool {
    matches!(copy.to, Location::Slot(vreg) if live.values[VReg::from_u32(vreg)].is_stored_at_def())
}

/// `copy` with offsets for the slots that it names by their values.
#[inline]
pub fn locate(slots: &[u32], copy: Move) -> Move {
    let place = |location| match location {
        Location::Slot(vreg) => Location::Slot(slots[vreg as usize]),
        other => other,
    };
    Move { from: place(copy.from), to: place(copy.to), ..copy }
}
