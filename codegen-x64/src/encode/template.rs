//! Reads what is fixed in an instruction's encoding out of dynasm's bytes for it.
//!
//! Given run-time operands, dynasm must choose its longest encodings. So each form is assembled once, as this
//! crate is built, with `rax` and `[rax]`, and read back as a [`Template`]: prefixes, opcode and the length
//! of the immediate. The assembler then fills in the real operands in their shortest form.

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
#[derive(Clone, Copy, Debug)]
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

/// Takes the bytes of one instruction from `dynasm!`, which calls these methods. Unlike those of its own
/// assemblers, they can run in a constant.
pub(super) struct Sample {
    bytes: [u8; 15],
    len: usize,
}

macro_rules! pushes {
    ($($name:ident $ty:ty),*) => {$(
        pub const fn $name(&mut self, value: $ty) {
            self.extend(&value.to_le_bytes());
        }
    )*};
}

impl Sample {
    pub const EMPTY: Self = Self { bytes: [0; 15], len: 0 };

    pushes!(push u8, push_i8 i8, push_i16 i16, push_i32 i32, push_i64 i64);

    pub const fn extend(&mut self, mut bytes: &[u8]) {
        while let [byte, rest @ ..] = bytes {
            (self.bytes[self.len], bytes) = (*byte, rest);
            self.len += 1;
        }
    }

    pub const fn template(&self, operands: Operands) -> Template {
        let (mut template, mut rest) = (Template { exists: true, ..NO }, self.bytes.split_at(self.len).0);
        while let [prefix @ (0x66 | 0xf2 | 0xf3 | 0x40..=0x4f), ref after @ ..] = *rest {
            if prefix & 0xf0 == 0x40 {
                template.wide = prefix & 8
            } else {
                template.prefix = prefix
            }
            rest = after;
        }
        const IMPLIED: [u8; 4] = [0, 0x66, 0xf3, 0xf2];
        let (skip, template) = match *rest {
            [0xc5, last, ..] => {
                (2, Template { vex: true, map: 1, prefix: IMPLIED[last as usize & 3], ..template })
            }
            [0xc4, map, last, ..] => {
                let prefix = IMPLIED[last as usize & 3];
                (3, Template { vex: true, map: map & 3, prefix, wide: last >> 7 << 3, ..template })
            }
            [0x0f, 0x38, ..] => (2, Template { map: 2, ..template }),
            [0x0f, 0x3a, ..] => (2, Template { map: 3, ..template }),
            [0x0f, ..] => (1, Template { map: 1, ..template }),
            _ => (0, template),
        };
        let (opcode, after) = (rest[skip], (rest.len() - skip - 1) as u8);
        match operands {
            Operands::None | Operands::Opcode => Template { opcode, imm_len: after, ..template },
            _ => Template { opcode, digit: rest[skip + 1] >> 3 & 7, imm_len: after - 1, ..template },
        }
    }
}

impl Template {
    /// 0x40 if one of these register numbers is a byte register that without REX would be ah, ch, dh or bh.
    #[inline(always)]
    pub fn needs_rex(&self, reg: u8, rm: u8) -> u8 {
        u8::from(self.byte_operands & (u8::from(reg >= 4) | u8::from(rm >= 4) << 1) != 0) << 6
    }

    pub const fn bytes(self, byte_operands: u8) -> Self {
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
