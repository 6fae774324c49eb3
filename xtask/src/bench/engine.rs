//! Runs an engine as a child process and reads its `--stats` line.
//!
//! Davit is this executable and the peers are `tests/peers`; all take the same `run` and
//! `compile` commands. A fresh process per sample means that nothing is cached or warm,
//! and that peak memory is the sample's own.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use super::Args;
use crate::stats::Stats;
use crate::tool::{CARGO, checkout};

/// A compiler under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    /// This project
    Davit,
    /// Wasmtime's optimizing compiler, the yardstick
    Cranelift,
    /// Wasmtime's baseline compiler
    Winch,
}

impl Engine {
    /// The name in reports and on command lines.
    pub fn name(self) -> &'static str {
        match self {
            Self::Davit => "davit",
            Self::Cranelift => "cranelift",
            Self::Winch => "winch",
        }
    }
}

/// What an engine is asked to do with a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job<'a> {
    /// Compile it and stop.
    Compile {
        /// The number of threads to compile on.
        threads: usize,
    },
    /// Compile it on one thread and call `_start`.
    Run {
        /// The program's arguments.
        args: &'a [&'a str],
    },
}

/// What one child process reported and printed.
pub struct Sample {
    /// Its `--stats` line.
    pub stats: Stats,
    /// Its standard output.
    pub output: Vec<u8>,
}

/// How to start one engine.
pub struct Launcher {
    /// The engine that it starts.
    pub engine: Engine,
    executable: PathBuf,
    flags: Vec<String>,
}

impl Launcher {
    /// Launchers for the engines that `args` selects. The peers are built if needed.
    pub fn selected(args: &Args) -> Result<Vec<Self>> {
        let engines =
            Engine::value_variants().iter().filter(|e| args.engines.is_empty() || args.engines.contains(e));
        engines.map(|&engine| Self::new(engine, args)).collect()
    }

    fn new(engine: Engine, args: &Args) -> Result<Self> {
        let (executable, flags) = match engine {
            Engine::Davit => {
                let level = args.level.iter().map(|level| format!("-O{level}"));
                let cpu = args.cpu.iter().map(|cpu| format!("--cpu={cpu}"));
                (std::env::current_exe()?, level.chain(cpu).collect())
            }
            Engine::Cranelift | Engine::Winch => {
                (build_peers()?, vec![format!("--engine={}", engine.name())])
            }
        };
        Ok(Self { engine, executable, flags })
    }

    /// Does `job` on `module` once. Any exit status but 0 is an error.
    pub fn sample(&self, module: &Path, job: Job) -> Result<Sample> {
        let (subcommand, threads, program_args) = match job {
            Job::Compile { threads } => ("compile", threads, &[][..]),
            Job::Run { args } => ("run", 1, args),
        };
        let mut command = Command::new(&self.executable);
        command.arg(subcommand).arg(module).args(&self.flags).args([
            "--stats",
            "--threads",
            &threads.to_string(),
        ]);
        if !program_args.is_empty() {
            command.arg("--").args(program_args);
        }
        let child = command.output().with_context(|| format!("cannot start {command:?}"))?;
        let errors = String::from_utf8_lossy(&child.stderr);
        ensure!(child.status.success(), "{command:?} failed ({})\n{}", child.status, errors.trim_end());
        let stats =
            last_stats(&errors).with_context(|| format!("{command:?} printed no statistics:\n{errors}"))?;
        Ok(Sample { stats, output: child.stdout })
    }
}

/// The statistics come last, but the program may have left a line of its own unfinished.
fn last_stats(errors: &str) -> Option<Stats> {
    let line = errors.lines().last()?;
    line.match_indices('{').find_map(|(start, _)| serde_json::from_str(&line[start..]).ok())
}

/// Brings the peers' executable up to date and returns its path.
fn build_peers() -> Result<PathBuf> {
    let folder = checkout().join("tests/peers");
    let executable = folder.join("target/release/davit-peers");
    // The first build takes minutes, so it shows its progress.
    let quiet = executable.is_file().then_some("--quiet");
    CARGO
        .run(&folder, |cargo| {
            cargo.args(["build", "--release", "--locked", "--target-dir=target"]).args(quiet)
        })
        .context("cannot build Cranelift and Winch; `--engines davit` does without them")?;
    Ok(executable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_are_found_after_the_programs_own_errors() {
        let mut stats = Stats { compile_ms: 1.5, run_ms: Some(2.0), code_bytes: 3, ..Stats::default() };
        stats.stages.insert("emit".into(), 0.5.into());
        let line = serde_json::to_string(&stats).unwrap();
        for noise in ["", "a warning\n", "unfinished {\"line\": "] {
            assert_eq!(last_stats(&format!("{noise}{line}\n")).as_ref(), Some(&stats));
        }
        assert_eq!(last_stats("a warning\n{}\n"), None);
    }
}
