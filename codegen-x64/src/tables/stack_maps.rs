//! Where the references are at each safepoint.

use davit_ir_lir::RegSet;

/// The references of one frame while it waits for a call. The same reference may be in several places,
/// each of which must be updated, but no place is listed twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackMap<'a> {
    /// Registers that the callee preserves, so each is wherever a frame further in has saved it.
    pub regs: RegSet,
    /// The distances of words of the frame.
    pub slots: &'a [u32],
}

/// A function's stack maps. A safepoint without references has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StackMaps {
    /// Each return address's offset, in ascending order, with the start of its map in `words`.
    pub(crate) index: Vec<(u32, u32)>,
    /// For each map: the registers, the number of slots, and those. Neighbours that are equal share one.
    words: Vec<u32>,
}

impl StackMaps {
    /// The map of the call whose return address is at `offset`.
    pub fn at(&self, offset: u32) -> Option<StackMap<'_>> {
        let found = self.index.binary_search_by_key(&offset, |entry| entry.0).ok()?;
        let words = &self.words[self.index[found].1 as usize..];
        Some(StackMap { regs: RegSet(words[0]), slots: &words[2..][..words[1] as usize] })
    }

    pub(crate) fn push(&mut self, offset: u32, regs: RegSet, slots: impl Iterator<Item = u32>) {
        let start = self.words.len();
        self.words.extend([regs.0, 0].into_iter().chain(slots));
        self.words[start + 1] = (self.words.len() - start - 2) as u32;
        let same = self
            .index
            .last()
            .map(|last| last.1)
            .filter(|&last| self.words[last as usize..start] == self.words[start..]);
        let is_empty = self.words[start..] == [0, 0];
        if !is_empty {
            self.index.push((offset, same.unwrap_or(start as u32)));
        }
        if is_empty || same.is_some() {
            self.words.truncate(start);
        }
    }

    pub(super) fn size(&self) -> usize {
        size_of_val(&self.index[..]) + size_of_val(&self.words[..])
    }
}
