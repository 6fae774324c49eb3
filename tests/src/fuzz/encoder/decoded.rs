//! One instruction as `iced-x86` reads it, and the search for a shorter way to write it.

use anyhow::{Result, bail, ensure};
use davit_codegen_x64::Cpu;
use davit_codegen_x64::encode::Rm;
use iced_x86::*;
use std::collections::HashMap;
use std::fmt;
use std::sync::LazyLock;

/// What an operand means, however it is encoded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operand {
    /// A number and a size.
    General(u8, u8),
    Xmm(u8),
    /// The factor of each register in the address, the displacement, and the size.
    Memory([u8; 16], i64, u8),
    Immediate(u64),
    Other(Register),
}

impl Operand {
    pub fn immediate(value: i64, bytes: u8) -> Self {
        Self::Immediate(value as u64 & u64::MAX >> (64 - 8 * bytes))
    }

    pub fn memory(rm: Rm, bytes: u8) -> Self {
        let Rm::Mem { base, index, displacement } = rm else { unreachable!("{rm:?} is no address") };
        let terms = base.map(|base| (base, 1)).into_iter().chain(index);
        Self::sum(terms.map(|(reg, factor)| (reg.index(), factor)), displacement.into(), bytes)
    }

    fn sum(terms: impl Iterator<Item = (usize, u8)>, displacement: i64, bytes: u8) -> Self {
        let mut factors = [0; 16];
        terms.for_each(|(number, factor)| factors[number] += factor);
        Self::Memory(factors, displacement, bytes)
    }

    fn of(inst: &Instruction, index: u32) -> Self {
        match (inst.op_kind(index), inst.op_register(index)) {
            (OpKind::Register, reg @ (Register::AH | Register::BH | Register::CH | Register::DH)) => {
                Self::Other(reg)
            }
            (OpKind::Register, reg) if reg.is_gpr() => {
                Self::General(reg.full_register().number() as u8, reg.size() as u8)
            }
            (OpKind::Register, reg) if reg.is_xmm() => Self::Xmm(reg.number() as u8),
            (OpKind::Memory, _) => {
                let terms = [(inst.memory_base(), 1), (inst.memory_index(), inst.memory_index_scale() as u8)];
                let terms = terms.into_iter().filter(|term| term.0 != Register::None);
                match terms.clone().find(|term| !term.0.is_gpr64()) {
                    Some((reg, _)) => Self::Other(reg),
                    None => Self::sum(
                        terms.map(|(reg, factor)| (reg.number(), factor)),
                        inst.memory_displacement64() as i64,
                        inst.memory_size().size() as u8,
                    ),
                }
            }
            (kind, reg) => match immediate_size(kind) {
                Some(bytes) => Self::immediate(inst.immediate(index) as i64, bytes),
                None => Self::Other(reg),
            },
        }
    }
}

/// The size of an immediate once it is extended.
fn immediate_size(kind: OpKind) -> Option<u8> {
    use OpKind::*;
    match kind {
        Immediate8 => Some(1),
        Immediate16 | Immediate8to16 => Some(2),
        Immediate32 | Immediate8to32 => Some(4),
        Immediate64 | Immediate8to64 | Immediate32to64 => Some(8),
        _ => None,
    }
}

pub struct Decoded {
    inst: Instruction,
    bytes: Vec<u8>,
}

