//! Lowers the calls that save the registers in use themselves, so that the code around them keeps its own.

use super::Lower;
use super::call::Callee;
use super::passing::convention_of;
use crate::convention::{Assigner, Passed};
use crate::encode::Cond;
use crate::opcodes::Op;
use crate::registers::{FLOAT, GENERAL, PROBE};
use cranelift_entity::EntityRef;
use davit_ir_core::{Node, Opcode, Type, Value};
use davit_ir_lir::{Address, Operand, OperandKind, PReg, RegSet, Role};
use smallvec::SmallVec;

pub(crate) struct SavingCall {
    /// `None` if the callee is the last argument.
    pub symbol: Option<Operand>,
    /// The register for each argument.
    pub regs: SmallVec<[PReg; 14]>,
    pub result: Option<PReg>,
    /// The registers that the call or its arguments overwrite.
    pub destroyed: RegSet,
    pub headroom: u32,
    pub collects: bool,
}

impl Lower<'_> {
    /// `call_if` or `release`.
    #[inline(never)]
    pub fn call_if(&mut self, inst: Value, node: &Node) {
        let func = self.func;
        let convention = match convention_of(self.target, func.decls.signature_of(node.func())) {
            Ok(convention) => convention,
            Err(cause) => return self.error = Some((inst, cause)),
        };
        let (callee, operands) = (
            self.callee(node, convention, Operand::new(OperandKind::Symbol, node.func().as_u32())),
            func.operands(node),
        );
        let fits = if node.op == Opcode::CallIf {
            self.call_saving(callee, &operands[1..], &[], inst, |lower| lower.test(operands[0]).variant())
        } else {
            self.call_saving(callee, operands, &[], inst, |lower| {
                let ((offset, bytes), object) = (node.counter(), lower.reg(operands[0]));
                lower.op(Op::SubTo, bytes).address(Address::at(object, offset.into())).imm(1).finish();
                Cond::E as u8
            })
        };
        if !fits {
            self.error = Some((inst, "a call out of line must have all its arguments in registers"));
        }
    }

    /// Lowers the call if all that it passes is in registers, and says whether it is. `test` sets the flags.
    pub fn call_saving(
        &mut self,
        callee: Callee,
        args: &[Value],
        results: &[Type],
        inst: Value,
        test: impl FnOnce(&mut Self) -> u8,
    ) -> bool {
        let (convention, (mut places, _)) = (callee.convention, Assigner::params(callee.convention, results));
        let places: SmallVec<[_; 8]> = args.iter().map(|&arg| places.next(self.func.ty(arg))).collect();
        let result = results.first().map(|&ty| Assigner::results(convention, 0).next(ty));
        if results.len() > 1
            || convention.returns_in_memory(results)
            || places.iter().chain(&result).any(|place| matches!(place, Passed::Stack(_)))
        {
            return false;
        }
        let snapshot = self.during_call();
        self.buffers.passed.clear();
        args.iter().zip(places).for_each(|(&arg, place)| {
            self.pass(convention, arg, place, |_| unreachable!("nothing is on the stack"))
        });
        if callee.variadic {
            self.pass_vector_count();
        }
        let symbol = (callee.operand.kind == OperandKind::Symbol).then_some(callee.operand);
        self.buffers.passed.extend(symbol.is_none().then_some((Passed::Reg(PROBE), callee.operand)));

        let regs: SmallVec<_> = self.buffers.passed.iter().map(|entry| entry.0.reg()).collect();
        let destroyed = ((GENERAL | FLOAT) - convention.reliable(snapshot.is_some())) | RegSet::of(&regs);
        self.out.clobber(destroyed);
        let def = result.and_then(|_| self.info[inst.index()].vreg.expand());
        let (result, Callee { headroom, collects, .. }) = (def.and(result).map(Passed::reg), callee);
        self.out.saving_calls.push(SavingCall { symbol, regs, result, destroyed, headroom, collects });

        let (variant, number) = (test(self), self.out.saving_calls.len() as i32 - 1);
        let mut call = self.out.lir.build(Op::CallIf as u16, 8).variant(variant).imm(number);
        for &(_, operand) in &self.buffers.passed {
            call = call.operand_as(Role::KEEP, operand);
        }
        let call = self.buffers.snapshot.attach(call, snapshot);
        def.iter().fold(call, |call, &def| call.operand_as(Role::DEF, Operand::virt(def))).finish();
        true
    }
}
