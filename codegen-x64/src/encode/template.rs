//! Reads what is fixed in an instruction's encoding out of dynasm's bytes for it.
//!
//! Given run-time operands, dynasm must choose its longest encodings. So each form is assembled once
//! with `rax` and `[rax]`, and read back as a [`Template`]: prefixes, opcode and the length of the
//! immediate. The assembler then fills in the real operands in their shortest form.

/// The operands that a form takes, in Intel order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operands {
    /// None.
    None,
    /// A general register in the opcode.
    Opcode,
    /// `r/m`.
    Rm,
    /// `r/m, imm`.
    RmImm,
    /// `reg, r/m`, and an immediate if the template has one.
    RegRm,
    /// `r/m, reg`, and an immediate if the template has one.
    RmReg,
    /// `second, r/m, imm`, where `r/m` is a register; without VEX, it must be `second`.
    SecondRmImm,
    /// `reg, second, r/m`; without VEX, `second` must be `reg`. An immediate may follow.
    RegSecondRm,
    /// `reg, r/m, second`.
    RegRmSecond,
}

/// What is fixed in the encoding of a form at one size.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Template {
    pub exists: bool,
    /// 0, or the byte 0x66, 0xf2 or 0xf3.
    pub prefix: u8,
    /// 0, or 8 for REX.W or VEX.W.
    pub wide: u8,
    /// 0 for one-byte opcodes, then 1 to 3 for 0F, 0F 38 and 0F 3A.
    pub map: u8,
    pub opcode: u8,
    /// The ModRM reg field of a form without a `reg` operand.
    pub digit: u8,
    pub imm_len: u8,
    pub vex: bool,
    /// Bit 0: `reg` is a byte register. Bit 1: `r/m` is.
    pub byte_operands: u8,
    /// Opcodes for a sign-extended byte immediate, for the accumulator, and for a count of 1; or 0.
    pub with_imm8: u8,
    pub with_accumulator: u8,
    pub with_one: u8,
}

impl Template {
    pub fn read(bytes: &[u8], operands: Operands) -> Self {
        let (mut template, mut rest) = (Self { exists: true, ..Self::default() }, bytes);
        loop {
            rest = match *rest {
                [prefix @ (0x66 | 0xf2 | 0xf3), ..] => {
                    template.prefix = prefix;
                    &rest[1..]
                }
                [rex @ 0x40..=0x4f, ..] => {
                    template.wide = rex & 8;
                    &rest[1..]
                }
                _ => break,
            };
        }
        let implied = |last: u8| [0, 0x66, 0xf3, 0xf2][usize::from(last & 3)];
        let (skip, template) = match *rest {
            [0xc5, last, ..] => (2, Self { vex: true, map: 1, prefix: implied(last), ..template }),
            [0xc4, map, last, ..] => {
                (3, Self { vex: true, map: map & 3, prefix: implied(last), wide: last >> 7 << 3, ..template })
            }
            [0x0f, 0x38, ..] => (2, Self { map: 2, ..template }),
            [0x0f, 0x3a, ..] => (2, Self { map: 3, ..template }),
            [0x0f, ..] => (1, Self { map: 1, ..template }),
            _ => (0, template),
        };
        let (opcode, after) = (rest[skip], &rest[skip + 1..]);
        match operands {
            Operands::None | Operands::Opcode => Self { opcode, imm_len: after.len() as u8, ..template },
            _ => Self { opcode, digit: after[0] >> 3 & 7, imm_len: after.len() as u8 - 1, ..template },
        }
    }

    /// 0x40 if one of these register numbers is a byte register that without REX would be ah, ch, dh or bh.
    #[inline(always)]
    pub fn needs_rex(&self, reg: u8, rm: u8) -> u8 {
        u8::from(self.byte_operands & (u8::from(reg >= 4) | u8::from(rm >= 4) << 1) != 0) << 6
    }

    pub fn bytes(self, byte_operands: u8) -> Self {
        Self { byte_operands, ..self }
    }
}

/// For a size that a form does not have.
pub(super) const NO: Template = Template {
    exists: false,
    prefix: 0,
    wide: 0,
    map: 0,
    opcode: 0,
    digit: 0,
    imm_len: 0,
    vex: false,
    byte_operands: 0,
    with_imm8: 0,
    with_accumulator: 0,
    with_one: 0,
};
