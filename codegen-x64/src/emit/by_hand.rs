//! Emits the opcodes that only a client's own machine IR has.

use super::Emitter;
use crate::encode::{Form, Label, Rm};
use crate::opcodes::Op;
use cranelift_entity::EntityRef;
use davit_ir_lir::Operand;

impl Emitter<'_> {
    #[inline(never)]
    pub fn by_hand(&mut self, op: Op, operands: &[Operand]) {
        let reg = operands[0].reg();
        match op {
            Op::Push | Op::Pop => {
                self.b.asm.short(if op == Op::Push { Form::Push } else { Form::Pop }, 8, reg, 0);
                self.set_depth(self.depth.wrapping_add(operands[1].payload));
            }
            Op::BlockAddress => {
                let block = self.b.forwards[operands[1].payload as usize];
                self.b.asm.binary(Form::Lea, 8, reg, Rm::Label(Label::new(block.index())));
            }
            _ => self.b.asm.unary(Form::JmpRm, 8, reg),
        }
    }
}
