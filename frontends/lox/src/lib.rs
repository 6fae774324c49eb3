//! The Lox language of *Crafting Interpreters*, with generators, and a speculative JIT on Davit's public API.
//!
//! A script is compiled to register bytecode, which an interpreter runs while it records shapes and types. Hot
//! functions, loops and generators are translated to Davit's IR under guards, and go back to the interpreter
//! when one fails. Objects live in a moving heap with two generations.
//!
//! ```
//! let source = "
//!     fun squares(n) { for (var i = 1; i <= n; i = i + 1) yield i * i; }
//!     var g = squares(3);
//!     for (var x = g.next(); !g.done; x = g.next()) print x;";
//! let mut output = Vec::new();
//! let outcome = davit_lox::run(source, &davit_lox::Config::eager(), &mut output);
//! outcome.result?;
//! assert_eq!(output, b"1\n4\n9\n");
//! assert!(outcome.stats.compiled > 0);
//! # Ok::<(), davit_lox::Error>(())
//! ```

mod bytecode;
mod compiler;
mod feedback;
mod generators;
mod heap;
mod interpreter;
mod jit;
mod operations;
mod shapes;
mod value;
mod vm;

use davit_jit_runtime::Options;
use davit_jit_runtime::ir::text::ParseError;
use std::fmt;
use std::io::{self, Write};
use std::time::Duration;

/// The stack of the thread that runs a script, which is enough for the deepest calls that are allowed.
const STACK_BYTES: usize = 512 << 20;

/// How a script is run. It prints the same under any.
#[derive(Clone)]
pub struct Config {
    /// The calls of a function, or trips of a loop, after which it is compiled. With `None`, nothing is.
    pub threshold: Option<u32>,
    /// Whether the script goes on while code is compiled.
    pub background: bool,
    /// Whether to fail guards, invalidate code and move every object far more often than a script would.
    pub stress: bool,
    /// The most bytes of live objects, 1 GB by default. They are counted at full collections, between which they
    /// can double, and each of which copies them.
    pub heap_limit: usize,
    /// Davit's settings. Its stress modes and `on_abandoned` are ignored.
    pub options: Options,
}

impl Default for Config {
    /// Compiles hot code in the background.
    fn default() -> Self {
        Self {
            threshold: Some(500),
            background: true,
            stress: false,
            heap_limit: 1 << 30,
            options: Options::default(),
        }
    }
}

impl Config {
    /// Compiles nothing.
    pub fn interpret() -> Self {
        Self { threshold: None, ..Self::default() }
    }

    /// Compiles each function at its first call.
    pub fn eager() -> Self {
        Self { threshold: Some(0), background: false, ..Self::default() }
    }

    /// Like [`Config::eager`], under all the stress modes.
    pub fn stress() -> Self {
        Self { stress: true, ..Self::eager() }
    }
}

/// Why a script did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not valid Lox. It prints as a line for each mistake, and with `{:#}`, the source line and a caret too.
    #[error(fmt = list_mistakes)]
    Compile(Vec<ParseError>),
    /// Its objects outgrew [`Config::heap_limit`], or the system refused memory.
    #[error("Out of memory.")]
    OutOfMemory,
    /// It did something wrong.
    #[error("{message}\n{}", trace.join("\n"))]
    Runtime {
        /// What it did.
        message: String,
        /// A line for each of the innermost calls.
        trace: Vec<String>,
    },
    /// Its output could not be written, or its thread could not be started.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The options hold a pass or an instruction of the client's, which could remove a check.
    #[error("Lox runs only Davit's own passes and instructions")]
    ClientCode,
    /// Davit could not be set up.
    #[error(transparent)]
    Jit(#[from] davit_jit_runtime::Error),
}

fn list_mistakes(mistakes: &[ParseError], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let lines = |mistake: &ParseError| match f.alternate() {
        true => format!("{}\n{}", mistake.cause, mistake.excerpt()),
        false => mistake.cause.clone(),
    };
    let text = mistakes.iter().map(lines).collect::<Vec<_>>().join("\n");
    f.write_str(&text)
}

impl Error {
    /// The status with which the book's interpreters exit, if the fault is the script's.
    pub fn status(&self) -> Option<u8> {
        match self {
            Self::Compile(_) => Some(65),
            Self::Runtime { .. } | Self::OutOfMemory => Some(70),
            _ => None,
        }
    }
}

/// What the VM did for a script.
#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// The functions, loops and generators that were compiled and installed.
    pub compiled: u64,
    /// The time that building and compiling them took, on any thread.
    pub compile_time: Duration,
    /// The bytes of their machine code, without the resuming half of a generator's.
    pub code_bytes: usize,
    /// The bytes of code that were not yet freed when the script ended.
    pub code_in_use: usize,
    /// The times that compiled code went back to the interpreter.
    pub exits: u64,
    /// The pieces of code that were given up, because they were invalidated or exited too often.
    pub discarded: u64,
    /// The garbage collections.
    pub collections: u64,
    /// The errors that Davit gave instead of code. The interpreter then goes on.
    pub refusals: Vec<String>,
}

/// The result of [`run`].
#[derive(Debug)]
pub struct Outcome {
    /// How the script ended.
    pub result: Result<(), Error>,
    /// What the VM did.
    pub stats: Stats,
}

/// Runs the script `source`, which prints to `output`, on a thread of its own. The output is not buffered
/// here, and is flushed at the end.
pub fn run(source: &str, config: &Config, output: &mut (dyn Write + Send)) -> Outcome {
    with_vm(source, config, output, |vm| vm.run())
}

/// Compiles `source` to bytecode, and each function to machine code if `config` would at its first call.
/// Nothing runs, so that code has no feedback to go by.
pub fn compile(source: &str, config: &Config) -> Outcome {
    with_vm(source, config, &mut io::sink(), |vm| {
        vm.program.functions.iter().for_each(|function| drop(vm.code_for(function, 0, 0, &[])));
        Ok(())
    })
}

fn with_vm(
    source: &str,
    config: &Config,
    output: &mut (dyn Write + Send),
    work: fn(&vm::Vm) -> Result<(), Error>,
) -> Outcome {
    let mut stats = Stats::default();
    let job = || {
        let program = compiler::compile(source).map_err(Error::Compile)?;
        let vm = vm::Vm::new(&program, config, output)?;
        let result = vm.load().and_then(|()| work(&vm));
        stats = Stats { code_in_use: vm.compiler.jit.code_in_use(), ..vm.stats.take() };
        result
    };
    let result = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name("lox".into()).stack_size(STACK_BYTES);
        thread.spawn_scoped(scope, job)?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    Outcome { result, stats }
}

/// Runs the tutorial's examples.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/tutorial.md")]
struct Tutorial;
