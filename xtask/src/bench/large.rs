//! The `large` suite: big modules from Go, Rust and Emscripten, compiled only.

use anyhow::Result;

use super::Args;
use super::figure::Figure;
use super::modules::{self, Module};
use crate::workloads::{LARGE_MODULES, expected_folder};

/// Measures the large modules, downloading any that are missing.
pub fn run(args: &Args) -> Result<Vec<Figure>> {
    let large = LARGE_MODULES.iter().filter(|module| args.selects(module.name));
    let modules = large.map(|module| Module::open(module.fetch()?, &expected_folder(), args.quick));
    modules::compare("large", &modules.collect::<Result<Vec<_>>>()?, args)
}
