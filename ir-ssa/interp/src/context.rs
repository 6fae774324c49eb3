//! What a client's closure can see of the calls that are under way, and do to them.

use crate::activation::Activation;
use crate::memory::Memory;
use crate::program::Program;
use davit_ir_core::{Deopt, FuncId};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;

/// The interpreter's stack, while it waits for a closure.
pub struct Context<'r, 'a> {
    pub(crate) stack: &'r mut [Activation<'a>],
    pub(crate) program: &'a Program<'a>,
    pub(crate) memory: &'r Memory,
    pub(crate) invalid: &'r mut HashSet<FuncId>,
    /// Whether the roots have been visited.
    pub(crate) collected: bool,
}

impl Context<'_, '_> {
    /// Gives `visit` each live reference as a word that it may change: values, those that only snapshots
    /// need, traced slots and embedded references. Interior pointers follow their base.
    ///
    /// Doing so under a call that promises not to collect is a [`Stop::BadCall`](crate::Stop::BadCall).
    pub fn visit_roots(&mut self, mut visit: impl FnMut(&mut u64)) {
        self.collected = true;
        self.stack.iter_mut().for_each(|activation| activation.visit_roots(self.memory, &mut visit));
        for cell in &self.program.cells {
            let mut word = cell.load(Relaxed);
            visit(&mut word);
            cell.store(word, Relaxed);
        }
    }

    /// See [`Interpreter::invalidate`](crate::Interpreter::invalidate).
    pub fn invalidate(&mut self, id: FuncId) {
        self.invalid.insert(id);
    }

    /// The frames of each call under way that a `during_call` or a yield describes, innermost first.
    pub fn described(&self) -> Vec<Deopt> {
        self.stack.iter().rev().filter_map(Activation::described).collect()
    }
}

/// An exit that is being handled. The function's own frame is gone, apart from its stack slots.
pub struct Exit<'r, 'a> {
    /// The function that left.
    pub function: FuncId,
    /// The frames to resume.
    pub deopt: Deopt,
    /// The function's callers.
    pub context: Context<'r, 'a>,
}

impl Exit<'_, '_> {
    /// Like [`Context::visit_roots`], and visits the frames to resume too.
    pub fn visit_roots(&mut self, mut visit: impl FnMut(&mut u64)) {
        self.deopt.visit_roots(&mut visit);
        self.context.visit_roots(visit);
    }
}
