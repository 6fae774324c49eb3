//! How a client packs integers, floats and pointers into the word of a `ref`.
//!
//! The methods here compute on the host what the tagging instructions compute in code.

use crate::{Opcode, Type, eval::tagging};

/// The words whose bits under `mask` equal `bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag {
    /// The bits that hold the tag.
    pub mask: u64,
    /// Their value.
    pub bits: u64,
}

impl Tag {
    /// The tag `bits` in the lowest `count` bits of a word.
    pub const fn low(count: u32, bits: u64) -> Self {
        Self { mask: !above(count), bits }
    }

    /// The tag `bits` in the highest `count` bits of a word.
    pub const fn high(count: u32, bits: u64) -> Self {
        let shift = 64u32.saturating_sub(count);
        Self { mask: above(shift), bits: bits.unbounded_shl(shift) }
    }

    /// Whether `word` has the tag.
    pub const fn matches(self, word: u64) -> bool {
        word & self.mask == self.bits
    }
}

const fn above(bit: u32) -> u64 {
    u64::MAX.unbounded_shl(bit)
}

/// Integers that are shifted left and joined with a tag. Bits that are shifted out are lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IntTag {
    /// The type of the unboxed integer.
    pub ty: Type,
    /// The position of its lowest bit in the word.
    pub shift: u8,
    /// The tag, which must lie outside the integer's bits.
    pub tag: Tag,
}

impl IntTag {
    /// The word for `value`.
    pub fn boxed(self, value: i64) -> u64 {
        tagging(Opcode::Box, value as u64 & self.ty.mask(), self.shift.into(), self.tag.bits)
    }

    /// The integer in `word`, which has the tag.
    pub fn unboxed(self, word: u64) -> i64 {
        self.ty.signed(tagging(Opcode::Unbox, word, self.shift.into(), 0))
    }
}

/// NaN boxing: a float's word is its bits plus `offset`. The NaNs from `limit` up are left to other kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FloatTag {
    /// What is added to the bits, wrapping. Zero keeps floats as they are; `limit.wrapping_neg()` instead
    /// frees the lowest words, so that pointers can stay as they are.
    pub offset: u64,
    /// The first bit pattern that is no float. It must be above `0xfff8_0000_0000_0000`.
    pub limit: u64,
}

impl FloatTag {
    /// The word for `value`.
    pub fn boxed(self, value: f64) -> u64 {
        tagging(Opcode::BoxFloat, value.to_bits(), self.offset, self.limit)
    }

    /// The float in `word`, if it holds one.
    pub fn unboxed(self, word: u64) -> Option<f64> {
        let bits = word.wrapping_sub(self.offset);
        (bits < self.limit).then(|| f64::from_bits(bits))
    }
}

impl From<IntTag> for Tag {
    fn from(ints: IntTag) -> Self {
        ints.tag
    }
}
