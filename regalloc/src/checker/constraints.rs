//! Checks each instruction and move by itself: are its places ones that its roles allow?
//!
//! Ensures: every operand has a place, every register is allocatable, and every slot lies aligned within
//! the spill area.

use super::{CheckError, Fault, Site, instructions};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;

pub(super) fn check(machine: &Machine, func: &Function, allocation: &Allocation) -> Result<(), CheckError> {
    let rules = Rules { machine, func, allocation };
    let mut moves = allocation.moves.iter().peekable();
    for (block, inst) in instructions(func) {
        while let Some(&(_, copy)) = moves.next_if(|entry| entry.0 == inst) {
            rules.copy(Site::MoveBefore(block, inst), copy)?;
        }
        for (index, &operand) in func.operands(inst).iter().enumerate() {
            rules.place(Site::Operand(block, inst, index), operand, func.insts[inst].size)?;
        }
        rules.sharing(block, inst)?;
    }
    for edge in func.edges.keys() {
        allocation.on_edge(edge).iter().try_for_each(|&copy| rules.copy(Site::move_on(func, edge), copy))?;
    }
    Ok(())
}

struct Rules<'a> {
    machine: &'a Machine,
    func: &'a Function,
    allocation: &'a Allocation,
}

impl Rules<'_> {
    fn copy(&self, site: Site, copy: Move) -> Result<(), CheckError> {
        let possible = match (copy.from, copy.to) {
            (Location::Reg(_), Location::Reg(_)) => true,
            (_, Location::Constant(_)) => false,
            _ => !copy.swap,
        };
        site.require(possible && (copy.swap || matches!(copy.bytes, 4 | 8 | 16)), Fault::BadMove)?;
        self.location(site, copy.from, copy.class, copy.bytes, copy.swap)?;
        self.location(site, copy.to, copy.class, copy.bytes, true)
    }

    fn place(&self, site: Site, operand: Operand, size: u8) -> Result<(), CheckError> {
        let Some(vreg) = operand.vreg() else { return Ok(()) };
        let defines = operand.has(RegFlags::DEF);
        let location = match operand.place() {
            Place::Unassigned => return site.fails(Fault::Unassigned),
            Place::Reg(reg) => Location::Reg(reg),
            _ if defines || !operand.has(RegFlags::ANY | RegFlags::KEEP) => {
                return site.fails(Fault::NotInRegister);
            }
            Place::Constant => Location::Constant(vreg),
            Place::Spilled if vreg.index() >= self.allocation.slots.len() => {
                return site.fails(Fault::BadSlot);
            }
            Place::Spilled => Location::Slot(self.allocation.slot(vreg)),
        };
        if let Some(class) = self.func.classes.get(&vreg).filter(|_| !operand.has(RegFlags::KEEP)) {
            let Location::Reg(reg) = location else { return site.fails(Fault::NotInRegister) };
            site.require(class.contains(reg), Fault::NotAllocatable(reg))?;
        }
        let data = self.func.vregs[vreg];
        site.require(data.bytes >= size || !in_memory(&operand), Fault::TooNarrow)?;
        self.location(site, location, data.class, data.bytes, defines)
    }

    fn location(
        &self,
        site: Site,
        location: Location,
        class: RegClass,
        bytes: u8,
        written: bool,
    ) -> Result<(), CheckError> {
        match location {
            Location::Reg(reg) => {
                let exists = usize::from(reg.0) < PReg::COUNT;
                let allowed = self.machine.allocatable[class as usize].contains(reg);
                site.require(exists && allowed, Fault::NotAllocatable(reg))?;
                site.require(!written || self.allocation.written.contains(reg), Fault::NotRecorded(reg))
            }
            Location::Slot(offset) => {
                let bytes = u32::from(bytes);
                let inside = offset.checked_add(bytes).is_some_and(|end| end <= self.allocation.spill_bytes);
                site.require(inside && offset.is_multiple_of(bytes), Fault::BadSlot)
            }
            Location::Constant(vreg) => {
                let constant = self.func.vregs.get(vreg).is_some_and(VRegData::is_constant);
                site.require(constant, Fault::NotConstant(vreg))
            }
        }
    }

    /// Checks ties, and that no two operands or clobbers want one register at one moment.
    fn sharing(&self, block: Block, inst: Inst) -> Result<(), CheckError> {
        let operands = self.func.operands(inst);
        let virtuals = || {
            operands
                .iter()
                .copied()
                .enumerate()
                .filter(|(_, operand)| operand.vreg().is_some() && !operand.is_anywhere())
        };
        let clobbered = clobbers(operands).fold(RegSet::EMPTY, |all, (_, set)| all | set);
        let unties = self.func.descriptor(inst).has(Traits::UNTIES) && !operands.iter().any(in_memory);
        let mut tied_uses =
            virtuals().filter(|(_, operand)| operand.has(RegFlags::TIED) && !operand.has(RegFlags::DEF));

        for (index, operand) in virtuals() {
            let site = Site::Operand(block, inst, index);
            let Place::Reg(reg) = operand.place() else { continue };
            let (defines, early) = (operand.has(RegFlags::DEF), operand.has(RegFlags::EARLY));
            // Whether a fixed one is dead, as it has to be, shows when values are traced.
            let spans_clobbers =
                if defines { early && !operand.has(RegFlags::FIXED) } else { operand.has(RegFlags::LATE) };
            site.require(!(spans_clobbers && clobbered.contains(reg)), Fault::InClobbered(reg))?;
            if !defines {
                continue;
            }
            let mut partner = None;
            if operand.has(RegFlags::TIED) {
                let Some((at, tied)) = tied_uses.next() else { return site.fails(Fault::NotTied) };
                site.require(unties || tied.place() == operand.place(), Fault::NotTied)?;
                partner = Some(at);
            }
            for (at, other) in
                virtuals().filter(|&(at, other)| at != index && other.place() == operand.place())
            {
                let conflicts = other.has(RegFlags::DEF | RegFlags::LATE) || early && partner != Some(at);
                site.require(!conflicts, Fault::Shared(at))?;
            }
        }
        Ok(())
    }
}

/// Each set of registers that `operands` destroy, with its index.
pub(super) fn clobbers(operands: &[Operand]) -> impl Iterator<Item = (usize, RegSet)> {
    let sets = operands.iter().enumerate().filter(|(_, operand)| operand.kind == OperandKind::Clobbers);
    sets.map(|(index, operand)| (index, RegSet(operand.payload)))
}

fn in_memory(operand: &Operand) -> bool {
    match operand.kind {
        OperandKind::Virtual => !operand.has(RegFlags::KEEP) && !matches!(operand.place(), Place::Reg(_)),
        kind => kind.is_memory(),
    }
}
