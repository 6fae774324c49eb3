//! Finds room for code, and takes it back.
//!
//! Small allocations share chunks and are written through the writable view, with no system call. A large
//! one has a mapping to itself and is written to the file, which spares a page fault for every page and
//! keeps the pages from counting twice in the resident size; dropping it returns the memory at once.
//!
//! Another core may still hold instructions that it fetched from freed code. Freed ranges are therefore
//! *retired*, and become free only after all cores have been synchronized, once for a whole batch. Where
//! the kernel cannot do that they stay retired, until their chunk is empty and is unmapped.

use crate::HeapError;
use crate::free_list::{FreeList, GRAIN};
use crate::link::{Fixup, Layout, Offsets, Piece};
use crate::lock::{ForkLock, Held};
use crate::mapping::{Mapping, is_near, synchronize_cores};
use std::collections::BTreeMap;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const CHUNK_BYTES: u32 = 4 << 20;
/// The size from which an allocation has its own mapping.
const LARGE_BYTES: u32 = 128 << 10;
/// How many bytes are retired between two synchronizations.
const BATCH_BYTES: u32 = 64 << 10;

/// Memory for code. Clones share it, and it lasts until the last allocation is dropped.
#[derive(Clone, Default)]
pub struct Heap(Arc<Shared>);

#[derive(Default)]
struct Shared {
    chunks: ForkLock<Chunks>,
    used: AtomicUsize,
    budget: Option<usize>,
    takes_breakpoints: bool,
}

/// Installed code, which is freed when this is dropped. No thread may be running it then.
pub struct Allocation {
    address: usize,
    charge: Charge,
    /// `None` in a shared chunk.
    own: Option<Mapping>,
}

/// Bytes that count against a heap's budget until this is dropped.
struct Charge {
    heap: Heap,
    len: u32,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.heap.0.used.fetch_sub(self.len as usize, Relaxed);
    }
}

impl Heap {
    /// A heap that refuses code beyond `budget` bytes at a time.
    pub fn with_budget(budget: Option<usize>) -> Self {
        Self(Arc::new(Shared { budget, ..Shared::default() }))
    }

    /// Like [`Heap::with_budget`], with code that a debugger can put breakpoints in. `ptrace` cannot write to
    /// a shared mapping that is read-only, so this code is writable where it runs.
    pub fn with_breakpoints(budget: Option<usize>) -> Self {
        Self(Arc::new(Shared { budget, takes_breakpoints: true, ..Shared::default() }))
    }

    /// The bytes of all the allocations that have not been dropped.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Lays `pieces` out in order, fills in their fixups and makes them executable. Gives the memory, and
    /// the offset of each piece in it. The pieces are walked twice, and once in a [`ForkLock`]'s section.
    pub fn install<'a, F: IntoIterator<Item = Fixup>>(
        &self,
        pieces: impl IntoIterator<Item = Piece<'a, F>, IntoIter: Clone>,
    ) -> Result<(Allocation, Offsets), HeapError> {
        self.install_near(None, pieces)
    }

    /// Like [`Heap::install`], within the reach of a jump at the address `near`, if there is one.
    pub fn install_near<'a, F: IntoIterator<Item = Fixup>>(
        &self,
        near: Option<usize>,
        pieces: impl IntoIterator<Item = Piece<'a, F>, IntoIter: Clone>,
    ) -> Result<(Allocation, Offsets), HeapError> {
        let pieces = pieces.into_iter();
        let layout = Layout::new(pieces.clone())?;
        let len = layout.len().max(1).next_multiple_of(GRAIN);
        let charge = self.charge(len)?;
        let allocation;
        if len < LARGE_BYTES {
            let (address, writable, _section) = self.allocate(len, layout.align().max(GRAIN), near)?;
            // SAFETY: the range is mapped writable, and nothing else has the new allocation yet. The section
            // keeps a patch from moving the chunk to another file meanwhile.
            let bytes = unsafe { std::slice::from_raw_parts_mut(writable as *mut u8, len as usize) };
            allocation = Allocation { address, charge, own: None };
            layout.write_into(bytes, address, pieces)?;
        } else {
            let (mapping, file) = Mapping::new(len as usize, near, self.0.takes_breakpoints)?;
            let address = mapping.address();
            layout
                .write_in_batches(address, pieces, |offset, bytes| file.write_all_at(bytes, offset.into()))?;
            mapping.mark_used(len as usize);
            allocation = Allocation { address, charge, own: Some(mapping) };
        }
        Ok((allocation, layout.into_offsets()))
    }

    fn charge(&self, len: u32) -> Result<Charge, HeapError> {
        let (budget, needed) = (self.0.budget.unwrap_or(usize::MAX), len as usize);
        let grown = |used: usize| Some(used + needed).filter(|&total| total <= budget);
        match self.0.used.fetch_update(Relaxed, Relaxed, grown) {
            Ok(_) => Ok(Charge { heap: self.clone(), len }),
            Err(used) => Err(HeapError::Budget { budget, used, needed }),
        }
    }

    /// Gives room in a chunk, the address at which to write it, and the section in which it was found.
    fn allocate(&self, len: u32, align: u32, near: Option<usize>) -> Result<(usize, usize, Held), HeapError> {
        loop {
            let mut held = Held::lock();
            if let Some((address, writable)) = self.0.chunks.get(&mut held).take(len, align, near) {
                return Ok((address, writable, held));
            }
            drop(held);
            let (mapping, _) = Mapping::new(CHUNK_BYTES as usize, near, self.0.takes_breakpoints)?;
            drop(self.0.chunks.with(|chunks| chunks.add(mapping)));
        }
    }

    fn free(&self, address: usize, len: u32) {
        let (_unmapped, batch) =
            self.0.chunks.with(|chunks| (chunks.retire(address, len), chunks.full_batch()));
        if let Some(batch) = batch
            && synchronize_cores()
        {
            self.0.chunks.with(|chunks| chunks.release(batch));
        }
    }
}

