//! Adds what makes a function not plain: bundles, undefined operands, live-out sets, narrowed classes and
//! debug values.

use crate::fuzz::Choices;
use anyhow::{bail, ensure};
use davit_ir_lir::*;
use std::collections::HashMap;

/// Tries a few additions, and keeps those that the verifier allows.
pub(super) fn add(c: &Choices, func: &mut Function, machine: &Machine) {
    let variables = ["a", "b", "c"].map(|name| func.variable(name));
    for c in c.parts(24) {
        let (mut changed, inst) = (func.clone(), Inst::from_u32(c.below(func.insts.len()) as u32));
        let registers = func.insts[inst].operands().filter(|&index| func.operands[index].vreg().is_some());
        let (notes, index) = (changed.notes.entry(inst).or_default(), c.any(registers));
        match (c.below(8), index.map(|index| (index, func.operands[index]))) {
            (0, Some((index, _))) => changed.operands[index].flags |= RegFlags::UNDEF,
            (1, Some((_, operand))) => {
                let vreg = VReg::from_u32(operand.payload);
                changed.classes.insert(
                    vreg,
                    machine.allocatable[func.vregs[vreg].class as usize] & RegSet(c.bits() as u32),
                );
            }
            (2, _) => {
                let (mut editor, end) = (Editor::new(&mut changed, machine), func.operands(inst).len());
                editor.add_operands(inst, end, &[Operand::new(OperandKind::LiveOut, 0)]);
                editor.finish();
            }
            (3 | 4, Some((_, operand))) => {
                notes.debug.push([c.pick(&variables), operand.in_role(Role::USE.with(RegFlags::DEBUG))]);
            }
            _ => notes.marks |= Marks::BUNDLED,
        }
        changed.link_bundles();
        if verify(&changed, machine).is_ok() {
            *func = changed;
        }
    }
}

/// Whether the additions may ask for more registers than there are.
pub(super) fn may_be_impossible(func: &Function) -> bool {
    !func.classes.is_empty() || func.notes.values().any(|notes| !notes.marks.is_empty())
}

/// Follows one path through the allocated function, with a fresh number for each value that is made, and
/// checks that each variable's place holds the number of its value.
pub(super) fn judge_variables(func: &Function, allocation: &Allocation) -> anyhow::Result<()> {
    if func.variables.is_empty() {
        return Ok(());
    }
    let (mut points, mut addresses) = (Vec::new(), HashMap::new());
    for block in func.blocks.keys() {
        points.push(Point::Block(block));
        for inst in func.insts_of(block) {
            points.extend(moves_before(allocation, inst).map(Point::Move));
            addresses.insert(inst, points.len() as u32);
            points.push(Point::Inst(inst));
        }
    }
    points.push(Point::Other);
    let ranges = locate_variables(func, allocation, &Vec::from_iter((0..).zip(points)))?;

    let (mut contents, mut values, mut bound) = (HashMap::new(), HashMap::new(), HashMap::new());
    let (mut block, mut made) = (Block::from_u32(0), 1u128 << 64);
    let apply = |contents: &mut HashMap<Location, u128>, copy: Move| {
        let read = |from| match from {
            Location::Constant(vreg) => func.vector_constant_of(vreg),
            _ => contents.get(&from).copied(),
        };
        let (from, to) = (read(copy.from).unwrap_or(u128::MAX), read(copy.to).unwrap_or(u128::MAX));
        contents.extend([(copy.to, from)].into_iter().chain(copy.swap.then_some((copy.from, to))));
    };
    for step in 0..60usize {
        for inst in func.insts_of(block) {
            moves_before(allocation, inst).for_each(|copy| apply(&mut contents, copy));
            for &[variable, value] in func.debug_values(inst) {
                let vreg = VReg::from_u32(value.payload);
                bound.insert(variable.payload, func.vector_constant_of(vreg).or(values.get(&vreg).copied()));
            }
            for range in ranges.iter().filter(|range| range.range.contains(&addresses[&inst])) {
                let found = match range.home {
                    Home::Reg(reg) => contents.get(&Location::Reg(reg)).copied(),
                    Home::Slot(offset) => contents.get(&Location::Slot(offset)).copied(),
                    Home::Constant(bits) => Some(bits),
                };
                let Some(&wanted) = bound.get(&range.variable) else {
                    bail!("{range:?} has no value at {inst}")
                };
                ensure!(found == wanted, "{range:?} is wrong at {inst}");
            }
            func.written_registers(inst).iter().for_each(|reg| _ = contents.remove(&Location::Reg(reg)));
            for def in func.operands(inst).iter().filter(|operand| operand.has(RegFlags::DEF)) {
                made += 1;
                values.insert(VReg::from_u32(def.payload), made);
                contents.insert(Location::Reg(def.reg()), made);
            }
        }
        let count = func.blocks[block].succs.len().max(1);
        let Some(edge) = func.succs(block).nth((step * step / 3 + made as usize) % count) else { break };
        allocation.on_edge(edge).iter().for_each(|&copy| apply(&mut contents, copy));
        block = func.edges[edge].to;
        let passed =
            func.args(edge).iter().map(|arg| func.vector_constant_of(*arg).unwrap_or_else(|| values[arg]));
        values.extend(func.phis(block).iter().copied().zip(passed.collect::<Vec<_>>()));
    }
    Ok(())
}

fn moves_before(allocation: &Allocation, inst: Inst) -> impl Iterator<Item = Move> {
    let later = &allocation.moves[allocation.moves.partition_point(|entry| entry.0 < inst)..];
    later.iter().take_while(move |entry| entry.0 == inst).map(|entry| entry.1)
}
