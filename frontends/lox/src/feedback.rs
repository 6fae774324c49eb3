//! What the interpreter records at each instruction, for its own next visit and for the JIT.

use crate::jit::Tier;
use crate::shapes::{Action, ShapeId};
use std::cell::{Cell, RefCell};

/// The most shapes that a site remembers.
const MOST_CASES: usize = 8;

#[derive(Default)]
pub struct Site {
    /// The shapes that an access or call has met, each with what it did: the interpreter's inline cache.
    pub cases: RefCell<Vec<(ShapeId, Action)>>,
    /// Whether it has met more shapes than that, or an operator has met anything but numbers.
    pub is_mixed: Cell<bool>,
    /// How often compiled code has run it without feedback.
    pub runs: Cell<u32>,
    /// Where compiled code can be entered: the visits until the JIT is next asked, and what that keeps here.
    pub countdown: Cell<u32>,
    pub tier: RefCell<Option<Box<Tier>>>,
}

impl Site {
    #[inline]
    pub fn find(&self, shape: ShapeId) -> Option<Action> {
        self.cases.borrow().iter().find(|case| case.0 == shape).map(|case| case.1)
    }

    pub fn record(&self, shape: ShapeId, action: Action) {
        let mut cases = self.cases.borrow_mut();
        if cases.len() < MOST_CASES {
            cases.push((shape, action));
        } else {
            self.is_mixed.set(true);
        }
    }

    /// Counts a visit, and tells whether to ask the JIT for code.
    #[inline]
    pub fn is_due(&self) -> bool {
        self.countdown.get().checked_sub(1).map(|left| self.countdown.set(left)).is_none()
    }
}
