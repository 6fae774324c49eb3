//! Sources for functions that are already built.

use davit_ir_core::{Declarations, FuncId, Function, text};
use davit_ir_ssa::{Builder, Source, SourceError};
use std::sync::Arc;

/// A [`Source`] over complete functions, such as the text parser gives.
#[derive(Clone, Debug)]
pub struct FunctionList(text::Module);

impl FunctionList {
    /// The module `decls`, whose local functions have the bodies `functions`, in any order. Each must
    /// share that very `Arc`, and is verified when it is compiled.
    pub fn new(decls: Arc<Declarations>, mut functions: Vec<Function>) -> Self {
        functions.sort_by_key(|func| func.id);
        Self(text::Module { decls, functions })
    }
}

impl Source for FunctionList {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.0.decls
    }

    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError> {
        builder.adopt(self.0.function(id).ok_or("it is declared, but has no body")?);
        Ok(())
    }

    fn size_hint(&self, id: FuncId) -> Option<usize> {
        self.0.function(id).map(|func| func.order.len())
    }
}

/// What the passes see of a function that is compiled by itself: declarations, but no other bodies.
pub(crate) struct Alone(pub Arc<Declarations>);

impl Source for Alone {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.0
    }

    fn build(&self, _: FuncId, _: &mut Builder) -> Result<(), SourceError> {
        Err("a function that is compiled by itself has no access to other bodies".into())
    }
}
