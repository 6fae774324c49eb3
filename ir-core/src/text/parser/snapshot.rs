//! Reads snapshots and objects, and what follows the operands of an exit.

use super::Cursor;
use crate::text::diagnostic::Parsed;
use crate::text::syntax::*;
use crate::*;

/// Reads `[function, position](values) in caller`, or `shape(fields)`.
pub(super) fn description<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<()> {
    if inst.op == Opcode::Object {
        let shape = input.integer("a shape")?;
        inst.detail = Detail::Object(shape, noted_values(input, inst)?);
        return Ok(());
    }
    input.expect("[")?;
    let function = input.integer("the number of a function")?;
    input.expect(",")?;
    let position = input.integer("a position")?;
    input.expect("]")?;
    inst.detail = Detail::Snapshot(Resume { function, position }, noted_values(input, inst)?);
    if input.eat("in") {
        inst.operands.insert(0, input.operand()?);
        inst.aux = 1;
    }
    Ok(())
}

fn noted_values<'a>(input: &mut Cursor<'a>, inst: &mut Inst<'a>) -> Parsed<Vec<Note>> {
    input.parenthesized(|input| {
        inst.operands.push(input.operand()?);
        let owned = input.eat("owned");
        Ok(Note { owned, tag: if input.eat("tag") { input.integer("a tag up to 255")? } else { 0 } })
    })
}

/// Reads the reason and the id. An exit that states no id has the one after that of the exit above it.
pub(super) fn exit(input: &mut Cursor, inst: &mut Inst, next: &mut u32) -> Parsed<()> {
    while input.eat(",") {
        if input.eat("reason") {
            inst.aux = input.integer("a reason up to 65535")?;
        } else if input.eat("id") {
            *next = input.integer("an exit id")?;
        } else {
            return input.expected("`reason` or `id`");
        }
    }
    inst.detail = Detail::Exit(ExitId(std::mem::replace(next, next.wrapping_add(1))));
    Ok(())
}
