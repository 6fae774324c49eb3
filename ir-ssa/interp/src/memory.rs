//! Raw memory. All of the interpreter's unsafe operations are here.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

/// Permission to make the accesses that a program asks for.
pub(crate) struct Memory(());

impl Memory {
    /// # Safety
    /// Every access made through the result must meet the contract of `Interpreter::call`.
    pub unsafe fn new() -> Self {
        Self(())
    }

    /// The little-endian number in the `bytes` bytes, at most 8, at `address`.
    pub fn load(&self, address: u64, bytes: u32) -> u64 {
        (0..u64::from(bytes)).rfold(0, |bits, index| {
            // SAFETY: the maker of `self` vouches that the program's loads read valid bytes.
            let byte = unsafe { with_exposed_provenance::<u8>((address + index) as usize).read() };
            bits << 8 | u64::from(byte)
        })
    }

    pub fn store(&self, address: u64, bytes: u32, bits: u64) {
        for (index, byte) in (0..u64::from(bytes)).zip(bits.to_le_bytes()) {
            self.fill(address + index, byte, 1);
        }
    }

    pub fn copy(&self, to: u64, from: u64, len: u64) {
        let (to, from) = (with_exposed_provenance_mut(to as usize), with_exposed_provenance(from as usize));
        // SAFETY: the maker of `self` vouches for both ranges, and `copy` lets them overlap.
        unsafe { std::ptr::copy::<u8>(from, to, len as usize) }
    }

    pub fn fill(&self, to: u64, byte: u8, len: u64) {
        // SAFETY: the maker of `self` vouches that the program's stores and fills write valid bytes.
        unsafe { with_exposed_provenance_mut::<u8>(to as usize).write_bytes(byte, len as usize) }
    }
}

#[derive(Clone)]
#[repr(align(16))]
struct Chunk(Cell<[u8; 16]>);

/// The bytes of one stack slot, which have the greatest alignment that a slot can ask for.
pub(crate) struct SlotBytes {
    chunks: Vec<Chunk>,
    size: usize,
}

impl SlotBytes {
    pub fn new(size: usize) -> Self {
        Self { chunks: vec![Chunk(Cell::new([0; 16])); size.div_ceil(16)], size }
    }

    pub fn fill(&self, byte: u8) {
        self.chunks.iter().for_each(|chunk| chunk.0.set([byte; 16]));
    }

    pub fn addresses(&self) -> Range<usize> {
        let start = self.chunks.as_ptr().expose_provenance();
        start..start + self.size
    }
}
