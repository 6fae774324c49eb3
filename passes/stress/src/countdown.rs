//! Chooses at which events a stress mode strikes.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts events as code runs, and fires at chosen ones. Clones are the same countdown, and it can be set
/// again without compiling anything. Threads that count at the same moment may count as one.
#[derive(Clone, Debug, Default)]
pub struct Countdown(Arc<[AtomicU64; 2]>);

impl Countdown {
    /// Where the number of events up to the next firing is, or 0 for never.
    pub(crate) const LEFT: i32 = 0;
    /// Where the number to start again from is.
    pub(crate) const PERIOD: i32 = 8;

    /// Fires at event number `n`, counting from 1, and never again.
    pub fn once(n: u64) -> Self {
        let countdown = Self::default();
        countdown.set(n, 0);
        countdown
    }

    /// Fires at every `n`th event.
    pub fn every(n: u64) -> Self {
        let countdown = Self::default();
        countdown.set(n, n);
        countdown
    }

    /// From now on, fires at event number `first` and then at every `period`th. Either may be 0, for never.
    pub fn set(&self, first: u64, period: u64) {
        self.0[0].store(first, Relaxed);
        self.0[1].store(period, Relaxed);
    }

    /// Whether it is still to fire.
    pub fn is_pending(&self) -> bool {
        self.0[0].load(Relaxed) != 0
    }

    /// Counts an event, and tells whether it fires.
    pub fn tick(&self) -> bool {
        let left = self.0[0].load(Relaxed);
        self.0[0].store(if left == 1 { self.0[1].load(Relaxed) } else { left.saturating_sub(1) }, Relaxed);
        left == 1
    }

    pub(crate) fn address(&self) -> u64 {
        self.0.as_ptr() as u64
    }
}
