//! The `text` target: the project's own source files, damaged, given to the front end for their kind.
//!
//! A text must be refused with its line and a caret, or else compile, and in either case fare the same however
//! it was saved. Most damage puts one word of the file in the place of another, which often leaves it valid.

use super::{Case, Choices, accepts, file};
use anyhow::{Context, Result, ensure};
use davit_ir_core::text::{self, ParseError};
use davit_ir_lir::text as lir;
use davit_jit_runtime::{Error, Imports, Jit, Options, codegen, registers, ssa::verify};
use std::fmt;
use std::path::Path;
use std::sync::LazyLock;

const FOLDERS: [&str; 5] = [
    "files",
    "lox-benchmarks",
    "../examples/hand-built-lir",
    "../passes/tests/cases",
    "../frontends/lox/tests/scripts",
];
const ODDITIES: [&str; 16] = [
    "",
    "é",
    "✓",
    "\0",
    "\"",
    "\\",
    "(",
    ")",
    "{",
    "}",
    ",",
    "\n",
    "-",
    "1e999",
    "\u{2028}",
    "99999999999999999999999",
];

/// Reads a text, and gives it in a normal form or tells what is wrong with it.
type Reader = fn(&str) -> Result<Result<String, Vec<ParseError>>>;

const READERS: [(&str, Reader); 3] = [("ir", read_ir), ("lir", read_lir), ("lox", read_lox)];

/// The files for each reader, without comments, cut where a file holds several programs.
static SAMPLES: LazyLock<[Vec<String>; READERS.len()]> = LazyLock::new(|| {
    let walk = |folder| {
        walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).sort_by_file_name()
    };
    let files: Vec<_> =
        FOLDERS.into_iter().flat_map(walk).map(|entry| entry.expect("the checkout is there")).collect();
    READERS.map(|(extension, _)| {
        let own = files.iter().filter(|file| file.path().extension().is_some_and(|own| own == extension));
        let texts: Vec<_> =
            own.map(|file| std::fs::read_to_string(file.path()).expect("a sample is text")).collect();
        let is_code = |line: &&str| !line.starts_with([';', '/', '\n']);
        let programs = texts.iter().flat_map(|text| text.split("// ---\n"));
        programs.map(|program| program.split_inclusive('\n').filter(is_code).collect()).collect()
    })
});

struct Damaged {
    reader: usize,
    text: String,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let reader = c.below(READERS.len());
    let sample = &SAMPLES[reader][c.below(SAMPLES[reader].len())];
    let lines: Vec<_> = sample.split_inclusive('\n').collect();
    let rarity = lines.len() / c.pick(&[1, 1, 2, 5]) + 1;
    let mut text = String::new();
    for (index, line) in lines.iter().enumerate() {
        // Shrinking zeroes the first choice to drop the line, and the second to mend it.
        let (is_kept, is_damaged, seed) = (c.below(8 * rarity) != 0, c.one_in(rarity), c.bits());
        if is_kept && is_damaged {
            let reach = if seed % 4 == 0 { lines.len() } else { 4 };
            text += &damage(line, &lines[index.saturating_sub(reach)..lines.len().min(index + reach)], seed);
        } else if is_kept {
            text += line;
        }
    }
    if c.one_in(20) {
        text.truncate(text.floor_char_boundary(c.below(text.len() + 1)));
    }
    Box::new(Damaged { reader, text })
}

/// The words of `line`, and each character between them.
fn pieces(line: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let parts = line.split_inclusive(|c| !is_word(c));
    let halves =
        parts.flat_map(|part| <[_; 2]>::from(part.split_at(part.trim_end_matches(|c| !is_word(c)).len())));
    halves.filter(|half| !half.is_empty()).collect()
}

