//! Lowers atomic operations. The processor keeps all accesses in order but a store and a later load, so an
//! atomic load is a plain one, and everything that writes is locked.

use super::Lower;
use super::operands::{size, trap_of};
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_core::{Node, Opcode, Value};

impl Lower<'_> {
    #[inline(never)]
    pub fn atomic(&mut self, inst: Value, node: &Node) {
        use Opcode::*;
        let [pointer, x, y] = node.args;
        let ty = if node.op == AtomicStore { self.func.ty(x) } else { node.ty };
        let (address, bytes, wanted) =
            (self.address(pointer, 0), ty.bytes() as u8, self.info[inst.index()].vreg);
        let old = wanted.expand().unwrap_or_else(|| self.temp(ty));
        let (blind, fetching) = match node.op {
            AtomicAdd => (Some(Op::LockAdd), Op::Xadd),
            AtomicSub => (Some(Op::LockSub), Op::Xadd),
            AtomicAnd => (Some(Op::LockAnd), Op::FetchAnd),
            AtomicOr => (Some(Op::LockOr), Op::FetchOr),
            AtomicXor => (Some(Op::LockXor), Op::FetchXor),
            _ => (None, Op::Xchg),
        };
        let inst = match (node.op, blind.filter(|_| wanted.is_none())) {
            (AtomicLoad, _) => self.op(Op::AtomicLoad, bytes).reg(old).address(address),
            // When it succeeds, `cmpxchg` leaves the upper half of `rax` as it was.
            (AtomicCas, _) => {
                let (expected, new) = (self.clean(x), self.reg(y));
                self.op(Op::Cmpxchg, bytes).reg(old).reg(expected).operand(new).address(address)
            }
            (_, Some(op)) => {
                let x = self.reg_or_imm(x);
                self.op(op, bytes).address(address).operand(x)
            }
            (op, None) => {
                let x = self.low(x);
                let x = if op == AtomicSub { self.unary(Op::Neg, size(ty), ty, x) } else { x };
                self.op(fetching, bytes).reg(old).reg(x).address(address)
            }
        };
        inst.trap(trap_of(node)).finish();
    }
}
