//! Many lists in two flat vectors.

use davit_ir_ssa::refill;

const END: u32 = u32::MAX;

/// A numbered set of lists, each of which grows at its front.
pub struct Chains<T> {
    heads: Vec<u32>,
    /// Each item with the index of the one behind it.
    links: Vec<(T, u32)>,
}

impl<T> Default for Chains<T> {
    fn default() -> Self {
        Self { heads: Vec::new(), links: Vec::new() }
    }
}

impl<T> Chains<T> {
    /// Starts again with `lists` empty lists.
    pub fn reset(&mut self, lists: usize) {
        refill(&mut self.heads, lists, END);
        self.links.clear();
    }

    /// Puts `item` at the front of a list, if there is one with that number.
    #[inline(always)]
    pub fn push(&mut self, list: usize, item: T) {
        if let Some(head) = self.heads.get_mut(list) {
            let behind = std::mem::replace(head, self.links.len() as u32);
            self.links.push((item, behind));
        }
    }

    /// The items of a list, the newest first.
    #[inline]
    pub fn iter(&self, list: usize) -> impl Iterator<Item = &T> {
        let mut next = self.heads.get(list).copied().unwrap_or(END);
        std::iter::from_fn(move || {
            let (item, behind) = self.links.get(next as usize)?;
            next = *behind;
            Some(item)
        })
    }

    /// The newest of the first `probes` items of a list that `accept` takes.
    #[inline(always)]
    pub fn find(&self, list: usize, mut probes: usize, mut accept: impl FnMut(&T) -> bool) -> Option<&T> {
        let mut link = self.links.get(*self.heads.get(list)? as usize)?;
        while !accept(&link.0) {
            probes -= 1;
            link = self.links.get(link.1 as usize).filter(|_| probes > 0)?;
        }
        Some(&link.0)
    }

    /// The list that `key` hashes to.
    #[inline]
    pub fn list_for(&self, key: u64) -> usize {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        ((hash * self.heads.len() as u64) >> 32) as usize
    }
}
