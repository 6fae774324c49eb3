//! Entering and leaving Davit's compiled code: traps, host calls and frame walking.
//!
//! Code is described to the walker by a [`Registration`], and run by [`enter`]. A fault at one of its
//! trap sites, or an overflow of the stack, then comes back as a [`Trap`] with a [`Backtrace`]; any
//! other signal goes to the handler that was there before. Code calls Rust through a [`HostFunction`].
//! This crate does not know how the code was compiled.
//!
//! ```
//! use davit_codegen_x64::{FrameTable, Site};
//! use davit_frames::{FunctionInfo, Registration, enter};
//! use davit_heap::{Heap, Piece};
//! use davit_ir_core::{FuncId, SourcePos, TrapCode};
//!
//! let ud2 = [0x0f, 0x0b];
//! let (code, _) = Heap::default().install([Piece { bytes: &ud2, align: 16, fixups: [] }])?;
//! let site = Site { offset: 0, position: SourcePos(7), trap: Some(TrapCode::UNREACHABLE) };
//! let frames = FrameTable { sites: vec![site], ..FrameTable::default() };
//! let (id, name) = (FuncId::from_u32(0), "stop".into());
//! let info = FunctionInfo { offset: 0, len: 2, id, name, visible: true, frames };
//!
//! // SAFETY: the table describes the code, which uses neither argument and outlives the registration.
//! let trap = unsafe {
//!     let _registration = Registration::new(code.address(), [info].into());
//!     enter(code.address(), 0, std::ptr::null_mut()).unwrap_err()
//! };
//! assert_eq!(format!("{trap:#}"), "trap: unreachable\n   0: stop at 7");
//! # Ok::<(), davit_heap::HeapError>(())
//! ```

mod activation;
mod gates;
mod host;
mod registry;
mod signals;
mod thread;
mod trap;
mod walk;

pub use activation::enter;
pub use host::HostFunction;
pub use registry::{FunctionInfo, Registration};
pub use trap::{Backtrace, Cause, Frame, Trap};
