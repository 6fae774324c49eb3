//! The `programs`, `others` and `simd` suites: real C libraries under small drivers, compiled and run.

use anyhow::Result;
use clap::ValueEnum;

use super::Args;
use super::engine::Engine;
use super::figure::Figure;
use super::modules::{self, Module};
use super::report::Report;
use crate::workloads::{Platform, Program, expected_folder};

/// Measures `programs` as built for `platform`, building any that are missing.
pub fn run(
    programs: &[Program],
    platform: Platform,
    args: &Args,
    report: &mut Report,
) -> Result<Vec<Figure>> {
    let programs = programs.iter().filter(|program| args.selects(program.name));
    let modules =
        programs.map(|program| Module::open(program.module(platform)?, &expected_folder(), args.quick));
    modules::compare(&modules.collect::<Result<Vec<_>>>()?, Engine::value_variants(), args, report)
}
