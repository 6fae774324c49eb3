//! What a frame holds.
//!
//! A frame is 8-byte words: a header, then the references that are live at its yield, then from a fixed word
//! on the other values. No word is ever both, so a barrier that reads a word's old value finds a reference.
//! Nothing in a frame depends on its address, so copying the words moves it.

use davit_ir_core::*;

/// The first words of every frame. All zeros make a finished frame that holds nothing.
pub mod header {
    /// The word for the state: 0 when finished, 1 while running, and from 2 on the number of a yield.
    pub const STATE: usize = 0;
    /// The word for the address of the resume function, or zero.
    pub const RESUME: usize = 1;
    /// The word for whatever keeps that code alive, or zero.
    pub const OWNER: usize = 2;
    /// The number of words.
    pub const WORDS: usize = 3;
}

/// What a generator is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It has returned, been closed, or not reached its initial yield. The frame holds no values.
    Finished,
    /// It has been resumed, and has neither yielded nor returned. The frame holds no values.
    Running,
    /// It waits at a yield, by number. The initial yield is 0.
    Suspended(usize),
}

impl State {
    /// The state that the word [`header::STATE`] stands for.
    pub fn from_word(word: u64) -> Self {
        match word {
            0 => Self::Finished,
            1 => Self::Running,
            _ => Self::Suspended(word as usize - 2),
        }
    }

    pub(crate) fn word(self) -> u64 {
        match self {
            Self::Finished => 0,
            Self::Running => 1,
            Self::Suspended(number) => number as u64 + 2,
        }
    }
}

/// Where a value of a snapshot is.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Place {
    Constant(u64),
    Word(usize),
    /// The words of a reference, and of an offset from it.
    Interior(usize, usize),
}

/// The frame at one yield.
#[derive(Clone, Debug)]
pub(crate) struct Suspension {
    pub references: usize,
    /// The snapshot, where the bits of each word are an index into `places`.
    pub template: Deopt,
    pub places: Vec<Place>,
}

/// What the frames of one generator hold at each of its yields.
///
/// The methods panic if they are given anything but all the words of a frame of this generator.
#[derive(Clone, Debug)]
pub struct Layout {
    pub(crate) words: usize,
    pub(crate) suspensions: Vec<Suspension>,
}

impl Layout {
    /// The size of a frame, in 8-byte words.
    pub fn words(&self) -> usize {
        self.words
    }

    /// The words of `frame` that are live references, which a collector may change.
    pub fn roots<'a>(&self, frame: &'a mut [u64]) -> &'a mut [u64] {
        let count = self.suspension(frame).map_or(0, |suspension| suspension.references);
        &mut frame[header::WORDS..][..count]
    }

    /// The snapshot of the yield at which `frame` is suspended, if it is, with its values.
    pub fn decode(&self, frame: &[u64]) -> Option<Deopt> {
        let Suspension { template, places, .. } = self.suspension(frame)?;
        let mut deopt = template.clone();
        for datum in deopt.values_mut() {
            if let Datum::Word(ty, index) = *datum {
                *datum = match places[index as usize] {
                    Place::Constant(bits) if ty == Type::V128 => Datum::Vector([bits, 0]),
                    Place::Word(word) if ty == Type::V128 => Datum::Vector([frame[word], frame[word + 1]]),
                    Place::Constant(bits) => Datum::Word(ty, bits),
                    Place::Word(word) => Datum::Word(ty, frame[word] & ty.mask()),
                    Place::Interior(base, offset) => {
                        Datum::Interior { base: frame[base], offset: frame[offset] }
                    }
                };
            }
        }
        Some(deopt)
    }

    fn suspension(&self, frame: &[u64]) -> Option<&Suspension> {
        match State::from_word(frame[header::STATE]) {
            State::Suspended(number) => Some(&self.suspensions[number]),
            _ => None,
        }
    }
}
