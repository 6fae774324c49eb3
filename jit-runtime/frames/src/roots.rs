//! Finds the references on one thread's stack.
//!
//! A stack map names the registers that hold references, and the walk knows where each is kept. Frames that
//! pass a register on untouched may all name it, so it is reported once for each place that it is kept in.
//! A pinned register is reported by the innermost function that has it pinned, wherever that one put it.

use crate::activation::Activation;
use crate::registry::{REGISTRY, Registry};
use crate::threads::Local;
use crate::world::WorldId;
use davit_heap::Held;
use davit_ir_core::Type;
use davit_ir_lir::RegSet;
use std::cell::Cell;

/// Compiled code has called foreign code directly, which has led to a collection, so its frames cannot be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cannot find the roots: compiled code has called foreign code directly, and not through a host function"
)]
pub struct RootsError;

/// Roots in a Rust frame, linked to those further out.
pub(crate) struct Rooted {
    outer: *const Rooted,
    world: WorldId,
    words: *const [Cell<u64>],
    types: *const [Type],
}

impl WorldId {
    /// Runs `work` with `words` as roots of this thread, except those to which `types` gives a type other than `ref`.
    #[inline]
    pub fn with_roots<T>(self, words: &[Cell<u64>], types: &[Type], work: impl FnOnce() -> T) -> T {
        struct Unlink<'a>(&'a Local, *const Rooted);

        impl Drop for Unlink<'_> {
            #[inline]
            fn drop(&mut self) {
                self.0.rooted.set(self.1);
            }
        }

        Local::with(|local| {
            let rooted = Rooted { outer: local.rooted.get(), world: self, words, types };
            let _unlink = Unlink(local, local.rooted.replace(&rooted));
            work()
        })
    }
}

/// Adds the address of each of the thread's roots in `world` to `slots`.
///
/// # Safety
///
/// The thread must be this one, or be parked.
pub(crate) unsafe fn gather(
    held: &Held,
    thread: &Local,
    world: WorldId,
    slots: &mut Vec<*mut u64>,
) -> Result<(), RootsError> {
    let registry = REGISTRY.read(held);
    // SAFETY: records and activations are linked only while their Rust frames, and what those borrow, exist.
    unsafe {
        let records = std::iter::successors(thread.rooted.get().as_ref(), |rooted| rooted.outer.as_ref());
        for rooted in records.filter(|rooted| rooted.world == world) {
            let (words, mut types) = (&*rooted.words, (*rooted.types).iter());
            slots.extend(
                words.iter().filter(|_| types.next().is_none_or(|&ty| ty == Type::Ref)).map(Cell::as_ptr),
            );
        }
        for activation in Activation::chain(thread.innermost.get()) {
            let is_ours =
                || registry.find(activation.callee).is_some_and(|place| place.world() == Some(world));
            if !in_frames(registry, activation, world, slots) && is_ours() {
                return Err(RootsError);
            }
        }
    }
    Ok(())
}

/// Adds the roots in the frames of `activation`, and tells whether all of those were found.
///
/// # Safety
///
/// As for [`gather`].
unsafe fn in_frames(
    registry: &Registry,
    activation: &Activation,
    world: WorldId,
    slots: &mut Vec<*mut u64>,
) -> bool {
    let Some(record) = activation.record() else { return false };
    let (mut registers, mut reported) = (record.registers(), RegSet::EMPTY);
    let each = |frame: &crate::walk::Walked<'_>| {
        let function = frame.place.function;
        if let Some((tables, next)) = frame.tables().filter(|_| frame.place.world() == Some(world)) {
            let map = tables.stack_maps.at(next);
            let at_exit = || tables.exit_returning_to(next).map(|_| function.pinned.references);
            let regs = map.map(|map| map.regs).or_else(at_exit).unwrap_or_default();
            slots.extend((regs - reported).iter().map(|reg| registers.0[reg.index()]));
            reported |= regs;
            slots.extend(map.iter().flat_map(|map| map.slots).map(|&distance| frame.slot(distance)));
            for &(distance, words) in &tables.traced_slots {
                slots.extend((0..words).map(|word| frame.slot(distance - 8 * word)));
            }
        }
        reported = (reported | function.pinned.all) - registers.leave(frame);
    };
    // SAFETY: the caller's promise.
    unsafe { activation.walk(registry, each) }
}
