//! `wast`: runs WebAssembly conformance scripts, and counts their assertions.
//!
//! Nothing is skipped. A directive that is no assertion counts only if it fails, and so does a script that
//! cannot be read.

mod script;
mod spectest;
mod values;

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use davit_wasm::Engine;
use wast::Wast;

use self::script::{Done, Script};
use crate::program::{located, read_text, tokens};
use crate::run::ExitStatus;
use crate::settings::Settings;

/// The arguments of `wast`.
#[derive(clap::Args)]
pub struct Args {
    /// Scripts, or folders to search for .wast files
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    settings: Settings,
    /// Print the place of each directive before running it
    #[arg(short, long)]
    verbose: bool,
}

/// Runs the command.
pub fn run(args: Args) -> Result<()> {
    let mut scripts = Vec::new();
    for path in &args.paths {
        let before = scripts.len();
        find_scripts(path, &mut scripts)?;
        ensure!(scripts.len() > before, "{} has no .wast file", path.display());
    }
    let engine = Engine::new(args.settings.options())?;
    let mut report = Report { verbose: args.verbose, passed: 0, failed: 0 };
    for path in &scripts {
        if let Err(error) = report.run_script(&engine, path) {
            report.fail(path.display(), &error);
        }
    }
    say(format_args!("{} passed, {} failed", report.passed, report.failed));
    ensure!(report.failed == 0, ExitStatus(1));
    Ok(())
}

/// Adds `path` if it is a file, and else the scripts under it in the order of their names.
fn find_scripts(path: &Path, scripts: &mut Vec<PathBuf>) -> Result<()> {
    if !fs_err::metadata(path)?.is_dir() {
        scripts.push(path.into());
        return Ok(());
    }
    let pattern = format!("{}/**/*.wast", glob::Pattern::escape(&path.to_string_lossy()));
    for script in glob::glob(&pattern)? {
        scripts.push(script?);
    }
    Ok(())
}

struct Report {
    verbose: bool,
    passed: usize,
    failed: usize,
}

impl Report {
    fn run_script(&mut self, engine: &Engine, path: &Path) -> Result<()> {
        let text = read_text(path)?;
        let locate = |error| located(error, path, &text);
        let tokens = tokens(&text).map_err(locate)?;
        let mut script = Script::new(engine)?;
        let (mut line, mut counted) = (1, 0);
        for directive in wast::parser::parse::<Wast>(&tokens).map_err(locate)?.directives {
            let offset = directive.span().offset().max(counted);
            line += text[std::mem::replace(&mut counted, offset)..offset].matches('\n').count();
            let place = format_args!("{}:{line}", path.display());
            if self.verbose {
                say(place);
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| script.run(directive)));
            match outcome.unwrap_or_else(|_| Err(anyhow!("the engine panicked"))) {
                Ok(Done::Assertion) => self.passed += 1,
                Ok(Done::Command) => {}
                Err(error) => self.fail(place, &error),
            }
        }
        Ok(())
    }

    fn fail(&mut self, place: impl std::fmt::Display, error: &anyhow::Error) {
        self.failed += 1;
        say(format_args!("{place}: {error:#}"));
    }
}

/// Prints a line. If nobody is reading, the exit status must still tell the truth, so the run goes on.
fn say(line: std::fmt::Arguments) {
    let _ = writeln!(std::io::stdout(), "{line}");
}
