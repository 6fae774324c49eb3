//! Finds the moves that turn the table at the end of a block into the one that its successor starts with.

use crate::liveness::Liveness;
use crate::parallel::Sequencer;
use crate::table::Table;
use crate::value::{Value, Values};
use crate::walk::Record;
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

/// The tables at both ends of an edge, and the registers in which the second has phis.
struct Ends<'a> {
    source: &'a Table,
    target: &'a Table,
    phis: RegSet,
    arg_regs: &'a [RegSet],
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
                let ends = Ends {
                    source: record.end_of(data.from),
                    target,
                    phis: boundary.phis,
                    arg_regs: &record.arg_regs[data.args as usize..],
                };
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
        Ends { source, target, phis, arg_regs }: Ends,
    ) {
        let data = func.edges[edge];
        let block = &func.blocks[data.to];
        // The source registers whose values may stay dirty, and those whose values must be stored.
        let (mut excused, mut stored) = (RegSet::EMPTY, RegSet::EMPTY);
        let passing = target.occupied - phis;
        let same: RegSet = RegSet(
            (passing & source.occupied)
                .iter()
                .fold(0, |same, reg| same | u32::from(source[reg] == target[reg]) << reg.index()),
        );
        excused |= same & target.dirty;
        for reg in (passing - same).iter() {
            let from = source.find(target[reg]).map_or(RegSet::EMPTY, RegSet::from);
            self.fetch(values, target[reg], from, Location::Reg(reg));
            excused |= if target.dirty.contains(reg) { from } else { RegSet::EMPTY };
        }
        for ((&arg, &from), &phi) in
            func.phi_args[data.args as usize..].iter().zip(arg_regs).zip(&func.phis[block.phis.range()])
        {
            let Value { def_reg, weight, family, .. } = values[phi];
            if let Some(reg) = def_reg.filter(|&reg| !from.contains(reg)) {
                self.fetch(values, arg, from, Location::Reg(reg));
            }
            if weight == 0.0 || def_reg.is_some_and(|reg| target.dirty.contains(reg)) {
                continue;
            }
            if values[arg].family == family {
                stored |= from;
            } else {
                self.fetch(values, arg, from, values[phi].memory(phi));
            }
        }
        for reg in ((source.dirty - excused) | (source.dirty & stored)).iter() {
            let value = &mut values[source[reg]];
            if stored.contains(reg) || live.live_in(data.to.as_u32(), block.insts.start).contains(value) {
                self.moves.push((value.copy(Location::Reg(reg), value.memory(source[reg])), true));
                value.store_cost += data.frequency;
                value.spilled = true;
            }
        }
    }

    /// Brings `vreg` from its register, or from memory if it has none, to `to`.
    #[inline(always)]
    fn fetch(&mut self, values: &mut Values, vreg: VReg, from: RegSet, to: Location) {
        let value = &mut values[vreg];
        value.spilled |= from.is_empty() && !value.constant;
        self.moves.push((value.copy(from.first().map_or(value.memory(vreg), Location::Reg), to), false));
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
