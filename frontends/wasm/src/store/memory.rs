//! A linear memory, and the host's access to it.

use std::ops::Range;
use std::rc::Rc;

use super::mapping::Mapping;
use super::{SharedMemory, Store, push};
use crate::error::{Error, TrapKind};
use crate::types::{Limits, MemoryType};
use crate::values::Memory;

pub(super) enum MemoryData {
    /// One that only this store has, and its current size as the minimum. If an instance defines it, the
    /// mapping also holds that instance's fields.
    Private(Rc<Mapping>, Limits),
    Shared(SharedMemory),
}

impl Store {
    /// A memory of zeros that is not shared.
    pub fn new_memory(&mut self, limits: Limits) -> Result<Memory, Error> {
        let memory = MemoryData::private(Mapping::for_memory_alone()?.into(), limits)?;
        Ok(self.add_memory(memory))
    }

    /// Lets this store's instances import `memory`.
    pub fn add_shared_memory(&mut self, memory: &SharedMemory) -> Memory {
        self.add_memory(MemoryData::Shared(memory.clone()))
    }

    /// What other threads can have of `memory`, if it is shared.
    pub fn shared_memory(&self, memory: Memory) -> Option<&SharedMemory> {
        match &self.memories[self.index(memory.0)] {
            MemoryData::Shared(shared) => Some(shared),
            MemoryData::Private(..) => None,
        }
    }

    /// The contents of `memory`, unless it is shared.
    pub fn memory(&self, memory: Memory) -> Option<&[u8]> {
        let MemoryData::Private(mapping, _) = &self.memories[self.index(memory.0)] else { return None };
        // SAFETY: these pages are accessible. Changing them, from Rust or by running code, needs the store
        // to be borrowed mutably.
        Some(unsafe { std::slice::from_raw_parts(mapping.base(), mapping.memory_bytes()) })
    }

    /// The contents of `memory` to change, unless it is shared.
    pub fn memory_mut(&mut self, memory: Memory) -> Option<&mut [u8]> {
        let index = self.index(memory.0);
        self.memories[index].bytes_mut().ok()
    }

    /// The size in bytes of `memory`, shared or not.
    pub fn memory_size(&self, memory: Memory) -> usize {
        self.memories[self.index(memory.0)].mapping().memory_bytes()
    }

    /// Copies the bytes at `address` of `memory`, shared or not, to `buffer`.
    pub fn read_memory(&self, memory: Memory, address: usize, buffer: &mut [u8]) -> Result<(), TrapKind> {
        if let Some(shared) = self.shared_memory(memory) {
            return shared.read(address, buffer);
        }
        let bytes = self.memory(memory).unwrap_or_default();
        buffer.copy_from_slice(&bytes[span_within(bytes.len(), address, buffer.len())?]);
        Ok(())
    }

    /// Copies `bytes` to `address` of `memory`, shared or not. If they do not fit, nothing is written.
    pub fn write_memory(&mut self, memory: Memory, address: usize, bytes: &[u8]) -> Result<(), TrapKind> {
        let index = self.index(memory.0);
        self.memories[index].write(address, bytes)
    }

    fn add_memory(&mut self, memory: MemoryData) -> Memory {
        let index = push(&mut self.memories, memory);
        Memory(self.handle(index))
    }
}

impl MemoryData {
    /// Makes a memory in `mapping`, which must have room for one.
    pub fn private(mapping: Rc<Mapping>, limits: Limits) -> Result<Self, Error> {
        let limits = mapping.start_memory(limits)?;
        Ok(Self::Private(mapping, limits))
    }

    pub fn mapping(&self) -> &Mapping {
        match self {
            Self::Private(mapping, _) => mapping,
            Self::Shared(shared) => shared.mapping(),
        }
    }

    /// The minimum is the current size.
    pub fn ty(&self) -> MemoryType {
        match self {
            Self::Private(_, limits) => MemoryType { limits: *limits, shared: false },
            Self::Shared(shared) => MemoryType { limits: shared.limits(), shared: true },
        }
    }

    /// Adds `delta` pages, and gives the old size.
    pub fn grow(&mut self, delta: u32) -> Option<u32> {
        match self {
            Self::Private(mapping, limits) => mapping.grow_memory(limits, delta),
            Self::Shared(shared) => shared.grow(delta),
        }
    }

    pub fn write(&mut self, address: usize, bytes: &[u8]) -> Result<(), TrapKind> {
        match self.bytes_mut() {
            Ok(memory) => {
                let span = span_within(memory.len(), address, bytes.len())?;
                memory[span].copy_from_slice(bytes);
                Ok(())
            }
            Err(shared) => shared.write(address, bytes),
        }
    }

    fn bytes_mut(&mut self) -> Result<&mut [u8], &SharedMemory> {
        match self {
            Self::Private(mapping, _) => {
                // SAFETY: as in `Store::memory`; and each mapping has at most one `MemoryData`.
                Ok(unsafe { std::slice::from_raw_parts_mut(mapping.base(), mapping.memory_bytes()) })
            }
            Self::Shared(shared) => Err(shared),
        }
    }
}

/// The `count` bytes at `address`, if a memory of `size` has them.
pub(super) fn span_within(size: usize, address: usize, count: usize) -> Result<Range<usize>, TrapKind> {
    let end = address.checked_add(count).filter(|&end| end <= size);
    Ok(address..end.ok_or(TrapKind::MemoryOutOfBounds)?)
}

/// Like [`span_within`], for an access that must be aligned.
pub(super) fn atomic_span(size: usize, address: usize, width: usize) -> Result<Range<usize>, TrapKind> {
    if address.is_multiple_of(width) {
        span_within(size, address, width)
    } else {
        Err(TrapKind::UnalignedAtomic)
    }
}
