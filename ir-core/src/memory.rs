//! What a load or store says about the memory that it touches.

use crate::Type;

bitflags::bitflags! {
    /// Promises and demands that come with a memory access.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct MemFlags: u8 {
        /// A load of fewer bytes than its type extends their sign, where the default fills with zeros.
        const SIGNED = 1 << 3;
        /// A fault here is a [`MEMORY_FAULT`](crate::TrapCode::MEMORY_FAULT) trap, not a crash. The access
        /// stays on its side of every store, call and other kind of trap, even if its result is unused.
        const TRAPS = 1 << 4;
        /// The access happens exactly as written: never removed, merged or reordered with another access.
        const VOLATILE = 1 << 5;
        /// The bytes do not change while the function runs.
        const INVARIANT = 1 << 6;
        /// The address is readable wherever it can be computed, so the load may move above branches.
        const MOVABLE = 1 << 7;
    }
}

/// A client-chosen region of memory. Accesses of two different classes never overlap, except that
/// [`AliasClass::ANY`] may overlap all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct AliasClass(pub u8);

impl AliasClass {
    /// The class that promises nothing.
    pub const ANY: Self = Self(0);

    /// Whether accesses of these two classes can touch the same byte.
    #[inline]
    pub fn may_overlap(self, other: Self) -> bool {
        self == other || self == Self::ANY || other == Self::ANY
    }
}

/// The size, flags and alias class of a load or store. No access needs alignment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access(pub(crate) u16);

impl Access {
    const SIZE: u16 = 7;

    /// A plain access to as many bytes as `ty` has.
    #[inline]
    pub const fn of(ty: Type) -> Self {
        Self(ty.bytes().trailing_zeros() as u16 & Self::SIZE)
    }

    /// This access to `bytes` bytes, a power of two.
    pub(crate) const fn resized(self, bytes: u32) -> Self {
        Self(self.0 & !Self::SIZE | bytes.trailing_zeros() as u16 & Self::SIZE)
    }

    /// This access with `flags` added.
    #[inline]
    pub const fn with(self, flags: MemFlags) -> Self {
        Self(self.0 | flags.bits() as u16 & !Self::SIZE)
    }

    /// This access with `flags` removed.
    #[inline]
    pub const fn without(self, flags: MemFlags) -> Self {
        Self(self.0 & !(flags.bits() as u16 & !Self::SIZE))
    }

    /// This access in the alias class `class`.
    #[inline]
    pub const fn in_class(self, class: AliasClass) -> Self {
        Self(self.0 & 0xff | (class.0 as u16) << 8)
    }

    /// The number of bytes touched.
    #[inline]
    pub const fn bytes(self) -> u32 {
        1 << (self.0 & Self::SIZE)
    }

    /// The flags.
    #[inline]
    pub const fn flags(self) -> MemFlags {
        MemFlags::from_bits_truncate(self.0 as u8)
    }

    /// Whether any of `flags` is set.
    #[inline]
    pub const fn has(self, flags: MemFlags) -> bool {
        self.0 as u8 & flags.bits() != 0
    }

    /// The alias class.
    #[inline]
    pub const fn class(self) -> AliasClass {
        AliasClass((self.0 >> 8) as u8)
    }

    /// The value of type `ty` that a load gives when memory holds the low bytes of `bits`.
    #[inline]
    pub const fn extend(self, ty: Type, bits: u64) -> u64 {
        let spare = 64u32.saturating_sub(self.bytes() * 8);
        let high = bits << spare;
        (if self.has(MemFlags::SIGNED) { (high as i64 >> spare) as u64 } else { high >> spare }) & ty.mask()
    }
}
