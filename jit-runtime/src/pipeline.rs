//! The table of passes: those over SSA between building and lowering, and then those over machine IR.

use crate::{Error, OptLevel};
use davit_ir_core::IrError;
use davit_ir_lir as lir;
use davit_ir_ssa::{Body, Pass, Source};
use passes::*;
use std::ops::Range;
use std::sync::Arc;

/// Davit's own passes, for a pipeline of one's own.
pub mod passes {
    pub use davit_pass_branches::{IfConvert, Merge, Thread};
    pub use davit_pass_dataflow::{Propagate, Sweep};
    pub use davit_pass_inline::Inline;
    pub use davit_pass_loops::{Hoist, Induction, Rotate, Unroll};
    pub use davit_pass_machine::{CommonSubexpressions, DeadCode};
    pub use davit_pass_refcount::BatchReleases;
    pub use davit_pass_simplify::Simplify;
}

const FULL: &[OptLevel] = &[OptLevel::Full];

/// A pass of either kind.
pub enum AnyPass {
    /// One that runs after `build` and before `lower`.
    Ssa(Box<dyn Pass>),
    /// One that runs after `lower` and before `allocate`.
    Lir(Box<dyn lir::Pass>),
}

/// Every [`Pass`] and every [`lir::Pass`]. `Ir` only keeps the two apart, and is inferred.
pub trait IntoPass<Ir> {
    /// The pass, without its type.
    fn into_pass(self) -> AnyPass;
}

impl<P: Pass + 'static> IntoPass<Body> for P {
    fn into_pass(self) -> AnyPass {
        AnyPass::Ssa(Box::new(self))
    }
}

impl<P: lir::Pass + 'static> IntoPass<lir::Function> for P {
    fn into_pass(self) -> AnyPass {
        AnyPass::Lir(Box::new(self))
    }
}

/// The passes in the order in which they run, each with the levels at which it does.
///
/// A row holds a factory, since every compiling thread has its own instance of each pass.
#[derive(Clone)]
pub struct Pipeline {
    /// Those over SSA come first.
    rows: Vec<Row>,
}

#[derive(Clone)]
struct Row {
    name: &'static str,
    levels: &'static [OptLevel],
    make: Arc<dyn Fn() -> AnyPass + Send + Sync>,
    is_lir: bool,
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
    /// Every pass over SSA that needs no configuration, on every source, for a client that can spare the time.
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

    /// Those of Davit's passes that have `names`, in that order, at every level and for every source. Any that
    /// needs no configuration can be named, any number of times.
    pub fn named<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, Error> {
        let (mut known, mut pipeline) = (Self::thorough().rows, Self::empty());
        known.extend([Row::new(FULL, || CommonSubexpressions), Row::new(FULL, || DeadCode)]);
        for name in names {
            let row = known.iter().find(|row| row.name == name);
            let row = row.ok_or_else(|| unknown(name, known.iter().map(|row| row.name).collect()))?;
            if !row.is_lir && pipeline.rows.last().is_some_and(|last| last.is_lir) {
                return Err(row.misplaced());
            }
            pipeline.rows.push(Row { levels: OptLevel::ALL, ..row.clone() });
        }
        Ok(pipeline)
    }

    /// No passes.
    pub fn empty() -> Self {
        Self { rows: Vec::new() }
    }

    /// Adds a pass that runs last of its kind, at `levels`.
    pub fn push<P: IntoPass<Ir>, Ir>(
        &mut self,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) {
        let row = Row { is_clients: true, ..Row::new(levels, make) };
        self.rows.insert(if row.is_lir { self.rows.len() } else { self.first_lir() }, row);
    }

    /// Adds a pass that runs at `levels`, just before the first pass or stage called `place`.
    pub fn insert_before<P: IntoPass<Ir>, Ir>(
        &mut self,
        place: &str,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.insert(self.extent(place)?.start, Row::new(levels, make))
    }

    /// Adds a pass that runs at `levels`, just after the last pass or stage called `place`.
    pub fn insert_after<P: IntoPass<Ir>, Ir>(
        &mut self,
        place: &str,
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Result<(), Error> {
        self.insert(self.extent(place)?.end, Row::new(levels, make))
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

    /// The same, apart: those over SSA, and those over machine IR.
    pub fn names_by_kind(&self, level: OptLevel) -> [Vec<&'static str>; 2] {
        [false, true].map(|is_lir| {
            self.rows_at(level).filter(|row| row.is_lir == is_lir).map(|row| row.name).collect()
        })
    }

    /// New instances of the passes that run at `level`, in order.
    pub fn instantiate(&self, level: OptLevel) -> Vec<AnyPass> {
        self.rows_at(level).map(|row| (row.make)()).collect()
    }

    fn first_lir(&self) -> usize {
        self.rows.partition_point(|row| !row.is_lir)
    }

    /// From the first to the last of the places called `place`. The places are the rows among the stages.
    fn extent(&self, place: &str) -> Result<Range<usize>, Error> {
        let names: Vec<_> = self.rows.iter().map(|row| row.name).collect();
        let (ssa, lir) = names.split_at(self.first_lir());
        let places = [&["build"], ssa, &["lower"], lir, &["allocate"]].concat();
        let is_it = |&name: &&str| name == place;
        let ends = places.iter().position(is_it).zip(places.iter().rposition(is_it));
        ends.map(|(first, last)| first..last + 1).ok_or_else(|| unknown(place, places))
    }

    /// Puts `row` at `index` of the places.
    fn insert(&mut self, index: usize, row: Row) -> Result<(), Error> {
        let (stages_before, allowed) =
            if row.is_lir { (2, self.first_lir()..=self.rows.len()) } else { (1, 0..=self.first_lir()) };
        let index = index.checked_sub(stages_before).filter(|index| allowed.contains(index));
        self.rows.insert(index.ok_or_else(|| row.misplaced())?, Row { is_clients: true, ..row });
        Ok(())
    }

    fn rows_at(&self, level: OptLevel) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(move |row| row.levels.contains(&level))
    }
}

impl Row {
    fn new<P: IntoPass<Ir>, Ir>(
        levels: &'static [OptLevel],
        make: impl Fn() -> P + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move || make().into_pass());
        let (name, is_lir) = match make() {
            AnyPass::Ssa(pass) => (pass.name(), false),
            AnyPass::Lir(pass) => (pass.name(), true),
        };
        Self { name, levels, make, is_lir, is_clients: false }
    }

    fn misplaced(&self) -> Error {
        let (after, before) = if self.is_lir { ("lower", "allocate") } else { ("build", "lower") };
        Error::MisplacedPass { pass: self.name, after, before }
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
