//! Runs each `.ir` file under `tests/files`, and a generated file for each pure opcode.
//!
//! A file must round-trip. Its calls are made in the interpreter and in code compiled at each
//! optimization level for each CPU level that the host has; results, traps, exits and memory must all agree.
//! The directives, which are comments, are listed in `tests/files/README.md`.

mod boundaries;
mod calls;
mod directives;
mod engines;
mod host;
mod managed;
mod opcodes;
mod vectors;

use anyhow::{Context, Result, bail, ensure};
use davit_jit_runtime::ir::{Opcode, Type, text};
use davit_jit_runtime::ssa::verify;
use directives::{Check, Directive};
use engines::Compiled;
use libtest_mimic::{Arguments, Trial};
use std::path::Path;

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("files");
    let paths = walkdir::WalkDir::new(&root).sort_by_file_name().into_iter().map(|e| e.unwrap().into_path());
    let files = paths.filter(|path| path.extension().is_some_and(|extension| extension == "ir"));
    let name = |path: &Path| path.strip_prefix(&root).unwrap().display().to_string();
    let files: Vec<_> = files.map(|path| (name(&path), std::fs::read_to_string(path).unwrap())).collect();

    let sources: Vec<_> = files.iter().map(|file| file.1.clone()).collect();
    let mut trials = vec![trial("coverage".into(), move || check_coverage(&sources))];
    trials.extend(files.into_iter().map(|(name, source)| trial(name, move || check_file(&source))));
    for op in Opcode::ALL.iter().copied().filter(|&op| opcodes::is_generated(op)) {
        trials.push(trial(format!("generated/{}", op.name()), move || check_file(&opcodes::file(op))));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn trial(name: String, test: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    Trial::test(name, || test().map_err(|error| format!("{error:#}").into()))
}

fn check_file(source: &str) -> Result<()> {
    let directives = directives::read(source)?;
    ensure!(!directives.is_empty(), "the file checks nothing");
    if let Ok(module) = text::parse(source) {
        let printed = module.to_string();
        ensure!(text::parse(&printed)?.to_string() == printed, "this does not round-trip:\n{printed}");
    }
    let mut module = match (text::parse_checked(source, verify), &directives[..]) {
        (Err(error), &[Directive { line, check: Check::Error(cause), .. }]) => {
            ensure!(error.line == line && error.cause.contains(cause), "another error came: {error}");
            return Ok(());
        }
        (parsed, _) => parsed?,
    };
    managed::split_generators(&mut module)?;
    let compiled = Compiled::all(&module)?;
    let mut caller = calls::Caller::new(&module, &compiled)?;
    // Where the last pattern matched, so that the next one for the same listing looks below it.
    let mut progress = std::collections::HashMap::new();
    for Directive { line, function, check } in directives {
        let subject = || module.functions.get(function.wrapping_sub(1)).context("no function comes before");
        let mut run = || match &check {
            Check::Error(_) => bail!("no error came"),
            Check::Run(call) => caller.run(call),
            Check::Sweep => caller.sweep(subject()?),
            Check::Pattern(pattern) => {
                compiled.iter().filter(|c| c.shows(pattern)).try_for_each(|compiled| {
                    let listing = compiled.listing(subject()?.id, pattern.listing);
                    let from = progress.entry((function, pattern.listing, compiled.to_string())).or_insert(0);
                    pattern.check(&listing, from).with_context(|| compiled.to_string())
                })
            }
        };
        run().with_context(|| format!("line {line}"))?;
    }
    Ok(())
}

/// The files, even without the generated ones, must use every type, and every opcode but those of vectors.
fn check_coverage(sources: &[String]) -> Result<()> {
    let modules: Vec<_> =
        sources.iter().filter_map(|source| text::parse_checked(source, verify).ok()).collect();
    let nodes = || modules.iter().flat_map(|module| &module.functions).flat_map(|func| func.nodes.values());
    let ops = Opcode::ALL
        .iter()
        .filter(|&&op| op != Opcode::Alias && !op.is_vector() && nodes().all(|node| node.op != op));
    let types = Type::ALL.into_iter().filter(|&ty| nodes().all(|node| node.ty != ty));
    let unused: Vec<_> = ops.map(|op| op.name()).chain(types.map(Type::name)).collect();
    ensure!(unused.is_empty(), "no file uses {}", unused.join(", "));
    Ok(())
}
