//! The forward walk: the table of what each register holds, and the record that it leaves.
//!
//! A live value is in one register, or else in its slot. A register is *dirty* if its value may not be
//! in the slot as well. Stores are only proposed here; `slots` decides which of them are made.

use crate::liveness::{LiveSet, Liveness, NO_BLOCK, Use};
use crate::parallel::Sequencer;
use crate::refill;
use crate::residents::{Loop, Resident};
use crate::table::Table;
use crate::value::Values;
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// A block's tables, as indices of the record's.
#[derive(Clone, Copy)]
pub struct Boundary {
    /// [`NO_TABLE`] if the block simply continues its only predecessor.
    pub start: u32,
    /// The registers in which that table has the block's phis.
    pub phis: RegSet,
    pub end: u32,
}

pub const NO_TABLE: u32 = u32::MAX;

/// What the walk leaves for the later steps, and its buffers.
#[derive(Default)]
pub struct Record {
    /// Moves and proposed stores, each with the instruction that it precedes.
    pub moves: Vec<(Inst, Move)>,
    pub tables: Vec<Table>,
    pub boundaries: Vec<Boundary>,
    pub sequencer: Sequencer,
    /// The loops around the current block, and their residents.
    pub loops: Vec<Loop>,
    pub residents: Vec<Resident>,
    pub candidates: Vec<(f32, VReg)>,
    pub arrivals: Vec<crate::merge::Arrival>,
    pub applicants: Vec<crate::merge::Applicant>,
    /// The register, if any, of each phi argument at the end of its edge's source.
    pub arg_regs: Vec<RegSet>,
    pub loads: Vec<Move>,
    pub safepoints: crate::safepoints::Safepoints,
    /// The operands of the instructions that keep values.
    pub kept: Vec<Span>,
}

impl Record {
    #[inline]
    pub fn end_of(&self, block: Block) -> &Table {
        &self.tables[self.boundaries[block.index()].end as usize]
    }
}

pub struct Walk<'a> {
    pub machine: &'a Machine,
    /// Without its operands.
    pub func: &'a Function,
    pub operands: &'a mut [Operand],
    /// Without its values.
    pub live: &'a Liveness,
    pub values: Values<'a>,
    pub uses: &'a [Use],
    pub live_out: LiveSet<'a>,
    pub record: &'a mut Record,
    pub table: Table,
    pub has_traced: bool,
    pub written: RegSet,
    /// The registers that every call leaves alone.
    pub safe: RegSet,
    /// The registers that the current loop's header expects values in.
    pub expected: RegSet,
    pub position: u32,
    pub block: u32,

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
    record.tables.clear();
    record.tables.reserve(2 * func.blocks.len());
    record.loops.clear();
    record.residents.clear();
    record.safepoints.clear();
    record.kept.clear();
    record.arg_regs.resize(func.phi_args.len(), RegSet::EMPTY);
    refill(
        &mut record.boundaries,
        func.blocks.len(),
        Boundary { start: NO_TABLE, phis: RegSet::EMPTY, end: NO_TABLE },
    );
    let (mut operands, mut values) = (std::mem::take(&mut func.operands), std::mem::take(&mut live.values));
    let mut walk = Walk {
        table: Table::empty(),
        operands: &mut operands,
        values: Values(values.values_mut().into_slice()),
        uses: &live.uses,
        live_out: live.live_out(0, 0),
        has_traced: func.vregs.values().any(|vreg| vreg.traced),
        written: RegSet::EMPTY,
        safe: machine.all_allocatable() - live.call_clobbers,
        expected: RegSet::EMPTY,
        position: 0,
        block: 0,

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
    for (block, data) in func.blocks.iter() {
        walk.enter(block, data);
        for (position, inst) in (data.insts.start..).zip(&func.insts.as_values_slice()[data.insts.range()]) {
            walk.instruction(position, inst);
        }
        walk.leave(block, data);
    }
    let Walk { mut failed, written, .. } = walk;
    (func.operands, live.values) = (operands, values);
    failed.dedup();
    if failed.is_empty() { Ok(written) } else { Err(failed) }
}

