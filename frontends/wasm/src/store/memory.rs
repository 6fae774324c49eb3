//! A linear memory.

use std::rc::Rc;

use super::mapping::Mapping;
use crate::error::Error;
use crate::layout::{MEMORY_BYTES, PAGE_BYTES};
use crate::types::Limits;

/// The most pages that 32-bit addresses reach.
const MAX_PAGES: u32 = 1 << 16;

pub(super) struct MemoryData {
    /// Shared with the instance that defines the memory, whose fields it also holds.
    pub mapping: Rc<Mapping>,
    /// The minimum is the current size.
    pub limits: Limits,
}

impl MemoryData {
    /// Makes the memory in `mapping`, which must have room for one.
    pub fn new(mapping: Rc<Mapping>, limits: Limits) -> Result<Self, Error> {
        let mut memory = Self { mapping, limits: Limits { min: 0, ..limits } };
        memory
            .grow(limits.min)
            .ok_or_else(|| Error::Resources(format!("a memory of {} pages", limits.min)))?;
        Ok(memory)
    }

    /// Adds `delta` pages, and gives the old size.
    pub fn grow(&mut self, delta: u32) -> Option<u32> {
        let pages = self.limits.grown(delta, MAX_PAGES)?;
        let bytes = pages as usize * PAGE_BYTES;
        self.mapping.make_accessible(bytes).ok()?;
        self.mapping.set(MEMORY_BYTES, bytes as u64);
        Some(std::mem::replace(&mut self.limits.min, pages))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these pages are accessible. Changing them, from Rust or by running code, needs the store
        // to be borrowed mutably.
        unsafe { std::slice::from_raw_parts(self.mapping.base(), self.limits.min as usize * PAGE_BYTES) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`; and each mapping has at most one `MemoryData`.
        unsafe { std::slice::from_raw_parts_mut(self.mapping.base(), self.limits.min as usize * PAGE_BYTES) }
    }
}
