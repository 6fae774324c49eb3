//! `compile`: does all the work up to callable code, and shows any stage of it.

mod assembly;
mod dot;
mod emit;
mod html;
mod plain;

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;

use self::emit::{Emitter, Selection};
use crate::program::Input;

/// The arguments of `compile`.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    input: Input,
    /// What to write: the stages ssa, a pass's name, opt, lir, regalloc, asm or all; as text, html, dot or bin
    #[arg(long, value_name = "STAGE,...", value_delimiter = ',')]
    emit: Vec<String>,
    /// Write only the functions of this name [default stage: asm]
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Write to this file instead of standard output [default stage: bin]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let mut options = args.input.settings.options();
    let default_stage = args.output.as_ref().map(|_| "bin").or(args.function.as_ref().map(|_| "asm"));
    let stages =
        if args.emit.is_empty() { Vec::from_iter(default_stage.map(String::from)) } else { args.emit };

    let stats = if stages.is_empty() {
        args.input.cost(options)?
    } else {
        let selection = Selection::new(stages, args.function, &args.input, &options)?;
        options.target.debug_info = true;
        // A file is written only once all is well, whereas standard output shows how far a failure got.
        let out: Box<dyn Write + Send> = match args.output {
            Some(path) => Box::new(WholeFile { path, bytes: Vec::new() }),
            None => Box::new(BufWriter::new(io::stdout())),
        };
        let emitter = Arc::new(Mutex::new(Some(Emitter::new(selection, out))));
        let observer = emitter.clone();
        options.observer = Some(Arc::new(move |body, stage| {
            observer
                .lock()
                .expect(UNPOISONED)
                .iter_mut()
                .for_each(|emitter| emitter.observe(body.func(), stage));
        }));
        let compiled = args.input.cost(options);
        let emitter = emitter.lock().expect(UNPOISONED).take();
        let stats = compiled?;
        emitter.map_or(Ok(()), Emitter::finish)?;
        stats
    };
    if args.input.stats { stats.print() } else { Ok(()) }
}

const UNPOISONED: &str = "a panic in the observer ends the command";

/// Output that reaches its file only when it is flushed.
struct WholeFile {
    path: PathBuf,
    bytes: Vec<u8>,
}

impl Write for WholeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        fs_err::write(&self.path, &self.bytes)
    }
}
