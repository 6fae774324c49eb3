//! Davit's x86-64 instruction selection, calling conventions and emission.

mod code;
mod convention;
pub mod registers;
mod target;

pub use code::{Code, FrameTable, Reloc, RelocKind, Site, Symbol};
pub use convention::Convention;
pub use target::{Cpu, Target};

/// Why code could not be generated.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CodegenError {
    /// A convention breaks this rule.
    #[error("bad calling convention: {0}")]
    Convention(&'static str),
    /// A function cannot be compiled for the target.
    #[error(transparent)]
    Function(#[from] davit_ir_core::IrError),
}
