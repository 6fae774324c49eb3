//! Decides when to compile, and installs, enters and discards the code.
//!
//! Code is compiled for an *entry*: the start of a function, the top of a loop, or a point where a generator
//! waits. The interpreter counts the visits to each. The IR is built on its thread, where the feedback is, and
//! compiled on another. Code that is invalidated or exits too often is discarded, and its entry then waits twice
//! as long as before, so a function that never settles costs a logarithmic number of compilations.
//!
//! | entry | parameters after the depth | result |
//! | --- | --- | --- |
//! | function | the closure, the receiver, the arguments | the function's |
//! | loop | the address of the registers | the function's, or `UNDEFINED` after an exit |
//! | generator | an interpreted generator | the same, now compiled |

mod calls;
mod exits;
mod flow;
mod helpers;
mod instructions;
mod objects;
mod translator;

use crate::bytecode::*;
use crate::value::Word;
use crate::vm::{MAX_DEPTH, Vm};
use crate::{Config, generators};
use davit_generators::Generator;
use davit_jit_runtime::{Countdown, Error, Func, Jit, Options, Pending, Replaceable, Stress, Trap};
pub use helpers::Helper;
use smallvec::SmallVec;
use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The most frames that are inlined in one another.
const MOST_LEVELS: u32 = 5;
/// From this depth on only the interpreter runs, so compiled code checks once for all the frames that it inlines.
const COMPILED_DEPTH: u32 = MAX_DEPTH - MOST_LEVELS - 1;
/// The visits between two looks at work in the background.
const POLL_INTERVAL: u32 = 50;
/// Under stress, so many guards pass before one fails, and so many calls before one invalidates its caller.
const STRESS_PERIODS: (u64, u64) = (37, 53);

/// What compiled code needs to call a closure whose function it does not know.
#[derive(Clone, Copy)]
#[repr(C)]
struct Target {
    address: usize,
    /// One that no call has, until there is an address.
    arity: u64,
}

pub struct Compiler {
    pub jit: Jit,
    helpers: [OnceCell<Func>; Helper::COUNT],
    /// By function: what compiled code calls, which interprets while the function has no code.
    callables: Box<[OnceCell<Replaceable>]>,
    targets: Box<[Cell<Target>]>,
    /// The frames that a loop's code has just left.
    exited: RefCell<Vec<exits::Decoded>>,
}

/// What is known of one entry.
#[derive(Default)]
pub struct Tier {
    stage: Stage,
    discards: u32,
    /// For a loop, by register: whether it has held anything but a number at the top.
    mixed: Vec<bool>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Warming,
    Compiling(Pending<Compiled>),
    Ready(Func),
}

type Compiled = (Result<Func, Error>, Duration);

/// What became of an interpreted frame at an entry.
pub enum Entered {
    No,
    Returned(Word),
    /// It has moved on, and may have more frames above it.
    Exited,
}

impl Compiler {
    pub fn new(program: &Program, config: &Config) -> Result<Self, Error> {
        // A callback that is given the engine could forge a root, which the safe `run` must not allow.
        let mut options = Options { stress: Stress::default(), on_abandoned: None, ..config.options.clone() };
        if config.stress {
            options.stress = Stress {
                fail_guards: Some(Countdown::every(STRESS_PERIODS.0)),
                invalidate: Some(Countdown::every(STRESS_PERIODS.1)),
                collect: Some(Arc::new(|_| Vm::with_current(|vm| vm.stress()))),
            };
        }
        Ok(Self {
            jit: Jit::with_options(options)?,
            helpers: Default::default(),
            callables: program.functions.iter().map(|_| OnceCell::new()).collect(),
            targets: vec![Cell::new(Target { address: 0, arity: u64::MAX }); program.functions.len()].into(),
            exited: RefCell::default(),
        })
    }
}

impl Tier {
    fn sample(&mut self, registers: &[Cell<Word>]) {
        self.mixed.resize(registers.len(), false);
        self.mixed
            .iter_mut()
            .zip(registers)
            .for_each(|(mixed, word)| *mixed |= word.get().as_number().is_none());
    }
}

