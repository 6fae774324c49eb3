//! Builds the function that decodes one struct.
//!
//! Each allocation joins the tree before it is filled, so after a fault the caller has a tree that it can drop.
//! Fields usually come in the schema's order, so the code for each is followed by a test for the next one's
//! header. Only when that fails does control go back to a switch over all headers.

use davit_jit_runtime::IntCond::{Eq, Ne, Slt, Ugt};
use davit_jit_runtime::Type::{I8, I32, I64, Ptr};
use davit_jit_runtime::{Builder, EntityRef, Hint, SigId, Value};

use crate::emit::Emitter;
use crate::error::{Flaw, place};
use crate::schema::{Struct, Type};
use crate::value::{LEN, PAYLOAD, SIZE};
use crate::{decoder_of, host};

pub fn build(b: &mut Builder, index: usize, definition: &Struct) {
    let (fields, record, e) = (&definition.fields, b.param(0), &mut Emitter::new(b, index));
    let count = e.int(fields.len() as i64);
    let first = allocate_values(e, &Type::Struct(index), record, count, 1);
    let bodies: Vec<_> = fields.iter().map(|_| e.b.block()).collect();
    let [dispatch, unknown, done] = [(); 3].map(|()| e.b.block());
    let [stop_bytes, header_bytes, field_bytes] = [1, 3, 4].map(|n| e.int(n));
    let expect = |e: &mut Emitter, position: usize| {
        let Some(field) = fields.get(position) else { return e.b.jump(dispatch) };
        let at = e.b.get(e.at);
        let after = e.b.ptr_add(at, field_bytes);
        let ended = e.b.icmp(Ugt, after, e.end);
        e.b.jump_when(ended, true, dispatch, Hint::Unlikely);
        let header = header_at(e.b, at);
        let is_next = e.is(Eq, header, field.header());
        e.b.branch_hinted(is_next, bodies[position], dispatch, Hint::Likely);
    };
    expect(e, 0);

    for (position, field) in fields.iter().enumerate() {
        e.b.switch_to(bodies[position]);
        e.place = place(index, Some(position));
        let (at, value) = (e.b.get(e.at), e.offset(first, position as i32 * SIZE));
        let after = e.b.ptr_add(at, header_bytes);
        e.b.set(e.at, after);
        read(e, &field.ty, value);
        expect(e, position + 1);
    }

    e.b.switch_to(dispatch);
    e.place = place(index, None);
    let (at, after_stop) = e.need(stop_bytes);
    let code = e.b.load(I8, at, 0);
    e.b.jump_unless(code, done);
    e.need(field_bytes);
    let header = header_at(e.b, at);
    let cases = fields.iter().zip(&bodies).map(|(field, &body)| (field.header() as u64, body, Hint::None));
    e.b.switch(header, (unknown, Hint::Unlikely), cases);

    e.b.switch_to(unknown);
    let end = e.b.bitcast(I64, e.end);
    let after = call(e, host::skip as _, [at, end, e.levels]);
    e.check(after, e.place);
    e.b.set(e.at, after);
    e.b.jump(dispatch);

    e.b.switch_to(done);
    for (position, _) in fields.iter().enumerate().filter(|(_, field)| field.required) {
        let tag = e.b.load(I8, first, position as i32 * SIZE);
        e.place = place(index, Some(position));
        e.fail_if(Eq, tag, 0, Flaw::Missing);
    }
    e.b.ret(&[after_stop]);
}

/// Reads four bytes for three. Every field has a fourth.
fn header_at(b: &mut Builder, at: Value) -> Value {
    let (bytes, mask) = (b.load(I32, at, 0), b.iconst(I32, 0xff_ffff));
    b.and(bytes, mask)
}

/// Reads a `ty` into `value`, which is absent or has that type already.
fn read(e: &mut Emitter, ty: &Type, value: Value) {
    let types = match ty {
        &Type::Number(code, size) => {
            let at = e.take_fixed(size);
            let (number, tag) = (e.load_turned((code, size), at, 0), e.b.iconst(I8, code.into()));
            e.b.store(value, 0, tag);
            return e.b.store(value, PAYLOAD, number);
        }
        Type::Struct(index) => return e.call_struct(decoder_of(*index), value),
        Type::String | Type::Binary => &[][..],
        Type::List(types) | Type::Map(types) => types,
    };
    let at = e.take_fixed(ty.wire().1);
    for (ty, column) in types.iter().zip(0..) {
        let code = e.b.load(I8, at, column);
        e.fail_if(Ne, code, ty.wire().0, Flaw::WrongType);
    }
    let count = e.load_turned((8, 4), at, types.len() as i32);
    e.fail_if(Slt, count, 0, Flaw::Length);
    let count = e.b.zext(I64, count);
    let least = e.times(count, types.iter().map(|ty| ty.wire().1).sum::<u8>().max(1));
    if let [] | [Type::Number(..)] = types {
        let (from, number) = (e.take(least), types.first().map(Type::wire));
        if let Type::String = ty {
            let result = call(e, host::validate as _, [from, count, count]);
            e.check(result, e.place);
        }
        let to = allocate(e, ty, value, [count, least], number.map_or(1, |(_, size)| size.into()));
        return match number {
            Some(number) => e.copy_turned(number, to, from, least),
            None => e.b.mem_copy(to, from, count),
        };
    }
    e.need(least);
    let first = allocate_values(e, ty, value, count, types.len() as i32);
    // The fewest bytes of the parts to come are held back, so nested counts cannot all claim the same input.
    let (end, outer, held) = (e.b.variable(Ptr), e.end, e.times(least, -1));
    let nearer = e.b.ptr_add(outer, held);
    e.b.set(end, nearer);
    e.each_part(types, first, count, |e, ty, part| {
        let before = e.b.get(end);
        e.end = e.offset(before, ty.wire().1);
        e.b.set(end, e.end);
        read(e, ty, part);
    });
    e.end = outer;
    if let Type::Map(_) = ty {
        call(e, host::sort_keys as _, [value, count, count]);
    }
}

/// Makes `value` a `ty` with `count` rows of `width` absent values, and gives the address of the first.
fn allocate_values(e: &mut Emitter, ty: &Type, value: Value, count: Value, width: i32) -> Value {
    let (budget, values, bytes) = (e.b.param(4), e.times(count, width), e.times(count, width * SIZE));
    let before = e.b.load(I64, budget, 0);
    let left = e.b.sub(before, values);
    e.b.store(budget, 0, left);
    e.fail_if(Slt, left, 0, Flaw::TooLarge);
    let (first, zero) = (allocate(e, ty, value, [count, bytes], PAYLOAD), e.int(0));
    e.b.mem_fill(first, zero, bytes);
    first
}

/// Makes `value` a `ty` with `count` parts in so many `bytes`, which the caller must set before any fault.
fn allocate(e: &mut Emitter, ty: &Type, value: Value, [count, bytes]: [Value; 2], align: i32) -> Value {
    let (align, tag) = (e.int(align), e.b.iconst(I8, ty.tag().into()));
    let first = call(e, host::allocate as _, [value, bytes, align]);
    e.b.store(value, 0, tag);
    e.b.store(value, PAYLOAD, first);
    e.b.store(value, LEN, count);
    first
}

/// Calls a function of [`host`]. One that needs fewer arguments ignores the rest.
fn call(e: &mut Emitter, function: *const (), args: [Value; 3]) -> Value {
    e.b.call_native(SigId::new(0), function as usize, &args)[0]
}
