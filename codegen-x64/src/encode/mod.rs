//! Encodes instructions in their shortest form, and lays out the branches between them.

mod branches;
mod forms;

use crate::Cpu;
use crate::registers::{RAX, RBP, RSP};
pub use branches::{Cond, Label, Layout, Mark};
use davit_ir_lir::PReg;
pub use forms::{Form, Operands};
use forms::{Template, Templates};

/// A register or memory operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rm {
    /// A register.
    Reg(PReg),
    /// `base + index * scale + displacement`. The index is not `rsp`.
    Mem {
        /// The base.
        base: Option<PReg>,
        /// The index, and its scale of 1, 2, 4 or 8.
        index: Option<(PReg, u8)>,
        /// The displacement.
        displacement: i32,
    },
    /// The memory at a label, addressed relative to the instruction.
    Label(Label),
}

impl Rm {
    /// `[base + displacement]`.
    #[inline]
    pub const fn at(base: PReg, displacement: i32) -> Self {
        Self::Mem { base: Some(base), index: None, displacement }
    }
}

impl From<PReg> for Rm {
    #[inline]
    fn from(reg: PReg) -> Self {
        Self::Reg(reg)
    }
}

/// Room for the longest instruction, with a power of two as its size so that masked indices need no check.
const WINDOW: usize = 32;

/// Collects one function's instructions. Branches take no space until [`Assembler::finish`] sizes them.
pub struct Assembler {
    templates: &'static Templates,
    /// The instructions are the first `len` bytes.
    bytes: Vec<u8>,
    len: usize,
    branches: branches::Branches,
}

struct Window<'a> {
    bytes: &'a mut [u8; WINDOW],
    len: usize,
}

impl Window<'_> {
    #[inline(always)]
    fn put(&mut self, byte: u8, wanted: bool) {
        self.bytes[self.len % WINDOW] = byte;
        self.len += usize::from(wanted);
    }

    #[inline(always)]
    fn put_le(&mut self, value: i64, len: u8) {
        let at = self.len % 16;
        self.bytes[at..at + 8].copy_from_slice(&value.to_le_bytes());
        self.len += usize::from(len);
    }

    /// Everything up to the opcode. `extensions` holds REX's R, X and B, and 0x40 to insist on REX.
    #[inline(always)]
    fn head(&mut self, template: &Template, extensions: u8, second: u8, opcode: u8) {
        if template.vex {
            let implied =
                [0x66, 0xf3, 0xf2].iter().position(|&p| p == template.prefix).map_or(0, |i| i as u8 + 1);
            let last = (!second & 15) << 3 | implied;
            if template.map == 1 && template.wide | extensions & 3 == 0 {
                self.put(0xc5, true);
                self.put((!extensions & 4) << 5 | last, true);
            } else {
                self.put(0xc4, true);
                self.put((!extensions & 7) << 5 | template.map, true);
                self.put(template.wide << 4 | last, true);
            }
        } else {
            self.put(template.prefix, template.prefix != 0);
            self.put(0x40 | template.wide | extensions, template.wide | extensions != 0);
            self.put(0x0f, template.map != 0);
            self.put(0x34 + 2 * template.map, template.map > 1);
        }
        self.put(opcode, true);
    }
}

/// The hardware number of `reg`.
#[inline(always)]
fn number(reg: PReg) -> u8 {
    reg.0 & 15
}

impl Assembler {
    /// An empty assembler that encodes floats as `cpu` prefers.
    pub fn new(cpu: Cpu) -> Self {
        Self { templates: forms::templates(cpu), bytes: Vec::new(), len: 0, branches: Default::default() }
    }

    /// Like [`Assembler::new`], but keeps the buffers.
    pub fn reset(&mut self, cpu: Cpu) {
        (self.templates, self.len) = (forms::templates(cpu), 0);
        self.branches.clear();
    }

    /// The number of bytes so far, not counting branches. [`Layout::of_byte`] gives a byte's final offset.
    #[inline]
    pub fn offset(&self) -> u32 {
        self.len as u32
    }

