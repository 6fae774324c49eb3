//! `cargo xtask fuzz`: judges generated cases until one fails or the time is up.

use std::process::{Command, ExitCode};
use std::time::{Duration, Instant, SystemTime};

use clap::builder::{PossibleValue, PossibleValuesParser};
use davit_tests::fuzz::{self, TARGETS, Worker};

/// What to fuzz, and for how long.
#[derive(clap::Parser)]
#[command(bin_name = "cargo xtask fuzz")]
struct Args {
    /// The target; all of them in turn if omitted
    #[arg(value_parser = targets())]
    target: Option<String>,
    /// How long to run each target; 0 runs one case
    #[arg(long, value_name = "N", default_value_t = 10)]
    seconds: u64,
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
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--worker");
    let mut worker = Worker::new(command);
    let first = args.seed.unwrap_or(SystemTime::UNIX_EPOCH.elapsed()?.as_micros() as u64);
    for target in TARGETS.iter().filter(|target| args.target.as_ref().is_none_or(|name| name == target.name))
    {
        let start = Instant::now();
        let in_time = |&count: &u64| count == 0 || start.elapsed() < Duration::from_secs(args.seconds);
        let passed =
            target.run(&mut worker, (0..).take_while(in_time).map(|count| first.wrapping_add(count)))?;
        println!("{}: {passed} passed, from seed {first}", target.name);
    }
    Ok(())
}
