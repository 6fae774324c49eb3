//! Says which line of which file a source position stands for.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use addr2line::gimli::{self, EndianSlice, LittleEndian};
use anyhow::{Context, Result};
use davit_debug::Line;
use davit_jit_runtime::SourcePos;
use wasmparser::{Parser, Payload};
use wast::core::{EncodeOptions, GenerateDwarf};

use crate::program::{Input, assemble, read_text};

/// The meaning of a file's source positions.
pub enum SourceMap {
    /// Each is a line of this file.
    Lines(Arc<Path>),
    /// Each is an offset in a Wasm module. These are the offsets at which its line changes, in ascending order.
    Offsets(Vec<(u64, Option<Line>)>),
}

impl SourceMap {
    /// The map of `input`. A binary module's comes from the DWARF that its compiler left in it, if any.
    pub fn of(input: &Input) -> Result<Self> {
        let path = std::path::absolute(&input.file)?;
        let module = match input.extension().as_str() {
            "wasm" => fs_err::read(&input.file)?,
            "wat" => {
                let text = read_text(&input.file)?;
                assemble(&input.file, &text, EncodeOptions::new().dwarf(&path, &text, GenerateDwarf::Lines))?
            }
            _ => return Ok(Self::Lines(path.into())),
        };
        let rows = line_table(&module);
        Ok(Self::Offsets(rows.with_context(|| format!("cannot read the lines of {}", input.file.display()))?))
    }

    /// The line of `position`, if it has one.
    pub fn line(&self, position: SourcePos) -> Option<Line> {
        match self {
            Self::Lines(file) => Some(Line { file: file.clone(), line: position.0, column: 0 }),
            Self::Offsets(rows) => {
                rows[..rows.partition_point(|row| row.0 <= position.0.into())].last()?.1.clone()
            }
        }
    }
}

/// The addresses of Wasm's DWARF count from the start of the code section's contents.
fn line_table(module: &[u8]) -> Result<Vec<(u64, Option<Line>)>> {
    let (mut sections, mut code) = (HashMap::new(), 0);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::CodeSectionStart { range, .. } => code = range.start as u64,
            Payload::CustomSection(section) => _ = sections.insert(section.name(), section.data()),
            _ => {}
        }
    }
    let dwarf = gimli::Dwarf::load(|id| {
        anyhow::Ok(EndianSlice::new(sections.get(id.name()).copied().unwrap_or_default(), LittleEndian))
    })?;
    let context = addr2line::Context::from_dwarf(dwarf)?;
    let (mut files, mut rows) = (HashMap::<_, Arc<Path>>::new(), Vec::new());
    for (address, len, place) in context.find_location_range(0, module.len() as u64)? {
        let line = place.file.zip(place.line).map(|(file, line)| Line {
            file: files.entry(file).or_insert_with(|| Path::new(file).into()).clone(),
            line,
            column: place.column.unwrap_or(0),
        });
        rows.extend([(code + address, line), ((code + address).saturating_add(len), None)]);
    }
    rows.sort_by_key(|row| (row.0, row.1.is_some()));
    Ok(rows)
}
