//! Control-flow optimizations for Davit's SSA: [`Thread`], [`IfConvert`] and [`Merge`].
//!
//! ```
//! use davit_ir_core::{Opcode, Signature, Type::I32};
//! use davit_ir_ssa::Builder;
//!
//! let mut b = Builder::new("negate_unless", Signature::new([I32, I32], [I32]));
//! let (x, join) = (b.variable(I32), b.block());
//! b.set(x, b.param(0));
//! b.jump_if(b.param(1), join);
//! let negated = b.neg(b.param(0));
//! b.set(x, negated);
//! b.jump(join);
//! b.switch_to(join);
//! let result = b.get(x);
//! b.ret(&[result]);
//!
//! let body = b.finish()?;
//! davit_pass_branches::IfConvert::default().run(body);
//! davit_pass_branches::Merge::default().run(body);
//! assert_eq!(body.func().layout.len(), 1);
//! assert!(body.func().order.iter().any(|&inst| body.func()[inst].op == Opcode::Select));
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod if_convert;
mod merge;
mod thread;

pub use if_convert::IfConvert;
pub use merge::Merge;
pub use thread::Thread;