    /// A form of [`Operands::None`], with its immediate if it has one.
    pub fn plain(&mut self, form: Form, size: u8, imm: i64) {
        self.short(form, size, RAX, imm);
    }

    /// A form of [`Operands::Opcode`], with its immediate if it has one.
    #[inline]
    pub fn short(&mut self, form: Form, size: u8, reg: PReg, imm: i64) {
        let template = self.template(form, size);
        let mut out = self.window();
        out.head(template, number(reg) >> 3, 0, template.opcode | reg.0 & 7);
        out.put_le(imm, template.imm_len);
        self.len += out.len;
    }

    /// A form of [`Operands::Rm`].
    #[inline]
    pub fn unary(&mut self, form: Form, size: u8, rm: impl Into<Rm>) {
        let template = self.template(form, size);
        self.encode(template, template.digit, 0, rm.into(), 0);
    }

    /// A form of [`Operands::RmImm`].
    #[inline]
    pub fn with_imm(&mut self, form: Form, size: u8, rm: impl Into<Rm>, imm: i32) {
        let (mut template, rm) = (*self.template(form, size), rm.into());
        if template.with_imm8 != 0 && i8::try_from(imm).is_ok() {
            (template.opcode, template.imm_len) = (template.with_imm8, 1);
        } else if template.with_one != 0 && imm == 1 {
            (template.opcode, template.imm_len) = (template.with_one, 0);
        } else if template.with_accumulator != 0 && rm == Rm::Reg(RAX) {
            let mut out = self.window();
            out.head(&template, 0, 0, template.with_accumulator);
            out.put_le(imm.into(), template.imm_len);
            self.len += out.len;
            return;
        }
        self.encode(&template, template.digit, 0, rm, imm);
    }

    /// A form of [`Operands::RegRm`] or [`Operands::RmReg`] without an immediate.
    #[inline]
    pub fn binary(&mut self, form: Form, size: u8, reg: PReg, rm: impl Into<Rm>) {
        let (form, reg, rm) = match (form, rm.into()) {
            // The two-byte VEX prefix can extend `reg` but not `r/m`, and a copy can be written either way.
            (Form::VLoad, Rm::Reg(high)) if number(high) >= 8 => (Form::VStore, high, reg.into()),
            (Form::VStore, Rm::Reg(high)) if number(high) >= 8 => (Form::VLoad, high, reg.into()),
            (_, rm) => (form, reg, rm),
        };
        self.encode(self.template(form, size), number(reg), 0, rm, 0);
    }

    /// A form of [`Operands::RegRm`] with an immediate.
    pub fn binary_imm(&mut self, form: Form, size: u8, reg: PReg, rm: impl Into<Rm>, imm: i32) {
        let mut template = *self.template(form, size);
        if template.with_imm8 != 0 && i8::try_from(imm).is_ok() {
            (template.opcode, template.imm_len) = (template.with_imm8, 1);
        }
        self.encode(&template, number(reg), 0, rm.into(), imm);
    }

    /// A form with a `second` register, and its immediate if it has one.
    #[inline]
    pub fn ternary(&mut self, form: Form, size: u8, reg: PReg, second: PReg, rm: impl Into<Rm>, imm: i32) {
        let template = self.template(form, size);
        debug_assert!(template.vex || reg == second);
        self.encode(template, number(reg), number(second), rm.into(), imm);
    }

    /// `cmovcc reg, rm`.
    pub fn cmov(&mut self, cond: Cond, size: u8, reg: PReg, rm: impl Into<Rm>) {
        let template = self.template(Form::Cmovo, size);
        self.encode(
            &Template { opcode: template.opcode | cond as u8, ..*template },
            number(reg),
            0,
            rm.into(),
            0,
        );
    }

    /// `setcc rm`.
    pub fn set(&mut self, cond: Cond, rm: impl Into<Rm>) {
        let template = self.template(Form::Seto, 1);
        self.encode(&Template { opcode: template.opcode | cond as u8, ..*template }, 0, 0, rm.into(), 0);
    }

