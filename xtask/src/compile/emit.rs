//! Writes the chosen stages of the chosen functions, as the pipeline shows them.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use davit_jit_runtime::codegen::Code;
use davit_jit_runtime::ir::{Function, text};
use davit_jit_runtime::{Options, Stage};

use super::assembly::Assembly;

/// The stages after the last pass whose output is text.
const LATE_STAGES: [&str; 4] = ["opt", "lir", "regalloc", "asm"];
/// What fills the space between functions: `int3`.
const PADDING: u8 = 0xcc;

/// What is to be written.
pub struct Selection {
    stages: Vec<String>,
    function: Option<String>,
}

impl Selection {
    /// Checks `stages` against the pipeline of `options`.
    pub fn new(mut stages: Vec<String>, function: Option<String>, options: &Options) -> Result<Self> {
        let passes = options.pipeline.names(options.opt_level);
        let textual: Vec<_> =
            ["ssa"].into_iter().chain(passes).chain(LATE_STAGES).map(String::from).collect();
        for stage in &stages {
            match stage.as_str() {
                "bin" => ensure!(stages.len() == 1, "`bin` cannot be written together with another stage"),
                _ if stage == "all" || textual.contains(stage) => {}
                _ => bail!(
                    "there is no stage `{stage}` at this level, only {}, all and bin",
                    textual.join(", ")
                ),
            }
        }
        if stages.iter().any(|stage| stage == "all") {
            stages = textual;
        }
        Ok(Self { stages, function })
    }

    fn has(&self, stage: &str) -> bool {
        self.stages.iter().any(|chosen| chosen == stage)
    }
}

/// Observes the pipeline. After a failed write it writes no more, and [`Emitter::finish`] says why.
pub struct Emitter {
    selection: Selection,
    out: Box<dyn Write + Send>,
    outcome: io::Result<()>,
    /// Whether any function was chosen.
    matched: bool,
    /// One stage of every function's SSA, to be written as a file that can be read again.
    module: text::Module,
    code_bytes: usize,
}

impl Emitter {
    /// An emitter that flushes `out` only in [`Emitter::finish`].
    pub fn new(selection: Selection, out: Box<dyn Write + Send>) -> Self {
        Self {
            selection,
            out,
            outcome: Ok(()),
            matched: false,
            module: text::Module::default(),
            code_bytes: 0,
        }
    }

    /// Takes note of `func` at the end of `stage`.
    pub fn observe(&mut self, func: &Function, stage: Stage) {
        if self.outcome.is_ok() && self.selection.function.as_deref().is_none_or(|name| name == func.name()) {
            self.matched = true;
            self.outcome = self.write(func, stage);
        }
    }

    /// Completes the output.
    pub fn finish(mut self) -> Result<()> {
        self.outcome?;
        if let Some(name) = self.selection.function {
            ensure!(self.matched, "there is no function `{name}`");
        }
        if !self.module.functions.is_empty() {
            write!(self.out, "{}", self.module)?;
        }
        Ok(self.out.flush()?)
    }

    fn write(&mut self, func: &Function, stage: Stage) -> io::Result<()> {
        match stage {
            Stage::Built => self.ssa("ssa", func),
            Stage::Pass(name) => self.ssa(name, func),
            Stage::Lowered(lir) => {
                self.ssa("opt", func).and_then(|()| self.text("lir", func, &lir.listing()))
            }
            Stage::Allocated(lir) => self.text("regalloc", func, &lir.listing()),
            Stage::Emitted { code, .. } if self.selection.has("bin") => self.binary(code),
            Stage::Emitted { code, annotations } => {
                self.text("asm", func, &Assembly { func, code, annotations })
            }
        }
    }

    fn ssa(&mut self, stage: &str, func: &Function) -> io::Result<()> {
        if self.selection.function.is_some() || self.selection.stages != [stage] {
            return self.text(stage, func, func);
        }
        // Of a pass that runs more than once, the last run counts.
        self.module.functions.pop_if(|last| last.id == func.id);
        self.module.functions.push(func.clone());
        self.module.decls = func.decls.clone();
        Ok(())
    }

    fn text(&mut self, stage: &str, func: &Function, listing: &dyn Display) -> io::Result<()> {
        if !self.selection.has(stage) {
            return Ok(());
        }
        writeln!(self.out, "; {stage}: {}\n{}\n", func.name().escape_debug(), listing.to_string().trim_end())
    }

    fn binary(&mut self, code: &Code) -> io::Result<()> {
        let start = self.code_bytes.next_multiple_of(code.align as usize);
        self.out.write_all(&vec![PADDING; start - self.code_bytes])?;
        self.code_bytes = start + code.bytes.len();
        self.out.write_all(&code.bytes)
    }
}
