//! The table of passes that run between building and lowering.

use crate::{Error, OptLevel};
use davit_ir_core::IrError;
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
    is_clients: bool,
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
        self.rows.push(Row { is_clients: true, ..Row::new(levels, make) });
    }

    /// Adds a pass that runs at `levels`, just before the first pass or stage called `place`.
    pub fn insert_before<P: Pass + 'static>(
        &mut self,
        place: &str,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let places = self.places();
        let index = places.iter().position(|&name| name == place);
        self.insert(index.ok_or_else(|| unknown(place, places))?, Row::new(levels, make))
    }

    /// Adds a pass that runs at `levels`, just after the last pass or stage called `place`.
    pub fn insert_after<P: Pass + 'static>(
        &mut self,
        place: &str,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Error> {
        let places = self.places();
        let index = places.iter().rposition(|&name| name == place);
        self.insert(index.ok_or_else(|| unknown(place, places))? + 1, Row::new(levels, make))
    }

    /// A pipeline of those of these passes that have `names`, in that order and at every level.
    pub fn select<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let find = |name| match self.rows.iter().find(|row| row.name == name) {
            Some(row) => Ok(Row { levels: OptLevel::ALL, ..row.clone() }),
            None => Err(unknown(name, self.rows.iter().map(|row| row.name).collect())),
        };
        Ok(Self { rows: names.into_iter().map(find).collect::<Result<_, _>>()? })
    }

    /// Whether any pass was added by the client. Such a pass can remove any check, so a front end with a safe
    /// API must not accept one from safe code.
    pub fn has_client_passes(&self) -> bool {
        self.rows.iter().any(|row| row.is_clients)
    }

    /// The names of the passes that run at `level`, in order.
    pub fn names(&self, level: OptLevel) -> impl Iterator<Item = &'static str> {
        self.rows_at(level).map(|row| row.name)
    }

    /// New instances of the passes that run at `level`, in order.
    pub fn instantiate(&self, level: OptLevel) -> Vec<Box<dyn Pass>> {
        self.rows_at(level).map(|row| (row.make)()).collect()
    }

    /// The names of all the rows, among those of the stages.
    fn places(&self) -> Vec<&'static str> {
        ["build"]
            .into_iter()
            .chain(self.rows.iter().map(|row| row.name))
            .chain(["lower", "allocate"])
            .collect()
    }

    /// Puts `row` at `index` of the places.
    fn insert(&mut self, index: usize, row: Row) -> Result<(), Error> {
        if !(1..=self.rows.len() + 1).contains(&index) {
            return Err(Error::MisplacedPass { pass: row.name, after: "build", before: "lower" });
        }
        self.rows.insert(index - 1, Row { is_clients: true, ..row });
        Ok(())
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
        Self { name: make().name(), levels, make: Arc::new(move || Box::new(make())), is_clients: false }
    }
}

fn unknown(name: &str, mut known: Vec<&'static str>) -> Error {
    known.sort_unstable();
    known.dedup();
    Error::UnknownPass(name.into(), known)
}

/// A pass has broken a rule of the IR. The listings name values and blocks as the error does.
#[derive(Debug, thiserror::Error)]
#[error("after the pass `{pass}`, {error}\n\n; before `{pass}`\n{before}\n; after `{pass}`\n{after}")]
pub struct BrokenPass {
    /// The pass's name.
    pub pass: &'static str,
    /// The broken rule.
    pub error: IrError,
    /// The function that the pass was given.
    pub before: String,
    /// What it made of that.
    pub after: String,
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
