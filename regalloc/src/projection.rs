//! Allocates a function that is not [plain](Function::is_plain), by way of a plain one that stands for it.
//!
//! The walk knows nothing of these, so that ordinary functions pay nothing for them:
//!
//! - A bundle becomes one instruction, before which all its moves go.
//! - An undefined operand becomes a constant, whose loads are then dropped. If that is left in no register,
//!   any register will do.
//! - An operand of a narrowed class is fixed to a register of that class, the same one each time if it can be.
//! - An instruction with a live-out set becomes one that saves registers, for which the walk reports them.

use crate::crowded::Crowded;
use crate::{AllocError, Allocator};
use cranelift_entity::{EntityRef, PrimaryMap};
use davit_ir_lir::*;

const ENDINGS: RegFlags = RegFlags::KILL.union(RegFlags::DEAD);
/// With these, the walk would move a value to another operand, or part a tied pair.
const FREEDOMS: Traits = Traits::COMMUTES.union(Traits::UNTIES);

/// The walk reads nothing of an opcode but its traits from `CALLS` to `KEEPS`. This has a row for each set of them.
static ROWS: [Descriptor; 128] = {
    let (mut rows, mut index) = ([Descriptor::new("", &[]); 128], 0);
    while index < rows.len() {
        rows[index].traits = Traits::from_bits_retain(index as u16 * Traits::CALLS.bits());
        index += 1;
    }
    rows
};

const _: () = assert!(Traits::KEEPS.bits() == 64 * Traits::CALLS.bits());

struct Projection {
    plain: Function,
    /// The first instruction for which each stands.
    originals: PrimaryMap<Inst, Inst>,
    /// Operands of the function, each with the one that stands for it, by their indices in the pools.
    sources: Vec<(Inst, usize, usize)>,
}

pub fn run(
    allocator: &mut Allocator,
    machine: &Machine,
    func: &mut Function,
    allocation: &mut Allocation,
) -> Result<(), AllocError> {
    let mut plain = Function { descriptors: &ROWS, ..func.clone() };
    (plain.insts, plain.operands, plain.notes, plain.classes) = Default::default();
    let mut projection = Projection { plain, originals: PrimaryMap::new(), sources: Vec::new() };
    for block in func.blocks.keys() {
        let (Span { mut start, end }, first) = (func.blocks[block].insts, projection.plain.insts.len());
        while start < end {
            let (inst, members) = (Inst::from_u32(start), func.bundle(Inst::from_u32(start)));
            start = members.end;
            projection.add(func, inst, members).ok_or(AllocError::Operands(inst))?;
        }
        projection.plain.blocks[block].insts = Span::new(first..projection.plain.insts.len());
    }
    let outcome = allocator.run(machine, &mut projection.plain, allocation);
    outcome.map_err(|error| match error {
        AllocError::Operands(inst) => AllocError::Operands(projection.originals[inst]),
        AllocError::Roots(inst) => AllocError::Roots(projection.originals[inst]),
    })?;
    projection.give_places(machine, func);
    projection.give_reports(func, allocation);
    projection.give_moves(func, allocation);
    Ok(())
}

