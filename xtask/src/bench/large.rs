//! The `large` suite: big modules from Go, Rust and Emscripten, compiled only.

use anyhow::Result;

use super::Args;
use super::engine::Engine;
use super::figure::Figure;
use super::modules::{self, Module};
use super::report::Report;
use crate::workloads::{LARGE_MODULES, expected_folder};

/// The other optimizing compilers would take many minutes.
const ENGINES: &[Engine] = &[Engine::Davit, Engine::Cranelift, Engine::Winch];

/// Measures the large modules, downloading any that are missing.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    let large = LARGE_MODULES.iter().filter(|module| args.selects(module.name));
    let modules = large.map(|module| Module::open(module.fetch()?, &expected_folder(), args.quick));
    modules::compare(&modules.collect::<Result<Vec<_>>>()?, ENGINES, args, report)
}
