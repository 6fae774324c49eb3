//! Checks that a function is well formed: its structure, its types, and that definitions dominate uses.

use crate::{Cfg, Flow, limits, pointers, refill, typing};
use cranelift_entity::SecondaryMap;
use davit_ir_core::*;

const NOWHERE: u32 = u32::MAX;

pub(crate) const NO_CALL: &str = "`during_call` is not followed by a call";

/// Checks every rule on `func`, however it was made. Unreachable blocks need only be well typed.
pub fn verify(func: &Function) -> Result<(), IrError> {
    check_declaration(func)?;
    check_sizes(func)?;
    check_nodes(func)?;
    check_blocks(func)?;
    let mut flow = Flow::default();
    flow.compute(Cfg(func), func.layout[0], func.layout.iter().copied());
    check_phis(func, &flow)?;
    check_dominance(func, &flow, &mut Vec::new())?;
    pointers::check(func, &flow)
}

pub(crate) fn check_declaration(func: &Function) -> Result<(), IrError> {
    let signature = func.decls.get_signature_of(func.id);
    let checked = signature.ok_or("is not declared").and_then(typing::check_signature);
    checked.map_err(|rule| IrError::new(func, None, None, format!("the function {rule}")))
}

pub(crate) fn check_length(func: &Function, assignments: usize) -> Result<(), IrError> {
    if func.nodes.len() + func.pool.len() + assignments <= limits::NODES {
        return Ok(());
    }
    let cause = format!("it has more than {} values, listed operands and assignments", limits::NODES);
    Err(IrError::new(func, None, None, cause))
}

pub(crate) fn check_sizes(func: &Function) -> Result<(), IrError> {
    let is_words =
        |slot| func.slots.get(slot).is_some_and(|s| s.size.is_multiple_of(8) && matches!(s.align, 8 | 16));
    let has_duplicates = |slots: &[Slot]| {
        let mut is_listed = SecondaryMap::new();
        slots.iter().any(|&slot| std::mem::replace(&mut is_listed[slot], true))
    };
    check_length(func, 0)?;
    let cause = if let Some((slot, _)) =
        func.slots.iter().find(|(_, s)| !s.align.is_power_of_two() || s.align > 1 << 16)
    {
        format!("the alignment of {slot} is not a power of two up to 65536")
    } else if func.slots.values().map(|s| u64::from(s.size) + u64::from(s.align) - 1).sum::<u64>()
        > limits::SLOT_BYTES
    {
        format!("its stack slots take more than {} bytes", limits::SLOT_BYTES)
    } else if let Some(slot) = func.traced_slots.iter().find(|&&slot| !is_words(slot)) {
        format!("the traced {slot} is not made of aligned 8-byte words, or is aligned to over 16")
    } else if !func.traced_slots.is_sorted_by(|a, b| a < b) && has_duplicates(&func.traced_slots) {
        "a slot is traced twice".into()
    } else {
        return Ok(());
    };
    Err(IrError::new(func, None, None, cause))
}

/// Checks what all nodes need in order to be read at all, and the types of those that float.
fn check_nodes(func: &Function) -> Result<(), IrError> {
    let params = func.signature().params.len();
    if func.positions.len() != func.nodes.len() || func.nodes.len() < params {
        return Err(IrError::new(func, None, None, "its positions or parameters are missing"));
    }
    for (value, node) in func.nodes.iter() {
        let misplaced = match node.op {
            Opcode::Param => node.index() != value.index(),
            Opcode::Proj => node.args[0].index() + node.index() != value.index(),
            _ => value.index() < params || node.pool_range().is_some_and(|range| range.end > func.pool.len()),
        };
        if misplaced {
            return Err(IrError::new(
                func,
                None,
                Some(value),
                "the node or its operands are not where they belong",
            ));
        }
        // The projections of a removed instruction stay behind; using one fails the dominance check.
        let orphan = node.op == Opcode::Proj && func[node.args[0]].op == Opcode::Alias;
        if node.op.has(Effects::FLOATS) && node.op != Opcode::Alias && !orphan {
            typing::check(func, node)
                .map_err(|rule| IrError::new(func, None, Some(value), typing::explain(func, node, rule)))?;
        }
    }
    Ok(())
}

