//! Lends the function's own pinned registers to a call that needs or destroys them.
//!
//! The allocator does not know these registers, so they are copied to virtual ones before the call, and back after it.

use super::Lower;
use crate::opcodes::Op;
use davit_ir_core::Type;
use davit_ir_lir::{Operand, PReg, RegSet, VReg};
use smallvec::SmallVec;

impl Lower<'_> {
    /// Saves the `disturbed` pinned registers and puts the arguments in them. Gives the copies, and a bit
    /// for each pinned register, in ascending order, that is not ours during the call.
    pub fn lend_pinned(&mut self, disturbed: RegSet) -> (SmallVec<[(PReg, VReg); 2]>, u8) {
        let saved = disturbed.iter().map(|reg| (reg, self.copy_pinned(reg))).collect();
        self.fill_pinned(disturbed);
        let lent =
            self.out.pinned.iter().enumerate().map(|(index, reg)| u8::from(disturbed.contains(reg)) << index);
        (saved, lent.sum())
    }

    /// Puts the passed operands that go in the pinned registers `regs` there.
    pub fn fill_pinned(&mut self, regs: RegSet) {
        for &(place, operand) in self.buffers.passed.iter().filter(|entry| regs.contains(entry.0.reg())) {
            let inst = self.out.lir.build(Op::Mov as u16, 8);
            inst.operand(Operand::physical(place.reg())).operand(operand).finish();
        }
    }

    /// Makes the call's snapshot name copies in the place of the pinned registers that are `saved` or `unreliable`.
    pub fn describe_by_copies(&mut self, saved: &[(PReg, VReg)], unreliable: RegSet) {
        saved.iter().for_each(|&(reg, copy)| self.buffers.snapshot.redirect(reg, copy));
        for reg in unreliable.iter() {
            if self.buffers.snapshot.names(reg) {
                let copy = self.copy_pinned(reg);
                self.buffers.snapshot.redirect(reg, copy);
            }
        }
    }

    fn copy_pinned(&mut self, reg: PReg) -> VReg {
        let ty = if self.out.pinned_refs.contains(reg) { Type::Ref } else { Type::Ptr };
        self.unary(Op::Mov, 8, ty, Operand::physical(reg))
    }
}
