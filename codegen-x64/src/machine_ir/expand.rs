//! Rewrites what x86-64 cannot encode into what it can, and finds what the frame must allow for.

use super::check::op_of;
use crate::lower::Lowered;
use crate::opcodes::Op;
use davit_ir_lir::*;

/// Rewrites the function, and gives the first instruction that needed that. In one that `is_allocated`, a copy
/// stays a copy.
pub fn expand(editor: &mut Editor, is_allocated: bool) -> Option<Inst> {
    let mut gap = Inst::from_u32(0);
    let insts = editor.func().insts.keys().filter(|&inst| {
        gap = if editor.func().is_joined(inst) { gap } else { inst };
        let has_changed = operands(editor, inst, gap);
        opcode(editor, inst, is_allocated) || has_changed
    });
    insts.min()
}

/// Constants that are too wide go in registers, and so does a symbol in an address, just before `gap`.
fn operands(editor: &mut Editor, inst: Inst, gap: Inst) -> bool {
    let (func, mut has_changed) = (editor.func(), false);
    let (size, roles, op) = (func.insts[inst].size, func.descriptor(inst).roles, op_of(func, inst));
    let starts: Vec<_> = func.positions(inst).map(|(index, _)| index).collect();
    for (index, &role) in starts.into_iter().zip(roles) {
        let (func, operand) = (editor.func(), editor.func().operands(inst)[index]);
        let wide = || func.wide[operand.payload as usize];
        let (class, bits) = match operand.kind {
            OperandKind::Imm if op == Op::Mov => {
                (RegClass::Int, operand.payload as i32 as u64 & u64::MAX >> (64 - 8 * size))
            }
            OperandKind::Wide => (RegClass::Int, wide()),
            OperandKind::Float if size == 4 => {
                (RegClass::Float, (f64::from_bits(wide()) as f32).to_bits().into())
            }
            OperandKind::Float => (RegClass::Float, wide()),
            OperandKind::Address if func.operands(inst)[index + 1].kind == OperandKind::Symbol => {
                let (symbol, base) = (func.operands(inst)[index + 1], editor.vreg(RegClass::Int, 8));
                editor.insert(At::Before(gap), Op::Symbol as u16, 8).reg(base).operand(symbol).finish();
                editor.set_operand(
                    inst,
                    index + 1,
                    Operand::virt(base).in_role(Role::USE.with(role.flags & RegFlags::LATE)),
                );
                has_changed = true;
                continue;
            }
            _ => continue,
        };
        let constant = editor.func_mut().constant(class, size, bits);
        editor.set_operand(inst, index, Operand::virt(constant).in_role(role));
        has_changed = true;
    }
    has_changed
}

/// Picks the opcode that does what `inst` says, and gives a call its default clobbers.
fn opcode(editor: &mut Editor, inst: Inst, is_allocated: bool) -> bool {
    let (func, machine) = (editor.func(), editor.machine());
    let (size, operands) = (func.insts[inst].size, func.operands(inst));
    match op_of(func, inst) {
        // A copy within one register is left out, so it would not clear the upper half.
        Op::Mov
            if size == 4
                && !is_allocated
                && operands[0].vreg().is_some()
                && operands[1].vreg().is_some_and(|source| func.vregs[source].bytes == 8) =>
        {
            editor.func_mut().insts[inst].opcode = Op::Movzx as u16;
        }
        Op::Store
            if size >= 4
                && operands[operands.len() - 1].kind != OperandKind::Imm
                && func
                    .access(inst)
                    .is_some_and(|access| access.flags.contains(AccessFlags::NON_TEMPORAL)) =>
        {
            editor.func_mut().insts[inst].opcode = Op::StoreNt as u16;
        }
        Op::Call | Op::CallSafepoint if !func.has_operand(inst, OperandKind::Clobbers) => {
            let clobbers = machine.all_allocatable() - machine.callee_saved;
            editor.add_operands(inst, 2, &[Operand::clobbers(clobbers)]);
        }
        _ => return false,
    }
    true
}

/// Adds what the function's calls destroy. One that calls or pushes has no use of the red zone.
pub fn survey(lowered: &mut Lowered) {
    let func = &lowered.lir;
    for inst in func.insts.keys() {
        let sets = func.operands(inst).iter().filter(|operand| operand.kind == OperandKind::Clobbers);
        for set in sets
            .map(|set| RegSet(set.payload))
            .chain((op_of(func, inst) == Op::Push).then_some(RegSet::EMPTY))
        {
            *lowered.clobbered.get_or_insert_default() |= set;
        }
    }
}
