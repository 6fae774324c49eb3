//! Builds the function that encodes one struct, in a single pass that checks each value's tag as it goes.

use davit_jit_runtime::IntCond::{Eq, Ne, Ugt};
use davit_jit_runtime::Type::{I8, I32, I64, Ptr};
use davit_jit_runtime::{Builder, Value};

use crate::emit::Emitter;
use crate::encoder_of;
use crate::error::{Flaw, place};
use crate::schema::{Struct, Type};
use crate::value::{LEN, PAYLOAD, SIZE};

pub fn build(b: &mut Builder, index: usize, definition: &Struct) {
    let (record, e) = (b.param(0), &mut Emitter::new(b, index));
    let tag = e.b.load(I8, record, 0);
    e.fail_if(Ne, tag, Type::Struct(index).tag(), Flaw::WrongType);
    let (first, count) = (e.b.load(Ptr, record, PAYLOAD), e.b.load(I64, record, LEN));
    e.fail_if(Ne, count, definition.fields.len() as i64, Flaw::WrongType);
    for (position, field) in definition.fields.iter().enumerate() {
        e.place = place(index, Some(position));
        let (value, next) = (e.offset(first, position as i32 * SIZE), e.b.block());
        if !field.required {
            let tag = e.b.load(I8, value, 0);
            e.b.jump_unless(tag, next);
        }
        write(e, &field.ty, value, Some(field.header()));
        e.b.jump(next);
        e.b.switch_to(next);
    }
    let (at, stop) = (e.take_fixed(1), e.b.iconst(I8, 0));
    e.b.store(at, 0, stop);
    let end = e.b.get(e.at);
    e.b.ret(&[end]);
}

/// Writes `value`, after its `header` if it is a field. One check for room covers all that has a fixed size.
fn write(e: &mut Emitter, ty: &Type, value: Value, header: Option<i64>) {
    let tag = e.b.load(I8, value, 0);
    let is_other = e.is(Ne, tag, ty.tag());
    e.return_if(is_other, |e| {
        e.fail_if(Eq, tag, 0, Flaw::Missing);
        e.fault(Flaw::WrongType)
    });
    let (size, header_size) = (ty.wire().1, if header.is_some() { 3 } else { 0 });
    let start = e.take_fixed(header_size + size);
    if let Some(header) = header {
        // One store for three bytes. The value overwrites the fourth.
        let header = e.b.iconst(I32, header);
        e.b.store(start, 0, header);
    }
    let at = e.offset(start, header_size);
    let types = match ty {
        Type::Number(..) => {
            let number = e.load_turned(ty.wire(), value, PAYLOAD);
            return e.b.store(at, 0, number);
        }
        Type::Struct(index) => {
            e.b.set(e.at, at);
            return e.call_struct(encoder_of(*index), value);
        }
        Type::String | Type::Binary => &[][..],
        Type::List(types) | Type::Map(types) => types,
    };
    for (ty, column) in types.iter().zip(0..) {
        let code = e.b.iconst(I8, ty.wire().0.into());
        e.b.store(at, column, code);
    }
    let (first, count) = (e.b.load(Ptr, value, PAYLOAD), e.b.load(I64, value, LEN));
    e.fail_if(Ugt, count, i32::MAX, Flaw::Length);
    let narrow = e.b.trunc(I32, count);
    let turned = e.b.bswap(narrow);
    e.b.store(at, types.len() as i32, turned);
    match *types {
        [] => {
            let to = e.take(count);
            e.b.mem_copy(to, first, count);
        }
        [Type::Number(code, size)] => {
            let bytes = e.times(count, size);
            let to = e.take(bytes);
            e.copy_turned((code, size), to, first, bytes);
        }
        _ => e.each_part(types, first, count, |e, ty, part| write(e, ty, part, None)),
    }
}