impl Walk<'_> {
    #[inline(always)]
    fn enter(&mut self, block: Block, data: &BlockData) {
        (self.block, self.position, self.frequency) = (block.as_u32(), data.insts.start, data.frequency);
        self.live_out = self.live.live_out(self.block, data.insts.end);
        self.close_loops();
        match self.func.preds[data.preds.range()] {
            [] => {}
            [edge] if data.phis.is_empty() => self.inherit(self.func.edges[edge].from),
            _ => self.enter_merge(block),
        }
    }

    #[inline(never)]
    fn enter_merge(&mut self, block: Block) {
        let entered = self.merge(block);
        if self.live.blocks[block.index()].loop_end != NO_BLOCK {
            self.open_loop(block, entered);
        }
        let mut phis = RegSet::EMPTY;
        for &phi in self.func.phis(block) {
            self.trace(phi);
            let value = &mut self.values[phi];
            value.def_reg = value.reg;
            value.spilled = value.cursor != 0 && value.reg.is_none_or(|reg| !self.table.dirty.contains(reg));
            phis |= value.reg.map_or(RegSet::EMPTY, RegSet::from);
        }
        self.record.boundaries[block.index()] = Boundary { start: self.snapshot(), phis, end: NO_TABLE };
    }

    #[inline(always)]
    fn leave(&mut self, block: Block, data: &BlockData) {
        for edge in &self.func.edges.as_values_slice()[data.succs.range()] {
            for index in (edge.args as usize..).take(self.func.blocks[edge.to].phis.len()) {
                let value = &mut self.values[self.func.phi_args[index]];
                self.record.arg_regs[index] = value.reg.map_or(RegSet::EMPTY, RegSet::from);
                value.pass(self.uses);
                value.last_use = self.position;
            }
        }
        if !data.succs.is_empty() {
            self.record.boundaries[block.index()].end = self.snapshot();
        }
    }

    /// Takes the table that `pred` left, less what is not live here.
    #[inline]
    pub fn inherit(&mut self, pred: Block) {
        if pred.as_u32() + 1 != self.block {
            self.release_all(self.table.occupied);
            self.table = *self.record.end_of(pred);
        }
        let (live_in, mut dead) = (self.live.live_in(self.block, self.position), RegSet::EMPTY);
        for reg in self.table.occupied.iter() {
            let value = &mut self.values[self.table[reg]];
            let is_live = live_in.contains(value);
            value.reg = is_live.then_some(reg);
            dead.0 |= u32::from(!is_live) << reg.index();
        }
        self.table.vacate(dead);
    }

    /// Records the table, and gives its index.
    #[inline]
    pub fn snapshot(&mut self) -> u32 {
        self.record.tables.push(self.table);
        self.record.tables.len() as u32 - 1
    }

    /// Puts `vreg` in the free register `reg`.
    #[inline(always)]
    pub fn hold(&mut self, vreg: VReg, reg: PReg, dirty: bool) {
        self.table.holders[reg.index()] = vreg;
        self.values[vreg].reg = Some(reg);
        self.table.occupied |= reg;
        self.written |= reg;
        self.table.dirty.0 |= u32::from(dirty) << reg.index();
    }

    /// Makes the free register `reg` the place of the definition `vreg`, operand `index`. Says whether it is used.
    #[inline(always)]
    pub fn define(&mut self, index: usize, vreg: VReg, reg: PReg) -> bool {
        self.hold(vreg, reg, true);
        self.trace(vreg);
        let (value, operand) = (&mut self.values[vreg], &mut self.operands[index]);
        operand.set_place(Place::Reg(reg));
        value.def_reg = Some(reg);
        if value.cursor == 0 {
            operand.flags |= RegFlags::DEAD;
            return false;
        }
        if value.related {
            self.expect_relatives_in(vreg, reg);
        }
        true
    }

    /// Makes the other arguments of the phi that `vreg` feeds head for `reg` too.
    pub fn expect_relatives_in(&mut self, vreg: VReg, reg: PReg) {
        if let Some(phi) = self.values[vreg].feeds.expand()
            && self.values.preferred(phi).is_empty()
        {
            self.values[phi].home = Some(reg);
        }
    }

    #[inline(always)]
    fn trace(&mut self, vreg: VReg) {
        if self.has_traced && self.func.vregs[vreg].traced {
            self.record.safepoints.trace(vreg);
        }
    }

    /// Frees the occupied register `reg`, and forgets its value.
    #[inline(always)]
    pub fn release(&mut self, reg: PReg) {
        self.values[self.table[reg]].reg = None;
        self.table.vacate(reg);
    }

    #[inline(always)]
    pub fn release_all(&mut self, regs: RegSet) {
        regs.iter().for_each(|reg| self.values[self.table[reg]].reg = None);
        self.table.vacate(regs);
    }

    /// Frees the occupied register `reg`, whose value is still needed.
    pub fn evict(&mut self, reg: PReg) {
        let vreg = self.table[reg];
        if !self.revise_loops(vreg) && self.table.dirty.contains(reg) {
            let value = &mut self.values[vreg];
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
        self.values[vreg].lives_on(self.uses, self.block, &self.live_out)
    }

    #[inline]
    pub fn bank(&self, vreg: VReg) -> RegSet {
        self.machine.allocatable[self.values[vreg].class as usize]
    }

    pub fn new_stamp(&mut self) -> u32 {
        self.stamp += 1;
        self.stamp
    }
}