    /// Sets `reg` to `bits`, leaving the flags alone.
    pub fn constant(&mut self, reg: PReg, bits: u64) {
        match (u32::try_from(bits), i32::try_from(bits as i64)) {
            (Ok(_), _) => self.short(Form::MovConst, 4, reg, bits as i64),
            (_, Ok(imm)) => self.with_imm(Form::MovImm, 8, reg, imm),
            _ => self.short(Form::MovConst, 8, reg, bits as i64),
        }
    }

    /// Appends bytes as they are.
    pub fn data(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(WINDOW) {
            self.window().bytes[..chunk.len()].copy_from_slice(chunk);
            self.len += chunk.len();
        }
    }

    #[inline(always)]
    fn template(&self, form: Form, size: u8) -> &'static Template {
        let template = &self.templates[form as usize][size.trailing_zeros() as usize % 4];
        debug_assert!(template.exists, "{form:?} has no size {size}");
        template
    }

    #[inline(always)]
    fn window(&mut self) -> Window<'_> {
        if self.bytes.len() < self.len + WINDOW {
            self.grow();
        }
        Window { bytes: self.bytes[self.len..].first_chunk_mut().expect("the buffer has just grown"), len: 0 }
    }

    #[cold]
    fn grow(&mut self) {
        self.bytes.resize(2 * self.len + 8 * WINDOW, 0);
    }

    fn encode(&mut self, template: &Template, reg: u8, second: u8, rm: Rm, imm: i32) {
        // Without REX, byte registers 4 to 7 would be ah, ch, dh and bh.
        let needs_rex =
            |flag: u8, number: u8| u8::from(template.byte_operands & flag != 0 && number >= 4) << 6;
        let (extensions, field) = (reg >> 3 << 2 | needs_rex(1, reg), (reg & 7) << 3);
        let start = self.len;
        let mut out = self.window();
        let mut label = None;
        match rm {
            Rm::Reg(rm) => {
                out.head(
                    template,
                    extensions | number(rm) >> 3 | needs_rex(2, number(rm)),
                    second,
                    template.opcode,
                );
                out.put(0xc0 | field | rm.0 & 7, true);
            }
            Rm::Mem { base, index, displacement } => {
                let is_like = |reg: PReg, like: PReg| reg.0 & 7 == like.0;
                let (base, index) = match (base, index) {
                    // An absent base costs four bytes of displacement, and rbp or r13 as a base costs one.
                    (None, Some((reg, 1))) => (Some(reg), None),
                    (None, Some((reg, 2))) => (Some(reg), Some((reg, 1))),
                    (Some(base), Some((index, 1))) if displacement == 0 && is_like(base, RBP) => {
                        (Some(index), Some((base, 1)))
                    }
                    other => other,
                };
                let (index_number, scale) =
                    index.map_or((RSP.0, 0), |(reg, scale)| (number(reg), scale.trailing_zeros() as u8));
                let base_number = base.map_or(RBP.0, number);
                out.head(
                    template,
                    extensions | index_number >> 3 << 1 | base_number >> 3,
                    second,
                    template.opcode,
                );
                let (mode, len) = match base {
                    None => (0, 4),
                    Some(base) if displacement == 0 && !is_like(base, RBP) => (0, 0),
                    _ if i8::try_from(displacement).is_ok() => (0x40, 1),
                    _ => (0x80, 4),
                };
                let has_sib = index.is_some() || base.is_none_or(|base| is_like(base, RSP));
                out.put(mode | field | if has_sib { RSP.0 } else { base_number & 7 }, true);
                out.put(scale << 6 | (index_number & 7) << 3 | base_number & 7, has_sib);
                out.put_le(displacement.into(), len);
            }
            Rm::Label(target) => {
                out.head(template, extensions, second, template.opcode);
                out.put(field | RBP.0, true);
                label = Some((start + out.len, target));
                out.put_le(-4 - i64::from(template.imm_len), 4);
            }
        }
        out.put_le(imm.into(), template.imm_len);
        self.len += out.len;
        if let Some((at, target)) = label {
            self.branches.refer(at as u32, target, None);
        }
    }
}
