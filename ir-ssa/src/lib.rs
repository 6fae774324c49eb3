//! Builder, analyses, verifier and pass interface for Davit's SSA.
//!
//! A [`Builder`] turns a front end's calls into a checked [`Body`]: a function with its [`Flow`]
//! (block order, dominators and loops), which a [`Pass`] edits. This crate knows no machine.
//!
//! ```
//! use davit_ir_core::{IntCond, Signature, Type::I64};
//! use davit_ir_ssa::Builder;
//!
//! // Adds up 1 to n. The builder places the phis for both variables.
//! let mut b = Builder::new("triangle", Signature::new([I64], [I64]));
//! let (i, sum) = (b.variable(I64), b.variable(I64));
//! let head = b.block();
//! b.jump(head);
//! b.switch_to(head);
//! let (old_i, old_sum, one) = (b.get(i), b.get(sum), b.iconst(I64, 1));
//! let new_i = b.add(old_i, one);
//! let new_sum = b.add(old_sum, new_i);
//! b.set(i, new_i);
//! b.set(sum, new_sum);
//! let more = b.icmp(IntCond::Slt, new_i, b.param(0));
//! b.jump_if(more, head);
//! b.ret(&[new_sum]);
//!
//! let body = b.finish()?;
//! assert_eq!(body.func().phis(head).len(), 2);
//! assert_eq!(body.flow().loop_depth(head), 1);
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod body;
mod builder;
mod cfg;
mod crossing;
mod flow;
pub mod fold;
mod frequency;
pub mod limits;
mod needed;
mod numbering;
mod pass;
mod pointers;
mod text_source;
mod typing;
mod verify;

pub use body::Body;
pub use builder::{Builder, Declare, Results, Variable};
pub use cfg::Cfg;
pub use crossing::live_across;
pub use flow::Flow;
pub use frequency::Frequencies;
pub use needed::needed;
pub use pass::{Pass, Source, SourceError};
pub use petgraph;
pub use pointers::derived_from;
pub use verify::verify;

/// Makes `buffer` hold `len` copies of `value`, reusing its memory.
#[inline]
pub fn refill<T: Clone>(buffer: &mut Vec<T>, len: usize, value: T) {
    buffer.clear();
    buffer.resize(len, value);
}
