//! Lowers the entry, calls and returns, by the rules of their conventions.

use super::Lower;
use super::operands::size;
use crate::convention::{Assigner, Passed};
use crate::opcodes::{ALWAYS, INCOMING, OUTGOING, Op};
use crate::registers::{FLOAT, GENERAL, NAMES, RAX, RBP};
use crate::{Convention, Target};
use cranelift_entity::EntityRef;
use davit_ir_core::{CallConv, CallFlags, Linkage, Node, Opcode, Signature, Type, Value};
use davit_ir_lir::{Address, Machine, Operand, OperandKind, PReg, RegSet, Role, VReg};
use smallvec::SmallVec;

/// The stack that `memmove`, `memset` and `fma` may use.
const LIBRARY_HEADROOM: u32 = 1024;

#[derive(Clone, Copy)]
pub(super) struct Callee<'a> {
    pub convention: &'a Convention,
    /// A symbol or a register.
    pub operand: Operand,
    pub headroom: u32,
    pub collects: bool,
    pub variadic: bool,
}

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
        for &slot in &self.func.traced_slots {
            for offset in (0..self.func.slots[slot].size).step_by(8) {
                self.op(Op::Store, 8).address(stack(slot.as_u32(), offset)).imm(0).finish();
            }
        }
    }

    /// For those of `values` that arrive in allocatable registers: each register, and what is defined in it.
    #[inline(always)]
    fn landing_registers(
        &mut self,
        convention: &Convention,
        values: &[(Passed, Type, VReg)],
    ) -> SmallVec<[(PReg, VReg); 8]> {
        let allocatable = self.out.machine.allocatable[0] | FLOAT;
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
    fn receive(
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

    pub fn call(&mut self, inst: Value, node: &Node) {
        if let Some(instruction) = self.custom_of(node) {
            return self.custom(inst, instruction);
        }
        let func = self.func;
        let signature = func.call_signature(node).expect("a checked call has a signature");
        let convention = match convention_of(self.target, signature) {
            Ok(convention) => convention,
            Err(cause) => return self.error = Some((inst, cause)),
        };
        let mut args = func.operands(node);
        let callee = match node.op {
            Opcode::Call => Operand::new(OperandKind::Symbol, node.func().as_u32()),
            Opcode::CallIndirect => {
                Operand::virt(self.low(*args.split_off_first().expect("a checked call has a callee")))
            }
            _ => {
                let (table, entry) = func.method_offsets(node);
                let receiver = self.reg(args[0]);
                let table = self.unary(Op::Mov, 8, Type::Ptr, Address::at(receiver, table));
                Operand::virt(self.unary(Op::Mov, 8, Type::Ptr, Address::at(Operand::virt(table), entry)))
            }
        };
        let callee = self.callee(node, convention, callee);
        if !node.call_effects().flags.contains(CallFlags::PRESERVES)
            || !self.call_saving(callee, args, &signature.results, inst, |_| ALWAYS)
        {
            let snapshot = self.during_call();
            self.call_with(callee, args, &signature.results, inst, snapshot);
        }
    }

    pub fn callee<'c>(&self, node: &Node, convention: &'c Convention, operand: Operand) -> Callee<'c> {
        let is_ours = operand.kind == OperandKind::Symbol
            && self.func.decls.functions[node.func()].linkage == Linkage::Local;
        Callee {
            convention,
            operand,
            headroom: if is_ours { 0 } else { convention.headroom },
            collects: node.is_safepoint(),
            variadic: self.func.call_signature(node).is_some_and(|signature| signature.variadic),
        }
    }

    /// Calls a function of the C library, whose result, if it is wanted, is that of `inst`.
    pub fn call_library(&mut self, symbol: u32, args: &[Value], inst: Option<Value>) {
        let convention = self.target.convention(CallConv::C).expect("every target has the C convention");
        let (operand, result) =
            (Operand::new(OperandKind::Symbol, symbol), inst.map(|inst| self.func.ty(inst)));
        let callee =
            Callee { convention, operand, headroom: LIBRARY_HEADROOM, collects: false, variadic: false };
        self.call_with(callee, args, result.as_slice(), inst.unwrap_or(Value::MISSING), None);
    }

    /// Makes sure of `headroom` bytes of stack.
    #[inline]
    pub fn probe(&mut self, headroom: u32) {
        if headroom != 0 {
            self.op(Op::Probe, 8).imm(headroom as i32).finish();
        }
    }

    /// Tells a variadic function in `al` how many of the passed operands are in XMM registers.
    #[cold]
    pub fn pass_vector_count(&mut self) {
        let count = self.buffers.passed.iter().filter(|entry| FLOAT.contains(entry.0.reg())).count();
        let count = Operand::virt(self.constant(Type::I32, count as u64));
        self.buffers.passed.push((Passed::Reg(RAX), count));
    }

    fn call_with(
        &mut self,
        callee: Callee,
        args: &[Value],
        results: &[Type],
        inst: Value,
        snapshot: Option<u32>,
    ) {
        let Callee { convention, operand: callee, headroom, collects, variadic } = callee;
        let (mut params, hidden) = Assigner::params(convention, results);
        self.buffers.passed.clear();
        self.probe(headroom);
        for &value in args {
            self.pass(convention, value, params.next(self.func.ty(value)), |offset| stack(OUTGOING, offset));
        }
        if variadic {
            self.pass_vector_count();
        }
        let param_bytes = params.stack_bytes();
        let mut places = if let Some(place) = hidden.map(Passed::Reg) {
            let pointer = self.unary(Op::Lea, 8, Type::Ptr, stack(OUTGOING, param_bytes));
            self.buffers.passed.push((place, Operand::virt(pointer)));
            Assigner::in_memory(param_bytes)
        } else {
            Assigner::results(convention, param_bytes)
        };
        let mut returned = SmallVec::<[_; 4]>::new();
        for (index, &ty) in results.iter().enumerate() {
            let place = places.next(ty);
            if let Some(vreg) = self.info[inst.index() + index].vreg.expand() {
                returned.push((place, ty, vreg));
            }
        }
        self.out.lir.outgoing = self.out.lir.outgoing.max(places.stack_bytes());

        // Our own pinned registers are not allocated, so any that the call needs or destroys are saved here.
        let (own, allocatable) = (self.out.pinned, self.out.machine.allocatable[0] | FLOAT);
        let passed_in: RegSet = self.buffers.passed.iter().map(|entry| entry.0.reg()).collect();
        let survivors = convention.survivors();
        let disturbed = (own - survivors) | (own & passed_in);
        let (saved, lent) =
            if disturbed.is_empty() { Default::default() } else { self.lend_pinned(disturbed) };
        let mut clobbers = allocatable - survivors;
        if snapshot.is_some() {
            saved.iter().for_each(|&(reg, copy)| self.buffers.snapshot.redirect(reg, copy));
            // A trap reads the snapshot in mid-call, when the callee may have lent its pinned registers on.
            for &reg in &convention.pinned {
                if self.buffers.snapshot.names(reg) {
                    let copy = self.copy_pinned(reg);
                    self.buffers.snapshot.redirect(reg, copy);
                }
            }
            clobbers |= allocatable & RegSet::of(&convention.pinned);
        }

        let defs = self.landing_registers(convention, &returned);
        let popped = if convention.callee_pops { param_bytes } else { 0 };
        self.out.clobbered = Some(self.out.clobbered.unwrap_or_default() | clobbers);
        let op = if collects { Op::CallSafepoint } else { Op::Call };
        let mut call = self.out.lir.build(op as u16, 8).variant(lent).operand(callee).imm(popped as i32);
        for &(place, operand) in self.buffers.passed.iter().filter(|entry| !own.contains(entry.0.reg())) {
            call = call.operand_as(Role::USE.fixed(place.reg()), operand);
        }
        for &(reg, vreg) in &defs {
            call = call.operand_as(Role::DEF.fixed(reg), Operand::virt(vreg));
        }
        self.buffers.snapshot.attach(call.operand(Operand::clobbers(clobbers)), snapshot).finish();
        if defs.len() != returned.len() || convention.foreign {
            self.receive(&returned, &defs, |offset| stack(OUTGOING, offset));
        }
        for (reg, vreg) in saved {
            self.op(Op::Mov, 8).operand(Operand::physical(reg)).reg(vreg).finish();
        }
    }

    fn copy_pinned(&mut self, reg: PReg) -> VReg {
        let ty = if self.out.pinned_refs.contains(reg) { Type::Ref } else { Type::Ptr };
        self.unary(Op::Mov, 8, ty, Operand::physical(reg))
    }

    /// Puts the passed operands that go in the pinned registers `regs` there.
    pub fn fill_pinned(&mut self, regs: RegSet) {
        for &(place, operand) in self.buffers.passed.iter().filter(|entry| regs.contains(entry.0.reg())) {
            let inst = self.out.lir.build(Op::Mov as u16, 8);
            inst.operand(Operand::physical(place.reg())).operand(operand).finish();
        }
    }

    /// Saves the `disturbed` pinned registers and puts the arguments in them. Gives the copies, and a bit
    /// for each pinned register, in ascending order, that is not ours during the call.
    fn lend_pinned(&mut self, disturbed: RegSet) -> (SmallVec<[(PReg, VReg); 2]>, u8) {
        let saved = disturbed.iter().map(|reg| (reg, self.copy_pinned(reg))).collect();
        self.fill_pinned(disturbed);
        (
            saved,
            self.out
                .pinned
                .iter()
                .enumerate()
                .fold(0, |bits, (index, reg)| bits | u8::from(disturbed.contains(reg)) << index),
        )
    }
}
