//! Loop optimizations for Davit's SSA: [`Rotate`], [`Hoist`], [`Induction`] and [`Unroll`].
//!
//! Each returns at once from a function without loops, and looks at every block a fixed number of times
//! however deeply loops nest.
//!
//! ```
//! use davit_ir_core::{Signature, Type::I64};
//! use davit_ir_ssa::Builder;
//!
//! // Takes x * x away from n until nothing is left.
//! let mut b = Builder::new("drain", Signature::new([I64, I64], []));
//! let (n, head) = (b.variable(I64), b.block());
//! b.set(n, b.param(0));
//! b.jump(head);
//! b.switch_to(head);
//! let (old, square) = (b.get(n), b.mul(b.param(1), b.param(1)));
//! let left = b.sub(old, square);
//! b.set(n, left);
//! b.jump_if(left, head);
//! b.ret(&[]);
//!
//! let body = b.finish()?;
//! davit_pass_loops::Hoist::default().run(body);
//! assert!(!body.func().insts(head).contains(&square));
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod hoist;
mod induction;
mod pressure;
mod rotate;
mod unroll;

pub use hoist::Hoist;
pub use induction::Induction;
pub use rotate::Rotate;
pub use unroll::Unroll;
