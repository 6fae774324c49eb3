//! What an optimization of the machine IR implements.

use crate::Editor;

/// An optimization that runs before allocation. Each compiling thread has its own instance.
pub trait Pass: Send {
    /// The name in timings, dumps and errors.
    fn name(&self) -> &'static str;

    /// Improves the function. The caller commits any edits that are still queued.
    fn run(&mut self, editor: &mut Editor<'_>);
}
