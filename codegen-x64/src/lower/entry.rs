//! Lowers a function's own side of its convention: the entry and the returns.

use super::Lower;
use super::passing::stack;
use crate::convention::{Assigner, Passed};
use crate::opcodes::{INCOMING, Op};
use davit_ir_core::{Node, Type};
use davit_ir_lir::{Address, Operand, Role};
use smallvec::SmallVec;

impl Lower<'_> {
    #[inline(never)]
    pub fn entry(&mut self) {
        let (signature, convention) = (self.func.signature(), self.convention);
        let (mut places, hidden) = Assigner::params(convention, &signature.results);
        self.out.lir.origin = 0;
        let mut incoming = SmallVec::<[_; 8]>::new();
        incoming.extend(
            hidden.map(Passed::Reg).zip(self.result_pointer).map(|(place, vreg)| (place, Type::Ptr, vreg)),
        );
        for (index, &ty) in signature.params.iter().enumerate() {
            let place = places.next(ty);
            if let Some(vreg) = self.info[index].vreg.expand() {
                incoming.push((place, ty, vreg));
            }
        }
        self.out.popped = if convention.callee_pops { places.stack_bytes() } else { 0 };
        let defs = self.landing_registers(convention, &incoming);
        defs.iter()
            .fold(self.op(Op::Entry, 0), |entry, &def| {
                entry.operand_as(Role::DEF.fixed(def.0), Operand::virt(def.1))
            })
            .finish();
        self.receive(&incoming, &defs, |offset| stack(INCOMING, offset));
        if let headroom @ 1.. = self.headroom {
            self.op(Op::Probe, 8).imm(headroom as i32).finish();
        }
        for &slot in &self.func.traced_slots {
            for offset in (0..self.func.slots[slot].size).step_by(8) {
                self.op(Op::Store, 8).address(stack(slot.as_u32(), offset)).imm(0).finish();
            }
        }
    }

    /// Where the results go, in a convention that returns them in memory.
    pub fn result_pointer(&mut self) -> Operand {
        let pointer = self.result_pointer.unwrap_or_else(|| self.temp(Type::Ptr));
        Operand::virt(*self.result_pointer.insert(pointer))
    }

    pub fn ret(&mut self, node: &Node) {
        let (func, convention) = (self.func, self.convention);
        let (mut params, hidden) = Assigner::params(convention, &func.signature().results);
        for &ty in &func.signature().params {
            params.next(ty);
        }
        let mut places = Assigner::results(convention, params.stack_bytes());
        self.buffers.passed.clear();
        if hidden.is_some() {
            let pointer = self.result_pointer();
            let mut memory = Assigner::in_memory(0);
            for &value in func.operands(node) {
                self.pass(convention, value, memory.next(func.ty(value)), |offset| {
                    Address::at(pointer, offset as i32)
                });
            }
            self.buffers.passed.push((places.next(Type::Ptr), pointer));
        } else {
            for &value in func.operands(node) {
                self.pass(convention, value, places.next(func.ty(value)), |offset| stack(INCOMING, offset));
            }
        }
        let mut ret = self.out.lir.build(Op::Ret as u16, 0);
        for &(place, operand) in &self.buffers.passed {
            ret = ret.operand_as(Role::USE.fixed(place.reg()), operand);
        }
        ret.finish();
    }
}
