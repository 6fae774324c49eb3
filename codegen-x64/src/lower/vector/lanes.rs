//! Moves scalars into and out of vectors, straight from and to memory where they come from or go there.

use super::Lower;
use crate::lower::operands::{Source, WithSource, size, trap_of};
use crate::opcodes::Op::*;
use davit_ir_core::Opcode::*;
use davit_ir_core::Type::*;
use davit_ir_core::{Node, Type, Value};
use davit_ir_lir::{Operand, VReg};

impl Lower<'_> {
    pub(super) fn lanes(&mut self, node: &Node) -> VReg {
        let (lane, index, [x, y, _]) = (node.lane(), node.detail(), node.args);
        match node.op {
            VPair if let Some(bits) = self.func.constant(x).zip(self.func.constant(y)) => {
                self.vector_constant(u128::from(bits.0) | u128::from(bits.1) << 64)
            }
            VPair => {
                let low = self.in_first_lane(x);
                self.insert(I64, 1, low, y)
            }
            VSplat => self.spread(lane, x),
            VInsert => {
                let vector = self.low(x);
                self.insert(lane, index, vector, y)
            }
            VExtract => self.extract(lane, index, x),
            _ => {
                let x = self.low(x);
                let x = if lane == I16 { self.with_splat(Packsswb, x, I8, 0) } else { x };
                self.unary(super::by_size([Pmovmskb, Pmovmskb, Movmskps, Movmskpd], lane), 16, I32, x)
            }
        }
    }

    /// A register of the float class with the scalar `value` in its first lane.
    fn in_first_lane(&mut self, value: Value) -> VReg {
        let ty = self.func.ty(value);
        if ty.is_float() {
            return self.low(value);
        }
        let source = self.reg_or_mem(value, size(ty));
        self.unary(ToXmm, size(ty), V128, source)
    }

    fn spread(&mut self, lane: Type, value: Value) -> VReg {
        let bytes = lane.bytes() as u8;
        if self.has_v3() {
            let source: Source = if self.is_memory(value, bytes) {
                self.absorb(value)
            } else {
                self.in_first_lane(value).into()
            };
            return self.unary(Broadcast, bytes, V128, source);
        }
        let x = self.in_first_lane(value);
        match bytes {
            1 => self.with_splat(Pshufb, x, I8, 0),
            2 => self.with_splat(Pshufb, x, I16, 0x100),
            _ => self.v1_imm(Pshufd, x, Operand::shuffle(if bytes == 4 { 0 } else { 0x44 })),
        }
    }

    fn insert(&mut self, lane: Type, index: u8, vector: VReg, value: Value) -> VReg {
        let (bytes, def) = (lane.bytes() as u8, self.temp(V128));
        let (op, size, imm) = match lane {
            F32 => (Insertps, 4, index << 4),
            F64 if !self.is_memory(value, 8) => {
                let x = self.low(value);
                return match index {
                    0 => self.v2_imm(Pblendw, vector, x, Operand::shuffle(0x0f)),
                    _ => self.v2(Punpcklqdq, vector, x),
                };
            }
            _ => (Pinsr, bytes, index),
        };
        let source = self.reg_or_mem(value, bytes);
        self.op(op, size).reg(def).reg(vector).source(source).imm(imm.into()).finish();
        def
    }

    fn extract(&mut self, lane: Type, index: u8, vector: Value) -> VReg {
        let (bytes, x) = (lane.bytes() as u8, self.low(vector));
        match (lane.is_float(), index) {
            (true, 0) => x,
            (true, _) => {
                self.v1_imm(Pshufd, x, Operand::shuffle(if lane == F32 { index.into() } else { 0xee }))
            }
            (false, 0) => self.unary(FromXmm, size(lane), lane, x),
            (false, _) => {
                let def = self.temp(lane);
                self.op(Pextr, bytes).reg(def).reg(x).imm(index.into()).finish();
                def
            }
        }
    }

    /// Lowers `store` if it writes a vector or one of its lanes, and says whether it does.
    #[inline(never)]
    pub fn store_vector(&mut self, store: &Node) -> bool {
        let (value, bytes) = (store.args[1], store.access().bytes() as u8);
        let (vector, index) = match self.sole(value, VExtract) {
            Some(lane) if lane.ty.bytes() == bytes.into() => (lane.args[0], lane.detail()),
            _ if self.func.ty(value) == V128 => (value, 0),
            _ => return false,
        };
        let (vector, address) = (self.low(vector), self.address(store.args[0], store.offset()));
        let is_first = index == 0 && bytes >= 4;
        let inst = self.op(if is_first { FStore } else { PextrTo }, bytes).address(address).reg(vector);
        if is_first { inst } else { inst.imm(index.into()) }.trap(trap_of(store)).finish();
        true
    }
}
