//! Appends an instruction, giving each operand the role that the opcode's row states.

use crate::*;

/// An instruction whose operands are being added. Make nothing else in the function meanwhile.
#[must_use = "the instruction is added by `finish`"]
pub struct InstBuilder<'a> {
    func: &'a mut Function,
    data: InstData,
    roles: &'static [Role],
}

impl Function {
    /// Starts an instruction that operates on `size` bytes.
    #[inline(always)]
    pub fn build(&mut self, opcode: u16, size: u8) -> InstBuilder<'_> {
        let (first, origin) = (self.operands.len() as u32, self.origin);
        let data = InstData { opcode, size, variant: 0, trap: InstData::NO_TRAP, count: 0, first, origin };
        InstBuilder { roles: self.descriptors[usize::from(opcode)].roles, func: self, data }
    }
}

impl InstBuilder<'_> {
    /// Sets the condition or variant.
    #[inline(always)]
    pub fn variant(mut self, variant: u8) -> Self {
        self.data.variant = variant;
        self
    }

    /// Makes a fault in the instruction the trap `code`.
    #[inline(always)]
    pub fn trap(mut self, code: u16) -> Self {
        self.data.trap = code;
        self
    }

    /// Gives the instruction another source position than [`Function::origin`].
    #[inline(always)]
    pub fn origin(mut self, origin: u32) -> Self {
        self.data.origin = origin;
        self
    }

    /// Adds a virtual register in the row's next role.
    #[inline(always)]
    pub fn reg(self, vreg: VReg) -> Self {
        self.operand(Operand::virt(vreg))
    }

    /// Adds an immediate.
    #[inline(always)]
    pub fn imm(self, value: i32) -> Self {
        self.operand(Operand::imm(value))
    }

    /// Adds `operand` in the row's next role.
    #[inline(always)]
    pub fn operand(mut self, operand: Operand) -> Self {
        let role = self.next_role();
        self.func.operands.push(operand.in_role(role));
        self
    }

    /// Adds `operand` in a role of the caller's choice, in place of the row's next one if there is any.
    #[inline(always)]
    pub fn operand_as(mut self, role: Role, operand: Operand) -> Self {
        self.next_role();
        self.func.operands.push(operand.in_role(role));
        self
    }

    /// Adds all of `operands` in `role`, after those of the row.
    #[inline]
    pub fn operands_as(self, role: Role, operands: &[Operand]) -> Self {
        self.func.operands.extend(operands.iter().map(|operand| operand.in_role(role)));
        self
    }

    /// Adds a memory operand. Its registers are late uses if the row's next role is one.
    #[inline(always)]
    pub fn address(mut self, mut address: Address) -> Self {
        let late = self.next_role().flags & RegFlags::LATE;
        address.base.flags = late;
        address.index.iter_mut().for_each(|index| index.0.flags = late);
        address.encode(&mut self.func.operands);
        self
    }

    /// Adds the sub-register of the low 1, 2 or 4 `bytes` of `vreg`.
    pub fn low(self, vreg: VReg, bytes: u8) -> Self {
        self.flagged(vreg, RegFlags::low(bytes))
    }

    /// Adds a register of `class` whose value does not matter.
    pub fn undef(mut self, class: RegClass) -> Self {
        self.notes();
        let vreg = self.func.vreg(class, 8);
        self.flagged(vreg, RegFlags::UNDEF)
    }

    /// Adds a set for the allocator to fill with the registers whose values outlast the instruction.
    pub fn live_out(mut self) -> Self {
        self.notes();
        self.operand(Operand::new(OperandKind::LiveOut, 0))
    }

    /// Gives the instruction one of its row's conditions, as its variant or next operand, as the row wants.
    pub fn condition(self, condition: u8) -> Self {
        match self.func.descriptors[usize::from(self.data.opcode)].rules {
            Some(rules) if rules.tests_variant() => self.variant(condition),
            _ => self.operand(Operand::new(OperandKind::Condition, condition.into())),
        }
    }

    /// Describes the memory that the instruction touches.
    pub fn access(mut self, access: Access) -> Self {
        self.notes().access = Some(access);
        self
    }

    /// Adds `marks`.
    pub fn mark(mut self, marks: Marks) -> Self {
        self.notes().marks |= marks;
        self
    }

    /// Says that from just before this instruction on, `variable` is `value`: a virtual register, an
    /// immediate, or [`Operand::NONE`] if it is unknown.
    pub fn debug_value(mut self, variable: Operand, value: Operand) -> Self {
        self.notes().debug.push([variable, value.in_role(Role::USE.with(RegFlags::DEBUG))]);
        self
    }

    /// Adds the row's temporaries, and appends the instruction to the function.
    ///
    /// # Panics
    /// If it has over 65,535 operands.
    #[inline(always)]
    pub fn finish(mut self) -> Inst {
        for &role in self.roles.iter().filter(|role| role.flags.contains(RegFlags::IMPLICIT)) {
            let temp = self.func.vreg(role.class, 8);
            self.func.operands.push(Operand::virt(temp).in_role(role));
        }
        self.data.count = u16::try_from(self.func.operands.len() - self.data.first as usize)
            .expect("at most 65,535 operands");
        self.func.insts.push(self.data)
    }

    fn flagged(mut self, vreg: VReg, flags: RegFlags) -> Self {
        let role = self.next_role().with(flags);
        self.func.operands.push(Operand::virt(vreg).in_role(role));
        self
    }

    fn notes(&mut self) -> &mut Notes {
        self.func.notes.entry(self.func.insts.next_key()).or_default()
    }

    #[inline(always)]
    fn next_role(&mut self) -> Role {
        self.roles.split_off_first().copied().unwrap_or(Role::USE)
    }
}
