//! Takes an exit: decodes the frame, runs the handler, and returns its results in the function's place.
//!
//! The frame stays on the stack while the handler runs, so its slots stay valid and its callers can be
//! walked. Afterwards the gate's record is rewritten to the state that the function's `ret` would have left.

use crate::activation::{Activation, Reason};
use crate::gates::{ExitRecord, OVERFLOW, RESUME, Record};
use crate::host::MIN_HEADROOM;
use crate::registry::Registry;
use crate::{ExitState, Owner, Trap, decode, thread};
use davit_codegen_x64::registers::{RSP, xmm};
use davit_codegen_x64::tables::DecodedSnapshot;
use davit_codegen_x64::{FrameTable, Passed};
use davit_ir_lir::PReg;
use std::sync::Arc;

/// An exit that has been taken, for its [`Owner`] to handle.
pub struct Taken<'a> {
    /// The index of the function in its registration.
    pub function: usize,
    /// The number of the exit in the function's tables.
    pub exit: u32,
    /// The frames.
    pub state: &'a ExitState,
    registers: *const ExitRecord,
}

impl Taken<'_> {
    /// What the pinned register `reg` holds at this moment.
    pub fn pinned(&self, reg: PReg) -> u64 {
        // SAFETY: the record is on the stack while the handler runs.
        unsafe { (*self.registers).general[reg.index()] }
    }
}

/// What is needed of the frame's tables, which can be borrowed only under the registry's lock.
struct Exiting {
    owner: Arc<dyn Owner>,
    function: usize,
    exit: u32,
    snapshot: DecodedSnapshot,
    /// Only what an epilogue needs.
    frame: FrameTable,
    /// Where the return address is.
    top: usize,
}

/// Runs the exit's handler for the gate, and tells it how to go on.
///
/// # Safety
///
/// `record` must be the gate's, which an exit's stub has called.
pub(crate) unsafe extern "sysv64" fn dispatch(record: *mut ExitRecord) -> usize {
    if !thread::has_room(record as usize, MIN_HEADROOM) {
        return OVERFLOW;
    }
    // SAFETY: the caller's promise.
    Activation::with_innermost(|activation| unsafe { take(record, activation) })
}

/// Apart from [`dispatch`], whose own frame must fit in what the gate has probed.
///
/// # Safety
///
/// As for [`dispatch`].
#[inline(never)]
unsafe fn take(registers: *mut ExitRecord, activation: Option<&Activation>) -> usize {
    let record = Record::of_exit(registers);
    // SAFETY: the gate's call is in progress.
    let cursor = unsafe { record.caller() };
    let exiting = Registry::read(|registry| {
        let frame = cursor.frame(registry)?;
        let ((tables, next), table) = (frame.tables()?, &frame.place.function.frames);
        let exit = tables.exit_returning_to(next)?;
        Some(Exiting {
            owner: frame.place.owner()?,
            function: frame.place.index,
            exit,
            snapshot: tables.exits.decode(exit),
            frame: table.for_epilogue(),
            top: frame.top,
        })
    });
    let outcome = match exiting {
        Some(exiting) if !thread::has_room(registers as usize, exiting.owner.headroom()) => return OVERFLOW,
        // SAFETY: the frame is at this exit, and the record has its registers.
        Some(exiting) => Activation::call_out(activation, record, || unsafe { exiting.handle(registers) }),
        None => Err(Reason::Host(Trap::host("code that has no owner took an exit"))),
    };
    // SAFETY: the gate's call is in progress.
    outcome.map_or_else(|reason| unsafe { Activation::fail(activation, record, reason) }, |()| RESUME)
}

impl Exiting {
    /// # Safety
    ///
    /// The frame must be at this exit, and `record` must have its registers.
    unsafe fn handle(&self, record: *mut ExitRecord) -> Result<(), Trap> {
        let Self { owner, function, exit, snapshot, top, .. } = self;
        let registers = Record::of_exit(record).registers();
        // SAFETY: the caller's promise.
        let deopt = unsafe { decode::read(snapshot, *top, &registers, &**owner) };
        let results = ExitState::with(owner.world(), deopt, |state| {
            owner.clone().exit(Taken { function: *function, exit: *exit, state, registers: record })
        })?;

        let (signature, convention) = owner.signature(*function);
        let places = convention.places(signature);
        if results.len() != signature.result_words() {
            let (given, wanted) = (results.len(), signature.result_words());
            return Err(Trap::host(format!(
                "an exit's handler gave {given} results, but the function has {wanted}"
            )));
        }
        // SAFETY: the frame's table says where it saved each register and how much it pops, and the caller
        // has set the places of the results aside. The last item of such a function is its result pointer.
        unsafe {
            let pointer = places.result_pointer.and(snapshot.items.last());
            let pointer = pointer.map(|item| decode::located(item, *top, &registers));
            for (reg, distance) in self.frame.saved_registers() {
                *registers.0[reg.index()] = *((top - distance as usize) as *const u64);
            }
            let memory = pointer.map_or(top + 8, |pointer| pointer as usize);
            if let Some(pointer) = pointer {
                *registers.0[convention.results[0][0].index()] = pointer;
            }
            let mut words = results.into_iter();
            for (place, ty) in places.results.iter().zip(&signature.results) {
                for (half, word) in words.by_ref().take(ty.bytes().div_ceil(8) as usize).enumerate() {
                    let to = match *place {
                        Passed::Stack(offset) => (memory + offset as usize + 8 * half) as *mut u64,
                        Passed::Reg(reg) | Passed::Pinned(reg) => registers.0[reg.index()].add(half),
                    };
                    to.write_unaligned(word & ty.mask());
                }
            }
            let last = top + self.frame.popped as usize;
            *(last as *mut u64) = *(*top as *const u64);
            *registers.0[RSP.index()] = last as u64;
        }
        Ok(())
    }
}

const _: () = assert!(xmm(0).index() == 16, "the gate saves the XMM registers after the general ones");
