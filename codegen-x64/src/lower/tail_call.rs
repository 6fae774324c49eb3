//! Lowers tail calls. Stack arguments are written where any call's are, and moved up once nothing reads ours.

use super::Lower;
use super::passing::{convention_of, stack};
use crate::convention::{Assigner, Passed};
use crate::opcodes::{OUTGOING, Op, TAIL_ARGUMENTS};
use crate::registers::PROBE;
use davit_ir_core::{Node, Opcode, Value};
use davit_ir_lir::{Operand, OperandKind, RegSet, Role};

impl Lower<'_> {
    #[inline(never)]
    pub fn tail_call(&mut self, inst: Value, node: &Node) {
        let (func, convention) = (self.func, self.convention);
        let signature = func.call_signature(node).expect("a checked call has a signature");
        let (ours, theirs) = (convention.places(func.signature()), convention.places(signature));
        let mut args = func.operands(node);
        let callee = match node.op {
            Opcode::TailCall => Operand::new(OperandKind::Symbol, node.func().as_u32()),
            _ => Operand::virt(self.low(*args.split_off_first().expect("a checked call has a callee"))),
        };
        if let Err(cause) = convention_of(self.target, signature) {
            return self.error = Some((inst, cause));
        }
        self.probe(self.callee(node, convention, callee).headroom);
        self.buffers.passed.clear();
        for (&value, &place) in args.iter().zip(&theirs.params) {
            self.pass(convention, value, place, |offset| stack(OUTGOING, TAIL_ARGUMENTS + offset));
        }
        if let (_, Some(reg)) = Assigner::params(convention, &signature.results) {
            let pointer = self.result_pointer();
            self.buffers.passed.push((Passed::Reg(reg), pointer));
        }
        if signature.variadic {
            self.pass_vector_count();
        }

        let results_move = ours.results != theirs.results;
        if !convention.callee_pops && (theirs.param_bytes > ours.param_bytes || results_move) {
            self.error =
                Some((inst, "where the caller pops, a tail call must fit its stack arguments in ours"));
        } else if !(self.passed_registers() & convention.survivors()).is_empty() {
            let cause = "a tail call cannot change a preserved register, nor a pinned one unless the convention repins";
            self.error = Some((inst, cause));
        }
        if theirs.param_bytes != 0 || convention.callee_pops && ours.param_bytes != 0 {
            self.out.lir.outgoing = self.out.lir.outgoing.max(TAIL_ARGUMENTS + theirs.param_bytes);
            self.out.clobber(RegSet::EMPTY);
        }
        self.fill_pinned(self.out.pinned);
        let popped = if convention.callee_pops { theirs.param_bytes } else { 0 };
        let call = self.out.lir.build(Op::TailCall as u16, 8).operand_as(Role::USE.fixed(PROBE), callee);
        let mut call = call.imm(theirs.param_bytes as i32).imm(popped as i32);
        for &(place, operand) in self.buffers.passed.iter().filter(|entry| matches!(entry.0, Passed::Reg(_)))
        {
            call = call.operand_as(Role::USE.fixed(place.reg()), operand);
        }
        call.finish();
    }
}