fn check_blocks(func: &Function) -> Result<(), IrError> {
    let mut laid_out = vec![false; func.blocks.len()];
    for &block in &func.layout {
        let insts = func.blocks.get(block).and_then(|data| func.order.get(data.range()));
        if insts.is_none_or(<[_]>::is_empty) || std::mem::replace(&mut laid_out[block.index()], true) {
            return Err(IrError::new(
                func,
                Some(block),
                None,
                "the block is empty, missing or laid out twice",
            ));
        }
    }
    let entry = *func.layout.first().ok_or_else(|| IrError::new(func, None, None, "it has no blocks"))?;
    let mut placed = vec![false; func.nodes.len()];
    for &block in &func.layout {
        let (insts, mut phis_allowed) = (func.insts(block), block != entry);
        let mut during = None;
        for (index, &inst) in insts.iter().enumerate() {
            let fail = |cause: &str| Err(IrError::new(func, Some(block), Some(inst), cause));
            let Some(node) = func.nodes.get(inst) else { return fail("there is no such node") };
            if node.op.has(Effects::FLOATS) || std::mem::replace(&mut placed[inst.index()], true) {
                return fail("the node belongs in no block, or is in two places");
            }
            if let Err(rule) = typing::check(func, node) {
                return fail(&typing::explain(func, node, rule));
            }
            let is_result =
                |v| func.nodes.get(v).is_some_and(|n| matches!(n.op, Opcode::Proj | Opcode::Alias));
            if !func.results(inst).skip(1).all(is_result) {
                return fail("the nodes for its later results are missing");
            }
            if let Some(during) = during.take_if(|_| node.is_essential())
                && !node.op.has(Effects::CALLS)
            {
                return Err(IrError::new(func, Some(block), Some(during), NO_CALL));
            }
            during = during.or((node.op == Opcode::DuringCall).then_some(inst));
            phis_allowed &= node.op == Opcode::Phi;
            if node.op == Opcode::Phi && !phis_allowed {
                return fail("a phi must be at the start of a block other than the entry");
            }
            match (node.op.has(Effects::ENDS), index + 1 == insts.len()) {
                (true, false) => return fail("instructions follow the end of the block"),
                (false, true) => {
                    return fail("the block does not end in a jump, branch, switch, return or trap");
                }
                _ => {}
            }
            if let Some((target, _)) =
                func.edges(node).find(|edge| edge.0 == entry || !laid_out[edge.0.index()])
            {
                return fail(&format!(
                    "{target} is the entry block or has no instructions, so no edge may lead to it"
                ));
            }
        }
    }
    Ok(())
}

/// Checks that each phi has one operand for each reachable predecessor, and none for other reachable blocks.
pub(crate) fn check_phis(func: &Function, flow: &Flow) -> Result<(), IrError> {
    let mut awaited = vec![false; func.blocks.len()];
    for &block in flow.order() {
        for &phi in func.phis(block) {
            let fail = |cause| Err(IrError::new(func, Some(block), Some(phi), cause));
            flow.preds(block).iter().for_each(|pred| awaited[pred.index()] = true);
            for (from, _) in func.incoming(&func[phi]) {
                if !func.blocks.is_valid(from)
                    || flow.is_reachable(from) && !std::mem::take(&mut awaited[from.index()])
                {
                    return fail(format!("the phi names {from} twice, or {from} is not a predecessor"));
                }
            }
            if let Some(pred) = flow.preds(block).iter().find(|pred| awaited[pred.index()]) {
                return fail(format!("the phi has no operand for the predecessor {pred}"));
            }
        }
    }
    Ok(())
}

/// Checks that every operand is defined on all paths to its use. `homes` is a buffer.
pub(crate) fn check_dominance(func: &Function, flow: &Flow, homes: &mut Vec<u32>) -> Result<(), IrError> {
    refill(homes, func.nodes.len(), NOWHERE);
    let available = |homes: &[u32], value: Value, at: Block| {
        let mut home = homes[value.index()];
        if home == NOWHERE {
            let node = &func[value];
            if node.op != Opcode::Proj {
                return node.op.has(Effects::FLOATS) && node.op != Opcode::Alias;
            }
            home = homes[node.args[0].index()];
        }
        home == at.as_u32() || home != NOWHERE && flow.dominates(Block::from_u32(home), at)
    };
    let fail = |block, inst, value| {
        let cause = format!(
            "it uses {value} (`{}`), which is not defined on every path to here",
            func[value].op.name()
        );
        Err(IrError::new(func, Some(block), Some(inst), cause))
    };
    for &block in flow.order() {
        for &inst in func.insts(block) {
            let node = &func[inst];
            if node.op != Opcode::Phi
                && let Some(&value) = func.operands(node).iter().find(|&&v| !available(homes, v, block))
            {
                return fail(block, inst, value);
            }
            homes[inst.index()] = block.as_u32();
        }
    }
    for &block in flow.order() {
        for &phi in func.phis(block) {
            let mut incoming = func.incoming(&func[phi]);
            if let Some((_, value)) =
                incoming.find(|&(from, v)| flow.is_reachable(from) && !available(homes, v, from))
            {
                return fail(block, phi, value);
            }
        }
    }
    Ok(())
}
