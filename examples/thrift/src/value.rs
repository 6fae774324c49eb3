//! Plain trees of values, and their conversion to and from messages.

use crate::message::order_map;
use crate::schema::{Schema, Type};
use crate::{Codec, Error, MAX_BYTES, MAX_DEPTH, Message, View};

/// A value that belongs to no schema.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs, reason = "the variants are Thrift's types")]
pub enum Value {
    Bool(bool),
    Int(i64),
    Double(f64),
    String(String),
    Binary(Vec<u8>),
    List(Vec<Value>),
    Map(Vec<(Value, Value)>),
    Struct(Vec<(String, Value)>),
}

impl Codec {
    /// The message with the contents of `value`, if that fits the schema.
    pub fn message(&self, value: &Value) -> Result<Message, Error> {
        let mut writer = Writer { schema: &self.0.schema, words: vec![0] };
        writer.word(&self.0.root, value, MAX_DEPTH)?;
        Ok(Message::new(self, writer.words))
    }
}

impl View<'_> {
    /// A copy as a tree. Fields are in the schema's order.
    pub fn to_value(self) -> Value {
        let copy = || {
            Some(match *self.ty {
                Type::Bool => Value::Bool(self.as_bool()?),
                Type::Int(_) => Value::Int(self.as_int()?),
                Type::Double => Value::Double(self.as_double()?),
                Type::String => Value::String(self.as_str()?.into()),
                Type::Binary => Value::Binary(self.as_bytes()?.into()),
                Type::List(_) => Value::List(self.items()?.map(Self::to_value).collect()),
                Type::Map(_) => {
                    Value::Map(self.entries()?.map(|(k, v)| (k.to_value(), v.to_value())).collect())
                }
                Type::Struct(index) => {
                    let fields = self.schema[index].fields.iter().zip(0..);
                    let fields = fields.filter_map(|(field, at)| Some((self.field_at(at)?, &field.name)));
                    Value::Struct(fields.map(|(view, name)| (name.clone(), view.to_value())).collect())
                }
            })
        };
        copy().expect("each type is read as itself")
    }
}

struct Writer<'a> {
    schema: &'a Schema,
    words: Vec<u64>,
}

impl Writer<'_> {
    /// Writes the contents of `value`, and gives its word.
    fn word(&mut self, ty: &Type, value: &Value, levels: u32) -> Result<u64, Error> {
        let index = self.words.len();
        match (ty, value) {
            (Type::Bool, &Value::Bool(bit)) => return Ok(bit.into()),
            (Type::Int(bytes), &Value::Int(n)) if matches!(n >> (8 * bytes - 1), 0 | -1) => {
                return Ok(n as u64);
            }
            (Type::Double, Value::Double(x)) => return Ok(x.to_bits()),
            (Type::String, Value::String(text)) => self.bytes(text.as_bytes())?,
            (Type::Binary, Value::Binary(bytes)) => self.bytes(bytes)?,
            (Type::List(types), Value::List(items)) => self.rows(types, items.len(), items.iter(), levels)?,
            (Type::Map(types), Value::Map(entries)) => {
                self.rows(types, entries.len(), entries.iter().flat_map(|(k, v)| [k, v]), levels)?;
                order_map(&mut self.words, index, matches!(types[0], Type::Int(_)));
            }
            (&Type::Struct(id), Value::Struct(values)) => {
                let (definition, levels) = (&self.schema[id], levels.checked_sub(1).ok_or(Error::TooDeep)?);
                let mut values: std::collections::BTreeMap<_, _> =
                    values.iter().map(|(k, v)| (k, v)).collect();
                self.allocate(definition.slot(definition.fields.len()))?;
                for (at, field) in definition.fields.iter().enumerate() {
                    if let Some(value) = values.remove(&field.name) {
                        self.words[index + definition.slot(at)] = self.word(&field.ty, value, levels)?;
                        self.words[index + at / 64] |= 1 << (at % 64);
                    } else if field.required {
                        return Err(definition.missing(at));
                    }
                }
                if let Some(name) = values.keys().next() {
                    return Err(Error::Mismatch(format!("`{}` has no field `{name}`", definition.name)));
                }
            }
            _ => return Err(Error::Mismatch(format!("expected {}", ty.describe()))),
        }
        Ok(index as u64)
    }

    fn bytes(&mut self, bytes: &[u8]) -> Result<(), Error> {
        let contents = self.allocate(1 + bytes.len().div_ceil(8))?;
        contents[0] = bytes.len() as u64;
        bytemuck::cast_slice_mut(&mut contents[1..])[..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn rows<'v>(
        &mut self,
        types: &[Type],
        count: usize,
        values: impl Iterator<Item = &'v Value>,
        levels: u32,
    ) -> Result<(), Error> {
        let first = self.words.len() + 1;
        self.allocate(1 + count * types.len())?[0] = count as u64;
        for (at, (ty, value)) in types.iter().cycle().zip(values).enumerate() {
            self.words[first + at] = self.word(ty, value, levels)?;
        }
        Ok(())
    }

    fn allocate(&mut self, count: usize) -> Result<&mut [u64], Error> {
        let start = self.words.len();
        if start + count > MAX_BYTES / 8 {
            return Err(Error::TooLarge);
        }
        self.words.resize(start + count, 0);
        Ok(&mut self.words[start..])
    }
}
