//! Describes the variables of debug values in DWARF.

use crate::{cfi, printable};
use davit_frames::Installed;
use davit_ir_lir::{Home, RegClass, VariableRange};
use gimli::write::{AttributeValue as Value, Expression, Location, LocationList, Unit, UnitEntryId};
use std::collections::HashMap;

/// The entries of the unit's types, by class and size.
#[derive(Default)]
pub struct Types(HashMap<(bool, u8), UnitEntryId>);

/// Adds the variables of `function` to its entry `parent`, in a `unit` that starts at the address `base`.
/// Each has the type of its widest value. One that is never anywhere is listed as optimized out.
pub fn add(unit: &mut Unit, types: &mut Types, parent: UnitEntryId, function: &Installed<'_>, base: u64) {
    let (code, start) = (function.code, function.address() as u64 - base);
    let mut ranges = vec![Vec::new(); code.variable_names.len()];
    code.variables.iter().for_each(|range| ranges[range.variable as usize].push(range));
    let mut frame = Expression::new();
    frame.op(gimli::DW_OP_call_frame_cfa);
    unit.get_mut(parent).set(gimli::DW_AT_frame_base, Value::Exprloc(frame));

    for (name, ranges) in code.variable_names.iter().zip(ranges) {
        let widest = ranges.iter().max_by_key(|range| range.bytes);
        let (is_float, bytes) =
            widest.map_or((false, 8), |range| (range.class == RegClass::Float, range.bytes));
        let ty = *types.0.entry((is_float, bytes)).or_insert_with(|| add_type(unit, is_float, bytes));
        let locate = |range: &&VariableRange| Location::OffsetPair {
            begin: start + u64::from(range.range.start),
            end: start + u64::from(range.range.end),
            data: expression(range.home, bytes, cfi::return_address_depth(code)),
        };
        let places = unit.locations.add(LocationList(ranges.iter().map(locate).collect()));
        let id = unit.add(parent, gimli::DW_TAG_variable);
        let entry = unit.get_mut(id);
        entry.set(gimli::DW_AT_name, Value::String(printable(name).into()));
        entry.set(gimli::DW_AT_type, Value::UnitRef(ty));
        entry.set(gimli::DW_AT_location, Value::LocationListRef(places));
    }
}

fn expression(home: Home, bytes: u8, return_address_depth: i32) -> Expression {
    let mut expression = Expression::new();
    match home {
        Home::Reg(reg) => expression.op_reg(cfi::register(reg)),
        Home::Slot(distance) => expression.op_fbreg(-i64::from(return_address_depth) - i64::from(distance)),
        Home::Constant(bits) => expression.op_implicit_value(bits.to_le_bytes()[..bytes.into()].into()),
    }
    expression
}

/// A vector is shown as one wide integer.
fn add_type(unit: &mut Unit, is_float: bool, bytes: u8) -> UnitEntryId {
    let (letter, encoding) = match (is_float, bytes) {
        (_, 16) => ('v', gimli::DW_ATE_unsigned),
        (true, _) => ('f', gimli::DW_ATE_float),
        (false, _) => ('i', gimli::DW_ATE_signed),
    };
    let id = unit.add(unit.root(), gimli::DW_TAG_base_type);
    let entry = unit.get_mut(id);
    entry.set(gimli::DW_AT_name, Value::String(format!("{letter}{}", 8 * u32::from(bytes)).into()));
    entry.set(gimli::DW_AT_encoding, Value::Encoding(encoding));
    entry.set(gimli::DW_AT_byte_size, Value::Data1(bytes));
    id
}
