//! Finds the moves that turn the table at the end of a block into the one that its successor starts with.

use crate::liveness::Liveness;
use crate::parallel::Sequencer;
use crate::table::Table;
use crate::value::{Value, Values};
use crate::walk::{Record, edge_frequency};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// The tables at both ends of an edge, and the registers in which the second has phis.
struct Ends<'a> {
    source: &'a Table,
    target: &'a Table,
    phis: RegSet,
}

#[derive(Default)]
pub struct Edges {
    /// Unordered, with slots named by their values. The flag marks a store that is only proposed.
    moves: Vec<(Move, bool)>,
    /// The edges that have any, each with where they end.
    ends: Vec<(Edge, u32)>,
}

impl Edges {
    /// Lists every edge's moves, and adds the cost of proposed stores to their values.
    pub fn collect(&mut self, func: &Function, live: &mut Liveness, record: &Record) {
        self.moves.clear();
        self.ends.clear();
        let mut values = std::mem::take(&mut live.values);
        let mut slice = Values(values.values_mut().into_slice());
        for (edge, data) in func.edges.iter() {
            let (first, boundary) = (self.moves.len(), &record.boundaries[data.to.index()]);
            if let Some(target) = record.tables.get(boundary.start as usize) {
                let ends = Ends { source: record.end_of(data.from), target, phis: boundary.phis };
                self.connect(func, live, &mut slice, edge, ends);
            }
            if self.moves.len() != first {
                self.ends.push((edge, self.moves.len() as u32));
            }
        }
        live.values = values;
    }

    #[inline]
    fn connect(
        &mut self,
        func: &Function,
        live: &Liveness,
        values: &mut Values,
        edge: Edge,
        Ends { source, target, phis }: Ends,
    ) {
        let data = func.edges[edge];
        let block = &func.blocks[data.to];
        // The source registers whose values may stay dirty, and those whose values must be stored.
        let (mut excused, mut stored) = (RegSet::EMPTY, RegSet::EMPTY);
        for reg in (target.occupied - phis).iter() {
            let from = self.fetch(values, source, target[reg], Some(reg), Location::Reg(reg));
            excused |= if target.dirty.contains(reg) { from } else { RegSet::EMPTY };
        }
        for (&arg, &phi) in func.phi_args[data.args as usize..].iter().zip(&func.phis[block.phis.range()]) {
            let Value { def_reg, weight, family, .. } = values[phi];
            if let Some(reg) = def_reg {
                self.fetch(values, source, arg, def_reg, Location::Reg(reg));
            }
            if weight == 0.0 || def_reg.is_some_and(|reg| target.dirty.contains(reg)) {
                continue;
            }
            if values[arg].family == family {
                stored |= source.find(arg).map_or(RegSet::EMPTY, RegSet::from);
            } else {
                self.fetch(values, source, arg, None, values[phi].memory(phi));
            }
        }
        for reg in ((source.dirty - excused) | (source.dirty & stored)).iter() {
            let value = &mut values[source[reg]];
            if stored.contains(reg) || live.live_in(data.to.as_u32(), block.insts.start).contains(value) {
                self.moves.push((value.copy(Location::Reg(reg), value.memory(source[reg])), true));
                value.store_cost += edge_frequency(func, edge);
                value.spilled = true;
            }
        }
    }

    /// Brings `vreg` to `to`, which is the register `reg` if it is one, and gives the register that it was in.
    #[inline(always)]
    fn fetch(
        &mut self,
        values: &mut Values,
        source: &Table,
        vreg: VReg,
        reg: Option<PReg>,
        to: Location,
    ) -> RegSet {
        if let Some(reg) = reg.filter(|&reg| source.holds(reg, vreg)) {
            return reg.into();
        }
        let (value, from) = (&mut values[vreg], source.find(vreg));
        value.spilled |= from.is_none() && !value.constant;
        self.moves.push((value.copy(from.map_or(value.memory(vreg), Location::Reg), to), false));
        from.map_or(RegSet::EMPTY, RegSet::from)
    }

    /// Writes the moves into `allocation`, whose slots are assigned.
    pub fn order(
        &self,
        func: &Function,
        live: &Liveness,
        sequencer: &mut Sequencer,
        allocation: &mut Allocation,
    ) {
        let Allocation { edge_moves, edges, slots, spill_bytes, .. } = allocation;
        edge_moves.clear();
        crate::refill(edges, func.edges.len(), Span::default());
        let (mut start, mut spare) = (0, None);
        let mut reserve = || {
            let offset = spill_bytes.next_multiple_of(16);
            *spill_bytes = offset + 16;
            offset
        };
        for &(edge, end) in &self.ends {
            for &(copy, proposed) in &self.moves[start..end as usize] {
                if !(proposed && crate::slots::is_needless(live, copy)) {
                    sequencer.add(crate::slots::locate(slots, copy));
                }
            }
            let first = edge_moves.len();
            sequencer.drain(|| *spare.get_or_insert_with(&mut reserve), |copy| edge_moves.push(copy));
            edges[edge.index()] = Span::new(first..edge_moves.len());
            start = end as usize;
        }
    }
}
