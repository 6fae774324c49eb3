//! The state of a running program: its stack, globals and heap, their roots, and the trace of an error.
//!
//! Interpreted and compiled frames alternate freely. Only the former are in [`Vm::frames`], but each frame
//! knows its depth among all of them, so the stack overflows at the same call however the program is run.

use crate::bytecode::*;
use crate::heap::{Heap, Roots, string_words};
use crate::jit::Compiler;
use crate::shapes::{self, Shapes};
use crate::value::{Object, Word};
use crate::{Config, Error, Stats};
use davit_jit_runtime::{Assumption, Backtrace, Cause, Resume, Trap, TrapCode};
use std::alloc::{Layout, alloc_zeroed};
use std::cell::{Cell, RefCell};
use std::io::{self, Write};
use std::ops::Range;
use std::ptr::NonNull;
use std::time::Instant;

/// The most calls that may be in progress.
pub const MAX_DEPTH: u32 = 100_000;
/// The registers of all interpreted frames.
const STACK_WORDS: usize = 1 << 25;
/// Under stress, the gap between collections grows by one safepoint after so many.
const SAFEPOINTS_PER_GAP: u64 = 100;

/// An interpreted call.
#[derive(Clone, Copy)]
pub struct Frame<'p> {
    pub function: &'p Function,
    /// The next instruction, unless the frame is running.
    pub pc: u32,
    pub depth: u32,
    /// The index of its first register in the stack.
    pub base: usize,
}

pub struct Vm<'p> {
    pub program: &'p Program,
    pub config: &'p Config,
    pub heap: Heap,
    pub shapes: RefCell<Shapes>,
    pub constants: Box<[Cell<Word>]>,
    pub globals: Box<[Cell<Word>]>,
    /// For each global: that it has had no second value.
    pub unchanged: Box<[Assumption]>,
    /// Words below `reached` are values or zero, even where they are dead. All others are zero.
    pub stack: Box<[Cell<Word>]>,
    reached: Cell<usize>,
    pub frames: RefCell<Vec<Frame<'p>>>,
    /// The depth of the frame, of either kind, for which the runtime is working.
    pub depth: Cell<u32>,
    pub compiler: Compiler,
    pub output: RefCell<&'p mut dyn Write>,
    pub stats: RefCell<Stats>,
    pub started: Instant,
    /// Under stress: the safepoints so far, and the next at which to collect.
    safepoints: Cell<(u64, u64)>,
}

thread_local! {
    static CURRENT: Cell<*const ()> = const { Cell::new(std::ptr::null()) };
}

/// A runtime error. Nothing can catch one, so the frames are left as they are for its trace.
#[cold]
pub fn fail<T>(message: impl Into<String>) -> Result<T, Trap> {
    Err(Trap::host(message.into()))
}

/// It takes memory only as it is reached.
fn zeroed_stack() -> Result<Box<[Cell<Word>]>, Error> {
    type Stack = [Cell<Word>; STACK_WORDS];
    // SAFETY: the layout is that of the box's contents and is not empty, and any bits make a word.
    unsafe {
        let stack = NonNull::new(alloc_zeroed(Layout::new::<Stack>())).ok_or(Error::OutOfMemory)?;
        Ok(Box::<Stack>::from_raw(stack.as_ptr().cast()))
    }
}

impl<'p> Vm<'p> {
    pub fn new(program: &'p Program, config: &'p Config, output: &'p mut dyn Write) -> Result<Self, Error> {
        if config.options.has_client_code() {
            return Err(Error::ClientCode);
        }
        let words = |count, word| vec![Cell::new(word); count].into();
        Ok(Self {
            program,
            config,
            heap: Heap::new()?,
            shapes: Shapes::new(program).into(),
            constants: words(program.constants.len(), Word::NIL),
            globals: words(program.names.len(), Word::UNDEFINED),
            unchanged: program.names.iter().map(|_| Assumption::new()).collect(),
            stack: zeroed_stack()?,
            reached: Cell::new(0),
            frames: RefCell::default(),
            depth: Cell::new(0),
            compiler: Compiler::new(program, config)?,
            output: output.into(),
            stats: RefCell::default(),
            started: Instant::now(),
            safepoints: Cell::default(),
        })
    }

    /// Gives `work` the VM whose compiled code has called it.
    pub fn with_current<T>(work: impl FnOnce(&Vm) -> T) -> T {
        // SAFETY: code runs only on a VM that `load` has pointed to, and only shared references exist.
        work(unsafe { &*CURRENT.get().cast() })
    }

    /// Makes this the thread's VM, and the objects that the script starts with.
    pub fn load(&self) -> Result<(), Error> {
        CURRENT.set(std::ptr::from_ref(self).cast());
        self.globals[CLOCK as usize].set(self.heap.object(shapes::NATIVE, []));
        for (constant, slot) in self.program.constants.iter().zip(&self.constants) {
            slot.set(match constant {
                Constant::Word(bits) => Word(*bits),
                Constant::String(text) => {
                    self.make_room(string_words(text.len())).map_err(|_| Error::OutOfMemory)?;
                    self.heap.string(text.as_bytes(), &[])
                }
            });
        }
        Ok(())
    }

    /// Runs the script, once.
    pub fn run(&self) -> Result<(), Error> {
        let result = self.call(self.function(0), 0, [Word::NIL; 2]);
        let flushed = self.output.borrow_mut().flush();
        result.map_err(|trap| self.explain(trap))?;
        Ok(flushed?)
    }

