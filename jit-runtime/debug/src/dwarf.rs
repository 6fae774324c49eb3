//! Describes functions, their source lines and their variables in DWARF, as one compilation unit.

use crate::{elf, symbol, variables};
use davit_frames::Installed;
use davit_ir_core::SourcePos;
use gimli::write::{
    Address, AttributeValue as Value, DwarfUnit, EndianVec, FileId, LineProgram, LineString, Result, Sections,
};
use gimli::{Encoding, Format, LineEncoding, LittleEndian};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

const ENCODING: Encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
/// The unit's name. Its lines name their own files.
const UNIT: &str = "compiled by Davit";

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The file. gdb looks for a relative path in its own list of source directories.
    pub file: Arc<Path>,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1; or 0 for the whole line.
    pub column: u32,
}

/// Says what a source position in a function means.
pub type Lines = dyn Fn(&Installed<'_>, SourcePos) -> Option<Line> + Send + Sync;

/// The sections that are not empty, by name.
pub fn sections(functions: &[Installed<'_>], lines: Option<&Lines>) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let mut dwarf = DwarfUnit::new(ENCODING);
    let (unit, extent) = (&mut dwarf.unit, elf::extent(functions));
    let text = |text: &str| LineString::String(text.into());
    unit.line_program =
        LineProgram::new(ENCODING, LineEncoding::default(), text("."), None, text(UNIT), None);
    let root = unit.root();
    let entry = unit.get_mut(root);
    entry.set(gimli::DW_AT_name, Value::String(UNIT.into()));
    entry.set(gimli::DW_AT_language, Value::Language(gimli::DW_LANG_C99));
    entry.set(gimli::DW_AT_low_pc, Value::Address(Address::Constant(extent.start)));
    entry.set(gimli::DW_AT_high_pc, Value::Udata(extent.end - extent.start));

    let mut types = variables::Types::default();
    for function in functions {
        let first = lines.and_then(|lines| add_lines(&mut unit.line_program, function, lines));
        let id = unit.add(root, gimli::DW_TAG_subprogram);
        let entry = unit.get_mut(id);
        entry.set(gimli::DW_AT_name, Value::String(symbol(function).into()));
        entry.set(gimli::DW_AT_external, Value::Flag(true));
        entry.set(gimli::DW_AT_low_pc, Value::Address(Address::Constant(function.address() as u64)));
        entry.set(gimli::DW_AT_high_pc, Value::Udata(function.code.text_len.into()));
        if let Some((file, line)) = first {
            entry.set(gimli::DW_AT_decl_file, Value::FileIndex(Some(file)));
            entry.set(gimli::DW_AT_decl_line, Value::Udata(line.into()));
        }
        variables::add(unit, &mut types, id, function, extent.start);
    }

    let (mut written, mut sections) = (Sections::new(EndianVec::new(LittleEndian)), Vec::new());
    dwarf.write(&mut written)?;
    written.for_each_mut(|id, section| {
        sections.extend(Some((id.name(), section.take())).filter(|section| !section.1.is_empty()));
        Result::Ok(())
    })?;
    Ok(sections)
}

/// Adds the rows of `function`, and gives its first line. Code without a line belongs to the line before it,
/// or at the start, to the first.
fn add_lines(program: &mut LineProgram, function: &Installed<'_>, lines: &Lines) -> Option<(FileId, u32)> {
    let (code, mut first, mut last) = (function.code, None, None);
    let positions = code.positions.iter().filter(|row| row.1 != SourcePos::NONE && row.0 < code.text_len);
    for (offset, place) in
        positions.filter_map(|&(offset, position)| Some((offset, lines(function, position)?)))
    {
        let name = place.file.as_os_str().as_bytes();
        if name.is_empty() || name.contains(&0) || place.line == 0 || last.as_ref() == Some(&place) {
            continue;
        }
        let file = program.add_file(LineString::String(name.into()), program.default_directory(), None);
        if first.is_none() {
            program.begin_sequence(Some(Address::Constant(function.address() as u64)));
        }
        let row = program.row();
        row.address_offset = if first.is_none() { 0 } else { offset.into() };
        (row.file, row.line, row.column) = (file, place.line.into(), place.column.into());
        program.generate_row();
        first.get_or_insert((file, place.line));
        last = Some(place);
    }
    if first.is_some() {
        program.end_sequence(code.text_len.into());
    }
    first
}
