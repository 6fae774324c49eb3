//! Davit's machine IR, for any instruction set.
//!
//! A [`Function`] is a list of 16-byte [`Inst`]s over one flat pool of 8-byte [`Operand`]s. A target
//! describes each of its opcodes by a [`Descriptor`] row, from which operands take their [`Role`], and
//! its registers by a [`Machine`]. Each virtual register has one definition. This crate knows no opcode.
//!
//! ```
//! use davit_ir_lir::*;
//!
//! static OPCODES: [Descriptor; 2] = [
//!     Descriptor::new("one", &[Role::DEF]),
//!     Descriptor::new("double", &[Role::DEF.tied(), Role::USE.tied()]),
//! ];
//! let mut func = Function::new(&OPCODES);
//! let (a, b) = (func.vreg(RegClass::Int, 8), func.vreg(RegClass::Int, 8));
//! func.build(0, 8).reg(a).finish();
//! let double = func.build(1, 8).reg(b).reg(a).finish();
//! assert!(func.operands(double)[0].has(RegFlags::TIED));
//! ```
#![forbid(unsafe_code)]

mod allocation;
mod analyses;
mod builder;
mod bundle;
mod descriptor;
mod edit;
mod function;
mod marking;
mod notes;
mod operand;
mod pass;
mod query;
mod registers;
mod rules;
pub mod text;
mod variables;
mod verify;

pub use allocation::{Allocation, Location, Move, Safepoint};
pub use analyses::{Chains, Def, Dominators, Use};
pub use builder::InstBuilder;
pub use bundle::Fused;
pub use davit_ir_core::{AliasClass, CallConv, Signature, SlotData, Type};
pub use descriptor::{Descriptor, FlagsEffect, Role, Traits};
pub use edit::{Analyses, At, Editor};
pub use function::{Block, BlockData, Edge, EdgeData, Function, Inst, InstData, JumpTable, Span, VRegData};
pub use notes::{Access, AccessFlags, Marks, Notes};
pub use operand::{Address, Operand, OperandKind, Place, RegFlags};
pub use pass::Pass;
pub use query::Defs;
pub use registers::{Machine, PReg, RegClass, RegSet, VReg};
pub use rules::{Accepts, Condition, MemoryEffect, Rules};
pub use text::Listing;
pub use variables::{Home, Point, TooManyVariables, VariableRange, locate_variables};
pub use verify::{Site, VerifyError, verify, verify_allocated};
