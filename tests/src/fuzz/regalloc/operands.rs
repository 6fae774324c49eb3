//! Generates one instruction with a random mix of roles that some allocation satisfies.
//!
//! Each operand that needs a register is given one of its own for the moments at which it needs it,
//! or is left out. That assignment is the proof that the instruction can be allocated; it is then
//! forgotten, except where an operand is fixed to its register.

use super::{Op, Values, class};
use crate::fuzz::Choices;
use davit_ir_lir::*;

pub(super) struct Operands<'a> {
    machine: &'a Machine,
    values: &'a mut Values,
    /// The registers taken at the first moment and at the second.
    taken: [RegSet; 2],
    clobbers: RegSet,
    defs: Vec<(Role, VReg)>,
    uses: Vec<(Role, VReg)>,
    temps: Vec<(Role, VReg)>,
    address: Option<(Role, Address)>,
    /// Whether an entry of the constant pool follows the uses.
    is_pooled: bool,
}

impl<'a> Operands<'a> {
    pub fn new(machine: &'a Machine, values: &'a mut Values) -> Self {
        let (defs, uses, temps) = Default::default();
        Self {
            machine,
            values,
            taken: Default::default(),
            clobbers: RegSet::EMPTY,
            defs,
            uses,
            temps,
            address: None,
            is_pooled: false,
        }
    }

    /// Appends an `op` to the function.
    pub fn instruction(mut self, c: &Choices, op: Op) {
        let all = self.machine.all_allocatable();
        match op {
            Op::Plain | Op::End => {
                if op == Op::Plain && c.one_in(6) {
                    self.clobbers = all & RegSet(c.bits() as u32 & c.bits() as u32);
                }
                let (most, fixing) = (c.pick(&[2, 3, 4, 9]), c.pick(&[1000, 4, 2]));
                c.parts(most).iter().for_each(|c| self.any_operand(c, op == Op::Plain, c.one_in(fixing)));
            }
            Op::Save => {
                c.parts(4)
                    .iter()
                    .for_each(|c| self.read(c, class(c), c.pick(&[Role::KEEP, Role::KEEP.late()]), false));
                if c.one_in(3) {
                    self.define(c, class(c), Role::DEF, false);
                }
            }
            Op::Call | Op::Safepoint => {
                self.clobbers = if c.one_in(5) { all } else { all - self.machine.callee_saved };
                c.parts(12).iter().for_each(|c| self.call_operand(c));
            }
            Op::Copy => {
                let class = class(c);
                self.define(c, class, Role::DEF, false);
                self.read(c, class, c.pick(&[Role::USE, Role::ANY]), false);
            }
            Op::Commute | Op::Untie | Op::CommuteUntie => self.arithmetic(c),
        }
        self.finish(op);
    }

    fn any_operand(&mut self, c: &Choices, may_define: bool, fixed: bool) {
        let class = class(c);
        let late = |role: Role| if c.one_in(5) { role.late() } else { role };
        match c.below(12) {
            0..=2 => self.read(c, class, late(Role::USE), fixed),
            3 => self.read(c, class, late(Role::ANY), false),
            4 => self.read(c, class, late(Role::KEEP), false),
            5 => self.memory(c, late(Role::USE)),
            6 => self.define(c, class, Role::temp(class), fixed),
            _ if !may_define => (0..4).for_each(|_| self.read(c, class, Role::KEEP, false)),
            7 => self.define(c, class, Role::DEF.early(), fixed),
            8 => self.tie(c, class),
            _ => self.define(c, class, Role::DEF, fixed),
        }
    }

    fn call_operand(&mut self, c: &Choices) {
        let class = class(c);
        match c.below(12) {
            0..=5 => self.read(c, class, Role::USE, true),
            6..=8 => self.define(c, class, Role::DEF, true),
            9 => self.read(c, class, Role::KEEP.late(), false),
            10 => self.read(c, class, c.pick(&[Role::USE, Role::ANY]), false),
            _ => self.define(c, class, Role::temp(class), true),
        }
    }

    /// `result = left op right`, where `right` may be in memory.
    fn arithmetic(&mut self, c: &Choices) {
        let class = class(c);
        if c.one_in(5) {
            self.define(c, class, Role::DEF, false);
            self.read(c, class, Role::USE, false);
        } else {
            self.tie(c, class);
        }
        match c.below(5) {
            0..=2 => self.read(c, class, Role::ANY, false),
            3 => self.read(c, class, Role::USE, false),
            _ => self.memory(c, Role::USE),
        }
    }

