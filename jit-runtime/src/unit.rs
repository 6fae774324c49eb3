//! Functions that were linked together, and all that their code points at.

use crate::link::{Bindings, Image};
use crate::relink::Mutable;
use crate::replaceable::Switch;
use crate::{Func, Jit};
use davit_codegen_x64::Convention;
use davit_heap::ForkLock;
use davit_ir_core::{Declarations, RefId, RootCell, Signature};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub(crate) struct Unit {
    pub image: Image,
    /// One for each function of the image.
    pub entries: Box<[Entry]>,
    pub bindings: Bindings,
    /// The owner of the constant data and the embedded references, if there are any.
    pub decls: Option<Arc<Declarations>>,
    pub mutable: ForkLock<Mutable>,
    pub jit: Jit,
}

/// How a function is called from Rust.
pub(crate) struct Entry {
    pub signature: Signature,
    /// The address of the runtime's trampoline for the signature, or 0 until it is first needed.
    pub trampoline: AtomicUsize,
}

/// What a unit is for.
#[derive(Default)]
pub(crate) enum Role {
    #[default]
    Ordinary,
    /// It stands for a function that can be replaced.
    Switchboard(Box<Switch>),
    /// It only computes the arguments of the continuation that is attached to its one exit.
    Glue,
}

impl Unit {
    pub fn convention(&self, index: usize) -> &Convention {
        let conv = self.entries[index].signature.conv;
        self.jit.0.stubs.target().convention(conv).expect("code was generated in it")
    }

    /// The cell of an embedded reference.
    pub fn cell(&self, id: RefId) -> &RootCell {
        &self.decls.as_ref().expect("the code has references").references[id].cell
    }

    /// Gives up all the code that this keeps alive.
    fn take_callees(&mut self, callees: &mut Vec<Func>) {
        callees.append(&mut self.bindings.funcs);
        self.take_linked(callees);
    }
}

impl Drop for Unit {
    /// Frees a chain of imports or continuations in a loop, since the client decides how long it is.
    fn drop(&mut self) {
        let mut pending = Vec::new();
        self.take_callees(&mut pending);
        while let Some(func) = pending.pop() {
            if let Some(mut unit) = Arc::into_inner(func.unit) {
                unit.take_callees(&mut pending);
            }
        }
    }
}
