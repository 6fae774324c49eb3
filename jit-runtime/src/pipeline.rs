//! The table of passes that run between building and lowering.

use crate::{Error, OptLevel};
use davit_ir_ssa::{Body, Pass, Source};
use passes::*;
use std::sync::Arc;

/// Davit's own passes, for a pipeline of one's own.
pub mod passes {
    pub use davit_pass_branches::{IfConvert, Merge, Thread};
    pub use davit_pass_dataflow::{Propagate, Sweep};
    pub use davit_pass_inline::Inline;
    pub use davit_pass_loops::{Hoist, Induction, Rotate, Unroll};
    pub use davit_pass_refcount::BatchReleases;
    pub use davit_pass_simplify::Simplify;
}

const FULL: &[OptLevel] = &[OptLevel::Full];

/// The passes in the order in which they run, each with the levels at which it does.
///
/// A row holds a factory, since every compiling thread has its own instance of each pass.
#[derive(Clone)]
pub struct Pipeline {
    rows: Vec<Row>,
}

#[derive(Clone)]
struct Row {
    name: &'static str,
    levels: &'static [OptLevel],
    make: Arc<dyn Fn() -> Box<dyn Pass> + Send + Sync>,
}

impl Default for Pipeline {
    /// The passes that are worth their time. They stand aside for a source that
    /// [is optimized](Source::is_optimized) already.
    fn default() -> Self {
        let rows = vec![
            Row::new(FULL, Cleanup::<Thread>::default),
            Row::new(FULL, Cleanup::<Rotate>::default),
            Row::new(FULL, Cleanup::<Simplify>::default),
            Row::new(FULL, Cleanup::<Hoist>::default),
        ];
        Self { rows }
    }
}

impl Pipeline {
    /// Every pass that needs no configuration, on every source, for a client that can spare the time.
    pub fn thorough() -> Self {
        let rows = vec![
            Row::new(FULL, Inline::default),
            Row::new(FULL, Propagate::default),
            Row::new(FULL, Simplify::default),
            Row::new(FULL, Thread::default),
            Row::new(FULL, IfConvert::default),
            Row::new(FULL, Rotate::default),
            Row::new(FULL, Merge::default),
            Row::new(FULL, Hoist::default),
            Row::new(FULL, Simplify::default),
            Row::new(FULL, Sweep::default),
            Row::new(FULL, Induction::default),
            Row::new(FULL, Unroll::default),
        ];
        Self { rows }
    }

    /// No passes.
    pub fn empty() -> Self {
        Self { rows: Vec::new() }
    }

    /// Adds a pass that runs last, at `levels`.
    pub fn push<P: Pass + 'static>(
        &mut self,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) {
        self.rows.push(Row::new(levels, make));
    }

    /// Adds a pass that runs just before the first one called `name`, at `levels`.
    pub fn insert_before<P: Pass + 'static>(
        &mut self,
        name: &str,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let index = self.rows.iter().position(|row| row.name == name);
        self.rows.insert(index.ok_or_else(|| Error::UnknownPass(name.into()))?, Row::new(levels, make));
        Ok(())
    }

    /// The names of the passes that run at `level`, in order.
    pub fn names(&self, level: OptLevel) -> impl Iterator<Item = &'static str> {
        self.rows_at(level).map(|row| row.name)
    }

    /// New instances of the passes that run at `level`, in order.
    pub fn instantiate(&self, level: OptLevel) -> Vec<Box<dyn Pass>> {
        self.rows_at(level).map(|row| (row.make)()).collect()
    }

    fn rows_at(&self, level: OptLevel) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.levels.contains(&level))
    }
}

impl Row {
    fn new<P: Pass + 'static>(
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        Self { name: make().name(), levels, make: Arc::new(move || Box::new(make())) }
    }
}

/// A pass that finds next to nothing in the output of an optimizing compiler, and so skips it.
#[derive(Default)]
struct Cleanup<P>(P);

impl<P: Pass> Pass for Cleanup<P> {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn run(&mut self, body: &mut Body, source: &dyn Source) {
        if !source.is_optimized() {
            self.0.run(body, source);
        }
    }
}

/// Runs the manual's example.
#[cfg(doctest)]
#[doc = include_str!("../../docs/passes.md")]
struct Manual;
