//! Thrift's binary protocol, compiled by Davit from a schema given at run time.
//!
//! A [`Codec`] has an encoder and a decoder in machine code for each struct of its schema. They read and build
//! a tree of [`Value`]s, in which each string, list, map and struct is an allocation of its own.
//!
//! ```
//! use davit_example_thrift::{Codec, Value};
//!
//! let schema = "struct Pet { 1: required string name, 2: optional list<i16> tricks }";
//! let codec = Codec::compile(Default::default(), schema, "Pet")?;
//!
//! let mut bytes = Vec::new();
//! codec.encode(&Value::Struct([Value::String("Rex".into()), Value::Absent].into()), &mut bytes)?;
//! assert_eq!(bytes, b"\x0b\0\x01\0\0\0\x03Rex\0");
//!
//! let Value::Struct(mut pet) = codec.decode(&bytes)? else { unreachable!() };
//! let Value::String(name) = std::mem::take(&mut pet[0]) else { unreachable!() };
//! assert_eq!(name.into_string() + "!", "Rex!");
//! assert!(codec.encode(&Value::Struct(pet), &mut bytes).is_err(), "it has no name now");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A schema is Thrift IDL with only `struct` definitions, which may be recursive. Its types are `bool`, `i8`,
//! `i16`, `i32`, `i64`, `double`, `string`, `binary`, structs, `list`, and `map` with integer, `string` or
//! `binary` keys. A field that is unknown, or that arrives with another type, is skipped.

mod array;
mod decoder;
mod emit;
mod encoder;
mod error;
mod host;
mod schema;
mod value;

use std::{mem::transmute, sync::Arc};

use davit_jit_runtime::Type::{I64, Ptr};
use davit_jit_runtime::{
    Builder, Convention, Declarations, EntityRef, Func, FuncId, Jit, Options, Signature, Source, SourceError,
};

pub use array::{Array, Text};
pub use error::{Error, Flaw};
use schema::Schema;
pub use value::{Entry, Value};

/// How deep structs may nest, as in Apache Thrift. In a skipped field, containers count too.
pub const MAX_DEPTH: usize = 64;
/// The most [`Value`]s in a decoded message, at 24 bytes each. All else takes no more room than it did as input.
pub const MAX_VALUES: usize = 1 << 25;

/// The compiled encoder and decoder for one type of message.
pub struct Codec {
    schema: Schema,
    decode: Func,
    encode: Func,
}

impl Codec {
    /// Compiles `schema`, for messages that are its struct `root`.
    pub fn compile(mut options: Options, schema: &str, root: &str) -> Result<Self, Error> {
        let schema = schema::parse(schema)?;
        let root = schema.iter().position(|s| s.name == root).ok_or_else(|| Error::NoRoot(root.into()))?;
        // This code has no traps, so it needs no probes that turn a stack overflow in a callee into one.
        let convention = Convention { headroom: 0, ..Convention::system_v() };
        let conv = options.target.add_convention(convention).map_err(davit_jit_runtime::Error::from)?;
        let mut decls = Declarations::default();
        // The first signature is that of every function in `host`.
        decls.signature(Signature::new([Ptr, I64, I64], [Ptr]).with_conv(conv));
        for name in schema.iter().flat_map(|s| [format!("decode {}", s.name), format!("encode {}", s.name)]) {
            decls.function(name, Signature::new([Ptr, Ptr, Ptr, I64, Ptr], [Ptr]).with_conv(conv));
        }
        let module = Jit::with_options(options)?.compile_module(&Program(&schema, decls.into()))?;
        let [decode, encode] = [decoder_of, encoder_of].map(|of| module.func(of(root)).expect("it is local"));
        Ok(Self { schema, decode, encode })
    }

    /// Where the field `field` of the struct `name` is in a [`Value::Struct`].
    pub fn position(&self, name: &str, field: &str) -> Option<usize> {
        self.schema.iter().find(|s| s.name == name)?.fields.iter().position(|f| f.name == field)
    }

    /// Reads the one message that `bytes` hold.
    #[inline]
    pub fn decode(&self, bytes: &[u8]) -> Result<Value, Error> {
        let mut value = Value::Absent;
        // SAFETY: the decoder only reads the bytes, and leaves a valid value even when it fails.
        match unsafe { run(&self.decode, &raw mut value, bytes.as_ptr(), bytes.len()) } {
            Ok(read) if read == bytes.len() => Ok(value),
            Ok(read) => Err(Error::Trailing(bytes.len() - read)),
            Err((flaw, place)) => Err(error::explain(flaw, place, &self.schema)),
        }
    }

    /// Appends the message `value` to `out`. If it does not fit the schema, `out` keeps its contents.
    #[inline]
    pub fn encode(&self, value: &Value, out: &mut Vec<u8>) -> Result<(), Error> {
        loop {
            let (start, room) = (out.spare_capacity_mut().as_mut_ptr().cast(), out.capacity() - out.len());
            // SAFETY: the encoder only reads the value, each part as its tag says, and writes all that it counts.
            match unsafe { run(&self.encode, value, start, room).map(|len| out.set_len(out.len() + len)) } {
                Ok(()) => return Ok(()),
                // The room doubles each time, so the work stays linear.
                Err((Flaw::Truncated, _)) => out.reserve(2 * room + 1024),
                Err((flaw, place)) => return Err(error::explain(flaw, place, &self.schema)),
            }
        }
    }
}

/// Calls a struct's function, which stays within `len` bytes of `at`. Gives how many the struct took.
#[inline]
unsafe fn run(func: &Func, value: *const Value, at: *const u8, len: usize) -> Result<usize, (Flaw, i64)> {
    type Compiled = unsafe extern "C" fn(*const Value, *const u8, *const u8, usize, &mut usize) -> i64;
    // SAFETY: it has that type, and the top byte of a fault is a flaw. The caller vouches for the arguments.
    unsafe {
        let func = transmute::<usize, Compiled>(func.address());
        match func(value, at, at.add(len), MAX_DEPTH, &mut { MAX_VALUES }) {
            end @ 0.. => Ok(end as usize - at.addr()),
            fault => Err((transmute::<i8, Flaw>((fault >> 56) as i8), fault)),
        }
    }
}

/// The functions of a schema: for each struct its decoder, then its encoder.
struct Program<'a>(&'a Schema, Arc<Declarations>);

fn decoder_of(index: usize) -> FuncId {
    FuncId::new(2 * index)
}

fn encoder_of(index: usize) -> FuncId {
    FuncId::new(2 * index + 1)
}

impl Source for Program<'_> {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.1
    }

    fn build(&self, id: FuncId, b: &mut Builder) -> Result<(), SourceError> {
        let index = id.index() / 2;
        let build = if id == decoder_of(index) { decoder::build } else { encoder::build };
        build(b, index, &self.0[index]);
        Ok(())
    }
}
