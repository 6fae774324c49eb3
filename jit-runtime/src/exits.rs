//! What a client is given when compiled code takes an exit.

use crate::relink::Socket;
use crate::unit::Unit;
use crate::{Error, Func, Jit, Trap};
use davit_codegen_x64::Convention;
use davit_codegen_x64::tables::DecodedSnapshot;
use davit_frames::{ExitState, LiveValue, Owner, Taken, WorldId};
use davit_ir_core::{ExitId, Reason, RefId, Signature};
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering;

type Handler = dyn Fn(&Exit<'_>) -> Result<Vec<u64>, Trap> + Send + Sync;

/// Does the rest of a call that has taken an exit, and gives its results: one word each, and two for a `v128`.
///
/// It may allocate, collect, call compiled code, fail and panic, as a host function may.
#[derive(Clone)]
pub struct ExitHandler(Arc<Handler>);

impl ExitHandler {
    /// A handler that runs `handler`. That should hold no handle to the code it serves, nor to the engine,
    /// or they are never freed: an [`Exit`] has both.
    ///
    /// # Safety
    ///
    /// As for [`Jit::host_function`], with the exiting function's callers.
    pub unsafe fn new(handler: impl Fn(&Exit<'_>) -> Result<Vec<u64>, Trap> + Send + Sync + 'static) -> Self {
        Self(Arc::new(handler))
    }
}

impl fmt::Debug for ExitHandler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ExitHandler")
    }
}

/// An exit that has just been taken. It is an [`ExitState`], which has the frames.
pub struct Exit<'a> {
    taken: Taken<'a>,
    site: ExitSite,
    count: u64,
}

impl Exit<'_> {
    /// The engine that compiled the code.
    pub fn jit(&self) -> &Jit {
        &self.site.func.unit.jit
    }

    /// The place in the code, which can be kept after the handler returns.
    pub fn site(&self) -> &ExitSite {
        &self.site
    }

    /// How often this place has gone to the handler, this time included.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The function's parameter number `index` as it is now, if its convention pins it.
    pub fn pinned(&self, index: usize) -> Option<u64> {
        self.site.func.convention().pinned.get(index).map(|&reg| self.taken.pinned(reg))
    }
}

impl std::ops::Deref for Exit<'_> {
    type Target = ExitState;

    fn deref(&self) -> &ExitState {
        self.taken.state
    }
}

/// A guard, patch point or exit in installed code, which it keeps alive. A pass that copies a guard leaves
/// several with one id.
#[derive(Clone, Debug)]
pub struct ExitSite {
    pub(crate) func: Func,
    pub(crate) number: u32,
}

impl ExitSite {
    /// The function or continuation that it is in.
    pub fn func(&self) -> &Func {
        &self.func
    }

    /// The id that the builder gave it.
    pub fn id(&self) -> ExitId {
        self.snapshot().id
    }

    /// The reason that the client gave it.
    pub fn reason(&self) -> Reason {
        self.snapshot().reason
    }

    /// How often it has gone to the handler.
    pub fn count(&self) -> u64 {
        self.func.unit.mutable.with(|mutable| mutable.exits.get(&self.socket()).map_or(0, |exit| exit.count))
    }

    pub(crate) fn socket(&self) -> Socket {
        Socket::Exit(self.func.index, self.number)
    }

    pub(crate) fn snapshot(&self) -> DecodedSnapshot {
        self.func.info().frames.managed.as_ref().expect("the function has exits").exits.decode(self.number)
    }
}

impl Func {
    /// The exits that are left after optimization.
    pub fn exits(&self) -> impl ExactSizeIterator<Item = ExitSite> {
        let count = self.info().frames.managed.as_ref().map_or(0, |tables| tables.exits.len());
        (0..count).map(|number| ExitSite { func: self.clone(), number })
    }
}

impl Owner for Unit {
    fn world(&self) -> WorldId {
        self.jit.0.world.id()
    }

    fn signature(&self, index: usize) -> (&Signature, &Convention) {
        (&self.entries[index].signature, self.convention(index))
    }

    fn reference(&self, id: RefId) -> u64 {
        self.cell(id).load(Ordering::Relaxed)
    }

    fn headroom(&self) -> usize {
        self.jit.options().host_headroom
    }

    fn exit(self: Arc<Self>, taken: Taken<'_>) -> Result<Vec<u64>, Trap> {
        let site = ExitSite { func: Func { unit: self, index: taken.function }, number: taken.exit };
        let count = site.func.unit.mutable.with(|mutable| {
            let history = mutable.exits.entry(site.socket()).or_default();
            history.count += 1;
            history.count
        });
        let exit = Exit { taken, site, count };
        let func = &exit.site.func;
        match func.unit.bindings.handler.as_ref().or(exit.jit().options().on_exit.as_ref()) {
            Some(handler) => handler.0(&exit),
            None => {
                exit.owned().for_each(|value| func.unit.abandoned(value));
                Err(Trap::host(Error::NoHandler {
                    function: func.name().into(),
                    id: exit.id(),
                    reason: exit.reason(),
                }))
            }
        }
    }

    fn wants_abandoned(&self) -> bool {
        self.jit.options().on_abandoned.is_some()
    }

    fn abandoned(&self, value: LiveValue<'_>) {
        self.jit.options().on_abandoned.iter().for_each(|report| report(&self.jit, value));
    }
}
