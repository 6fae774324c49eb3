//! Inlining for Davit's SSA.
//!
//! A direct call of a local function is replaced by that function's body if
//! [`Source::size_hint`] says that it is small, and more so the more often the call is expected to run.
//! Callees are built afresh from the source for each caller, so the result never depends on what a
//! thread has compiled before. Calls in an inlined body stay calls; run the pass again to go deeper.
//!
//! Inlined instructions take the call's source position, so a backtrace lacks the callee's frame and is
//! otherwise unchanged. The callee's snapshots get the call's `during_call` snapshot as their outermost
//! caller.
//!
//! ```
//! use davit_ir_core::{Opcode, text};
//! use davit_ir_ssa::{Builder, Pass};
//!
//! let source = text::parse("func idle() {\n ret\n}\nfunc main() {\n call idle()\n ret\n}")?;
//! let mut builder = Builder::default();
//! builder.adopt(&source.functions[1]);
//! let body = builder.finish()?;
//! davit_pass_inline::Inline::default().run(body, &source);
//! assert!(body.func().order.iter().all(|&inst| body.func()[inst].op != Opcode::Call));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`Source::size_hint`]: davit_ir_ssa::Source::size_hint
#![forbid(unsafe_code)]

mod addresses;
mod choose;
mod splice;

pub use choose::Inline;
