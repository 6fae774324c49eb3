//! The settings of an engine.

use crate::{ExitHandler, Jit, Listener, LiveValue, Pipeline, Stress};
use davit_codegen_x64::{Code, CodeGenerator, Cpu, Target};
use davit_ir_ssa::Body;
use std::sync::Arc;

/// How a [`Jit`](crate::Jit) compiles. Start from the default and change what you need.
#[derive(Clone)]
pub struct Options {
    /// Which rows of the pipeline run. The default is [`OptLevel::Full`].
    pub opt_level: OptLevel,
    /// The CPU level and the calling conventions. The default is this machine's level.
    pub target: Target,
    /// Where a module's functions are built and compiled.
    pub threads: Threads,
    /// The passes.
    pub pipeline: Pipeline,
    /// Whether to run the verifier after every pass, and the checker after register allocation. On by
    /// default when debug assertions are. What a client builds is checked either way.
    pub verify: bool,
    /// Whether to add up the time of each stage, for [`Jit::stage_times`](crate::Jit::stage_times).
    pub time_stages: bool,
    /// Sees every function at every stage. So that it sees them in order, a module is then compiled on
    /// the calling thread, by ascending id.
    pub observer: Option<Observer>,
    /// Are told of all code as it is installed and freed. `davit-debug` has them for gdb, perf and Rust's
    /// backtraces. With any, the engine sets [`Target::debug_info`].
    pub listeners: Vec<Arc<dyn Listener>>,
    /// The bytes of stack that a host function or an exit's handler is sure to have: with less left, calling
    /// it is a stack overflow trap. The default is 64 KB, and less than 16 KB counts as that much.
    pub host_headroom: usize,
    /// The most bytes of code that the engine may hold at a time. Installing more is an error.
    pub code_budget: Option<usize>,
    /// Handles the exits of code that is given no handler of its own. Without one, an exit is a trap.
    pub on_exit: Option<ExitHandler>,
    /// Is given each value that frames owned, by their `during_call`, when a trap or panic abandons them.
    pub on_abandoned: Option<OnAbandoned>,
    /// The stress modes.
    pub stress: Stress,
}

impl Options {
    /// Whether a pass or an instruction of the client's has a say in the code. A library whose safe API takes
    /// options must refuse these, since they can undo any check.
    pub fn has_client_code(&self) -> bool {
        self.pipeline.has_client_passes() || self.target.has_own_instructions()
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            opt_level: OptLevel::Full,
            target: Target::new(Cpu::host().unwrap_or(Cpu::V2)),
            threads: Threads::Current,
            pipeline: Pipeline::default(),
            verify: cfg!(debug_assertions),
            time_stages: false,
            observer: None,
            listeners: Vec::new(),
            host_headroom: 64 << 10,
            code_budget: None,
            on_exit: None,
            on_abandoned: None,
            stress: Stress::default(),
        }
    }
}

/// How much to optimize.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OptLevel {
    /// The fewest passes, for the shortest compile time.
    O0,
    /// Every pass that is worth its time.
    #[default]
    Full,
}

impl OptLevel {
    /// Every level, for a pass that always runs.
    pub const ALL: &[Self] = &[Self::O0, Self::Full];
}

/// The threads on which a module is compiled. The code is the same on any of them.
#[derive(Clone, Debug, Default)]
pub enum Threads {
    /// The rayon pool that the caller runs in, or else rayon's global pool.
    #[default]
    Current,
    /// A pool of this size that the engine owns. With 0 or 1, no thread is started and the caller works.
    Count(usize),
    /// The client's pool.
    Pool(Arc<rayon::ThreadPool>),
}

/// Takes over the count that compiled code held on a value. It may collect, and run compiled code.
pub type OnAbandoned = Arc<dyn Fn(&Jit, LiveValue<'_>) + Send + Sync>;

/// Is shown a function's SSA as it then stands, and the stage that has just ended.
pub type Observer = Arc<dyn Fn(&Body, Stage<'_>) + Send + Sync>;

/// A stage of the pipeline, with what it produced besides SSA. Nothing is formatted until it is printed.
#[derive(Clone, Copy)]
pub enum Stage<'a> {
    /// The function has been built.
    Built,
    /// The pass over SSA of this name has run.
    Pass(&'static str),
    /// Instructions have been selected. The generator's [listing](CodeGenerator::listing) is over virtual registers.
    Lowered(&'a CodeGenerator),
    /// In place of all the above, [`Jit::compile_lir`] has been given this. The SSA is then a stand-in, with
    /// only the function's name, id and signature.
    Loaded(&'a CodeGenerator),
    /// The pass over machine IR of this name has run.
    LirPass(&'static str, &'a CodeGenerator),
    /// Registers have been allocated. The listing is over physical ones.
    Allocated(&'a CodeGenerator),
    /// The machine code is finished, but not linked.
    Emitted {
        /// The bytes and their tables.
        code: &'a Code,
        /// Comments on the code, each with its offset.
        annotations: &'a [(u32, String)],
    },
}
