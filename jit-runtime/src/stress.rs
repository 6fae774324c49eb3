//! The stress modes, with which a client tests the paths that its programs rarely take.

use crate::unit::Unit;
use crate::{Func, Jit, Trap};
use davit_ir_ssa::Body;
use davit_pass_stress::{Countdown, FailGuards, HookCalls};
use std::any::Any;
use std::sync::Arc;

/// Collects the client's heap.
pub type Collect = Arc<dyn Fn(&Jit) + Send + Sync>;

/// The stress modes of an engine. A program must do the same under each as without. By default all are off.
#[derive(Clone, Default)]
pub struct Stress {
    /// Counts the guards that pass, and makes one fail each time that it fires.
    pub fail_guards: Option<Countdown>,
    /// Counts the calls that code with patch points makes, and invalidates the caller each time that it fires.
    pub invalidate: Option<Countdown>,
    /// Is called at every safepoint of compiled code, whether or not its condition holds, and at the start
    /// of every managed host function.
    pub collect: Option<Collect>,
}

impl Stress {
    /// The calls that need the hook.
    pub(crate) fn hooked(&self) -> u32 {
        (u32::from(self.collect.is_some()) * HookCalls::SAFEPOINT)
            | (u32::from(self.invalidate.is_some()) * HookCalls::PATCHABLE)
    }

    /// Adds the modes to `body`. `hook` is the address of a function that runs [`Stress::hook`].
    pub(crate) fn apply(&self, body: &mut Body, hooks: &mut HookCalls, hook: Option<usize>) {
        if let Some(countdown) = &self.fail_guards {
            FailGuards(countdown.clone()).apply(body);
            body.commit();
        }
        if let Some(address) = hook {
            hooks.apply(body, address, self.hooked());
            body.commit();
        }
    }

    pub(crate) fn hook(&self, jit: &Jit, bits: u32) -> Result<(), Trap> {
        if bits & HookCalls::PATCHABLE != 0 && self.invalidate.as_ref().is_some_and(Countdown::tick) {
            let caller = davit_frames::calling_owner()
                .and_then(|owner| (owner as Arc<dyn Any + Send + Sync>).downcast::<Unit>().ok());
            Func { unit: caller.expect("only installed code calls the hook"), index: 0 }
                .invalidate()
                .map_err(Trap::host)?;
        }
        self.collect.iter().filter(|_| bits & HookCalls::SAFEPOINT != 0).for_each(|collect| collect(jit));
        Ok(())
    }
}
