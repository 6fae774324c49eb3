//! What the decoder leaves to Rust: growing the message, UTF-8, ordering maps and skipping fields.

use davit_jit_runtime::Type::{I32, I64, Ptr};
use davit_jit_runtime::{CallConv, Declarations, FuncId, Imports, Jit, Signature, Trap};

use crate::{Error, MAX_BYTES, message};

/// The words to clear at a time: few enough to be in the cache still when the decoder fills them.
const STEP: usize = 1024;

/// A message that is being decoded. Compiled code allocates by raising `top`, and calls `grow` past `limit`.
#[repr(C)]
pub struct Arena {
    pub base: *mut u64,
    pub top: usize,
    pub limit: usize,
    words: Vec<u64>,
}

impl Arena {
    pub fn for_input(bytes: usize) -> Self {
        let mut words = Vec::with_capacity((bytes / 4 + 16).min(MAX_BYTES / 8));
        words.resize(words.capacity().min(STEP), 0);
        Self { base: words.as_mut_ptr(), top: 1, limit: words.len(), words }
    }

    fn grow(&mut self) -> Result<(), Error> {
        if self.top > MAX_BYTES / 8 {
            return Err(Error::TooLarge);
        }
        self.limit = (self.top + self.top.min(STEP)).min(MAX_BYTES / 8);
        self.words.resize(self.limit, 0);
        self.base = self.words.as_mut_ptr();
        Ok(())
    }

    pub fn finish(mut self) -> Vec<u64> {
        self.words.truncate(self.top);
        self.words
    }
}

/// The decoder's imports.
pub struct Host {
    pub grow: FuncId,
    pub skip: FuncId,
    pub copy_text: FuncId,
    pub order_map: FuncId,
}

impl Host {
    /// Those that can fail are host functions, whose errors come out as traps. The hot ones are plain C calls.
    pub fn declare(jit: &Jit, decls: &mut Declarations) -> Result<(Self, Imports), Error> {
        let mut imports = Imports::new();
        // SAFETY: the decoder passes its own arena, which nothing else uses meanwhile, and ranges that it has
        // checked. None of these recurses on its input or unwinds, and the signatures below are theirs.
        let (grow, skip) = unsafe {
            imports.address("copy_text", copy_text as *const () as usize);
            imports.address("order_map", order_map as *const () as usize);
            let grow = |arena: *mut Arena| (*arena).grow().map_err(Trap::host);
            let skip = |(at, end, levels): (*const u8, *const u8, u32)| {
                let field = std::slice::from_raw_parts(at, end.addr() - at.addr());
                skip_field(field, levels).map(<[u8]>::as_ptr).map_err(Trap::host)
            };
            let conv = CallConv::FAST;
            (jit.typed_host_function("grow", conv, grow)?, jit.typed_host_function("skip", conv, skip)?)
        };
        imports.func("grow", &grow).func("skip", &skip);
        let host = Self {
            grow: decls.import("grow", grow.signature().clone()),
            skip: decls.import("skip", skip.signature().clone()),
            copy_text: decls
                .import("copy_text", Signature::new([Ptr, Ptr, I64], [I32]).with_conv(CallConv::C)),
            order_map: decls.import("order_map", Signature::new([Ptr, I64, I32], []).with_conv(CallConv::C)),
        };
        Ok((host, imports))
    }
}

/// Copies `len` bytes, and gives 1 if they are not UTF-8.
unsafe extern "C" fn copy_text(to: *mut u8, from: *const u8, len: usize) -> u32 {
    // SAFETY: the caller has that many bytes of input, and has allocated as many.
    let text = unsafe {
        to.copy_from_nonoverlapping(from, len);
        std::slice::from_raw_parts(from, len)
    };
    u32::from(!text.is_ascii() && simdutf8::basic::from_utf8(text).is_err())
}

extern "C" fn order_map(arena: &mut Arena, index: usize, has_int_keys: u32) {
    message::order_map(&mut arena.words, index, has_int_keys != 0);
}

/// What follows the field at the start of `input`. Each step takes a byte or more, whatever the counts claim.
fn skip_field(mut input: &[u8], levels: u32) -> Result<&[u8], Error> {
    fn take<'a>(input: &mut &'a [u8], len: usize) -> Result<&'a [u8], Error> {
        input.split_off(..len).ok_or(Error::Truncated)
    }
    fn length(input: &mut &[u8]) -> Result<usize, Error> {
        Ok(take(input, 4)?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte)))
    }
    let input = &mut input;
    // The open containers, each with its types and how many values are left. A struct has no types.
    let mut open: Vec<(&[u8], usize)> = Vec::new();
    let mut code = take(input, 3)?[0];
    loop {
        match code {
            2 | 3 => _ = take(input, 1)?,
            6 => _ = take(input, 2)?,
            8 => _ = take(input, 4)?,
            4 | 10 => _ = take(input, 8)?,
            16 => _ = take(input, 16)?,
            11 => _ = length(input).and_then(|len| take(input, len))?,
            12..=15 if open.len() == levels as usize => return Err(Error::TooDeep),
            12 => open.push((&[], 0)),
            13..=15 => {
                let types = take(input, if code == 13 { 2 } else { 1 })?;
                open.push((types, length(input)? * types.len()));
            }
            _ => return Err(Error::UnknownType(code)),
        }
        code = loop {
            match open.last_mut() {
                None => return Ok(input),
                Some(([], _)) if input.first() != Some(&0) => break take(input, 3)?[0],
                Some(([], _)) => _ = take(input, 1)?,
                Some((_, 0)) => {}
                Some((types, left)) => {
                    *left -= 1;
                    break types[types.len() - 1 - *left % types.len()];
                }
            }
            open.pop();
        };
    }
}
