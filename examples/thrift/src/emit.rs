//! Shorthands that the encoder and the decoder share.

use davit_jit_runtime::{Builder, IntCond, Type, Value, Variable};

/// Adds to [`Builder`].
pub trait Emit {
    fn int(&mut self, n: impl Into<i64>) -> Value;
    /// The address of the word at `index` from `base`.
    fn word_at(&mut self, base: Value, index: Value) -> Value;
    /// Moves `cursor` on by `bytes`, and gives where it was.
    fn advance(&mut self, cursor: Variable, bytes: Value) -> Value;
    /// The integer `x` in the other byte order.
    fn swapped(&mut self, x: Value) -> Value;
    fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self));
    /// Runs `body` on the index of each row of `width` words that starts within so many `words` of `first`.
    fn for_rows(&mut self, first: Value, words: Value, width: usize, body: impl FnOnce(&mut Self, Value));
}

/// The integer type of so many bytes.
pub fn int_type(bytes: u8) -> Type {
    [Type::I8, Type::I16, Type::I32, Type::I64][bytes.ilog2() as usize]
}

impl Emit for Builder {
    fn int(&mut self, n: impl Into<i64>) -> Value {
        self.iconst(Type::I64, n.into())
    }

    fn word_at(&mut self, base: Value, index: Value) -> Value {
        let shift = self.int(3);
        let offset = self.shl(index, shift);
        self.ptr_add(base, offset)
    }

    fn advance(&mut self, cursor: Variable, bytes: Value) -> Value {
        let before = self.get(cursor);
        let after = self.ptr_add(before, bytes);
        self.set(cursor, after);
        before
    }

    fn swapped(&mut self, x: Value) -> Value {
        if self.type_of(x) == Type::I8 { x } else { self.bswap(x) }
    }

    fn when(&mut self, condition: Value, body: impl FnOnce(&mut Self)) {
        let done = self.block();
        self.jump_unless(condition, done);
        body(self);
        self.jump(done);
        self.switch_to(done);
    }

    fn for_rows(&mut self, first: Value, words: Value, width: usize, body: impl FnOnce(&mut Self, Value)) {
        self.when(words, |b| {
            let (row, next, end) = (b.variable(Type::I64), b.block(), b.add(first, words));
            b.set(row, first);
            b.jump(next);
            b.switch_to(next);
            let (index, width) = (b.get(row), b.int(width as i64));
            body(b, index);
            let index = b.add(index, width);
            b.set(row, index);
            let more = b.icmp(IntCond::Ult, index, end);
            b.jump_if(more, next);
        });
    }
}