impl Allocation {
    /// Where the first piece is executed.
    #[inline]
    pub fn address(&self) -> usize {
        self.address
    }

    /// The linked pieces, followed by any veneers and padding.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is readable while `self` lives, and only `patch` writes to it, whose
        // caller rules out this borrow.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.size()) }
    }

    /// The number of those bytes.
    pub fn size(&self) -> usize {
        self.charge.len as usize
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.own.is_none() {
            self.charge.heap.free(self.address, self.charge.len);
        }
    }
}

/// A heap's state. Methods return the chunks that they remove, to be dropped outside the lock.
#[derive(Default)]
struct Chunks {
    /// By address.
    chunks: BTreeMap<usize, Chunk>,
    /// The address of the chunk to try first, which is kept even when it is empty.
    current: usize,
    /// How many chunks there have ever been.
    serial: u64,
    retired: Vec<Retired>,
    retired_bytes: u32,
}

struct Chunk {
    mapping: Mapping,
    /// Tells it from an earlier chunk at the same address.
    serial: u64,
    free: FreeList,
    allocations: usize,
}

struct Retired {
    chunk: (usize, u64),
    range: Range<u32>,
}

impl Chunks {
    /// The executable and the writable address of `len` bytes.
    fn take(&mut self, len: u32, align: u32, near: Option<usize>) -> Option<(usize, usize)> {
        self.chunks.get_mut(&self.current).and_then(|chunk| chunk.take(len, align, near)).or_else(|| {
            // An empty chunk stays current, so that it is the one that `add` unmaps.
            let keep = self.chunks.get(&self.current).is_some_and(|chunk| chunk.allocations == 0);
            let (address, room) = self
                .chunks
                .iter_mut()
                .find_map(|(&address, chunk)| Some((address, chunk.take(len, align, near)?)))?;
            self.current = if keep { self.current } else { address };
            Some(room)
        })
    }

    fn add(&mut self, mapping: Mapping) -> Option<Chunk> {
        let previous = std::mem::replace(&mut self.current, mapping.address());
        self.serial += 1;
        let chunk = Chunk { mapping, serial: self.serial, free: FreeList::new(CHUNK_BYTES), allocations: 0 };
        self.chunks.insert(self.current, chunk);
        self.remove_if_idle(previous)
    }

    fn retire(&mut self, address: usize, len: u32) -> Option<Chunk> {
        let (&base, chunk) = self.chunks.range_mut(..=address).next_back().expect("allocations have chunks");
        let start = (address - base) as u32;
        chunk.allocations -= 1;
        match self.retired.last_mut() {
            Some(last) if last.chunk == (base, chunk.serial) && last.range.end == start => {
                last.range.end += len
            }
            _ => self.retired.push(Retired { chunk: (base, chunk.serial), range: start..start + len }),
        }
        self.retired_bytes += len;
        self.remove_if_idle(base)
    }

    fn full_batch(&mut self) -> Option<Vec<Retired>> {
        (self.retired_bytes >= BATCH_BYTES).then(|| {
            self.retired_bytes = 0;
            std::mem::take(&mut self.retired)
        })
    }

    fn release(&mut self, batch: Vec<Retired>) {
        for Retired { chunk: (base, serial), range } in batch {
            if let Some(chunk) = self.chunks.get_mut(&base).filter(|chunk| chunk.serial == serial) {
                chunk.free.release(range);
            }
        }
    }

    fn remove_if_idle(&mut self, base: usize) -> Option<Chunk> {
        let idle = base != self.current && self.chunks.get(&base)?.allocations == 0;
        if idle { self.chunks.remove(&base) } else { None }
    }
}

impl Chunk {
    fn take(&mut self, len: u32, align: u32, near: Option<usize>) -> Option<(usize, usize)> {
        let is_far = near.is_some_and(|near| !is_near(self.mapping.address(), CHUNK_BYTES as usize, near));
        if is_far || self.mapping.is_frozen() {
            return None;
        }
        let start = self.free.take(len, align)? as usize;
        self.allocations += 1;
        self.mapping.mark_used(start + len as usize);
        Some((self.mapping.address() + start, self.mapping.writable_address() + start))
    }
}
