//! Encodes instructions in their shortest form, and lays out the branches between them.

mod branches;
mod forms;
mod template;

use crate::Cpu;
use crate::registers::{RAX, RBP, RSP};
pub use branches::{Cond, Label, Layout, Mark};
use davit_ir_lir::PReg;
pub use forms::Form;
use forms::Templates;
pub use template::Operands;
use template::Template;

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

/// Room for the longest instruction, and for the last of the eight-byte stores that write it.
const WINDOW: usize = 32;

/// Collects one function's instructions. Branches take no space until [`Assembler::finish`] sizes them.
pub struct Assembler {
    templates: &'static Templates,
    /// The instructions are the first `len` bytes.
    bytes: Vec<u8>,
    len: usize,
    branches: branches::Branches,
}

/// Up to eight bytes, the first lowest.
#[derive(Clone, Copy)]
struct Piece(u64, usize);

impl Piece {
    const EMPTY: Self = Self(0, 0);

    #[inline(always)]
    fn after(self, byte: u8, wanted: bool) -> Self {
        if wanted { Self(self.0 << 8 | u64::from(byte), self.1 + 1) } else { self }
    }

    /// This with the opcode and all that precedes it. `extensions` holds REX's R, X and B, and 0x40 to insist on REX.
    #[inline(always)]
    fn after_head(self, template: &Template, extensions: u8, second: u8, opcode: u8) -> Self {
        let (piece, rex) = (self.after(opcode, true), template.wide | extensions);
        if template.map | template.prefix == 0 {
            return piece.after(0x40 | rex, rex != 0);
        }
        if !template.vex {
            let escaped =
                piece.after(0x34 + 2 * template.map, template.map > 1).after(0x0f, template.map != 0);
            return escaped.after(0x40 | rex, rex != 0).after(template.prefix, template.prefix != 0);
        }
        let implied =
            [0x66, 0xf3, 0xf2].iter().position(|&p| p == template.prefix).map_or(0, |i| i as u8 + 1);
        let last = (!second & 15) << 3 | implied;
        if template.map == 1 && template.wide | extensions & 3 == 0 {
            piece.after((!extensions & 4) << 5 | last, true).after(0xc5, true)
        } else {
            piece
                .after(template.wide << 4 | last, true)
                .after((!extensions & 7) << 5 | template.map, true)
                .after(0xc4, true)
        }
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
        let head = Piece::EMPTY.after_head(template, number(reg) >> 3, 0, template.opcode | reg.0 & 7);
        self.put(head, Piece(imm as u64, template.imm_len.into()));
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
            let head = Piece::EMPTY.after_head(&template, 0, 0, template.with_accumulator);
            return self.put(head, Piece(imm as u64, template.imm_len.into()));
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

    /// A form of [`Operands::RegRm`] or [`Operands::RmReg`] with an immediate.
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

    /// A form of [`Operands::SecondRmImm`].
    pub fn shift_lanes(&mut self, form: Form, def: PReg, source: PReg, count: i32) {
        let template = self.template(form, 16);
        debug_assert!(template.vex || def == source);
        self.encode(template, template.digit, number(def), source.into(), count);
    }

    /// Makes the next instruction atomic.
    pub fn lock(&mut self) {
        self.data(&[0xf0]);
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
    #[inline]
    pub fn data(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(WINDOW) {
            self.window()[..chunk.len()].copy_from_slice(chunk);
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
    fn window(&mut self) -> &mut [u8; WINDOW] {
        if self.bytes.len() < self.len + WINDOW {
            self.grow();
        }
        self.bytes[self.len..].first_chunk_mut().expect("the buffer has just grown")
    }

    #[inline(always)]
    fn put(&mut self, first: Piece, second: Piece) {
        let window = self.window();
        window[..8].copy_from_slice(&first.0.to_le_bytes());
        window[first.1 % 16..][..8].copy_from_slice(&second.0.to_le_bytes());
        self.len += first.1 + second.1;
    }

    #[cold]
    fn grow(&mut self) {
        self.bytes.resize(2 * self.len + 8 * WINDOW, 0);
    }

    #[inline(always)]
    fn encode(&mut self, template: &Template, reg: u8, second: u8, rm: Rm, imm: i32) {
        match rm {
            Rm::Reg(rm) => self.encode_registers(template, reg, second, number(rm), imm),
            _ => self.encode_memory(template, reg, second, &rm, imm),
        }
    }

    fn encode_registers(&mut self, template: &Template, reg: u8, second: u8, rm: u8, imm: i32) {
        let extensions = reg >> 3 << 2 | rm >> 3 | template.needs_rex(reg, rm);
        let head = Piece((0xc0 | (reg & 7) << 3 | rm & 7).into(), 1).after_head(
            template,
            extensions,
            second,
            template.opcode,
        );
        self.put(head, Piece(imm as u64, template.imm_len.into()));
    }

    fn encode_memory(&mut self, template: &Template, reg: u8, second: u8, rm: &Rm, imm: i32) {
        let (extensions, field) = (reg >> 3 << 2 | template.needs_rex(reg, 0), (reg & 7) << 3);
        let is_like = |reg: PReg, like: PReg| reg.0 & 7 == like.0;
        let (head, displacement, len) = match *rm {
            // The commonest form has nothing to decide but the length of its displacement.
            Rm::Mem { base: Some(base), index: Some((index, scale)), displacement }
                if !is_like(base, RBP) =>
            {
                let mode = u8::from(displacement != 0) + u8::from(i8::try_from(displacement).is_err());
                let sib = (scale.trailing_zeros() as u8) << 6 | (index.0 & 7) << 3 | base.0 & 7;
                let operand = Piece(u64::from(sib) << 8 | u64::from(mode << 6 | field | RSP.0), 2);
                let extensions = extensions | index.0 >> 2 & 2 | base.0 >> 3 & 1;
                (
                    operand.after_head(template, extensions, second, template.opcode),
                    displacement,
                    usize::from(mode * mode),
                )
            }
            Rm::Mem { base, index, displacement } => {
                let (base, index) = match (base, index) {
                    // An absent base costs four bytes of displacement, and rbp or r13 as a base costs one.
                    (None, Some((reg, 1))) => (Some(reg), None),
                    (None, Some((reg, 2))) => (Some(reg), Some((reg, 1))),
                    (Some(base), Some((index, 1))) if is_like(base, RBP) && displacement == 0 => {
                        (Some(index), Some((base, 1)))
                    }
                    other => other,
                };
                let (index_number, scale) =
                    index.map_or((RSP.0, 0), |(reg, scale)| (number(reg), scale.trailing_zeros() as u8));
                let base_number = base.map_or(RBP.0, number);
                let wide = u8::from(i8::try_from(displacement).is_err());
                let mode = base.map_or(0, |base| u8::from(displacement != 0 || is_like(base, RBP)) + wide);
                let len = if base.is_none() { 4 } else { usize::from(mode * mode) };
                let has_sib = index.is_some() || base.is_none_or(|base| is_like(base, RSP));
                let sib = Piece::EMPTY.after(scale << 6 | (index_number & 7) << 3 | base_number & 7, has_sib);
                let operand =
                    sib.after(mode << 6 | field | if has_sib { RSP.0 } else { base_number & 7 }, true);
                (
                    operand.after_head(
                        template,
                        extensions | index_number >> 3 << 1 | base_number >> 3,
                        second,
                        template.opcode,
                    ),
                    displacement,
                    len,
                )
            }
            _ => {
                let head = Piece((field | RBP.0).into(), 1).after_head(
                    template,
                    extensions,
                    second,
                    template.opcode,
                );
                if let Rm::Label(target) = *rm {
                    self.branches.refer((self.len + head.1) as u32, target, None);
                }
                (head, -4 - i32::from(template.imm_len), 4)
            }
        };
        let tail = u64::from(displacement as u32) & !(u64::MAX << (8 * len)) | (imm as u64) << (8 * len);
        self.put(head, Piece(tail, len + usize::from(template.imm_len)));
    }
}
