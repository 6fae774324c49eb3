//! `cargo xtask fuzz`: judges generated cases until one fails or the time is up.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Context;
use clap::builder::{PossibleValue, PossibleValuesParser};
use davit_tests::fuzz::{self, Error, Failure, TARGETS, Tally, Target, Worker};

/// What to fuzz, and for how long.
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask fuzz")]
struct Args {
    /// The target; all that need no other programs, in turn, if omitted
    #[arg(value_parser = targets())]
    target: Option<String>,
    /// How long to run each target; 0 runs one case
    #[arg(long, value_name = "N", default_value_t = 10)]
    seconds: u64,
    /// Run each target until it has judged so many functions, or whatever else it counts, however long that takes
    #[arg(long, value_name = "N", conflicts_with = "seconds")]
    count: Option<u64>,
    /// How many cases to judge at a time [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The seed of the first case, from which the others count up [default: from the clock]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Judge the case in this file, which a failure left, and no other
    #[arg(long, value_name = "FILE", requires = "target", conflicts_with_all = ["seconds", "count", "seed"])]
    file: Option<PathBuf>,
    /// Be the child process that judges the cases
    #[arg(long, hide = true)]
    worker: bool,
}

fn targets() -> PossibleValuesParser {
    PossibleValuesParser::new(
        TARGETS.iter().map(|target| PossibleValue::new(target.name).help(target.summary)),
    )
}

fn main() -> ExitCode {
    let outcome = run(clap::Parser::parse());
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Runs the chosen targets, and stops at the first failure.
fn run(args: Args) -> anyhow::Result<()> {
    if args.worker {
        return Ok(fuzz::serve()?);
    }
    let (program, cores) = (std::env::current_exe()?, std::thread::available_parallelism()?);
    let jobs = if args.seconds == 0 { 1 } else { args.jobs.unwrap_or(cores).get() };
    let mut workers: Vec<_> = (0..jobs).map(|_| Worker::new(&program)).collect();
    let first = args.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64);
    let is_chosen =
        |target: &&Target| args.target.as_ref().map_or(!target.needs_tools, |name| name == target.name);
    for target in TARGETS.iter().filter(is_chosen) {
        if let Some(path) = &args.file {
            let text =
                std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            target.replay(&mut workers[0], text)?;
            println!("{} passes", path.display());
            continue;
        }
        let start = Instant::now();
        let enough = |tally: Tally| match args.count {
            Some(count) => tally.units >= count,
            None => tally.cases > 0 && start.elapsed() >= Duration::from_secs(args.seconds),
        };
        let (Tally { cases, units }, Target { name, unit, .. }) =
            match target.run(&mut workers, first, enough) {
                Err(Error::Failed(failure)) => anyhow::bail!("{failure}\n{}", keep(target, &failure)),
                outcome => (outcome?, target),
            };
        println!(
            "{name}: {units} {unit} passed in {:.0?}, from {cases} seeds starting at {first}",
            start.elapsed()
        );
    }
    Ok(())
}

/// Makes `failure` one of the target's file tests, and says how that went.
fn keep(target: &Target, failure: &Failure) -> String {
    if !failure.file_fails {
        return "The case's text does not repeat the fault, so no file was written.".into();
    }
    let path = target.folder().join(format!("{}.case", failure.seed));
    match std::fs::create_dir_all(target.folder()).and_then(|()| std::fs::write(&path, &failure.case)) {
        Ok(()) => format!("It is now the test {}", path.display()),
        Err(error) => format!("Cannot write {}: {error}", path.display()),
    }
}
