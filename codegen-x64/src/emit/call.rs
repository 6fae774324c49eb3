//! Emits calls and tail calls, and records their sites and the symbols that they name.

use super::Emitter;
use crate::encode::{Form, Rm};
use crate::opcodes::{FMA_F32, FMA_F64, MEMMOVE, MEMSET, Op, TAIL_ARGUMENTS};
use crate::registers::{RSP, SCRATCH};
use crate::{Reloc, RelocKind, Site, Symbol};
use davit_ir_core::{FuncId, SourcePos};
use davit_ir_lir::{Inst, InstData, Operand, OperandKind, RegClass, RegSet};

impl Emitter<'_> {
    pub fn call(&mut self, op: Op, inst: Inst, data: &InstData, operands: &[Operand]) {
        let callee = (operands[0].kind != OperandKind::Symbol).then(|| self.rm(operands).0);
        self.call_instruction(callee.ok_or(operands[0]), data);
        if op == Op::CallSafepoint {
            let lent: RegSet = self
                .lowered
                .pinned
                .iter()
                .enumerate()
                .filter(|entry| data.variant >> entry.0 & 1 != 0)
                .map(|entry| entry.1)
                .collect();
            self.stack_map(inst, self.lowered.pinned_refs - lent, &[]);
        }
        if !self.lowered.snapshots.is_empty() {
            self.describe_call(inst, &[]);
        }
        let popped = operands[1].payload;
        self.set_depth(self.depth - popped);
        self.reserve(popped as i32);
    }

    /// Calls through a register or memory, or else a symbol.
    pub fn call_instruction(&mut self, callee: Result<Rm, Operand>, data: &InstData) {
        match callee {
            Ok(pointer) => self.b.asm.unary(Form::CallRm, 8, pointer),
            Err(symbol) => {
                self.b.asm.call();
                self.relocate(4, RelocKind::Call, symbol);
            }
        }
        self.code.frames.sites.push(Site {
            offset: self.b.asm.offset() - 1,
            position: SourcePos(data.origin),
            trap: None,
        });
    }

    /// Jumps to the callee. Its stack arguments, with the return address below them, replace ours.
    pub fn tail_call(&mut self, operands: &[Operand]) {
        let (bytes, popped) = (operands[1].payload, operands[2].payload);
        self.leave(|emitter| {
            let (start, has_arguments) = (emitter.b.asm.mark(), bytes != 0 || emitter.lowered.popped != 0);
            if !has_arguments {
                emitter.tear_down();
            } else {
                emitter.replace_arguments(bytes, emitter.depth + emitter.lowered.popped - popped);
            }
            if operands[0].kind == OperandKind::Symbol {
                emitter.b.asm.jump_out();
                emitter.relocate(4, RelocKind::Call, operands[0]);
            } else {
                emitter.b.asm.unary(Form::JmpRm, 8, operands[0].reg());
            }
            emitter.b.unsettled.extend(has_arguments.then_some([start, emitter.b.asm.mark()]));
        });
    }

    /// Restores the saved registers, and moves the stack pointer up by `top`, to where it moves the return
    /// address and the `bytes` of arguments. The copy goes downwards, since it may overlap its source.
    fn replace_arguments(&mut self, bytes: u32, top: u32) {
        let (depth, at) = (self.depth, |offset: u32| Rm::at(RSP, offset as i32));
        for (reg, distance) in self.code.frames.saved_registers() {
            self.load(RegClass::Int, 8, reg, at(depth - distance));
        }
        let mut copy = |size, from, to| {
            self.load(RegClass::Float, size, SCRATCH, at(from));
            self.store(RegClass::Float, size, at(to), SCRATCH);
        };
        let is_covered = top < depth;
        if is_covered {
            copy(8, depth, 0);
        }
        // Words are read as they were written, so that each can be forwarded from its store.
        (0..bytes).step_by(8).rev().for_each(|offset| copy(8, TAIL_ARGUMENTS + offset, top + 8 + offset));
        if top != depth {
            copy(8, if is_covered { 0 } else { depth }, top);
        }
        self.b.asm.with_imm(Form::AddImm, 8, RSP, top as i32);
        self.set_depth(0);
    }

    /// Records that the last `bytes` bytes are to hold the address of `symbol`.
    pub fn relocate(&mut self, bytes: u32, kind: RelocKind, symbol: Operand) {
        let symbol = match symbol.payload {
            MEMMOVE => Symbol::MemMove,
            MEMSET => Symbol::MemSet,
            FMA_F32 => Symbol::FmaF32,
            FMA_F64 => Symbol::FmaF64,
            number => Symbol::Function(FuncId::from_u32(number)),
        };
        self.code.relocs.push(Reloc { offset: self.b.asm.offset() - bytes, kind, symbol });
    }
}
