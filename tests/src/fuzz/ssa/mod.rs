//! The `ssa` target: generated modules, compiled every way, against the reference interpreter.
//!
//! A module is written straight into the arena, so nothing in it has been folded, and its variables are
//! stack slots. What the interpreter makes of that *plain* form is the truth. It is compared with the
//! same form after a trip through text, with the *built* form that a `Builder` makes of it, and with the
//! machine code of both.

mod arena;
mod arithmetic;
mod calls;
mod control;
mod custom;
pub(super) mod fold;
mod judge;
mod memory;
mod module;
mod native;
mod rebuild;
mod saved;
mod tagging;
mod vectors;
mod wide;
mod writer;

use super::{Case, Choices};
use davit_ir_core::{FuncId, Slot, text};
use davit_jit_runtime::Convention;
pub(super) use saved::read;

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    Box::new(module::generate(c))
}

/// Every function takes the arena's base and a pointer to a scratch region, and then plain data.
struct Program {
    plain: text::Module,
    /// For each function of `plain`, the slots that stand for variables.
    variables: Vec<Vec<Slot>>,
    /// Those after the two that every target has.
    conventions: Vec<Convention>,
    /// The imports that the target has instructions for.
    customs: Vec<custom::Custom>,
    frame_pointers: bool,
    /// The arena's base address.
    base: u64,
    /// The seed of the arena's contents.
    contents: u64,
    /// What to call, with all its arguments.
    calls: Vec<(FuncId, Vec<u64>)>,
}

impl Case for Program {
    fn judge(&self) -> anyhow::Result<()> {
        judge::judge(self)
    }

    fn size(&self) -> usize {
        self.plain.functions.len()
    }
}
