//! Folding, value numbering, ranges and load forwarding for Davit's SSA, in one walk.
//!
//! Blocks are visited with dominators first. Each instruction is folded again now that its operands are
//! known across blocks, and gives way to an equal one that dominates it (`numbering`). A load takes the value
//! that an earlier access left at its address, if nothing between may write there (`memory`). A branch,
//! trap or guard is dropped if the tests that dominate it settle it (`facts`, `counters`).
//!
//! What a test establishes decides other tests, but never changes a comparison's value or removes a mask:
//! the processor may speculate past the test, and `select_guard` and masks are a client's defence there.
//!
//! ```
//! use davit_ir_core::{Signature, Type};
//! use davit_ir_ssa::Builder;
//!
//! let mut b = Builder::new("echo", Signature::new([Type::Ptr, Type::I32], [Type::I32]));
//! b.store(b.param(0), 8, b.param(1));
//! let loaded = b.load(Type::I32, b.param(0), 8);
//! b.ret(&[loaded]);
//! let body = b.finish()?;
//! davit_pass_simplify::Simplify::default().run(body);
//! assert_eq!(body.func().order.len(), 2); // the store and the return
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod bits;
mod counters;
mod facts;
mod memory;
mod numbering;
mod range;
mod walk;

pub use walk::Simplify;
