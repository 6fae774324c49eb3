//! Wraps debugging sections in an ELF file that says where the code is, but holds none of it.

use crate::symbol;
use davit_frames::Installed;
use object::build::Result;
use object::build::elf::{Builder, Section, SectionData};
use object::{Endianness, elf};
use std::ops::Range;

/// The addresses from the first of `functions` to the end of the last.
pub fn extent(functions: &[Installed<'_>]) -> Range<u64> {
    let start = functions.first().map_or(0, Installed::address);
    start as u64..functions.last().map_or(0, |last| last.address() + last.linked.len()) as u64
}

/// A file with a symbol for each of `functions`, and with `sections`, which are given by name.
pub fn file(functions: &[Installed<'_>], sections: Vec<(&'static str, Vec<u8>)>) -> Result<Vec<u8>> {
    let mut file = Builder::new(Endianness::Little, true);
    (file.header.e_type, file.header.e_machine) = (elf::ET_EXEC, elf::EM_X86_64);

    let Range { start, end } = extent(functions);
    let text = add(&mut file, ".text", elf::SHT_NOBITS, SectionData::UninitializedData(end - start));
    (text.sh_flags, text.sh_addr) = (elf::SHF_ALLOC | elf::SHF_EXECINSTR, start);
    let text = text.id();
    for function in functions {
        let entry = file.symbols.add();
        (entry.name, entry.section) = (symbol(function).into_bytes().into(), Some(text));
        (entry.st_value, entry.st_size) = (function.address() as u64, function.code.text_len.into());
        entry.set_st_info(elf::STB_GLOBAL, elf::STT_FUNC);
    }

    for (name, bytes) in sections {
        add(&mut file, name, elf::SHT_PROGBITS, SectionData::Data(bytes.into()));
    }
    add(&mut file, ".symtab", elf::SHT_SYMTAB, SectionData::Symbol).sh_addralign = 8;
    add(&mut file, ".strtab", elf::SHT_STRTAB, SectionData::String);
    add(&mut file, ".shstrtab", elf::SHT_STRTAB, SectionData::SectionString);
    let mut bytes = Vec::new();
    file.write(&mut bytes)?;
    Ok(bytes)
}

fn add<'a>(
    file: &'a mut Builder<'static>,
    name: &'static str,
    kind: elf::SectionType,
    data: SectionData<'static>,
) -> &'a mut Section<'static> {
    let section = file.sections.add();
    (section.name, section.sh_type, section.sh_addralign, section.data) = (name.into(), kind, 1, data);
    section
}
