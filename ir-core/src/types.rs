//! The types of SSA values.

use std::fmt;

/// The type of a value. Integers have no sign; operations do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Type {
    /// The type of an instruction without a result.
    #[default]
    Void,
    /// An 8-bit integer.
    I8,
    /// A 16-bit integer.
    I16,
    /// A 32-bit integer. Comparisons give 0 or 1 of this type.
    I32,
    /// A 64-bit integer.
    I64,
    /// An IEEE 754 single.
    F32,
    /// An IEEE 754 double.
    F64,
    /// A raw address.
    Ptr,
    /// A word that the client's collector owns.
    Ref,
    /// 128 bits, which each operation divides into lanes in its own way.
    V128,
}

impl Type {
    /// Every type that a value can have.
    pub const ALL: [Self; 9] =
        [Self::I8, Self::I16, Self::I32, Self::I64, Self::F32, Self::F64, Self::Ptr, Self::Ref, Self::V128];

    /// Those that fit one word: all but `v128`.
    pub const SCALARS: [Self; 8] = *Self::ALL.first_chunk().unwrap();

    /// The name in the text form.
    pub const fn name(self) -> &'static str {
        ["void", "i8", "i16", "i32", "i64", "f32", "f64", "ptr", "ref", "v128"][self as usize]
    }

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        // An array that is not a constant would be built on the stack each time.
        (const { [0u8, 1, 2, 4, 8, 4, 8, 8, 8, 16] })[self as usize] as u32
    }

    /// The size in bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// Whether this is one of `i8` to `i64`.
    #[inline]
    pub const fn is_int(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// Whether this is `f32` or `f64`.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// Whether this is `f32`, `f64` or `v128`.
    #[inline]
    pub const fn is_float_or_vector(self) -> bool {
        matches!(self, Self::F32 | Self::F64 | Self::V128)
    }

    /// The type of each word that values of `types` take in an array: a `v128` is two `i64`s, the low one first.
    pub fn words(types: &[Self]) -> impl Iterator<Item = Self> + Clone {
        types.iter().flat_map(|&ty| match ty {
            Self::V128 => std::iter::repeat_n(Self::I64, 2),
            _ => std::iter::repeat_n(ty, 1),
        })
    }

    /// A word with this type's bits set. Constants are stored within it, so a `v128` one has a zero upper half.
    #[inline]
    pub const fn mask(self) -> u64 {
        (const { [0, 0xff, 0xffff, 0xffff_ffff, !0, 0xffff_ffff, !0, !0, !0, !0] })[self as usize]
    }

    /// Reads the low bits of `bits` as a signed number of this type.
    #[inline]
    pub const fn signed(self, bits: u64) -> i64 {
        let spare = self.bits().wrapping_neg() & 63;
        ((bits << spare) as i64) >> spare
    }

    /// A word with only this type's highest bit set.
    #[inline]
    pub const fn sign_bit(self) -> u64 {
        self.mask() ^ (self.mask() >> 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
