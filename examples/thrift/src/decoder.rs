//! Builds the function that decodes one struct.
//!
//! Fields usually come in the schema's order, so the code for each is followed by a test for the next one's
//! header. Only when that fails does control go back to a switch over all headers. Bad input is a trap, which
//! costs good input one untaken branch; the frames that it abandons own nothing.

use std::mem::offset_of;

use davit_jit_runtime::IntCond::{Eq, Ne, Ugt};
use davit_jit_runtime::Type::{I8, I32, I64, Ptr};
use davit_jit_runtime::{
    Access, AliasClass, Builder, Cause, EntityRef, Hint, SourcePos, Trap, TrapCode, Value, Variable,
};

use crate::emit::{Emit, int_type};
use crate::host::{Arena, Host};
use crate::schema::{Schema, Struct, Type};
use crate::{Error, decoder_of};

const TRUNCATED: TrapCode = TrapCode::user(0);
const NOT_UTF8: TrapCode = TrapCode::user(1);
const WRONG_ELEMENTS: TrapCode = TrapCode::user(2);
const TOO_DEEP: TrapCode = TrapCode::user(3);
/// Its source position is the field's index plus one.
const MISSING: TrapCode = TrapCode::user(4);

/// With a class each, a store to the message does not force the arena's fields to be loaded again.
const ARENA: AliasClass = AliasClass(1);
const WORD: Access = Access::of(I64).in_class(AliasClass(2));

/// The error that a decoder's `trap` stands for.
pub fn explain(trap: Trap, schema: &Schema) -> Error {
    match (trap.code(), trap.backtrace().frames.first()) {
        (Some(TRUNCATED), _) => Error::Truncated,
        (Some(NOT_UTF8), _) => Error::NotUtf8,
        (Some(WRONG_ELEMENTS), _) => Error::WrongElements,
        (Some(TOO_DEEP), _) => Error::TooDeep,
        (Some(MISSING), Some(frame)) => schema[frame.id.index() / 2].missing(frame.position.0 as usize - 1),
        _ => match trap.into_cause() {
            Cause::Host(error) => {
                error.downcast().map_or_else(|other| Trap::host(other).into(), |ours| *ours)
            }
            Cause::Code(code) => Error::Trap(code.into()),
        },
    }
}

pub fn build(b: &mut Builder, definition: &Struct, host: &Host) {
    let (fields, zero, one) = (&definition.fields, b.iconst(I32, 0), b.iconst(I32, 1));
    let too_deep = b.icmp(Eq, b.param(3), zero);
    b.trap_if(too_deep, TOO_DEEP);
    let d = Decoder {
        host,
        arena: b.param(0),
        at: b.variable(Ptr),
        end: b.param(2),
        levels: b.sub(b.param(3), one),
    };
    b.set(d.at, b.param(1));
    let size = b.int(definition.slot(fields.len()) as i64);
    let record = d.allocate(b, size);
    let present: Vec<_> = fields.chunks(64).map(|_| b.variable(I64)).collect();
    let bodies: Vec<_> = fields.iter().map(|_| b.block()).collect();
    let [dispatch, unknown, done] = [(); 3].map(|()| b.block());
    b.jump(dispatch);

    b.switch_to(dispatch);
    let (at, [stop_bytes, header_bytes, field_bytes]) = (b.get(d.at), [1, 3, 4].map(|n| b.int(n)));
    d.need(b, stop_bytes);
    let code = b.load(I8, at, 0);
    b.jump_unless(code, done);
    d.need(b, field_bytes);
    let header = header_at(b, at);
    if let Some(first) = fields.first() {
        let expected = b.iconst(I32, first.header());
        let is_first = b.icmp(Eq, header, expected);
        b.jump_when(is_first, true, bodies[0], Hint::Likely);
    }
    let cases = fields.iter().zip(&bodies).map(|(field, &body)| (field.header() as u64, body, Hint::None));
    b.switch(header, (unknown, Hint::Unlikely), cases.skip(1));

    for (index, field) in fields.iter().enumerate() {
        b.switch_to(bodies[index]);
        b.advance(d.at, header_bytes);
        let word = d.value(b, &field.ty, false);
        d.store(b, record, definition.slot(index), word);
        let (bits, bit) = (b.get(present[index / 64]), b.int(1i64 << (index % 64)));
        let bits = b.or(bits, bit);
        b.set(present[index / 64], bits);
        let Some(next) = fields.get(index + 1) else {
            b.jump(dispatch);
            break;
        };
        let (at, ended) = (b.get(d.at), d.lacks(b, field_bytes));
        b.jump_when(ended, true, dispatch, Hint::Unlikely);
        let (header, expected) = (header_at(b, at), b.iconst(I32, next.header()));
        let is_next = b.icmp(Eq, header, expected);
        b.branch_hinted(is_next, bodies[index + 1], dispatch, Hint::Likely);
    }

    b.switch_to(unknown);
    let after = b.call(host.skip, &[at, d.end, d.levels])[0];
    b.set(d.at, after);
    b.jump(dispatch);

    b.switch_to(done);
    for (chunk, &bits) in present.iter().enumerate() {
        let bits = b.get(bits);
        d.store(b, record, chunk, bits);
    }
    for (index, _) in fields.iter().enumerate().filter(|(_, field)| field.required) {
        let (bits, bit, zero) = (b.get(present[index / 64]), b.int(1i64 << (index % 64)), b.int(0));
        let bit = b.and(bits, bit);
        let absent = b.icmp(Eq, bit, zero);
        b.set_position(SourcePos(index as u32 + 1));
        b.trap_if(absent, MISSING);
    }
    let after = b.ptr_add(at, stop_bytes);
    b.ret(&[record, after]);
}

