//! Lays out everything that an allocated function does on one line of time, indexed by location.
//!
//! Each block, and each edge, is a stretch of that line. Within an instruction the order is: ordinary
//! uses, early definitions, clobbers, other definitions, late uses, and last the ends of killed values.

use super::Site;
use super::constraints::clobbers;
use cranelift_entity::{EntityRef, PrimaryMap};
use davit_ir_lir::*;
use std::ops::Range;

/// A moment. What is read at a moment is what earlier moments wrote.
pub(super) type Time = u32;

/// Slots are tracked in words of this many bytes, the size of the smallest value.
const WORD: u32 = 4;

/// What a write puts in its location.
#[derive(Clone, Copy)]
pub(super) enum Source {
    Definition { value: VReg, dead: bool },
    Clobber,
    Copy { from: Location, bytes: u8 },
}

pub(super) struct Write {
    pub time: Time,
    pub site: Site,
    pub to: Location,
    pub source: Source,
}

/// A use: `value` must be in `location` at `time`.
pub(super) struct Read {
    pub block: Block,
    pub time: Time,
    pub site: Site,
    pub value: VReg,
    pub location: Location,
}

/// An instruction at which a collector may run, or which saves registers.
pub(super) struct Stop {
    pub block: Block,
    pub inst: Inst,
    /// That of its ordinary uses.
    pub time: Time,
    pub saves: bool,
    pub report: Option<Safepoint>,
}

impl Stop {
    pub fn site(&self) -> Site {
        Site::Safepoint(self.block, self.inst)
    }

    /// The time of its early definitions and clobbers.
    pub fn until_results(&self) -> Range<Time> {
        self.time..self.time + 2
    }
}

#[derive(Default)]
pub(super) struct Timeline {
    pub blocks: PrimaryMap<Block, Range<Time>>,
    pub edges: PrimaryMap<Edge, Range<Time>>,
    pub reads: Vec<Read>,
    pub writes: Vec<Write>,
    /// Without traced values, only those that save registers.
    pub stops: Vec<Stop>,
    /// For each register, and then each word of the spill area, the time and index of its writes.
    tracks: Vec<Vec<(Time, u32)>>,
    /// For each value, its uses that are flagged `KILL`.
    kills: Vec<Vec<(Time, Site)>>,
    now: Time,
}

impl Timeline {
    pub fn new(func: &Function, allocation: &Allocation) -> Self {
        let mut line = Self { kills: vec![Vec::new(); func.vregs.len()], ..Self::default() };
        let mut moves = allocation.moves.iter().peekable();
        let has_traced = func.vregs.values().any(|vreg| vreg.traced);
        for block in func.blocks.keys() {
            let start = line.now;
            for inst in func.insts_of(block) {
                while let Some(&(_, copy)) = moves.next_if(|entry| entry.0 == inst) {
                    line.copy(Site::MoveBefore(block, inst), copy);
                }
                let saves = func.descriptor(inst).has(Traits::SAVES);
                if saves || has_traced && func.descriptor(inst).has(Traits::SAFEPOINT) {
                    let report = allocation.safepoint(inst).copied();
                    line.stops.push(Stop { block, inst, time: line.now, saves, report });
                }
                line.instruction(block, inst, func.operands(inst), allocation);
            }
            line.blocks.push(start..line.now);
        }
        for edge in func.edges.keys() {
            let start = line.now;
            allocation.on_edge(edge).iter().for_each(|&copy| line.copy(Site::move_on(func, edge), copy));
            line.edges.push(start..line.now);
        }
        line
    }

    /// The index of the last write `during` that time to any of the first `bytes` of `location`.
    pub fn last_write(&self, location: Location, bytes: u8, during: Range<Time>) -> Option<usize> {
        let tracks = tracks_of(location, bytes).filter_map(|track| self.tracks.get(track));
        tracks.filter_map(|track| last(track, &during)).max().map(|index| index as usize)
    }

