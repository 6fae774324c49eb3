//! Machine IR that does not come straight from lowering: its text, its passes, and its way through the
//! code generator.

mod files;
mod forms;
mod lowered;
mod passes;

use davit_codegen_x64::{Code, CodeGenerator, Cpu, Target, descriptors, registers};
use davit_ir_lir::text::{self, Item};
use davit_jit_runtime::{Imports, Jit, Module, Options};
use std::path::PathBuf;

/// The levels at which code can run here.
fn cpus() -> impl Iterator<Item = Cpu> {
    [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Some(cpu) <= Cpu::host())
}

fn parse(source: &str, cpu: Cpu) -> Result<Vec<Item>, text::ParseError> {
    Ok(text::parse(source, descriptors(cpu), &registers::NAMES)?.functions)
}

/// The code of `item`, which was read from `source`.
fn generate(source: &str, item: &Item, target: &Target) -> anyhow::Result<Code> {
    let mut generator = CodeGenerator::default();
    let loaded = match &item.allocation {
        Some(allocation) => generator.load_allocated(target, &item.func, allocation),
        None => generator.load(target, &item.func),
    };
    loaded.map_err(|error| item.locate(source, error))?;
    if item.allocation.is_none() {
        generator.allocate(true)?;
    }
    Ok(generator.emit(false)?.clone())
}

fn link(items: &[Item], cpu: Cpu) -> Module {
    let jit =
        Jit::with_options(Options { target: Target::new(cpu), verify: true, ..Options::default() }).unwrap();
    let functions: Vec<_> = items.iter().map(|item| (&item.func, item.allocation.as_ref())).collect();
    jit.compile_lir(&functions, &[], &Imports::new()).unwrap_or_else(|error| panic!("{error}"))
}

/// The path and text of each test file with this extension.
fn sources(extension: &str) -> Vec<(PathBuf, String)> {
    let entries = walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/files")).sort_by_file_name();
    let paths = entries.into_iter().map(|entry| entry.unwrap().into_path());
    let chosen = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    chosen.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}
