//! The forward walk: the table of what each register holds, and the record that it leaves.
//!
//! A live value is in one register, or else in its slot. A register is *dirty* if its value may not be
//! in the slot as well. Stores are only proposed here; `slots` decides which of them are made.

use crate::liveness::{Liveness, NO_BLOCK};
use crate::parallel::Sequencer;
use crate::refill;
use crate::residents::{Loop, Resident};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// A value in a register at the start or end of a block.
#[derive(Clone, Copy)]
pub struct Held {
    pub vreg: VReg,
    pub reg: PReg,
    pub dirty: bool,
    /// False once the value turns out to have been better left in memory.
    pub valid: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Boundary {
    /// `None` if the block simply continues its only predecessor.
    pub start: Option<Span>,
    pub end: Span,
}

/// What the walk leaves for the later steps, and its buffers.
#[derive(Default)]
pub struct Record {
    /// Moves and proposed stores, each with the instruction that it precedes.
    pub moves: Vec<(Inst, Move)>,
    pub held: Vec<Held>,
    pub boundaries: Vec<Boundary>,
    pub sequencer: Sequencer,
    /// The loops around the current block, and their residents.
    pub loops: Vec<Loop>,
    pub residents: Vec<Resident>,
    pub candidates: Vec<(f32, VReg)>,
    pub phi_stats: Vec<crate::merge::PhiStats>,
    pub loads: Vec<Move>,
    pub safepoints: crate::safepoints::Safepoints,
    /// The operands that only keep their values.
    pub kept: Vec<u32>,
}

impl Record {
    pub fn held(&self, span: Span) -> impl Iterator<Item = Held> {
        self.held[span.range()].iter().copied().filter(|held| held.valid)
    }
}

pub struct Walk<'a> {
    pub machine: &'a Machine,
    pub func: &'a mut Function,
    pub live: &'a mut Liveness,
    pub record: &'a mut Record,
    pub holders: [VReg; PReg::COUNT],
    pub occupied: RegSet,
    pub dirty: RegSet,
    pub written: RegSet,
    /// The registers that every call leaves alone.
    pub safe: RegSet,
    /// The registers that the current loop's header expects values in.
    pub expected: RegSet,
    pub position: u32,
    pub block: u32,
    pub block_end: u32,
    pub frequency: f32,
    /// The number of calls after the current position.
    pub calls_ahead: u32,
    pub stamp: u32,
    /// The work that may still go into revising the record.
    pub revisions: usize,
    /// The instructions that ran out of registers.
    pub failed: Vec<Inst>,
}

/// Allocates `func`, and gives the registers that are written, or the instructions that found too few.
pub fn run(
    machine: &Machine,
    func: &mut Function,
    live: &mut Liveness,
    record: &mut Record,
) -> Result<RegSet, Vec<Inst>> {
    record.moves.clear();
    record.held.clear();
    record.loops.clear();
    record.residents.clear();
    record.safepoints.clear();
    record.kept.clear();
    refill(&mut record.boundaries, func.blocks.len(), Boundary::default());
    let mut walk = Walk {
        holders: [VReg::new(0); PReg::COUNT],
        occupied: RegSet::EMPTY,
        dirty: RegSet::EMPTY,
        written: RegSet::EMPTY,
        safe: (machine.allocatable[0] | machine.allocatable[1]) - live.call_clobbers,
        expected: RegSet::EMPTY,
        position: 0,
        block: 0,
        block_end: 0,
        frequency: 1.0,
        calls_ahead: live.calls.len() as u32 - 1,
        stamp: 0,
        revisions: if live.irreducible { 0 } else { 64 * func.insts.len() },
        failed: Vec::new(),
        machine,
        func,
        live,
        record,
    };
    for block in walk.func.blocks.keys() {
        walk.enter(block);
        for inst in walk.func.insts_of(block) {
            walk.instruction(inst);
        }
        walk.leave(block);
    }
    walk.failed.dedup();
    if walk.failed.is_empty() { Ok(walk.written) } else { Err(walk.failed) }
}

