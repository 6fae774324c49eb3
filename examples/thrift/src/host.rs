//! What the decoder leaves to Rust: allocating, UTF-8, sorting maps and skipping fields.
//!
//! Each function takes an address and two numbers, and gives an address or a fault. The decoder passes values
//! that nothing else uses meanwhile, and ranges of input that it has checked.

use std::alloc::{Layout, alloc, handle_alloc_error};
use std::slice::from_raw_parts;

use crate::Value;
use crate::error::{Flaw, fault};

/// Allocates the parts of `value`, and drops what an earlier field with the same id left in it.
pub extern "C" fn allocate(value: &mut Value, bytes: usize, align: usize) -> *mut u8 {
    if !matches!(value, Value::Absent) {
        *value = Value::Absent;
    }
    if bytes == 0 {
        return std::ptr::without_provenance_mut(align);
    }
    let layout = Layout::from_size_align(bytes, align).expect("it is that of fewer than 2^31 parts");
    // SAFETY: the size is not zero.
    let start = unsafe { alloc(layout) };
    if start.is_null() { handle_alloc_error(layout) } else { start }
}

pub unsafe extern "C" fn validate(start: *const u8, len: usize, _: usize) -> i64 {
    // SAFETY: the input has that many bytes.
    let bytes = unsafe { from_raw_parts(start, len) };
    if bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() { 0 } else { fault(Flaw::NotUtf8) }
}

pub extern "C" fn sort_keys(map: &mut Value, _: usize, _: usize) -> i64 {
    map.sort_keys();
    0
}

/// Gives the end of the field at `start`.
pub unsafe extern "C" fn skip(start: *const u8, end: usize, levels: usize) -> i64 {
    // SAFETY: both are in the input, and in that order.
    let input = &mut unsafe { from_raw_parts(start, end - start.addr()) };
    let skipped = take(input, 3).and_then(|header| skip_value(input, header[0], levels));
    skipped.map_or_else(fault, |()| input.as_ptr() as i64)
}

/// Each call takes a byte or more, whatever the counts claim, and goes at most `levels` deeper.
fn skip_value(input: &mut &[u8], code: u8, levels: usize) -> Result<(), Flaw> {
    match code {
        2 | 3 => _ = take(input, 1)?,
        6 => _ = take(input, 2)?,
        8 => _ = take(input, 4)?,
        4 | 10 => _ = take(input, 8)?,
        16 => _ = take(input, 16)?,
        11 => _ = length(input).and_then(|len| take(input, len))?,
        12..=15 if levels == 0 => return Err(Flaw::TooDeep),
        12 => {
            while let [code @ 1..=255] = *take(input, 1)? {
                take(input, 2)?;
                skip_value(input, code, levels - 1)?;
            }
        }
        13..=15 => {
            let codes = take(input, if code == 13 { 2 } else { 1 })?;
            for _ in 0..length(input)? {
                codes.iter().try_for_each(|&code| skip_value(input, code, levels - 1))?;
            }
        }
        _ => return Err(Flaw::UnknownType),
    }
    Ok(())
}

fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Flaw> {
    input.split_off(..len).ok_or(Flaw::Truncated)
}

fn length(input: &mut &[u8]) -> Result<usize, Flaw> {
    take(input, 4)?.iter().fold(0, |len, &byte| len << 8 | i32::from(byte)).try_into().or(Err(Flaw::Length))
}
