//! The formats that are text or bytes.

use std::io::{self, Write};

use davit_jit_runtime::ir::text;

use super::emit::{Format, View};

/// What fills the space between functions: `int3`.
const PADDING: u8 = 0xcc;

/// Each stage of each function as text, under a heading.
pub struct Listings;

impl Format for Listings {
    fn show(&mut self, out: &mut dyn Write, name: &str, stage: &str, view: &View) -> io::Result<()> {
        writeln!(out, "; {stage}: {}\n{}\n", name.escape_debug(), view.to_string().trim_end())
    }
}

/// One stage of every function's SSA, as a file that can be read again.
#[derive(Default)]
pub struct SsaFile(text::Module);

impl Format for SsaFile {
    fn show(&mut self, _: &mut dyn Write, _: &str, _: &str, view: &View) -> io::Result<()> {
        if let &View::Ssa(func) = view {
            // Of a pass that runs more than once, the last run counts.
            self.0.functions.pop_if(|last| last.id == func.id);
            self.0.functions.push(func.clone());
            self.0.decls = func.decls.clone();
        }
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "{}", self.0)
    }
}

/// The code before linking, each function at its alignment.
#[derive(Default)]
pub struct Binary {
    written: usize,
}

impl Format for Binary {
    fn show(&mut self, out: &mut dyn Write, _: &str, _: &str, view: &View) -> io::Result<()> {
        let View::Asm(assembly) = view else { return Ok(()) };
        let start = self.written.next_multiple_of(assembly.code.align as usize);
        out.write_all(&vec![PADDING; start - self.written])?;
        self.written = start + assembly.code.bytes.len();
        out.write_all(&assembly.code.bytes)
    }
}