    /// The last use `during` that time that claims to be the end of `value`.
    pub fn last_kill(&self, value: VReg, during: Range<Time>) -> Option<Site> {
        last(&self.kills[value.index()], &during)
    }

    /// The indices of the stops `during` that time.
    pub fn stops_in(&self, during: Range<Time>) -> Range<usize> {
        let first_from = |time| self.stops.partition_point(|stop| stop.time < time);
        first_from(during.start)..first_from(during.end)
    }

    fn copy(&mut self, site: Site, Move { from, to, bytes, swap, .. }: Move) {
        let bytes = if swap { u8::MAX } else { bytes };
        self.write(site, to, Source::Copy { from, bytes });
        if swap {
            self.write(site, from, Source::Copy { from: to, bytes });
        }
        self.now += 1;
    }

    fn instruction(&mut self, block: Block, inst: Inst, operands: &[Operand], allocation: &Allocation) {
        let (first, end) = (self.now, self.now + 3);
        for (index, operand) in operands.iter().enumerate() {
            let Some(value) = operand.used() else { continue };
            let site = Site::Operand(block, inst, index);
            if operand.has(RegFlags::KILL) {
                self.kills[value.index()].push((end, site));
            }
            let location = match operand.place() {
                Place::Reg(reg) => Location::Reg(reg),
                Place::Spilled => Location::Slot(allocation.slot(value)),
                Place::Constant | Place::Unassigned => continue,
            };
            let time = if operand.has(RegFlags::LATE) { end } else { first };
            self.reads.push(Read { block, time, site, value, location });
        }
        // What a live-out set leaves out is as good as destroyed.
        for (index, set) in operands.iter().enumerate().filter(|entry| entry.1.kind == OperandKind::LiveOut) {
            let defs = operands.iter().filter(|operand| operand.has(RegFlags::DEF));
            for reg in defs.fold(RegSet(!set.payload), |others, def| others - def.reg()).iter() {
                self.write(Site::Operand(block, inst, index), Location::Reg(reg), Source::Clobber);
            }
        }
        self.definitions(block, inst, operands, true);
        for (index, set) in clobbers(operands) {
            for reg in set.iter() {
                self.write(Site::Operand(block, inst, index), Location::Reg(reg), Source::Clobber);
            }
        }
        self.now += 1;
        self.definitions(block, inst, operands, false);
        self.now = end + 1;
    }

    fn definitions(&mut self, block: Block, inst: Inst, operands: &[Operand], early: bool) {
        for (index, operand) in operands.iter().enumerate() {
            if let Some(value) = operand.vreg()
                && operand.has(RegFlags::DEF)
                && operand.has(RegFlags::EARLY) == early
            {
                let source = Source::Definition { value, dead: operand.has(RegFlags::DEAD) };
                self.write(Site::Operand(block, inst, index), Location::Reg(operand.reg()), source);
            }
        }
        self.now += 1;
    }

    fn write(&mut self, site: Site, to: Location, source: Source) {
        let bytes = if let Source::Copy { bytes, .. } = source { bytes } else { 0 };
        let tracks = tracks_of(to, bytes);
        if self.tracks.len() < tracks.end {
            self.tracks.resize(tracks.end, Vec::new());
        }
        let entry = (self.now, self.writes.len() as u32);
        self.tracks[tracks].iter_mut().for_each(|track| track.push(entry));
        self.writes.push(Write { time: self.now, site, to, source });
    }
}

fn tracks_of(location: Location, bytes: u8) -> Range<usize> {
    match location {
        Location::Reg(reg) => reg.index()..reg.index() + 1,
        Location::Slot(offset) => {
            let first = PReg::COUNT + (offset / WORD) as usize;
            first..first + usize::from(bytes) / WORD as usize
        }
        Location::Constant(_) => 0..0,
    }
}

/// The last of `events`, which are in order, that falls `during` that time.
fn last<T: Copy>(events: &[(Time, T)], during: &Range<Time>) -> Option<T> {
    let &(time, event) = events[..events.partition_point(|event| event.0 < during.end)].last()?;
    (time >= during.start).then_some(event)
}
