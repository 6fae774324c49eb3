//! `cargo xtask fuzz`: hands over to the fuzzer in `tests`, so that other commands need not build its oracles.

use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

use crate::tool::checkout;

/// What to fuzz, and for how long.
#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Args {
    /// The fuzzer's own arguments, which `cargo xtask fuzz --help` lists
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<String>,
}

/// Builds the fuzzer and becomes it.
pub fn run(args: Args) -> anyhow::Result<()> {
    let mut cargo = Command::new("cargo");
    cargo.args(["run", "--release", "--quiet", "--package", "davit-tests", "--bin", "fuzz", "--"]);
    Err(cargo.args(args.arguments).current_dir(checkout()).exec()).context("cannot start `cargo`")
}
