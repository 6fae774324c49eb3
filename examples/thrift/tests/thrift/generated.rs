//! Seeded schemas and values, which the Apache `thrift` crate writes too.

use std::collections::BTreeMap;

use davit_example_thrift::{Codec, Flaw, Value};
use davit_jit_runtime::{Cpu, OptLevel, Options};
use fastrand::Rng;
use thrift::protocol::*;

use super::hostile::watched;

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

/// A value whose fields have names, so that they can come in any order and more than once.
#[derive(Clone, Debug, PartialEq)]
enum Tree {
    Bool(bool),
    Int(i64),
    Double(f64),
    String(String),
    Binary(Vec<u8>),
    List(Vec<Tree>),
    Map(Vec<(Tree, Tree)>),
    Struct(Vec<(String, Tree)>),
}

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

/// Whether a codec knows the field with a name.
type Keep = fn(&str) -> bool;
/// That of the codec for all fields, and that of the one for an older schema.
const KEEPS: [Keep; 2] = [|_| true, is_old];
const ROOT: Type = Type::Struct(0);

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
    fn compile(&self, options: &Options, keep: Keep) -> Codec {
        let mut text = String::new();
        for (index, fields) in self.0.iter().enumerate() {
            text += &format!("struct S{index} {{\n");
            for (id, required, ty) in fields.iter().filter(|field| keep(&name(field.0))) {
                let need = if *required { "required" } else { "optional" };
                text += &format!("{id}: {need} {} {}\n", ty.text(), name(*id));
            }
            text += "}\n";
        }
        Codec::compile(options.clone(), &text, "S0").unwrap()
    }

    /// A value in the canonical order, with about `budget` parts.
    fn value(&self, ty: &Type, rng: &mut Rng, budget: &mut i32) -> Tree {
        *budget -= 1;
        let count = if *budget > 0 { rng.usize(..5) } else { 0 };
        let len = count * rng.choice([1, 2, 7, 30]).unwrap();
        match ty {
            &Type::Plain(log @ 0..4) => Tree::Int(rng.i64(..) >> (64 - (8 << log))),
            Type::Plain(4) => {
                let last = rng.choice(['\x7f', '\u{7ff}', char::MAX]).unwrap();
                Tree::String((0..len).map(|_| rng.char(..=last)).collect())
            }
            Type::Plain(5) => Tree::Binary((0..len).map(|_| rng.u8(..)).collect()),
            Type::Plain(6) => Tree::Bool(rng.bool()),
            Type::Plain(_) => Tree::Double(1.0 / (rng.f64() - 0.5)),
            Type::List(item) if matches!(**item, Type::Plain(0..4 | 6..)) => {
                Tree::List((0..len).map(|_| self.value(item, rng, &mut 0)).collect())
            }
            Type::List(item) => Tree::List((0..count).map(|_| self.value(item, rng, budget)).collect()),
            Type::Map(key, value) => {
                let entry = |_| {
                    let key = self.value(&Type::Plain(*key), rng, budget);
                    let rank = match &key {
                        Tree::Int(n) => (*n, Vec::new()),
                        Tree::String(text) => (0, text.clone().into()),
                        Tree::Binary(bytes) => (0, bytes.clone()),
                        _ => unreachable!(),
                    };
                    (rank, (key, self.value(value, rng, budget)))
                };
                Tree::Map((0..count).map(entry).collect::<BTreeMap<_, _>>().into_values().collect())
            }
            Type::Struct(index) => {
                let field = |(id, required, ty): &(i16, bool, Type)| {
                    (*required || *budget > 0 && rng.bool()).then(|| (name(*id), self.value(ty, rng, budget)))
                };
                Tree::Struct(self.0[*index].iter().filter_map(field).collect())
            }
        }
    }

    /// Makes the calls that Thrift's generated code would.
    fn write(&self, ty: &Type, value: &Tree, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match (ty, value) {
            (Type::Plain(0), &Tree::Int(n)) => out.write_i8(n as i8),
            (Type::Plain(1), &Tree::Int(n)) => out.write_i16(n as i16),
            (Type::Plain(2), &Tree::Int(n)) => out.write_i32(n as i32),
            (_, &Tree::Int(n)) => out.write_i64(n),
            (_, Tree::String(text)) => out.write_string(text),
            (_, Tree::Binary(bytes)) => out.write_bytes(bytes),
            (_, &Tree::Bool(bit)) => out.write_bool(bit),
            (_, &Tree::Double(x)) => out.write_double(x),
            (Type::List(ty), Tree::List(items)) => {
                out.write_list_begin(&TListIdentifier::new(ty.code(), items.len() as i32))?;
                items.iter().try_for_each(|item| self.write(ty, item, out))?;
                out.write_list_end()
            }
            (Type::Map(plain, ty), Tree::Map(entries)) => {
                out.write_map_begin(&TMapIdentifier::new(PLAIN[*plain].1, ty.code(), entries.len() as i32))?;
                for (key, value) in entries {
                    self.write(&Type::Plain(*plain), key, out)?;
                    self.write(ty, value, out)?;
                }
                out.write_map_end()
            }
            (Type::Struct(index), Tree::Struct(fields)) => {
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

    /// The contents of `value`, whose structs have the fields that `keep` accepts.
    fn tree(&self, ty: &Type, value: &Value, keep: Keep) -> Tree {
        fn ints<T: Copy + Into<i64>>(items: &[T]) -> Tree {
            Tree::List(items.iter().map(|&n| Tree::Int(n.into())).collect())
        }
        match (ty, value) {
            (Type::Plain(0), &Value::I8(n)) => Tree::Int(n.into()),
            (Type::Plain(1), &Value::I16(n)) => Tree::Int(n.into()),
            (Type::Plain(2), &Value::I32(n)) => Tree::Int(n.into()),
            (Type::Plain(3), &Value::I64(n)) => Tree::Int(n),
            (Type::Plain(4), Value::String(text)) => {
                Tree::String(str::from_utf8(text.as_bytes()).unwrap().into())
            }
            (Type::Plain(5), Value::Binary(bytes)) => Tree::Binary(bytes.to_vec()),
            (Type::Plain(6), &Value::Bool(bit)) => Tree::Bool(bit),
            (Type::Plain(7), &Value::Double(x)) => Tree::Double(x),
            (Type::List(ty), list) => match (&**ty, list) {
                (Type::Plain(0), Value::I8s(items)) => ints(items),
                (Type::Plain(1), Value::I16s(items)) => ints(items),
                (Type::Plain(2), Value::I32s(items)) => ints(items),
                (Type::Plain(3), Value::I64s(items)) => ints(items),
                (Type::Plain(6), Value::Bools(bits)) => {
                    Tree::List(bits.iter().copied().map(Tree::Bool).collect())
                }
                (Type::Plain(7), Value::Doubles(xs)) => {
                    Tree::List(xs.iter().copied().map(Tree::Double).collect())
                }
                (_, Value::List(items)) => {
                    Tree::List(items.iter().map(|item| self.tree(ty, item, keep)).collect())
                }
                _ => panic!("{list:?} is not a list of {}", ty.text()),
            },
            (Type::Map(plain, ty), Value::Map(entries)) => {
                let keys = entries.iter().map(|entry| self.tree(&Type::Plain(*plain), &entry.key, keep));
                Tree::Map(keys.zip(entries.iter().map(|entry| self.tree(ty, &entry.value, keep))).collect())
            }
            (Type::Struct(index), Value::Struct(values)) => {
                let known = self.0[*index].iter().filter(|field| keep(&name(field.0)));
                assert_eq!(known.clone().count(), values.len());
                let present = known.zip(values.iter()).filter(|(_, value)| **value != Value::Absent);
                Tree::Struct(
                    present.map(|((id, _, ty), value)| (name(*id), self.tree(ty, value, keep))).collect(),
                )
            }
            _ => panic!("{value:?} is not a {}", ty.text()),
        }
    }

    fn bytes(&self, value: &Tree) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write(&ROOT, value, &mut TBinaryOutputProtocol::new(&mut bytes, true)).unwrap();
        bytes
    }
}

/// `value` after `edit` has been applied to each of its parts.
fn edited(value: &Tree, edit: &mut impl FnMut(&mut Tree)) -> Tree {
    let mut value = match value {
        Tree::List(items) => Tree::List(items.iter().map(|item| edited(item, edit)).collect()),
        Tree::Map(entries) => Tree::Map(entries.iter().map(|(k, v)| (k.clone(), edited(v, edit))).collect()),
        Tree::Struct(fields) => {
            Tree::Struct(fields.iter().map(|(k, v)| (k.clone(), edited(v, edit))).collect())
        }
        plain => plain.clone(),
    };
    edit(&mut value);
    value
}

/// The bytes of `value`. The encoder must touch nothing beyond the room that it has, however little.
fn encoded(codec: &Codec, value: &Value, rng: &mut Rng) -> Vec<u8> {
    let mut bytes = Vec::new();
    codec.encode(value, &mut bytes).unwrap();
    for room in [bytes.len(), bytes.len() - 1, rng.usize(..bytes.len())] {
        let mut again = Vec::with_capacity(1 + room);
        again.push(7);
        codec.encode(value, &mut again).unwrap();
        assert_eq!((again[0], &again[1..]), (7, &bytes[..]));
        assert_eq!(again.capacity() == 1 + room, room == bytes.len());
    }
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
    check: impl Fn(&mut Rng, &Schema, &[Codec; 2], Tree),
) {
    for seed in seeds {
        println!("seed {seed}");
        let mut options = Options { opt_level: OptLevel::ALL[seed as usize % 2], ..Options::default() };
        if seed % 4 < 2 {
            options.target.cpu = Cpu::V2;
        }
        let mut rng = Rng::with_seed(seed);
        let schema = Schema::new(&mut rng);
        let codecs = KEEPS.map(|keep| schema.compile(&options, keep));
        for _ in 0..values {
            let value = schema.value(&ROOT, &mut rng, &mut 60);
            check(&mut rng, &schema, &codecs, value);
        }
    }
}

#[test]
fn bytes_equal_the_thrift_crates() {
    for_cases(0..32, 30, |rng, schema, [codec, _], value| {
        let bytes = schema.bytes(&value);
        let decoded = codec.decode(&bytes).unwrap();
        assert_eq!(schema.tree(&ROOT, &decoded, KEEPS[0]), value);
        assert_eq!(encoded(codec, &decoded, rng), bytes);
        assert_eq!(encoded(codec, &decoded.clone(), rng), bytes);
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
            Tree::Map(entries) => jumble(entries, rng),
            Tree::Struct(fields) => jumble(fields, rng),
            _ => {}
        });
        let bytes = schema.bytes(&jumbled);
        watched(codec, &bytes).0.unwrap();
        assert_eq!(schema.tree(&ROOT, &codec.decode(&bytes).unwrap(), KEEPS[0]), value);
        let known = edited(&value, &mut |part| {
            if let Tree::Struct(fields) = part {
                fields.retain(|field| is_old(&field.0));
            }
        });
        assert_eq!(schema.tree(&ROOT, &old.decode(&bytes).unwrap(), is_old), known);
    });
}

#[test]
fn every_truncation_is_an_error() {
    for_cases(200..216, 4, |_, schema, codecs, value| {
        let bytes = schema.bytes(&value);
        for (len, codec) in (0..bytes.len()).flat_map(|len| codecs.iter().map(move |codec| (len, codec))) {
            assert_eq!(watched(codec, &bytes[..len]).0, Err(Some(Flaw::Truncated)), "{len} of {bytes:?}");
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
        for (codec, keep) in codecs.iter().zip(KEEPS) {
            if watched(codec, &bytes).0.is_ok() {
                let value = codec.decode(&bytes).unwrap();
                assert_eq!(encoded(codec, &value, rng), schema.bytes(&schema.tree(&ROOT, &value, keep)));
            }
        }
    });
}
