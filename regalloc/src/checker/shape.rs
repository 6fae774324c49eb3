//! Checks that the allocated function is the given one, and that the tables of moves fit it.
//!
//! The allocator may write places, fill live-out sets, set `KILL` and `DEAD`, and exchange the virtual registers of
//! commuting operands. Fixed places are compared here, since only the original still states them.

use super::{CheckError, Fault, Site, instructions};
use davit_ir_lir::{Allocation, Block, Function, Inst, Marks, Operand, OperandKind, RegFlags, Traits};

pub(super) fn check(before: &Function, after: &Function, allocation: &Allocation) -> Result<(), CheckError> {
    Site::Function.require(same_skeleton(before, after), Fault::Changed)?;
    Site::Function.require(moves_fit(after, allocation), Fault::StrayMoves)?;
    for (block, inst) in instructions(before).filter(|entry| before.marks(entry.1).contains(Marks::BUNDLED)) {
        let has_moves = allocation.moves.binary_search_by_key(&inst, |entry| entry.0).is_ok();
        Site::MoveBefore(block, inst).require(!has_moves, Fault::InBundle)?;
    }
    instructions(before).try_for_each(|(block, inst)| same_operands(before, after, block, inst))
}

fn same_skeleton(a: &Function, b: &Function) -> bool {
    let blocks = |func: &Function| -> Vec<_> {
        func.blocks.values().map(|block| (block.insts, block.phis, block.succs, block.preds)).collect()
    };
    let edges = |func: &Function| -> Vec<_> {
        func.edges.values().map(|edge| (edge.from, edge.to, edge.args)).collect()
    };
    (&a.insts, &a.vregs, &a.phis, &a.phi_args, &a.preds, &a.wide, a.operands.len())
        == (&b.insts, &b.vregs, &b.phis, &b.phi_args, &b.preds, &b.wide, b.operands.len())
        && (&a.notes, &a.classes) == (&b.notes, &b.classes)
        && blocks(a) == blocks(b)
        && edges(a) == edges(b)
}

fn moves_fit(func: &Function, allocation: &Allocation) -> bool {
    allocation.moves.is_sorted_by_key(|&(inst, _)| inst)
        && allocation.moves.last().is_none_or(|&(inst, _)| func.insts.is_valid(inst))
        && allocation.edges.len() == func.edges.len()
        && allocation.edges.iter().all(|span| allocation.edge_moves.get(span.range()).is_some())
}

fn same_operands(before: &Function, after: &Function, block: Block, inst: Inst) -> Result<(), CheckError> {
    let (old, new) = (before.operands(inst), after.operands(inst));
    let exchanged = before.descriptor(inst).has(Traits::COMMUTES)
        && old.len() > 2
        && old[1].vreg().is_some_and(|first| new[2].vreg() == Some(first))
        && old[2].vreg().is_some_and(|second| new[1].vreg() == Some(second));
    let role = |operand: Operand| operand.flags - (RegFlags::KILL | RegFlags::DEAD);
    for (index, (&old, &new)) in old.iter().zip(new).enumerate() {
        let site = Site::Operand(block, inst, index);
        if old.vreg().is_none() {
            site.require(old == new || [old.kind, new.kind] == [OperandKind::LiveOut; 2], Fault::Changed)?;
            continue;
        }
        let same_value = old.vreg() == new.vreg() || exchanged && matches!(index, 1 | 2);
        site.require(same_value && role(old) == role(new), Fault::Changed)?;
        if old.has(RegFlags::FIXED) {
            site.require(old.place() == new.place(), Fault::NotFixed(old.reg()))?;
        }
    }
    Ok(())
}
