//! What this crate asks of whoever installed some code.

use crate::activation::Activation;
use crate::registry::Registry;
use crate::{LiveValue, Taken, Trap, WorldId};
use davit_codegen_x64::Convention;
use davit_ir_core::{RefId, Signature};
use std::any::Any;
use std::sync::Arc;

/// Keeps the functions of one [`Registration`](crate::Registration) alive, and knows what their exits mean.
///
/// Only [`Owner::exit`] and [`Owner::abandoned`] may take a lock or panic.
pub trait Owner: Any + Send + Sync {
    /// The world that their references belong to.
    fn world(&self) -> WorldId;

    /// The signature of the function at `index`, and its convention.
    fn signature(&self, index: usize) -> (&Signature, &Convention);

    /// What the embedded reference `id` is at this moment.
    fn reference(&self, id: RefId) -> u64;

    /// The bytes of stack that [`Owner::exit`] needs.
    fn headroom(&self) -> usize;

    /// Does the rest of a call that has taken an exit, and gives its results.
    fn exit(self: Arc<Self>, taken: Taken<'_>) -> Result<Vec<u64>, Trap>;

    /// Whether [`Owner::abandoned`] is to be called.
    fn wants_abandoned(&self) -> bool;

    /// Takes a value that an abandoned frame of this world owned.
    fn abandoned(&self, value: LiveValue<'_>);
}

/// The owner of the code that called the host function which is running on this thread.
pub fn calling_owner() -> Option<Arc<dyn Owner>> {
    Activation::with_innermost(|activation| {
        let record = activation?.record()?;
        Registry::read(|registry| {
            // SAFETY: the gate's call is in progress, and its caller, the stub, is a frame of this thread.
            let caller = unsafe {
                let stub = record.caller().frame(registry)?;
                crate::walk::Cursor::returning_from(stub.top, stub.place.function.frames.popped)
            };
            caller.frame(registry)?.place.owner()
        })
    })
}
