//! The table of passes that run between building and lowering.

use crate::{Error, OptLevel};
use davit_ir_ssa::Pass;
use davit_pass_branches::{IfConvert, Merge, Thread};
use davit_pass_dataflow::{Propagate, Sweep};
use davit_pass_inline::Inline;
use davit_pass_loops::{Hoist, IfGuarded, Induction, Rotate, Unroll};
use davit_pass_simplify::Simplify;
use std::sync::Arc;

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
    /// Davit's own passes.
    fn default() -> Self {
        let rows = vec![
            Row::new(FULL, IfGuarded::<Rotate>::default),
            Row::new(FULL, Simplify::default),
            Row::new(FULL, IfGuarded::<Hoist>::default),
        ];
        Self { rows }
    }
}

impl Pipeline {
    /// Every pass that needs no configuration, for front ends that do not optimize and can spare the time.
    pub fn thorough() -> Self {
        let rows = vec![
            Row::new(FULL, Inline::default),
            Row::new(FULL, Propagate::default),
            Row::new(FULL, Simplify::default),
            Row::new(FULL, Thread::default),
            Row::new(FULL, IfConvert::default),
            Row::new(FULL, Merge::default),
            Row::new(FULL, Rotate::default),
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
