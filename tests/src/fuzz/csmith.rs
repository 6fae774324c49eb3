//! The `csmith` target: random C programs, compiled to Wasm and run by Davit, against their native checksums.
//!
//! On Debian it needs `csmith libcsmith-dev clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32`.

use super::{Case, Choices, file, settings};
use anyhow::{Context, Result, ensure};
use davit_wasm::{Engine, Imports, Module, Store, Wasi};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::path::Path;
use std::process::Command;
use std::{fmt, fs, io};

/// Csmith's programs need not end. One that runs natively for longer than this many seconds is left out.
const NATIVE_SECONDS: &str = "0.3";
/// The status with which `timeout` says so.
const TIMED_OUT: i32 = 124;
const CLANG: &str = "clang-19 -w -I/usr/include/csmith program.c";

#[derive(Serialize, Deserialize)]
struct Program {
    seed: u32,
    functions: u32,
    level: char,
    has_extensions: bool,
    #[serde(skip)]
    ends: Cell<bool>,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let (seed, functions, level) = (c.bits() as u32, c.pick(&[2, 5, 10, 10]), c.pick(&['0', '1', '2', 's']));
    Box::new(Program { seed, functions, level, has_extensions: c.pick(&[false, true]), ends: false.into() })
}

pub(super) fn read(text: &str) -> Result<Box<dyn Case>> {
    Ok(Box::new(file::read::<Program>(text)?.1))
}

impl Program {
    fn generate(&self) -> String {
        format!("csmith --seed {} --max-funcs {}", self.seed, self.functions)
    }

    fn compile(&self) -> String {
        let extensions = if self.has_extensions { " -msimd128 -mtail-call" } else { "" };
        format!(
            "{CLANG} -O{} --target=wasm32-wasi -mbulk-memory{extensions} -Wl,-z,stack-size=1048576",
            self.level
        )
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (generate, compile) = (self.generate(), self.compile());
        file::write(
            f,
            format_args!("{generate} > program.c    (and then each suffix L made LL)\n{compile}"),
            self,
        )
    }
}

impl Case for Program {
    fn judge(&self) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let folder = folder.path();
        // `long` has 32 bits in Wasm, and Csmith uses it only for the types of constants.
        let long = regex_lite::Regex::new(r"\b((?:0x[0-9A-F]+|[0-9]+)U?L)\b")?;
        fs::write(folder.join("program.c"), &*long.replace_all(&output(&self.generate(), folder)?, "${1}L"))?;
        output(&format!("{CLANG} -o native"), folder)?;
        let native =
            Command::new("timeout").args([NATIVE_SECONDS, "./native"]).current_dir(folder).output()?;
        if native.status.code() == Some(TIMED_OUT) {
            return Ok(());
        }
        ensure!(native.status.success(), "the native program fails ({})", native.status);
        self.ends.set(true);
        output(&format!("{} -o program.wasm", self.compile()), folder)?;
        let (bytes, expected) = (fs::read(folder.join("program.wasm"))?, String::from_utf8(native.stdout)?);
        for (name, options) in settings::all() {
            let found = run(&Engine::new(options)?, &bytes).with_context(|| name.clone())?;
            ensure!(
                found == expected && !found.is_empty(),
                "{name}, it prints {found:?}, and natively {expected:?}"
            );
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.ends.get().into()
    }
}

fn output(command: &str, folder: &Path) -> Result<String> {
    let (program, arguments) = command.split_once(' ').expect("the command has arguments");
    let output = Command::new(program).args(arguments.split(' ')).current_dir(folder).output();
    let output =
        output.with_context(|| format!("cannot start `{program}`; docs/testing.md says what to install"))?;
    ensure!(output.status.success(), "`{command}` fails: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn run(engine: &Engine, bytes: &[u8]) -> Result<String> {
    let (mut store, mut imports, (reader, writer)) = (Store::new(engine), Imports::default(), io::pipe()?);
    Wasi::default().args(["program"]).stdout(writer).define(&mut store, &mut imports)?;
    let instance = store.instantiate(&Module::new(engine, bytes)?, &imports)?;
    store.invoke(instance, "_start", &[])?;
    drop(store);
    Ok(io::read_to_string(reader)?)
}
