//! Davit's SSA intermediate representation and its text form.
//!
//! A [`Function`] is an arena of 16-byte [`Node`]s, each named by its index, a [`Value`]. What an
//! [`Opcode`] takes and does is one row of a table, and what a pure one computes is [`eval`].
//! This crate knows no analysis and no machine; `davit-ir-ssa` builds and checks functions.
//!
//! ```
//! use davit_ir_core::{Node, Opcode, Type, Value, eval};
//!
//! let add = Node::binary(Opcode::Add, Type::I8, Value::from_u32(0), Value::from_u32(1));
//! assert_eq!(eval(&add, Type::I8, [200, 100, 0]), Ok([44, 0]));
//! ```
#![forbid(unsafe_code)]

mod barrier;
mod call;
mod condition;
mod declarations;
mod entities;
mod error;
mod eval;
mod exit;
mod function;
mod generator;
mod memory;
mod node;
mod opcode;
mod snapshot;
mod tagging;
pub mod text;
mod trap;
mod types;
mod vector;

pub use barrier::{BarrierTest, Base, RefCount, WriteBarrier};
pub use call::{CallEffects, CallFlags};
pub use condition::{FloatCond, IntCond};
pub use cranelift_entity::EntityRef;
pub use declarations::{CallConv, Data, Declarations, FuncDecl, Linkage, Reference, RootCell, Signature};
pub use entities::{Block, DataId, FuncId, RefId, SigId, Slot, SourcePos, SwitchId, Value};
pub use error::IrError;
pub use eval::eval;
pub use exit::{Datum, Deopt, ExitFrame, VirtualObject};
pub use function::{BlockData, Function, SlotData, Switch};
pub use generator::Status;
pub use memory::{Access, AliasClass, MemFlags};
pub use node::{Hint, Node};
pub use opcode::{Class, Effects, Opcode, Shape, Width};
pub use snapshot::{ExitId, Note, Reason, Resume};
pub use tagging::{FloatTag, IntTag, Tag};
pub use trap::TrapCode;
pub use types::Type;
pub use vector::{Lanes, VectorForm, eval_vector};
