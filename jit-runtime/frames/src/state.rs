//! The frames of an exit as a client reads them, while a collector may be moving their objects.
//!
//! Each reference of a [`Deopt`] is exchanged for its index in an array of cells, which are roots. The
//! frames then never change, so they can be borrowed across a collection, and every read is up to date.

use crate::{WorldId, decode};
use davit_ir_core::{Datum, Deopt, ExitId, Note, Reason, Resume, SourcePos, Type};
use std::cell::Cell;
use std::fmt;

/// The frames that the client's interpreter is to take over. Their references are roots.
pub struct ExitState {
    indexed: Deopt,
    /// One for each object that was never allocated, and then the references.
    roots: Vec<Cell<u64>>,
    /// How many of the objects have been allocated.
    materialized: Cell<usize>,
}

impl ExitState {
    fn new(mut deopt: Deopt) -> Self {
        let mut roots = vec![Cell::new(0); deopt.objects.len()];
        deopt.visit_roots(|word| {
            let index = roots.len() as u64;
            roots.push(Cell::new(std::mem::replace(word, index)));
        });
        Self { indexed: deopt, roots, materialized: Cell::new(0) }
    }

    /// Lends `deopt` to `work`, with its references as roots of `world`.
    pub fn with<T>(world: WorldId, deopt: Deopt, work: impl FnOnce(&Self) -> T) -> T {
        let state = Self::new(deopt);
        world.with_roots(&state.roots, &[], || work(&state))
    }

    /// The id of the exit.
    pub fn id(&self) -> ExitId {
        self.indexed.id
    }

    /// The reason that the client gave it.
    pub fn reason(&self) -> Reason {
        self.indexed.reason
    }

    /// Its source position.
    pub fn position(&self) -> SourcePos {
        self.indexed.position
    }

    /// The frames, outermost first. There is at least one.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = LiveFrame<'_>> + ExactSizeIterator {
        self.indexed.frames.iter().map(|frame| LiveFrame {
            state: self,
            resume: frame.resume,
            values: &frame.values,
        })
    }

    /// The frame in which the exit was taken: the last of [`ExitState::frames`].
    pub fn innermost(&self) -> LiveFrame<'_> {
        self.frames().next_back().expect("a snapshot has a frame")
    }

    /// Every value that is noted as owned, in the frames and in the objects that were never allocated.
    pub fn owned(&self) -> impl Iterator<Item = LiveValue<'_>> {
        decode::owned(&self.indexed).map(|(datum, note)| LiveValue { state: self, datum, note })
    }

    /// Has `allocate` make each object that was never allocated, once, after any that its fields refer to.
    /// The result is a root from then on, and is the [bits](LiveValue::bits) of every value that means it.
    ///
    /// Read the fields after allocating, since that may move what they refer to.
    pub fn materialize<E>(
        &self,
        mut allocate: impl FnMut(LiveObject<'_>) -> Result<u64, E>,
    ) -> Result<(), E> {
        for index in self.materialized.get()..self.indexed.objects.len() {
            self.roots[index].set(allocate(LiveObject { state: self, index })?);
            self.materialized.set(index + 1);
        }
        Ok(())
    }

    /// A copy of the frames as they are now, as the reference interpreter gives them. It is not updated.
    pub fn to_deopt(&self) -> Deopt {
        let mut deopt = self.indexed.clone();
        deopt.visit_roots(|word| *word = self.roots[*word as usize].get());
        deopt
    }

    fn values<'a>(
        &'a self,
        list: &'a [(Datum, Note)],
    ) -> impl DoubleEndedIterator<Item = LiveValue<'a>> + ExactSizeIterator {
        list.iter().map(|&(datum, note)| LiveValue { state: self, datum, note })
    }
}

impl fmt::Debug for ExitState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_deopt().fmt(f)
    }
}

/// One frame of an [`ExitState`].
#[derive(Clone, Copy)]
pub struct LiveFrame<'a> {
    state: &'a ExitState,
    resume: Resume,
    values: &'a [(Datum, Note)],
}

impl<'a> LiveFrame<'a> {
    /// Where it resumes.
    pub fn resume(self) -> Resume {
        self.resume
    }

    /// Its values, in the order of the snapshot.
    pub fn values(self) -> impl DoubleEndedIterator<Item = LiveValue<'a>> + ExactSizeIterator {
        self.state.values(self.values)
    }

    /// Value number `index`.
    ///
    /// # Panics
    ///
    /// If there is none.
    pub fn value(self, index: usize) -> LiveValue<'a> {
        let (datum, note) = self.values[index];
        LiveValue { state: self.state, datum, note }
    }
}

/// A value of an [`ExitState`].
#[derive(Clone, Copy)]
pub struct LiveValue<'a> {
    state: &'a ExitState,
    datum: Datum,
    note: Note,
}

impl<'a> LiveValue<'a> {
    /// Its type. An object that was never allocated is a `ref`.
    pub fn ty(self) -> Type {
        match self.datum {
            Datum::Word(ty, _) => ty,
            Datum::Vector(_) => Type::V128,
            Datum::Interior { .. } => Type::Ptr,
            Datum::Object(_) => Type::Ref,
        }
    }

    /// What the client said about it.
    pub fn note(self) -> Note {
        self.note
    }

    /// Its bits at this moment, extended with zeros. Read a reference or an interior pointer again after
    /// anything that may collect. An object is null until it has been [materialized](ExitState::materialize).
    pub fn bits(self) -> u64 {
        let root = |index: u64| self.state.roots[index as usize].get();
        match self.datum {
            Datum::Word(Type::Ref, index) => root(index),
            Datum::Word(_, bits) | Datum::Vector([bits, _]) => bits,
            Datum::Interior { base, offset } => root(base).wrapping_add(offset),
            Datum::Object(index) => root(index as u64),
        }
    }

    /// All the bits of a `v128`, of which [`LiveValue::bits`] has the low half.
    pub fn vector(self) -> Option<u128> {
        let Datum::Vector([low, high]) = self.datum else { return None };
        Some(u128::from(low) | u128::from(high) << 64)
    }

    /// The object that was never allocated, if that is what the value is.
    pub fn object(self) -> Option<LiveObject<'a>> {
        if let Datum::Object(index) = self.datum {
            Some(LiveObject { state: self.state, index })
        } else {
            None
        }
    }
}

/// An object of an [`ExitState`] that compiled code never allocated.
#[derive(Clone, Copy)]
pub struct LiveObject<'a> {
    state: &'a ExitState,
    index: usize,
}

impl<'a> LiveObject<'a> {
    /// Its number within the exit, from 0. Values with the same number are the same object.
    pub fn index(self) -> usize {
        self.index
    }

    /// The client's number for its kind.
    pub fn shape(self) -> u32 {
        self.state.indexed.objects[self.index].shape
    }

    /// Its fields.
    pub fn fields(self) -> impl DoubleEndedIterator<Item = LiveValue<'a>> + ExactSizeIterator {
        self.state.values(&self.state.indexed.objects[self.index].fields)
    }
}
