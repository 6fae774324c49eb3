//! The comments that say what to check.

use anyhow::{Context, Result, bail, ensure};
use davit_jit_runtime::Cpu;
use regex_lite::Regex;

pub struct Directive<'a> {
    pub line: usize,
    /// How many functions start before it.
    pub function: usize,
    pub check: Check<'a>,
}

pub enum Check<'a> {
    Run(Call<'a>),
    Sweep,
    Pattern(Pattern),
    Error(&'a str),
}

pub struct Call<'a> {
    pub name: &'a str,
    pub args: Vec<&'a str>,
    /// The results; or else `trap` and the name of its code, or `exit` and the id of the last one taken.
    pub expected: Result<Vec<&'a str>, &'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Listing {
    Optimized,
    Assembly,
}

pub struct Pattern {
    pub listing: Listing,
    pub cpu: Option<Cpu>,
    wanted: bool,
    regex: Regex,
}

pub fn read(source: &str) -> Result<Vec<Directive<'_>>> {
    let (mut directives, mut function) = (Vec::new(), 0);
    for (line, text) in (1..).zip(source.lines()) {
        function += usize::from(text.starts_with("func "));
        let Some((_, comment)) = text.split_once("; ") else { continue };
        let (word, rest) = comment.split_once(' ').unwrap_or((comment, ""));
        // Any lower-case word with a colon is taken for a directive, so that a misspelt one is noticed.
        if word.starts_with(char::is_lowercase) && (word.ends_with(':') || comment == "sweep") {
            let check =
                check(word.trim_end_matches(':'), rest.trim()).with_context(|| format!("line {line}"))?;
            directives.push(Directive { line, function, check });
        }
    }
    Ok(directives)
}

fn check<'a>(word: &str, rest: &'a str) -> Result<Check<'a>> {
    let (listing, cpu) = match word.trim_end_matches("-not") {
        "opt" => (Listing::Optimized, None),
        "asm" => (Listing::Assembly, None),
        "asm-v2" => (Listing::Assembly, Some(Cpu::V2)),
        "asm-v3" => (Listing::Assembly, Some(Cpu::V3)),
        _ if word == "run" => return call(rest).map(Check::Run).context("expected `name(args) == results`"),
        _ if word == "sweep" => return Ok(Check::Sweep),
        _ if word == "error" => return Ok(Check::Error(rest)),
        _ => bail!("`{word}` is not a directive"),
    };
    Ok(Check::Pattern(Pattern { listing, cpu, wanted: !word.ends_with("-not"), regex: Regex::new(rest)? }))
}

fn call(text: &str) -> Option<Call<'_>> {
    let (call, expected) = text.split_once(" == ").unwrap_or((text, ""));
    let (name, args) = call.strip_suffix(')')?.split_once('(')?;
    let stops = ["trap ", "exit "].iter().any(|word| expected.starts_with(word));
    let expected = if stops { Err(expected) } else { Ok(list(expected)) };
    Some(Call { name, args: list(args), expected })
}

fn list(text: &str) -> Vec<&str> {
    text.split_terminator(',').map(str::trim).collect()
}

impl Pattern {
    /// A wanted pattern must match a line from number `from` on, and moves `from` past it. An unwanted
    /// one must match no line at all.
    pub fn check(&self, listing: &str, from: &mut usize) -> Result<()> {
        let matches = |line: &str| self.regex.is_match(line.trim());
        if self.wanted {
            let found = listing.lines().skip(*from).position(matches);
            *from += 1 + found.with_context(|| format!("`{}` is not next in\n{listing}", self.regex))?;
        } else {
            ensure!(!listing.lines().any(matches), "`{}` is in\n{listing}", self.regex);
        }
        Ok(())
    }
}
