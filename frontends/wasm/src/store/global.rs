//! A global.

use std::cell::Cell;
use std::rc::Rc;

use super::mapping::Mapping;
use crate::types::GlobalType;

pub(super) struct GlobalData {
    pub ty: GlobalType,
    home: Home,
}

/// Where the value is, as the low part of 8 bytes that never move.
enum Home {
    /// A field of the context of the instance that defines it.
    Field(Rc<Mapping>, i32),
    /// An `Rc`, because moving a `Box` would invalidate the pointers that importers hold.
    Apart(Rc<Cell<u64>>),
}

impl GlobalData {
    /// A global outside any context.
    pub fn apart(ty: GlobalType, bits: u64) -> Self {
        Self { ty, home: Home::Apart(Rc::new(Cell::new(bits))) }
    }

    /// A global that is `field` of `context`.
    pub fn in_context(ty: GlobalType, bits: u64, context: &Rc<Mapping>, field: i32) -> Self {
        context.set(field, bits);
        Self { ty, home: Home::Field(context.clone(), field) }
    }

    pub fn address(&self) -> *mut u64 {
        match &self.home {
            Home::Field(context, field) => context.field(*field),
            Home::Apart(cell) => cell.as_ptr(),
        }
    }

    pub fn bits(&self) -> u64 {
        // SAFETY: `home` keeps the initialized word alive, and only this thread touches it.
        unsafe { self.address().read() }
    }

    pub fn set(&self, bits: u64) {
        // SAFETY: as in `bits`; and the word is never borrowed.
        unsafe { self.address().write(bits) }
    }
}
