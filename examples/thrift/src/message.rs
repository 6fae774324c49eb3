//! A message in memory, and reading it.
//!
//! A message is one vector of 64-bit words, so it takes one allocation and can neither leak nor dangle. Each
//! value is a word: a number itself, with its sign extended, or else the index of its contents.
//!
//! | type | contents |
//! | --- | --- |
//! | string, binary | the length, then the bytes, padded with zeros |
//! | list | the count, then a word for each item |
//! | map | the count, then a key and a value for each entry, with the keys strictly ascending |
//! | struct | a bit for each field that is present, then a word for each field |
//!
//! Contents come after the word that refers to them, and no two words refer to the same contents. Strings
//! are UTF-8, and required fields are present. Word 0 is zero, so an absent field, whose word is zero too, reads
//! as empty. The outermost struct starts at word 1, and [`SLACK`] follows the last contents.

use std::cmp::Ordering;

use crate::Codec;
use crate::schema::{Schema, Struct, Type};

/// The spare bytes at the end of a message.
pub const SLACK: usize = 64;
const ROOT: u64 = 1;

/// An owned message that fits the schema of its [`Codec`].
#[derive(Clone)]
pub struct Message {
    codec: Codec,
    words: Vec<u64>,
}

impl Message {
    pub(crate) fn new(codec: &Codec, mut words: Vec<u64>) -> Self {
        words.extend([0; SLACK / 8]);
        Self { codec: codec.clone(), words }
    }

    /// The outermost struct.
    #[inline]
    pub fn view(&self) -> View<'_> {
        View { schema: &self.codec.0.schema, words: &self.words, ty: &self.codec.0.root, word: ROOT }
    }

    /// Appends the message to `out`, in the binary protocol.
    #[inline]
    pub fn encode(&self, out: &mut Vec<u8>) {
        // No word stands for more than a header of 3 bytes and 8 more, and the slack covers what is overwritten.
        out.reserve(11 * self.words.len());
        let start = out.spare_capacity_mut().as_mut_ptr().cast();
        // SAFETY: the words are as this module describes, for the encoder's own schema, and the output has room.
        // The encoder writes every byte up to the end that it returns.
        unsafe {
            let end = (self.codec.0.encode)(self.words.as_ptr(), ROOT, start);
            out.set_len(out.len() + (end.addr() - start.addr()));
        }
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.view().to_value().fmt(f)
    }
}

/// A value inside a [`Message`]. Each method gives `None` for a value of another type.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub(crate) schema: &'a Schema,
    words: &'a [u64],
    pub(crate) ty: &'a Type,
    pub(crate) word: u64,
}

impl<'a> View<'a> {
    /// A `bool`.
    pub fn as_bool(self) -> Option<bool> {
        matches!(self.ty, Type::Bool).then_some(self.word != 0)
    }

    /// An integer of any width.
    pub fn as_int(self) -> Option<i64> {
        matches!(self.ty, Type::Int(_)).then_some(self.word as i64)
    }

    /// A `double`.
    pub fn as_double(self) -> Option<f64> {
        matches!(self.ty, Type::Double).then_some(f64::from_bits(self.word))
    }

    /// A `string`.
    pub fn as_str(self) -> Option<&'a str> {
        let bytes = self.as_bytes().filter(|_| matches!(self.ty, Type::String))?;
        // SAFETY: a string is either copied from a `str` or validated by the decoder.
        Some(unsafe { str::from_utf8_unchecked(bytes) })
    }

    /// A `binary` or a `string`.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        matches!(self.ty, Type::String | Type::Binary).then(|| bytes(&self.words[self.word as usize..]))
    }

    /// The items of a list.
    pub fn items(self) -> Option<impl ExactSizeIterator<Item = Self>> {
        let Type::List(types) = self.ty else { return None };
        Some(self.rows().iter().map(move |&[item]| self.child(&types[0], item)))
    }

    /// The keys and values of a map, by ascending key.
    pub fn entries(self) -> Option<impl ExactSizeIterator<Item = (Self, Self)>> {
        let Type::Map(types) = self.ty else { return None };
        Some(
            self.rows()
                .iter()
                .map(move |&[key, value]| (self.child(&types[0], key), self.child(&types[1], value))),
        )
    }

    /// Searches a map for the value whose key `compare` finds equal, as [`slice::binary_search_by`] does.
    pub fn find(self, mut compare: impl FnMut(Self) -> Ordering) -> Option<Self> {
        let Type::Map(types) = self.ty else { return None };
        let rows = self.rows::<2>();
        let found = rows.binary_search_by(|row| compare(self.child(&types[0], row[0]))).ok()?;
        Some(self.child(&types[1], rows[found][1]))
    }

    /// The field `name` of a struct, if it is present.
    pub fn field(self, name: &str) -> Option<Self> {
        self.field_at(self.definition()?.fields.iter().position(|field| field.name == name)?)
    }

    /// Like [`View::field`], by the field's place in the schema's text, from 0.
    #[inline]
    pub fn field_at(self, index: usize) -> Option<Self> {
        let (definition, record) = (self.definition()?, &self.words[self.word as usize..]);
        let ty = &definition.fields.get(index)?.ty;
        (record[index / 64] >> (index % 64) & 1 != 0).then(|| self.child(ty, record[definition.slot(index)]))
    }

    fn definition(self) -> Option<&'a Struct> {
        if let Type::Struct(index) = *self.ty { Some(&self.schema[index]) } else { None }
    }

    fn rows<const N: usize>(self) -> &'a [[u64; N]] {
        let contents = &self.words[self.word as usize..];
        &contents[1..].as_chunks().0[..contents[0] as usize]
    }

    fn child(self, ty: &'a Type, word: u64) -> Self {
        Self { ty, word, ..self }
    }
}

impl Struct {
    /// Which word of the contents holds the field at `index`.
    pub fn slot(&self, index: usize) -> usize {
        self.fields.len().div_ceil(64) + index
    }
}

fn bytes(contents: &[u64]) -> &[u8] {
    &bytemuck::cast_slice(&contents[1..])[..contents[0] as usize]
}

/// Sorts the map at `index` by its keys. Of equal keys the last wins.
pub fn order_map(words: &mut [u64], index: usize, has_int_keys: bool) {
    fn order<K: Ord>(map: &mut [u64], key: impl Fn(u64) -> K) {
        let rows = map[1..].as_chunks_mut::<2>().0;
        if !rows.iter().map(|row| key(row[0])).is_sorted_by(|a, b| a < b) {
            let sorted: std::collections::BTreeMap<_, _> =
                rows.iter().map(|&row| (key(row[0]), row)).collect();
            rows.iter_mut().zip(sorted.values()).for_each(|(row, entry)| *row = *entry);
            map[0] = sorted.len() as u64;
        }
    }
    let end = index + 1 + 2 * words[index] as usize;
    let (map, later) = words.split_at_mut(end);
    if has_int_keys {
        order(&mut map[index..], u64::cast_signed);
    } else {
        order(&mut map[index..], |key| bytes(&later[key as usize - end..]));
    }
}
