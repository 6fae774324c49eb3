//! The `programs` suite: real C libraries under small drivers, compiled and run.

use anyhow::Result;

use super::Args;
use super::figure::Figure;
use super::modules::{self, Module};
use crate::workloads::{PROGRAMS, expected_folder};

/// Measures the programs, building any that are missing.
pub fn run(args: &Args) -> Result<Vec<Figure>> {
    let programs = PROGRAMS.iter().filter(|program| args.selects(program.name));
    let modules = programs.map(|program| Module::open(program.module()?, &expected_folder(), args.quick));
    modules::compare("programs", &modules.collect::<Result<Vec<_>>>()?, args)
}