/// Reads four bytes for three. Every field has a fourth.
fn header_at(b: &mut Builder, at: Value) -> Value {
    let (bytes, mask) = (b.load(I32, at, 0), b.iconst(I32, 0xff_ffff));
    b.and(bytes, mask)
}

struct Decoder<'a> {
    host: &'a Host,
    arena: Value,
    /// The next byte of the input, and the input's end.
    at: Variable,
    end: Value,
    /// How many more structs may open.
    levels: Value,
}

impl Decoder<'_> {
    /// Reads a value, and gives its word.
    fn value(&self, b: &mut Builder, ty: &Type, counted: bool) -> Value {
        match ty {
            Type::Bool => {
                let (byte, zero) = (self.number(b, 1, counted), b.iconst(I8, 0));
                let bit = b.icmp(Ne, byte, zero);
                b.zext(I64, bit)
            }
            Type::Int(8) | Type::Double => self.number(b, 8, counted),
            &Type::Int(bytes) => {
                let number = self.number(b, bytes, counted);
                b.sext(I64, number)
            }
            Type::String | Type::Binary => {
                let (len, seven, three) = (self.count(b, 1), b.int(7), b.int(3));
                let padded = b.add(len, seven);
                let words = b.ushr(padded, three);
                let (index, first) = self.contents(b, len, words);
                let (to, from) = (self.address(b, first), b.advance(self.at, len));
                if let Type::String = ty {
                    let invalid = b.call(self.host.copy_text, &[to, from, len])[0];
                    b.trap_if(invalid, NOT_UTF8);
                } else {
                    b.mem_copy(to, from, len);
                }
                index
            }
            Type::List(types) => self.rows(b, types),
            Type::Map(types) => {
                let index = self.rows(b, types);
                let has_int_keys = b.iconst(I32, matches!(types[0], Type::Int(_)).into());
                b.call(self.host.order_map, &[self.arena, index, has_int_keys]);
                index
            }
            Type::Struct(index) => {
                let at = b.get(self.at);
                let results = b.call(decoder_of(*index), &[self.arena, at, self.end, self.levels]);
                b.set(self.at, results[1]);
                results[0]
            }
        }
    }

    fn rows(&self, b: &mut Builder, types: &[Type]) -> Value {
        let mut wrong = b.iconst(I8, 0);
        for ty in types {
            let (code, expected) = (self.number(b, 1, false), b.iconst(I8, ty.wire().0.into()));
            let difference = b.xor(code, expected);
            wrong = b.or(wrong, difference);
        }
        b.trap_if(wrong, WRONG_ELEMENTS);
        let (count, width) =
            (self.count(b, types.iter().map(|ty| ty.wire().1).sum()), b.int(types.len() as i64));
        let words = b.mul(count, width);
        let (index, first) = self.contents(b, count, words);
        b.for_rows(first, words, types.len(), |b, row| {
            for (column, ty) in types.iter().enumerate() {
                let word = self.value(b, ty, types.iter().all(Type::is_number));
                self.store(b, row, column, word);
            }
        });
        index
    }

    /// Reads a count of things of `least` bytes or more, and refuses one that the input is too short for.
    fn count(&self, b: &mut Builder, least: u8) -> Value {
        let (count, least) = (self.number(b, 4, false), b.int(least));
        let count = b.zext(I64, count);
        let bytes = b.mul(count, least);
        self.need(b, bytes);
        count
    }

    /// Reads an integer of so many bytes, which the input is known to have if they were `counted`.
    fn number(&self, b: &mut Builder, bytes: u8, counted: bool) -> Value {
        let size = b.int(bytes);
        if !counted {
            self.need(b, size);
        }
        let at = b.advance(self.at, size);
        let number = b.load(int_type(bytes), at, 0);
        b.swapped(number)
    }

    fn need(&self, b: &mut Builder, bytes: Value) {
        let ended = self.lacks(b, bytes);
        b.trap_if(ended, TRUNCATED);
    }

    fn lacks(&self, b: &mut Builder, bytes: Value) -> Value {
        let at = b.get(self.at);
        let after = b.ptr_add(at, bytes);
        b.icmp(Ugt, after, self.end)
    }

    /// Allocates a word that holds `count`, and `words` more. Gives the index of each part.
    fn contents(&self, b: &mut Builder, count: Value, words: Value) -> (Value, Value) {
        let one = b.int(1);
        let size = b.add(words, one);
        let index = self.allocate(b, size);
        self.store(b, index, 0, count);
        (index, b.add(index, one))
    }

    /// The index of `size` new words of zeros. This may move the message.
    fn allocate(&self, b: &mut Builder, size: Value) -> Value {
        let (access, top_at) = (Access::of(I64).in_class(ARENA), offset_of!(Arena, top) as i32);
        let index = b.load_with(I64, access, self.arena, top_at);
        let top = b.add(index, size);
        b.store_with(access, self.arena, top_at, top);
        let limit = b.load_with(I64, access, self.arena, offset_of!(Arena, limit) as i32);
        let full = b.icmp(Ugt, top, limit);
        b.call_if(full, self.host.grow, &[self.arena]);
        index
    }

    fn address(&self, b: &mut Builder, index: Value) -> Value {
        let base =
            b.load_with(Ptr, Access::of(Ptr).in_class(ARENA), self.arena, offset_of!(Arena, base) as i32);
        b.word_at(base, index)
    }

    fn store(&self, b: &mut Builder, index: Value, offset: usize, word: Value) {
        let address = self.address(b, index);
        b.store_with(WORD, address, 8 * offset as i32, word);
    }
}
