//! Compiles on the engine's threads while the client goes on.

use crate::{Jit, Threads};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, sync_channel};

/// The result of work in the background. If this is dropped, the work is still done.
#[derive(Debug)]
pub struct Pending<T>(Receiver<std::thread::Result<T>>);

impl<T> Pending<T> {
    /// The result, the first time that this is called after the work has ended. A panic in it goes on from here.
    pub fn poll(&mut self) -> Option<T> {
        self.0.try_recv().ok().map(|outcome| outcome.unwrap_or_else(|payload| resume_unwind(payload)))
    }

    /// Waits for the result. A panic in the work goes on from here.
    ///
    /// # Panics
    ///
    /// If [`Pending::poll`] has given it.
    pub fn wait(self) -> T {
        self.0.recv().expect("the result has been taken").unwrap_or_else(|payload| resume_unwind(payload))
    }
}

impl Jit {
    /// Runs `work`, which may build, compile, attach and replace code, on one of the engine's
    /// [threads](crate::Options::threads). An engine without any runs it before this returns.
    pub fn spawn<T: Send + 'static>(&self, work: impl FnOnce(&Jit) -> T + Send + 'static) -> Pending<T> {
        let (jit, (sender, receiver)) = (self.clone(), sync_channel(1));
        let job = move || drop(sender.send(catch_unwind(AssertUnwindSafe(|| work(&jit)))));
        match &self.options().threads {
            Threads::Count(_) => job(),
            Threads::Current => rayon::spawn(job),
            Threads::Pool(pool) => pool.spawn(job),
        }
        Pending(receiver)
    }
}