    fn tie(&mut self, c: &Choices, class: RegClass) {
        let early = c.one_in(6);
        if self.reserve(c, class, [true, true], early).is_some() {
            let role = if early { Role::DEF.early() } else { Role::DEF };
            self.defs.push((role.tied(), self.values.fresh(c, class)));
            self.uses.push((Role::USE.tied(), self.values.existing(c, class, None)));
        }
    }

    fn define(&mut self, c: &Choices, class: RegClass, role: Role, fixed: bool) {
        let (early, temp) = (role.flags.contains(RegFlags::EARLY), role.flags.contains(RegFlags::IMPLICIT));
        if let Some(reg) = self.reserve(c, class, [early, true], early && !(temp && fixed)) {
            let list = if temp { &mut self.temps } else { &mut self.defs };
            list.push((if fixed { role.fixed(reg) } else { role }, self.values.fresh(c, class)));
        }
    }

    fn read(&mut self, c: &Choices, class: RegClass, mut role: Role, fixed: bool) {
        if !role.flags.intersects(RegFlags::ANY | RegFlags::KEEP) {
            let Some(reg) = self.reserve_use(c, class, role) else { return };
            role = if fixed { role.fixed(reg) } else { role };
        }
        self.uses.push((role, self.values.existing(c, class, None)));
    }

    fn memory(&mut self, c: &Choices, role: Role) {
        if c.one_in(3) {
            return self.is_pooled = true;
        }
        let mut register = || {
            self.reserve_use(c, RegClass::Int, role)?;
            Some(Operand::virt(self.values.existing(c, RegClass::Int, None)))
        };
        let base = register().unwrap_or(Operand::NONE);
        let index = c.one_in(2).then(register).flatten().map(|index| (index, 4));
        self.address = Some((role, Address { base, index, displacement: 0 }));
    }

    fn reserve_use(&mut self, c: &Choices, class: RegClass, role: Role) -> Option<PReg> {
        let late = role.flags.contains(RegFlags::LATE);
        self.reserve(c, class, [true, late], late)
    }

    /// Takes a register that is free at the chosen `moments`, and that is not clobbered if it `survives`.
    fn reserve(&mut self, c: &Choices, class: RegClass, moments: [bool; 2], survives: bool) -> Option<PReg> {
        let moments = || (0..2).filter(|&moment| moments[moment]);
        let barred = if survives { self.clobbers } else { RegSet::EMPTY };
        let barred = moments().fold(barred, |barred, moment| barred | self.taken[moment]);
        let reg = c.any((self.machine.allocatable[class as usize] - barred).iter())?;
        moments().for_each(|moment| self.taken[moment] |= reg);
        Some(reg)
    }

    fn finish(self, op: Op) {
        // A value narrower than the operation cannot be read from memory, so it may need one more register.
        let size = if matches!(op, Op::Plain | Op::Call | Op::Safepoint | Op::End) { 4 } else { 8 };
        let pooled = self.is_pooled.then(|| self.values.func.pooled(7));
        let mut inst = self.values.func.build(op as u16, size);
        for &(role, vreg) in self.defs.iter().chain(&self.uses) {
            inst = inst.operand_as(role, Operand::virt(vreg));
        }
        if let Some(entry) = pooled {
            inst = inst.operand(entry);
        }
        if let Some((_, address)) = self.address {
            inst = inst.address(address);
        }
        for &(role, vreg) in &self.temps {
            inst = inst.operand_as(role, Operand::virt(vreg));
        }
        if !self.clobbers.is_empty() {
            inst = inst.operand(Operand::clobbers(self.clobbers));
        }
        let inst = inst.finish();
        // The builder takes an address's role from the opcode's row, and these rows have none.
        if let Some((role, _)) = self.address {
            let func = &mut self.values.func;
            let operands = func.operands[func.insts[inst].operands()].iter_mut();
            let address = operands.skip_while(|operand| operand.kind != OperandKind::Address);
            address
                .filter(|operand| operand.flags.is_empty())
                .for_each(|operand| *operand = operand.in_role(role));
        }
        self.values.available.extend(self.defs.iter().map(|def| def.1));
    }
}
