//! Turns the frames of an exit into interpreted ones.
//!
//! A snapshot holds a frame's live registers in order, and then the depth if the frame is the outermost. A value's
//! type tells how it is boxed.

use super::helpers::UNUSED_STATUS;
use crate::bytecode::*;
use crate::value::Word;
use crate::vm::{Frame, Vm};
use davit_jit_runtime::{Exit, ExitHandler, LiveValue, Reason, Resume, Trap, Type};

/// A guard has failed, or an instruction is reached that had never run.
pub const MISSPECULATED: Reason = Reason(0);
/// The code has been invalidated.
pub const INVALIDATED: Reason = Reason(1);
/// The code leaves something to the interpreter, as it would again if it were compiled anew.
pub const EXPECTED: Reason = Reason(2);

/// The exits at one place after which code is discarded.
const PATIENCE: u64 = 4;

pub type Decoded = (Resume, Vec<Word>);

/// The handler for the code of an entry that had been discarded so many times before.
pub fn handler(function: FunctionId, pc: usize, discards: u32) -> ExitHandler {
    let handle = move |exit: &Exit| Vm::with_current(|vm| vm.exit(exit, vm.function(function), pc, discards));
    // SAFETY: it gives what the code's callers expect, and its recursion is checked like that of the helpers.
    unsafe { ExitHandler::new(handle) }
}

fn boxed(value: LiveValue) -> Word {
    match value.ty() {
        Type::F64 => Word::number(f64::from_bits(value.bits())),
        Type::I32 => Word::bool(value.bits() != 0),
        _ => Word(value.bits()),
    }
}

impl Vm<'_> {
    fn exit(&self, exit: &Exit, function: &Function, pc: usize, discards: u32) -> Result<Vec<u64>, Trap> {
        self.stats.borrow_mut().exits += 1;
        let code = exit.site().func();
        if exit.reason() == INVALIDATED || exit.reason() == MISSPECULATED && exit.count() >= PATIENCE {
            code.invalidate().map_err(Trap::host)?;
            if function.sites[pc].tier.borrow().as_ref().is_some_and(|tier| tier.discards == discards) {
                self.discard(function, pc);
            }
        }
        let frames: Vec<Decoded> =
            exit.frames().map(|frame| (frame.resume(), frame.values().map(boxed).collect())).collect();
        if let Op::Loop { .. } = function.code[pc] {
            // The interpreter that entered the loop takes its frame back, so repeated exits do not nest.
            self.compiler.exited.replace(frames);
            return Ok(vec![Word::UNDEFINED.0]);
        }
        let depth = exit.frames().next().and_then(|outermost| outermost.values().next_back());
        self.push_frames(frames, self.top(), depth.expect("a snapshot has the depth").bits() as u32)?;
        let result = self.interpret(exit.frames().len())?;
        Ok([result.0, UNUSED_STATUS][..code.signature().results.len()].into())
    }

    /// Adds `frames`, the first at `base` and `depth`, and each other where its caller's call has put its inputs.
    pub(super) fn push_frames(&self, frames: Vec<Decoded>, mut base: usize, depth: u32) -> Result<(), Trap> {
        let innermost = depth + frames.len() as u32 - 1;
        for ((Resume { function, position }, values), depth) in frames.into_iter().zip(depth..) {
            let (function, pc) = (self.function(function), position as usize);
            // Going back into the same code at once would only fail again.
            let is_entry = depth == innermost && matches!(function.code[pc], Op::Enter | Op::Loop { .. });
            let registers = self.push(Frame { function, pc: position + u32::from(is_entry), depth, base })?;
            self.program.live(function, pc).zip(values).for_each(|(reg, value)| registers[reg].set(value));
            if is_entry && pc > 0 {
                function.sites[pc].tier.borrow_mut().get_or_insert_default().sample(registers);
            } else if depth < innermost {
                base += function.written(pc - 1).expect("a caller is after its call") as usize;
            }
        }
        Ok(())
    }
}
