//! What a register allocator adds to a function, besides the places that it writes into operands.

use crate::{Edge, Inst, PReg, RegClass, RegSet, Span, VReg};
use cranelift_entity::EntityRef;

/// Where a move reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// A register.
    Reg(PReg),
    /// The spill area, at this offset in bytes.
    Slot(u32),
    /// The value of this constant register. Never a destination.
    Constant(VReg),
}

/// A copy that the allocator inserts. It changes no condition flags that are still to be read, and no
/// allocatable register but its destination; from a slot or constant to a slot, the target finds a way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Move {
    /// The source.
    pub from: Location,
    /// The destination.
    pub to: Location,
    /// The class of the value.
    pub class: RegClass,
    /// The size of the value.
    pub bytes: u8,
    /// The two, which are registers, exchange all their contents instead.
    pub swap: bool,
}

/// The moves and spill slots of an allocated function.
#[derive(Clone, Debug, Default)]
pub struct Allocation {
    /// Moves in the order of their execution, each with the instruction that it precedes.
    pub moves: Vec<(Inst, Move)>,
    /// The moves on edges, which run after the terminator. Phis have no other effect.
    pub edge_moves: Vec<Move>,
    /// Each edge's part of `edge_moves`.
    pub edges: Vec<Span>,
    /// The offset of each virtual register's slot; meaningless for one that is never spilled.
    pub slots: Vec<u32>,
    /// The size of the spill area. Each slot is aligned to its size.
    pub spill_bytes: u32,
    /// Every register that a definition or move writes.
    pub written: RegSet,
}

impl Allocation {
    /// The moves on `edge`, in order.
    #[inline]
    pub fn on_edge(&self, edge: Edge) -> &[Move] {
        &self.edge_moves[self.edges[edge.index()].range()]
    }

    /// The offset of the slot of a spilled `vreg`.
    #[inline]
    pub fn slot(&self, vreg: VReg) -> u32 {
        self.slots[vreg.index()]
    }
}
