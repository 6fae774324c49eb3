//! Raw memory. All of the interpreter's unsafe operations are here.

use davit_ir_core::SlotData;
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

/// The bytes of one stack slot.
pub(crate) struct SlotBytes {
    /// With room to align the slot.
    bytes: Vec<Cell<u8>>,
    data: SlotData,
}

impl SlotBytes {
    pub fn new(&data: &SlotData) -> Self {
        Self { bytes: vec![Cell::new(0); (data.size + data.align) as usize], data }
    }

    pub fn fill(&self, byte: u8) {
        self.bytes.iter().for_each(|cell| cell.set(byte));
    }

    pub fn addresses(&self) -> Range<usize> {
        let start = self.bytes.as_ptr().expose_provenance().next_multiple_of(self.data.align as usize);
        start..start + self.data.size as usize
    }
}
