//! A WebAssembly engine on Davit: Wasm 2.0 with tail calls, threads and wide arithmetic, and WASI.
//!
//! An [`Engine`] compiles a [`Module`], a [`Store`] holds its instances, and [`Wasi`] supplies the imports
//! of a command-line program. The API is safe: a module is fully validated, and whatever its code does
//! wrong is a [`Trap`]. This crate only translates. It optimizes nothing, and knows the back end only by
//! the public API of `davit-jit-runtime`.
//!
//! ```
//! use davit_wasm::{Engine, Error, Imports, Module, Store, TrapKind, Val};
//!
//! let engine = Engine::new(Default::default())?;
//! let module = Module::new(&engine, &wat::parse_str(r#"(module
//!     (func (export "divide") (param i32 i32) (result i32)
//!         (i32.div_s (local.get 0) (local.get 1))))"#)?)?;
//!
//! let mut store = Store::new(&engine);
//! let instance = store.instantiate(&module, &Imports::default())?;
//! assert_eq!(store.invoke(instance, "divide", &[Val::I32(42), Val::I32(6)])?, [Val::I32(7)]);
//!
//! let failed = store.invoke(instance, "divide", &[Val::I32(1), Val::I32(0)]);
//! assert!(matches!(failed, Err(Error::Trap(trap)) if trap.kind == TrapKind::DivisionByZero));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod engine;
mod error;
mod helpers;
mod layout;
mod module;
mod signatures;
mod store;
mod translate;
mod types;
mod values;
mod wasi;

pub use davit_jit_runtime::{self as jit, Options};
pub use engine::Engine;
pub use error::{Error, Trap, TrapKind};
pub use module::{Import, Module};
pub use store::{Caller, Imports, SharedMemory, Store, Waited};
pub use types::{ExternType, FuncType, GlobalType, Limits, MemoryType, TableType, ValType};
pub use values::{Extern, Func, Global, Instance, Memory, Table, Val};
pub use wasi::Wasi;

/// Runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/wasm.md")]
struct Manual;
