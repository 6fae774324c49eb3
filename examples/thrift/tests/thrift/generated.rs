//! Seeded schemas and values, which the Apache `thrift` crate writes too.

use std::collections::BTreeMap;

use davit_example_thrift::{Codec, Error, Message, Value};
use davit_jit_runtime::{Cpu, Jit, OptLevel, Options};
use fastrand::Rng;
use thrift::protocol::*;

const STRUCTS: usize = 3;
const PLAIN: [(&str, TType); 8] = [
    ("i8", TType::I08),
    ("i16", TType::I16),
    ("i32", TType::I32),
    ("i64", TType::I64),
    ("string", TType::String),
    ("binary", TType::String),
    ("bool", TType::Bool),
    ("double", TType::Double),
];
/// How many of [`PLAIN`] can be keys.
const KEYS: usize = 6;

enum Type {
    Plain(usize),
    List(Box<Type>),
    Map(usize, Box<Type>),
    Struct(usize),
}

impl Type {
    fn new(rng: &mut Rng, depth: u32) -> Self {
        match rng.u32(..8 - depth.min(2)) {
            0 => Self::Struct(rng.usize(..STRUCTS)),
            6 => Self::List(Self::new(rng, depth + 1).into()),
            7 => Self::Map(rng.usize(..KEYS), Self::new(rng, depth).into()),
            _ => Self::Plain(rng.usize(..PLAIN.len())),
        }
    }

    fn text(&self) -> String {
        match self {
            Self::Plain(plain) => PLAIN[*plain].0.into(),
            Self::List(item) => format!("list<{}>", item.text()),
            Self::Map(key, value) => format!("map<{}, {}>", PLAIN[*key].0, value.text()),
            Self::Struct(index) => format!("S{index}"),
        }
    }

    fn code(&self) -> TType {
        match self {
            Self::Plain(plain) => PLAIN[*plain].1,
            Self::List(_) => TType::List,
            Self::Map(..) => TType::Map,
            Self::Struct(_) => TType::Struct,
        }
    }
}

/// For each struct: its fields' ids, whether they are required, and their types. A field is named by its id.
struct Schema(Vec<Vec<(i16, bool, Type)>>);

fn name(id: i16) -> String {
    format!("f{}", id.cast_unsigned())
}

impl Schema {
    fn new(rng: &mut Rng) -> Self {
        let definition = |_| {
            let count = if rng.u8(..12) == 0 { rng.usize(63..70) } else { rng.usize(..10) };
            let mut id = rng.choice([0, -4, 250, 32_000]).unwrap();
            let mut field = |_| {
                id += rng.i16(1..4);
                let ty = Type::new(rng, 0);
                (id, !matches!(ty, Type::Struct(_)) && rng.bool(), ty)
            };
            (0..count).map(&mut field).collect()
        };
        Self((0..STRUCTS).map(definition).collect())
    }

    /// The codec that knows the fields that `keep` accepts.
    fn compile(&self, jit: &Jit, keep: fn(&str) -> bool) -> Codec {
        let mut text = String::new();
        for (index, fields) in self.0.iter().enumerate() {
            text += &format!("struct S{index} {{\n");
            for (id, required, ty) in fields.iter().filter(|field| keep(&name(field.0))) {
                let need = if *required { "required" } else { "optional" };
                text += &format!("{id}: {need} {} {}\n", ty.text(), name(*id));
            }
            text += "}\n";
        }
        Codec::compile(jit, &text, "S0").unwrap()
    }

