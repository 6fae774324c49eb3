//! Turns listings into HTML, with keys on their values, blocks and source positions.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use davit_jit_runtime::Value;
use regex_lite::Regex;

use super::shown;
use crate::compile::assembly::{Assembly, Row};
use crate::compile::emit::View;

/// A value, virtual register or block, as group 1; or else a name or word that must not be taken for one.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let names = r#""(?:[^"\\]|\\.)*"|\b(?:func|call|func_addr|\.debug) [\w.$]+"#;
    Regex::new(&format!(r"{names}|([vbL%]\d+)\b|[&$]?[\w.$]+")).expect("it is valid")
});

/// What is known of the function that is being marked up.
#[derive(Default)]
pub struct Markup {
    /// The number of its SSA values.
    values: u32,
    /// The keys of each virtual register that holds any, by its name.
    registers: HashMap<String, String>,
    positions: BTreeSet<u32>,
}

impl Markup {
    /// The next stage of the function, with a paragraph for each line.
    pub fn view(&mut self, view: &View) -> String {
        match view {
            View::Ssa(func) => self.values = func.nodes.len() as u32,
            View::Lir(generator) if self.registers.is_empty() => {
                for value in (0..self.values).map(Value::from_u32) {
                    if let Some(vreg) = generator.vreg_of(value) {
                        let keys = self.registers.entry(vreg.to_string()).or_insert_with(|| vreg.to_string());
                        *keys += &format!(" {value}");
                    }
                }
            }
            View::Lir(_) => {}
            View::Asm(assembly) => return self.assembly(assembly),
        }
        format!("{view:#}").lines().map(|line| self.line("", line).0).collect()
    }

    /// The source positions that have been marked.
    pub fn positions(&self) -> &BTreeSet<u32> {
        &self.positions
    }

    /// Forgets the function.
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    /// An instruction lights up with the position and the operands of the comment above it.
    fn assembly(&mut self, assembly: &Assembly) -> String {
        let (mut html, mut operands, positions) = (String::new(), String::new(), &assembly.code.positions);
        for row in assembly.rows() {
            match row {
                Row::Comment(comment) => {
                    let line;
                    (line, operands) = self.line(" class=note", &format!("; {comment}"));
                    html += &line;
                }
                Row::Code { offset, text, .. } if offset >= assembly.code.text_len => {
                    html += &format!("<p>{offset:4x}  {}\n", shown(&text));
                }
                Row::Code { offset, text, notes, .. } => {
                    let text = notes
                        .iter()
                        .filter(|note| !note.starts_with("at "))
                        .fold(text, |text, note| text + " ; " + note);
                    let position = positions[..positions.partition_point(|row| row.0 <= offset)].last();
                    let key = self.position_key(position.map(|row| row.1.0));
                    html +=
                        &format!("<p{key}>{offset:4x}  <span data-u='{operands}'>{}</span>\n", shown(&text));
                    // What follows a jump or return without a comment, such as a trap, is not its work.
                    if text.starts_with("jmp") || text.starts_with("ret") {
                        operands.clear();
                    }
                }
            }
        }
        html
    }

    /// The paragraph for `line`, and the keys of the values in it.
    fn line(&mut self, attributes: &str, line: &str) -> (String, String) {
        let key = self.position_key(line.rsplit_once(" @").and_then(|parts| parts.1.parse().ok()));
        let (mut html, mut operands, mut done) = (format!("<p{attributes}{key}>"), Vec::new(), 0);
        for token in TOKEN.captures_iter(line).filter_map(|groups| groups.get(1)) {
            let (name, before) = (token.as_str(), shown(&line[done..token.start()]));
            let keys = self.registers.get(name).map_or(name, String::as_str);
            html += &format!("{before}<b data-k='{keys}'>{name}</b>");
            operands.extend(name.starts_with('%').then_some(keys));
            done = token.end();
        }
        (html + &shown(&line[done..]) + "\n", operands.join(" "))
    }

    fn position_key(&mut self, position: Option<u32>) -> String {
        let position = position.filter(|&position| position != 0);
        self.positions.extend(position);
        position.map(|position| format!(" data-k=p{position}")).unwrap_or_default()
    }
}
