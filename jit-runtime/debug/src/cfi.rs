//! Turns frame tables into DWARF's call frame information, in the form of an `.eh_frame` section.
//!
//! An unwinder takes the *canonical frame address* for the caller's stack pointer. It is usually the stack
//! pointer before the call, but here it is that after the return, above any arguments that the callee pops.
//! Only that stays the same when a bridge or tail call moves the return address. The caller's row must then
//! describe the stack after the pop, and since unwinders look a caller up by the last byte of its call, that
//! row starts there.

use davit_codegen_x64::{Code, RelocKind};
use davit_frames::Installed;
use davit_ir_lir::PReg;
use gimli::write::{
    Address, CallFrameInstruction as Rule, CommonInformationEntry, EhFrame, EndianVec, FrameDescriptionEntry,
    FrameTable, Result,
};
use gimli::{Encoding, Format, LittleEndian, Register, X86_64};

/// The section for `functions`, with the terminator that libgcc needs. Its addresses are absolute, so it may
/// be put anywhere.
pub fn eh_frame(functions: &[Installed<'_>]) -> Result<Vec<u8>> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 1 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
    common.add_instruction(Rule::Cfa(X86_64::RSP, 8));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    functions.iter().for_each(|function| table.add_fde(common, describe(function)));

    let mut section = EhFrame(EndianVec::new(LittleEndian));
    table.write_eh_frame(&mut section)?;
    let mut bytes = section.0.into_vec();
    bytes.extend([0; 4]);
    Ok(bytes)
}

/// The number that the System V ABI gives `reg` in DWARF.
pub fn register(reg: PReg) -> Register {
    const FIRST: [u16; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    Register(FIRST.get(reg.index()).copied().unwrap_or(u16::from(reg.0) + u16::from(reg.0 >= 16)))
}

/// The distance from the frame address down to the return address.
pub fn return_address_depth(code: &Code) -> i32 {
    8 + code.frames.popped as i32
}

fn describe(function: &Installed<'_>) -> FrameDescriptionEntry {
    let (code, frames) = (function.code, &function.code.frames);
    let top = return_address_depth(code);
    let return_address = Rule::Offset(X86_64::RA, -top);
    let mut rules = vec![(0, Rule::CfaOffset(top)), (0, return_address.clone())];

    let (calls, mut before, mut previous) = (call_ends(code), 0, 0);
    for &(offset, depth) in &frames.steps {
        // Of several steps at the end of a call, only the first is the callee's pop.
        let is_pop = depth < before && previous < offset && calls.binary_search(&offset).is_ok();
        let row = offset - u32::from(is_pop);
        rules.push((row, Rule::CfaOffset(top + depth as i32)));
        for (reg, distance) in frames.saved_registers() {
            match (distance <= before, distance <= depth) {
                (false, true) => rules.push((row, Rule::Offset(register(reg), -top - distance as i32))),
                (true, false) => rules.push((row, Rule::SameValue(register(reg)))),
                _ => {}
            }
        }
        (before, previous) = (depth, offset);
    }
    // A backtrace ends at a frame without a return address, where a wrong one could crash the unwinder.
    for range in &code.unsettled {
        rules.extend([(range.start, Rule::Undefined(X86_64::RA)), (range.end, return_address.clone())]);
    }

    rules.sort_by_key(|rule| rule.0);
    let mut entry = FrameDescriptionEntry::new(Address::Constant(function.address() as u64), code.text_len);
    for (offset, rule) in rules.into_iter().take_while(|rule| rule.0 < code.text_len) {
        entry.add_instruction(offset, rule);
    }
    entry
}

/// The offsets just after the calls, in ascending order. A bridge's call has a relocation but no site.
fn call_ends(code: &Code) -> Vec<u32> {
    let sites = code.frames.sites.iter().filter(|site| site.trap.is_none()).map(|site| site.offset + 1);
    let direct =
        code.relocs.iter().filter(|reloc| reloc.kind == RelocKind::Call).map(|reloc| reloc.offset + 4);
    let mut ends: Vec<_> = sites.chain(direct).collect();
    ends.sort_unstable();
    ends
}
