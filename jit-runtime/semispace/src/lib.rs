//! A small copying collector that makes mistakes with roots show, for tests and examples.
//!
//! An object is a header and then its fields. A field or root is null, an integer with its lowest bit set,
//! or an object's address. Every collection moves every object, by Cheney's algorithm, and then poisons
//! the old space. Spaces take turns, so a stale address stays wrong for several collections. A root that
//! is stale, is shown twice or is no reference makes the collection panic.
//!
//! ```
//! use davit_semispace::{Heap, int};
//!
//! let heap = Heap::new(64);
//! let mut root = heap.allocate(7, 1).unwrap();
//! heap.set(root, 0, int(42));
//! let old = root;
//! heap.collect(|visit| visit(&mut root));
//! assert!(root != old && !heap.contains(old));
//! assert_eq!((heap.shape(root), heap.get(root, 0)), (7, int(42)));
//! ```
#![forbid(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What every word of old space holds. It is no integer, and reading through it faults.
pub const POISON: u64 = 0xdead_dead_dead_dea8;

const SPACES: usize = 7;

/// The word for the integer `value`.
pub const fn int(value: i64) -> u64 {
    (value << 1 | 1) as u64
}

/// The offset in bytes of field number `index` from an object's address. The shape is an `i32` at [`SHAPE`].
pub const fn field(index: usize) -> i32 {
    8 + 8 * index as i32
}

/// The offset of an object's shape.
pub const SHAPE: i32 = 4;

/// A heap that any number of threads may allocate in. Stop them before collecting it.
pub struct Heap {
    words: Box<[AtomicU64]>,
    state: Mutex<State>,
}

struct State {
    collections: usize,
    /// The words of the objects.
    used: Range<usize>,
}

impl Heap {
    /// A heap with room for `words` words of objects.
    pub fn new(words: usize) -> Self {
        let words = (0..SPACES * words).map(|_| AtomicU64::new(POISON)).collect();
        Self { words, state: Mutex::new(State { collections: 0, used: 0..0 }) }
    }

    /// A new object whose `fields` are null, unless the heap is full.
    pub fn allocate(&self, shape: u32, fields: usize) -> Option<u64> {
        let used = &mut self.state().used;
        if used.len() + 1 + fields > self.words.len() / SPACES {
            return None;
        }
        let object = &self.words[used.end..][..1 + fields];
        object.iter().for_each(|word| word.store(0, Relaxed));
        // A header is odd, and the address that replaces it when the object has moved is even.
        object[0].store(u64::from(shape) << 32 | int(fields as i64), Relaxed);
        used.end += object.len();
        Some(object[0].as_ptr() as u64)
    }

    /// Moves every object that is reachable from the words that `roots` shows to its argument.
    pub fn collect(&self, roots: impl FnOnce(&mut dyn FnMut(&mut u64))) {
        let state = &mut *self.state();
        state.collections += 1;
        let start = state.collections % SPACES * (self.words.len() / SPACES);
        let old = std::mem::replace(&mut state.used, start..start);
        roots(&mut |root| *root = self.forward(*root, &old, &mut state.used.end));
        // Headers are odd, so they pass for integers.
        let mut next = start;
        while next < state.used.end {
            let word = &self.words[next];
            word.store(self.forward(word.load(Relaxed), &old, &mut state.used.end), Relaxed);
            next += 1;
        }
        self.words[old].iter().for_each(|word| word.store(POISON, Relaxed));
    }

    /// How many collections there have been.
    pub fn collections(&self) -> usize {
        self.state().collections
    }

    /// The words that the objects take.
    pub fn used(&self) -> usize {
        self.state().used.len()
    }

    /// Whether `address` is in an object, and not in old space.
    pub fn contains(&self, address: u64) -> bool {
        self.state().used.contains(&self.index(address))
    }

    /// The number that `object` was allocated with.
    pub fn shape(&self, object: u64) -> u32 {
        (self.object(object)[0].load(Relaxed) >> 32) as u32
    }

    /// The number of its fields.
    pub fn fields(&self, object: u64) -> usize {
        self.object(object).len() - 1
    }

    /// Field number `index`.
    pub fn get(&self, object: u64, index: usize) -> u64 {
        self.object(object)[1 + index].load(Relaxed)
    }

    /// Sets field number `index`.
    pub fn set(&self, object: u64, index: usize, word: u64) {
        self.object(object)[1 + index].store(word, Relaxed);
    }

    fn object(&self, address: u64) -> &[AtomicU64] {
        assert!(self.contains(address), "{address:#x} is stale, or no object");
        self.at(self.index(address))
    }

    fn at(&self, index: usize) -> &[AtomicU64] {
        &self.words[index..][..1 + (self.words[index].load(Relaxed) as u32 >> 1) as usize]
    }

    /// The word for `word` after the collection. An object that has not moved yet is copied to `end`.
    fn forward(&self, word: u64, old: &Range<usize>, end: &mut usize) -> u64 {
        if word == 0 || word & 1 != 0 {
            return word;
        }
        let index = self.index(word);
        assert!(
            old.contains(&index) && word.is_multiple_of(8),
            "{word:#x} is stale, was shown twice, or is no reference"
        );
        let header = &self.words[index];
        if header.load(Relaxed) & 1 != 0 {
            let (object, copy) = (self.at(index), &self.words[*end..]);
            object.iter().zip(copy).for_each(|(from, to)| to.store(from.load(Relaxed), Relaxed));
            *end += object.len();
            header.store(copy[0].as_ptr() as u64, Relaxed);
        }
        header.load(Relaxed)
    }

    fn index(&self, address: u64) -> usize {
        (address as usize).wrapping_sub(self.words.as_ptr() as usize) / 8
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
