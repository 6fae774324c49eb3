//! The stack frame, and the code that builds and removes it.
//!
//! Upwards from the stack pointer lie the arguments of calls, the spill area, the function's slots,
//! padding, the saved registers and the return address. A function that calls nothing keeps a small
//! frame below the stack pointer instead, in the 128 bytes that the System V ABI keeps signals out of.

use super::Emitter;
use crate::encode::{Cond, Form, Rm};
use crate::lower::Lowered;
use crate::opcodes::{INCOMING, OUTGOING};
use crate::registers::{PROBE, RAX, RBP, RSP};
use davit_ir_lir::{Allocation, PReg, RegSet};

const RED_ZONE: u32 = 128;
/// The step between stack probes: under the smallest guard, a page, and spread over the cache's sets.
pub(crate) const STRIDE: u32 = 4096 - 64;
/// Leaves room for any displacement that lowering adds to a slot.
const LARGEST: u64 = (1 << 30) + (1 << 28);

#[derive(Default)]
pub(super) struct Frame {
    /// The registers to push, besides the frame pointer.
    pub saved: RegSet,
    /// How far the stack pointer then moves.
    reserved: u32,
    /// The distance from the stack pointer to the return address within the body.
    pub depth: u32,
    /// Offsets from the stack pointer.
    pub spills: i32,
    slots: Vec<i32>,
}

impl Frame {
    pub fn lay_out(&mut self, lowered: &Lowered, allocation: &Allocation) -> Result<(), &'static str> {
        self.saved =
            (allocation.written | lowered.clobbered.unwrap_or_default()) & lowered.machine.callee_saved;
        let pushed = 8 * (self.saved.len() as u32 + u32::from(lowered.frame_pointer));
        let mut size = u64::from(lowered.lir.outgoing) + u64::from(allocation.spill_bytes);
        self.slots.clear();
        for slot in &lowered.lir.slots {
            // A slot that is aligned to more than the stack has room to be aligned at run time.
            let offset = size.next_multiple_of(slot.align.min(16).into());
            self.slots.push(offset as i32);
            size = offset + u64::from(slot.size) + u64::from(slot.align.saturating_sub(16));
        }
        if size > LARGEST {
            return Err("its stack frame is over 1.25 GB");
        }
        // An exit's stub makes a call too, though it needs no alignment.
        let is_leaf = lowered.clobbered.is_none();
        let bytes = if size == 0 && is_leaf {
            0
        } else {
            (size as u32 + pushed + 8).next_multiple_of(16) - pushed - 8
        };
        self.reserved = if is_leaf && lowered.snapshots.is_empty() && bytes <= RED_ZONE { 0 } else { bytes };
        let below = (bytes - self.reserved) as i32;
        self.slots.iter_mut().for_each(|offset| *offset -= below);
        (self.spills, self.depth) = (lowered.lir.outgoing as i32 - below, pushed + self.reserved);
        Ok(())
    }

    /// The distance below the return address of the spill slot at `offset`.
    pub fn distance(&self, offset: u32) -> u32 {
        self.depth.wrapping_add_signed(-self.spills) - offset
    }

    /// The offset of a slot operand from the stack pointer.
    #[inline]
    pub fn offset_of(&self, slot: u32) -> i32 {
        match slot {
            OUTGOING => 0,
            INCOMING => self.depth as i32 + 8,
            _ => self.slots[slot as usize],
        }
    }
}

impl Emitter<'_> {
    pub fn set_depth(&mut self, depth: u32) {
        if std::mem::replace(&mut self.depth, depth) != depth && self.has_steps {
            self.b.steps.push((self.b.asm.mark(), depth));
        }
    }

    pub fn prologue(&mut self) {
        if self.lowered.frame_pointer {
            self.push(RBP);
            self.b.asm.binary(Form::Mov, 8, RBP, RSP);
        }
        self.b.frame.saved.iter().for_each(|reg| self.push(reg));
        let reserved = self.b.frame.reserved;
        if reserved > STRIDE {
            self.probe(reserved, PROBE);
        }
        self.reserve(reserved as i32);
    }

    /// Returns. `shared` asks for a jump to an earlier epilogue where that is shorter.
    pub fn epilogue(&mut self, shared: bool) {
        if let Some(label) = self.epilogue.filter(|_| shared && self.b.frame.saved.len() > 1) {
            return self.b.asm.jump(None, label);
        }
        let label = self.b.asm.label();
        self.b.asm.bind(label);
        self.epilogue = Some(label);
        self.leave(|emitter| {
            emitter.tear_down();
            emitter.b.asm.ret(emitter.lowered.popped);
        });
    }

    /// Emits `code`, which leaves the function. Nothing in it faults or calls, so only a debugger needs its steps.
    pub fn leave(&mut self, code: impl FnOnce(&mut Self)) {
        let depth = self.depth;
        self.has_steps = self.lowered.debug_info;
        code(self);
        self.set_depth(depth);
        self.has_steps = true;
    }

    pub fn tear_down(&mut self) {
        self.reserve(-(self.b.frame.reserved as i32));
        let mut saved = self.b.frame.saved;
        while let Some(reg) = saved.last() {
            self.pop(reg);
            saved -= reg;
        }
        if self.lowered.frame_pointer {
            self.pop(RBP);
        }
    }

    /// Moves the stack pointer down by `bytes`.
    pub fn reserve(&mut self, bytes: i32) {
        if bytes != 0 {
            self.b.asm.with_imm(if bytes > 0 { Form::SubImm } else { Form::AddImm }, 8, RSP, bytes.abs());
            self.set_depth(self.depth.wrapping_add_signed(bytes));
        }
    }

    /// Reads every page of the `bytes` below the stack pointer from the top, so that the guard is not skipped.
    pub fn probe(&mut self, bytes: u32, counter: PReg) {
        let (asm, whole) = (&mut self.b.asm, (bytes / STRIDE * STRIDE) as i32);
        if bytes <= 3 * STRIDE {
            (STRIDE..bytes)
                .step_by(STRIDE as usize)
                .for_each(|depth| asm.binary(Form::Test, 4, RAX, Rm::at(RSP, -(depth as i32))));
        } else {
            let again = asm.label();
            asm.binary(Form::Xor, 4, counter, counter);
            asm.bind(again);
            asm.with_imm(Form::SubImm, 8, counter, STRIDE as i32);
            asm.binary(
                Form::Test,
                4,
                RAX,
                Rm::Mem { base: Some(RSP), index: Some((counter, 1)), displacement: 0 },
            );
            asm.with_imm(Form::CmpImm, 8, counter, -whole);
            asm.jump(Cond::Ne, again);
        }
        asm.binary(Form::Test, 4, RAX, Rm::at(RSP, -(bytes as i32)));
    }

    pub fn pop(&mut self, reg: PReg) {
        self.b.asm.short(Form::Pop, 8, reg, 0);
        self.set_depth(self.depth - 8);
    }

    pub fn push(&mut self, reg: PReg) {
        self.b.asm.short(Form::Push, 8, reg, 0);
        self.set_depth(self.depth + 8);
    }
}
