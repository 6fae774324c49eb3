//! Reads a file and compiles it with the front end that its extension names, for `run` and `compile`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use davit_jit_runtime::{
    self as jit, FunctionList, Imports, Jit, Options, SourcePos, codegen, ir, lir, registers, ssa,
};
use davit_wasm::Engine;
use wast::core::EncodeOptions;
use wast::parser::ParseBuffer;
use wast::token::Span;

use crate::lox;
use crate::settings::Settings;
use crate::source_map::SourceMap;
use crate::stats::{Stats, millis};

/// What to compile, and how.
#[derive(clap::Args)]
pub struct Input {
    /// A .wasm, .wat, .ir, .lir or .lox file
    pub file: PathBuf,
    #[command(flatten)]
    pub settings: Settings,
    /// Print times and sizes as one JSON line on standard error
    #[arg(long)]
    pub stats: bool,
}

/// A compiled file.
pub enum Program {
    /// A Wasm module, and the engine that it belongs to.
    Wasm(Engine, davit_wasm::Module),
    /// Functions in the text form of either IR. Calling an import is a trap.
    Ir(jit::Module),
}

impl Input {
    /// Whether the file is a Lox script, which is compiled while it runs.
    pub fn is_lox(&self) -> bool {
        self.extension() == "lox"
    }

    /// The file's extension, in lower case.
    pub fn extension(&self) -> String {
        self.file.extension().unwrap_or_default().to_string_lossy().to_lowercase()
    }

    /// Compiles a file of any kind with `options`, and keeps only what that cost.
    pub fn cost(&self, options: Options) -> Result<Stats> {
        if self.is_lox() {
            lox::compile(&read_text(&self.file)?, options)
        } else {
            Ok(self.compile(options)?.1)
        }
    }

    /// Compiles the file with `options`, and says what that cost.
    pub fn compile(&self, options: Options) -> Result<(Program, Stats)> {
        let options = Options { time_stages: self.stats, ..options };
        let path = &self.file;
        let compiled = match self.extension().as_str() {
            "wasm" => wasm(&fs_err::read(path)?, options),
            "wat" => {
                let text = read_text(path)?;
                wasm(&assemble(path, &text, &EncodeOptions::new())?, options)
                    .map_err(|error| self.at_its_line(error, &text))
            }
            "ir" => text(&read_text(path)?, options, compile_ssa),
            "lir" => text(&read_text(path)?, options, compile_lir),
            _ => bail!("{} is not a .wasm, .wat, .ir, .lir or .lox file", path.display()),
        };
        compiled.with_context(|| path.display().to_string())
    }

    /// Makes an `error` about an instruction of the module that was assembled from `text` show that instruction.
    fn at_its_line(&self, error: anyhow::Error, text: &str) -> anyhow::Error {
        let Some(davit_wasm::Error::Invalid { message, offset }) = error.downcast_ref() else { return error };
        let Some(place) = SourceMap::of(self).ok().and_then(|map| map.line(SourcePos(*offset as u32))) else {
            return error;
        };
        let before: usize =
            text.split_inclusive('\n').take(place.line.saturating_sub(1) as usize).map(str::len).sum();
        let at = text.floor_char_boundary(before + place.column.saturating_sub(1) as usize);
        located(
            wast::Error::new(Span::from_offset(at), format!("invalid module: {message}")),
            &self.file,
            text,
        )
    }
}

fn wasm(bytes: &[u8], options: Options) -> Result<(Program, Stats)> {
    let engine = Engine::new(options)?;
    let start = Instant::now();
    let module = davit_wasm::Module::new(&engine, bytes)?;
    let stats = cost(start, engine.jit(), module.code());
    Ok((Program::Wasm(engine, module), stats))
}

type Compile = fn(&Jit, &str, &Imports) -> Result<jit::Module>;

fn text(text: &str, mut options: Options, compile: Compile) -> Result<(Program, Stats)> {
    // With this, the IR that `compile` prints for a Wasm module can be compiled in turn.
    options.target.add_convention(Engine::convention())?;
    options.target.add_convention(Engine::repinning_convention())?;
    let jit = Jit::with_options(options)?;
    let start = Instant::now();
    let module = compile(&jit, text, Imports::new().allow_missing())?;
    let stats = cost(start, &jit, &module);
    Ok((Program::Ir(module), stats))
}

fn compile_ssa(jit: &Jit, text: &str, imports: &Imports) -> Result<jit::Module> {
    let parsed = ir::text::parse_checked(text, ssa::verify)?;
    Ok(jit.compile_module_with(&FunctionList::new(parsed.decls, parsed.functions), imports)?)
}

fn compile_lir(jit: &Jit, text: &str, imports: &Imports) -> Result<jit::Module> {
    let parsed = lir::text::parse(text, codegen::descriptors(jit.target().cpu), &registers::NAMES)?;
    let functions =
        Vec::from_iter(parsed.functions.iter().map(|item| (&item.func, item.allocation.as_ref())));
    jit.compile_lir(&functions, &parsed.imports, imports).map_err(|error| match error {
        jit::Error::Lir(_, index, error) => parsed.functions[index].locate(text, error).into(),
        error => error.into(),
    })
}

fn cost(start: Instant, jit: &Jit, code: &jit::Module) -> Stats {
    let mut stats = Stats { compile_ms: millis(start.elapsed()), ..Stats::default() };
    stats.code_bytes = code.funcs().map(|func| func.code().len() as u64).sum();
    for (name, time) in jit.stage_times() {
        // A pass may run more than once.
        let earlier = stats.stages.get(name).and_then(serde_json::Value::as_f64).unwrap_or(0.0);
        stats.stages.insert(name.into(), (earlier + millis(time)).into());
    }
    stats
}

/// The text in `path`, without a byte-order mark and with LF line ends.
pub fn read_text(path: &Path) -> Result<String> {
    let text = fs_err::read_to_string(path)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

/// The tokens of a module or script in Wasm's text format. Any Unicode may appear in names and comments.
pub fn tokens(text: &str) -> wast::parser::Result<ParseBuffer<'_>> {
    let mut lexer = wast::lexer::Lexer::new(text);
    lexer.allow_confusing_unicode(true);
    ParseBuffer::new_with_lexer(lexer)
}

/// Makes `error` show its place in the file `path`, which holds `text`.
pub fn located(mut error: wast::Error, path: &Path, text: &str) -> anyhow::Error {
    error.set_path(path);
    error.set_text(text);
    error.into()
}

/// The binary form of the module `text`, which is in the file `path`.
pub fn assemble(path: &Path, text: &str, options: &EncodeOptions) -> Result<Vec<u8>> {
    let bytes = tokens(text)
        .and_then(|mut tokens| options.encode_wat(&mut wast::parser::parse(tokens.track_instr_spans(true))?));
    bytes.map_err(|error| located(error, path, text))
}