impl Projection {
    /// Adds the instruction for `members`, which start with `inst`.
    fn add(&mut self, func: &Function, inst: Inst, members: std::ops::Range<u32>) -> Option<()> {
        let (data, plain) = (func.insts[inst], &mut self.plain);
        let (mut traits, Fused { mut operands, sources }) = if members.len() > 1 {
            (Traits::empty(), func.fuse(members).ok()?)
        } else {
            let sources = data.operands().zip(0..).filter(|pair| func.operands[pair.0].vreg().is_some());
            (
                func.descriptor(inst).traits,
                Fused { operands: func.operands(inst).to_vec(), sources: sources.collect() },
            )
        };
        if func.has_operand(inst, OperandKind::LiveOut) {
            traits = (traits - Traits::KEEPS) | Traits::SAVES;
        }
        let (first, mut classes) = (plain.operands.len(), vec![RegSet::ALL; operands.len()]);
        for &(original, index) in &sources {
            let (operand, vreg) = (&mut operands[index], func.operands[original].vreg()?);
            operand.flags -= ENDINGS;
            if let Some(&class) = func.classes.get(&vreg).filter(|_| !operand.has(RegFlags::KEEP)) {
                (classes[index], traits) = (classes[index] & class, traits - FREEDOMS);
                operand.flags -= RegFlags::ANY;
            }
            if operand.has(RegFlags::UNDEF) {
                operand.payload = plain.constant(func.vregs[vreg].class, func.vregs[vreg].bytes, 0).as_u32();
                traits -= FREEDOMS;
            }
            self.sources.push((inst, original, first + index));
        }
        let ends = |def| {
            let is_end =
                move |operand: &Operand| operand.has(RegFlags::TIED) && operand.has(RegFlags::DEF) == def;
            (0..).zip(operands.clone()).filter(move |entry| is_end(&entry.1))
        };
        let mut is_apart = false;
        for ((def, operand), (source, _)) in ends(true).zip(ends(false)) {
            classes[def] = classes[def] & classes[source];
            is_apart |= classes[def] != RegSet::ALL && operand.has(RegFlags::EARLY);
        }
        // In a bundle, one operand may have its fixed register from one member and its class from another.
        if operands
            .iter()
            .zip(&classes)
            .any(|(operand, class)| operand.has(RegFlags::FIXED) && !class.contains(operand.reg()))
        {
            return None;
        }
        // Fixing both ends of a tie forgets that it is early.
        let others = RegFlags::DEF | RegFlags::TIED | RegFlags::FIXED;
        for operand in operands.iter_mut().filter(|o| is_apart && o.vreg().is_some() && !o.has(others)) {
            operand.flags |= RegFlags::LATE;
        }

        let opcode = traits.bits() / Traits::CALLS.bits() % ROWS.len() as u16;
        let (count, new) = (operands.len().try_into().ok()?, self.originals.push(inst));
        plain.insts.push(InstData { opcode, count, first: first as u32, ..data });
        plain.operands.extend(operands);
        if classes.iter().all(|&class| class == RegSet::ALL) {
            return Some(());
        }
        Crowded::default().fix(plain, new, |index, vreg, _| {
            let class = Some(classes[index - first]).filter(|&class| class != RegSet::ALL)?;
            Some((class, class.iter().nth(vreg.index() % class.len().max(1)).into_iter().collect()))
        })
    }

    fn give_places(&self, machine: &Machine, func: &mut Function) {
        for &(inst, original, index) in &self.sources {
            let (is_bundled, placed) = (func.is_bundled(inst), self.plain.operands[index]);
            let operand = &mut func.operands[original];
            let any_register =
                || machine.allocatable[self.plain.vregs[placed.vreg()?].class as usize].first();
            operand.set_place(match placed.place() {
                Place::Constant if operand.has(RegFlags::UNDEF) => {
                    any_register().map_or(Place::Unassigned, Place::Reg)
                }
                place => place,
            });
            operand.flags -= ENDINGS;
            if !is_bundled && !operand.has(RegFlags::UNDEF) {
                operand.flags |= placed.flags & ENDINGS;
                operand.payload = placed.payload;
            }
        }
    }

    fn give_reports(&self, func: &mut Function, allocation: &mut Allocation) {
        allocation.safepoints.retain_mut(|safepoint| {
            safepoint.inst = self.originals[safepoint.inst];
            let operands = &mut func.operands[func.insts[safepoint.inst].operands()];
            // The walk does not follow the copy that it makes for a fixed use.
            let late =
                operands.iter().filter(|operand| operand.has(RegFlags::LATE) && !operand.is_anywhere());
            let live = late.fold(safepoint.live, |live, operand| match operand.place() {
                Place::Reg(reg) => live | reg,
                _ => live,
            });
            for set in operands.iter_mut().filter(|operand| operand.kind == OperandKind::LiveOut) {
                set.payload = live.0;
            }
            let (row, has_roots) = (
                func.descriptor(safepoint.inst),
                !safepoint.traced.is_empty() || !safepoint.slots.is_empty(),
            );
            row.has(Traits::SAVES) || row.has(Traits::SAFEPOINT) && has_roots
        });
    }

    fn give_moves(&self, func: &Function, allocation: &mut Allocation) {
        let is_real =
            |copy: &Move| !matches!(copy.from, Location::Constant(vreg) if !func.vregs.is_valid(vreg));
        allocation.moves.retain(|entry| is_real(&entry.1));
        allocation.moves.iter_mut().for_each(|entry| entry.0 = self.originals[entry.0]);
        let all = std::mem::take(&mut allocation.edge_moves);
        for span in &mut allocation.edges {
            let first = allocation.edge_moves.len();
            allocation.edge_moves.extend(all[span.range()].iter().copied().filter(is_real));
            *span = Span::new(first..allocation.edge_moves.len());
        }
    }
}
