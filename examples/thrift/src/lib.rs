//! Thrift's binary protocol, compiled by Davit from a schema given at run time.
//!
//! A [`Codec`] has an encoder and a decoder in machine code for each struct of its schema. Both work on a
//! [`Message`], which owns its contents and always fits the schema.
//!
//! ```
//! use davit_example_thrift::{Codec, Value};
//!
//! let schema = "struct Pet { 1: required string name, 2: optional list<i16> tricks }";
//! let codec = Codec::compile(&davit_jit_runtime::Jit::new()?, schema, "Pet")?;
//!
//! let pet = codec.message(&Value::Struct(vec![("name".into(), Value::String("Rex".into()))]))?;
//! let mut bytes = Vec::new();
//! pet.encode(&mut bytes);
//! assert_eq!(bytes, b"\x0b\0\x01\0\0\0\x03Rex\0");
//!
//! let pet = codec.decode(&bytes)?;
//! assert_eq!(pet.view().field("name").and_then(|name| name.as_str()), Some("Rex"));
//! assert!(codec.decode(&bytes[..9]).is_err());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A schema is Thrift IDL with only `struct` definitions, which may be recursive. Its types are `bool`, `i8`,
//! `i16`, `i32`, `i64`, `double`, `string`, `binary`, structs, `list`, and `map` with integer, `string` or
//! `binary` keys. A field that is unknown, or that arrives with another type, is skipped.

mod decoder;
mod emit;
mod encoder;
mod host;
mod message;
mod schema;
mod value;

use std::sync::Arc;

use davit_jit_runtime::Type::{I32, I64, Ptr};
use davit_jit_runtime::{
    Builder, CallConv, Declarations, EntityRef, FuncId, Jit, Signature, Source, SourceError, Trap, TypedFunc,
};

use host::{Arena, Host};
pub use message::{Message, View};
use schema::{Schema, Type};
pub use value::Value;

/// How deep structs may nest, as in Apache Thrift. In a skipped field, containers count too.
pub const MAX_DEPTH: u32 = 64;
/// The most memory that a [`Message`] may take.
pub const MAX_BYTES: usize = 1 << 30;

/// Why a schema, a value or some bytes were refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("line {line} of the schema: {cause}")]
    Schema { line: usize, cause: String },
    #[error("the schema has no struct `{0}`")]
    NoRoot(String),
    #[error("the message ends early, or a length in it is negative")]
    Truncated,
    #[error("{0} bytes follow the message")]
    Trailing(usize),
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a container's elements do not have the schema's type")]
    WrongElements,
    #[error("{0} is not the code of a type")]
    UnknownType(u8),
    #[error("the required field `{0}` is missing")]
    Missing(String),
    #[error("the value does not fit the schema: {0}")]
    Mismatch(String),
    #[error("the message nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the message needs more than {MAX_BYTES} bytes of memory")]
    TooLarge,
    #[error(transparent)]
    Jit(#[from] davit_jit_runtime::Error),
    /// The call itself failed, as when the thread's stack is too small.
    #[error(transparent)]
    Trap(#[from] Trap),
}

/// The compiled encoder and decoder for one type of message. Clones share them.
#[derive(Clone)]
pub struct Codec(Arc<Compiled>);

/// Takes the arena, the input's start and end and the levels left. Gives the record and where it ended.
type Decode = TypedFunc<(*mut Arena, *const u8, *const u8, u32), (u64, *const u8)>;
/// Takes a message's words, a record and where to write. Gives the end of what it wrote.
/// It has no trap to catch, so it is called as a plain C function.
type Encode = unsafe extern "C" fn(*const u64, u64, *mut u8) -> *mut u8;

struct Compiled {
    schema: Schema,
    root: Type,
    /// This keeps the whole module alive.
    decode: Decode,
    encode: Encode,
}

impl Codec {
    /// Compiles `schema`, for messages that are its struct `root`.
    pub fn compile(jit: &Jit, schema: &str, root: &str) -> Result<Self, Error> {
        let schema = schema::parse(schema)?;
        let root = schema.iter().position(|s| s.name == root).ok_or_else(|| Error::NoRoot(root.into()))?;
        let mut decls = Declarations::default();
        for definition in &schema {
            let name = &definition.name;
            decls.function(format!("decode {name}"), Signature::new([Ptr, Ptr, Ptr, I32], [I64, Ptr]));
            decls.function(
                format!("encode {name}"),
                Signature::new([Ptr, I64, Ptr], [Ptr]).with_conv(CallConv::C),
            );
        }
        let (host, imports) = Host::declare(jit, &mut decls)?;
        let module =
            jit.compile_module_with(&Program { schema: &schema, host, decls: decls.into() }, &imports)?;
        let [decode, encode] =
            [decoder_of(root), encoder_of(root)].map(|id| module.func(id).expect("it is local"));
        // SAFETY: the encoder was declared with that type. Only `decode` and `Message::encode` call these,
        // and each says why that is sound.
        let (decode, encode) =
            unsafe { (decode.typed()?, std::mem::transmute::<usize, Encode>(encode.address())) };
        Ok(Self(Arc::new(Compiled { schema, root: Type::Struct(root), decode, encode })))
    }

    /// Reads the one message that `bytes` hold.
    pub fn decode(&self, bytes: &[u8]) -> Result<Message, Error> {
        let (mut arena, input) = (Arena::for_input(bytes.len()), bytes.as_ptr_range());
        // The decoder compares with the end before each read, and writes only words that it has allocated.
        let decoded = self.0.decode.call((&raw mut arena, input.start, input.end, MAX_DEPTH));
        let (_, end) = decoded.map_err(|trap| decoder::explain(trap, &self.0.schema))?;
        match input.end.addr() - end.addr() {
            0 => Ok(Message::new(self, arena.finish())),
            extra => Err(Error::Trailing(extra)),
        }
    }
}

/// The functions of a schema: for each struct its decoder, then its encoder.
struct Program<'a> {
    schema: &'a Schema,
    host: Host,
    decls: Arc<Declarations>,
}

fn decoder_of(index: usize) -> FuncId {
    FuncId::new(2 * index)
}

fn encoder_of(index: usize) -> FuncId {
    FuncId::new(2 * index + 1)
}

impl Source for Program<'_> {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.decls
    }

    fn build(&self, id: FuncId, b: &mut Builder) -> Result<(), SourceError> {
        let index = id.index() / 2;
        if id == decoder_of(index) {
            decoder::build(b, &self.schema[index], &self.host);
        } else {
            encoder::build(b, &self.schema[index]);
        }
        Ok(())
    }
}
