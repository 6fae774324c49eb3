//! Judges what is reported at safepoints, as if a collector moved every object at each.
//!
//! Such a collector updates the reported places and no others. So:
//!
//! - A traced value that is read afterwards must cross the safepoint in a reported place, and no other
//!   value may. Across an instruction that saves registers, any register must be reported as live.
//!   `values` brings each claim here that it follows across a safepoint.
//! - A reported place that no such claim vouches for must still hold a valid reference. It is followed
//!   backwards like a claim, but any traced value or constant will do, and only a constant once it
//!   has crossed a safepoint that does not report it.
//!
//! A function without traced values or instructions that save registers has nothing to judge.

use super::timeline::{Source, Stop, Time, Timeline};
use super::{CheckError, Fault, Loss, Site};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

/// The size of a reference.
const REFERENCE: u8 = 8;

pub(super) struct Reports<'a> {
    func: &'a Function,
    line: &'a Timeline,
    /// The places that are reported to hold references, each with the index of its stop.
    traced: HashSet<(usize, Location)>,
    /// The value that was last followed across each stop in each place.
    crossed: HashMap<(usize, Location), VReg>,
}

impl<'a> Reports<'a> {
    /// Checks that each report is well formed.
    pub fn new(func: &'a Function, allocation: &Allocation, line: &'a Timeline) -> Result<Self, CheckError> {
        let listed = line.stops.iter().filter_map(|stop| stop.report);
        Site::Function.require(listed.eq(allocation.safepoints.iter().copied()), Fault::StrayReport)?;
        let mut traced = HashSet::new();
        for (index, stop) in line.stops.iter().enumerate() {
            let (Some(report), site) = (stop.report, stop.site()) else { continue };
            let Some(slots) = allocation.traced_slots.get(report.slots.range()) else {
                return site.fails(Fault::StrayReport);
            };
            let inside = |&slot: &u32| slot.saturating_add(REFERENCE.into()) <= allocation.spill_bytes;
            site.require(slots.iter().all(inside), Fault::BadSlot)?;
            for location in places(report, allocation) {
                site.require(traced.insert((index, location)), Fault::ReportedTwice(location))?;
            }
            let defs = func.operands(stop.inst).iter().filter(|operand| operand.has(RegFlags::DEF));
            for reg in defs.map(|def| def.reg()).filter(|_| stop.saves) {
                site.require(!report.live.contains(reg), Fault::ResultRestored(reg))?;
            }
        }
        Ok(Self { func, line, traced, crossed: HashMap::new() })
    }

    /// Checks the stops `during` a time for which `value` has to stay in `location`.
    pub fn cross(&mut self, value: VReg, location: Location, during: Range<Time>) -> Result<(), Fault> {
        let data = self.func.vregs[value];
        for index in self.line.stops_in(during).rev() {
            if self.crossed.insert((index, location), value) == Some(value) {
                break;
            }
            let (stop, is_reported) = (&self.line.stops[index], self.traced.contains(&(index, location)));
            let is_live = |reg| stop.report.is_some_and(|report| report.live.contains(reg));
            let loss = match location {
                Location::Reg(reg) if stop.saves && !is_live(reg) => Loss::NotSaved,
                _ if data.is_constant() || data.traced == is_reported => continue,
                _ if is_reported => Loss::Mistaken,
                _ => Loss::Stale,
            };
            return Err(Fault::Lost { value, location, loss: loss(stop.site()) });
        }
        Ok(())
    }

    /// Checks the reported places that no traced value has crossed in.
    pub fn check_rest(&self, allocation: &Allocation) -> Result<(), CheckError> {
        let mut seen = HashSet::new();
        for (index, stop) in self.line.stops.iter().enumerate() {
            for location in stop.report.into_iter().flat_map(|report| places(report, allocation)) {
                let vouched =
                    self.crossed.get(&(index, location)).is_some_and(|&v| self.func.vregs[v].traced);
                let survives = || self.line.last_write(location, REFERENCE, stop.until_results()).is_none();
                let valid = vouched || survives() && self.is_valid(location, stop, &mut seen);
                stop.site().require(valid, Fault::NoReference(location))?;
            }
        }
        Ok(())
    }

    /// Whether `location` holds a valid reference on every path to `stop`. `seen` has the places that
    /// have been taken up at the top of each block.
    fn is_valid(&self, location: Location, stop: &Stop, seen: &mut HashSet<(Block, Holder)>) -> bool {
        let (func, line) = (self.func, self.line);
        let mut open = vec![(Holder { location, was_missed: false }, stop.block, stop.time)];
        while let Some((holder, block, time)) = open.pop() {
            let holder = match self.rewind(holder, line.blocks[block].start..time) {
                Origin::Earlier(holder) if !seen.insert((block, holder)) => continue,
                Origin::Earlier(holder) if block.index() != 0 => holder,
                Origin::Reference => continue,
                _ => return false,
            };
            for &edge in func.preds(block) {
                let from = func.edges[edge].from;
                match self.rewind(holder, line.edges[edge].clone()) {
                    Origin::Earlier(holder) => open.push((holder, from, line.blocks[from].end)),
                    Origin::Reference => {}
                    Origin::Other => return false,
                }
            }
        }
        true
    }

    /// What `holder` has at the end of `stretch`. What an earlier stop reports is judged there.
    fn rewind(&self, mut holder: Holder, mut stretch: Range<Time>) -> Origin {
        loop {
            let location = holder.location;
            let write = self.line.last_write(location, REFERENCE, stretch.clone());
            let write = write.map(|index| &self.line.writes[index]);
            let since = write.map_or(stretch.start, |write| write.time + 1);
            if let Some(stop) = self.line.stops_in(since..stretch.end).next_back() {
                holder.was_missed |= !self.traced.contains(&(stop, location));
                if !holder.was_missed {
                    return Origin::Reference;
                }
            }
            let Some(write) = write else { return Origin::Earlier(holder) };
            match write.source {
                Source::Definition { value, .. } if self.func.vregs[value].traced && !holder.was_missed => {
                    return Origin::Reference;
                }
                Source::Copy { from, bytes } if write.to == location && bytes >= REFERENCE => match from {
                    Location::Constant(_) => return Origin::Reference,
                    _ => (holder.location, stretch.end) = (from, write.time),
                },
                _ => return Origin::Other,
            }
        }
    }
}

/// A place that has to hold a valid reference.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Holder {
    location: Location,
    /// Whether a later collection does not update it.
    was_missed: bool,
}

enum Origin {
    Reference,
    /// Whatever this held at the start of the stretch.
    Earlier(Holder),
    Other,
}

fn places(report: Safepoint, allocation: &Allocation) -> impl Iterator<Item = Location> {
    let slots = allocation.traced_slots[report.slots.range()].iter().copied();
    report.traced.iter().map(Location::Reg).chain(slots.map(Location::Slot))
}
