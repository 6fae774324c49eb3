//! Seeded generators, each with an independent judge.
//!
//! A [`Target`] turns [`Choices`] into a [`Case`]. [`Target::run`] has a [`Worker`] judge the case of
//! each seed, and shrinks the first that fails to a file, from which the target can read it again.
//! Generating a case must not compile or run it, because that step also happens outside the worker.

mod accepts;
mod builder;
mod choices;
mod conventions;
mod csmith;
mod encoder;
mod file;
mod graph;
mod managed;
mod regalloc;
mod settings;
mod shrink;
mod ssa;
mod text;
mod wasm;
mod worker;

pub use choices::{Choices, Input, Part};
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, mem};
pub use worker::{Fault, Origin, Worker, serve};

/// Every target.
pub const TARGETS: &[Target] = &[
    Target::new("ssa", "generated SSA against the reference interpreter", ssa::generate, ssa::read),
    Target::new(
        "managed",
        "exits, collection and generators, under stress, against the reference interpreter",
        managed::generate,
        managed::read,
    ),
    Target::new("wasm", "wasm-smith's modules against wasmi", wasm::generate, wasm::read),
    Target::new(
        "regalloc",
        "generated LIR against the allocation checker",
        regalloc::generate,
        regalloc::read,
    ),
    Target::new("encoder", "every instruction form against iced-x86", encoder::generate, encoder::read)
        .counting("instructions"),
    Target::new(
        "fold",
        "folding rules, on every byte and on the edges of wider types",
        ssa::fold::generate,
        ssa::fold::read,
    ),
    Target::new("text", "damaged source files, which must compile or be refused", text::generate, text::read)
        .counting("files"),
    Target::new("builder", "misuse of the builder, which must never panic", builder::generate, builder::read),
    Target {
        needs_tools: true,
        ..Target::new(
            "csmith",
            "Csmith's programs as Wasm against their native checksums",
            csmith::generate,
            csmith::read,
        )
        .counting("programs")
    },
];

/// How long one case may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same while shrinking, where a wrong guess costs only a larger report.
const SHRINK_PATIENCE: Duration = Duration::from_secs(2);
/// How long shrinking may take in all.
const SHRINK_TIME: Duration = Duration::from_secs(30);

/// A generated test, which prints as a file that a person can work from and its target can [read](Target::read).
pub trait Case: Display {
    /// Runs the code under test, and says how it went wrong.
    fn judge(&self) -> anyhow::Result<()>;

    /// How many of its target's [units](Target::unit) it has, once it has been judged.
    fn size(&self) -> usize {
        1
    }
}

type Reader = fn(&str) -> anyhow::Result<Box<dyn Case>>;

/// A generator of cases.
#[derive(Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// What it compares with what.
    pub summary: &'static str,
    /// Makes a case.
    pub generate: fn(&Choices) -> Box<dyn Case>,
    /// Reads the file that a case prints as.
    pub read: Reader,
    /// What it counts, in the plural.
    pub unit: &'static str,
    /// Whether it runs other programs, and so only when it is named.
    pub needs_tools: bool,
}

/// What has passed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    /// The seeds.
    pub cases: u64,
    /// The sum of their cases' sizes.
    pub units: u64,
}

/// Why [`Target::run`] stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A case failed.
    #[error("{0}")]
    Failed(Failure),
    /// The worker could not be started or reached.
    #[error("cannot use the worker process")]
    Worker(#[from] io::Error),
}

/// A failing case, as small as it could be made.
#[derive(Debug)]
pub struct Failure {
    /// The name of its target.
    pub target: &'static str,
    /// The seed from which it was shrunk.
    pub seed: u64,
    /// Its file.
    pub case: String,
    /// Whether it also fails once it has been read from that file, which numbers its values afresh.
    pub file_fails: bool,
    /// What goes wrong in it.
    pub fault: Fault,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, seed, case, fault, .. } = self;
        writeln!(f, "`{target}` fails on seed {seed}. The smallest case found:\n\n{case}\n{fault}\n")?;
        write!(f, "To repeat it: cargo xtask fuzz {target} --seed {seed} --seconds 0")
    }
}

