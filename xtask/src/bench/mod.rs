//! `bench`: measures Davit against its peers, and judges it by [`targets`].
//!
//! A suite is a function that reports its tables and returns its [`Figure`]s. A new suite
//! takes a file, a row in [`SUITES`] and rows in the table of targets. The suites that
//! time Wasm modules share [`modules`], and those that use the builder share [`probe`].
//! `docs/benchmarks.md` describes the method.

mod chart;
mod child;
mod davit;
mod engine;
mod figure;
mod folder;
mod growth;
mod guards;
mod large;
mod latency;
mod lox;
mod measure;
mod modules;
mod probe;
mod programs;
mod repeat;
mod report;
mod samples;
mod targets;
mod thrift;
mod wasmer;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::engine::Engine;
use self::figure::Figure;
use self::report::Report;
use crate::settings::Settings;
use crate::workloads::Platform::{Wasi, WasiSimd};
use crate::workloads::{OTHER_PROGRAMS, PROGRAMS};

/// The options of `bench`.
#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, disable_help_subcommand = true)]
pub struct Args {
    /// programs, others, simd, large, latency, growth, guards, lox, thrift, or a folder of modules [default: every suite]
    #[arg(value_name = "SUITE")]
    suites: Vec<String>,
    /// Exit with status 1 if a target is missed
    #[arg(long, conflicts_with_all = ["only", "engines", "level", "cpu", "quick"])]
    check: bool,
    /// Samples of each measurement, of which the best counts
    #[arg(long, value_name = "N", default_value = "5")]
    rounds: NonZeroUsize,
    /// Measure only these rows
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
    /// Also write the tables as `results.md` in this folder, and the chart of `programs` as `speed.svg`
    #[arg(long, value_name = "FOLDER")]
    report: Option<PathBuf>,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(clap::Subcommand)]
enum Child {
    /// Take one sample of Davit on a routine, as the suites do
    #[command(hide = true)]
    Probe {
        #[command(flatten)]
        request: probe::Request,
        #[command(flatten)]
        settings: Settings,
    },
    /// Time the parser and the interpreter on a shape, as `growth` does
    #[command(hide = true)]
    Interpret(growth::tools::Interpret),
}

impl Args {
    /// Whether `--only` lets the row `name` through.
    fn selects(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|only| only == name)
    }

    /// Whether `--engines` lets `engine` through. Where `-O` chooses a level, there is no other by default.
    fn selects_engine(&self, engine: Engine) -> bool {
        let by_default = engine != Engine::DavitO0 || self.level.is_none();
        if self.engines.is_empty() { by_default } else { self.engines.contains(&engine) }
    }

    /// The arguments that put Davit at `level`, and at the chosen CPU level.
    fn davit_flags(&self, level: Option<&str>) -> Vec<String> {
        let level = level.map(|level| format!("-O{level}"));
        level.into_iter().chain(self.cpu.iter().map(|cpu| format!("--cpu={cpu}"))).collect()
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
    run: fn(&Args, &mut Report) -> Result<Vec<Figure>>,
}

const SUITES: &[Suite] = &[
    Suite { name: "programs", run: |args, report| programs::run(PROGRAMS, Wasi, args, report) },
    Suite { name: "others", run: |args, report| programs::run(OTHER_PROGRAMS, Wasi, args, report) },
    Suite { name: "simd", run: |args, report| programs::run(PROGRAMS, WasiSimd, args, report) },
    Suite { name: "large", run: large::run },
    Suite { name: "latency", run: latency::run },
    Suite { name: "growth", run: growth::run },
    Suite { name: "guards", run: guards::run },
    Suite { name: "lox", run: lox::run },
    Suite { name: "thrift", run: thrift::run },
];

/// Runs the suites in turn. A wrong output is always an error; a missed target is one
/// under `--check`.
pub fn run(args: Args) -> Result<()> {
    match &args.child {
        Some(Child::Probe { request, settings }) => {
            request.serve(&mut davit::Davit::new(settings.options())?)
        }
        Some(Child::Interpret(request)) => request.serve(),
        None => run_suites(&args),
    }
}

fn run_suites(args: &Args) -> Result<()> {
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

    args.report.iter().try_for_each(fs_err::create_dir_all)?;

    let (mut report, mut verdicts) = (Report::default(), Vec::new());
    let mut measured = false;
    for name in names {
        report.heading(name);
        let figures = match SUITES.iter().find(|suite| suite.name == name) {
            Some(suite) => (suite.run)(args, &mut report)?,
            None => folder::run(Path::new(name), args, &mut report)?,
        };
        if let Some(folder) = args.report.as_ref().filter(|_| name == "programs")
            && let Some(svg) = chart::draw(&figures)?
        {
            fs_err::write(folder.join("speed.svg"), svg)?;
        }
        measured |= !figures.is_empty();
        if args.targets_apply() {
            verdicts.extend(targets::judge(name, &figures));
        }
    }
    ensure!(measured, "nothing was measured: check the names given to `--only` and `--engines`");
    if !verdicts.is_empty() {
        report.heading("Targets");
        report.note(report::verdicts(&verdicts))?;
    }
    if let Some(folder) = &args.report {
        fs_err::write(folder.join("results.md"), format!("{}\n", report.text.trim_end()))?;
    }
    let missed = verdicts.iter().filter(|verdict| !verdict.met()).count();
    ensure!(!args.check || missed == 0, "{missed} of {} targets missed", verdicts.len());
    Ok(())
}
