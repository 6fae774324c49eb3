//! Passes that make the rare paths of a managed runtime common, to test it and Davit.
//!
//! They belong after all others, so that what is put under stress is the code as it was optimized.
//! [`FailGuards`] makes guards fail that would have passed, and [`HookCalls`] calls the client before calls.
//!
//! ```
//! use davit_ir_core::{Opcode, Reason, Resume, Signature, Type::I32};
//! use davit_ir_ssa::Builder;
//! use davit_pass_stress::{Countdown, FailGuards};
//!
//! let mut b = Builder::new("check", Signature::new([I32], []));
//! let snapshot = b.snapshot(Resume::default(), &[]);
//! b.guard(b.param(0), snapshot, Reason(0));
//! b.ret(&[]);
//!
//! // The third guard to run will fail.
//! let countdown = Countdown::once(3);
//! let body = b.finish()?;
//! FailGuards(countdown.clone()).apply(body);
//! body.commit();
//! let func = body.func();
//! assert_eq!(func.order.iter().filter(|&&inst| func[inst].op == Opcode::Guard).count(), 2);
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod countdown;
mod guards;
mod hooks;

pub use countdown::Countdown;
pub use guards::FailGuards;
pub use hooks::HookCalls;
