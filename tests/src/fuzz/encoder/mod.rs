//! The `encoder` target: what the assembler writes, read back by the `iced-x86` disassembler.
//!
//! A case is one choice of registers, address and immediate, which is tried in every form at every size
//! and CPU level, and one sequence of branches and labels.

mod branches;
mod decoded;
mod manual;

use super::{Case, Choices, file};
use anyhow::{Context, Result, ensure};
use davit_codegen_x64::Cpu;
use davit_codegen_x64::encode::{Assembler, Cond, Form, Operands, Rm};
use davit_codegen_x64::registers::{RAX, RSP, xmm};
use davit_ir_lir::PReg;
use decoded::{Decoded, Operand};
use manual::Field;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::fmt;

struct Sample {
    reg: PReg,
    second: PReg,
    rm: Rm,
    imm: i64,
    cond: Cond,
    branches: Vec<branches::Item>,
    /// How many instructions have been judged.
    judged: Cell<usize>,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let reg = || PReg(c.below(16) as u8);
    let rm = if c.one_in(3) {
        Rm::Reg(if c.one_in(4) { RAX } else { reg() })
    } else {
        let base = Some(reg()).filter(|_| !c.one_in(6));
        let index = Some((reg(), 1 << c.below(4))).filter(|index| c.one_in(2) && index.0 != RSP);
        let displacement = c.pick(&[0, 0, 127, 128, -128, -129, i32::MAX, i32::MIN, c.boundary() as i32]);
        Rm::Mem { base, index, displacement }
    };
    let imm = c.pick(&[0, 1, 127, 128, -128, -129, c.boundary() as i64, c.boundary() as i64]);
    Box::new(Sample {
        reg: reg(),
        second: reg(),
        rm,
        imm,
        cond: c.pick(&Cond::ALL),
        branches: branches::generate(c),
        judged: 0.into(),
    })
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rm, memory) = match self.rm {
            Rm::Reg(reg) => (Some(reg.0), None),
            Rm::Mem { base, index, displacement } => {
                (base.map(|base| base.0), Some((index.map(|(reg, scale)| (reg.0, scale)), displacement)))
            }
            Rm::Label(_) => unreachable!("only branches have labels"),
        };
        let (reg, second, cond, branches) =
            (self.reg.0, self.second.0, file::name(self.cond), self.branches.clone());
        file::write(f, "", Setup { reg, second, rm, memory, imm: self.imm, cond, branches })
    }
}

#[derive(Serialize, Deserialize)]
struct Setup {
    reg: u8,
    second: u8,
    /// The register, or the base.
    rm: Option<u8>,
    /// The index with its scale, and the displacement.
    memory: Option<(Option<(u8, u8)>, i32)>,
    imm: i64,
    cond: String,
    branches: Vec<branches::Item>,
}

pub(super) fn read(text: &str) -> Result<Box<dyn Case>> {
    let Setup { reg, second, rm, memory, imm, cond, branches } = file::read(text)?.1;
    let rm = match memory {
        Some((index, displacement)) => {
            Rm::Mem { base: rm.map(PReg), index: index.map(|(reg, scale)| (PReg(reg), scale)), displacement }
        }
        None => Rm::Reg(PReg(rm.context("`rm` is neither a register nor memory")?)),
    };
    let cond = file::named(Cond::ALL, &cond)?;
    Ok(Box::new(Sample { reg: PReg(reg), second: PReg(second), rm, imm, cond, branches, judged: 0.into() }))
}

impl Case for Sample {
    fn size(&self) -> usize {
        self.judged.get()
    }

    fn judge(&self) -> Result<()> {
        for cpu in [Cpu::V2, Cpu::V3] {
            for &form in Form::ALL.iter().filter(|form| form.cpu() <= cpu) {
                for size in [1, 2, 4, 8].into_iter().filter(|&size| form.has_size(size)) {
                    self.form(cpu, form, size)
                        .with_context(|| format!("{form:?} of size {size} for {cpu:?}"))?;
                }
            }
        }
        self.constant().context("a constant")?;
        branches::judge(&self.branches)
    }
}

fn assemble(cpu: Cpu, write: impl FnOnce(&mut Assembler)) -> Vec<u8> {
    let (mut asm, mut bytes) = (Assembler::new(cpu), Vec::new());
    write(&mut asm);
    asm.finish(&mut bytes);
    bytes
}

