//! Cranelift and Winch, as Wasmtime runs them, behind the `run` and `compile` commands of
//! Davit's `xtask`, so that `bench` drives every engine through one code path.

#[path = "../../../xtask/src/stats.rs"]
mod stats;
mod wasi;

use std::fs;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use wasmtime::{Config, Engine, Module, OptLevel, Strategy};

use crate::stats::{Stats, millis};

/// Compiles and runs WebAssembly with one of Wasmtime's compilers.
#[derive(Parser)]
enum Command {
    /// Compile a WASI command and call its `_start`
    Run {
        #[command(flatten)]
        options: Options,
        /// The program's arguments
        #[arg(last = true)]
        args: Vec<String>,
    },
    /// Compile a module up to callable code
    Compile {
        #[command(flatten)]
        options: Options,
        /// Write the compiled module, an ELF file that `objdump -d` reads
        #[arg(short, long, value_name = "OUT")]
        output: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Options {
    /// A binary module
    file: PathBuf,
    /// The compiler to use
    #[arg(long, value_enum, default_value_t = Compiler::Cranelift)]
    engine: Compiler,
    /// Threads to compile on [default: one per core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Print times and sizes as one JSON line on standard error
    #[arg(long)]
    stats: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Compiler {
    Cranelift,
    Winch,
}

fn main() -> Result<ExitCode> {
    let (options, stats, status) = match Command::parse() {
        Command::Run { options, args } => {
            let (module, mut stats) = compile(&options)?;
            let program = options.file.display().to_string();
            let host = wasi::Host::new(module.engine(), std::iter::once(program).chain(args))?;
            let start = Instant::now();
            let status = host.run(&module)?;
            stats.run_ms = Some(millis(start.elapsed()));
            (options, stats, status)
        }
        Command::Compile { options, output } => {
            let (module, stats) = compile(&options)?;
            if let Some(path) = output {
                fs::write(&path, module.serialize()?)
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
            (options, stats, 0)
        }
    };
    if options.stats {
        stats.print()?;
    }
    Ok(ExitCode::from(status))
}

fn compile(options: &Options) -> Result<(Module, Stats)> {
    let bytes = fs::read(&options.file).with_context(|| format!("cannot read {}", options.file.display()))?;
    let engine = engine(options)?;
    let start = Instant::now();
    let module = Module::from_binary(&engine, &bytes)?;
    let compile_ms = millis(start.elapsed());
    // A function's length covers its constants and jump tables. Wasmtime's trampolines and
    // the padding between functions are left out.
    let code_bytes = module.functions().map(|function| function.len as u64).sum();
    Ok((module, Stats { compile_ms, code_bytes, ..Stats::default() }))
}

/// Wasmtime's defaults, with the settings that the comparison rests on spelled out.
fn engine(options: &Options) -> Result<Engine> {
    let threads = options.threads.map_or_else(std::thread::available_parallelism, Ok)?.get();
    if threads > 1 {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    }
    let mut config = Config::new();
    config
        .strategy(match options.engine {
            Compiler::Cranelift => Strategy::Cranelift,
            Compiler::Winch => Strategy::Winch,
        })
        .cranelift_opt_level(OptLevel::Speed)
        .cranelift_debug_verifier(false)
        // Davit registers no unwind tables unless asked, so the peers need not either.
        .native_unwind_info(false)
        .parallel_compilation(threads > 1);
    Ok(Engine::new(&config)?)
}
