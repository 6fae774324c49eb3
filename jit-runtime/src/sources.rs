//! Sources for functions that are already built.

use davit_ir_core::{Declarations, FuncId, text};
use davit_ir_ssa::{Builder, Source, SourceError};
use std::sync::Arc;

/// A [`Source`] over complete functions, such as the text parser gives. Each is verified when it is compiled.
pub type FunctionList = text::Module;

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
