//! Values and the layout of objects, which the interpreter, the collector and compiled code share.
//!
//! A value is one word: a number's bits plus an offset, a small odd constant, or an object's plain address.
//!
//! | object | words after the header |
//! | --- | --- |
//! | string | the length, then the bytes |
//! | cell | the value |
//! | closure | the captures |
//! | class | the closures of its methods |
//! | instance | the class, or a spill if the fields do not fit; then the fields that do |
//! | spill | the class, then the other fields |
//! | bound method | the closure, then the receiver |
//! | generator | see [`crate::generators`] |

use crate::shapes::{self, ShapeId};
use davit_jit_runtime::{FloatTag, Tag};

pub const NUMBERS: FloatTag = FloatTag { offset: 0x0007 << 48, limit: 0xfff9 << 48 };
pub const OBJECTS: Tag = Tag { mask: 0xffff << 48 | 1, bits: 0 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Word(pub u64);

impl Word {
    pub const NIL: Self = Self(1);
    pub const FALSE: Self = Self(3);
    pub const TRUE: Self = Self(5);
    /// No value of a program: what a global holds before it is defined.
    pub const UNDEFINED: Self = Self(7);

    /// Literals and arithmetic make no NaN beyond the limit of [`NUMBERS`], so none is checked for.
    #[inline]
    pub fn number(number: f64) -> Self {
        Self(number.to_bits().wrapping_add(NUMBERS.offset))
    }

    #[inline]
    pub fn bool(truth: bool) -> Self {
        if truth { Self::TRUE } else { Self::FALSE }
    }

    #[inline]
    pub fn is_truthy(self) -> bool {
        self.0 > Self::FALSE.0
    }

    #[inline]
    pub fn as_number(self) -> Option<f64> {
        (self.0 >= NUMBERS.offset).then(|| f64::from_bits(self.0 - NUMBERS.offset))
    }

    #[inline]
    pub fn as_object(self) -> Option<Object> {
        OBJECTS.matches(self.0).then(|| self.object())
    }

    /// The object that the bytecode or a shape says this is.
    #[inline]
    pub fn object(self) -> Object {
        debug_assert!(OBJECTS.matches(self.0));
        Object(self.0 as *mut Word)
    }

    pub fn as_string(self) -> Option<Object> {
        self.as_object().filter(|object| object.shape() == shapes::STRING)
    }

    /// Lox's `==`.
    #[inline]
    pub fn equals(self, other: Self) -> bool {
        match (self.as_number(), other.as_number()) {
            (Some(a), Some(b)) => a == b,
            _ => {
                self == other
                    || self.as_string().zip(other.as_string()).is_some_and(|(a, b)| a.bytes() == b.bytes())
            }
        }
    }
}

/// The first word of an object. The collector replaces it with a new address, which reads as no words.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Header {
    pub shape: ShapeId,
    /// Whether the object is old and not yet remembered, so that a store into it must tell the collector.
    pub is_watched: u16,
    /// The size, with the header. A string's bytes are not counted.
    pub words: u16,
}

/// The address of an object. The VM holds none across a collection, except in a root, and uses only the
/// words that its shape gives it: all the accesses here rest on that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Object(pub *mut Word);

impl Object {
    #[inline]
    pub fn word(self) -> Word {
        Word(self.0 as u64)
    }

    #[inline]
    pub fn header(self) -> Header {
        // SAFETY: every object starts with a header.
        unsafe { *self.0.cast() }
    }

    #[inline]
    pub fn set_header(self, header: Header) {
        // SAFETY: as for reading it.
        unsafe { *self.0.cast() = header }
    }

    #[inline]
    pub fn shape(self) -> ShapeId {
        self.header().shape
    }

    #[inline]
    pub fn get(self, index: usize) -> Word {
        debug_assert!(index < self.header().words.into());
        // SAFETY: the object is alive, and has the word.
        unsafe { *self.0.add(index) }
    }

    /// Stores without a barrier: into a new object, or a word that is no reference.
    #[inline]
    pub fn set(self, index: usize, value: Word) {
        debug_assert!(index < self.header().words.into());
        // SAFETY: as for reading it.
        unsafe { *self.0.add(index) = value }
    }

    /// The contents of a string, until the next collection.
    pub fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: a string has as many bytes as it says, which never change.
        unsafe { std::slice::from_raw_parts(self.0.add(2).cast(), self.get(1).0 as usize) }
    }

    /// The class of an instance.
    #[inline]
    pub fn class(self) -> Self {
        let link = self.get(1).object();
        if link.shape() == shapes::SPILL { link.get(1).object() } else { link }
    }
}

/// `number` in the fewest digits that tell it from every other, without an exponent.
pub fn format_number(number: f64) -> String {
    if number.is_nan() { "nan".into() } else { number.to_string() }
}
