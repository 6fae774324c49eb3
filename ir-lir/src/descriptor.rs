//! The static row that describes an opcode.

use crate::{PReg, RegClass, RegFlags, Rules};

/// What an opcode does with one of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Role {
    /// The flags that a virtual register in this position gets.
    pub flags: RegFlags,
    /// The register of a [fixed](RegFlags::FIXED) operand.
    pub fixed: Option<PReg>,
    /// The class of an [implicit](RegFlags::IMPLICIT) temporary.
    pub class: RegClass,
}

impl Role {
    /// Read from a register. Immediates and other operands that are no registers take this role too.
    pub const USE: Self = Self { flags: RegFlags::empty(), fixed: None, class: RegClass::Int };
    /// Read from a register or from memory.
    pub const ANY: Self = Self::USE.with(RegFlags::ANY);
    /// Kept alive, but not read.
    pub const KEEP: Self = Self::USE.with(RegFlags::KEEP);
    /// Written to a register.
    pub const DEF: Self = Self::USE.with(RegFlags::DEF);

    /// A register for the instruction's own use, which the builder adds by itself. Such roles come last.
    pub const fn temp(class: RegClass) -> Self {
        Self { class, ..Self::DEF.early().with(RegFlags::IMPLICIT) }
    }

    /// See [`RegFlags::TIED`].
    pub const fn tied(self) -> Self {
        self.with(RegFlags::TIED)
    }

    /// See [`RegFlags::EARLY`].
    pub const fn early(self) -> Self {
        self.with(RegFlags::EARLY)
    }

    /// See [`RegFlags::LATE`].
    pub const fn late(self) -> Self {
        self.with(RegFlags::LATE)
    }

    /// In the allocatable register `reg`. A fixed operand cannot also be tied: fix both ends instead.
    pub const fn fixed(self, reg: PReg) -> Self {
        Self { fixed: Some(reg), ..self.with(RegFlags::FIXED) }
    }

    /// This role with `flags` added.
    pub const fn with(self, flags: RegFlags) -> Self {
        Self { flags: self.flags.union(flags), ..self }
    }
}

/// What an opcode does to the condition flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlagsEffect {
    /// Leaves them alone.
    None,
    /// Leaves them describing its result or comparison.
    Sets,
    /// Leaves them meaningless.
    Invalidates,
    /// Reads them and leaves them alone. Only other readers stand between it and what set them.
    Reads,
    /// Reads them and then sets them, as an addition with carry does.
    Updates,
}

impl FlagsEffect {
    /// Whether the instruction needs the flags as they are, so that moves before it must keep them.
    #[inline]
    pub const fn reads(self) -> bool {
        matches!(self, Self::Reads | Self::Updates)
    }

    /// Whether the flags may differ after the instruction.
    #[inline]
    pub const fn writes(self) -> bool {
        !matches!(self, Self::None | Self::Reads)
    }
}

bitflags::bitflags! {
    /// Facts about an opcode.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Traits: u16 {
        /// Has an effect besides its definitions.
        const ESSENTIAL = 1;
        /// Ends a block. It defines nothing but temporaries.
        const ENDS = 1 << 1;
        /// Calls a function.
        const CALLS = 1 << 2;
        /// Operands 1 and 2 may be exchanged when both are virtual registers.
        const COMMUTES = 1 << 3;
        /// While no operand is in memory, the tied definition may differ from its use.
        const UNTIES = 1 << 4;
        /// Costs least when its definition, operand 0, is in the register of operand 1.
        const COPIES = 1 << 5;
        /// A collector may run: the allocator reports where the traced values are.
        const SAFEPOINT = 1 << 6;
        /// Saves and restores registers by itself: the allocator reports which hold anything.
        const SAVES = 1 << 7;
        /// All its virtual registers are only kept, and it is no call or safepoint.
        const KEEPS = 1 << 8;
    }
}

/// One opcode.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor {
    /// The name in listings.
    pub name: &'static str,
    /// The role of each operand; an address counts as one. Further operands bring their own roles.
    pub roles: &'static [Role],
    /// The effect on the condition flags.
    pub flags: FlagsEffect,
    /// Other facts.
    pub traits: Traits,
    /// The instructions that can be made of it. Without these, they are checked less and passes leave them alone.
    pub rules: Option<&'static Rules>,
}

impl Descriptor {
    /// An opcode with no effect but its definitions.
    pub const fn new(name: &'static str, roles: &'static [Role]) -> Self {
        Self { name, roles, flags: FlagsEffect::None, traits: Traits::empty(), rules: None }
    }

    /// This opcode with `traits` added.
    pub const fn with(self, traits: Traits) -> Self {
        Self { traits: self.traits.union(traits), ..self }
    }

    /// This opcode with an effect on the flags.
    pub const fn with_flags(self, flags: FlagsEffect) -> Self {
        Self { flags, ..self }
    }

    /// This opcode with `rules`.
    pub const fn with_rules(self, rules: &'static Rules) -> Self {
        Self { rules: Some(rules), ..self }
    }

    /// Whether some input must outlive the writing of the results, and so shares no register with them.
    pub fn inputs_live_across(&self) -> bool {
        self.roles.iter().any(|role| role.flags.intersects(RegFlags::EARLY | RegFlags::LATE))
    }

    /// Whether it has any of `traits`.
    #[inline]
    pub const fn has(&self, traits: Traits) -> bool {
        self.traits.intersects(traits)
    }
}
