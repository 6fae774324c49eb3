//! The codec against the Apache `thrift` crate, and against bad input.

mod generated;
mod hostile;
mod schemas;
mod values;

use davit_example_thrift::{Codec, Error, Flaw, Value};
use davit_jit_runtime::Options;

/// The codec for the struct `S` of `schema`.
fn codec(schema: &str) -> Codec {
    Codec::compile(Options::default(), schema, "S").unwrap()
}

fn record<const N: usize>(fields: [Value; N]) -> Value {
    Value::Struct(fields.into())
}

/// Where and why a message was refused.
#[track_caller]
fn flaw<T: std::fmt::Debug>(result: Result<T, Error>) -> (String, Flaw) {
    match result {
        Err(Error::Message { place, flaw }) => (place, flaw),
        other => panic!("{other:?}"),
    }
}
