//! Trees of values, laid out so that compiled code can read and write them.

use std::cmp::Ordering;
use std::mem::{forget, offset_of, take};

use crate::array::{Array, Item, Text};

/// A Thrift value, which owns its parts. A list of numbers or of `bool`s has a variant of its own.
#[derive(Clone, Debug, Default, PartialEq)]
#[repr(C, u8)]
#[allow(missing_docs, reason = "the variants are Thrift's types")]
pub enum Value {
    /// An optional field that is not set.
    #[default]
    Absent = 0,
    Bool(bool) = 2,
    I8(i8) = 3,
    Double(f64) = 4,
    I16(i16) = 6,
    I32(i32) = 8,
    I64(i64) = 10,
    String(Text) = 11,
    /// Every field, in the schema's order.
    Struct(Array<Value>) = 12,
    /// Decoding leaves the keys strictly ascending; encoding keeps their order.
    Map(Array<Entry>) = 13,
    List(Array<Value>) = 15,
    Binary(Array<u8>) = BINARY,
    Bools(Array<bool>) = NUMBERS + 2,
    I8s(Array<i8>) = NUMBERS + 3,
    Doubles(Array<f64>) = NUMBERS + 4,
    I16s(Array<i16>) = NUMBERS + 6,
    I32s(Array<i32>) = NUMBERS + 8,
    I64s(Array<i64>) = NUMBERS + 10,
}

/// A key of a map, and its value.
#[derive(Clone, Debug, PartialEq)]
#[repr(C)]
#[allow(missing_docs, reason = "the names say it")]
pub struct Entry {
    pub key: Value,
    pub value: Value,
}

// A value's first byte is its tag: its type's code on the wire, but for these two.
pub const BINARY: u8 = 16;
pub const NUMBERS: u8 = 32;
// Its size, and the offsets of a number or an array's address, and of an array's length.
pub const SIZE: i32 = size_of::<Value>() as i32;
pub const PAYLOAD: i32 = align_of::<Value>() as i32;
pub const LEN: i32 = PAYLOAD + offset_of!(Array<u8>, len) as i32;

impl Value {
    /// Sorts a map by its keys, and keeps only the last entry for each. Other values stay as they are.
    pub fn sort_keys(&mut self) {
        if let Self::Map(entries) = self
            && !entries.is_sorted_by(|a, b| a.key.compare(&b.key).is_lt())
        {
            let mut sorted = take(entries).into_vec();
            sorted.reverse();
            sorted.sort_by(|a, b| a.key.compare(&b.key));
            sorted.dedup_by(|a, b| a.key == b.key);
            *entries = sorted.into();
        }
    }

    /// The value for `key` in a sorted map.
    pub fn get(&self, key: &Self) -> Option<&Self> {
        let Self::Map(entries) = self else { return None };
        let entry = entries.get(entries.partition_point(|entry| entry.key.compare(key).is_lt()))?;
        (entry.key == *key).then_some(&entry.value)
    }

    #[inline]
    fn compare(&self, key: &Self) -> Ordering {
        match (self, key) {
            (Self::I8(a), Self::I8(b)) => a.cmp(b),
            (Self::I16(a), Self::I16(b)) => a.cmp(b),
            (Self::I32(a), Self::I32(b)) => a.cmp(b),
            (Self::I64(a), Self::I64(b)) => a.cmp(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Binary(a), Self::Binary(b)) => a.cmp(b),
            _ => Ordering::Equal,
        }
    }
}

impl Item for Value {
    /// Most values are leaves, which are not worth a call to the recursive code that drops any value.
    #[inline]
    fn release(self) {
        use Value::*;
        match self {
            Absent | Bool(_) | I8(_) | Double(_) | I16(_) | I32(_) | I64(_) => forget(self),
            String(text) => drop(text),
            _ => drop(self),
        }
    }
}

impl Item for Entry {
    #[inline]
    fn release(self) {
        self.key.release();
        self.value.release();
    }
}