impl Target {
    const fn new(
        name: &'static str,
        summary: &'static str,
        generate: fn(&Choices) -> Box<dyn Case>,
        read: Reader,
    ) -> Self {
        Self { name, summary, generate, read, unit: "functions", needs_tools: false }
    }

    const fn counting(self, unit: &'static str) -> Self {
        Self { unit, ..self }
    }

    /// The target called `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// The folder of the files that `cargo test` has this target judge.
    pub fn folder(&self) -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz-cases").join(self.name)
    }

    /// Has `worker` judge the case that `file` holds.
    pub fn replay(&self, worker: &mut Worker, file: String) -> anyhow::Result<()> {
        Ok(worker.judge(self, &Origin::File(file), PATIENCE)?.map(drop)?)
    }

    /// Has `workers` share the seeds that count up from `first`, until one fails or what has passed is `enough`.
    /// Of several that fail, the lowest is shrunk.
    pub fn run(
        &self,
        workers: &mut [Worker],
        first: u64,
        enough: impl Fn(Tally) -> bool + Sync,
    ) -> Result<Tally, Error> {
        // The number of seeds taken, what has passed, and the faults by the number of their seeds.
        let shared = Mutex::new((0, Tally::default(), BTreeMap::new()));
        let lock = || shared.lock().expect("nothing panics under the lock");
        let take = || {
            let (taken, tally, faults) = &mut *lock();
            (faults.is_empty() && !enough(*tally)).then(|| mem::replace(taken, *taken + 1))
        };
        let work = |worker: &mut Worker| -> io::Result<()> {
            while let Some(number) = take() {
                let origin = Origin::Choices(Input::Seed(first.wrapping_add(number)));
                let verdict = worker.judge(self, &origin, PATIENCE)?;
                let (_, tally, faults) = &mut *lock();
                match verdict {
                    Ok(size) => *tally = Tally { cases: tally.cases + 1, units: tally.units + size },
                    Err(fault) => _ = faults.insert(number, fault),
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let threads: Vec<_> = workers.iter_mut().map(|worker| scope.spawn(|| work(worker))).collect();
            threads.into_iter().try_for_each(|thread| thread.join().expect("only the children run cases"))
        })?;
        let (_, tally, faults) = &mut *lock();
        match faults.pop_first() {
            Some((number, fault)) => {
                Err(Error::Failed(self.shrink(&mut workers[0], first.wrapping_add(number), fault)))
            }
            None => Ok(*tally),
        }
    }

    fn shrink(&self, worker: &mut Worker, seed: u64, mut fault: Fault) -> Failure {
        let generate = |input| {
            let choices = Choices::new(input);
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| (self.generate)(&choices).to_string()))
                .map_or_else(
                    |_| (choices.record(), "(the generator panics)".into()),
                    |text| (choices.record(), text),
                )
        };
        let (mut record, start) = (generate(Input::Seed(seed)).0, Instant::now());
        shrink::shrink(&mut record, |record| {
            if start.elapsed() > SHRINK_TIME {
                return None;
            }
            let origin = Origin::Choices(Input::Record(record.to_vec()));
            let found = worker.judge(self, &origin, SHRINK_PATIENCE).ok()?;
            let alike = found.err().filter(|found| mem::discriminant(found) == mem::discriminant(&fault));
            Some(alike.map(|found| fault = found).is_some())
        });
        let case = generate(Input::Record(record)).1;
        // A case that could not be generated prints only a remark, which would fail for ever.
        let file_fails = (self.read)(&case).is_ok()
            && worker
                .judge(self, &Origin::File(case.clone()), SHRINK_PATIENCE)
                .is_ok_and(|verdict| verdict.is_err());
        Failure { target: self.name, seed, case, file_fails, fault }
    }
}
