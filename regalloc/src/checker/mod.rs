//! Judges an allocation by the documented meaning of the machine IR, knowing nothing of the allocator.
//!
//! Three steps, each of which may rely on those before it:
//!
//! 1. `shape`: the allocator has changed nothing but what it may, and its moves are well formed.
//! 2. `constraints`: each instruction, taken alone, has its operands where their roles allow.
//! 3. `values`: on every path, each use finds its value in its place. It has `safepoints` judge what is
//!    reported where a collector may run, or registers are saved.

mod constraints;
mod safepoints;
mod shape;
#[cfg(test)]
mod tests;
mod timeline;
mod values;

use davit_ir_lir::{Allocation, Block, Edge, Function, Inst, Location, Machine, PReg, VReg};
use std::fmt;

/// Checks that `after` and `allocation` compute what `before` does on `machine`.
///
/// `before` is the well-formed function that the allocator was given, and `after` is what it made of it.
pub fn check(
    machine: &Machine,
    before: &Function,
    after: &Function,
    allocation: &Allocation,
) -> Result<(), CheckError> {
    shape::check(before, after, allocation)?;
    constraints::check(machine, after, allocation)?;
    values::check(after, allocation)
}

/// The first fault that [`check`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{site}: {fault}")]
pub struct CheckError {
    /// Where it shows.
    pub site: Site,
    /// What is wrong.
    pub fault: Fault,
}

/// A part of an allocated function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    /// All of it.
    Function,
    /// An instruction's operand, by its index in [`Function::operands`].
    Operand(Block, Inst, usize),
    /// What is reported of an instruction in [`Allocation::safepoints`].
    Safepoint(Block, Inst),
    /// One of the moves that precede an instruction.
    MoveBefore(Block, Inst),
    /// One of the moves on an edge, which leads from the first block to the second.
    MoveOn(Edge, Block, Block),
}

impl Site {
    fn move_on(func: &Function, edge: Edge) -> Self {
        Self::MoveOn(edge, func.edges[edge].from, func.edges[edge].to)
    }

    fn fails<T>(self, fault: Fault) -> Result<T, CheckError> {
        Err(CheckError { site: self, fault })
    }

    fn require(self, holds: bool, fault: Fault) -> Result<(), CheckError> {
        if holds { Ok(()) } else { self.fails(fault) }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function => f.write_str("the function"),
            Self::Operand(block, inst, index) => write!(f, "{block}, {inst}, operand {index}"),
            Self::Safepoint(block, inst) => write!(f, "{block}, the safepoint {inst}"),
            Self::MoveBefore(block, inst) => write!(f, "{block}, a move before {inst}"),
            Self::MoveOn(edge, from, to) => write!(f, "a move on {edge} from {from} to {to}"),
        }
    }
}

/// What is wrong with an allocation. Registers are given by number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The allocator has changed the program.
    #[error("differs from what the allocator was given")]
    Changed,
    /// The tables of moves do not fit the function.
    #[error("the moves are out of order, or belong to no instruction or edge")]
    StrayMoves,
    /// A move that no target can carry out.
    #[error("has an impossible size, source or destination")]
    BadMove,
    /// A move stands between the members of a bundle.
    #[error("splits a bundle")]
    InBundle,
    /// An operand has no place.
    #[error("has no place")]
    Unassigned,
    /// A register is reserved or of the other class.
    #[error("register {} is not an allocatable one of the value's class", .0.0)]
    NotAllocatable(PReg),
    /// A fixed operand is elsewhere.
    #[error("is not in register {}, to which it is fixed", .0.0)]
    NotFixed(PReg),
    /// An operand that needs a register has none.
    #[error("must be in a register")]
    NotInRegister,
    /// An operand is read from memory by an operation that is wider than its value.
    #[error("is in memory, which holds fewer bytes than the instruction reads")]
    TooNarrow,
    /// A value that is not constant is treated as one.
    #[error("{0} is not a constant")]
    NotConstant(VReg),
    /// A tied definition is apart from its use.
    #[error("is not in the register of its tied use")]
    NotTied,
    /// A definition takes the register of the operand at this index, and may not.
    #[error("may not share its register with operand {0}")]
    Shared(usize),
    /// An early definition or late use is in a register that its instruction destroys.
    #[error("register {} is clobbered while the operand needs it", .0.0)]
    InClobbered(PReg),
    /// [`Allocation::written`] lacks a register.
    #[error("writes register {}, which is not recorded as written", .0.0)]
    NotRecorded(PReg),
    /// A slot is missing, misaligned or outside the spill area.
    #[error("the slot is missing, misaligned or outside the spill area")]
    BadSlot,
    /// [`Allocation::safepoints`] does not fit the function.
    #[error("the reports are out of order, or belong to no safepoint")]
    StrayReport,
    /// A collector would move one reference twice.
    #[error("reports {} twice", describe(*.0))]
    ReportedTwice(Location),
    /// A collector would be shown a word that is stale, or no reference at all.
    #[error("reports {}, which holds no valid reference on some path", describe(*.0))]
    NoReference(Location),
    /// Restoring the live registers would overwrite a result.
    #[error("reports register {} as live, but defines it", .0.0)]
    ResultRestored(PReg),
    /// On some path, a use does not find its value.
    #[error("needs {value} in {}, but {loss}", describe(*.location))]
    Lost {
        /// The value, or the argument that a phi takes it from on that path.
        value: VReg,
        /// Where it has to be at the point of loss, in order to reach the use.
        location: Location,
        /// What happens there.
        loss: Loss,
    },
}

/// Why a value is not where it has to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Loss {
    /// There is a path from the entry on which nothing writes the location.
    #[error("nothing puts it there on some path from the entry")]
    NeverWritten,
    /// A definition, clobber, constant or overlapping store replaces it.
    #[error("it is overwritten by {0}")]
    Overwritten(Site),
    /// A move keeps too few of its bytes.
    #[error("it is cut short by {0}")]
    Truncated(Site),
    /// It is needed after an operand that is flagged `KILL` or `DEAD`.
    #[error("it is flagged as ending at {0}")]
    Ended(Site),
    /// It is traced, and a collector would not update that place.
    #[error("that place is not reported at {0}")]
    Stale(Site),
    /// It is not traced, and a collector would update that place.
    #[error("it is reported as a reference at {0}")]
    Mistaken(Site),
    /// An instruction that saves the live registers would not save that one.
    #[error("that register is not reported as live at {0}")]
    NotSaved(Site),
}

fn describe(location: Location) -> String {
    match location {
        Location::Reg(reg) => format!("register {}", reg.0),
        Location::Slot(offset) => format!("spill+{offset}"),
        Location::Constant(vreg) => format!("the constant {vreg}"),
    }
}

/// Every instruction, in order, with its block.
fn instructions(func: &Function) -> impl Iterator<Item = (Block, Inst)> {
    func.blocks.keys().flat_map(|block| func.insts_of(block).map(move |inst| (block, inst)))
}
