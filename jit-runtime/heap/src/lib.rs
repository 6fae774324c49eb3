//! Executable memory for Davit: mapping, linking, patching and reclaiming. This crate knows no IR.
//!
//! A [`Heap`] packs [`Piece`]s of machine code together, fills in their references to each other and to
//! any address, and frees them when their [`Allocation`] is dropped. No page is both writable and
//! executable, short of [`Heap::with_breakpoints`], and after `fork` each process has code of its own.
//!
//! ```
//! use davit_heap::{Destination, Fixup, FixupKind, Heap, Piece};
//!
//! extern "C" fn answer() -> u32 {
//!     42
//! }
//!
//! // `jmp answer`, however far away that is.
//! let to = Destination::Address(answer as *const () as usize);
//! let fixups = [Fixup { offset: 1, kind: FixupKind::Call, to }];
//! let (code, _) = Heap::default().install([Piece { bytes: &[0xe9, 0, 0, 0, 0], align: 16, fixups }])?;
//!
//! // SAFETY: the code is a jump to a function of this type.
//! let jump: extern "C" fn() -> u32 = unsafe { std::mem::transmute(code.address()) };
//! assert_eq!(jump(), 42);
//! # Ok::<(), davit_heap::HeapError>(())
//! ```

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("Davit runs code only on x86-64 Linux");

mod assumption;
mod chunks;
pub mod cycles;
mod free_list;
mod link;
mod lock;
mod mapping;
mod patch;

pub use assumption::{Assumption, Dependent};
pub use chunks::{Allocation, Heap};
pub use link::{Destination, Fixup, FixupKind, MAX_ALIGN, MAX_BYTES, Offsets, Piece};
pub use lock::{ForkLock, Held};
pub use mapping::synchronize_cores;
pub use patch::Instruction;

/// Why code could not be installed or patched. The heap stays usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum HeapError {
    /// The system refused memory or a file descriptor.
    #[error("cannot get memory for code: {0}")]
    System(#[from] std::io::Error),
    /// The pieces take more than [`MAX_BYTES`].
    #[error("code that is linked together may take at most {MAX_BYTES} bytes")]
    TooLarge,
    /// The code would take the heap over its budget.
    #[error("{needed} more bytes of code would exceed the budget of {budget}, of which {used} are in use")]
    Budget {
        /// The most bytes that the heap may hold.
        budget: usize,
        /// The bytes that it holds.
        used: usize,
        /// The bytes that were asked for.
        needed: usize,
    },
    /// A patch breaks this rule.
    #[error("cannot patch code: {0}")]
    BadPatch(&'static str),
    /// A piece breaks a rule.
    #[error("cannot link piece {piece}: {rule}")]
    BadPiece {
        /// Its index.
        piece: usize,
        /// The rule.
        rule: &'static str,
    },
}
