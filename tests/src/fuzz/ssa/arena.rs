//! The memory that generated code works on: one page, followed by one that faults.
//!
//! It lies at a fixed address, so that code can name it by a constant. Offsets are from its base.

use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect, munmap};
use std::ops::Range;

/// The bases to choose from: one that fits a displacement, one that fits 32 bits unsigned, and a wide one.
pub const BASES: [u64; 3] = [0x3000_1000 - END as u64, 0x9000_1000 - END as u64, 0x12_3456_1000 - END as u64];
/// The size of each region.
pub const REGION: i32 = 256;
/// A word that points to [`METHODS`].
pub const TABLE_POINTER: i32 = -3 * REGION;
/// A table of functions, which code fills as it needs them. Its contents are not compared.
pub const METHODS: i32 = TABLE_POINTER + 8;
/// A region that is never written.
pub const INVARIANT: i32 = -2 * REGION;
/// The regions of alias classes 1, 2 and 3.
pub const CLASSES: [i32; 3] = [-REGION, 0, REGION];
/// Where the page that faults starts.
pub const END: i32 = 2 * REGION;

const PAGE: usize = 4096;

pub struct Arena {
    page: *mut u8,
}

impl Arena {
    /// Fails if the addresses round `base` are in use.
    pub fn map(base: u64) -> std::io::Result<Self> {
        let start = std::ptr::without_provenance_mut(base as usize + END as usize - PAGE);
        let flags = MapFlags::PRIVATE | MapFlags::FIXED_NOREPLACE;
        // SAFETY: the mapping replaces nothing, and only its own first page is then opened.
        unsafe {
            let arena = Self { page: mmap_anonymous(start, 2 * PAGE, ProtFlags::empty(), flags)?.cast() };
            mprotect(arena.page.cast(), PAGE, MprotectFlags::READ | MprotectFlags::WRITE)?;
            Ok(arena)
        }
    }

    /// The addresses that do not fault.
    pub fn accessible(&self) -> Range<usize> {
        self.page.expose_provenance()..self.page.addr() + PAGE
    }

    /// Fills the page with the bytes that `seed` gives, and sets the table pointer.
    pub fn reset(&mut self, seed: u64) {
        let methods = self.page.addr() + index(METHODS);
        let bytes = self.bytes();
        fastrand::Rng::with_seed(seed).fill(bytes);
        bytes[index(TABLE_POINTER)..][..8].copy_from_slice(&methods.to_le_bytes());
    }

    /// The bytes from [`INVARIANT`] on.
    pub fn observed(&mut self) -> Vec<u8> {
        self.bytes()[index(INVARIANT)..].to_vec()
    }

    fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the page is open for as long as `self` lives, and no code runs while it is borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.page, PAGE) }
    }
}

fn index(offset: i32) -> usize {
    PAGE - (END - offset) as usize
}

impl Drop for Arena {
    fn drop(&mut self) {
        // SAFETY: this is the whole of the mapping that `map` made, and nothing borrows it.
        unsafe { munmap(self.page.cast(), 2 * PAGE) }.expect("the arena is mapped");
    }
}
