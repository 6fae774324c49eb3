//! A global.

use std::cell::Cell;
use std::rc::Rc;

use super::mapping::Mapping;
use crate::types::GlobalType;

pub(super) struct GlobalData {
    pub ty: GlobalType,
    home: Home,
}

/// Where the value is, as the low part of the words of its type, which never move.
enum Home {
    /// A field of the context of the instance that defines it.
    Field(Rc<Mapping>, i32),
    /// An `Rc`, because moving a `Box` would invalidate the pointers that importers hold.
    Apart(Rc<Cell<[u64; 2]>>),
}

impl GlobalData {
    /// A global outside any context.
    pub fn apart(ty: GlobalType, bits: u128) -> Self {
        Self::at(Home::Apart(Rc::default()), ty, bits)
    }

    /// A global that is `field` of `context`.
    pub fn in_context(ty: GlobalType, bits: u128, context: &Rc<Mapping>, field: i32) -> Self {
        Self::at(Home::Field(context.clone(), field), ty, bits)
    }

    /// The address of word number `index`.
    pub fn word(&self, index: usize) -> *mut u64 {
        assert!(index < self.ty.content.words());
        match &self.home {
            Home::Field(context, field) => context.field(field + 8 * index as i32),
            Home::Apart(cell) => cell.as_ptr().cast::<u64>().wrapping_add(index),
        }
    }

    pub fn bits(&self) -> u128 {
        // SAFETY: `home` keeps the initialized words alive, and only this thread touches them.
        self.ty.content.join(&mut (0..).map(|index| unsafe { self.word(index).read() }))
    }

    pub fn set(&self, bits: u128) {
        for (index, word) in self.ty.content.split(bits).enumerate() {
            // SAFETY: as in `bits`; and the words are never borrowed.
            unsafe { self.word(index).write(word) }
        }
    }

    fn at(home: Home, ty: GlobalType, bits: u128) -> Self {
        let global = Self { ty, home };
        global.set(bits);
        global
    }
}
