//! Walks compiled frames by their tables, from the innermost out.
//!
//! A walk covers the frames of one activation. It is *complete* if it arrives exactly at the return
//! address that the entry gate pushed. Only then are the frames abandoned: a walk that meets unknown
//! code has found foreign frames, perhaps Rust's, which a trap must never skip.
//!
//! A walk allocates nothing and reads only the stack between its start and the gate.

use crate::registry::{Place, Registry};
use davit_codegen_x64::tables::ManagedTables;
use davit_ir_lir::{PReg, RegSet};

/// A frame's state: the next instruction and the stack pointer.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub pc: usize,
    pub sp: usize,
    /// Whether `pc` is a return address. The frame's site is then the byte before it, and `pc` itself
    /// may be past the end of the function.
    pub in_call: bool,
}

/// A frame that a walk has come to.
#[derive(Clone, Copy)]
pub(crate) struct Walked<'a> {
    pub cursor: Cursor,
    /// Its site.
    pub place: Place<'a>,
    /// Where its return address is.
    pub top: usize,
}

impl Cursor {
    /// The caller's state, for a callee that pops `popped` bytes of arguments.
    ///
    /// # Safety
    ///
    /// `slot` must be readable. It is where the return address is.
    pub unsafe fn returning_from(slot: usize, popped: u32) -> Self {
        // SAFETY: the caller's promise.
        let pc = unsafe { (slot as *const usize).read_unaligned() };
        Self { pc, sp: slot + 8 + popped as usize, in_call: true }
    }

    pub fn site(self) -> usize {
        self.pc.wrapping_sub(self.in_call.into())
    }

    /// This frame, if it is in registered code.
    pub fn frame(self, registry: &Registry) -> Option<Walked<'_>> {
        let place = registry.find(self.site())?;
        let depth = place.function.frames.depth(place.offset + u32::from(self.in_call));
        Some(Walked { cursor: self, place, top: self.sp + depth as usize })
    }

    /// Shows `each` the frames from here out to the entry gate, whose stack pointer is `landing`. Tells
    /// whether the walk is complete.
    ///
    /// # Safety
    ///
    /// If this is in registered code, it must be the state of a frame on the stack of `landing`.
    pub unsafe fn walk<'a>(
        mut self,
        registry: &'a Registry,
        landing: usize,
        mut each: impl FnMut(&Walked<'a>),
    ) -> bool {
        // Deep recursion leaves many frames with few return addresses.
        let mut recent: [Option<Walked<'_>>; 8] = [None; _];
        while !(self.in_call && self.sp == landing) {
            let entry = &mut recent[self.pc % 8];
            let frame = match *entry {
                Some(like) if like.cursor.pc == self.pc => {
                    Walked { cursor: self, top: self.sp + (like.top - like.cursor.sp), ..like }
                }
                _ => {
                    let Some(frame) = self.frame(registry) else { return false };
                    *entry = self.in_call.then_some(frame);
                    frame
                }
            };
            if frame.top + 8 > landing {
                return false;
            }
            each(&frame);
            // SAFETY: the function's table says that its return address is there.
            self = unsafe { Self::returning_from(frame.top, frame.place.function.frames.popped) };
        }
        true
    }
}

impl<'a> Walked<'a> {
    /// The tables of a frame that is in a call, if it has any, with the offset of the return address.
    pub fn tables(&self) -> Option<(&'a ManagedTables, u32)> {
        self.place.tables().filter(|_| self.cursor.in_call)
    }

    /// The word at `distance` below the return address.
    pub fn slot(&self, distance: u32) -> *mut u64 {
        (self.top - distance as usize) as *mut u64
    }
}

/// Where the registers of the frame that a walk has come to are kept: in a gate's record, or in the frames
/// further in that saved them. Null for those that are lost. An XMM register has two words, the low one first.
#[derive(Clone)]
pub(crate) struct Registers(pub [*mut u64; PReg::COUNT]);

impl Registers {
    /// Moves on to the caller of `frame`, and gives the registers that are now in another place.
    pub fn leave(&mut self, frame: &Walked<'_>) -> RegSet {
        // A frame that overflowed the stack in its prologue has saved only some.
        let saved = frame.place.function.frames.saved_registers();
        let saved = saved.filter(|&(_, distance)| distance as usize <= frame.top - frame.cursor.sp);
        saved.fold(RegSet::EMPTY, |moved, (reg, distance)| {
            self.0[reg.index()] = frame.slot(distance);
            moved | reg
        })
    }
}