    /// A value in the canonical order, with about `budget` parts.
    fn value(&self, ty: &Type, rng: &mut Rng, budget: &mut i32) -> Value {
        *budget -= 1;
        let count = if *budget > 0 { rng.usize(..5) } else { 0 };
        let len = count * rng.choice([1, 2, 7, 30]).unwrap();
        match ty {
            &Type::Plain(log @ 0..4) => Value::Int(rng.i64(..) >> (64 - (8 << log))),
            Type::Plain(4) => {
                let last = rng.choice(['\x7f', '\u{7ff}', char::MAX]).unwrap();
                Value::String((0..len).map(|_| rng.char(..=last)).collect())
            }
            Type::Plain(5) => Value::Binary((0..len).map(|_| rng.u8(..)).collect()),
            Type::Plain(6) => Value::Bool(rng.bool()),
            Type::Plain(_) => Value::Double(1.0 / (rng.f64() - 0.5)),
            Type::List(item) => Value::List((0..count).map(|_| self.value(item, rng, budget)).collect()),
            Type::Map(key, value) => {
                let entry = |_| {
                    let key = self.value(&Type::Plain(*key), rng, budget);
                    let rank = match &key {
                        Value::Int(n) => (*n, Vec::new()),
                        Value::String(text) => (0, text.clone().into()),
                        Value::Binary(bytes) => (0, bytes.clone()),
                        _ => unreachable!(),
                    };
                    (rank, (key, self.value(value, rng, budget)))
                };
                Value::Map((0..count).map(entry).collect::<BTreeMap<_, _>>().into_values().collect())
            }
            Type::Struct(index) => {
                let field = |(id, required, ty): &(i16, bool, Type)| {
                    (*required || *budget > 0 && rng.bool()).then(|| (name(*id), self.value(ty, rng, budget)))
                };
                Value::Struct(self.0[*index].iter().filter_map(field).collect())
            }
        }
    }

    /// Makes the calls that Thrift's generated code would.
    fn write(&self, ty: &Type, value: &Value, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match (ty, value) {
            (Type::Plain(0), &Value::Int(n)) => out.write_i8(n as i8),
            (Type::Plain(1), &Value::Int(n)) => out.write_i16(n as i16),
            (Type::Plain(2), &Value::Int(n)) => out.write_i32(n as i32),
            (_, &Value::Int(n)) => out.write_i64(n),
            (_, Value::String(text)) => out.write_string(text),
            (_, Value::Binary(bytes)) => out.write_bytes(bytes),
            (_, &Value::Bool(bit)) => out.write_bool(bit),
            (_, &Value::Double(x)) => out.write_double(x),
            (Type::List(ty), Value::List(items)) => {
                out.write_list_begin(&TListIdentifier::new(ty.code(), items.len() as i32))?;
                items.iter().try_for_each(|item| self.write(ty, item, out))?;
                out.write_list_end()
            }
            (Type::Map(plain, ty), Value::Map(entries)) => {
                out.write_map_begin(&TMapIdentifier::new(PLAIN[*plain].1, ty.code(), entries.len() as i32))?;
                for (key, value) in entries {
                    self.write(&Type::Plain(*plain), key, out)?;
                    self.write(ty, value, out)?;
                }
                out.write_map_end()
            }
            (Type::Struct(index), Value::Struct(fields)) => {
                out.write_struct_begin(&TStructIdentifier::new("S"))?;
                for (field, value) in fields {
                    let (id, _, ty) = self.0[*index].iter().find(|known| name(known.0) == *field).unwrap();
                    out.write_field_begin(&TFieldIdentifier::new(field.as_str(), ty.code(), *id))?;
                    self.write(ty, value, out)?;
                    out.write_field_end()?;
                }
                out.write_field_stop()?;
                out.write_struct_end()
            }
            _ => unreachable!(),
        }
    }

    fn bytes(&self, value: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&Type::Struct(0), value, &mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        bytes
    }
}

/// `value` after `edit` has been applied to each of its parts.
fn edited(value: &Value, edit: &mut impl FnMut(&mut Value)) -> Value {
    let mut value = match value {
        Value::List(items) => Value::List(items.iter().map(|item| edited(item, edit)).collect()),
        Value::Map(entries) => {
            Value::Map(entries.iter().map(|(k, v)| (k.clone(), edited(v, edit))).collect())
        }
        Value::Struct(fields) => {
            Value::Struct(fields.iter().map(|(k, v)| (k.clone(), edited(v, edit))).collect())
        }
        plain => plain.clone(),
    };
    edit(&mut value);
    value
}

/// The bytes of `message`. The encoder must touch nothing beyond the room that it reserves.
fn encoded(message: &Message) -> Vec<u8> {
    let mut bytes = Vec::new();
    message.encode(&mut bytes);
    let mut roomy = vec![0xa5; bytes.capacity() + 100];
    roomy.clear();
    message.encode(&mut roomy);
    // SAFETY: every byte was initialized above, and the vector had no need to move.
    unsafe { roomy.set_len(bytes.capacity() + 100) };
    assert_eq!(roomy[bytes.capacity()..], [0xa5; 100]);
    bytes
}