    #[inline]
    pub fn function(&self, id: FunctionId) -> &'p Function {
        &self.program.functions[id as usize]
    }

    pub fn name(&self, name: Name) -> &'p str {
        &self.program.names[name as usize]
    }

    /// The first word of the stack that no frame needs.
    pub fn top(&self) -> usize {
        self.frames.borrow().last().map_or(0, |frame| frame.base + frame.function.registers)
    }

    /// The words of the stack in `range`, to write to.
    #[inline]
    pub fn reach(&self, range: Range<usize>) -> Result<&[Cell<Word>], Trap> {
        let Some(words) = self.stack.get(range.clone()) else { return Err(TrapCode::STACK_OVERFLOW.into()) };
        self.reached.set(self.reached.get().max(range.end));
        Ok(words)
    }

    /// Adds a frame, and gives its registers.
    #[inline]
    pub fn push(&self, frame: Frame<'p>) -> Result<&[Cell<Word>], Trap> {
        if frame.depth > MAX_DEPTH {
            return Err(TrapCode::STACK_OVERFLOW.into());
        }
        let registers = self.reach(frame.base..frame.base + frame.function.registers)?;
        self.frames.borrow_mut().push(frame);
        Ok(registers)
    }

    /// Interprets `function` from its start, with `inputs` in its first registers.
    pub fn call(
        &self,
        function: &'p Function,
        depth: u32,
        inputs: impl IntoIterator<Item = Word>,
    ) -> Result<Word, Trap> {
        let registers = self.push(Frame { function, pc: 0, depth, base: self.top() })?;
        registers.iter().zip(inputs).for_each(|(register, input)| register.set(input));
        self.interpret(1)
    }

    /// Collects, if that is what it takes for the next instruction to allocate, and `words` more.
    #[inline]
    pub fn make_room(&self, words: usize) -> Result<(), Trap> {
        if self.config.stress {
            self.stress();
        }
        if self.heap.lacks(words) { self.collect(words, false) } else { Ok(()) }
    }

    /// Collects at every safepoint at first, and ever more rarely, so that long programs still end.
    #[cold]
    pub fn stress(&self) {
        let (count, mut next) = self.safepoints.get();
        if count == next {
            next += 1 + count / SAFEPOINTS_PER_GAP;
            let all = self.stats.borrow().collections % 3 == 2;
            // If memory is short, the next collection that is needed says so.
            _ = self.collect(0, all);
        }
        self.safepoints.set((count + 1, next));
    }

    #[cold]
    fn collect(&self, words: usize, all: bool) -> Result<(), Trap> {
        let needed = self.frames.borrow().iter().map(|frame| frame.base + frame.function.registers).max();
        let needed = needed.unwrap_or(0);
        self.stack[needed..self.reached.replace(needed)].iter().for_each(|word| word.set(Word(0)));
        self.stats.borrow_mut().collections += 1;
        let most = self.config.heap_limit.saturating_sub(self.shapes.borrow().bytes());
        self.heap.collect(self, words, most, all, self.config.stress).map_err(Trap::host)
    }

    /// Lists the innermost frames. Those of compiled code are in the trap, and fill the gaps between the others.
    fn explain(&self, trap: Trap) -> Error {
        let frames = self.frames.borrow();
        let mut interpreted = frames.iter().rev().peekable();
        let mut compiled = trap.backtrace().frames.iter().flat_map(|frame| &frame.described);
        let lines = (0..=self.depth.get()).rev().take(Backtrace::LIMIT).map_while(|depth| {
            let (function, pc) = match interpreted.next_if(|frame| frame.depth == depth) {
                Some(frame) => (frame.function, frame.pc),
                None => compiled
                    .next()
                    .map(|&Resume { function, position }| (self.function(function), position))?,
            };
            let name = function.name.map_or("script".into(), |name| format!("{}()", self.name(name)));
            Some(format!("[line {}] in {name}", function.lines[pc.saturating_sub(1) as usize]))
        });
        let mut trace: Vec<_> = lines.collect();
        let hidden = self.depth.get() as usize + 1 - trace.len();
        trace.extend((hidden > 0).then(|| format!("[{hidden} more]")));
        let message = match trap.into_cause() {
            Cause::Code(TrapCode::STACK_OVERFLOW) => "Stack overflow.".into(),
            Cause::Code(code) => code.to_string(),
            Cause::Host(error) => match error.downcast::<io::Error>() {
                Ok(error) => return Error::Io(*error),
                Err(error) => match error.downcast::<Error>() {
                    Ok(error) => return *error,
                    Err(error) => error.to_string(),
                },
            },
        };
        Error::Runtime { message, trace }
    }
}

impl Roots for Vm<'_> {
    fn visit(&self, visit: &mut dyn FnMut(&mut u64)) {
        for root in self.stack[..self.reached.get()].iter().chain(&self.globals).chain(&self.constants) {
            let mut word = root.get();
            visit(&mut word.0);
            root.set(word);
        }
        // SAFETY: the collector only updates addresses, and every call that can lead here is a safepoint.
        unsafe { self.compiler.jit.stop_the_world().visit_roots(visit) }
            .expect("only host functions collect");
    }

    fn generator_values(&self, generator: Object) -> Range<usize> {
        self.values_of_generator(generator)
    }
}
