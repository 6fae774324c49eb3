//! The time that an engine has spent in each stage.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// A stage that is timed and traced.
#[derive(Clone, Copy)]
pub(crate) enum Step {
    Build,
    /// The pass over SSA at this index among those that run.
    Pass(usize),
    Lower,
    /// Likewise, over machine IR.
    LirPass(usize),
    Allocate,
    Emit,
    Link,
}

/// The names of an engine's stages, in order.
pub(crate) struct Steps {
    names: Vec<&'static str>,
    lower: usize,
}

impl Steps {
    pub fn new([ssa, lir]: [Vec<&'static str>; 2]) -> Self {
        let names = [&["build"], &ssa[..], &["lower"], &lir, &["allocate", "emit", "link"]].concat();
        Self { names, lower: 1 + ssa.len() }
    }

    #[inline]
    pub fn index(&self, step: Step) -> usize {
        match step {
            Step::Build => 0,
            Step::Pass(index) => 1 + index,
            Step::Lower => self.lower,
            Step::LirPass(index) => self.lower + 1 + index,
            Step::Allocate => self.names.len() - 3,
            Step::Emit => self.names.len() - 2,
            Step::Link => self.names.len() - 1,
        }
    }

    pub fn name(&self, step: Step) -> &'static str {
        self.names[self.index(step)]
    }
}

/// Nanoseconds by stage, which every thread adds to.
pub(crate) struct Times(Vec<(&'static str, AtomicU64)>);

impl Times {
    pub fn new(steps: &Steps) -> Self {
        Self(steps.names.iter().map(|&name| (name, AtomicU64::new(0))).collect())
    }

    /// Adds the time since `start` to the stage at `index`.
    pub fn add(&self, index: usize, start: Instant) {
        self.0[index].1.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }

    /// The totals. A pass that runs more than once has one, in the place of its first run.
    pub fn read(&self) -> Vec<(&'static str, Duration)> {
        let mut totals: Vec<(&'static str, Duration)> = Vec::new();
        for (name, nanos) in &self.0 {
            let time = Duration::from_nanos(nanos.load(Ordering::Relaxed));
            match totals.iter_mut().find(|total| total.0 == *name) {
                Some(total) => total.1 += time,
                None => totals.push((name, time)),
            }
        }
        totals
    }
}
