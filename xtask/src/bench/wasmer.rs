//! LLVM, through Wasmer's command line.
//!
//! Wasmer does not time itself. So a time is that of the whole process, less that of the same command on
//! a module that does nothing. Compiling takes so long that each module is compiled only once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;
use wast::parser::{ParseBuffer, parse};

use super::child::{self, Finished};
use super::engine::{Job, Sample};
use crate::stats::Stats;

/// `--enable-pass-params-opt` fails on a module without a global.
const IDLE_MODULE: &str = r#"(module
    (import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))
    (global (mut i32) (i32.const 0))
    (memory (export "memory") 1)
    (func (export "_start")))"#;

/// The compiled modules, in a scratch folder.
pub struct Wasmer {
    folder: tempfile::TempDir,
    /// For each module: what it was compiled to, and in how many milliseconds.
    compiled: Mutex<HashMap<PathBuf, (PathBuf, f64)>>,
    idle_compile_ms: f64,
    idle_run_ms: f64,
}

impl Wasmer {
    /// Measures what starting Wasmer costs.
    pub fn new() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let (idle, artifact) = (folder.path().join("idle.wasm"), folder.path().join("idle.wasmu"));
        fs_err::write(&idle, parse::<wast::Wat>(&ParseBuffer::new(IDLE_MODULE)?)?.encode()?)?;
        let mut wasmer =
            Self { folder, compiled: Mutex::default(), idle_compile_ms: f64::MAX, idle_run_ms: f64::MAX };
        for _ in 0..5 {
            let compiled = wasmer.compile(&idle, &artifact)?;
            wasmer.idle_compile_ms = wasmer.idle_compile_ms.min(compiled.wall_ms);
            wasmer.idle_run_ms = wasmer.idle_run_ms.min(wasmer.run(&artifact, &[])?.wall_ms);
        }
        Ok(wasmer)
    }

    /// Does `job` on `module`, always on one thread.
    pub fn sample(&self, module: &Path, job: Job) -> Result<Sample> {
        let mut compiled = self.compiled.lock().expect("a panic ends the command");
        if !compiled.contains_key(module) {
            let artifact = self.folder.path().join(format!("{}.wasmu", compiled.len()));
            let compile_ms = net(&self.compile(module, &artifact)?, self.idle_compile_ms);
            compiled.insert(module.into(), (artifact, compile_ms));
        }
        let (artifact, compile_ms) = &compiled[module];
        let stats = Stats { compile_ms: *compile_ms, ..Stats::default() };
        let Job::Run { args } = job else { return Ok(Sample { stats, output: Vec::new() }) };
        let ran = self.run(artifact, args)?;
        Ok(Sample { stats: Stats { run_ms: Some(net(&ran, self.idle_run_ms)), ..stats }, output: ran.output })
    }

    fn compile(&self, module: &Path, artifact: &Path) -> Result<Finished> {
        let flags = ["compile", "--llvm", "--enable-pass-params-opt", "--compiler-threads=1", "-o"];
        child::run(self.command().args(flags).arg(artifact).arg(module), None)
    }

    fn run(&self, artifact: &Path, args: &[&str]) -> Result<Finished> {
        child::run(self.command().args(["run", "--llvm"]).arg(artifact).arg("--").args(args), None)
    }

    /// The user's own Wasmer settings and cache are neither read nor written.
    fn command(&self) -> Command {
        let mut command = Command::new("wasmer");
        command.env("WASMER_DIR", self.folder.path()).env("WASMER_CACHE_DIR", self.folder.path());
        command
    }
}

/// The time of `process` beyond `idle_ms`. Less than a millisecond cannot be told from noise.
fn net(process: &Finished, idle_ms: f64) -> f64 {
    (process.wall_ms - idle_ms).max(1.0)
}
