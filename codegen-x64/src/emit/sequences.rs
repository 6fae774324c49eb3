//! Emits the opcodes that take several instructions, some with branches of their own.

use super::Emitter;
use crate::encode::{Assembler, Cond, Form, Rm};
use crate::opcodes::Op;
use crate::registers::{RDX, SCRATCH};
use davit_ir_lir::{InstData, Operand, PReg, RegClass};

/// Emits `body`, to be skipped if `cond` holds.
fn unless(asm: &mut Assembler, cond: Cond, body: impl FnOnce(&mut Assembler)) {
    let end = asm.label();
    asm.jump(cond, end);
    body(asm);
    asm.bind(end);
}

/// Emits `yes`, to run if `cond` holds, and `no`, to run otherwise.
fn either(
    asm: &mut Assembler,
    cond: Cond,
    yes: impl FnOnce(&mut Assembler),
    no: impl FnOnce(&mut Assembler),
) {
    let end = asm.label();
    unless(asm, cond, |asm| {
        no(asm);
        asm.jump(None, end);
    });
    yes(asm);
    asm.bind(end);
}

/// `def = def op source` for floats.
fn combine(asm: &mut Assembler, form: Form, size: u8, def: PReg, source: impl Into<Rm>) {
    asm.ternary(form, size, def, def, source, 0);
}

impl Emitter<'_> {
    pub fn sequence(&mut self, op: Op, data: &InstData, operands: &[Operand]) {
        let (size, def, source) = (data.size, operands[0].reg(), operands[1].reg());
        match op {
            Op::MulWide | Op::ImulWide => {
                let factor = self.rm(&operands[3..]).0;
                self.may_trap(data);
                self.b.asm.unary(
                    if op == Op::MulWide { Form::MulWide } else { Form::ImulWide },
                    size,
                    factor,
                );
            }
            Op::Div | Op::Idiv | Op::Irem => self.divide(op, data, operands),
            Op::FMin | Op::FMax => {
                let (asm, other) = (&mut self.b.asm, operands[2].reg());
                let (different, equal) =
                    if op == Op::FMin { (Form::FMin, Form::FOr) } else { (Form::FMax, Form::FAnd) };
                asm.binary(Form::Ucomi, size, def, other);
                // Equal operands may be zeros of both signs, and adding gives a quiet NaN.
                let tie = |asm: &mut Assembler| {
                    either(
                        asm,
                        Cond::P,
                        |asm| combine(asm, Form::FAdd, size, def, other),
                        |asm| combine(asm, equal, size, def, other),
                    );
                };
                either(asm, Cond::Ne, |asm| combine(asm, different, size, def, other), tie);
            }
            // Clearing the destination keeps the conversion from waiting for its old value.
            Op::SToF => {
                combine(&mut self.b.asm, Form::FXor, 4, def, def);
                combine(
                    &mut self.b.asm,
                    if data.variant == 8 { Form::I64ToF } else { Form::I32ToF },
                    size,
                    def,
                    source,
                );
            }
            Op::U64ToF => {
                let (asm, half) = (&mut self.b.asm, operands[2].reg());
                combine(asm, Form::FXor, 4, def, def);
                asm.binary(Form::Test, 8, source, source);
                // Halve the number, keeping its lowest bit for the rounding, and double the result.
                let large = |asm: &mut Assembler| {
                    asm.binary(Form::Mov, 8, half, source);
                    asm.with_imm(Form::ShrImm, 8, half, 1);
                    unless(asm, Cond::Ae, |asm| asm.with_imm(Form::OrImm, 8, half, 1));
                    combine(asm, Form::I64ToF, size, def, half);
                    combine(asm, Form::FAdd, size, def, def);
                };
                either(asm, Cond::Ns, |asm| combine(asm, Form::I64ToF, size, def, source), large);
            }
            // The processor gives the least integer for whatever does not fit, and only that overflows on - 1.
            Op::FToSSat => {
                let (asm, bytes) = (&mut self.b.asm, data.variant);
                asm.binary(if bytes == 8 { Form::FToI64 } else { Form::FToI32 }, size, def, source);
                asm.with_imm(Form::CmpImm, bytes, def, 1);
                unless(asm, Cond::No, |asm| {
                    combine(asm, Form::FXor, 4, SCRATCH, SCRATCH);
                    asm.binary(Form::Ucomi, size, source, SCRATCH);
                    unless(asm, Cond::Be, |asm| asm.unary(Form::Not, bytes, def));
                    unless(asm, Cond::Np, |asm| asm.binary(Form::Xor, 4, def, def));
                });
            }
            Op::FToU64Sat => self.float_to_u64(size, def, source),
            _ => unreachable!("{op:?} is emitted elsewhere"),
        }
    }

    fn divide(&mut self, op: Op, data: &InstData, operands: &[Operand]) {
        let (size, divisor, end) = (data.size, self.rm(&operands[3..]).0, self.b.asm.label());
        if op != Op::Idiv {
            self.b.asm.binary(Form::Xor, 4, RDX, RDX);
        }
        if op == Op::Irem {
            self.b.asm.with_imm(Form::CmpImm, size, divisor, -1);
            self.b.asm.jump(Cond::E, end);
        }
        if op != Op::Div {
            self.b.asm.plain(Form::SignToRdx, size, 0);
        }
        self.may_trap(data);
        self.b.asm.unary(if op == Op::Div { Form::Div } else { Form::Idiv }, size, divisor);
        self.b.asm.bind(end);
    }

    /// From 2^63 on, converts the excess and sets the top bit, which is already set if that did not fit.
    fn float_to_u64(&mut self, size: u8, def: PReg, source: PReg) {
        let limit = if size == 4 { u64::from(2f32.powi(63).to_bits()) } else { 2f64.powi(63).to_bits() };
        let limit = Rm::Label(self.pooled(size, limit.into()));
        self.load(RegClass::Float, 16, SCRATCH, source.into());
        self.b.asm.binary(Form::Ucomi, size, source, limit);
        let small = |asm: &mut Assembler| {
            asm.binary(Form::FToI64, size, def, source);
            asm.binary(Form::Test, 8, def, def);
            unless(asm, Cond::Ns, |asm| asm.binary(Form::Xor, 4, def, def));
        };
        let large = |asm: &mut Assembler| {
            combine(asm, Form::FSub, size, SCRATCH, limit);
            asm.binary(Form::FToI64, size, def, SCRATCH);
            asm.with_imm(Form::BtcImm, 8, def, 63);
            unless(asm, Cond::Ae, |asm| asm.with_imm(Form::OrImm, 8, def, -1));
        };
        either(&mut self.b.asm, Cond::B, small, large);
    }
}
