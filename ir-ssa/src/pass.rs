//! What an optimization implements, and where a module's functions come from.

use crate::{Body, Builder};
use davit_ir_core::{Declarations, FuncId};
use std::sync::Arc;

/// A client's own reason for not building a function.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Builds any function of a module on demand, on whichever thread asks, perhaps more than once.
pub trait Source: Sync {
    /// The module's functions, signatures and data.
    fn declarations(&self) -> &Arc<Declarations>;

    /// Builds the local function `id`. The builder is in its entry block, and the caller finishes it.
    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError>;

    /// Whether the functions come from a compiler that has already removed what is redundant in them.
    /// Passes that would only do that again then stand aside.
    fn is_optimized(&self) -> bool {
        false
    }

    /// Roughly how many instructions `id` has, if that is known without building it.
    fn size_hint(&self, id: FuncId) -> Option<usize> {
        let _ = id;
        None
    }
}

/// An optimization. Each compiling thread has its own instance, so a pass can keep buffers.
pub trait Pass: Send {
    /// The name in timings, dumps and errors.
    fn name(&self) -> &'static str;

    /// Improves `body`, a function of `source`. The caller commits any edits that are still queued.
    fn run(&mut self, body: &mut Body, source: &dyn Source);
}
