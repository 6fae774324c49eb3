//! A folder of the user's own modules in place of a suite.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::Args;
use super::engine::Engine;
use super::figure::Figure;
use super::modules::{self, Module};
use super::report::Report;

/// Measures every `NAME.wasm` in `folder`, against the `NAME.expected` beside it if any.
pub fn run(folder: &Path, args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    let mut paths = files(folder, "wasm")?;
    ensure!(!paths.is_empty(), "{} holds no .wasm file", folder.display());
    paths.retain(|path| args.selects(&modules::name_of(path)));

    let modules = paths.into_iter().map(|path| Module::open(path, folder, args.quick));
    modules::compare(&modules.collect::<Result<Vec<_>>>()?, Engine::value_variants(), args, report)
}

/// The files in `folder` that have `extension`, sorted.
pub fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut paths = fs_err::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|own| own == extension));
    paths.sort();
    Ok(paths)
}
