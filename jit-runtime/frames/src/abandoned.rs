//! The values that frames owned when a trap or panic abandoned them.
//!
//! They are read while the frames are still on the stack, and handed to the client once they are gone.
//! There is no safepoint in between, and from then on those that are still to be handed over are roots.

use crate::walk::{Registers, Walked};
use crate::{ExitState, Owner, decode};
use davit_codegen_x64::tables::DecodedSnapshot;
use davit_ir_core::{Deopt, ExitFrame, Resume};
use std::sync::Arc;

#[derive(Default)]
pub(crate) struct Abandoned {
    /// For each world that has any: some code of it, and the values, as those of one frame.
    worlds: Vec<(Arc<dyn Owner>, ExitFrame)>,
    /// The snapshot that was decoded last, by its return address, since recursion repeats it.
    recent: Option<(usize, Option<DecodedSnapshot>)>,
}

impl Abandoned {
    /// Adds the values that `frame` owns during its call, or `with_exit`, at its exit.
    ///
    /// # Safety
    ///
    /// The frame must be on the stack, and `registers` its own.
    pub unsafe fn add(&mut self, frame: &Walked<'_>, registers: &Registers, with_exit: bool) {
        let Some((tables, next)) = frame.tables() else { return };
        let Some(owner) = frame.place.owner().filter(|owner| owner.wants_abandoned()) else { return };
        let recent = self.recent.take().filter(|recent| recent.0 == frame.cursor.pc).unwrap_or_else(|| {
            let exit = tables.exit_returning_to(next).filter(|_| with_exit);
            (
                frame.cursor.pc,
                exit.map(|exit| tables.exits.decode(exit)).or_else(|| tables.call_returning_to(next)),
            )
        });
        let Some(snapshot) = &self.recent.insert(recent).1 else { return };
        // SAFETY: the caller's promise, and the snapshot is that of the place where the frame is.
        let deopt = unsafe { decode::read(snapshot, frame.top, registers, &*owner) };
        let known = self.worlds.iter().position(|entry| entry.0.world() == owner.world());
        let index = known.unwrap_or_else(|| {
            self.worlds.push((owner, ExitFrame { resume: Resume::default(), values: Vec::new() }));
            self.worlds.len() - 1
        });
        self.worlds[index].1.values.extend(decode::owned(&deopt));
    }

    /// Hands the values over, those of the innermost frame first.
    pub fn report(mut self) {
        let Some((owner, frame)) = self.worlds.pop() else { return };
        // This nests once for each engine whose frames were abandoned, so that all the values are roots.
        ExitState::with(owner.world(), Deopt { frames: vec![frame], ..Deopt::default() }, |state| {
            self.report();
            state.owned().for_each(|value| owner.abandoned(value));
        });
    }
}
