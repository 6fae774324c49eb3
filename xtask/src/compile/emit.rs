//! Picks the chosen stages of the chosen functions from what the pipeline shows, and hands them to a format.

use std::fmt::{self, Display};
use std::io::{self, Write};

use anyhow::{Result, bail, ensure};
use davit_jit_runtime::codegen::CodeGenerator;
use davit_jit_runtime::ir::Function;
use davit_jit_runtime::{Options, Stage};

use super::assembly::Assembly;
use super::dot::Graphs;
use super::html::Page;
use super::plain::{Binary, Listings, SsaFile};
use crate::program::Input;

/// What `--emit` takes besides stages. Without any, the output is text.
const FORMATS: [&str; 3] = ["html", "dot", "bin"];

/// A function at one stage. It prints as text.
pub enum View<'a> {
    /// SSA.
    Ssa(&'a Function),
    /// The machine IR that the generator holds.
    Lir(&'a CodeGenerator),
    /// Machine code.
    Asm(Assembly<'a>),
}

impl Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ssa(func) => func.fmt(f),
            Self::Lir(generator) => generator.listing().fmt(f),
            Self::Asm(assembly) => assembly.fmt(f),
        }
    }
}

/// A way to write what is chosen.
pub trait Format: Send {
    /// Takes the function `name` at the end of `stage`. A function's stages come together, and in order.
    fn show(&mut self, out: &mut dyn Write, name: &str, stage: &str, view: &View) -> io::Result<()>;

    /// Follows the last stage of each function.
    fn end_function(&mut self, _out: &mut dyn Write, _name: &str) -> io::Result<()> {
        Ok(())
    }

    /// Follows the last function.
    fn end(&mut self, _out: &mut dyn Write) -> io::Result<()> {
        Ok(())
    }
}

/// What is to be written, and how.
pub struct Selection {
    stages: Vec<String>,
    function: Option<String>,
    format: Box<dyn Format>,
}

impl Selection {
    /// Reads the words of `--emit`, whose stages must be in the pipeline of `options`.
    pub fn new(
        words: Vec<String>,
        function: Option<String>,
        input: &Input,
        options: &Options,
    ) -> Result<Self> {
        let (formats, mut stages): (Vec<_>, Vec<_>) =
            words.into_iter().partition(|word| FORMATS.contains(&&**word));
        let [ssa, lir] = options.pipeline.names_by_kind(options.opt_level);
        let is_lir = input.extension() == "lir";
        let ssa = if is_lir { Vec::new() } else { [&["ssa"], &ssa[..], &["opt"]].concat() };
        let known = [&ssa[..], &["lir"], &lir, &["regalloc", "asm"]].concat();
        if let Some(stage) = stages.iter().find(|stage| *stage != "all" && !known.contains(&stage.as_str())) {
            let (known, formats) = (known.join(", "), FORMATS.join(", "));
            bail!(
                "there is no stage `{stage}` for this file and level, only {known} and all, and the formats {formats}"
            );
        }

        let (format, default): (Box<dyn Format>, _) =
            match Vec::from_iter(formats.iter().map(|word| &**word))[..] {
                [] if function.is_none() && matches!(&stages[..], [only] if ssa.contains(&only.as_str())) => {
                    (Box::new(SsaFile::default()), "")
                }
                [] => (Box::new(Listings), ""),
                ["html"] => (Box::new(Page::new(input)?), "all"),
                ["dot"] if stages.iter().any(|stage| stage == "asm") => {
                    bail!("`dot` cannot draw the stage `asm`")
                }
                ["dot"] => (Box::new(Graphs::default()), if is_lir { "lir" } else { "opt" }),
                ["bin"] if stages.is_empty() => (Box::new(Binary::default()), "asm"),
                ["bin"] => bail!("`bin` cannot be written together with another stage"),
                _ => bail!("only one of the formats {} can be written at a time", formats.join(", ")),
            };
        if stages.is_empty() {
            stages.push(default.into());
        }
        Ok(Self { stages, function, format })
    }
}

/// Observes the pipeline. After a failed write it writes no more, and [`Emitter::finish`] says why.
pub struct Emitter {
    selection: Selection,
    out: Box<dyn Write + Send>,
    outcome: io::Result<()>,
    /// Whether any function was chosen.
    matched: bool,
}

impl Emitter {
    /// An emitter that flushes `out` only in [`Emitter::finish`].
    pub fn new(selection: Selection, out: Box<dyn Write + Send>) -> Self {
        Self { selection, out, outcome: Ok(()), matched: false }
    }

    /// Takes note of `func` at the end of `stage`.
    pub fn observe(&mut self, func: &Function, stage: Stage) {
        let name = func.name();
        match stage {
            Stage::Built => self.show(name, "ssa", &View::Ssa(func)),
            Stage::Pass(pass) => self.show(name, pass, &View::Ssa(func)),
            Stage::Lowered(generator) => {
                self.show(name, "opt", &View::Ssa(func));
                self.show(name, "lir", &View::Lir(generator));
            }
            Stage::Loaded(generator) => self.show(name, "lir", &View::Lir(generator)),
            Stage::LirPass(pass, generator) => self.show(name, pass, &View::Lir(generator)),
            Stage::Allocated(generator) => self.show(name, "regalloc", &View::Lir(generator)),
            Stage::Emitted { code, annotations } => {
                self.show(name, "asm", &View::Asm(Assembly { decls: &func.decls, code, annotations }))
            }
        }
    }

    /// Takes note of the function `name` at the end of `stage`, of which `asm` is the last.
    fn show(&mut self, name: &str, stage: &str, view: &View) {
        let Selection { stages, function, format } = &mut self.selection;
        if self.outcome.is_err() || function.as_deref().is_some_and(|chosen| chosen != name) {
            return;
        }
        self.matched = true;
        if stages.iter().any(|chosen| chosen == stage || chosen == "all") {
            self.outcome = format.show(&mut self.out, name, stage, view);
        }
        if stage == "asm" && self.outcome.is_ok() {
            self.outcome = format.end_function(&mut self.out, name);
        }
    }

    /// Completes the output.
    pub fn finish(mut self) -> Result<()> {
        self.outcome?;
        if let Some(name) = self.selection.function {
            ensure!(self.matched, "there is no function `{name}`");
        }
        self.selection.format.end(&mut self.out)?;
        Ok(self.out.flush()?)
    }
}
