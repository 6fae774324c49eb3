//! A client's own pass, which knows one x86-64 opcode: it folds a load into the instruction that uses it.

use davit_codegen_x64::Op;
use davit_ir_lir::*;

/// How many instructions a load may move down.
const REACH: u32 = 16;

pub struct FoldLoads;

impl Pass for FoldLoads {
    fn name(&self) -> &'static str {
        "fold-loads"
    }

    fn run(&mut self, editor: &mut Editor<'_>) {
        let folds: Vec<_> =
            editor.func().insts.keys().filter_map(|load| Some((load, user_of(editor, load)?))).collect();
        for (load, (user, index)) in folds {
            // An instruction has one address, and an earlier fold may have given it that, or taken this one's.
            if editor.func().has_operand(user, OperandKind::Address) {
                continue;
            }
            let (address, access) = (editor.func().operands(load)[1..].to_vec(), editor.func().access(load));
            editor.remove_operand(user, index);
            editor.add_operands(user, index, &address);
            editor.func_mut().notes.entry(user).or_default().access = access;
            editor.remove(load);
        }
    }
}

/// The instruction and operand that can do the work of `load`.
fn user_of(editor: &Editor, load: Inst) -> Option<(Inst, usize)> {
    let (func, chains) = (editor.func(), editor.chains());
    if func.insts[load].opcode != Op::Mov as u16 || func.memory_effect(load) != MemoryEffect::Reads {
        return None;
    }
    let &[Use::Operand(user, index)] = chains.uses(func.defs(load).next()?) else { return None };
    let (rules, mut between) =
        (func.descriptor(user).rules?, (load.as_u32() + 1..user.as_u32()).map(Inst::from_u32));
    let fits = rules.accepts(index).contains(Accepts::ADDRESS)
        && func.operands(user)[index].has(RegFlags::ANY)
        && func.insts[user].size == func.insts[load].size
        && func.insts[user].opcode != Op::Mov as u16
        && chains.block_of(user) == chains.block_of(load)
        && user.as_u32() - load.as_u32() <= REACH;
    (fits && func.is_safe_to_move(load, between.any(|inst| func.is_load_fold_barrier(inst))))
        .then_some((user, index))
}