impl Sample {
    fn form(&self, cpu: Cpu, form: Form, size: u8) -> Result<()> {
        let (mnemonic, fields) = manual::entry(form, size, cpu, self.cond);
        let (mut reg, mut second, mut rm, mut imm) = (self.reg, None, self.rm, None);
        let mut operands = Vec::new();
        for field in fields {
            operands.push(match (field, self.rm) {
                (Field::Reg(bytes), _) => Operand::General(reg.0, bytes),
                (Field::Xmm, _) => {
                    reg = xmm(self.reg.0);
                    Operand::Xmm(self.reg.0)
                }
                (Field::Second(bytes), _) => Operand::General(second.insert(self.second).0, bytes),
                (Field::SecondXmm, _) => {
                    second = Some(xmm(self.second.0));
                    Operand::Xmm(self.second.0)
                }
                (Field::Given(number, bytes), _) => Operand::General(number, bytes),
                (Field::Imm { encoded, extended }, _) => {
                    let spare = 64 - 8 * u32::from(encoded);
                    let value = self.imm << spare >> spare;
                    Operand::immediate(*imm.insert(value), extended)
                }
                (Field::XmmInImm, _) => Operand::Xmm((*imm.insert(self.imm & 0xf0) >> 4) as u8),
                (Field::Memory(_), Rm::Reg(_)) | (Field::OnlyXmm, Rm::Mem { .. } | Rm::Label(_)) => {
                    return Ok(());
                }
                (Field::Rm(bytes) | Field::Lane(bytes, _), Rm::Reg(given)) => {
                    Operand::General(given.0, bytes)
                }
                (Field::XmmRm(_) | Field::OnlyXmm, Rm::Reg(given)) => {
                    rm = Rm::Reg(xmm(given.0));
                    Operand::Xmm(given.0)
                }
                (
                    Field::Rm(bytes) | Field::XmmRm(bytes) | Field::Memory(bytes) | Field::Lane(_, bytes),
                    _,
                ) => Operand::memory(rm, bytes),
            });
        }
        // That opcode is `nop`.
        if form == Form::XchgRax && reg == RAX {
            return Ok(());
        }
        let bytes = assemble(cpu, |asm| match (form.operands(), imm.unwrap_or(0)) {
            _ if form == Form::Cmovo => asm.cmov(self.cond, size, reg, rm),
            _ if form == Form::Seto => asm.set(self.cond, rm),
            (Operands::None, imm) => asm.plain(form, size, imm),
            (Operands::Opcode, imm) => asm.short(form, size, reg, imm),
            (Operands::Rm, _) => asm.unary(form, size, rm),
            (Operands::RmImm, imm) => asm.with_imm(form, size, rm, imm as i32),
            (Operands::SecondRmImm, imm) if let Rm::Reg(source) = rm => {
                asm.shift_lanes(form, second.unwrap_or(source), source, imm as i32);
            }
            (Operands::SecondRmImm, _) => unreachable!("it takes no memory"),
            (Operands::RegRm | Operands::RmReg, value) if imm.is_some() => {
                asm.binary_imm(form, size, reg, rm, value as i32)
            }
            (Operands::RegRm | Operands::RmReg, _) => asm.binary(form, size, reg, rm),
            (Operands::RegSecondRm | Operands::RegRmSecond, imm) => {
                asm.ternary(form, size, reg, second.unwrap_or(reg), rm, imm as i32);
            }
        });
        self.judged.update(|judged| judged + 1);
        let decoded = Decoded::new(&bytes)?;
        decoded.expect(&mnemonic, &operands, cpu)?;
        match (form, rm) {
            // `Assembler::constant` chooses among the ways to load a register, and is judged apart.
            (Form::MovConst, _) => Ok(()),
            // `FLoad` and `FStore` are the forms for memory.
            (Form::ToXmm | Form::FromXmm, Rm::Mem { .. }) => Ok(()),
            // `PextrwReg` is the form for a register.
            (Form::Pextr, Rm::Reg(_)) if size == 2 => Ok(()),
            _ => decoded.expect_shortest(form.operands() == Operands::Opcode),
        }
    }

    fn constant(&self) -> Result<()> {
        let bytes = assemble(Cpu::V2, |asm| asm.constant(self.reg, self.imm as u64));
        // Writing the low half of a register clears the rest.
        let size = if u32::try_from(self.imm).is_ok() { 4 } else { 8 };
        let decoded = Decoded::new(&bytes)?;
        decoded.expect(
            "mov",
            &[Operand::General(self.reg.0, size), Operand::immediate(self.imm, size)],
            Cpu::V2,
        )?;
        ensure!(
            size == 4 || (bytes.len() < 10) == i32::try_from(self.imm).is_ok(),
            "{decoded} has the wrong length"
        );
        if size == 4 { decoded.expect_shortest(true) } else { Ok(()) }
    }
}
