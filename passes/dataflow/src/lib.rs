//! Whole-function analyses for Davit's SSA: [`Propagate`] for constants, and [`Sweep`] for dead code.
//!
//! Both are optimistic, so they see through cycles of phis where a single walk cannot.
//!
//! ```
//! use davit_ir_core::{Signature, Type::I32};
//! use davit_ir_ssa::Builder;
//!
//! // Squaring 1 any number of times gives 1.
//! let mut b = Builder::new("one", Signature::new([I32], [I32]));
//! let (x, one, head) = (b.variable(I32), b.iconst(I32, 1), b.block());
//! b.set(x, one);
//! b.jump(head);
//! b.switch_to(head);
//! let old = b.get(x);
//! let new = b.mul(old, old);
//! b.set(x, new);
//! b.jump_if(b.param(0), head);
//! b.ret(&[new]);
//!
//! let body = b.finish()?;
//! davit_pass_dataflow::Propagate::default().run(body);
//! assert!(body.func().phis(head).is_empty());
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod propagate;
mod sweep;

pub use propagate::Propagate;
pub use sweep::Sweep;
