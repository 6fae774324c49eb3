//! Builds the function that encodes one struct. It cannot fail: the message is valid, and the output has room.
//!
//! Lengths and optional fields make branches that are hard to predict, so the code rather writes too much and
//! then moves on by the right amount. It reads up to [`SLACK`] bytes past a value, and writes as far.

use davit_jit_runtime::Type::{I8, I32, I64, Ptr};
use davit_jit_runtime::{Builder, Hint, IntCond, Value, Variable};

use crate::emit::{Emit, int_type};
use crate::encoder_of;
use crate::message::SLACK;
use crate::schema::{Struct, Type};

pub fn build(b: &mut Builder, definition: &Struct) {
    let encoder = Encoder { words: b.param(0), out: b.variable(Ptr) };
    b.set(encoder.out, b.param(2));
    let record = b.word_at(encoder.words, b.param(1));
    for (index, field) in definition.fields.iter().enumerate() {
        let write = |b: &mut Builder| {
            // One store for three bytes. The value overwrites the fourth.
            let header = b.iconst(I32, field.header());
            encoder.put(b, header, 3);
            let word = b.load(I64, record, 8 * definition.slot(index) as i32);
            encoder.value(b, &field.ty, word);
        };
        if field.required {
            write(b);
            continue;
        }
        let (bits, bit) = (b.load(I32, record, 4 * (index as i32 / 32)), b.iconst(I32, 1 << (index % 32)));
        let (present, before) = (b.and(bits, bit), b.get(encoder.out));
        if let Type::List(_) | Type::Map(_) | Type::Struct(_) = field.ty {
            b.when(present, write);
        } else {
            write(b);
            let after = b.get(encoder.out);
            let out = b.select(present, after, before);
            b.set(encoder.out, out);
        }
    }
    encoder.put_byte(b, 0);
    let end = b.get(encoder.out);
    b.ret(&[end]);
}

struct Encoder {
    words: Value,
    out: Variable,
}

impl Encoder {
    fn value(&self, b: &mut Builder, ty: &Type, word: Value) {
        match ty {
            Type::Bool | Type::Int(_) | Type::Double => self.put_number(b, word, ty.wire().1),
            Type::String | Type::Binary => {
                let ((len, first), slack) = (self.counted(b, word), b.int(SLACK as i64));
                let (to, from) = (b.advance(self.out, len), b.word_at(self.words, first));
                let (is_long, long, done) = (b.icmp(IntCond::Ugt, len, slack), b.block(), b.block());
                b.jump_when(is_long, true, long, Hint::Unlikely);
                b.mem_copy(to, from, slack);
                b.jump(done);
                b.switch_to(long);
                b.mem_copy(to, from, len);
                b.jump(done);
                b.switch_to(done);
            }
            Type::List(types) if types[0].is_number() => {
                self.put_byte(b, types[0].wire().0);
                let ((count, first), size) = (self.counted(b, word), b.int(types[0].wire().1));
                let (start, bytes) = (b.get(self.out), b.mul(count, size));
                self.rows(b, &[&types[0]; SLACK / 8], first, count);
                b.set(self.out, start);
                b.advance(self.out, bytes);
            }
            Type::List(types) | Type::Map(types) => {
                types.iter().for_each(|ty| self.put_byte(b, ty.wire().0));
                let ((count, first), width) = (self.counted(b, word), b.int(types.len() as i64));
                let words = b.mul(count, width);
                self.rows(b, &Vec::from_iter(types), first, words);
            }
            Type::Struct(index) => {
                let out = b.get(self.out);
                let end = b.call(encoder_of(*index), &[self.words, word, out])[0];
                b.set(self.out, end);
            }
        }
    }

    /// Writes whole rows of `types`, until they have covered so many `words` from `first`.
    fn rows(&self, b: &mut Builder, types: &[&Type], first: Value, words: Value) {
        b.for_rows(first, words, types.len(), |b, index| {
            for (ty, column) in types.iter().zip(0..) {
                let row = b.word_at(self.words, index);
                let word = b.load(I64, row, 8 * column);
                self.value(b, ty, word);
            }
        });
    }

    /// Writes the count that starts the contents at `word`. Gives it, and the index of the word after it.
    fn counted(&self, b: &mut Builder, word: Value) -> (Value, Value) {
        let (contents, one) = (b.word_at(self.words, word), b.int(1));
        let count = b.load(I64, contents, 0);
        self.put_number(b, count, 4);
        (count, b.add(word, one))
    }

    fn put_number(&self, b: &mut Builder, word: Value, bytes: u8) {
        let narrow = if bytes == 8 { word } else { b.trunc(int_type(bytes), word) };
        let number = b.swapped(narrow);
        self.put(b, number, bytes);
    }

    fn put_byte(&self, b: &mut Builder, byte: u8) {
        let byte = b.iconst(I8, byte.into());
        self.put(b, byte, 1);
    }

    fn put(&self, b: &mut Builder, value: Value, bytes: u8) {
        let bytes = b.int(bytes);
        let out = b.advance(self.out, bytes);
        b.store(out, 0, value);
    }
}
