//! Errors, and how compiled code reports them.

use crate::{MAX_DEPTH, MAX_VALUES, schema::Schema};

/// Why a schema, a value or some bytes were refused.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("line {line} of the schema: {cause}")]
    Schema { line: usize, cause: String },
    #[error("the schema has no struct `{0}`")]
    NoRoot(String),
    #[error("in `{place}`: {flaw}")]
    Message { place: String, flaw: Flaw },
    #[error("{0} bytes follow the message")]
    Trailing(usize),
    #[error(transparent)]
    Jit(#[from] davit_jit_runtime::Error),
}

/// What is wrong with a message, as bytes or as a value.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[repr(i8)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Flaw {
    #[error("the message ends early")]
    Truncated = i8::MIN,
    #[error("a length is not between 0 and 2^31 - 1")]
    Length,
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("a skipped field has an unknown type code")]
    UnknownType,
    #[error("a value does not have the schema's type")]
    WrongType,
    #[error("a required value is missing")]
    Missing,
    #[error("the message nests more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("the message has more than {MAX_VALUES} values")]
    TooLarge,
}

/// What compiled code returns in place of an address. It is negative, since its top byte is a flaw.
/// The rest is a [`place`].
pub fn fault(flaw: Flaw) -> i64 {
    (flaw as i64) << 56
}

/// The struct at `index` of the schema, or one of its fields.
pub fn place(index: usize, field: Option<usize>) -> i64 {
    (index << 24 | field.map_or(0, |field| field + 1)) as i64
}

#[cold]
pub fn explain(flaw: Flaw, place: i64, schema: &Schema) -> Error {
    let definition = &schema[(place >> 24) as u32 as usize];
    let field = (place as usize & 0xff_ffff).checked_sub(1).map(|field| &definition.fields[field].name);
    let place = field.map_or(definition.name.clone(), |field| format!("{}.{field}", definition.name));
    Error::Message { place, flaw }
}
