//! `bench`: measures Davit against Cranelift and Winch, and judges it by [`targets`].
//!
//! A suite is a function that prints its tables and returns its [`Figure`]s. A new suite
//! takes a file, a row in [`SUITES`] and rows in the table of targets. The suites that
//! time Wasm modules share [`modules`]. `docs/benchmarks.md` describes the method.

mod engine;
mod figure;
mod folder;
mod large;
mod measure;
mod modules;
mod programs;
mod report;
mod targets;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::{Result, ensure};

use self::engine::Engine;
use self::figure::Figure;

/// The options of `bench`.
#[derive(clap::Args)]
pub struct Args {
    /// `programs`, `large`, or a folder of modules [default: every suite]
    #[arg(value_name = "SUITE")]
    suites: Vec<String>,
    /// Exit with status 1 if a target is missed
    #[arg(long, conflicts_with_all = ["only", "engines", "level", "cpu", "quick"])]
    check: bool,
    /// Samples of each measurement, of which the best counts
    #[arg(long, value_name = "N", default_value = "5")]
    rounds: NonZeroUsize,
    /// Measure only these modules
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Measure only these engines
    #[arg(long, value_name = "ENGINE,...", value_delimiter = ',')]
    engines: Vec<Engine>,
    /// Davit's optimization level, as for `run`
    #[arg(short = 'O', value_name = "LEVEL")]
    level: Option<String>,
    /// Davit's CPU level, as for `run`
    #[arg(long, value_name = "LEVEL")]
    cpu: Option<String>,
    /// Run each program with the argument 1, and expect `NAME.quick.expected`
    #[arg(long)]
    quick: bool,
}

impl Args {
    /// Whether `--only` lets the module `name` through.
    fn selects(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == name)
    }

    /// Targets speak of whole suites on default settings.
    fn targets_apply(&self) -> bool {
        self.only.is_empty()
            && self.engines.is_empty()
            && self.level.is_none()
            && self.cpu.is_none()
            && !self.quick
    }
}

struct Suite {
    name: &'static str,
    run: fn(&Args) -> Result<Vec<Figure>>,
}

const SUITES: &[Suite] =
    &[Suite { name: "programs", run: programs::run }, Suite { name: "large", run: large::run }];

/// Runs the suites in turn. A wrong output is always an error; a missed target is one
/// under `--check`.
pub fn run(args: Args) -> Result<()> {
    let builtin: Vec<_> = SUITES.iter().map(|suite| suite.name).collect();
    let names = if args.suites.is_empty() {
        builtin.clone()
    } else {
        args.suites.iter().map(String::as_str).collect()
    };
    for name in &names {
        let exists = builtin.contains(name) || Path::new(name).is_dir();
        ensure!(exists, "`{name}` is neither a folder nor one of the suites: {}", builtin.join(", "));
    }

    let mut verdicts = Vec::new();
    let mut measured = false;
    for name in names {
        let figures = match SUITES.iter().find(|suite| suite.name == name) {
            Some(suite) => (suite.run)(&args)?,
            None => folder::run(Path::new(name), &args)?,
        };
        measured |= !figures.is_empty();
        if args.targets_apply() {
            verdicts.extend(targets::judge(name, &figures));
        }
    }
    ensure!(measured, "nothing was measured: check the names given to `--only`");
    if !verdicts.is_empty() {
        println!("## Targets\n\n{}", report::verdicts(&verdicts));
    }
    let missed = verdicts.iter().filter(|verdict| !verdict.met()).count();
    ensure!(!args.check || missed == 0, "{missed} of {} targets missed", verdicts.len());
    Ok(())
}
