//! `workloads`: builds, downloads or generates the modules that `bench` measures.
//!
//! No module is committed. The programs are compiled from the drivers in `tests/workloads`
//! and from C libraries that crates vendor; the large modules come out of npm packages; the
//! shapes are generated. All land in `target/workloads`.

mod build;
mod large;
mod recipes;
pub mod routine;
pub mod routine_ssa;
mod shapes;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

pub use self::build::Platform;
pub use self::large::LARGE_MODULES;
pub use self::recipes::{OTHER_PROGRAMS, PROGRAMS, Program};
pub use self::shapes::{Form, SHAPES, Shape};
use crate::tool::checkout;

/// The options of `workloads`.
#[derive(clap::Args)]
pub struct Args {
    /// Programs to build afresh, large modules to download, or shapes to write [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Build the programs as native executables instead, from the same C
    #[arg(long)]
    native: bool,
    /// Build the programs with `-msimd128` instead, as `bench simd` measures them
    #[arg(long, conflicts_with_all = ["native", "sizes"])]
    simd: bool,
    /// An extra flag for clang, such as `--cflag=-fno-vectorize`
    #[arg(long = "cflag", value_name = "FLAG", allow_hyphen_values = true)]
    cflags: Vec<String>,
    /// Write the shapes at these sizes [default: the two that `bench growth` measures]
    #[arg(long = "size", value_name = "N,...", value_delimiter = ',', conflicts_with = "native")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    sizes: Vec<u32>,
}

/// Makes the named workloads and prints their paths, one a line.
pub fn run(args: Args) -> Result<()> {
    let (platform, large, shapes) = match (args.native, args.simd) {
        (true, _) => (Platform::Native, &[][..], &[][..]),
        (_, true) => (Platform::WasiSimd, &[][..], &[][..]),
        _ => (Platform::Wasi, LARGE_MODULES, SHAPES),
    };
    let known = all_programs().map(|p| p.name).chain(large.iter().map(|m| m.name));
    let known: Vec<_> = known.chain(shapes.iter().map(|shape| shape.name)).collect();
    for name in &args.names {
        ensure!(known.contains(&name.as_str()), "`{name}` is not one of: {}", known.join(", "));
    }
    let wanted = |name: &str| args.names.is_empty() || args.names.iter().any(|n| n == name);
    for program in all_programs().filter(|program| wanted(program.name)) {
        println!("{}", build::build(program, platform, &args.cflags)?.display());
    }
    for module in large.iter().filter(|module| wanted(module.name)) {
        println!("{}", module.fetch()?.display());
    }
    for shape in shapes.iter().filter(|shape| wanted(shape.name)) {
        let usual = shape.sizes();
        for &size in if args.sizes.is_empty() { &usual[..] } else { &args.sizes } {
            println!("{}", shape.save(size)?.display());
        }
    }
    Ok(())
}

fn all_programs() -> impl Iterator<Item = &'static Program> {
    PROGRAMS.iter().chain(OTHER_PROGRAMS)
}

impl Program {
    /// The program's module, which is built on first use. For plain WASI, a prebuilt one in
    /// `../shared/workloads` beside the checkout comes first.
    pub fn module(&self, platform: Platform) -> Result<PathBuf> {
        let prebuilt = checkout().join(format!("../shared/workloads/{}.wasm", self.name));
        let prebuilt = (platform == Platform::Wasi).then_some(prebuilt);
        let existing = prebuilt.into_iter().chain([platform.output(self)]).find(|path| path.is_file());
        existing.map_or_else(|| build::build(self, platform, &[]), Ok)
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
