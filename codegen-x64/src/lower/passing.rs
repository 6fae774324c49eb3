//! Moves values to and from the places that a convention gives them, for the entry, returns and every kind of call.
//!
//! What goes in a register is collected in the *passed* operands, which the call or return then takes as fixed uses.

use super::Lower;
use super::operands::size;
use crate::convention::Passed;
use crate::opcodes::Op;
use crate::registers::{FLOAT, GENERAL, NAMES, RAX, RBP};
use crate::{Convention, Target};
use cranelift_entity::EntityRef;
use davit_ir_core::{Signature, Type, Value};
use davit_ir_lir::{Address, Machine, Operand, OperandKind, PReg, RegSet, VReg};
use smallvec::SmallVec;

/// The convention of `signature`, if the two suit each other and the target.
pub(super) fn convention_of<'a>(
    target: &'a Target,
    signature: &Signature,
) -> Result<&'a Convention, &'static str> {
    let convention =
        target.convention(signature.conv).ok_or("the target has no calling convention with this number")?;
    let pinned = signature.params.get(..convention.pinned.len());
    if !pinned.is_some_and(|types| types.iter().all(|ty| ty.bytes() == 8 && !ty.is_float())) {
        return Err(
            "the convention's pinned registers need as many leading parameters of type i64, ptr or ref",
        );
    }
    if target.frame_pointers
        && [&convention.pinned, &convention.params[0], &convention.results[0]]
            .iter()
            .any(|regs| regs.contains(&RBP))
    {
        return Err("the convention uses rbp, which holds the frame pointer");
    }
    Ok(convention)
}

pub(crate) fn machine(target: &Target, convention: &Convention) -> Machine {
    let frame_pointer = if target.frame_pointers { RBP.into() } else { RegSet::EMPTY };
    let general = GENERAL - RegSet::of(&convention.pinned) - frame_pointer;
    Machine { names: &NAMES, allocatable: [general, FLOAT], callee_saved: convention.preserved & general }
}

pub(super) fn stack(slot: u32, offset: u32) -> Address {
    Address::at(Operand::new(OperandKind::Slot, slot), offset as i32)
}

impl Lower<'_> {
    #[inline]
    pub fn allocatable(&self) -> RegSet {
        self.out.machine.allocatable[0] | FLOAT
    }

    /// For those of `values` that arrive in allocatable registers: each register, and what is defined in it.
    #[inline(always)]
    pub fn landing_registers(
        &mut self,
        convention: &Convention,
        values: &[(Passed, Type, VReg)],
    ) -> SmallVec<[(PReg, VReg); 8]> {
        let allocatable = self.allocatable();
        let mut landed = SmallVec::new();
        for &(place, ty, vreg) in values {
            if let Passed::Reg(reg) = place
                && allocatable.contains(reg)
            {
                landed.push((reg, if convention.foreign && ty == Type::I32 { self.temp(ty) } else { vreg }));
            }
        }
        landed
    }

    /// Completes the `values` that have not `landed` in their own registers.
    pub fn receive(
        &mut self,
        values: &[(Passed, Type, VReg)],
        landed: &[(PReg, VReg)],
        memory: impl Fn(u32) -> Address,
    ) {
        for &(place, ty, vreg) in values {
            let op = if size(ty) == 4 { Op::Movzx } else { Op::Mov };
            match place {
                Passed::Stack(offset) => {
                    let op = if ty.is_float_or_vector() { Op::FLoad } else { op };
                    self.op(op, ty.bytes() as u8).reg(vreg).address(memory(offset)).finish();
                }
                Passed::Reg(reg) | Passed::Pinned(reg) => {
                    let source = landed
                        .iter()
                        .find(|def| def.0 == reg)
                        .map_or(Operand::physical(reg), |def| Operand::virt(def.1));
                    if source.vreg() != Some(vreg) {
                        self.op(op, size(ty)).reg(vreg).operand(source).finish();
                    }
                }
            }
        }
    }

    /// Readies `value` for `place`: stores it if that is in memory, and else adds it to the passed operands.
    #[inline(always)]
    pub fn pass(
        &mut self,
        convention: &Convention,
        value: Value,
        place: Passed,
        memory: impl Fn(u32) -> Address,
    ) {
        let ty = self.func.ty(value);
        let operand = match place {
            Passed::Pinned(reg) if self.convention.pinned.get(value.index()) == Some(&reg) => return,
            _ if convention.foreign && ty.bytes() < 4 => self.extended(value, false, 4),
            Passed::Stack(_) if !ty.is_float_or_vector() => self.reg_or_imm(value),
            _ if convention.foreign => Operand::virt(self.low(value)),
            _ => Operand::virt(self.clean(value)),
        };
        match place {
            Passed::Stack(offset) => {
                let op = if ty.is_float_or_vector() { Op::FStore } else { Op::Store };
                self.op(op, size(ty)).address(memory(offset)).operand(operand).finish();
            }
            _ => self.buffers.passed.push((place, operand)),
        }
    }

    /// Tells a variadic function in `al` how many of the passed operands are in XMM registers.
    #[cold]
    pub fn pass_vector_count(&mut self) {
        let count = self.buffers.passed.iter().filter(|entry| FLOAT.contains(entry.0.reg())).count();
        let count = Operand::virt(self.constant(Type::I32, count as u64));
        self.buffers.passed.push((Passed::Reg(RAX), count));
    }

    /// The registers of the passed operands.
    #[inline]
    pub fn passed_registers(&self) -> RegSet {
        self.buffers.passed.iter().map(|entry| entry.0.reg()).collect()
    }
}
