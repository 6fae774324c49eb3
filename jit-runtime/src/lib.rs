//! Davit, an optimizing x86-64 JIT back end: build a function, compile it, call it.
//!
//! A [`Jit`] compiles one function from a [`Builder`], or all the functions of a [`Source`] in
//! parallel. It hands out [`Func`] handles that keep their code alive, and a call gives either results
//! or a [`Trap`]. For a managed language there are [`ExitHandler`], [`Assumption`], [`Replaceable`] and
//! [`Jit::stop_the_world`]. This crate only drives the others, and re-exports what a client needs of them.
//!
//! ```
//! use davit_jit_runtime::{Builder, Jit, Signature, TrapCode, Type::I32};
//!
//! let mut b = Builder::new("divide", Signature::new([I32, I32], [I32]));
//! let quotient = b.sdiv(b.param(0), b.param(1));
//! b.ret(&[quotient]);
//!
//! let func = Jit::new()?.compile(&mut b)?;
//! // SAFETY: the function touches no memory.
//! let divide = unsafe { func.typed::<(i32, i32), i32>()? };
//! assert_eq!(divide.call((42, 6))?, 7);
//! assert_eq!(divide.call((1, 0)).unwrap_err().code(), Some(TrapCode::DIVISION_BY_ZERO));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod background;
mod collection;
mod continuations;
mod draft;
mod engine;
mod error;
mod exits;
mod handles;
mod host;
mod imports;
mod inline_cache;
mod link;
mod machine_ir;
mod options;
mod parallel;
mod pipeline;
mod relink;
mod replaceable;
mod sources;
mod stress;
mod stubs;
mod timing;
mod typed;
mod unit;
mod worker;

pub use background::Pending;
pub use continuations::{Continuation, ContinuationDraft};
pub use draft::Draft;
pub use engine::Jit;
pub use error::Error;
pub use exits::{Exit, ExitHandler, ExitSite};
pub use handles::{Func, Module};
pub use host::HostCall;
pub use imports::{ImportKey, Imports};
pub use inline_cache::InlineCache;
pub use options::{Observer, OnAbandoned, OptLevel, Options, Stage, Threads};
pub use pipeline::*;
pub use replaceable::{CallCache, Replaceable};
pub use sources::FunctionList;
pub use stress::{Collect, Stress};
pub use typed::{Scalar, Scalars, TypedFunc};

pub use davit_codegen_x64::bridge::{Resumed, ResumedFrame, ResumedObject};
pub use davit_codegen_x64::{self as codegen, Convention, Cpu, Target, c_abi, registers};
pub use davit_frames::{
    Backtrace, Cause, ExitState, Frame, Installed, Listener, LiveFrame, LiveObject, LiveValue, Mutator,
    Receipt, RootsError, Stopped, Trap,
};
pub use davit_heap::{Assumption, HeapError};
pub use davit_ir_core::{
    self as ir, Access, AliasClass, BarrierTest, Base, Block, CallConv, CallEffects, CallFlags, DataId,
    Declarations, EntityRef, ExitId, FloatCond, FloatTag, FuncId, Hint, IntCond, IntTag, IrError, Linkage,
    MemFlags, Note, Opcode, Reason, RefCount, RefId, Resume, RootCell, SigId, Signature, SourcePos, Tag,
    TrapCode, Type, Value, WriteBarrier,
};
pub use davit_ir_lir as lir;
pub use davit_ir_ssa::{self as ssa, Body, Builder, Pass, Source, SourceError, Variable};
pub use davit_pass_stress::Countdown;
pub use rayon;

/// Runs the manual's examples.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../../README.md")]
    struct Readme;
    #[doc = include_str!("../../docs/embedding.md")]
    struct Embedding;
    #[doc = include_str!("../../docs/deoptimization.md")]
    struct Deoptimization;
    #[doc = include_str!("../../docs/invalidation.md")]
    struct Invalidation;
    #[doc = include_str!("../../docs/collection.md")]
    struct Collection;
    #[doc = include_str!("../../docs/instructions.md")]
    struct Instructions;
    #[doc = include_str!("../../docs/passes.md")]
    struct Passes;
    #[doc = include_str!("../../docs/c-interop.md")]
    struct CInterop;
}
