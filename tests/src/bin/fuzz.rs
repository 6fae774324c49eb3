//! `cargo xtask fuzz`: judges generated cases until one fails or the time is up.

use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::time::{Duration, Instant, SystemTime};

use clap::builder::{PossibleValue, PossibleValuesParser};
use davit_tests::fuzz::{self, TARGETS, Tally, Target, Worker};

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
        let start = Instant::now();
        let enough = |tally: Tally| match args.count {
            Some(count) => tally.units >= count,
            None => tally.cases > 0 && start.elapsed() >= Duration::from_secs(args.seconds),
        };
        let (Tally { cases, units }, Target { name, unit, .. }) =
            (target.run(&mut workers, first, enough)?, target);
        println!(
            "{name}: {units} {unit} passed in {:.0?}, from {cases} seeds starting at {first}",
            start.elapsed()
        );
    }
    Ok(())
}
