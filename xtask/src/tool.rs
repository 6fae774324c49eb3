//! Runs external programs, and says what to install when one is missing.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

/// An external program that some subcommand needs.
pub struct Tool {
    program: &'static str,
    /// How to get it, as the second half of a sentence.
    pub install: &'static str,
}

/// Builds the peers and downloads the workloads' C sources.
pub const CARGO: Tool = Tool { program: "cargo", install: "install Rust with rustup" };

/// Compiles the workloads.
pub const CLANG: Tool = Tool {
    program: "clang-19",
    install: "on Debian, run `apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32`",
};

/// Downloads the large modules.
pub const NPM: Tool = Tool { program: "npm", install: "on Debian, run `apt-get install npm`" };

impl Tool {
    /// Runs the program in `folder` and returns its standard output. Its standard error
    /// goes to ours, so that its progress and complaints are seen as they come.
    pub fn run(
        &self,
        folder: &Path,
        arguments: impl FnOnce(&mut Command) -> &mut Command,
    ) -> Result<Vec<u8>> {
        let Self { program, install } = self;
        let mut command = Command::new(program);
        let output = match arguments(&mut command).current_dir(folder).stderr(Stdio::inherit()).output() {
            Err(error) if error.kind() == ErrorKind::NotFound => bail!("`{program}` is missing: {install}"),
            result => result.with_context(|| format!("cannot start `{program}`"))?,
        };
        ensure!(output.status.success(), "`{program}` failed ({})", output.status);
        Ok(output.stdout)
    }
}

/// The root of the checkout that this binary was built from.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is a folder of the checkout")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_tool_says_what_to_install() {
        let tool = Tool { program: "davit-no-such-tool", install: "ask a friend" };
        let error = tool.run(checkout(), |command| command).unwrap_err();
        assert_eq!(error.to_string(), "`davit-no-such-tool` is missing: ask a friend");
    }

    #[test]
    fn a_failing_tool_is_an_error() {
        let error = Tool { program: "false", install: "" }.run(checkout(), |command| command).unwrap_err();
        assert_eq!(error.to_string(), "`false` failed (exit status: 1)");
    }
}
