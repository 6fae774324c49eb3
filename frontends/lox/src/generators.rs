//! Generator objects, which the interpreter and compiled code can each suspend and resume.
//!
//! After its function's number, a generator holds a frame with Davit's header. If the interpreter suspended it,
//! the frame has no owner, its state is the next instruction, and the registers follow. Otherwise the frame is
//! Davit's. Either way the header names a function that resumes it, and there is room for both forms, so a
//! generator changes between them in place.

use crate::bytecode::{Function, Op};
use crate::jit::Helper;
use crate::shapes;
use crate::value::{Object, Word};
use crate::vm::{Frame, MAX_DEPTH, Vm, fail};
use davit_generators::{ResumeError, State, Step, header};
use davit_jit_runtime::{Trap, TrapCode};
use std::cell::Cell;
use std::ops::Range;

/// The words of a generator.
pub const FUNCTION: usize = 1;
pub const FRAME: usize = 2;
pub const STATE: usize = FRAME + header::STATE;
pub const RESUME: usize = FRAME + header::RESUME;
pub const OWNER: usize = FRAME + header::OWNER;
pub const VALUES: usize = FRAME + header::WORDS;

pub const FINISHED: u64 = 0;
pub const RUNNING: u64 = 1;
pub const SUSPENDED: u64 = 2;

/// The size of the generators of `function`. Compiled code keeps references apart from other values.
pub fn words(function: &Function) -> usize {
    VALUES + 2 * function.registers
}

fn state(generator: Object) -> State {
    State::from_word(generator.get(STATE).0)
}

fn frame(generator: Object) -> davit_generators::Frame {
    // SAFETY: the header is Davit's or has no owner, and the view is used at once. Only dead generators, and
    // those whose code has exited, are closed.
    unsafe { davit_generators::Frame::at(generator.0.add(FRAME).cast()) }
}

/// Finishes `generator`, and lets go of any code that it was suspended in.
pub fn close(generator: Object) {
    if generator.get(OWNER).0 != 0 {
        frame(generator).close(drop);
    }
    generator.set(STATE, Word(FINISHED));
}

pub fn is_done(generator: Object) -> bool {
    state(generator) == State::Finished
}

impl Vm<'_> {
    pub fn new_generator(&self, function: &Function) -> Object {
        let generator = self.heap.allocate(shapes::GENERATOR, words(function));
        generator.set(FUNCTION, Word(function.id.into()));
        generator.set(OWNER, Word(0));
        generator
    }

    /// Saves an interpreted frame, which is to go on at `pc`, in its generator.
    pub fn suspend(&self, function: &Function, pc: usize, registers: &[Cell<Word>]) -> Result<(), Trap> {
        let generator = registers[function.generator() as usize].get().object();
        close(generator);
        generator.set(STATE, Word(SUSPENDED + pc as u64));
        generator
            .set(RESUME, Word(self.compiler.helper(Helper::Resume).map_err(Trap::host)?.address() as u64));
        (0..function.registers).for_each(|reg| generator.set(VALUES + reg, registers[reg].get()));
        self.heap.barrier(generator);
        Ok(())
    }

    /// Runs `generator` at `depth` until it yields or returns.
    pub fn resume(&self, generator: Object, sent: Word, depth: u32) -> Result<Word, Trap> {
        let pc = match state(generator) {
            State::Finished => return fail("Generator has finished."),
            State::Running => return fail("Generator is already running."),
            _ if depth > MAX_DEPTH => return Err(TrapCode::STACK_OVERFLOW.into()),
            State::Suspended(pc) => pc,
        };
        let function = self.function(generator.get(FUNCTION).0 as u32);
        if generator.get(OWNER).0 == 0
            && function.sites[pc - 1].is_due()
            && let Some(code) = self.code_for(function, pc - 1, depth, &[])
        {
            // SAFETY: the code was compiled for a generator that is suspended here. It only rewrites the frame.
            unsafe { code.call(&mut [depth.into(), generator.word().0])? };
        }
        if generator.get(OWNER).0 != 0 {
            // SAFETY: these are the context and the holder that the code was compiled for.
            return match unsafe { frame(generator).resume(&[depth.into(), generator.word().0], Ok(sent.0)) } {
                Ok(Step::Yielded(value) | Step::Returned(value)) => Ok(Word(value)),
                Err(ResumeError::Trap(trap)) => Err(trap),
                Err(other) => Err(Trap::host(other)),
            };
        }
        let registers = self.push(Frame { function, pc: pc as u32, depth, base: self.top() })?;
        registers.iter().enumerate().for_each(|(reg, register)| register.set(generator.get(VALUES + reg)));
        if let Op::Yield { dst, .. } = function.code[pc - 1] {
            registers[dst as usize].set(sent);
        }
        generator.set(STATE, Word(RUNNING));
        self.interpret(1)
    }

    /// The words of `generator` that the collector must see.
    pub fn values_of_generator(&self, generator: Object) -> Range<usize> {
        let count = match (state(generator), generator.get(OWNER).0) {
            (State::Suspended(_), 0) => self.function(generator.get(FUNCTION).0 as u32).registers,
            _ => frame(generator).roots().len(),
        };
        VALUES..VALUES + count
    }
}
