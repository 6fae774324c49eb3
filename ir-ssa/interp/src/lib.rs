//! The reference interpreter for Davit's SSA: what a function means, against which compiled code is judged.
//!
//! It prefers being plainly right to being fast, and knows no machine. Every value is a `u64` that holds
//! its bits, extended with zeros; a `v128` takes two, the low one first.
//!
//! ```
//! use davit_interp::Interpreter;
//! use davit_ir_core::{TrapCode, text};
//!
//! let module = text::parse("
//!     import twice(i32) -> i32 conv c
//!     func share(total: i32, heads: i32) -> i32 {
//!         all = call twice(total)
//!         each = udiv all, heads
//!         ret each
//!     }")?;
//! let [twice, share] = ["twice", "share"].map(|name| module.decls.find(name).unwrap());
//! let mut interpreter = Interpreter::new(&module.functions)?;
//! interpreter.import(twice, |args| Ok(vec![2 * args[0]]));
//!
//! // SAFETY: the function touches no memory.
//! let (good, bad) = unsafe { (interpreter.call(share, &[21, 6]), interpreter.call(share, &[1, 0])) };
//! assert_eq!(good?, [7]);
//! assert_eq!(bad.unwrap_err().trap_code(), Some(TrapCode::DIVISION_BY_ZERO));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod activation;
mod context;
mod memory;
mod program;
mod run;
mod stop;

pub use context::{Context, Exit};
use davit_ir_core::{ExitId, FuncId, Function, IrError, TrapCode};
pub use program::function_address;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
pub use stop::{Frame, Stop, Trap};

/// The number of nested calls that an interpreter allows until it is told otherwise.
pub const DEFAULT_MAX_DEPTH: usize = 100_000;

/// What a client's closure gives: results, or a trap.
pub type Outcome = Result<Vec<u64>, TrapCode>;

type Host<'a> = Box<dyn FnMut(&mut Context, &[u64]) -> Outcome + 'a>;
type ExitHandler<'a> = Box<dyn FnMut(&mut Exit) -> Outcome + 'a>;

/// The client's closures.
#[derive(Default)]
struct Client<'a> {
    /// By the address that calls them.
    hosts: HashMap<u64, Host<'a>>,
    on_exit: Option<ExitHandler<'a>>,
    on_yield: Option<Host<'a>>,
    force_exit: Option<Box<dyn FnMut(FuncId, ExitId) -> bool + 'a>>,
}

/// Runs the functions of one module.
pub struct Interpreter<'a> {
    program: program::Program<'a>,
    client: Client<'a>,
    invalid: HashSet<FuncId>,
    accessible: Vec<Range<usize>>,
    fuel: Option<u64>,
    max_depth: usize,
}

impl<'a> Interpreter<'a> {
    /// Verifies `functions`, whose ids must come from the same declarations.
    pub fn new(functions: impl IntoIterator<Item = &'a Function>) -> Result<Self, IrError> {
        Ok(Self {
            program: program::Program::new(functions)?,
            client: Client::default(),
            invalid: HashSet::new(),
            accessible: Vec::new(),
            fuel: None,
            max_depth: DEFAULT_MAX_DEPTH,
        })
    }

    /// Makes calls of `id`, which has no body, run `host`. It gives the results or traps.
    pub fn import(&mut self, id: FuncId, host: impl FnMut(&[u64]) -> Outcome + 'a) {
        self.native(function_address(id) as usize, host);
    }

    /// Like [`Interpreter::import`], for a closure that may collect or invalidate. Its arguments are no roots.
    pub fn import_with(&mut self, id: FuncId, host: impl FnMut(&mut Context, &[u64]) -> Outcome + 'a) {
        self.client.hosts.insert(function_address(id), Box::new(host));
    }

    /// Makes indirect calls of `address` run `host`. The interpreter never runs machine code.
    pub fn native(&mut self, address: usize, mut host: impl FnMut(&[u64]) -> Outcome + 'a) {
        self.client.hosts.insert(address as u64, Box::new(move |_, args| host(args)));
    }

    /// Makes exits run `handler`, whose results the function that left returns to its caller.
    pub fn on_exit(&mut self, handler: impl FnMut(&mut Exit) -> Outcome + 'a) {
        self.client.on_exit = Some(Box::new(handler));
    }

    /// Asks `decide` at each guard and patch point that would pass whether to take its exit anyway.
    pub fn force_exits(&mut self, decide: impl FnMut(FuncId, ExitId) -> bool + 'a) {
        self.client.force_exit = Some(Box::new(decide));
    }

    /// Turns the patch points of the function `id` into exits, also in the calls that are under way.
    pub fn invalidate(&mut self, id: FuncId) {
        self.invalid.insert(id);
    }

    /// Lets a generator run without being split, with `resumer` in the place of whoever resumes it. That gets
    /// each yielded value, and gives the value to resume with and whether it is an error. The frame size is 0.
    pub fn on_yield(
        &mut self,
        mut resumer: impl FnMut(&mut Context, u64) -> Result<(u64, bool), TrapCode> + 'a,
    ) {
        self.client.on_yield = Some(Box::new(move |context, args| {
            resumer(context, args[0]).map(|(value, is_error)| vec![value, is_error.into()])
        }));
    }

    /// Lets accesses marked [`TRAPS`](davit_ir_core::MemFlags::TRAPS) touch the addresses `range`.
    ///
    /// Such an access is a [`TrapCode::MEMORY_FAULT`] unless each of its bytes is in one of these ranges,
    /// in a live stack slot or, for a load, in constant data.
    pub fn allow_access(&mut self, range: Range<usize>) {
        self.accessible.push(range);
    }

    /// Limits how many more instructions run, not counting phis. `None`, the default, is no limit.
    pub fn set_fuel(&mut self, fuel: Option<u64>) {
        self.fuel = fuel;
    }

    /// The fuel that is left.
    pub fn fuel(&self) -> Option<u64> {
        self.fuel
    }

    /// Makes a call that needs more than `depth` frames a [`TrapCode::STACK_OVERFLOW`]. So is one
    /// that takes the values and slots of all frames past 256 MiB.
    pub fn set_max_depth(&mut self, depth: usize) {
        self.max_depth = depth;
    }

    /// Calls the function `id`. Bits of `args` beyond their parameters' types are ignored.
    ///
    /// # Safety
    /// Loads, stores, atomic operations, copies, fills, releases and method calls use the process's own memory.
    /// Each byte that they read must be initialized and readable, and each that they write writable. None may be
    /// borrowed in a conflicting way meanwhile, or used by another thread: atomic operations are plain accesses
    /// here. A stack slot lives until its function returns or makes a tail call. For accesses marked `TRAPS`,
    /// this must hold of the [allowed](Self::allow_access) ranges.
    pub unsafe fn call(&mut self, id: FuncId, args: &[u64]) -> Result<Vec<u64>, Stop> {
        // SAFETY: the caller vouches for the accesses of this one run, which `memory` does not outlive.
        let memory = unsafe { memory::Memory::new() };
        run::run(self, &memory, id, args)
    }
}
