//! Lays pieces of code out, and fills in their references.
//!
//! Pieces that are installed together lie within 2 GB, so they call each other directly. Each distinct
//! address that they call outside gets one *veneer* after them: an indirect jump that changes no
//! register. Room for it is set aside before the code has an address, and a call takes it only if the
//! callee turns out to be too far. Its target is an aligned word, which one store could replace.

use crate::HeapError;
use indexmap::IndexSet;
use smallvec::SmallVec;
use std::io;

/// The most bytes that can be installed together: what a 32-bit displacement spans, less a margin.
pub const MAX_BYTES: u32 = (1 << 31) - (1 << 16);
/// The largest alignment that a piece can ask for.
pub const MAX_ALIGN: u32 = 4096;

/// `int3`, which pads the code.
const FILL: u8 = 0xcc;
/// `jmp [rip + 2]` and padding. The target's address follows.
const VENEER_JUMP: [u8; 8] = [0xff, 0x25, 2, 0, 0, 0, FILL, FILL];
const VENEER_BYTES: usize = 16;
/// How much is linked in a buffer before it is written: little enough to stay in the cache.
const BATCH_BYTES: usize = 64 << 10;

/// Where each piece starts in its allocation.
pub type Offsets = SmallVec<[u32; 4]>;

/// Machine code that can run at any address with its alignment, once its fixups are filled in.
#[derive(Clone, Copy, Debug)]
pub struct Piece<'a, F> {
    /// The code.
    pub bytes: &'a [u8],
    /// The alignment of its first byte: a power of two up to [`MAX_ALIGN`].
    pub align: u32,
    /// Its [`Fixup`]s.
    pub fixups: F,
}

/// A place in a piece to fill in with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixup {
    /// The offset of its first byte in the piece.
    pub offset: u32,
    /// How the address is written.
    pub kind: FixupKind,
    /// Which address.
    pub to: Destination,
}

/// How an address is written into code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixupKind {
    /// Four bytes: the distance from their end to the destination, or to a jump to it.
    Call,
    /// Eight bytes: the destination's address.
    Absolute,
}

/// What a fixup refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The start of the piece at this index, among those that are installed together.
    Piece(usize),
    /// Any address.
    Address(usize),
}

/// Where the pieces and their veneers go.
pub(crate) struct Layout {
    offsets: Offsets,
    align: u32,
    /// The offset of the first veneer.
    veneers: usize,
    /// The target of each veneer.
    callees: IndexSet<usize, foldhash::fast::FixedState>,
}