impl Vm<'_> {
    /// Lets compiled code go on with the innermost frame, which has just run an `Enter` or a `Loop`.
    #[inline(never)]
    pub fn enter_compiled(&self) -> Result<Entered, Trap> {
        let frame = *self.frames.borrow().last().expect("a frame is running");
        let (function, pc) = (frame.function, frame.pc as usize - 1);
        let registers = &self.stack[frame.base..][..function.registers];
        let Some(code) = self.code_for(function, pc, frame.depth, if pc == 0 { &[] } else { registers })
        else {
            return Ok(Entered::No);
        };
        let mut words = SmallVec::<[u64; 8]>::from_elem(frame.depth.into(), 1);
        match pc {
            0 => words.extend(registers[..function.inputs()].iter().map(|word| word.get().0)),
            _ => words.push(registers.as_ptr() as u64),
        }
        self.frames.borrow_mut().pop();
        // SAFETY: these are the parameters of the entry, and the code guards all else that it assumes.
        unsafe { code.call(&mut words)? };
        if Word(words[0]) == Word::UNDEFINED {
            self.push_frames(self.compiler.exited.take(), frame.base, frame.depth)?;
            return Ok(Entered::Exited);
        }
        self.frames.borrow_mut().push(frame);
        Ok(Entered::Returned(Word(words[0])))
    }

    /// The code for the entry at `pc`, if there is some by now. A loop shows its `registers`.
    pub fn code_for(
        &self,
        function: &Function,
        pc: usize,
        depth: u32,
        registers: &[Cell<Word>],
    ) -> Option<Func> {
        let site = &function.sites[pc];
        let Some(threshold) = self.config.threshold else {
            site.countdown.set(u32::MAX);
            return None;
        };
        let mut guard = site.tier.borrow_mut();
        let is_first = guard.is_none();
        let tier = guard.get_or_insert_default();
        let compiled = match &mut tier.stage {
            Stage::Ready(code) if code.is_valid() => return (depth < COMPILED_DEPTH).then(|| code.clone()),
            Stage::Ready(_) => Some((Err(Error::Invalidated), Duration::ZERO)),
            Stage::Compiling(pending) => pending.poll(),
            Stage::Warming => {
                tier.sample(registers);
                if is_first && threshold > 0 {
                    site.countdown.set(threshold);
                    return None;
                }
                let discards = tier.discards;
                drop(guard);
                let job = self.prepare(function, pc, discards);
                guard = site.tier.borrow_mut();
                if self.config.background {
                    guard.as_mut()?.stage = Stage::Compiling(self.compiler.jit.spawn(job));
                    None
                } else {
                    Some(job(&self.compiler.jit))
                }
            }
        };
        let Some((code, time)) = compiled else {
            site.countdown.set(POLL_INTERVAL);
            return None;
        };
        self.stats.borrow_mut().compile_time += time;
        drop(guard);
        match code.and_then(|code| self.install(function, pc, code)) {
            Ok(code) => return (depth < COMPILED_DEPTH).then_some(code),
            Err(Error::Invalidated) => {}
            Err(refusal) => self.stats.borrow_mut().refusals.push(refusal.to_string()),
        }
        self.discard(function, pc);
        None
    }

    /// Builds the IR for an entry, and gives the rest of the work, which any thread can do.
    fn prepare(
        &self,
        function: &Function,
        pc: usize,
        discards: u32,
    ) -> impl FnOnce(&Jit) -> Compiled + use<> {
        let start = Instant::now();
        let built = translator::translate(self, function, pc, discards);
        let (building, room) = (start.elapsed(), generators::words(function) - generators::FRAME);
        move |jit| {
            let start = Instant::now();
            let code = built.and_then(|(draft, spec)| match spec {
                None => draft.compile(),
                Some(spec) => {
                    let generator = Generator::from_draft(jit, draft, &spec)?;
                    assert!(
                        generator.frame_words() <= room,
                        "a frame has at most two words for each register"
                    );
                    Ok(generator.start().clone())
                }
            });
            (code, building + start.elapsed())
        }
    }

    fn install(&self, function: &Function, pc: usize, code: Func) -> Result<Func, Error> {
        if pc == 0 {
            self.compiler.callable(function)?.set(&code)?;
        }
        function.sites[pc].tier.borrow_mut().get_or_insert_default().stage = Stage::Ready(code.clone());
        let mut stats = self.stats.borrow_mut();
        stats.compiled += 1;
        stats.code_bytes += code.code().len();
        Ok(code)
    }

    /// Drops the code of an entry, which Davit frees once no frame or generator needs it.
    fn discard(&self, function: &Function, pc: usize) {
        let (site, callable) = (&function.sites[pc], &self.compiler.callables[function.id as usize]);
        let mut tier = site.tier.borrow_mut();
        let tier = tier.get_or_insert_default();
        tier.stage = Stage::Warming;
        callable.get().filter(|_| pc == 0).inspect(|callable| callable.reset());
        let wait = self.config.threshold.unwrap_or(0).div_ceil(4).max(1);
        site.countdown.set(wait.saturating_mul(2u32.saturating_pow(tier.discards)));
        tier.discards += 1;
        self.stats.borrow_mut().discarded += 1;
    }
}
