//! A pass that shortens the lives of values, since registers are few.
//!
//! An instruction that is the last use of two values frees a register, so it moves up to where its operands
//! are ready. One that is the last use of none takes a register, so it moves down to where its result is read.

use davit_ir_lir::*;

/// The farthest that an instruction moves.
const REACH: usize = 16;

pub struct Schedule;

impl Pass for Schedule {
    fn name(&self) -> &'static str {
        "schedule"
    }

    /// Each direction is planned on the committed function.
    fn run(&mut self, editor: &mut Editor<'_>) {
        for plan in [sink, hoist] {
            editor.func_mut().mark_kills();
            let mut moves: Vec<(Inst, Inst)> = Vec::new();
            for inst in editor.func().insts.keys() {
                // Moves whose stretches overlap could pass each other.
                let floor = moves.last().map(|&(moved, to)| moved.max(to));
                moves
                    .extend(plan(editor, inst).filter(|&to| Some(inst.min(to)) > floor).map(|to| (inst, to)));
            }
            moves.into_iter().for_each(|(inst, to)| editor.move_to(inst, At::Before(to)));
            editor.commit();
        }
    }
}

fn ended(func: &Function, inst: Inst) -> usize {
    func.uses(inst).filter(|&vreg| func.kills(inst, vreg)).count()
}

/// Whether an instruction can go just before `inst`.
fn is_gap(editor: &Editor, inst: Inst) -> bool {
    editor.clear_place_before(inst) == At::Before(inst)
}

/// The later instruction before which `inst` is best.
fn sink(editor: &Editor, inst: Inst) -> Option<Inst> {
    let func = editor.func();
    if !func.is_safe_to_move(inst, true)
        || ended(func, inst) != 0
        || editor.chains().all_defs_dead(func, inst)
    {
        return None;
    }
    let needs_it = |other: Inst| {
        func.descriptor(other).has(Traits::ENDS)
            || !func.debug_values(other).is_empty()
            || func.defs(inst).any(|vreg| func.reads(other, vreg))
            || func.uses(inst).any(|vreg| func.kills(other, vreg))
    };
    let (next, later) = (Inst::from_u32(inst.as_u32() + 1), (inst.as_u32() + 1..).map(Inst::from_u32));
    let stop = later.take(REACH).find(|&other| needs_it(other))?;
    Some(stop).filter(|&stop| stop != next && is_gap(editor, stop) && func.debug_values(stop).is_empty())
}

/// The earlier instruction before which `inst` is best.
fn hoist(editor: &Editor, inst: Inst) -> Option<Inst> {
    let func = editor.func();
    let start = func.blocks[editor.chains().block_of(inst)].insts.start;
    let can_pass =
        |&other: &Inst| !func.uses(inst).any(|vreg| func.writes(other, vreg) || func.reads(other, vreg));
    let earlier = (start..inst.as_u32()).rev().map(Inst::from_u32).take(REACH).take_while(can_pass);
    let first = earlier.filter(|&other| is_gap(editor, other)).last();
    first.filter(|_| func.is_safe_to_move(inst, true) && ended(func, inst) >= 2)
}
