//! Emits the allocator's moves, and finds where operands are.

use super::Emitter;
use crate::encode::{Form, Rm};
use crate::registers::{RAX, RSP, SCRATCH};
use davit_ir_lir::*;

impl Emitter<'_> {
    /// The register or memory with which `operands` starts, and the operands after it.
    #[inline(always)]
    pub fn rm<'o>(&mut self, operands: &'o [Operand]) -> (Rm, &'o [Operand]) {
        let operand = operands[0];
        if operand.kind == OperandKind::Address {
            let (address, rest) = Address::decode(operands);
            let (base, offset) = match address.base.kind {
                OperandKind::None => (None, 0),
                OperandKind::Slot => (Some(RSP), self.b.frame.offset_of(address.base.payload)),
                _ => (Some(address.base.reg()), 0),
            };
            let index = address.index.map(|(index, scale)| (index.reg(), scale));
            return (Rm::Mem { base, index, displacement: address.displacement + offset }, rest);
        }
        (
            if let Place::Reg(reg) = operand.place() { Rm::Reg(reg) } else { self.memory_of(operand) },
            &operands[1..],
        )
    }

    fn memory_of(&mut self, operand: Operand) -> Rm {
        match operand.vreg() {
            Some(vreg) if operand.place() == Place::Spilled => self.spill(self.allocation.slot(vreg)),
            Some(vreg) => Rm::Label(self.pooled(self.func.vregs[vreg].bytes, self.constant(vreg))),
            None => Rm::Label(self.pooled(16, self.func.pool[operand.payload as usize])),
        }
    }

    fn spill(&self, offset: u32) -> Rm {
        Rm::at(RSP, self.b.frame.spills + offset as i32)
    }

    pub fn constant(&self, vreg: VReg) -> u128 {
        self.func.vector_constant_of(vreg).expect("only constants are in no register or slot")
    }

    /// Emits `copy`. It may change the flags unless `keep_flags`.
    pub fn copy(&mut self, copy: Move, keep_flags: bool) {
        let Move { class, bytes, .. } = copy;
        match (copy.from, copy.to) {
            (Location::Reg(from), Location::Reg(to)) if copy.swap => self.swap(class, from, to),
            (Location::Reg(from), Location::Reg(to)) => self.load(class, bytes, to, from.into()),
            (Location::Slot(from), Location::Reg(to)) => self.load(class, bytes, to, self.spill(from)),
            (Location::Reg(from), Location::Slot(to)) => self.store(class, bytes, self.spill(to), from),
            (Location::Slot(from), Location::Slot(to)) => {
                self.load(RegClass::Float, bytes, SCRATCH, self.spill(from));
                self.store(RegClass::Float, bytes, self.spill(to), SCRATCH);
            }
            (Location::Constant(vreg), Location::Reg(to)) => {
                self.materialize(class, bytes, to, self.constant(vreg), keep_flags)
            }
            (Location::Constant(vreg), Location::Slot(to)) => {
                let (bits, to) = (self.constant(vreg), self.spill(to));
                if bytes == 4 || bytes == 8 && i32::try_from(bits as i64).is_ok() {
                    self.b.asm.with_imm(Form::MovImm, bytes, to, bits as i32);
                } else {
                    self.materialize(RegClass::Float, bytes, SCRATCH, bits, keep_flags);
                    self.store(RegClass::Float, bytes, to, SCRATCH);
                }
            }
            (_, Location::Constant(_)) => unreachable!("a constant is never a destination"),
        }
    }

    pub fn materialize(&mut self, class: RegClass, bytes: u8, to: PReg, bits: u128, keep_flags: bool) {
        match (class, bits) {
            (RegClass::Int, 0) if !keep_flags => self.b.asm.binary(Form::Xor, 4, to, to),
            (RegClass::Int, _) => self.b.asm.constant(to, bits as u64),
            (RegClass::Float, 0) => self.b.asm.ternary(Form::FXor, 4, to, to, to, 0),
            (RegClass::Float, u128::MAX) => self.b.asm.ternary(Form::Pcmpeqd, 16, to, to, to, 0),
            (RegClass::Float, _) => {
                let label = self.pooled(bytes, bits);
                self.load(class, bytes, to, Rm::Label(label));
            }
        }
    }

    #[inline]
    pub fn load(&mut self, class: RegClass, bytes: u8, to: PReg, from: Rm) {
        match class {
            RegClass::Int => self.b.asm.binary(Form::Mov, bytes, to, from),
            RegClass::Float if bytes == 16 || matches!(from, Rm::Reg(_)) => {
                self.b.asm.binary(Form::VLoad, 8, to, from)
            }
            RegClass::Float => self.b.asm.binary(Form::FLoad, bytes, to, from),
        }
    }

    #[inline]
    pub fn store(&mut self, class: RegClass, bytes: u8, to: Rm, from: PReg) {
        match class {
            RegClass::Int => self.b.asm.binary(Form::MovTo, bytes, from, to),
            RegClass::Float if bytes == 16 => self.b.asm.binary(Form::VStore, 8, from, to),
            RegClass::Float => self.b.asm.binary(Form::FStore, bytes, from, to),
        }
    }

    fn swap(&mut self, class: RegClass, a: PReg, b: PReg) {
        match class {
            RegClass::Int if a.min(b) == RAX => self.b.asm.short(Form::XchgRax, 8, a.max(b), 0),
            RegClass::Int => self.b.asm.binary(Form::Xchg, 8, a, b),
            RegClass::Float => [(SCRATCH, a), (a, b), (b, SCRATCH)]
                .into_iter()
                .for_each(|(to, from)| self.load(class, 16, to, from.into())),
        }
    }
}
