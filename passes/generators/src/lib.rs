//! Splits a generator into two ordinary functions, over a frame in the client's memory.
//!
//! *Start* runs up to the `initial_yield`. *Resume* switches on the frame's state, loads what is live at that
//! yield, and runs to the next. Neither needs anything of the code generator, and both can be optimized,
//! inlined and interpreted like any function. A [`Layout`] says what a suspended frame holds.
//!
//! ```
//! use davit_ir_core::text;
//! use davit_pass_generators::{FrameSpec, split};
//!
//! let module = text::parse("
//!     func twice(frame: ptr, x: i64, unused: i64) -> i64 {
//!         state = snapshot [0, 0]()
//!         _, _ = initial_yield frame, state
//!         _, _ = yield x, state
//!         ret x
//!     }")?;
//! let parts = split(&module.functions[0], &FrameSpec::default())?;
//! assert_eq!(parts.start.signature().to_string(), "(ptr, i64, i64) -> ptr");
//! assert_eq!(parts.resume.signature().to_string(), "(ptr, i64, i32) -> (i64, i32)");
//! assert_eq!(parts.layout.words(), 4); // The header, and `x`.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod layout;
mod plan;
mod rebuild;
mod spec;

use davit_ir_core::*;
use davit_ir_ssa::Builder;
pub use layout::{Layout, State, header};
pub use spec::FrameSpec;
use std::sync::Arc;

/// What a generator is split into. Both functions have its declarations, with additions.
#[derive(Clone, Debug)]
pub struct Split {
    /// Has the generator's id and parameters, and returns the holder of the suspended frame.
    pub start: Function,
    /// Takes the context, the holder, a value and whether that is an error, and gives a value and a [`Status`].
    pub resume: Function,
    /// An import that `start` calls with the address of the new frame, to fill in the rest of its [`header`].
    pub attach: FuncId,
    /// What the frame holds at each yield.
    pub layout: Layout,
}

/// Splits `generator`, whose frames are as `spec` says.
pub fn split(generator: &Function, spec: &FrameSpec) -> Result<Split, IrError> {
    let mut source = Builder::default();
    source.adopt(generator);
    let plan = plan::Plan::new(source.finish()?, spec)?;

    let (mut decls, own) = (Declarations::clone(&generator.decls), generator.signature());
    let holder = plan.func.ty(plan.holder);
    decls.functions[generator.id].sig =
        decls.signature(Signature { results: [holder][..].into(), ..own.clone() });
    let signature = FrameSpec::resume_signature(&own.params[..spec.context], holder, own.results[0]);
    let resume = decls.function(format!("{}.resume", generator.name()), signature.with_conv(own.conv));
    let attach = decls.import("attach_generator", Signature::new([Type::Ptr], []).with_conv(CallConv::C));
    let decls = Arc::new(decls);

    let mut builder = Builder::default();
    builder.begin(&decls, generator.id);
    let start = rebuild::start(&plan, &mut builder, attach)?;
    builder.begin(&decls, resume);
    let resume = rebuild::resume(&plan, &mut builder)?;
    Ok(Split { start, resume, attach, layout: plan.layout })
}
