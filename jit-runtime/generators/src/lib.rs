//! Compiled generators, whose frames live in the client's memory.
//!
//! A [`Generator`] is the code of a function that yields. Calling its start function runs up to the initial
//! yield, and leaves a [`Frame`] in memory that the function itself provides, such as an object of a moving
//! heap. This crate knows no object layout: a [`FrameSpec`] says where the frame is.
//!
//! ```
//! use davit_generators::{Frame, FrameSpec, Generator, Step};
//! use davit_jit_runtime::{Builder, Imports, Jit, Signature, Type::*, ir::Resume};
//!
//! let mut b = Builder::new("echo", Signature::new([Ptr], [I64]));
//! let state = b.snapshot(Resume::default(), &[]);
//! let (first, _) = b.initial_yield(b.param(0), state);
//! let (second, _) = b.yield_value(first, state);
//! let sum = b.add(first, second);
//! b.ret(&[sum]);
//! let echo = Generator::compile(&Jit::new()?, &mut b, &FrameSpec::default(), &Imports::new())?;
//!
//! let mut memory = vec![0; echo.frame_words()];
//! let address = memory.as_mut_ptr();
//! // SAFETY: the code touches only the frame, which is zeroed, large enough and not otherwise used.
//! unsafe {
//!     echo.start().call(&mut [address as u64])?;
//!     assert_eq!(Frame::at(address).resume(&[address as u64], Ok(40))?, Step::Yielded(40));
//!     assert_eq!(Frame::at(address).resume(&[address as u64], Ok(2))?, Step::Returned(42));
//!     Frame::at(address).close(|_| {});
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod code;
mod frame;

pub use code::Generator;
pub use davit_pass_generators::{FrameSpec, State, header};
pub use frame::{Frame, ResumeError, Step};