impl Walk<'_> {
    fn enter(&mut self, block: Block) {
        let data = self.func.blocks[block];
        (self.block, self.position, self.block_end) = (block.as_u32(), data.insts.start, data.insts.end);
        self.frequency = data.frequency;
        self.close_loops();
        match *self.func.preds(block) {
            [] => {}
            [edge] if data.phis.is_empty() => self.inherit(self.func.edges[edge].from),
            _ => {
                let entered = self.merge(block);
                let is_header = self.live.blocks[block.index()].loop_end != NO_BLOCK;
                if is_header {
                    self.open_loop(block, entered);
                }
                for &phi in self.func.phis(block) {
                    let value = &mut self.live.values[phi];
                    value.def_reg = value.reg;
                    if value.traced {
                        self.record.safepoints.trace(phi);
                    }
                    value.spilled =
                        value.cursor != 0 && value.reg.is_none_or(|reg| !self.dirty.contains(reg));
                }
                self.record.boundaries[block.index()].start = Some(self.snapshot());
            }
        }
    }

    fn leave(&mut self, block: Block) {
        for edge in self.func.succs(block) {
            for &arg in self.func.args(edge) {
                let value = &mut self.live.values[arg];
                (value.cursor, value.last_use) = (self.live.uses[value.cursor as usize].next, self.position);
            }
        }
        if !self.func.blocks[block].succs.is_empty() {
            self.record.boundaries[block.index()].end = self.snapshot();
        }
    }

    /// Takes the table that `pred` left, less what is not live here.
    pub fn inherit(&mut self, pred: Block) {
        let block = Block::from_u32(self.block);
        if pred.index() + 1 == block.index() {
            for reg in self.occupied.iter() {
                if !self.live.is_live_in(&self.live.values[self.holders[reg.index()]], block, self.position) {
                    self.release(reg);
                }
            }
            return;
        }
        self.occupied.iter().for_each(|reg| self.release(reg));
        for index in self.record.boundaries[pred.index()].end.range() {
            let held = self.record.held[index];
            if held.valid && self.live.is_live_in(&self.live.values[held.vreg], block, self.position) {
                self.hold(held.vreg, held.reg, held.dirty);
            }
        }
    }

    pub fn snapshot(&mut self) -> Span {
        let start = self.record.held.len();
        for reg in self.occupied.iter() {
            self.record.held.push(Held {
                vreg: self.holders[reg.index()],
                reg,
                dirty: self.dirty.contains(reg),
                valid: true,
            });
        }
        Span::new(start..self.record.held.len())
    }

    /// Puts `vreg` in the free register `reg`.
    #[inline(always)]
    pub fn hold(&mut self, vreg: VReg, reg: PReg, dirty: bool) {
        self.holders[reg.index()] = vreg;
        self.live.values[vreg].reg = Some(reg);
        self.occupied |= reg;
        self.written |= reg;
        self.dirty = RegSet(self.dirty.0 | u32::from(dirty) << reg.index());
    }

    /// Frees the occupied register `reg`, and forgets its value.
    #[inline(always)]
    pub fn release(&mut self, reg: PReg) {
        self.live.values[self.holders[reg.index()]].reg = None;
        self.occupied -= reg;
        self.dirty -= reg;
    }

    /// Frees the occupied register `reg`, whose value is still needed.
    pub fn evict(&mut self, reg: PReg) {
        let vreg = self.holders[reg.index()];
        if !self.revise_loops(vreg) && self.dirty.contains(reg) {
            let value = &mut self.live.values[vreg];
            value.store_cost += self.frequency;
            value.spilled = true;
            let store = value.copy(Location::Reg(reg), value.memory(vreg));
            self.emit(store);
        }
        self.release(reg);
    }

    #[inline]
    pub fn emit(&mut self, copy: Move) {
        self.record.moves.push((Inst::from_u32(self.position), copy));
    }

    /// Whether `vreg` is needed after the uses that have been passed.
    #[inline(always)]
    pub fn lives_on(&self, vreg: VReg) -> bool {
        let value = &self.live.values[vreg];
        self.live.uses[value.cursor as usize].block == self.block
            || self.live.is_live_out(value, self.block, self.block_end)
    }

    #[inline]
    pub fn bank(&self, vreg: VReg) -> RegSet {
        self.machine.allocatable[self.live.values[vreg].class as usize]
    }

    pub fn new_stamp(&mut self) -> u32 {
        self.stamp += 1;
        self.stamp
    }
}

/// Roughly how often `edge` is taken.
#[inline]
pub fn edge_frequency(func: &Function, edge: Edge) -> f32 {
    let EdgeData { from, to, .. } = func.edges[edge];
    let source = &func.blocks[from];
    let share = if to <= from { source.frequency } else { source.frequency / source.succs.len() as f32 };
    share.min(func.blocks[to].frequency)
}
