//! The codec against the Apache `thrift` crate, and against bad input.

mod generated;
mod hostile;
mod schemas;

use davit_example_thrift::{Codec, Value};
use davit_jit_runtime::Jit;

/// The codec for the struct `S` of `schema`.
fn codec(schema: &str) -> Codec {
    Codec::compile(&Jit::new().unwrap(), schema, "S").unwrap()
}

fn record<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::Struct(fields.map(|(name, value)| (name.into(), value)).into())
}