/// What an older schema knows.
fn is_old(name: &str) -> bool {
    name.ends_with(['0', '1', '3', '4', '7', '8'])
}

/// Shows `check` values of the schemas of `seeds`, with the codec for all fields and that for the old ones.
fn for_cases(
    seeds: std::ops::Range<u64>,
    values: usize,
    check: impl Fn(&mut Rng, &Schema, &[Codec; 2], Value),
) {
    for seed in seeds {
        println!("seed {seed}");
        let mut options = Options { opt_level: OptLevel::ALL[seed as usize % 2], ..Options::default() };
        if seed % 4 < 2 {
            options.target.cpu = Cpu::V2;
        }
        let (jit, mut rng) = (Jit::with_options(options).unwrap(), Rng::with_seed(seed));
        let schema = Schema::new(&mut rng);
        let codecs = [schema.compile(&jit, |_| true), schema.compile(&jit, is_old)];
        for _ in 0..values {
            let value = schema.value(&Type::Struct(0), &mut rng, &mut 60);
            check(&mut rng, &schema, &codecs, value);
        }
    }
}

#[test]
fn bytes_equal_the_thrift_crates() {
    for_cases(0..32, 30, |_, schema, [codec, _], value| {
        let bytes = schema.bytes(&value);
        assert_eq!(encoded(&codec.message(&value).unwrap()), bytes);
        let decoded = codec.decode(&bytes).unwrap();
        assert_eq!(decoded.view().to_value(), value);
        assert_eq!(encoded(&decoded), bytes);
    });
}

#[test]
fn order_repeats_and_unknown_fields_change_nothing() {
    fn jumble<T: Clone>(parts: &mut Vec<T>, rng: &mut Rng) {
        parts.extend(parts.first().filter(|_| rng.u8(..4) == 0).cloned());
        rng.shuffle(parts);
    }
    for_cases(100..124, 30, |rng, schema, [codec, old], value| {
        let jumbled = edited(&value, &mut |part| match part {
            Value::Map(entries) => jumble(entries, rng),
            Value::Struct(fields) => jumble(fields, rng),
            _ => {}
        });
        let bytes = schema.bytes(&jumbled);
        assert_eq!(codec.message(&jumbled).unwrap().view().to_value(), value);
        assert_eq!(codec.decode(&bytes).unwrap().view().to_value(), value);
        let known = edited(&value, &mut |part| {
            if let Value::Struct(fields) = part {
                fields.retain(|field| is_old(&field.0));
            }
        });
        assert_eq!(old.decode(&bytes).unwrap().view().to_value(), known);
    });
}

#[test]
fn every_truncation_is_an_error() {
    for_cases(200..216, 4, |_, schema, codecs, value| {
        let bytes = schema.bytes(&value);
        for (len, codec) in (0..bytes.len()).flat_map(|len| codecs.iter().map(move |codec| (len, codec))) {
            let result = super::hostile::at_a_pages_end(&bytes[..len], |bytes| codec.decode(bytes));
            assert!(matches!(result, Err(Error::Truncated)), "{len} of {bytes:?}: {result:?}");
        }
    });
}

#[test]
fn damaged_bytes_give_an_error_or_a_valid_message() {
    for_cases(300..316, 200, |rng, schema, codecs, value| {
        let mut bytes = schema.bytes(&value);
        for _ in 0..rng.usize(1..4) {
            let (at, any) = (rng.usize(..bytes.len()), rng.u8(..));
            bytes[at] = rng.choice([any, any % 17, 0x7f, 0xff]).unwrap();
        }
        for codec in codecs {
            match super::hostile::at_a_pages_end(&bytes, |bytes| codec.decode(bytes)) {
                Ok(message) => assert_eq!(encoded(&message), schema.bytes(&message.view().to_value())),
                Err(error) => assert!(!matches!(error, Error::Trap(_)), "{error}"),
            }
        }
    });
}
