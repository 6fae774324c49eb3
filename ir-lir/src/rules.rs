//! What an opcode's row says beyond what allocation needs: the operands, sizes and conditions that it takes.

use crate::{OperandKind, RegClass, RegSet};

bitflags::bitflags! {
    /// The kinds of operand that one position takes.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Accepts: u32 {
        /// A register of [`RegClass::Int`].
        const INT = 1;
        /// A register of [`RegClass::Float`].
        const FLOAT = 1 << 1;
        /// [`OperandKind::Imm`].
        const IMMEDIATE = 1 << 2;
        /// [`OperandKind::Wide`].
        const WIDE_IMMEDIATE = 1 << 3;
        /// [`OperandKind::Float`].
        const FLOAT_IMMEDIATE = 1 << 4;
        /// [`OperandKind::Address`].
        const ADDRESS = 1 << 5;
        /// [`OperandKind::Pool`].
        const POOL_ENTRY = 1 << 6;
        /// [`OperandKind::Slot`], by itself.
        const SLOT = 1 << 7;
        /// [`OperandKind::Symbol`], by itself.
        const SYMBOL = 1 << 8;
        /// [`OperandKind::Table`].
        const JUMP_TABLE = 1 << 9;
        /// [`OperandKind::Block`].
        const BLOCK = 1 << 10;
        /// [`OperandKind::BlockAddress`].
        const BLOCK_ADDRESS = 1 << 11;
        /// [`OperandKind::Condition`].
        const CONDITION = 1 << 12;
        /// [`OperandKind::Shuffle`].
        const SHUFFLE_MASK = 1 << 13;
        /// [`OperandKind::Clobbers`].
        const CLOBBERS = 1 << 14;
        /// [`OperandKind::LiveOut`].
        const LIVE_OUT = 1 << 15;
        /// [`OperandKind::Unwind`].
        const UNWIND = 1 << 16;
        /// [`OperandKind::Snapshot`].
        const SNAPSHOT = 1 << 17;
    }
}

impl Accepts {
    /// A register of either class.
    pub const REGISTER: Self = Self::INT.union(Self::FLOAT);

    /// A register of `class`.
    pub const fn class(class: RegClass) -> Self {
        if matches!(class, RegClass::Int) { Self::INT } else { Self::FLOAT }
    }

    /// An operand of `kind`.
    pub const fn kind(kind: OperandKind) -> Self {
        use OperandKind as K;
        match kind {
            K::Virtual | K::Physical => Self::REGISTER,
            K::Imm => Self::IMMEDIATE,
            K::Wide => Self::WIDE_IMMEDIATE,
            K::Float => Self::FLOAT_IMMEDIATE,
            K::Address => Self::ADDRESS,
            K::Pool => Self::POOL_ENTRY,
            K::Slot => Self::SLOT,
            K::Symbol => Self::SYMBOL,
            K::Table => Self::JUMP_TABLE,
            K::Block => Self::BLOCK,
            K::BlockAddress => Self::BLOCK_ADDRESS,
            K::Condition => Self::CONDITION,
            K::Shuffle => Self::SHUFFLE_MASK,
            K::Clobbers => Self::CLOBBERS,
            K::LiveOut => Self::LIVE_OUT,
            K::Unwind => Self::UNWIND,
            K::Snapshot => Self::SNAPSHOT,
            K::Variable | K::None => Self::empty(),
        }
    }

    /// The kinds in words, as "int register or address".
    pub(crate) fn describe(self) -> String {
        let words = |(name, kind): (&str, Self)| {
            name.to_lowercase().replace('_', " ")
                + if Self::REGISTER.contains(kind) { " register" } else { "" }
        };
        self.iter_names().map(words).collect::<Vec<_>>().join(" or ")
    }
}

/// What an opcode does to the memory that its address operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MemoryEffect {
    /// Only computes the address.
    None,
    /// Reads it.
    Reads,
    /// Writes it.
    Writes,
    /// Reads and then writes it.
    Updates,
    /// May do both, and is ordered with all other accesses, as an atomic operation is.
    Orders,
}

/// One of a target's conditions. Others are named by their index in the same table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition {
    /// The name in listings.
    pub name: &'static str,
    /// The condition that holds exactly when this does not.
    pub negated: Option<u8>,
    /// The condition that gives the same answer when the compared operands are exchanged.
    pub swapped: Option<u8>,
}

impl Condition {
    /// The variant of an instruction that could read the flags and does not, where its row has no rules.
    pub const ALWAYS: u8 = u8::MAX;
}

/// The instructions that can be made of an opcode. The verifier, the parser and the queries read this.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// What each operand may be; an address counts as one, and temporaries are left out.
    pub operands: &'static [Accepts],
    /// What any further operands may be.
    pub rest: Accepts,
    /// For leading operands: the registers that it can use, where that is not all of a class. In an
    /// address, this holds for both registers. See [`Editor::narrow_class`](crate::Editor::narrow_class).
    pub within: &'static [RegSet],
    /// The sizes that it has, in bytes. None means that it has no size, which is written as 0.
    pub sizes: &'static [u8],
    /// The bytes of what it defines, where that is not its size; 0 if they vary.
    pub result_bytes: Option<u8>,
    /// What it does to a memory operand.
    pub memory: MemoryEffect,
    /// The conditions that it tests. Unless an operand takes the condition, that is its variant.
    pub conditions: &'static [Condition],
    /// The variants that it has, unless they are conditions. None means any.
    pub variants: &'static [u8],
    /// If it [invalidates](crate::FlagsEffect::Invalidates) the flags: a bit for each condition that
    /// can be tested after it all the same.
    pub testable: u32,
    /// For a terminator: how many edges leave it, unless that is any number from one.
    pub successors: Option<u8>,
}

impl Rules {
    /// An opcode with these operands and sizes, which reads any memory that it names and has no successor.
    pub const fn new(operands: &'static [Accepts], sizes: &'static [u8]) -> Self {
        Self {
            operands,
            rest: Accepts::empty(),
            within: &[],
            sizes,
            result_bytes: None,
            memory: MemoryEffect::Reads,
            conditions: &[],
            variants: &[0],
            testable: 0,
            successors: Some(0),
        }
    }

    /// What the operand at `position` may be.
    pub fn accepts(&self, position: usize) -> Accepts {
        self.operands.get(position).copied().unwrap_or(self.rest)
    }

    /// Whether only a register will do at `position`.
    pub fn needs_register(&self, position: usize) -> bool {
        !self.accepts(position).is_empty() && Accepts::REGISTER.contains(self.accepts(position))
    }

    /// Whether the variant is a condition.
    pub fn tests_variant(&self) -> bool {
        !self.conditions.is_empty() && !self.operands.contains(&Accepts::CONDITION)
    }
}
