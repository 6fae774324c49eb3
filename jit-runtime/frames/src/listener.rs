//! How tools outside the runtime, such as debuggers and profilers, learn of code.

use davit_codegen_x64::Code;
use davit_ir_core::FuncId;
use std::io;

/// Is told of all code before it can run, stubs and bridges included, on the thread that installs it.
pub trait Listener: Send + Sync {
    /// Takes note of one or more functions that lie together, by ascending address. After an error they are
    /// freed again.
    fn installed(&self, functions: &[Installed<'_>]) -> io::Result<Receipt>;

    /// Whether a debugger is to put breakpoints in the code. The kernel lets it only if the code is writable
    /// where it runs, so the engine then maps it that way.
    fn needs_breakpoints(&self) -> bool {
        false
    }
}

/// What a [`Listener`] keeps for some code. It is dropped, on any thread, just before the code is freed.
pub type Receipt = Box<dyn Send + Sync>;

/// A function that has just been given its address.
#[derive(Clone, Copy, Debug)]
pub struct Installed<'a> {
    /// Its id in its declarations.
    pub id: FuncId,
    /// Its name, which may be any text and need not be unique.
    pub name: &'a str,
    /// Its bytes, where they will run.
    pub linked: &'a [u8],
    /// Its tables, and its bytes before linking.
    pub code: &'a Code,
}

impl Installed<'_> {
    /// The address of its first instruction.
    pub fn address(&self) -> usize {
        self.linked.as_ptr() as usize
    }
}
