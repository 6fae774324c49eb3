//! Reads the values of a snapshot out of a frame.

use crate::Owner;
use crate::walk::Registers;
use davit_codegen_x64::tables::{DecodedSnapshot, Item};
use davit_ir_core::*;

/// The values of `snapshot`, for the frame whose return address is at `top`.
///
/// # Safety
///
/// That frame must be at the snapshot's instruction, and `registers` must be its own.
pub(crate) unsafe fn read(
    snapshot: &DecodedSnapshot,
    top: usize,
    registers: &Registers,
    owner: &dyn Owner,
) -> Deopt {
    let (mut data, mut objects) = (Vec::with_capacity(snapshot.items.len()), Vec::new());
    let gather = |data: &[Datum], list: &[(usize, Note)]| {
        list.iter().map(|&(item, note)| (data[item], note)).collect()
    };
    for item in &snapshot.items {
        let datum = match *item {
            Item::Reg(Type::V128, _) | Item::Stack(Type::V128, _) => {
                // SAFETY: the caller's promise. A register's upper half follows its low one, as a slot's does.
                Datum::Vector(unsafe { address_of(item, top, registers).cast::<[u64; 2]>().read_unaligned() })
            }
            Item::Constant(Type::V128, bits) => Datum::Vector([bits, 0]),
            Item::Reg(ty, _) | Item::Stack(ty, _) => {
                // SAFETY: the caller's promise.
                Datum::Word(ty, unsafe { located(item, top, registers) })
            }
            Item::Constant(ty, bits) => Datum::Word(ty, bits),
            Item::Embedded(id) => Datum::Word(Type::Ref, owner.reference(id)),
            Item::Computed(ref node) => compute(node, &data),
            Item::Object(shape, ref fields) => {
                objects.push(VirtualObject { shape, fields: gather(&data, fields) });
                Datum::Object(objects.len() - 1)
            }
        };
        data.push(datum);
    }
    let frames = snapshot
        .frames
        .iter()
        .map(|frame| ExitFrame { resume: frame.resume, values: gather(&data, &frame.values) });
    Deopt {
        id: snapshot.id,
        reason: snapshot.reason,
        position: snapshot.position,
        frames: frames.collect(),
        objects,
    }
}

/// The bits of an item that is in a register or in the frame.
///
/// # Safety
///
/// As for [`read`].
pub(crate) unsafe fn located(item: &Item, top: usize, registers: &Registers) -> u64 {
    // SAFETY: a snapshot names only registers that survive to its place. A whole word can be read at any
    // slot, since the return address is above it.
    unsafe { address_of(item, top, registers).read_unaligned() & item.ty().mask() }
}

fn address_of(item: &Item, top: usize, registers: &Registers) -> *const u64 {
    match *item {
        Item::Reg(_, reg) => registers.0[reg.index()],
        Item::Stack(_, distance) => (top - distance as usize) as *const u64,
        _ => unreachable!("the item is in a register or in the frame"),
    }
}

/// Recovers the value of `node`, whose operands are indices of `data`. A pointer into an object keeps its base.
fn compute(node: &Node, data: &[Datum]) -> Datum {
    let operand = |index: usize| node.inline_operands().get(index).map(|item| data[item.index()]);
    let bits = |index| operand(index).and_then(Datum::bits).unwrap_or(0);
    match (node.op, operand(0)) {
        (
            Opcode::Untag | Opcode::PtrAdd,
            Some(Datum::Word(Type::Ref, base) | Datum::Interior { base, .. }),
        ) => {
            let address =
                if node.op == Opcode::Untag { bits(0) & bits(1) } else { bits(0).wrapping_add(bits(1)) };
            Datum::Interior { base, offset: address.wrapping_sub(base) }
        }
        (Opcode::Select | Opcode::SelectGuard, _) => {
            data[node.args[if bits(0) != 0 { 1 } else { 2 }].index()]
        }
        (_, first) => {
            let from = if let Some(Datum::Word(ty, _)) = first { ty } else { Type::Ptr };
            Datum::Word(
                node.ty,
                eval(node, from, [0, 1, 2].map(bits)).expect("what is recovered cannot trap")[0],
            )
        }
    }
}

/// The owned values of the frames, the innermost first, and then of the objects that were never allocated.
pub(crate) fn owned(deopt: &Deopt) -> impl Iterator<Item = (Datum, Note)> {
    let values = deopt.frames.iter().rev().flat_map(|frame| &frame.values);
    let all = values.chain(deopt.objects.iter().flat_map(|object| &object.fields)).copied();
    all.filter(|(datum, note)| note.owned && !matches!(datum, Datum::Object(_)))
}