impl Layout {
    pub fn new<'a, F: IntoIterator<Item = Fixup>>(
        pieces: impl Iterator<Item = Piece<'a, F>>,
    ) -> Result<Self, HeapError> {
        let mut layout = Self { offsets: Offsets::new(), align: 1, veneers: 0, callees: IndexSet::default() };
        let mut end = 0usize;
        for (index, piece) in pieces.enumerate() {
            if !piece.align.is_power_of_two() || piece.align > MAX_ALIGN {
                return Err(bad(index, "its alignment is not a power of two up to 4096"));
            }
            let start = end.next_multiple_of(piece.align as usize);
            end = start + piece.bytes.len();
            layout.offsets.push(start as u32);
            layout.align = layout.align.max(piece.align);
            layout.callees.extend(piece.fixups.into_iter().filter_map(|fixup| {
                match (fixup.kind, fixup.to) {
                    (FixupKind::Call, Destination::Address(address)) => Some(address),
                    _ => None,
                }
            }));
            layout.veneers = end.next_multiple_of(VENEER_BYTES);
            if layout.veneers + VENEER_BYTES * layout.callees.len() > MAX_BYTES as usize {
                return Err(HeapError::TooLarge);
            }
        }
        Ok(layout)
    }

    /// The bytes of the pieces and the veneers.
    pub fn len(&self) -> u32 {
        (self.veneers + VENEER_BYTES * self.callees.len()) as u32
    }

    pub fn align(&self) -> u32 {
        self.align
    }

    pub fn into_offsets(self) -> Offsets {
        self.offsets
    }

    /// Fills `out` with the code, linked to run at `base`.
    pub fn write_into<'a, F: IntoIterator<Item = Fixup>>(
        &self,
        out: &mut [u8],
        base: usize,
        pieces: impl Iterator<Item = Piece<'a, F>>,
    ) -> Result<(), HeapError> {
        out.fill(FILL);
        for (index, piece) in pieces.enumerate() {
            let bytes = &mut out[self.offsets[index] as usize..][..piece.bytes.len()];
            bytes.copy_from_slice(piece.bytes);
            self.fix(index, bytes, base, piece.fixups)?;
        }
        for (out, veneer) in out[self.veneers..].as_chunks_mut().0.iter_mut().zip(self.veneer_code()) {
            *out = veneer;
        }
        Ok(())
    }

    /// Like [`Layout::write_into`], but passes the code to `write` a part at a time, with its offset.
    pub fn write_in_batches<'a, F: IntoIterator<Item = Fixup>>(
        &self,
        base: usize,
        pieces: impl Iterator<Item = Piece<'a, F>>,
        write: impl Fn(u32, &[u8]) -> io::Result<()>,
    ) -> Result<(), HeapError> {
        let (mut batch, mut written) = (Vec::with_capacity(2 * BATCH_BYTES), 0);
        for (index, piece) in pieces.enumerate() {
            let start = (self.offsets[index] - written) as usize;
            batch.resize(start, FILL);
            batch.extend_from_slice(piece.bytes);
            self.fix(index, &mut batch[start..], base, piece.fixups)?;
            if batch.len() >= BATCH_BYTES {
                write(written, &batch)?;
                written += batch.len() as u32;
                batch.clear();
            }
        }
        batch.resize(self.veneers - written as usize, FILL);
        batch.extend(self.veneer_code().flatten());
        Ok(write(written, &batch)?)
    }

    /// Fills in `bytes`, a copy of the piece `index`.
    fn fix(
        &self,
        index: usize,
        bytes: &mut [u8],
        base: usize,
        fixups: impl IntoIterator<Item = Fixup>,
    ) -> Result<(), HeapError> {
        let start = base + self.offsets[index] as usize;
        for Fixup { offset, kind, to } in fixups {
            let address = match to {
                Destination::Address(address) => address,
                Destination::Piece(piece) => match self.offsets.get(piece) {
                    Some(&offset) => base + offset as usize,
                    None => return Err(bad(index, "a fixup refers to a piece that is not there")),
                },
            };
            let place = bytes.get_mut(offset as usize..).unwrap_or_default();
            let outside = || bad(index, "a fixup reaches past its end");
            match kind {
                FixupKind::Absolute => *place.first_chunk_mut().ok_or_else(outside)? = address.to_le_bytes(),
                FixupKind::Call => {
                    let place = place.first_chunk_mut().ok_or_else(outside)?;
                    let next = start + offset as usize + 4;
                    let reach = |to: usize| i32::try_from(to.wrapping_sub(next) as isize).ok();
                    let veneer =
                        || Some(base + self.veneers + VENEER_BYTES * self.callees.get_index_of(&address)?);
                    let distance = reach(address).or_else(|| reach(veneer()?));
                    *place = distance.ok_or_else(|| bad(index, "its fixups changed"))?.to_le_bytes();
                }
            }
        }
        Ok(())
    }

    fn veneer_code(&self) -> impl Iterator<Item = [u8; VENEER_BYTES]> {
        let jump = u128::from(u64::from_le_bytes(VENEER_JUMP));
        self.callees.iter().map(move |&address| (jump | (address as u128) << 64).to_le_bytes())
    }
}

fn bad(piece: usize, rule: &'static str) -> HeapError {
    HeapError::BadPiece { piece, rule }
}
