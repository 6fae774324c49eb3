//! The compilers under test, and how each is started.
//!
//! Davit is this executable, and the peers are in `tests/peers`. All but [Wasmer](super::wasmer) take
//! the same `run` and `compile` commands for a module; Davit and Cranelift also take the same
//! [probes](super::probe) for a routine.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::probe::Request;
use super::report::Report;
use super::wasmer::Wasmer;
use super::{Args, child};
use crate::stats::Stats;
use crate::tool::{CARGO, checkout};

/// A compiler under test.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Engine {
    /// This project
    Davit,
    /// This project at -O0
    #[value(name = "davit-O0")]
    DavitO0,
    /// Wasmtime's optimizing compiler, the yardstick
    Cranelift,
    /// Wasmtime's baseline compiler
    Winch,
    /// V8's optimizing compiler, in Node
    Turbofan,
    /// V8's baseline compiler, in Node
    Liftoff,
    /// LLVM, in Wasmer
    Llvm,
}

impl Engine {
    /// The name in reports and on command lines.
    pub fn name(self) -> String {
        value_name(&self)
    }

    /// Whether it is this project.
    pub fn is_davit(self) -> bool {
        matches!(self, Self::Davit | Self::DavitO0)
    }

    /// Whether any target rests on it.
    pub fn is_judged(self) -> bool {
        self.is_davit() || self == Self::Cranelift
    }

    /// The program that hosts it and where to get that, unless we build it. Such an engine reports
    /// times but no sizes.
    pub fn host(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Turbofan | Self::Liftoff => Some(("node", "Node.js 20 or later")),
            Self::Llvm => Some(("wasmer", "conda-forge's `wasmer`, or another build with LLVM")),
            Self::Davit | Self::DavitO0 | Self::Cranelift | Self::Winch => None,
        }
    }
}

/// How `value` is written on a command line.
pub fn value_name(value: &impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is skipped").get_name().into()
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

impl Sample {
    /// The run time, which only a run reports.
    pub fn run_ms(&self) -> Result<f64> {
        self.stats.run_ms.context("the statistics lack `run_ms`")
    }
}

/// How to start one engine.
pub struct Launcher {
    /// The engine that it starts.
    pub engine: Engine,
    /// Davit's settings.
    flags: Vec<String>,
    /// What LLVM has compiled.
    wasmer: Option<Wasmer>,
}

/// The packages of `tests/peers`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Peer {
    /// Compiles modules.
    Wasmtime,
    /// Compiles routines.
    CraneliftJit,
}

impl Launcher {
    /// Launchers for those of the `offered` engines that `args` selects and that are installed.
    /// The `peers` are built if one of those needs them.
    pub fn selected(
        offered: &[Engine],
        peers: &[Peer],
        args: &Args,
        report: &mut Report,
    ) -> Result<Vec<Self>> {
        let mut launchers = Vec::new();
        for &engine in offered.iter().filter(|&&engine| args.selects_engine(engine)) {
            let Some((program, source)) = engine.host() else {
                launchers.push(Self::new(engine, args)?);
                continue;
            };
            let version = child::version(program).with_context(|| format!("`{program}` is missing"));
            let name = engine.name();
            report.note(match version.and_then(|version| Ok((Self::new(engine, args)?, version))) {
                Ok((launcher, version)) => {
                    launchers.push(launcher);
                    format!("`{name}` runs in {program} {}.", version.trim_start_matches(program).trim())
                }
                Err(error) => format!("`{name}` is left out. It needs {source}, but {error:#}."),
            })?;
        }
        if launchers.iter().any(|launcher| matches!(launcher.engine, Engine::Cranelift | Engine::Winch)) {
            peers.iter().try_for_each(|peer| peer.build())?;
        }
        Ok(launchers)
    }

    fn new(engine: Engine, args: &Args) -> Result<Self> {
        let level = if engine == Engine::DavitO0 { Some("0") } else { args.level.as_deref() };
        let flags = args.davit_flags(level);
        let wasmer = (engine == Engine::Llvm).then(Wasmer::new).transpose()?;
        Ok(Self { engine, flags, wasmer })
    }

    /// Does `job` on `module` once.
    pub fn sample(&self, module: &Path, job: Job) -> Result<Sample> {
        match &self.wasmer {
            Some(wasmer) => wasmer.sample(module, job),
            None => self.observe(self.module_command(module, job)?, None),
        }
    }

    /// Runs one of this launcher's commands to its end, or for `limit`.
    pub fn observe(&self, mut command: Command, limit: Option<Duration>) -> Result<Sample> {
        let finished = child::run(&mut command, limit)?;
        let mut stats = finished.stats().with_context(|| format!("{command:?}"))?;
        if self.engine.is_davit() {
            // A large module's code is written to a file, and is not resident in Davit until it runs.
            stats.peak_rss_bytes += stats.code_bytes;
        }
        Ok(Sample { stats, output: finished.output })
    }

    /// The command that does `job` on `module`.
    pub fn module_command(&self, module: &Path, job: Job) -> Result<Command> {
        let (subcommand, threads, program_args) = match job {
            Job::Compile { threads } => ("compile", threads, &[][..]),
            Job::Run { args } => ("run", 1, args),
        };
        let mut command;
        if self.engine.is_davit() {
            command = Command::new(std::env::current_exe()?);
            command.arg(subcommand).args(&self.flags);
        } else if self.engine.host().is_none() {
            command = Command::new(Peer::Wasmtime.executable());
            command.arg(subcommand).arg(format!("--engine={}", self.engine.name()));
        } else {
            command = Command::new("node");
            command.arg("--no-warnings").arg(peers_folder().join("v8.mjs"));
            command.arg(subcommand).arg(format!("--engine={}", self.engine.name()));
        }
        command.arg(module).args(["--stats", "--threads", &threads.to_string()]);
        if !program_args.is_empty() {
            command.arg("--").args(program_args);
        }
        Ok(command)
    }

    /// The command that carries out `request`, on Davit or on `cranelift-jit`.
    pub fn probe_command(&self, Request { task, kind, size }: Request) -> Result<Command> {
        let mut command;
        if self.engine.is_davit() {
            command = Command::new(std::env::current_exe()?);
            command.args(["bench", "probe", "--threads=1"]).args(&self.flags);
        } else {
            command = Command::new(Peer::CraneliftJit.executable());
        }
        command.args([value_name(&task), value_name(&kind), size.to_string()]);
        Ok(command)
    }
}

impl Peer {
    fn package(self) -> &'static str {
        match self {
            Self::Wasmtime => "davit-peers",
            Self::CraneliftJit => "davit-peer-jit",
        }
    }

    fn executable(self) -> PathBuf {
        peers_folder().join("target/release").join(self.package())
    }

    /// Brings the executable up to date.
    fn build(self) -> Result<()> {
        // The first build takes minutes, so it shows its progress.
        let quiet = self.executable().is_file().then_some("--quiet");
        let arguments =
            ["build", "--release", "--locked", "--target-dir=target", "--package", self.package()];
        let built = CARGO.run(&peers_folder(), |cargo| cargo.args(arguments).args(quiet));
        built.map(drop).context("cannot build the peers; `--engines davit` does without them")
    }
}

fn peers_folder() -> PathBuf {
    checkout().join("tests/peers")
}
