//! Seeded generators, each with an independent judge.
//!
//! A [`Target`] turns [`Choices`] into a [`Case`]. [`Target::run`] has a [`Worker`] judge the case of
//! each seed, and shrinks the first that fails. Generating a case must not compile or run it,
//! because that step also happens outside the worker.

mod choices;
mod conventions;
mod encoder;
mod graph;
mod managed;
mod regalloc;
mod settings;
mod shrink;
mod ssa;
mod wasm;
mod worker;

pub use choices::{Choices, Input, Part};
use std::fmt::{self, Display};
use std::time::{Duration, Instant};
use std::{io, mem};
pub use worker::{Fault, Worker, serve};

/// Every target.
pub const TARGETS: &[Target] = &[
    Target {
        name: "ssa",
        summary: "generated SSA against the reference interpreter",
        generate: ssa::generate,
    },
    Target {
        name: "managed",
        summary: "exits, collection and generators, under stress, against the reference interpreter",
        generate: managed::generate,
    },
    Target { name: "wasm", summary: "wasm-smith's modules against wasmi", generate: wasm::generate },
    Target {
        name: "regalloc",
        summary: "generated LIR against the allocation checker",
        generate: regalloc::generate,
    },
    Target {
        name: "encoder",
        summary: "every instruction form against iced-x86",
        generate: encoder::generate,
    },
];

/// How long one case may take before it counts as hung.
const PATIENCE: Duration = Duration::from_secs(60);
/// The same while shrinking, where a wrong guess costs only a larger report.
const SHRINK_PATIENCE: Duration = Duration::from_secs(2);
/// How long shrinking may take in all.
const SHRINK_TIME: Duration = Duration::from_secs(30);

/// A generated test, which prints as text that a person can work from.
pub trait Case: Display {
    /// Runs the code under test, and says how it went wrong.
    fn judge(&self) -> anyhow::Result<()>;
}

/// A generator of cases.
#[derive(Debug)]
pub struct Target {
    /// Its name on the command line.
    pub name: &'static str,
    /// What it compares with what.
    pub summary: &'static str,
    /// Makes a case.
    pub generate: fn(&Choices) -> Box<dyn Case>,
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
    /// Its text.
    pub case: String,
    /// What goes wrong in it.
    pub fault: Fault,
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { target, seed, case, fault } = self;
        writeln!(f, "`{target}` fails on seed {seed}. The smallest case found:\n\n{case}\n{fault}\n")?;
        write!(f, "To repeat it: cargo xtask fuzz {target} --seed {seed} --seconds 0")
    }
}

impl Target {
    /// The target called `name`.
    pub fn named(name: &str) -> Option<&'static Self> {
        TARGETS.iter().find(|target| target.name == name)
    }

    /// Judges the case of each seed, and gives their number if all pass.
    pub fn run(&self, worker: &mut Worker, seeds: impl IntoIterator<Item = u64>) -> Result<u64, Error> {
        let mut passed = 0;
        for seed in seeds {
            if let Some(fault) = worker.judge(self, &Input::Seed(seed), PATIENCE)? {
                return Err(Error::Failed(self.shrink(worker, seed, fault)));
            }
            passed += 1;
        }
        Ok(passed)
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
            let found = worker.judge(self, &Input::Record(record.to_vec()), SHRINK_PATIENCE).ok()?;
            let alike = found.filter(|found| mem::discriminant(found) == mem::discriminant(&fault));
            Some(alike.map(|found| fault = found).is_some())
        });
        Failure { target: self.name, seed, case: generate(Input::Record(record)).1, fault }
    }
}
