//! C's types and calls on top of the builder: structs by value, signed narrow integers, variadic calls.
//!
//! The IR's C convention knows only scalars, each of which takes the next register of its kind or else the
//! next word of the stack. A [`CSignature`] classifies [`CType`]s by the System V psABI, and lists scalars
//! in the order that puts every byte where C wants it. In IR, a struct or union is a `ptr` to its bytes.
//!
//! ```
//! use davit_codegen_x64::c_abi::{CSignature, CType};
//! use davit_ir_core::Type::{F32, I64};
//! use davit_ir_ssa::Builder;
//!
//! // struct item { int id; float x, y; };  float height(struct item it) { return it.y; }
//! let item = CType::structure(&[CType::I32, CType::F32, CType::F32])?;
//! let height = CSignature::new(&[item.clone()], Some(&CType::F32))?;
//! assert_eq!(height.signature().params[..], [I64, F32]);
//!
//! let mut b = Builder::new("height", height.signature().clone());
//! let params = height.receive(&mut b)?;
//! let y = b.load(F32, params[0], item.offsets()[2] as i32);
//! height.ret(&mut b, Some(y))?;
//! b.finish()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod calls;
mod classes;
mod pieces;
mod signature;
mod types;

use davit_ir_core::Type;
use davit_ir_ssa::limits;
pub use signature::CSignature;
pub use types::{CRecord, CType};

/// Why a C type or signature cannot be made, or cannot be used in this way.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CError {
    /// An aggregate has no fields or elements.
    #[error("a C struct, union or array cannot be empty")]
    Empty,
    /// A type is too large for a stack frame.
    #[error("a C type cannot take more than {} bytes", limits::SLOT_BYTES)]
    TooLarge,
    /// This is no alignment.
    #[error("the alignment {0} is not a power of two")]
    Alignment(u32),
    /// A parameter or result is an array.
    #[error("C passes no array by value: use a pointer, or a struct that holds the array")]
    BareArray,
    /// The parameters do not fit an IR signature.
    #[error("the parameters take more than {} registers and words of stack", limits::SIGNATURE_VALUES)]
    TooManyWords,
    /// An argument needs this alignment, which the stack does not have at a call.
    #[error("cannot pass an argument aligned to {0} bytes: a call aligns the stack to 16")]
    OverAligned(u32),
    /// The callee, or the function that is being built, was declared with another signature.
    #[error("the function is not declared with this C signature's `signature()`")]
    OtherSignature,
    /// The IR values do not stand for the C types.
    #[error("the {what} must be {wanted:?}, not {found:?}")]
    Values {
        /// Which values.
        what: &'static str,
        /// The types that they must have.
        wanted: Vec<Type>,
        /// The types that they have.
        found: Vec<Type>,
    },
}
