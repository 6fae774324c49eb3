//! What a register allocator adds to a function, besides the places that it writes into operands.

use crate::{Edge, Inst, PReg, RegClass, RegSet, Span, VReg};
use cranelift_entity::EntityRef;

/// Where a move reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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

/// What is live during an instruction that is a [safepoint](crate::Traits::SAFEPOINT) or
/// [saves registers](crate::Traits::SAVES): the values that outlast it or that it keeps, not its definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Safepoint {
    /// The instruction.
    pub inst: Inst,
    /// The registers that hold any of them.
    pub live: RegSet,
    /// The registers that hold traced ones.
    pub traced: RegSet,
    /// Its part of [`Allocation::traced_slots`]: every slot from which a traced one may be read again.
    pub slots: Span,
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
    /// By virtual register, unless none is spilled: whether its slot holds it for all its life.
    pub always_stored: Vec<bool>,
    /// The size of the spill area. Each slot is aligned to its size.
    pub spill_bytes: u32,
    /// Every register that a definition or move writes.
    pub written: RegSet,
    /// In order. A safepoint that does not save registers is left out if nothing traced is live.
    pub safepoints: Vec<Safepoint>,
    /// The offsets of slots, for the safepoints.
    pub traced_slots: Vec<u32>,
}

impl Allocation {
    /// The moves on `edge`, in order.
    #[inline]
    pub fn on_edge(&self, edge: Edge) -> &[Move] {
        &self.edge_moves[self.edges[edge.index()].range()]
    }

    /// What is live during `inst`, if that is recorded.
    pub fn safepoint(&self, inst: Inst) -> Option<&Safepoint> {
        self.safepoints
            .binary_search_by_key(&inst, |safepoint| safepoint.inst)
            .ok()
            .map(|index| &self.safepoints[index])
    }

    /// Whether the slot of `vreg` holds it from just after its definition on.
    #[inline]
    pub fn is_always_stored(&self, vreg: VReg) -> bool {
        self.always_stored.get(vreg.index()) == Some(&true)
    }

    /// The offset of the slot of a spilled `vreg`.
    #[inline]
    pub fn slot(&self, vreg: VReg) -> u32 {
        self.slots[vreg.index()]
    }
}
