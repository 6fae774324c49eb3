//! Disassembles a function, with what the code generator says about each instruction.
//!
//! The instructions are decoded from the bytes by `iced-x86`, so the listing shows what the CPU will see.

use std::fmt::{self, Display};

use davit_jit_runtime::SourcePos;
use davit_jit_runtime::codegen::{Code, RelocKind, Symbol};
use davit_jit_runtime::ir::Declarations;
use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};

/// The listing of one function's unlinked code.
pub struct Assembly<'a> {
    /// What the function refers to.
    pub decls: &'a Declarations,
    /// Its code.
    pub code: &'a Code,
    /// The generator's comments, by offset. Each goes on a line before the instruction there.
    pub annotations: &'a [(u32, String)],
}

/// A line of the listing.
pub enum Row<'a> {
    /// One of the generator's comments.
    Comment(&'a str),
    /// An instruction or a word of data, with what the tables say of it.
    Code { offset: u32, bytes: &'a [u8], text: String, notes: Vec<String> },
}

impl Display for Assembly<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.rows().into_iter().try_for_each(|row| match row {
            Row::Comment(comment) => writeln!(f, "; {comment}"),
            Row::Code { offset, bytes, text, notes } => {
                let bytes: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
                match notes.is_empty() {
                    true => writeln!(f, "{offset:6x}  {bytes:20}  {text}"),
                    false => writeln!(f, "{offset:6x}  {bytes:20}  {text:40} ; {}", notes.join(", ")),
                }
            }
        })
    }
}

impl<'a> Assembly<'a> {
    /// The lines of the listing.
    pub fn rows(&self) -> Vec<Row<'a>> {
        let (mut rows, mut comments) = (Vec::new(), Vec::from_iter(self.annotations));
        let (mut relocs, mut sites) = (self.code.relocs.clone(), self.code.frames.sites.iter().peekable());
        comments.sort_by_key(|comment| comment.0);
        relocs.sort_by_key(|reloc| reloc.offset);
        let (mut comments, mut relocs) = (comments.into_iter().peekable(), relocs.into_iter().peekable());

        for Line { start, end, mut text } in self.lines() {
            while let Some((_, comment)) = comments.next_if(|comment| comment.0 < end) {
                rows.push(Row::Comment(comment));
            }
            let mut notes = Vec::new();
            while let Some(reloc) = relocs.next_if(|reloc| reloc.offset < end) {
                let target = self.name(reloc.symbol);
                match (reloc.kind, text.split_once(' ')) {
                    (RelocKind::Call, Some((mnemonic @ ("call" | "jmp"), _))) => {
                        text = format!("{mnemonic} {target}")
                    }
                    _ => notes.push(format!("address of {target}")),
                }
            }
            while let Some(site) = sites.next_if(|site| site.offset < end) {
                notes.extend(site.trap.map(|code| format!("trap {code}")));
                let SourcePos(position) = site.position;
                notes.extend(
                    (site.position != SourcePos::NONE).then(|| format!("at {position} ({position:#x})")),
                );
            }
            let bytes = &self.code.bytes[start as usize..end as usize];
            rows.push(Row::Code { offset: start, bytes, text, notes });
        }
        rows.extend(comments.map(|(_, comment)| Row::Comment(comment)));
        rows
    }

    fn lines(&self) -> impl Iterator<Item = Line> {
        let (text, data) = self.code.bytes.split_at(self.code.text_len as usize);
        let mut formatter = formatter();
        let instructions = Decoder::new(64, text, DecoderOptions::NONE).into_iter().map(move |instruction| {
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            Line { start: instruction.ip32(), end: instruction.next_ip32(), text }
        });
        // Words are aligned, so any padding before them is a line of its own.
        let (padding, words) = data.split_at((text.len().wrapping_neg() % 4).min(data.len()));
        let data = padding.chunks(4).chain(words.chunks(4)).scan(self.code.text_len, |next, bytes| {
            let start = std::mem::replace(next, *next + bytes.len() as u32);
            let text = bytes
                .try_into()
                .map_or("(padding)".into(), |word| format!("dd {:#x}", u32::from_le_bytes(word)));
            Some(Line { start, end: *next, text })
        });
        instructions.chain(data)
    }

    fn name(&self, symbol: Symbol) -> String {
        match symbol {
            Symbol::Function(id) => self.decls.functions[id].name.escape_debug().to_string(),
            builtin => format!("{builtin:?}").to_lowercase(),
        }
    }
}

/// An instruction, or a word of data.
struct Line {
    start: u32,
    end: u32,
    text: String,
}

fn formatter() -> IntelFormatter {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    formatter
}
