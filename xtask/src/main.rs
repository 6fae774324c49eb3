//! Davit's command line, run as `cargo xtask`.
//!
//! Each subcommand is one module with an `Args` struct and a
//! `run(Args) -> anyhow::Result<()>`. An error goes to standard error with exit status 1.

mod bench;
mod compile;
mod debugging;
mod fuzz;
mod lox;
mod program;
mod run;
mod settings;
mod source_map;
mod stats;
mod tool;
mod wast;
mod workloads;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Runs, inspects, tests and measures the Davit compiler.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Command {
    /// Compile a file and call one of its functions
    Run(run::Args),
    /// Compile a file, and show any stage of the pipeline
    Compile(compile::Args),
    /// Run WebAssembly conformance scripts
    Wast(wast::Args),
    /// Test the compiler on generated inputs
    Fuzz(fuzz::Args),
    /// Measure Davit against other compilers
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
        Err(error) => report_error(&error),
    }
}

fn dispatch(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Run(args) => run::run(args),
        Command::Compile(args) => compile::run(args),
        Command::Wast(args) => wast::run(args),
        Command::Fuzz(args) => fuzz::run(args),
        Command::Bench(args) => bench::run(args),
        Command::Workloads(args) => workloads::run(args),
    }
}

/// Prints `error`, unless it only carries a status or says that a reader such as `head` has had enough.
fn report_error(error: &anyhow::Error) -> ExitCode {
    if let Some(&run::ExitStatus(status)) = error.downcast_ref() {
        return status.into();
    }
    if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

/// Prints clap's help or complaint. Left to itself, clap would exit with status 2.
fn report_usage(usage: &clap::Error) -> ExitCode {
    if usage.print().is_err() || usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
