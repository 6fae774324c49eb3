//! Counts each value's uses, and marks the stretches of code without effects, in one backward walk.

use super::blocks::BlockInfo;
use super::snapshot::is_recovered;
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use davit_ir_core::{CallFlags, Effects, Function, MemFlags, Node, Opcode, Shape, Value};
use davit_ir_lir::VReg;
use davit_ir_ssa::refill;

/// What lowering knows of one SSA value.
#[derive(Clone, Copy, Default)]
pub(super) struct Info {
    /// How many live instructions use it.
    pub uses: u32,
    /// Equal for instructions with no effect and no block boundary between them; higher is earlier.
    /// For a constant, the scope in which `vreg` is shared.
    pub epoch: u32,
    pub vreg: PackedOption<VReg>,
    /// Its instruction is to be lowered: it is essential or a result is wanted, and nothing has absorbed it.
    pub is_needed: bool,
    /// Through how many recovered operations at most exits use it, and how many of its uses are theirs.
    pub depth: u8,
    pub described: u16,
}

/// Fills `info` and `blocks`, and says whether any call is cold.
pub(super) fn count(func: &Function, info: &mut Vec<Info>, blocks: &mut Vec<BlockInfo>) -> bool {
    // One more, on which the fields of a node that are no operands are counted.
    refill(info, func.nodes.len() + 1, Info::default());
    refill(blocks, func.layout.len(), BlockInfo::default());
    let (info, nodes) = (&mut info[..], func.nodes.as_values_slice());
    // Phis count as live, since the walk would meet some of their operands first.
    for (&block, record) in func.layout.iter().zip(&mut *blocks) {
        for &phi in func.phis(block) {
            func.operands(&nodes[phi.index()]).iter().for_each(|operand| info[operand.index()].uses += 1);
            record.phis += 1;
        }
    }
    let (mut epoch, mut has_cold_calls) = (0, false);
    for (&block, record) in func.layout.iter().zip(blocks).rev() {
        for &inst in func.insts(block)[record.phis as usize..].iter().rev() {
            let node = &nodes[inst.index()];
            let is_load = node.op == Opcode::Load;
            let has_effect = node.op.has(Effects::WRITES | Effects::TRAPS | Effects::ENDS)
                | is_load & node.access().has(MemFlags::VOLATILE);
            let is_essential = has_effect | is_load & node.access().has(MemFlags::TRAPS);
            epoch += u32::from(has_effect);
            let own = &mut info[inst.index()];
            (own.epoch, own.is_needed) = (epoch, is_essential);
            let own = *own;
            if !(is_essential
                || own.uses != 0
                || node.op.shape() == Shape::Flagged && info[inst.index() + 1].uses != 0)
            {
                continue;
            }
            if let Some(list) = node.list() {
                func.pool[list].iter().for_each(|operand| info[operand.index()].uses += 1);
                has_cold_calls |=
                    node.op.has(Effects::CALLS) && node.call_effects().flags.contains(CallFlags::COLD);
            } else {
                node.operands_or(Value::new(nodes.len()))
                    .iter()
                    .for_each(|operand| info[operand.index()].uses += 1);
            }
            if own.described != 0 || node.op.has(Effects::DESCRIBES) {
                count_descriptions(func, node, own, info);
            }
        }
        record.epoch = epoch;
    }
    has_cold_calls
}

fn count_descriptions(func: &Function, node: &Node, own: Info, info: &mut [Info]) {
    let describes = node.op.has(Effects::DESCRIBES);
    if describes || is_recovered(func, node, own) {
        for operand in func.operands(node) {
            let info = &mut info[operand.index()];
            info.described = info.described.saturating_add(1);
            info.depth = info.depth.max(if describes { 0 } else { own.depth + 1 });
        }
    }
}
