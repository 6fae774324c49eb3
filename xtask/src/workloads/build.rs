//! Compiles a [`Program`] with clang, for WASI or natively.
//!
//! The same toolchain gives the same bytes in any checkout: clang runs in a scratch folder
//! where the sources are linked by relative names, and objects are linked in name order.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fs_err as fs;
use fs_err::os::unix::fs::symlink;
use rayon::prelude::*;
use serde::Deserialize;

use super::recipes::{Library, Program};
use super::{output_folder, scratch_beside, source_folder};
use crate::tool::{CARGO, CLANG};

/// Without contraction, floating-point results are the same natively and as Wasm.
const COMMON_FLAGS: &str = "-O2 -ffp-contract=off -DNDEBUG -w -Iheaders";

/// What a program is compiled for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Platform {
    /// A Wasm 2.0 module without SIMD.
    Wasi,
    /// A module with the 128-bit vectors that clang's vectorizers make.
    WasiSimd,
    /// An executable for this machine.
    Native,
}

impl Platform {
    /// Where [`build`] puts `program`.
    pub fn output(self, program: &Program) -> PathBuf {
        output_folder().join(match self {
            Self::Wasi => format!("programs/{}.wasm", program.name),
            Self::WasiSimd => format!("simd/{}.wasm", program.name),
            Self::Native => format!("native/{}", program.name),
        })
    }

    fn compile_flags(self) -> &'static [&'static str] {
        const WASI: &str = "--target=wasm32-wasi -mbulk-memory -msign-ext -mnontrapping-fptoint";
        match self {
            Self::Wasi => &[WASI],
            Self::WasiSimd => &[WASI, "-msimd128"],
            Self::Native => &[],
        }
    }

    fn link_flags(self) -> &'static str {
        match self {
            // No `-O`: with it clang would also run wasm-opt wherever that is installed.
            Self::Wasi | Self::WasiSimd => {
                "--target=wasm32-wasi -Wl,--strip-debug,--stack-first,-z,stack-size=1048576"
            }
            Self::Native => "-lm",
        }
    }
}

/// Builds `program` afresh and returns its path.
pub fn build(program: &Program, platform: Platform, extra_flags: &[String]) -> Result<PathBuf> {
    eprintln!("building {}", program.name);
    let output = platform.output(program);
    let scratch = scratch_beside(&output)?;
    let scratch = scratch.path();
    // The linker records this name in the module.
    let file_name = output.file_name().expect("an output is a file");

    let mut plan = Plan::lay_out(program, scratch)?;
    plan.flags
        .extend(platform.compile_flags().iter().flat_map(|flags| flags.split_whitespace()).map(String::from));
    plan.flags.extend_from_slice(extra_flags);
    CLANG.run(scratch, |clang| clang.arg("--version"))?;
    let advice =
        || format!("cannot build {} (if a header or library is missing: {})", program.name, CLANG.install);
    plan.units
        .par_iter()
        .try_for_each(|Unit { object, source }| {
            CLANG
                .run(scratch, |clang| clang.args(&plan.flags).arg("-c").arg(source).arg("-o").arg(object))
                .map(drop)
        })
        .with_context(advice)?;
    let objects = plan.units.iter().map(|unit| &unit.object);
    let link_flags = platform.link_flags().split_whitespace();
    CLANG
        .run(scratch, |clang| clang.args(objects).args(link_flags).arg("-o").arg(file_name))
        .with_context(advice)?;
    fs::rename(scratch.join(file_name), &output)?;
    Ok(output)
}

/// What to compile and how, in paths relative to the scratch folder.
struct Plan {
    flags: Vec<String>,
    /// In link order.
    units: Vec<Unit>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Unit {
    object: PathBuf,
    source: PathBuf,
}

impl Plan {
    /// Fills `scratch` with everything that clang will read.
    fn lay_out(program: &Program, scratch: &Path) -> Result<Self> {
        symlink(source_folder().join("drivers"), scratch.join("drivers"))?;
        for (path, contents) in program.headers {
            let path = scratch.join("headers").join(path);
            fs::create_dir_all(path.parent().expect("a header is in a folder"))?;
            fs::write(path, contents)?;
        }
        let flags = COMMON_FLAGS.split_whitespace().chain(program.flags.split_whitespace());
        // Several libraries have a `NAME.c` of their own.
        let driver =
            Unit { object: "workload_main.o".into(), source: format!("drivers/{}.c", program.name).into() };
        let mut plan = Self { flags: flags.map(String::from).collect(), units: vec![driver] };
        if let Some(library) = &program.library {
            plan.add_library(library, scratch)?;
        }
        plan.units.sort();
        Ok(plan)
    }

    fn add_library(&mut self, library: &Library, scratch: &Path) -> Result<()> {
        symlink(package_folder(library.package)?, scratch.join(library.package))?;
        let root = format!("{}/{}", library.package, library.root);
        self.flags.push(format!("-I{root}"));
        self.flags.extend(library.includes.split_whitespace().map(|folder| format!("-I{root}/{folder}")));

        let prefix = glob::Pattern::escape(&scratch.join(&root).to_string_lossy());
        for pattern in library.sources.split_whitespace() {
            let paths = glob::glob(&format!("{prefix}/{pattern}.c"))?.collect::<Result<Vec<_>, _>>()?;
            ensure!(!paths.is_empty(), "nothing matches {root}/{pattern}.c");
            for path in paths {
                if library.except.split_whitespace().any(|stem| path.with_extension("").ends_with(stem)) {
                    continue;
                }
                let object =
                    Path::new(path.file_name().expect("the pattern names a file")).with_extension("o");
                self.units.push(Unit { object, source: path.strip_prefix(scratch)?.into() });
            }
        }
        Ok(())
    }
}

/// Has cargo download and unpack the source crates, and returns the folder of one.
fn package_folder(name: &str) -> Result<PathBuf> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        manifest_path: PathBuf,
    }

    let json = CARGO.run(&source_folder().join("sources"), |cargo| {
        cargo.args(["metadata", "--quiet", "--locked", "--format-version=1"])
    })?;
    let Metadata { packages } = serde_json::from_slice(&json)?;
    let package = packages.into_iter().find(|package| package.name == name);
    let mut folder = package.with_context(|| format!("the sources manifest lacks {name}"))?.manifest_path;
    folder.pop();
    Ok(folder)
}
