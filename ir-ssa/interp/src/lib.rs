//! The reference interpreter for Davit's SSA: what a function means, against which compiled code is judged.
//!
//! It prefers being plainly right to being fast, and knows no machine. Every value is a `u64` that holds
//! its bits, extended with zeros.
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
mod memory;
mod program;
mod run;
mod stop;

use davit_ir_core::{FuncId, Function, IrError, TrapCode};
pub use program::function_address;
use std::collections::HashMap;
use std::ops::Range;
pub use stop::{Frame, Stop, Trap};

/// The number of nested calls that an interpreter allows until it is told otherwise.
pub const DEFAULT_MAX_DEPTH: usize = 100_000;

type Host<'a> = Box<dyn FnMut(&[u64]) -> Result<Vec<u64>, TrapCode> + 'a>;

/// Runs the functions of one module.
pub struct Interpreter<'a> {
    program: program::Program<'a>,
    /// The client's closures, by the address that calls them.
    hosts: HashMap<u64, Host<'a>>,
    accessible: Vec<Range<usize>>,
    fuel: Option<u64>,
    max_depth: usize,
}

impl<'a> Interpreter<'a> {
    /// Verifies `functions`, whose ids must come from the same declarations.
    pub fn new(functions: impl IntoIterator<Item = &'a Function>) -> Result<Self, IrError> {
        Ok(Self {
            program: program::Program::new(functions)?,
            hosts: HashMap::new(),
            accessible: Vec::new(),
            fuel: None,
            max_depth: DEFAULT_MAX_DEPTH,
        })
    }

    /// Makes calls of `id`, which has no body, run `host`. It gives the results or traps.
    pub fn import(&mut self, id: FuncId, host: impl FnMut(&[u64]) -> Result<Vec<u64>, TrapCode> + 'a) {
        self.native(function_address(id) as usize, host);
    }

    /// Makes indirect calls of `address` run `host`. The interpreter never runs machine code.
    pub fn native(&mut self, address: usize, host: impl FnMut(&[u64]) -> Result<Vec<u64>, TrapCode> + 'a) {
        self.hosts.insert(address as u64, Box::new(host));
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
    /// Loads, stores, copies, fills and method calls use the process's own memory. Each byte that they
    /// read must be initialized and readable, each that they write writable, and none may be used by
    /// another thread or borrowed in a conflicting way meanwhile. A stack slot lives until its function
    /// returns. For accesses marked `TRAPS`, this must hold of the [allowed](Self::allow_access) ranges.
    pub unsafe fn call(&mut self, id: FuncId, args: &[u64]) -> Result<Vec<u64>, Stop> {
        // SAFETY: the caller vouches for the accesses of this one run, which `memory` does not outlive.
        let memory = unsafe { memory::Memory::new() };
        run::run(self, &memory, id, args)
    }
}
