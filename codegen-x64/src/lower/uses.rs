//! Counts each value's uses, and marks the stretches of code without effects, in one backward walk.

use super::blocks::BlockInfo;
use super::snapshot::is_recovered;
use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use davit_ir_core::{CallFlags, Effects, Function, MemFlags, Opcode, Value};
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

/// What matters of an opcode here, in bits that line up with those of a load's access.
#[derive(Clone, Copy)]
struct Kind {
    flags: u8,
    /// Those of the node's `aux` that count too.
    access_flags: u8,
}

/// No load moves past it.
const EFFECT: u8 = MemFlags::VOLATILE.bits();
const ESSENTIAL: u8 = EFFECT | MemFlags::TRAPS.bits();
/// It has over two operands, or several results.
const UNUSUAL: u8 = 1;

const KINDS: [Kind; Opcode::ALL.len()] = {
    let (mut table, mut i) = ([Kind { flags: 0, access_flags: 0 }; Opcode::ALL.len()], 0);
    while i < table.len() {
        let op = Opcode::ALL[i];
        let has_effect = op.has(Effects::WRITES.union(Effects::TRAPS).union(Effects::ENDS));
        let is_unusual = op.has(Effects::CALLS) || op.arity() > 2 || op.gives_two();
        table[i].flags = has_effect as u8 * EFFECT + is_unusual as u8 * UNUSUAL;
        table[i].access_flags = matches!(op, Opcode::Load) as u8 * ESSENTIAL;
        i += 1;
    }
    table
};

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
            let kind = KINDS[node.op as usize];
            let flags = node.aux as u8 & kind.access_flags | kind.flags;
            epoch += u32::from(flags & EFFECT != 0);
            let own = &mut info[inst.index()];
            (own.epoch, own.is_needed) = (epoch, flags & ESSENTIAL != 0);
            if flags & UNUSUAL != 0 || own.described != 0 {
                has_cold_calls |= count_unusual(func, inst, info);
            } else if own.is_needed || own.uses != 0 {
                let [a, b, _] = node.operands_or(Value::new(nodes.len()));
                info[a.index()].uses += 1;
                info[b.index()].uses += 1;
            }
        }
        record.epoch = epoch;
    }
    has_cold_calls
}

/// Counts the operands of any instruction, and says whether it is a cold call.
#[inline(never)]
fn count_unusual(func: &Function, inst: Value, info: &mut [Info]) -> bool {
    let (node, own) = (&func[inst], info[inst.index()]);
    if !(own.is_needed || own.uses != 0 || node.op.gives_two() && info[inst.index() + 1].uses != 0) {
        return false;
    }
    func.operands(node).iter().for_each(|operand| info[operand.index()].uses += 1);
    let describes = node.op.has(Effects::DESCRIBES);
    if describes || is_recovered(func, node, own) {
        for operand in func.operands(node) {
            let info = &mut info[operand.index()];
            info.described = info.described.saturating_add(1);
            info.depth = info.depth.max(if describes { 0 } else { own.depth + 1 });
        }
    }
    node.op.has(Effects::CALLS) && node.call_effects().flags.contains(CallFlags::COLD)
}
