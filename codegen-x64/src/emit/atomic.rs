//! Emits atomic operations. A fault is reported at the `lock` prefix, where its instruction starts.

use super::Emitter;
use crate::encode::{Cond, Form, Rm};
use crate::registers::{RAX, RSP};
use davit_ir_lir::{InstData, Operand, PReg};

impl Emitter<'_> {
    /// `lock form memory, reg`.
    pub fn locked(&mut self, data: &InstData, form: Form, memory: Rm, reg: PReg) {
        self.may_trap(data);
        // An exchange with memory is locked anyway.
        if form != Form::Xchg {
            self.b.asm.lock();
        }
        self.b.asm.binary(form, data.size, reg, memory);
    }

    pub fn atomic_load(&mut self, data: &InstData, def: PReg, memory: Rm) {
        self.may_trap(data);
        self.b.asm.binary(if data.size == 8 { Form::Mov } else { Form::Movzx }, data.size, def, memory);
    }

    /// Combines memory with a value until no other thread has come between, and leaves the old value in `rax`.
    pub fn fetch_and_update(&mut self, data: &InstData, form: Form, operands: &[Operand]) {
        let (value, (memory, rest)) = (operands[1].reg(), self.rm(&operands[2..]));
        let (new, again) = (rest[0].reg(), self.b.asm.label());
        self.atomic_load(data, RAX, memory);
        self.b.asm.bind(again);
        self.b.asm.binary(Form::Mov, 8, new, RAX);
        self.b.asm.binary(form, 8, new, value);
        self.locked(data, Form::Cmpxchg, memory, new);
        self.b.asm.jump(Cond::Ne, again);
    }

    /// A locked operation that changes nothing orders as `mfence` does, and sooner.
    pub fn fence(&mut self) {
        self.b.asm.lock();
        self.b.asm.with_imm(Form::OrImm, 4, Rm::at(RSP, 0), 0);
    }
}
