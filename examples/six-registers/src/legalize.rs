//! A pass that fits a function to the machine: its immediates, its branches, and the registers that can hold addresses.

use crate::machine::BUILT_IN;
use davit_ir_lir::*;

pub struct Legalize;

impl Pass for Legalize {
    fn name(&self) -> &'static str {
        "legalize"
    }

    fn run(&mut self, editor: &mut Editor<'_>) {
        for inst in editor.func().insts.keys() {
            load_immediates(editor, inst);
            if editor.func().condition(inst).is_some() {
                fall_through(editor, inst);
                use_built_in_condition(editor, inst);
            }
        }
        for vreg in editor.func().vregs.keys() {
            editor.narrow_class(vreg).expect("no operand is barred from the pointer registers");
        }
    }
}

/// Where only a register will do, an immediate becomes a constant one.
fn load_immediates(editor: &mut Editor, inst: Inst) {
    let (func, row) = (editor.func(), editor.func().descriptor(inst));
    let misfits = func.positions(inst).enumerate().filter(|&(position, (_, operands))| {
        operands[0].kind == OperandKind::Imm && row.rules.is_some_and(|rules| rules.needs_register(position))
    });
    for (position, index, imm) in
        Vec::from_iter(misfits.map(|(position, (index, operands))| (position, index, operands[0])))
    {
        let constant = editor.func_mut().constant(RegClass::Int, 8, imm.payload as i32 as u64);
        let role = row.roles.get(position).copied().unwrap_or(Role::USE);
        editor.set_operand(inst, index, Operand::virt(constant).in_role(role));
    }
}

/// A branch jumps to its first target, so the next block had better be the second.
fn fall_through(editor: &mut Editor, branch: Inst) {
    let (func, block) = (editor.func(), editor.chains().block_of(branch));
    let targets: Vec<_> =
        func.succs(block).map(|edge| (func.edges[edge].to, func.args(edge).to_vec())).collect();
    let is_next = targets[0].0.as_u32() == block.as_u32() + 1;
    let Some(opposite) = func.negated_condition(branch).filter(|_| is_next) else { return };
    editor.set_condition(branch, opposite);
    editor.clear_edges(block);
    for (index, (to, args)) in (3..).zip(targets.iter().rev()) {
        editor.set_operand(branch, index, Operand::block(*to));
        editor.add_edge(block, *to, args);
    }
}

/// `a > b` is `b < a`.
fn use_built_in_condition(editor: &mut Editor, branch: Inst) {
    let (func, first) = (editor.func(), editor.func().insts[branch].first as usize);
    if let Some(swapped) = func.swapped_condition(branch).filter(|_| func.condition(branch) >= Some(BUILT_IN))
    {
        editor.set_condition(branch, swapped);
        // Each takes its sub-register along, which `set_operand` would leave in place.
        editor.func_mut().operands.swap(first + 1, first + 2);
    }
}
