//! Davit's x86-64 instruction selection, calling conventions and emission.
//!
//! A [`CodeGenerator`] turns a function in SSA form into [`Code`]: bytes, with the relocations and frame
//! tables that a runtime needs. This crate never maps executable memory.
//!
//! ```
//! use davit_codegen_x64::{CodeGenerator, Cpu, Target};
//! use davit_ir_core::{Signature, Type::I32};
//! use davit_ir_ssa::Builder;
//!
//! let mut b = Builder::new("add", Signature::new([I32, I32], [I32]));
//! let sum = b.add(b.param(0), b.param(1));
//! b.ret(&[sum]);
//!
//! let mut generator = CodeGenerator::default();
//! generator.lower(&Target::new(Cpu::V2), b.finish()?)?;
//! generator.allocate(true)?;
//! assert_eq!(generator.emit(false)?.bytes, [0x8d, 0x04, 0x37, 0xc3]); // lea eax, [rdi + rsi]; ret
//! # Ok::<(), davit_codegen_x64::CodegenError>(())
//! ```
#![forbid(unsafe_code)]

pub mod bridge;
pub mod c_abi;
mod code;
mod convention;
pub mod custom;
mod emit;
pub mod encode;
mod generator;
mod lower;
mod machine_ir;
mod opcodes;
pub mod registers;
pub mod tables;
mod target;
mod vector_instructions;

pub use code::{Code, FrameTable, Reloc, RelocKind, Site, Symbol};
pub use convention::{Convention, Passed, Places};
pub use generator::CodeGenerator;
pub use opcodes::{Op, descriptors};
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
