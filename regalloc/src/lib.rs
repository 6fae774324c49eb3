//! Davit's register allocator and its symbolic checker.
//!
//! The allocator builds no interference graph and never backtracks. A backward walk collects each value's
//! uses and liveness (`liveness`), and phis are grouped with their arguments to share slots (`families`).
//! One forward walk then keeps a table of what each register holds: it evicts the value whose next use is
//! farthest (`choice`), meets each instruction's constraints (`plain`, `constrained`), adopts the hottest
//! predecessor's table at a merge (`merge`), and chooses residents by weighted uses at a loop (`residents`).
//! Last, each spilled value is stored where that costs least (`slots`), and edges get their moves (`edges`).
//! Only an instruction that wants nearly every register can make the walk start over (`crowded`).
//! Bundles and narrowed classes are turned into plain operands first (`projection`).
//! It sees operands and blocks, never an opcode's meaning.
//!
//! ```
//! use davit_ir_lir::*;
//! use davit_regalloc::{Allocator, checker};
//!
//! static OPCODES: [Descriptor; 2] = [
//!     Descriptor::new("input", &[Role::DEF.fixed(PReg(0))]),
//!     Descriptor::new("return", &[Role::USE.fixed(PReg(1))]).with(Traits::ENDS),
//! ];
//! let allocatable = [RegSet::of(&[PReg(0), PReg(1)]), RegSet::EMPTY];
//! let machine = Machine { names: &["a", "b"], allocatable, callee_saved: RegSet::EMPTY };
//! let mut func = Function::new(&OPCODES);
//! let x = func.vreg(RegClass::Int, 8);
//! func.build(0, 8).reg(x).finish();
//! func.build(1, 8).reg(x).finish();
//! func.blocks.push(BlockData { insts: Span::new(0..2), frequency: 1.0, ..Default::default() });
//!
//! let (before, mut allocation) = (func.clone(), Allocation::default());
//! Allocator::default().run(&machine, &mut func, &mut allocation)?;
//! assert_eq!(allocation.moves.len(), 1);
//! checker::check(&machine, &before, &func, &allocation)?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

pub mod checker;
mod choice;
mod constrained;
mod crowded;
mod edges;
mod families;

mod liveness;
mod merge;
mod parallel;
mod plain;
mod projection;
mod residents;
mod safepoints;
mod slots;
mod table;
mod value;
mod walk;

use davit_ir_lir::{Allocation, Function, Inst, Machine};

/// Why a function cannot be allocated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AllocError {
    /// This instruction asks for more registers than the machine has.
    #[error("no registers can satisfy the operands of instruction {0}")]
    Operands(Inst),
    /// Up to this safepoint, there are more references to report than the limit.
    #[error("the stack maps of all safepoints have over {} references", safepoints::MOST_ROOTS)]
    Roots(Inst),
}

impl AllocError {
    /// The instruction at fault.
    pub fn inst(&self) -> Inst {
        let (Self::Operands(inst) | Self::Roots(inst)) = self;
        *inst
    }
}

/// The allocator's buffers, which are reused from one function to the next.
#[derive(Default)]
pub struct Allocator {
    liveness: liveness::Liveness,
    families: families::Families,
    record: walk::Record,
    edges: edges::Edges,
    slots: slots::Slots,
}

impl Allocator {
    /// Writes a place into each virtual operand of `func`, and the moves and slots into `allocation`.
    /// The function must be one that the [verifier](davit_ir_lir::verify) accepts.
    pub fn run(
        &mut self,
        machine: &Machine,
        func: &mut Function,
        allocation: &mut Allocation,
    ) -> Result<(), AllocError> {
        if !func.is_plain() {
            return projection::run(self, machine, func, allocation);
        }
        let Self { liveness, families, record, edges, slots } = self;
        let mut crowded = crowded::Crowded::default();
        allocation.written = loop {
            liveness.compute(func);
            families.gather(func, liveness);
            match walk::run(machine, func, liveness, record) {
                Ok(written) => break written,
                Err(insts) => crowded.relieve(machine, func, &insts)?,
            }
        };
        if let Some(inst) = record.safepoints.excess {
            return Err(AllocError::Roots(inst));
        }
        crowded.restore(func);
        edges.collect(func, liveness, record);
        slots.assign(func, liveness, record, allocation);
        edges.order(func, liveness, &mut record.sequencer, allocation);
        safepoints::report(liveness, record, allocation);
        Ok(())
    }
}

/// Makes `buffer` hold `len` copies of `value`, reusing its memory.
fn refill<T: Clone>(buffer: &mut Vec<T>, len: usize, value: T) {
    buffer.clear();
    buffer.resize(len, value);
}
