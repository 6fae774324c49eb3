//! Removes the instructions and phis on which nothing essential depends.
//!
//! It marks from the essential instructions along use-def chains, so a dead cycle of phis goes too. What
//! reads the flags needs what sets them, and a bundle lives or dies as a whole. A debug value keeps nothing alive.

use cranelift_entity::SecondaryMap;
use davit_ir_lir::*;

/// Removes dead code.
#[derive(Clone, Copy, Debug, Default)]
pub struct DeadCode;

impl Pass for DeadCode {
    fn name(&self) -> &'static str {
        "machine-dce"
    }

    fn run(&mut self, editor: &mut Editor<'_>) {
        let (func, chains) = (editor.func(), editor.chains());
        let (mut insts, mut phis) = (SecondaryMap::<Inst, bool>::new(), SecondaryMap::<VReg, bool>::new());
        let mut open: Vec<_> =
            func.insts.keys().filter(|&inst| func.is_essential(inst)).map(Def::Inst).collect();
        while let Some(def) = open.pop() {
            match def {
                Def::Inst(inst) if !std::mem::replace(&mut insts[inst], true) => {
                    open.extend(func.uses(inst).filter_map(|vreg| chains.def(vreg)));
                    open.extend(companions(func, inst).map(Def::Inst));
                }
                Def::Phi(block, position)
                    if !std::mem::replace(&mut phis[func.phis(block)[position]], true) =>
                {
                    open.extend(
                        func.preds(block).iter().filter_map(|&edge| chains.def(func.args(edge)[position])),
                    );
                }
                _ => {}
            }
        }
        let dead_phis: Vec<_> = func.phis.iter().copied().filter(|&phi| !phis[phi]).collect();
        func.insts.keys().filter(|&inst| !insts[inst]).for_each(|inst| editor.remove(inst));
        dead_phis.into_iter().for_each(|phi| editor.remove_phi(phi));
    }
}

/// The neighbours without which `inst` cannot stay.
fn companions(func: &Function, inst: Inst) -> impl Iterator<Item = Inst> {
    let (previous, next) =
        (inst.as_u32().checked_sub(1).map(Inst::from_u32), Inst::from_u32(inst.as_u32() + 1));
    let leans_back =
        |&previous: &Inst| func.marks(inst).contains(Marks::BUNDLED) || func.feeds_flags(previous);
    previous.filter(leans_back).into_iter().chain(func.marks(next).contains(Marks::BUNDLED).then_some(next))
}
