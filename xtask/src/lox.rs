//! What `run` and `compile` do with a `.lox` file.

use std::io::{self, BufWriter, IsTerminal};
use std::time::Instant;

use anyhow::{Context, Result};
use davit_jit_runtime::Options;
use davit_lox::{Config, Error, Outcome};

use crate::program::{Input, read_text};
use crate::run::ExitStatus;
use crate::stats::{Stats, millis};

/// The bytes of output that are gathered, unless someone is watching.
const OUTPUT_BUFFER: usize = 8 << 10;

/// How a Lox script is run.
#[derive(clap::Args)]
pub struct Mode {
    /// Lox: compile nothing
    #[arg(long, conflicts_with_all = ["eager", "stress"])]
    interpret: bool,
    /// Lox: compile each function at its first call
    #[arg(long)]
    eager: bool,
    /// Lox: like --eager, and fail guards, invalidate code and move objects all the time
    #[arg(long)]
    stress: bool,
}

impl Mode {
    /// Whether no flag is given.
    pub fn is_default(&self) -> bool {
        !(self.interpret || self.eager || self.stress)
    }

    fn config(&self) -> Config {
        match self {
            Self { stress: true, .. } => Config::stress(),
            Self { eager: true, .. } => Config::eager(),
            Self { interpret: true, .. } => Config::interpret(),
            _ => Config::default(),
        }
    }
}

/// Runs the script. Its time includes all compiling.
pub fn run(input: &Input, options: Options, mode: &Mode) -> Result<()> {
    let (source, config) = (read_text(&input.file)?, Config { options, ..mode.config() });
    let buffer = if io::stdout().is_terminal() { 0 } else { OUTPUT_BUFFER };
    let start = Instant::now();
    let outcome = davit_lox::run(&source, &config, &mut BufWriter::with_capacity(buffer, io::stdout()));
    let run_ms = Some(millis(start.elapsed()));
    let stats = Stats { run_ms, ..report(outcome, io::stderr().is_terminal())? };
    if input.stats { stats.print() } else { Ok(()) }
}

/// Compiles every function as `--eager` would at first.
pub fn compile(source: &str, options: Options) -> Result<Stats> {
    report(davit_lox::compile(source, &Config { options, ..Config::eager() }), true)
}

/// A script's own error is printed as Lox prints it, or else `with_source` lines, and has Lox's exit status.
fn report(Outcome { result, stats }: Outcome, with_source: bool) -> Result<Stats> {
    stats.refusals.iter().for_each(|refusal| eprintln!("warning: left to the interpreter: {refusal}"));
    match result.map_err(|error| (error.status(), error)) {
        Ok(()) => Ok(Stats {
            compile_ms: millis(stats.compile_time),
            code_bytes: stats.code_bytes as u64,
            ..Stats::default()
        }),
        Err((Some(status), error)) => {
            if with_source {
                eprintln!("{error:#}")
            } else {
                eprintln!("{error}")
            }
            Err(ExitStatus(status).into())
        }
        Err((_, Error::Io(error))) => Err(error).context("cannot run the script or write its output"),
        Err((_, error)) => Err(error.into()),
    }
}
