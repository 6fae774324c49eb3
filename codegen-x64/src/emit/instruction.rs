//! Emits one instruction by its opcode's pattern.

use super::Emitter;
use crate::encode::{Cond, Form, Rm};
use crate::opcodes::{OPS, Op, Pattern, Test};
use crate::{Cpu, RelocKind};
use davit_ir_lir::*;

#[inline]
fn immediate(operand: Operand) -> Option<i32> {
    (operand.kind == OperandKind::Imm).then_some(operand.payload as i32)
}

impl Emitter<'_> {
    #[inline(always)]
    pub fn instruction(&mut self, inst: Inst, data: &InstData) {
        let (operands, size) = (&self.func.operands[data.operands()], data.size);
        let (op, pattern) = OPS[usize::from(data.opcode)];
        match pattern {
            Pattern::Special => return self.special(op, inst, data, operands),
            Pattern::Locked(..) | Pattern::Fetch(_) | Pattern::TernaryImm(_) | Pattern::LaneShift(_) => {
                return self.rare_pattern(pattern, data, operands);
            }
            _ => self.may_trap(data),
        }
        match pattern {
            Pattern::Binary(form, with_imm) => {
                let def = operands[0].reg();
                match immediate(operands[2]) {
                    Some(imm) => self.b.asm.with_imm(with_imm, size, def, imm),
                    None => {
                        let source = self.rm(&operands[2..]).0;
                        self.b.asm.binary(form, size, def, source);
                    }
                }
                if self.func.descriptor(inst).flags == FlagsEffect::Sets {
                    self.zero_flag = Some((def, size, self.b.asm.mark()));
                }
            }
            Pattern::Update(form, with_imm) => self.update((form, with_imm), size, operands),
            Pattern::Pair(form) => {
                let source = self.rm(&operands[1..]).0;
                self.b.asm.binary(form, size, operands[0].reg(), source);
            }
            Pattern::PairImm(form) => {
                let (source, rest) = self.rm(&operands[1..]);
                self.b.asm.binary_imm(form, size, operands[0].reg(), source, rest[0].payload as i32);
            }
            Pattern::InPlace(form) => self.b.asm.unary(form, size, operands[0].reg()),
            Pattern::Ternary(form) => {
                let source = self.rm(&operands[2..]).0;
                self.b.asm.ternary(
                    form,
                    size,
                    operands[0].reg(),
                    operands[1].reg(),
                    source,
                    data.variant.into(),
                );
            }
            Pattern::Counted(form) => {
                let (source, rest) = self.rm(&operands[1..]);
                self.b.asm.ternary(form, size, operands[0].reg(), rest[0].reg(), source, 0);
            }
            // Taking the rest from the source keeps the result from waiting for the destination's old value.
            Pattern::Merging(form) => {
                let (def, source) = (operands[0].reg(), operands[1].reg());
                if self.lowered.cpu == Cpu::V2 && def != source {
                    self.load(RegClass::Float, 16, def, source.into());
                }
                let second = if self.lowered.cpu == Cpu::V2 { def } else { source };
                self.b.asm.ternary(form, size, def, second, source, data.variant.into());
            }
            _ => {}
        }
    }

    #[inline(never)]
    fn rare_pattern(&mut self, pattern: Pattern, data: &InstData, operands: &[Operand]) {
        match pattern {
            Pattern::TernaryImm(form) => {
                let (source, rest) = self.rm(&operands[2..]);
                self.may_trap(data);
                let (def, first) = (operands[0].reg(), operands[1].reg());
                self.b.asm.ternary(form, data.size, def, first, source, rest[0].payload as i32);
            }
            Pattern::LaneShift(form) => {
                self.b.asm.shift_lanes(
                    form,
                    operands[0].reg(),
                    operands[1].reg(),
                    operands[2].payload as i32,
                );
            }
            Pattern::Locked(form, Some(with_imm)) => {
                self.may_trap(data);
                self.b.asm.lock();
                self.update((form, with_imm), data.size, operands);
            }
            Pattern::Locked(form, None) => {
                let memory = self.rm(&operands[2..]).0;
                self.locked(data, form, memory, operands[0].reg());
            }
            Pattern::Fetch(form) => self.fetch_and_update(data, form, operands),
            _ => unreachable!("the pattern is a common one"),
        }
    }

    #[inline(always)]
    fn update(&mut self, (form, with_imm): (Form, Form), size: u8, operands: &[Operand]) {
        let (target, rest) = self.rm(operands);
        match immediate(rest[0]) {
            Some(imm) => self.b.asm.with_imm(with_imm, size, target, imm),
            None => self.b.asm.binary(form, size, rest[0].reg(), target),
        }
    }

    fn special(&mut self, op: Op, inst: Inst, data: &InstData, operands: &[Operand]) {
        let size = data.size;
        let cond = || Cond::ALL[usize::from(data.variant)];
        match op {
            Op::Mov | Op::FLoad => {
                let (def, source) = (operands[0].reg(), self.rm(&operands[1..]).0);
                if source != Rm::Reg(def) {
                    self.may_trap(data);
                    self.load(if op == Op::Mov { RegClass::Int } else { RegClass::Float }, size, def, source);
                }
            }
            Op::FStore => {
                let (target, rest) = self.rm(operands);
                self.may_trap(data);
                self.store(RegClass::Float, size, target, rest[0].reg());
            }
            Op::Add => self.add(data, operands),
            Op::ShrLow => match (operands[0].reg(), operands[1].reg(), operands[2].payload as i32) {
                (def, source, count) if def == source => self.b.asm.with_imm(Form::ShrImm, size, def, count),
                (def, source, count) => self.b.asm.binary_imm(Form::Rorx, size, def, source, count),
            },
            Op::CmpImm => {
                let (source, rest) = self.rm(operands);
                self.may_trap(data);
                match (source, rest[0].payload as i32) {
                    (Rm::Reg(reg), 0)
                        if self.zero_flag == Some((reg, size, self.b.asm.mark()))
                            && self.only_equality_follows(inst) => {}
                    (Rm::Reg(reg), 0) => self.b.asm.binary(Form::Test, size, reg, reg),
                    (_, imm) => self.b.asm.with_imm(Form::CmpImm, size, source, imm),
                }
            }
            Op::Set => {
                let def = operands[0].reg();
                self.b.asm.set(cond(), def);
                self.b.asm.binary(Form::Movzx, 1, def, def);
            }
            Op::Cmov => {
                let source = self.rm(&operands[2..]).0;
                self.may_trap(data);
                self.b.asm.cmov(cond(), size, operands[0].reg(), source);
            }
            Op::FCmov => {
                let skip = self.b.asm.label();
                self.jump_if(Test::from_variant(data.variant).negated(), skip);
                self.load(RegClass::Float, 16, operands[0].reg(), operands[2].reg().into());
                self.b.asm.bind(skip);
            }
            Op::Push | Op::Pop | Op::BlockAddress => self.by_hand(op, operands),
            Op::TrapIf => self.trap_if(data),
            Op::Call | Op::CallSafepoint => self.call(op, inst, data, operands),
            Op::Custom | Op::CustomCall | Op::CustomSafepoint => self.custom(op, inst, data),
            Op::CallIf => self.call_if(inst),
            Op::Guard => {
                let stub = self.exit(inst);
                self.jump_if(Test::from_variant(data.variant), stub);
            }
            Op::PatchPoint => self.patch_point(inst),
            Op::Symbol => {
                self.b.asm.short(Form::MovConst, 8, operands[0].reg(), 0);
                self.relocate(8, RelocKind::Absolute, operands[1]);
            }
            Op::Bswap => self.b.asm.short(Form::Bswap, size, operands[0].reg(), 0),
            Op::Bts => self.b.asm.binary(Form::Bts, size, operands[2].reg(), operands[0].reg()),
            Op::Probe => self.probe(operands[0].payload, operands[1].reg()),
            Op::Nop => self.b.asm.plain(Form::Nop, 8, 0),
            Op::Int3 => self.b.asm.plain(Form::Int3, 8, 0),
            Op::Fence => self.fence(),
            Op::AtomicLoad => {
                let memory = self.rm(&operands[1..]).0;
                self.atomic_load(data, operands[0].reg(), memory);
            }
            Op::Cmpxchg => {
                let memory = self.rm(&operands[3..]).0;
                self.locked(data, Form::Cmpxchg, memory, operands[2].reg());
            }
            Op::Fma => {
                let factor = self.rm(&operands[3..]).0;
                self.may_trap(data);
                self.b.asm.ternary(Form::Fma, size, operands[0].reg(), operands[2].reg(), factor, 0);
            }
            Op::Pblendvb => {
                let (source, rest) = self.rm(&operands[2..]);
                let mask = i32::from(rest[0].reg().0 & 15) << 4;
                self.may_trap(data);
                self.b.asm.ternary(Form::Pblendvb, size, operands[0].reg(), operands[1].reg(), source, mask);
            }
            Op::Pextr | Op::PextrTo => {
                let (target, rest) = self.rm(operands);
                let (vector, lane) = (rest[0].reg(), rest[1].payload as i32);
                self.may_trap(data);
                match target {
                    Rm::Reg(def) if size == 2 => {
                        self.b.asm.binary_imm(Form::PextrwReg, size, def, vector, lane)
                    }
                    _ => self.b.asm.binary_imm(Form::Pextr, size, vector, target, lane),
                }
            }
            Op::Entry | Op::Keep => {}
            _ => self.sequence(op, data, operands),
        }
    }

    /// Whether the instructions that read the flags of the comparison `inst` need only the zero flag.
    fn only_equality_follows(&self, inst: Inst) -> bool {
        let later = self.func.insts.as_values_slice()[inst.as_u32() as usize + 1..].iter();
        let mut readers =
            later.take_while(|next| self.func.descriptors[usize::from(next.opcode)].flags.reads());
        readers.all(|next| matches!(Test::from_variant(next.variant), Test::Simple(Cond::E | Cond::Ne)))
    }

    fn add(&mut self, data: &InstData, operands: &[Operand]) {
        let (def, left, size) = (operands[0].reg(), operands[1].reg(), data.size);
        self.may_trap(data);
        match immediate(operands[2]) {
            Some(imm) if def != left => return self.b.asm.binary(Form::Lea, size, def, Rm::at(left, imm)),
            Some(1) => self.b.asm.unary(Form::Inc, size, def),
            Some(-1) => self.b.asm.unary(Form::Dec, size, def),
            Some(128) => self.b.asm.with_imm(Form::SubImm, size, def, -128),
            Some(imm) => self.b.asm.with_imm(Form::AddImm, size, def, imm),
            None => match self.rm(&operands[2..]).0 {
                Rm::Reg(right) if def != left => {
                    return self.b.asm.binary(
                        Form::Lea,
                        size,
                        def,
                        Rm::Mem { base: Some(left), index: Some((right, 1)), displacement: 0 },
                    );
                }
                right => self.b.asm.binary(Form::Add, size, def, right),
            },
        }
        self.zero_flag = Some((def, size, self.b.asm.mark()));
    }
}
