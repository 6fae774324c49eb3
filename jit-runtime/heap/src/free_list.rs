//! The free ranges of one chunk.
//!
//! Allocation takes the smallest released range that is sure to fit, and otherwise the untouched tail, so
//! a heap that only grows never looks at a tree. Released ranges merge with their neighbours and with
//! the tail.
//!
//! Invariant: the ranges are disjoint, not empty, and adjacent neither to each other nor to the tail.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Every range starts and ends at a multiple of this.
pub(crate) const GRAIN: u32 = 16;

pub(crate) struct FreeList {
    tail: Range<u32>,
    /// The end of each range, by its start.
    by_start: BTreeMap<u32, u32>,
    /// The length and start of each range.
    by_len: BTreeSet<(u32, u32)>,
}

impl FreeList {
    pub fn new(len: u32) -> Self {
        Self { tail: 0..len, by_start: BTreeMap::new(), by_len: BTreeSet::new() }
    }

    /// Takes `len` bytes that start at a multiple of `align`. Both are multiples of [`GRAIN`].
    pub fn take(&mut self, len: u32, align: u32) -> Option<u32> {
        let (free, start);
        if let Some(&(free_len, at)) = self.by_len.range((len + align - GRAIN, 0)..).next() {
            (free, start) = (at..at + free_len, at.next_multiple_of(align));
            self.remove(free.clone());
            self.insert(start + len..free.end);
        } else {
            (free, start) = (self.tail.clone(), self.tail.start.next_multiple_of(align));
            if start + len > free.end {
                return None;
            }
            self.tail.start = start + len;
        }
        self.insert(free.start..start);
        Some(start)
    }

    /// Gives back a range that was taken.
    pub fn release(&mut self, mut range: Range<u32>) {
        if let Some((&start, &end)) = self.by_start.range(..range.start).next_back()
            && end == range.start
        {
            self.remove(start..end);
            range.start = start;
        }
        if let Some(&end) = self.by_start.get(&range.end) {
            self.remove(range.end..end);
            range.end = end;
        }
        if range.end == self.tail.start { self.tail.start = range.start } else { self.insert(range) }
    }

    fn insert(&mut self, range: Range<u32>) {
        if !range.is_empty() {
            self.by_start.insert(range.start, range.end);
            self.by_len.insert((range.end - range.start, range.start));
        }
    }

    fn remove(&mut self, range: Range<u32>) {
        self.by_start.remove(&range.start);
        self.by_len.remove(&(range.end - range.start, range.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_never_overlap_and_all_merge_again() {
        const LEN: u32 = 1 << 14;
        let (mut list, mut live, mut seed) = (FreeList::new(LEN), Vec::<Range<u32>>::new(), 1u64);
        let mut random = |below: u32| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
            (seed >> 33) as u32 % below
        };
        for _ in 0..20_000 {
            let (len, align) = (GRAIN * (1 + random(20)), GRAIN << random(3));
            if let Some(start) = list.take(len, align) {
                assert!(start % align == 0 && start + len <= LEN);
                assert!(live.iter().all(|other| other.end <= start || start + len <= other.start));
                live.push(start..start + len);
            }
            if random(5) < 4 && !live.is_empty() {
                list.release(live.swap_remove(random(live.len() as u32) as usize));
            }
        }
        live.into_iter().for_each(|range| list.release(range));
        assert_eq!((list.tail, list.by_start.len(), list.by_len.len()), (0..LEN, 0, 0));
    }
}
