//! Writes one self-contained page that shows each function's stages side by side.
//!
//! Whatever can be clicked has *keys*, such as `v5` for a value or `p12` for a source position, and the page's
//! script colours all that shares a key. SSA is printed with its ids, which passes do not change, and a
//! virtual register has the keys of the values that it was made for.

mod markup;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::mem::take;

use anyhow::Result;
use davit_jit_runtime::SourcePos;
use html_escape::encode_text;

use self::markup::Markup;
use super::emit::{Format, View};
use crate::program::{Input, read_text};
use crate::source_map::SourceMap;

/// How many lines of source are shown on each side of one that has code.
const CONTEXT: usize = 2;

/// The page, which is written a function at a time.
pub struct Page {
    /// Its start, until that is written.
    head: String,
    /// The lines of the input, if it is text.
    source: Option<(Vec<String>, SourceMap)>,
    markup: Markup,
    /// The current function's columns, and the contents of the last.
    columns: String,
    last: String,

    has_functions: bool,
}

impl Page {
    /// The page for `input`.
    pub fn new(input: &Input) -> Result<Self> {
        let source = match input.extension().as_str() {
            "wasm" => None,
            _ => Some((read_text(&input.file)?.lines().map(String::from).collect(), SourceMap::of(input)?)),
        };
        let head = format!(
            include_str!("head.html"),
            title = shown(&input.file.to_string_lossy()),
            style = include_str!("page.css"),
            script = include_str!("page.js"),
        );
        let (markup, columns, last) = Default::default();
        Ok(Self { head, source, markup, columns, last, has_functions: false })
    }

    /// The lines from which the current function's code comes, and those around them.
    fn source_column(&self) -> Option<String> {
        let ((lines, map), mut keys) = (self.source.as_ref()?, BTreeMap::<usize, Vec<String>>::new());
        for &position in self.markup.positions() {
            let Some(line) = map.line(SourcePos(position)).map(|place| place.line as usize) else { continue };
            for near in line.saturating_sub(CONTEXT).max(1)..=lines.len().min(line + CONTEXT) {
                keys.entry(near).or_default().extend((near == line).then(|| format!("p{position}")));
            }
        }
        let (mut html, mut next) = (String::new(), *keys.keys().next()?);
        for (number, keys) in keys {
            html += if number == next { "" } else { "<p class=note>   ⋮" };
            let attribute =
                if keys.is_empty() { "class=note".into() } else { format!("data-k='{}'", keys.join(" ")) };
            html += &format!("<p {attribute}>{number:4}  {}\n", shown(&lines[number - 1]));
            next = number + 1;
        }
        Some(column("source", &html, true))
    }
}

impl Format for Page {
    fn show(&mut self, _: &mut dyn Write, _: &str, stage: &str, view: &View) -> io::Result<()> {
        let html = self.markup.view(view);
        if html != self.last {
            self.columns += &column(stage, &html, true);
        } else if stage != "opt" {
            self.columns += &column(&format!("{stage}: no change"), "", false);
        }
        self.last = html;
        Ok(())
    }

    fn end_function(&mut self, out: &mut dyn Write, name: &str) -> io::Result<()> {
        let open = if std::mem::replace(&mut self.has_functions, true) { "" } else { " open" };
        write!(
            out,
            "{}<details class=function{open}><summary>{}</summary><div class=stages>",
            take(&mut self.head),
            shown(name)
        )?;
        writeln!(
            out,
            "{}{}</div></details>",
            self.source_column().unwrap_or_default(),
            take(&mut self.columns)
        )?;
        self.last.clear();
        self.markup.clear();
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(self.head.as_bytes())
    }
}

fn column(title: &str, html: &str, is_open: bool) -> String {
    let open = if is_open { " open" } else { "" };
    format!("<details{open}><summary>{}</summary><div class=code>{html}</div></details>\n", shown(title))
}

/// `text` as the content of an element. Control characters, which HTML drops or alters, are spelled out.
fn shown(text: &str) -> String {
    let mut spelled = String::new();
    for c in text.chars() {
        if c.is_control() && c != '\t' { spelled.extend(c.escape_default()) } else { spelled.push(c) }
    }
    encode_text(&spelled).into_owned()
}
