//! Lowers ordinary calls, by the rules of their conventions.

use super::Lower;
use super::passing::{convention_of, stack};
use crate::Convention;
use crate::convention::{Assigner, Passed};
use crate::opcodes::{ALWAYS, OUTGOING, Op};
use cranelift_entity::EntityRef;
use davit_ir_core::{CallConv, CallFlags, Linkage, Node, Opcode, Type, Value};
use davit_ir_lir::{Address, Operand, OperandKind, Role};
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

impl Lower<'_> {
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

    /// Makes sure of `headroom` bytes of stack: here, or if this is expected to run in every call, once at the entry.
    #[inline]
    pub fn probe(&mut self, headroom: u32) {
        if self.frequency >= 1.0 {
            self.headroom = self.headroom.max(headroom);
        } else if headroom != 0 {
            self.op(Op::Probe, 8).imm(headroom as i32).finish();
        }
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

        let (own, reliable) = (self.out.pinned, convention.reliable(snapshot.is_some()));
        let disturbed = (own - convention.survivors()) | (own & self.passed_registers());
        let (saved, lent) =
            if disturbed.is_empty() { Default::default() } else { self.lend_pinned(disturbed) };
        if snapshot.is_some() {
            self.describe_by_copies(&saved, own - reliable);
        }

        let clobbers = self.allocatable() - reliable;
        let defs = self.landing_registers(convention, &returned);
        let popped = if convention.callee_pops { param_bytes } else { 0 };
        self.out.clobber(clobbers);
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
}
