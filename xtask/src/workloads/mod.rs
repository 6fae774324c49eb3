//! `workloads`: builds or downloads the modules that `bench` measures.
//!
//! No module is committed. The programs are compiled from the drivers in `tests/workloads`
//! and from C libraries that crates vendor; the large modules come out of npm packages.
//! Both land in `target/workloads`.

mod build;
mod large;
mod recipes;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use self::build::Platform;
pub use self::large::LARGE_MODULES;
pub use self::recipes::{PROGRAMS, Program};
use crate::tool::checkout;

/// The options of `workloads`.
#[derive(clap::Args)]
pub struct Args {
    /// Programs to build afresh, or large modules to download [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Build the programs as native executables instead, from the same C
    #[arg(long)]
    native: bool,
    /// An extra flag for clang, such as `--cflag=-fno-vectorize`
    #[arg(long = "cflag", value_name = "FLAG", allow_hyphen_values = true)]
    cflags: Vec<String>,
}

/// Makes the named workloads and prints their paths, one a line.
pub fn run(args: Args) -> Result<()> {
    let (platform, large) =
        if args.native { (Platform::Native, &[][..]) } else { (Platform::Wasi, LARGE_MODULES) };
    let known: Vec<_> = PROGRAMS.iter().map(|p| p.name).chain(large.iter().map(|m| m.name)).collect();
    for name in &args.names {
        ensure!(known.contains(&name.as_str()), "`{name}` is not one of: {}", known.join(", "));
    }
    let wanted = |name: &str| args.names.is_empty() || args.names.iter().any(|n| n == name);
    for program in PROGRAMS.iter().filter(|program| wanted(program.name)) {
        println!("{}", build::build(program, platform, &args.cflags)?.display());
    }
    for module in large.iter().filter(|module| wanted(module.name)) {
        println!("{}", module.fetch()?.display());
    }
    Ok(())
}

impl Program {
    /// The program's module: a prebuilt one from `../shared/workloads` beside the checkout
    /// if there is one, and otherwise our own build, which is made on first use.
    pub fn module(&self) -> Result<PathBuf> {
        let prebuilt = checkout().join(format!("../shared/workloads/{}.wasm", self.name));
        let existing = [prebuilt, Platform::Wasi.output(self)].into_iter().find(|path| path.is_file());
        existing.map_or_else(|| build::build(self, Platform::Wasi, &[]), Ok)
    }
}

/// The folder that holds `NAME.expected` and `NAME.quick.expected` for every program.
pub fn expected_folder() -> PathBuf {
    source_folder().join("expected")
}

fn source_folder() -> PathBuf {
    checkout().join("tests/workloads")
}

fn output_folder() -> PathBuf {
    checkout().join("target/workloads")
}

/// A scratch folder from which a finished file can be renamed to `output`, so that an
/// interrupted run never leaves half a module under its final name.
fn scratch_beside(output: &Path) -> Result<tempfile::TempDir> {
    let folder = output.parent().expect("outputs are named inside `output_folder`");
    fs_err::create_dir_all(folder)?;
    Ok(tempfile::tempdir_in(folder)?)
}
