//! The flags with which `run`, `compile` and `wast` set up the compiler.

use std::num::NonZeroUsize;

use clap::ValueEnum;
use davit_jit_runtime::{Cpu, OptLevel, Options, Pipeline, Threads};

/// How to compile.
#[derive(clap::Args)]
pub struct Settings {
    /// The optimization level
    #[arg(short = 'O', value_name = "LEVEL", default_value = "1")]
    level: Level,
    /// The x86-64 level to compile for [default: this machine's]
    #[arg(long, value_name = "LEVEL")]
    cpu: Option<CpuLevel>,
    /// Threads to compile on [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Run just these passes, in this order and at any level [default: those of the level]
    #[arg(long, value_name = "PASS,...", value_parser = pipeline)]
    passes: Option<Pipeline>,
    /// Keep a chain of frame pointers, for `perf record -g`
    #[arg(long)]
    frame_pointers: bool,
    /// Run the verifier after every pass, and the checker after register allocation
    #[arg(long)]
    verify: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Level {
    /// The shortest compile time
    #[value(name = "0")]
    Least,
    /// Full optimization
    #[value(name = "1", aliases = ["2", "3"])]
    Full,
}

#[derive(Clone, Copy, ValueEnum)]
enum CpuLevel {
    /// SSE4.2 and POPCNT
    V2,
    /// Also AVX2, BMI1, BMI2, FMA, LZCNT and MOVBE
    V3,
}

impl Settings {
    /// The engine's options. It owns its threads, so that starting them is no part of compiling.
    pub fn options(&self) -> Options {
        let threads = self.threads.or_else(|| std::thread::available_parallelism().ok());
        let mut options = Options {
            opt_level: match self.level {
                Level::Least => OptLevel::O0,
                Level::Full => OptLevel::Full,
            },
            threads: Threads::Count(threads.map_or(1, NonZeroUsize::get)),
            pipeline: self.passes.clone().unwrap_or_default(),
            verify: self.verify,
            ..Options::default()
        };
        options.target.cpu = match self.cpu {
            Some(CpuLevel::V2) => Cpu::V2,
            Some(CpuLevel::V3) => Cpu::V3,
            None => options.target.cpu,
        };
        options.target.frame_pointers = self.frame_pointers;
        options
    }
}

fn pipeline(names: &str) -> Result<Pipeline, davit_jit_runtime::Error> {
    Pipeline::named(names.split(',').map(str::trim).filter(|name| !name.is_empty()))
}
