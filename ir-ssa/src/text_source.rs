//! A module of complete functions, such as the text parser gives, as their [`Source`].

use crate::{Builder, Source, SourceError};
use davit_ir_core::text::Module;
use davit_ir_core::{Declarations, FuncId};
use std::sync::Arc;

impl Source for Module {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.decls
    }

    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError> {
        builder.adopt(self.function(id).ok_or("it is declared, but has no body")?);
        Ok(())
    }

    fn size_hint(&self, id: FuncId) -> Option<usize> {
        Some(self.function(id)?.order.len())
    }
}
