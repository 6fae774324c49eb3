//! The psABI's classes of eightbytes, worked out from the inside.
//!
//! The psABI classifies an aggregate by descending into its fields. Here each type carries the answer for
//! every offset at which it could lie in a 16-byte argument, so an aggregate looks only at its own fields,
//! and no depth of nesting costs time or stack.

use davit_ir_core::Type;

/// The most bytes that an argument can have in registers.
const IN_REGISTERS: usize = 16;

/// Where an eightbyte goes. Of two classes that share one, the later in this list wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// Nowhere: it is padding. The psABI's `NO_CLASS`.
    Padding,
    /// In the upper half of the previous eightbyte's XMM register.
    SseUp,
    /// In an XMM register.
    Sse,
    /// In a general register.
    Integer,
    /// On the stack, with the rest of its argument.
    Memory,
}

/// For each offset of a type in an argument, the classes that it gives to the argument's two eightbytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Classes([[Class; 2]; IN_REGISTERS]);

const MEMORY: [Class; 2] = [Class::Memory; 2];

impl Classes {
    /// Those of an aggregate before its first field.
    pub const EMPTY: Self = Self([[Class::Padding; 2]; IN_REGISTERS]);

    /// Those of a scalar, which sends its argument to memory unless it is aligned.
    pub const fn scalar(ty: Type) -> Self {
        let (mut classes, mut offset) = ([MEMORY; IN_REGISTERS], 0);
        while offset < IN_REGISTERS {
            classes[offset] = [Class::Padding; 2];
            match ty {
                Type::V128 => classes[offset] = [Class::Sse, Class::SseUp],
                Type::F32 | Type::F64 => classes[offset][offset / 8] = Class::Sse,
                _ => classes[offset][offset / 8] = Class::Integer,
            }
            offset += ty.bytes() as usize;
        }
        Self(classes)
    }

    /// Adds a `field` at `offset`.
    pub fn merge(&mut self, field: &Self, offset: u32) {
        for (ours, start) in self.0.iter_mut().zip(offset as usize..) {
            let theirs = field.0.get(start).unwrap_or(&MEMORY);
            *ours = [ours[0].max(theirs[0]), ours[1].max(theirs[1])];
        }
    }

    /// Those of an array of `bytes` whose elements have these classes and `element_bytes`. As in GCC, the
    /// first element speaks for the others, which differ only if they are packed.
    pub fn repeated(mut self, element_bytes: u32, bytes: u32) -> Self {
        for (classes, start) in self.0.iter_mut().zip(0..) {
            if start + element_bytes <= 8 && start + bytes > 8 {
                classes[1] = classes[0];
            }
        }
        self
    }

    /// The classes of a whole argument of `bytes`, after the psABI's cleanup; `None` if it goes in memory.
    pub fn of_argument(&self, bytes: u32) -> Option<[Class; 2]> {
        match self.0[0] {
            classes if bytes as usize > IN_REGISTERS || classes.contains(&Class::Memory) => None,
            [low, Class::SseUp] if low != Class::Sse => Some([low, Class::Sse]),
            classes => Some(classes),
        }
    }
}
