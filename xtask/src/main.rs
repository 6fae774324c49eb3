//! Davit's command line, run as `cargo xtask`.
//!
//! Each subcommand is one module with an `Args` struct and a
//! `run(Args) -> anyhow::Result<()>`. An error goes to standard error with exit status 1.

mod bench;
mod stats;
mod tool;
mod workloads;

use std::process::ExitCode;

use clap::Parser;

/// Runs, inspects, tests and measures the Davit compiler.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Measure Davit against Cranelift and Winch
    Bench(bench::Args),
    /// Build or download the modules that `bench` measures
    Workloads(workloads::Args),
}

fn main() -> ExitCode {
    let result = match Command::try_parse() {
        Ok(command) => dispatch(command),
        Err(usage) => return report_usage(&usage),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Bench(args) => bench::run(args),
        Command::Workloads(args) => workloads::run(args),
    }
}

/// Prints clap's help or complaint. Left to itself, clap would exit with status 2.
fn report_usage(usage: &clap::Error) -> ExitCode {
    if usage.print().is_err() || usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
