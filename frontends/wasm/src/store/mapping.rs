//! The address space of a context, of a linear memory, or of both.
//!
//! ```text
//! | fields: whole pages, zeroed | accessible memory | inaccessible, up to 8 GB and a guard |
//!                               ^ base
//! ```

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use crate::error::Error;
use crate::layout::{MEMORY_BYTES, PAGE_BYTES};
use crate::types::Limits;

/// An index and an offset are each below 4 GB, and the guard covers the width of an access.
const MEMORY_RESERVATION: usize = (8 << 30) + PAGE_BYTES;
/// The most pages that 32-bit addresses reach.
const MAX_PAGES: u32 = 1 << 16;
/// The size of the system's pages on x86-64.
const SYSTEM_PAGE: usize = 4096;

/// An owned mapping. It never moves.
pub(super) struct Mapping {
    start: *mut u8,
    below: usize,
    above: usize,
}

impl Mapping {
    /// Maps `field_bytes` below the base, and reserves room for a memory above it if `has_memory`.
    pub fn new(field_bytes: usize, has_memory: bool) -> Result<Self, Error> {
        let below = field_bytes.next_multiple_of(SYSTEM_PAGE);
        let above = if has_memory { MEMORY_RESERVATION } else { 0 };
        let failed = |error| Error::Resources(format!("{} bytes of address space: {error}", below + above));
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses the address, so nothing that exists is replaced.
        let start =
            unsafe { mm::mmap_anonymous(std::ptr::null_mut(), below + above, ProtFlags::empty(), flags) };
        let mapping = Self { start: start.map_err(failed)?.cast(), below, above };
        mapping.make_accessible(0).map_err(failed)?;
        Ok(mapping)
    }

    /// A mapping with room for a memory, and no field but its size.
    pub fn for_memory_alone() -> Result<Self, Error> {
        Self::new(MEMORY_BYTES.unsigned_abs() as usize, true)
    }

    /// Gives the memory its first pages, and gives `limits` back to be kept for growing it.
    pub fn start_memory(&self, limits: Limits) -> Result<Limits, Error> {
        limits.check()?;
        let mut current = Limits { min: 0, ..limits };
        let grown = self.grow_memory(&mut current, limits.min);
        grown.map(|_| current).ok_or_else(|| Error::Resources(format!("a memory of {} pages", limits.min)))
    }

    /// Adds `delta` pages to the memory, whose size is the minimum of `limits`, and gives the old size.
    pub fn grow_memory(&self, limits: &mut Limits, delta: u32) -> Option<u32> {
        let pages = limits.grown(delta, MAX_PAGES)?;
        let bytes = pages as usize * PAGE_BYTES;
        self.make_accessible(bytes).ok()?;
        self.size_field().store(bytes as u64, SeqCst);
        Some(std::mem::replace(&mut limits.min, pages))
    }

    /// How many bytes above the base are accessible. It never falls.
    pub fn memory_bytes(&self) -> usize {
        self.size_field().load(SeqCst) as usize
    }

    fn size_field(&self) -> &AtomicU64 {
        // SAFETY: `field` checks the address, and Rust touches this field only through here.
        unsafe { AtomicU64::from_ptr(self.field(MEMORY_BYTES)) }
    }

    /// The end of the fields, and the start of the memory.
    pub fn base(&self) -> *mut u8 {
        self.start.wrapping_add(self.below)
    }

    /// Opens the fields and the first `bytes` of the memory to reading and writing.
    fn make_accessible(&self, bytes: usize) -> rustix::io::Result<()> {
        assert!(bytes <= self.above);
        let access = MprotectFlags::READ | MprotectFlags::WRITE;
        // SAFETY: the range is within this mapping, and loses no access that it had.
        unsafe { mm::mprotect(self.start.cast(), self.below + bytes, access) }
    }

    /// The address of the field at `offset` from the base. It is valid and aligned while this mapping lives.
    pub fn field<T>(&self, offset: i32) -> *mut T {
        let field = self.base().wrapping_offset(offset as isize).cast::<T>();
        let distance = offset.unsigned_abs() as usize;
        assert!(offset < 0 && (size_of::<T>()..=self.below).contains(&distance) && field.is_aligned());
        field
    }

    /// Sets the field at `offset` from the base.
    pub fn set<T>(&self, offset: i32, value: T) {
        // SAFETY: `field` checks the address. Fields are never borrowed, and belong to one thread.
        unsafe { self.field::<T>(offset).write(value) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the whole of our own mapping. Whatever points into it holds it alive.
        // Unmapping a whole mapping can fail only if the kernel is out of memory, and then it is leaked.
        let _ = unsafe { mm::munmap(self.start.cast(), self.below + self.above) };
    }
}
