//! Orders copies so that they act as if simultaneous.
//!
//! Emit any move whose destination no pending move reads. When none qualifies only cycles remain: one of
//! registers alone unwinds by swaps, and one with a slot in it parks a value in a spare slot.
//!
//! Requires: destinations are distinct, and slots are either equal or disjoint.

use davit_ir_lir::{Location, Move, PReg};

const NONE: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Cell {
    readers: u32,
    /// The pending move that writes here.
    writer: u32,
}

const IDLE: Cell = Cell { readers: 0, writer: NONE };

#[derive(Default)]
pub struct Sequencer {
    moves: Vec<Move>,
    /// By location; all idle between uses.
    cells: Vec<Cell>,
}

#[inline]
fn cell(location: Location) -> usize {
    match location {
        Location::Reg(reg) => reg.index(),
        Location::Constant(_) => PReg::COUNT,
        Location::Slot(offset) => PReg::COUNT + 1 + offset as usize / 4,
    }
}

impl Sequencer {
    #[inline]
    pub fn add(&mut self, copy: Move) {
        if copy.from != copy.to {
            self.moves.push(copy);
        }
    }

    /// Emits the added moves in a safe order. `spare` gives the offset of a 16-byte slot.
    #[inline]
    pub fn drain(&mut self, spare: impl FnMut() -> u32, mut emit: impl FnMut(Move)) {
        match self.moves[..] {
            [] => return,
            [only] => emit(only),
            _ => self.order(spare, emit),
        }
        self.moves.clear();
    }

    fn order(&mut self, mut spare: impl FnMut() -> u32, mut emit: impl FnMut(Move)) {
        let Self { moves, cells } = self;
        for (index, copy) in moves.iter().enumerate() {
            let (from, to) = (cell(copy.from), cell(copy.to));
            if cells.len() <= from.max(to) {
                cells.resize(from.max(to) + 1, IDLE);
            }
            cells[from].readers += 1;
            cells[to].writer = index as u32;
        }
        for copy in moves.iter() {
            let mut at = cell(copy.to);
            while cells[at].readers == 0 && cells[at].writer != NONE {
                let ready = moves[std::mem::replace(&mut cells[at].writer, NONE) as usize];
                emit(ready);
                at = cell(ready.from);
                cells[at].readers -= 1;
            }
        }
        for &first in moves.iter() {
            if cells[cell(first.to)].writer == NONE {
                continue;
            }
            let follow =
                |copy: &Move| (copy.from != first.to).then(|| moves[cells[cell(copy.from)].writer as usize]);
            let cycle = std::iter::successors(Some(first), follow);
            let by_swaps = cycle.clone().all(|copy| matches!(copy.to, Location::Reg(_)));
            let last = cycle.clone().last().unwrap_or(first);
            let parked = (!by_swaps).then(|| Location::Slot(spare()));
            parked.iter().for_each(|&to| emit(Move { to, ..last }));
            cycle.filter(|copy| copy.to != last.to).for_each(|copy| emit(Move { swap: by_swaps, ..copy }));
            parked.iter().for_each(|&from| emit(Move { from, ..last }));

            let mut at = cell(first.to);
            while cells[at].writer != NONE {
                at = cell(moves[std::mem::replace(&mut cells[at], IDLE).writer as usize].from);
            }
        }
    }
}
