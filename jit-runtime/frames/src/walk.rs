//! Walks compiled frames by their tables, from the innermost out.
//!
//! A walk covers the frames of one activation. It is *complete* if it arrives exactly at the return
//! address that the entry gate pushed. Only then are the frames abandoned: a walk that meets unknown
//! code has found foreign frames, perhaps Rust's, which a trap must never skip.
//!
//! A walk allocates nothing and reads only the stack between its start and the gate.

use crate::registry::{Place, Registry};
use crate::{Backtrace, Frame};
use davit_ir_core::SourcePos;

/// A frame's state: the next instruction and the stack pointer.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub pc: usize,
    pub sp: usize,
    /// Whether `pc` is a return address. The frame's site is then the byte before it, and `pc` itself
    /// may be past the end of the function.
    pub in_call: bool,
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

    fn site(self) -> usize {
        self.pc.wrapping_sub(self.in_call.into())
    }
}

/// The sites of the innermost visible frames, in a form that a signal handler can fill.
pub(crate) struct Sites {
    /// One more than a backtrace keeps, to tell whether it is truncated.
    addresses: [usize; Backtrace::LIMIT + 1],
    len: usize,
}

impl Sites {
    pub fn new() -> Self {
        Self { addresses: [0; _], len: 0 }
    }

    pub fn is_full(&self) -> bool {
        self.len == self.addresses.len()
    }

    /// Adds the frames from `cursor` out to the entry gate, whose stack pointer is `landing`. Tells
    /// whether the walk is complete.
    ///
    /// # Safety
    ///
    /// If `cursor` is in registered code, it must be the state of a frame on the stack of `landing`.
    pub unsafe fn walk(&mut self, registry: &Registry, mut cursor: Cursor, landing: usize) -> bool {
        // Runaway recursion leaves many frames with few return addresses.
        let mut recent: [Option<(usize, Place<'_>, u32)>; 8] = [None; _];
        while !(cursor.in_call && cursor.sp == landing) {
            let entry = &mut recent[cursor.pc % 8];
            let (place, depth) = match *entry {
                Some((pc, place, depth)) if pc == cursor.pc => (place, depth),
                _ => {
                    let Some(place) = registry.find(cursor.site()) else { return false };
                    let depth = place.function.frames.depth(place.offset + u32::from(cursor.in_call));
                    *entry = cursor.in_call.then_some((cursor.pc, place, depth));
                    (place, depth)
                }
            };
            if place.function.visible && !self.is_full() {
                self.addresses[self.len] = cursor.site();
                self.len += 1;
            }
            let slot = cursor.sp + depth as usize;
            if slot + 8 > landing {
                return false;
            }
            // SAFETY: the function's table says that its return address is there.
            cursor = unsafe { Cursor::returning_from(slot, place.function.frames.popped) };
        }
        true
    }

    /// Names the frames, whose code must still be registered.
    pub fn resolve(&self, registry: &Registry) -> Backtrace {
        let frame = |Place { function, offset }: Place<'_>| Frame {
            name: function.name.to_string(),
            id: function.id,
            position: function.frames.site(offset).map_or(SourcePos::NONE, |site| site.position),
        };
        let kept = &self.addresses[..self.len.min(Backtrace::LIMIT)];
        let frames = kept.iter().filter_map(|&site| registry.find(site)).map(frame).collect();
        Backtrace { frames, truncated: self.is_full() }
    }
}
