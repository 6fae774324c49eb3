//! Large modules from other toolchains, taken out of npm packages and checked by hash.
//!
//! They need their JavaScript hosts to run, so they measure compilation only.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::GzDecoder;
use fs_err as fs;
use sha2::{Digest, Sha256};

use super::{output_folder, scratch_beside};
use crate::tool::NPM;

/// A module inside an npm package.
pub struct LargeModule {
    /// The name in reports.
    pub name: &'static str,
    package: &'static str,
    path_in_package: &'static str,
    sha256: &'static str,
}

/// The `large` suite.
pub const LARGE_MODULES: &[LargeModule] = &[
    LargeModule {
        name: "esbuild",
        package: "esbuild-wasm@0.21.5",
        path_in_package: "esbuild.wasm",
        sha256: "711d62484385c29d64ddcdc4c0beb3fb7903635a41bafffeb652938ee8480587",
    },
    LargeModule {
        name: "swc",
        package: "@swc/wasm@1.3.100",
        path_in_package: "wasm_bg.wasm",
        sha256: "8268103135d9553befa1a607c2c407d95c4736e3e312d9b201c035a80515a0d6",
    },
    LargeModule {
        name: "pyodide",
        package: "pyodide@0.25.1",
        path_in_package: "pyodide.asm.wasm",
        sha256: "aa920641c032c3db42eb1fb018eec611dbef96f0fa4dbdfa6fe3cb1b335aed3c",
    },
    LargeModule {
        name: "sqljs",
        package: "sql.js@1.10.3",
        path_in_package: "dist/sql-wasm.wasm",
        sha256: "d7e61b828523001f26ce0b3f88dabcf6c12e5e6edf80eb4f08b26ac7b946ff88",
    },
];

impl LargeModule {
    /// The module's path, after downloading it if needed and checking its hash.
    pub fn fetch(&self) -> Result<PathBuf> {
        let path = output_folder().join(format!("large/{}.wasm", self.name));
        if path.is_file() {
            self.check(&fs::read(&path)?)
                .with_context(|| format!("delete {} to fetch it again", path.display()))?;
        } else {
            self.download(&path).with_context(|| format!("cannot fetch {}", self.package))?;
        }
        Ok(path)
    }

    fn download(&self, path: &Path) -> Result<()> {
        eprintln!("fetching {}", self.package);
        let scratch = scratch_beside(path)?;
        let scratch = scratch.path();
        let tarball = NPM.run(scratch, |npm| npm.args(["pack", "--loglevel=error", self.package]))?;
        let bytes = self.unpack(fs::File::open(scratch.join(str::from_utf8(&tarball)?.trim()))?)?;
        self.check(&bytes)?;
        let whole = scratch.join("module");
        fs::write(&whole, bytes)?;
        Ok(fs::rename(whole, path)?)
    }

    fn unpack(&self, tarball: impl Read) -> Result<Vec<u8>> {
        let wanted = Path::new("package").join(self.path_in_package);
        for entry in tar::Archive::new(GzDecoder::new(tarball)).entries()? {
            let mut entry = entry?;
            if entry.path()? == wanted {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                return Ok(bytes);
            }
        }
        bail!("the package holds no {}", self.path_in_package)
    }

    fn check(&self, bytes: &[u8]) -> Result<()> {
        let found = format!("{:x}", Sha256::digest(bytes));
        ensure!(found == self.sha256, "{} has SHA-256 {found}, not {}", self.name, self.sha256);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_pinned_bytes_pass() {
        let sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
        let module = LargeModule { sha256, ..LARGE_MODULES[0] };
        assert!(module.check(b"abc").is_ok());
        assert!(module.check(b"abd").unwrap_err().to_string().contains(sha256));
    }
}