fn damage(line: &str, neighbours: &[&str], seed: u64) -> String {
    let c = Choices::new(super::Input::Seed(seed));
    let (mut own, other, number) = (pieces(line), c.pick(neighbours), (c.boundary() as i64).to_string());
    let words = |pieces: &[&str], like: fn(char) -> bool| {
        c.any((0..pieces.len()).filter(|&i| pieces[i].starts_with(like)))
    };
    let (theirs, anywhere) = (pieces(other), c.below(own.len()));
    match (c.below(10), words(&own, char::is_alphabetic).zip(words(&theirs, char::is_alphabetic))) {
        (0..5, Some((at, from))) => own[at] = theirs[from],
        (5 | 6, _) => {
            let at = words(&own, char::is_numeric).or(words(&own, char::is_alphabetic));
            own[at.unwrap_or(anywhere)] = &number;
        }
        (7, _) => own.push(other),
        (8, _) => own.insert(anywhere, c.pick(&theirs)),
        _ => own[anywhere] = c.pick(&ODDITIES),
    }
    own.concat()
}

impl fmt::Display for Damaged {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        file::write(f, &self.text, READERS[self.reader].0)
    }
}

pub(super) fn read(text: &str) -> Result<Box<dyn Case>> {
    let (text, extension): (_, String) = file::read(text)?;
    let reader =
        READERS.iter().position(|reader| reader.0 == extension).context("the kind of file is unknown")?;
    Ok(Box::new(Damaged { reader, text: text.replace("\r\n", "\n") }))
}

impl Case for Damaged {
    fn judge(&self) -> Result<()> {
        let read = READERS[self.reader].1;
        let outcome = read(&self.text)?;
        for error in outcome.as_ref().err().into_iter().flatten() {
            let line = self.text.split('\n').nth(error.line - 1);
            ensure!(line == Some(&error.source_line), "the error does not show its line: {error}");
            ensure!(
                error.column <= error.source_line.chars().count() + 1,
                "the caret is past the line: {error}"
            );
        }
        let saved = read(&format!("\u{feff}{}", self.text.replace('\n', "\r\n")))?;
        ensure!(saved == outcome, "with a byte-order mark and CRLF it gives {saved:?}, and not {outcome:?}");
        Ok(())
    }
}

fn read_ir(source: &str) -> Result<Result<String, Vec<ParseError>>> {
    // Even what breaks the verifier's rules must print and read back.
    if let Ok(printed) = text::parse(source).map(|module| module.to_string()) {
        ensure!(text::parse(&printed)?.to_string() == printed, "this does not read back:\n{printed}");
    }
    Ok(match text::parse_checked(source, verify) {
        Ok(module) => {
            let printed = module.to_string();
            accepts::compile(module)?;
            Ok(printed)
        }
        Err(error) => Err(vec![error]),
    })
}

fn read_lir(source: &str) -> Result<Result<String, Vec<ParseError>>> {
    let jit = Jit::with_options(Options { verify: true, ..Options::default() })?;
    let module = match lir::parse(source, codegen::descriptors(jit.target().cpu), &registers::NAMES) {
        Ok(module) => module,
        Err(error) => return Ok(Err(vec![error])),
    };
    let functions =
        Vec::from_iter(module.functions.iter().map(|item| (&item.func, item.allocation.as_ref())));
    Ok(match jit.compile_lir(&functions, &module.imports, Imports::new().allow_missing()) {
        Ok(code) => Ok(format!("{} bytes", code.code_bytes())),
        Err(Error::Lir(_, index, error)) => Err(vec![module.functions[index].locate(source, error)]),
        // The allocator may find that constraints cannot be met, but its checker must find nothing.
        Err(error) if accepts::is_ours(&error) => return Err(error.into()),
        Err(error) => Ok(error.to_string()),
    })
}

/// The script is not run, since it may never end.
fn read_lox(source: &str) -> Result<Result<String, Vec<ParseError>>> {
    let mut config = davit_lox::Config::eager();
    config.options.verify = true;
    let davit_lox::Outcome { result, stats } = davit_lox::compile(source, &config);
    ensure!(stats.refusals.is_empty(), "{}", stats.refusals.join("\n"));
    match result {
        Err(davit_lox::Error::Compile(mistakes)) => Ok(Err(mistakes)),
        other => Ok(Ok(other.map(|()| format!("{} functions", stats.compiled))?)),
    }
}
