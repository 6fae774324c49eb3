//! Entering and leaving Davit's compiled code: traps, host calls, exits, roots and frame walking.
//!
//! Code is described to the walker by a [`Registration`], and run by [`enter`]. A fault at one of its
//! trap sites, or an overflow of the stack, then comes back as a [`Trap`] with a [`Backtrace`]; any
//! other signal goes to the handler that was there before. Code calls Rust through a [`HostFunction`].
//! An exit goes to the code's [`Owner`], a [`World`] stops threads and finds their references, and
//! [`retire`] frees code once no frame is in it. This crate does not know how the code was compiled.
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
//! let info = FunctionInfo { offset: 0, len: 2, id, name, visible: true, frames, pinned: Default::default() };
//!
//! // SAFETY: the table describes the code, which uses neither argument and outlives the registration.
//! let trap = unsafe {
//!     let _registration = Registration::new(code.address(), [info].into());
//!     enter(code.address(), 0, std::ptr::null_mut()).unwrap_err()
//! };
//! assert_eq!(format!("{trap:#}"), "trap: unreachable\n   0: stop at 7");
//! # Ok::<(), davit_heap::HeapError>(())
//! ```

mod abandoned;
mod activation;
mod backtrace;
mod decode;
mod exit;
mod gates;
mod host;
mod listener;
mod owner;
mod reclaim;
mod registry;
mod roots;
mod signals;
mod state;
mod thread;
mod threads;
mod trap;
mod walk;
mod world;

pub use activation::enter;
pub use exit::Taken;
pub use gates::exit_gate;
pub use host::HostFunction;
pub use listener::{Installed, Listener, Receipt};
pub use owner::{Owner, calling_owner};
pub use reclaim::{Retired, has_retired, reclaim, retire};
pub use registry::{FunctionInfo, Pinned, Registration};
pub use roots::RootsError;
pub use state::{ExitState, LiveFrame, LiveObject, LiveValue};
pub use trap::{Backtrace, Cause, Frame, Trap};
pub use world::{Mutator, Stopped, World, WorldId};
