//! Times the text parser, the reference interpreter and every `--emit` on a shape.
//!
//! In a process of their own, the parser reads what `--emit ssa` wrote, and the interpreter runs that. Its
//! result is checked, which also vouches for Davit's code at sizes on which Cranelift is cut off.

use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use comfy_table::Table;
use davit_interp::Interpreter;
use davit_jit_runtime::ir::text;
use davit_jit_runtime::ssa;
use davit_wasm::{Engine, Imports, Module, Store, Wasi};

use super::super::engine::{Job, Launcher};
use super::super::probe::feed;
use super::super::{child, report};
use super::{CUT_OFF, Subject};
use crate::stats::millis;
use crate::workloads::Form;
use crate::workloads::routine::Memory;

/// `all` includes the stage after each pass.
const STAGES: [&str; 7] = ["ssa", "opt", "lir", "regalloc", "asm", "all", "bin"];
/// How often the interpreter calls a routine.
const CALLS: usize = 32;

/// The table of these rows.
pub(super) fn table(rows: Vec<Vec<String>>) -> Table {
    report::numeric_table(["shape"].into_iter().chain(STAGES).chain(["parser", "interpreter"]), rows)
}

/// The cells for the shape `name`.
pub(super) fn row(name: &str, davit: &Launcher, small: &Subject, large: &Subject) -> Result<Vec<String>> {
    let cell = |(small, large): (f64, f64)| format!("{large:.0} ({:.1})", large / small);
    let cells = times(davit, small)?.into_iter().zip(times(davit, large)?).map(cell);
    Ok([name.to_owned()].into_iter().chain(cells).collect())
}

fn times(davit: &Launcher, subject: &Subject) -> Result<Vec<f64>> {
    let (mut times, mut source) = (Vec::new(), Vec::new());
    for stage in STAGES {
        let mut command = davit.module_command(&subject.path, Job::Compile { threads: 1 })?;
        let finished = child::run(command.args(["--emit", stage]), Some(CUT_OFF));
        let finished = finished.with_context(|| format!("--emit {stage}"))?;
        times.push(finished.wall_ms);
        if stage == "ssa" {
            source = finished.output;
        }
    }
    let file = tempfile::NamedTempFile::new()?;
    fs_err::write(file.path(), source)?;
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["bench", "interpret"]).arg(file.path());
    command.args(matches!(subject.form, Form::Routine(_)).then_some("--routine"));
    let (parse_ms, interpret_ms, got): (f64, f64, u64) =
        serde_json::from_slice(&child::run(&mut command, Some(CUT_OFF))?.output)?;
    times.extend([parse_ms, interpret_ms]);
    let wanted = match subject.form {
        Form::Wasm(_) => run_main(&fs_err::read(&subject.path)?)?,
        Form::Routine(kind) => {
            let (routine, memory) = (kind.generate(subject.size, 0), &mut Memory::new(0));
            feed(CALLS, |input| Ok(routine.evaluate(input, memory)))?
        }
    };
    ensure!(got == wanted, "at size {}, the interpreter gives {got:#x}, not {wanted:#x}", subject.size);
    Ok(times)
}

/// The command line of the process that parses and interprets.
#[derive(clap::Args)]
pub struct Interpret {
    /// A shape's SSA, which is trusted as by `run`
    file: PathBuf,
    /// The shape is a routine, not a Wasm module
    #[arg(long)]
    routine: bool,
}

impl Interpret {
    /// Prints the parser's time, the interpreter's time and the result, as a JSON array.
    pub fn serve(&self) -> Result<()> {
        let (source, start) = (fs_err::read_to_string(&self.file)?, Instant::now());
        let module = text::parse_checked(&source, ssa::verify)?;
        let (parse_ms, start) = (millis(start.elapsed()), Instant::now());
        let result = interpret(&module, self.routine)?;
        Ok(serde_json::to_writer(std::io::stdout(), &(parse_ms, millis(start.elapsed()), result))?)
    }
}

fn interpret(module: &text::Module, is_routine: bool) -> Result<u64> {
    let main = module.decls.find("main").context("the shape has no `main`")?;
    let mut interpreter = Interpreter::new(&module.functions)?;
    // A Wasm shape's instance is one page of memory with its fields just below, and all that `main` reads
    // of either starts as zero.
    let mut instance = vec![0_u8; 2 << 16];
    let page = instance[1 << 16..].as_ptr_range();
    interpreter.allow_access(page.start as usize..page.end as usize);
    let context = instance.as_mut_ptr() as u64 + (1 << 16);
    let mut call = |args: &[u64]| {
        // SAFETY: a generated shape touches only the instance or the memory that it is given.
        let results = unsafe { interpreter.call(main, args) };
        Ok(results.map_err(|stop| anyhow!("{stop}"))?[0])
    };
    if !is_routine {
        return call(&[context]);
    }
    let mut memory = Memory::new(0);
    feed(CALLS, |input| call(&[input, memory.pointer() as u64]))
}

/// The result of a Wasm shape's compiled `main`.
fn run_main(bytes: &[u8]) -> Result<u64> {
    let engine = Engine::new(Default::default())?;
    let (mut store, mut imports) = (Store::new(&engine), Imports::default());
    Wasi::default().define(&mut store, &mut imports)?;
    let instance = store.instantiate(&Module::new(&engine, bytes)?, &imports)?;
    Ok(store.invoke(instance, "main", &[])?[0].bits())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::workloads::SHAPES;

    #[test]
    fn wasm_shapes_run_with_a_result_that_depends_on_their_size() {
        for shape in SHAPES.iter().filter(|shape| matches!(shape.form, Form::Wasm(_))) {
            let mut results = HashSet::new();
            for size in [1, 2, 3, 50] {
                let result = run_main(&shape.generate(size).unwrap()).unwrap();
                assert!(results.insert(result), "{} at {size}", shape.name);
            }
        }
    }
}
