//! Finds the moves that turn the table at the end of a block into the one that its successor starts with.

use crate::liveness::Liveness;
use crate::parallel::Sequencer;
use crate::walk::{Held, Record, edge_frequency};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

#[derive(Default)]
pub struct Edges {
    /// Unordered, with slots named by their values. The flag marks a store that is only proposed.
    moves: Vec<(Move, bool)>,
    /// Where each edge's moves end.
    ends: Vec<u32>,
}

impl Edges {
    /// Lists every edge's moves, and adds the cost of proposed stores to their values.
    pub fn collect(&mut self, func: &Function, live: &mut Liveness, record: &Record) {
        self.moves.clear();
        self.ends.clear();
        live.values.values_mut().for_each(|value| value.reg = None);
        for block in func.blocks.keys() {
            let mut source = None;
            for edge in func.succs(block) {
                if let Some(start) = record.boundaries[func.edges[edge].to.index()].start {
                    let dirty = *source
                        .get_or_insert_with(|| mark(live, record.held(record.boundaries[block.index()].end)));
                    self.connect(func, live, record, edge, start, dirty);
                }
                self.ends.push(self.moves.len() as u32);
            }
            if source.is_some() {
                record
                    .held(record.boundaries[block.index()].end)
                    .for_each(|held| live.values[held.vreg].reg = None);
            }
        }
    }

    /// `dirty` and the values' `reg` describe the end of the edge's source.
    fn connect(
        &mut self,
        func: &Function,
        live: &mut Liveness,
        record: &Record,
        edge: Edge,
        start: Span,
        dirty: RegSet,
    ) {
        let EdgeData { from, to, .. } = func.edges[edge];
        let position = func.blocks[to].insts.start;
        // The source registers whose values may stay dirty, and those whose values must be stored.
        let (mut excused, mut stored, mut dirty_phis) = (RegSet::EMPTY, RegSet::EMPTY, RegSet::EMPTY);
        for held in record.held(start) {
            let value = &live.values[held.vreg];
            if value.phi && value.block == to.as_u32() {
                dirty_phis |= if held.dirty { held.reg.into() } else { RegSet::EMPTY };
                continue;
            }
            self.fetch(live, held.vreg, Location::Reg(held.reg));
            if held.dirty {
                excused |= live.values[held.vreg].reg.map_or(RegSet::EMPTY, RegSet::from);
            }
        }
        for (&arg, &phi) in func.args(edge).iter().zip(func.phis(to)) {
            let value = live.values[phi];
            if let Some(reg) = value.def_reg {
                self.fetch(live, arg, Location::Reg(reg));
            }
            if value.weight == 0.0 || value.def_reg.is_some_and(|reg| dirty_phis.contains(reg)) {
                continue;
            }
            if live.values[arg].family == value.family {
                stored |= live.values[arg].reg.map_or(RegSet::EMPTY, RegSet::from);
            } else {
                self.fetch(live, arg, value.memory(phi));
            }
        }
        if ((dirty - excused) | (dirty & stored)).is_empty() {
            return;
        }
        for held in record.held(record.boundaries[from.index()].end).filter(|held| held.dirty) {
            let value = &live.values[held.vreg];
            if stored.contains(held.reg)
                || !excused.contains(held.reg) && live.is_live_in(value, to, position)
            {
                self.moves.push((value.copy(Location::Reg(held.reg), value.memory(held.vreg)), true));
                let value = &mut live.values[held.vreg];
                value.store_cost += edge_frequency(func, edge);
                value.spilled = true;
            }
        }
    }

    #[inline]
    fn fetch(&mut self, live: &mut Liveness, vreg: VReg, to: Location) {
        let value = &mut live.values[vreg];
        let from = value.reg.map_or(value.memory(vreg), Location::Reg);
        if from != to {
            value.spilled |= value.reg.is_none() && !value.constant;
            self.moves.push((value.copy(from, to), false));
        }
    }

    /// Writes the moves into `allocation`, whose slots are assigned.
    pub fn order(&self, live: &Liveness, sequencer: &mut Sequencer, allocation: &mut Allocation) {
        let Allocation { edge_moves, edges, slots, spill_bytes, .. } = allocation;
        edge_moves.clear();
        edges.clear();
        let (mut start, mut spare) = (0, None);
        let mut reserve = || {
            let offset = spill_bytes.next_multiple_of(16);
            *spill_bytes = offset + 16;
            offset
        };
        for &end in &self.ends {
            for &(copy, proposed) in &self.moves[start..end as usize] {
                if !(proposed && crate::slots::is_needless(live, copy)) {
                    sequencer.add(crate::slots::locate(slots, copy));
                }
            }
            let first = edge_moves.len();
            sequencer.drain(|| *spare.get_or_insert_with(&mut reserve), |copy| edge_moves.push(copy));
            edges.push(Span::new(first..edge_moves.len()));
            start = end as usize;
        }
    }
}

/// Writes a table into its values, and gives its dirty registers.
fn mark(live: &mut Liveness, table: impl Iterator<Item = Held>) -> RegSet {
    table
        .inspect(|held| live.values[held.vreg].reg = Some(held.reg))
        .filter(|held| held.dirty)
        .map(|held| held.reg)
        .collect()
}
