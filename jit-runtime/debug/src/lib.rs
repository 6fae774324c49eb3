//! Shows Davit's compiled code to gdb, to perf and to Rust's backtraces.
//!
//! [`Gdb`], [`Perf`] and [`Unwinder`] are each a [`Listener`](davit_frames::Listener) to add to an engine's
//! options. None changes the code. The runtime does not depend on this crate, so a client that does without
//! it builds no DWARF or ELF writer.
//!
//! ```
//! use davit_debug::{Gdb, Unwinder};
//! use davit_jit_runtime::{CallConv, Jit, Options};
//! use std::backtrace::Backtrace;
//! use std::sync::Arc;
//!
//! let mut options = Options::default();
//! options.listeners.push(Arc::new(Gdb::for_file("script.txt")));
//! options.listeners.push(Arc::new(Unwinder));
//! let jit = Jit::with_options(options)?;
//!
//! // A call of a host function goes through compiled code on its way.
//! let sees_main = |()| Ok(i32::from(Backtrace::force_capture().to_string().contains("::main")));
//! // SAFETY: the closure's result is only compared, and the thread has stack to spare.
//! let func = unsafe { jit.typed_host_function("look", CallConv::FAST, sees_main)?.typed::<(), i32>()? };
//! assert_eq!(func.call(())?, 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cfi;
mod dwarf;
mod elf;
mod gdb;
mod perf;
mod unwinder;
mod variables;

pub use dwarf::Line;
pub use gdb::Gdb;
pub use perf::Perf;
pub use unwinder::Unwinder;

use davit_frames::Installed;

/// The name under which tools show `function`.
fn symbol(function: &Installed<'_>) -> String {
    if function.name.is_empty() { format!("func{}", function.id.as_u32()) } else { printable(function.name) }
}

/// `name` with its control characters escaped: a zero would end it early, and others would act on the terminal.
fn printable(name: &str) -> String {
    name.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Runs the manual's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/debugging.md")]
struct Manual;
