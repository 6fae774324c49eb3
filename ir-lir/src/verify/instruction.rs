//! Checks one instruction against its row, and its operands against each other.
//!
//! Ensures: every operand refers to something that exists, and no two fixed ones contradict each other.

use super::{Checked, Site, Verifier};
use crate::query::DERIVED;
use crate::*;

const OF_DEFS: RegFlags = RegFlags::EARLY.union(RegFlags::DEAD);
const OF_BOTH: RegFlags = RegFlags::DEF
    .union(RegFlags::TIED)
    .union(RegFlags::FIXED)
    .union(RegFlags::IMPLICIT)
    .union(RegFlags::RENAMABLE);
/// What an operand may demand or waive beyond its role.
const OPTIONAL: RegFlags = DERIVED
    .union(RegFlags::FIXED)
    .union(RegFlags::EARLY)
    .union(RegFlags::LATE)
    .union(RegFlags::UNDEF)
    .union(RegFlags::low(4));

impl Verifier<'_> {
    pub fn instruction(&self, inst: Inst) -> Checked {
        let (func, data, site) = (self.func, self.func.insts[inst], Site::Inst(inst));
        let exists =
            usize::from(data.opcode) < func.descriptors.len() && data.operands().end <= func.operands.len();
        site.require(exists, "its opcode or operands do not exist")?;
        let (row, operands) = (func.descriptor(inst), func.operands(inst));
        for (index, &operand) in operands.iter().enumerate() {
            self.operand(Site::Operand(inst, index), operand)?;
            let is_noted = !operand.needs_notes() || func.notes.contains_key(&inst);
            site.require(is_noted, "an undefined operand or live-out set needs an entry in the notes")?;
        }
        for (index, address) in func.positions(inst).filter(|entry| entry.1[0].kind == OperandKind::Address) {
            self.address(Site::Operand(inst, index), address)?;
        }
        if let Some(rules) = row.rules {
            self.form(inst, rules)?;
            self.positions(inst, rules)?;
        }
        let least = if row.has(Traits::COMMUTES) { 3 } else { 2 * usize::from(row.has(Traits::COPIES)) };
        site.require(operands.len() >= least, "it has too few operands")?;
        if row.has(Traits::COMMUTES) && operands[1].vreg().and(operands[2].vreg()).is_some() {
            let view = |operand: Operand| (operand.width(), operand.has(RegFlags::UNDEF));
            site.require(view(operands[1]) == view(operands[2]), "operands that commute are read alike")?;
        }
        let is_kept = |operand: &Operand| operand.vreg().is_none() || operand.has(RegFlags::KEEP);
        site.require(!row.has(Traits::KEEPS) || operands.iter().all(is_kept), "it only keeps its registers")?;
        self.constraints(site, operands)?;
        self.notes(inst)
    }

    fn operand(&self, site: Site, operand: Operand) -> Checked {
        let (func, number) = (self.func, operand.payload as usize);
        let exists = match operand.kind {
            OperandKind::Virtual if number < func.vregs.len() => return self.register(site, operand),
            OperandKind::Virtual | OperandKind::Variable => false,
            OperandKind::Physical => {
                let allocatable = self.machine.all_allocatable();
                let is_reserved = matches!(operand.place(), Place::Reg(reg)
                    if usize::from(reg.0) < self.machine.names.len() && !allocatable.contains(reg));
                site.require(
                    is_reserved,
                    "only a reserved register is named directly; fix a virtual one instead",
                )?;
                true
            }
            OperandKind::Wide | OperandKind::Float => number < func.wide.len(),
            OperandKind::Slot => {
                number < func.slots.len() || [Operand::OUTGOING, Operand::INCOMING].contains(&operand)
            }
            OperandKind::Pool => number < func.pool.len(),
            OperandKind::Table => {
                func.tables.get(number).is_some_and(|table| func.cases.get(table.cases.range()).is_some())
            }
            OperandKind::Block | OperandKind::BlockAddress => number < func.blocks.len(),
            _ => true,
        };
        site.require(exists, "it refers to nothing that an instruction of this function can use")?;
        site.require(operand.flags.is_empty(), "only a virtual register has flags")
    }

    fn register(&self, site: Site, operand: Operand) -> Checked {
        let (vreg, flags) = (VReg::from_u32(operand.payload), operand.flags);
        let (data, is_def) = (self.func.vregs[vreg], operand.has(RegFlags::DEF));
        let foreign = RegFlags::DEBUG | if is_def { !(OF_DEFS | OF_BOTH) } else { OF_DEFS };
        if let Some((name, _)) = (flags & foreign).iter_names().next() {
            let kind = if is_def { "definition" } else { "use" };
            return site.fail(format!("a {kind} cannot be `{}`", name.to_lowercase()));
        }
        let loose = RegFlags::FIXED | RegFlags::LATE | RegFlags::ANY | RegFlags::KEEP;
        site.require(
            !operand.has(RegFlags::TIED) || !operand.has(loose),
            "a tied operand is not fixed, late, kept or in memory",
        )?;
        let placed = RegFlags::FIXED | RegFlags::ANY | RegFlags::UNDEF;
        site.require(!operand.has(RegFlags::KEEP) || !operand.has(placed), "a kept value is wherever it is")?;
        site.require(!is_def || !data.is_constant(), "a constant has no definition")?;
        site.require(
            operand.width().is_none_or(|width| width <= data.bytes),
            "the sub-register is too wide",
        )?;
        let is_fixed = operand.has(RegFlags::FIXED);
        match operand.place() {
            Place::Unassigned => site.require(!is_fixed && !self.is_allocated, "it needs a place")?,
            _ if !is_fixed && !self.is_allocated => {
                return site.fail("before allocation, only a fixed operand has a place");
            }
            Place::Reg(reg) => {
                let bank = self.machine.allocatable[data.class as usize];
                let class = self.func.classes.get(&vreg).filter(|_| !operand.has(RegFlags::KEEP));
                let fits = usize::from(reg.0) < PReg::COUNT && class.unwrap_or(&bank).contains(reg);
                site.require(fits, "its register is not an allocatable one of its class")?;
            }
            _ => site.require(!is_fixed, "a fixed operand is in a register")?,
        }
        site.require(
            !operand.has(RegFlags::RENAMABLE) || self.is_allocated && !is_fixed,
            "only a register that the allocator chose is renamable",
        )
    }

    fn address(&self, site: Site, operands: &[Operand]) -> Checked {
        site.require(operands.len() == operands[0].span(), "the address is cut short")?;
        let Address { base, index, .. } = Address::decode(operands).0;
        let is_register = |operand: Operand| {
            self.accepted_as(operand) == Accepts::INT
                && (operand.flags - DERIVED - RegFlags::LATE - RegFlags::FIXED).is_empty()
        };
        let is_base = is_register(base)
            || matches!(base.kind, OperandKind::Slot | OperandKind::Symbol | OperandKind::None);
        site.require(is_base, "a base is an integer register, a slot or a symbol")?;
        let is_index = |(index, scale)| is_register(index) && matches!(scale, 1 | 2 | 4 | 8);
        site.require(index.is_none_or(is_index), "an index is an integer register times 1, 2, 4 or 8")
    }

    /// A reserved register counts as an integer one.
    fn accepted_as(&self, operand: Operand) -> Accepts {
        match operand.vreg() {
            Some(vreg) => Accepts::class(self.func.vregs[vreg].class),
            None => Accepts::kind(operand.kind) - Accepts::FLOAT,
        }
    }

    fn form(&self, inst: Inst, rules: &Rules) -> Checked {
        let (data, name, site) = (self.func.insts[inst], self.func.descriptor(inst).name, Site::Inst(inst));
        if rules.sizes.is_empty() {
            site.require(data.size == 0, "this opcode has no size")?;
        } else if !rules.sizes.contains(&data.size) {
            let sizes: Vec<_> = rules.sizes.iter().map(|&size| (8 * u32::from(size)).to_string()).collect();
            return site.fail(format!("`{name}` works on {} bits", sizes.join(" or ")));
        }
        if !rules.tests_variant() && !rules.variants.is_empty() && !rules.variants.contains(&data.variant) {
            return site.fail(format!("the variants of `{name}` are {:?}", rules.variants));
        }
        let is_known = |condition: u8| usize::from(condition) < rules.conditions.len();
        site.require(self.func.condition(inst).is_none_or(is_known), "this opcode cannot test that condition")
    }

    fn positions(&self, inst: Inst, rules: &Rules) -> Checked {
        let (func, row) = (self.func, self.func.descriptor(inst));
        let explicit = row.roles.iter().take_while(|role| !role.flags.contains(RegFlags::IMPLICIT)).count();
        let (roles, temps) = row.roles.split_at(explicit);
        let count = func.positions(inst).count().saturating_sub(temps.len());
        if count < rules.operands.len() || count > rules.operands.len() && rules.rest.is_empty() {
            return Site::Inst(inst).fail(format!("`{}` takes {} operands", row.name, rules.operands.len()));
        }
        Site::Inst(inst).require(func.operands(inst).len() >= temps.len(), "its temporaries are missing")?;
        let mut in_memory = 0;
        for (position, (index, operands)) in func.positions(inst).enumerate() {
            let (operand, site) = (operands[0], Site::Operand(inst, index));
            let (role, accepts) = match position.checked_sub(count) {
                Some(temp) => (temps.get(temp), Accepts::class(temps[temp].class)),
                None => (roles.get(position), rules.accepts(position)),
            };
            if !accepts.intersects(self.accepted_as(operand)) {
                return site.fail(format!("`{}` takes here: {}", row.name, accepts.describe()));
            }
            in_memory += usize::from(operand.kind == OperandKind::Address);
            site.require(in_memory < 2 || func.access(inst).is_none(), "one description fits one address")?;
            let allowed = func.allowed_registers(inst, position);
            let is_narrow = |vreg: VReg| {
                let bank = self.machine.allocatable[func.vregs[vreg].class as usize];
                (*func.classes.get(&vreg).unwrap_or(&bank) - allowed).is_empty()
            };
            site.require(
                operands.iter().filter_map(|operand| operand.vreg()).all(is_narrow),
                "only some registers will do here, so its class must be narrowed",
            )?;
            match (role, operand.kind) {
                (Some(role), OperandKind::Virtual) => {
                    let has_role = operand.flags.contains(role.flags - RegFlags::ANY)
                        && role.flags.contains(operand.flags - OPTIONAL)
                        && role.fixed.is_none_or(|reg| operand.place() == Place::Reg(reg));
                    site.require(has_role, "it does not have the role or register that its opcode gives it")?;
                }
                (Some(role), OperandKind::Physical) => {
                    let is_free =
                        !role.flags.intersects(RegFlags::TIED | RegFlags::FIXED | RegFlags::IMPLICIT);
                    site.require(is_free, "only a virtual register can be tied or fixed")?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks the ties and fixed registers of one instruction, or of a fused bundle.
    pub fn constraints(&self, site: Site, operands: &[Operand]) -> Checked {
        let tied = |def| {
            let ends =
                operands.iter().filter(move |end| end.has(RegFlags::TIED) && end.has(RegFlags::DEF) == def);
            ends.map(|end| self.accepted_as(*end))
        };
        site.require(tied(true).eq(tied(false)), "each tied definition needs a tied use of its class")?;
        let (mut read, mut late, mut early) = ([None; PReg::COUNT], RegSet::EMPTY, RegSet::EMPTY);
        let (mut written, mut clobbered) = (RegSet::EMPTY, RegSet::EMPTY);
        for &operand in operands {
            if operand.kind == OperandKind::Clobbers {
                clobbered |= RegSet(operand.payload);
            }
            let (Place::Reg(reg), true) = (operand.place(), operand.has(RegFlags::FIXED)) else { continue };
            if operand.has(RegFlags::DEF) {
                site.require(!written.contains(reg), "two definitions are fixed to one register")?;
                written |= reg;
            } else {
                let other = read[reg.index()].replace(operand.payload);
                site.require(
                    other.is_none_or(|other| other == operand.payload),
                    "two values are fixed to one register",
                )?;
            }
            late |= if operand.has(RegFlags::LATE) { reg.into() } else { RegSet::EMPTY };
            early |= if operand.has(RegFlags::EARLY) { reg.into() } else { RegSet::EMPTY };
        }
        let is_apart =
            (late & (written | clobbered)).is_empty() && early.iter().all(|reg| read[reg.index()].is_none());
        site.require(is_apart, "a fixed register is overwritten while it is still to be read")
    }

    fn notes(&self, inst: Inst) -> Checked {
        let (func, site) = (self.func, Site::Inst(inst));
        let both = Marks::FRAME_SETUP | Marks::FRAME_TEARDOWN;
        site.require(!func.marks(inst).contains(both), "it cannot both set up and tear down the frame")?;
        if let Some(Access { bytes, align, flags, .. }) = func.access(inst) {
            let effect = func.memory_effect(inst);
            site.require(effect != MemoryEffect::None, "it touches no memory that could be described")?;
            site.require(bytes == func.insts[inst].size, "an access has the size of its instruction")?;
            site.require(align.is_power_of_two(), "an alignment is a power of two")?;
            let is_read = effect == MemoryEffect::Reads && !flags.contains(AccessFlags::VOLATILE);
            site.require(
                is_read || !flags.contains(AccessFlags::INVARIANT),
                "invariant memory is only read, and is not volatile",
            )?;
        }
        for &[variable, value] in func.debug_values(inst) {
            let is_variable =
                variable.kind == OperandKind::Variable && (variable.payload as usize) < func.variables.len();
            let is_value = match value.vreg() {
                Some(vreg) => func.vregs.is_valid(vreg) && value.flags == RegFlags::DEBUG,
                None => matches!(value.kind, OperandKind::Imm | OperandKind::None),
            };
            site.require(
                is_variable && is_value,
                "a debug value is a variable with a debug register, an immediate or nothing",
            )?;
        }
        Ok(())
    }
}