impl fmt::Display for Decoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` {:02x?}", self.inst, self.bytes)
    }
}

impl Decoded {
    /// Fails unless `bytes` are exactly one instruction.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let inst = Decoder::new(64, bytes, DecoderOptions::NONE).decode();
        ensure!(!inst.is_invalid() && inst.len() == bytes.len(), "{bytes:02x?} is not one instruction");
        Ok(Self { inst, bytes: bytes.to_vec() })
    }

    fn operands(&self) -> Vec<Operand> {
        (0..self.inst.op_count()).map(|index| Operand::of(&self.inst, index)).collect()
    }

    /// Fails unless this is the stated instruction, with no stray prefix, and `cpu` has it.
    pub fn expect(&self, mnemonic: &str, operands: &[Operand], cpu: Cpu) -> Result<()> {
        use CpuidFeature::*;
        let inst = &self.inst;
        ensure!(
            format!("{:?}", inst.mnemonic()).eq_ignore_ascii_case(mnemonic),
            "{self} is not `{mnemonic}`"
        );
        ensure!(self.operands() == operands, "{self} has {:?}, not {operands:?}", self.operands());
        let prefixed = inst.has_rep_prefix() || inst.has_repne_prefix() || inst.has_lock_prefix();
        ensure!(!prefixed && !inst.has_segment_prefix(), "{self} has a stray prefix");
        for feature in inst.cpuid_features() {
            let level = match feature {
                INTEL8086 | INTEL186 | INTEL286 | INTEL386 | INTEL486 | X64 | CMOV => Cpu::V2,
                SSE | SSE2 | SSE3 | SSSE3 | SSE4_1 | SSE4_2 | POPCNT => Cpu::V2,
                AVX | AVX2 | BMI1 | BMI2 | FMA | LZCNT | MOVBE => Cpu::V3,
                _ => bail!("{self} needs {feature:?}, which no level has"),
            };
            ensure!(level <= cpu, "{self} needs {feature:?}");
        }
        Ok(())
    }

    /// Fails if another opcode of the mnemonic, or another spelling of the address, is shorter.
    /// Opcodes that hold a register are forms of their own, and compete only if `in_opcode` says so.
    pub fn expect_shortest(&self, in_opcode: bool) -> Result<()> {
        use OpCodeOperandKind::{r8_opcode, r16_opcode, r32_opcode, r64_opcode};
        static CODES: LazyLock<HashMap<Mnemonic, Vec<Code>>> = LazyLock::new(|| {
            let mut codes = HashMap::<_, Vec<_>>::new();
            let usable = Code::values().filter(|code| code.op_code().mode64());
            usable.for_each(|code| codes.entry(code.mnemonic()).or_default().push(code));
            codes
        });
        let (mut encoder, operands) = (Encoder::new(64), self.operands());
        for &code in &CODES[&self.inst.mnemonic()] {
            let kinds = code.op_code().op_kinds();
            let apart =
                kinds.iter().any(|kind| matches!(kind, r8_opcode | r16_opcode | r32_opcode | r64_opcode));
            if kinds.len() != operands.len() || apart && !in_opcode {
                continue;
            }
            for rival in self.with_code(code).iter().flat_map(spellings) {
                let shorter = encoder.encode(&rival, 0).is_ok_and(|len| len < self.bytes.len());
                if let (true, bytes) = (shorter, encoder.take_buffer())
                    && let Ok(rival) = Self::new(&bytes)
                    && rival.inst.mnemonic() == self.inst.mnemonic()
                    && rival.operands() == operands
                {
                    bail!("{self} is longer than {rival}");
                }
            }
        }
        Ok(())
    }

    /// This instruction with another opcode, which may well change its meaning or make it invalid.
    fn with_code(&self, code: Code) -> Option<Instruction> {
        use OpCodeOperandKind::*;
        let mut inst = self.inst;
        inst.set_code(code);
        for (index, kind) in (0..).zip(code.op_code().op_kinds()) {
            let kind = match kind {
                imm8 | imm8_const_1 => OpKind::Immediate8,
                imm8sex16 => OpKind::Immediate8to16,
                imm8sex32 => OpKind::Immediate8to32,
                imm8sex64 => OpKind::Immediate8to64,
                imm16 => OpKind::Immediate16,
                imm32 => OpKind::Immediate32,
                imm32sex64 => OpKind::Immediate32to64,
                imm64 => OpKind::Immediate64,
                _ => continue,
            };
            let value = self.inst.try_immediate(index).ok()?;
            inst.set_op_kind(index, kind);
            inst.set_immediate_u64(index, value);
        }
        Some(inst)
    }
}

/// `inst` with each arrangement of its address, and each size of displacement.
fn spellings(inst: &Instruction) -> Vec<Instruction> {
    if !inst.op_kinds().any(|kind| kind == OpKind::Memory) {
        return vec![*inst];
    }
    let (base, index, scale) = (inst.memory_base(), inst.memory_index(), inst.memory_index_scale());
    let other = match (base, scale) {
        (Register::None, 2) => Some((index, index, 1)),
        (_, 1) if index != Register::None => Some((index, base, 1)),
        _ => None,
    };
    let arrangements = [(base, index, scale)].into_iter().chain(other);
    let spell = |(base, index, scale), displacement_size| {
        let mut inst = *inst;
        inst.set_memory_base(base);
        inst.set_memory_index(index);
        inst.set_memory_index_scale(scale);
        inst.set_memory_displ_size(displacement_size);
        inst
    };
    arrangements.flat_map(|arrangement| [0, 1, 8].map(|size| spell(arrangement, size))).collect()
}
