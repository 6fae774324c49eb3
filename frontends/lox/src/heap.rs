//! A moving collector with two generations.
//!
//! Objects are made in a nursery by bumping a pointer. A minor collection copies its survivors to the old space,
//! and a major one copies everything to a new old space, both breadth first. An old object is *watched* until the
//! first store into it, which puts it on the list that the next minor collection scans.
//!
//! Allocating never collects: the nursery goes on past its limit for as much as one instruction allocates, and
//! an instruction checks the limit before it reads its operands. So the runtime needs no handles.

use crate::Error;
use crate::generators::close;
use crate::shapes::{self, ShapeId};
use crate::value::{Header, Object, Word};
use std::cell::{Cell, RefCell};
use std::ops::Range;

/// These three are in words.
const NURSERY: usize = 1 << 18;
const SLACK: usize = 1 << 17;
const LEAST_OLD: usize = 1 << 21;
/// An address that no process can read.
const POISON: u64 = 0x0000_dead_dead_dea0;

/// Memory that is filled from its start.
struct Space {
    _memory: Vec<u64>,
    range: Range<usize>,
}

impl Space {
    fn new(words: usize) -> Result<Self, Error> {
        let mut memory = Vec::new();
        memory.try_reserve_exact(words).map_err(|_| Error::OutOfMemory)?;
        let start = memory.as_mut_ptr() as usize;
        Ok(Self { _memory: memory, range: start..start + 8 * words })
    }

    fn poison(&self, top: usize) {
        // SAFETY: the words are in the space, and hold no live object.
        (self.range.start..top).step_by(8).for_each(|address| unsafe { *(address as *mut u64) = POISON });
    }
}

struct Spaces {
    nursery: Space,
    old: Space,
    old_top: usize,
    /// The address beyond which the old space is not filled without a major collection.
    old_limit: usize,
    /// The bytes that survived the last major collection.
    live: usize,
    old_generators: Vec<Object>,
}

pub struct Heap {
    /// The address of the next object, and that beyond which it is time to collect.
    pub top: Cell<usize>,
    pub limit: Cell<usize>,
    spaces: RefCell<Spaces>,
    remembered: RefCell<Vec<Object>>,
    /// The generators that may hold on to compiled code, to be closed when they die.
    pub generators: RefCell<Vec<Object>>,
}

/// What the collector needs to know of the VM.
pub trait Roots {
    fn visit(&self, visit: &mut dyn FnMut(&mut u64));
    /// The indices of the words of `generator` that hold values.
    fn generator_values(&self, generator: Object) -> Range<usize>;
}

impl Heap {
    pub fn new() -> Result<Self, Error> {
        let (nursery, old) = (Space::new(NURSERY + SLACK)?, Space::new(LEAST_OLD)?);
        let (top, limit) = (nursery.range.start, nursery.range.end - 8 * SLACK);
        let spaces = Spaces {
            nursery,
            old_top: old.range.start,
            old_limit: old.range.end,
            old,
            live: 0,
            old_generators: Vec::new(),
        };
        Ok(Self {
            top: top.into(),
            limit: limit.into(),
            spaces: spaces.into(),
            remembered: RefCell::default(),
            generators: RefCell::default(),
        })
    }

    /// Whether `words` more, beyond what any instruction may allocate, would be too many.
    #[inline]
    pub fn lacks(&self, words: usize) -> bool {
        self.top.get() + 8 * words > self.limit.get()
    }

    /// A new object of `words` words with the header, which the caller fills.
    #[inline]
    pub fn allocate(&self, shape: ShapeId, words: usize) -> Object {
        let object = Object(self.top.replace(self.top.get() + 8 * words) as *mut Word);
        object.set_header(Header { shape, is_watched: 0, words: words as u16 });
        object
    }

    /// A new object that holds `values`.
    #[inline]
    pub fn object(
        &self,
        shape: ShapeId,
        values: impl IntoIterator<Item = Word, IntoIter: ExactSizeIterator>,
    ) -> Word {
        let values = values.into_iter();
        let object = self.allocate(shape, 1 + values.len());
        values.enumerate().for_each(|(index, value)| object.set(1 + index, value));
        object.word()
    }

    /// A new string of two parts, for whose [words](string_words) there must be room.
    pub fn string(&self, first: &[u8], second: &[u8]) -> Word {
        let len = first.len() + second.len();
        assert!(!self.lacks(string_words(len)));
        let string = self.allocate(shapes::STRING, 2);
        string.set(1, Word(len as u64));
        let bytes = self.top.replace(self.top.get() + len.next_multiple_of(8)) as *mut u8;
        // SAFETY: the bytes have just been taken from the nursery.
        unsafe {
            bytes.copy_from_nonoverlapping(first.as_ptr(), first.len());
            bytes.add(first.len()).copy_from_nonoverlapping(second.as_ptr(), second.len());
        }
        string.word()
    }

    /// Stores with the write barrier.
    #[inline]
    pub fn store(&self, object: Object, index: usize, value: Word) {
        object.set(index, value);
        self.barrier(object);
    }

    #[inline]
    pub fn barrier(&self, object: Object) {
        if object.header().is_watched != 0 {
            object.set_header(Header { is_watched: 0, ..object.header() });
            self.remembered.borrow_mut().push(object);
        }
    }

    /// Empties the nursery, and makes it hold at least `wanted` words. The old space is collected too if
    /// it is full, or `all` asks. Fails, with every object intact, if those words and the live objects would take
    /// more than `most` bytes.
    pub fn collect(
        &self,
        roots: &impl Roots,
        wanted: usize,
        most: usize,
        all: bool,
        poison: bool,
    ) -> Result<(), Error> {
        let spaces = &mut *self.spaces.borrow_mut();
        let young = self.top.get() - spaces.nursery.range.start;
        let is_major = all || spaces.old_top + young > spaces.old_limit || spaces.live + 8 * wanted > most;
        let used = spaces.old_top - spaces.old.range.start + young;
        let fresh = is_major.then(|| Space::new(2 * used / 8 + LEAST_OLD)).transpose()?;
        let mut scanned = fresh.as_ref().map_or(spaces.old_top, |fresh| fresh.range.start);
        let mut copier = Copier { to: fresh.as_ref().unwrap_or(&spaces.old).range.clone(), top: scanned };

        roots.visit(&mut |word| copier.forward(word));
        for object in self.remembered.borrow_mut().drain(..).filter(|_| !is_major) {
            copier.scan(object, roots);
        }
        while scanned < copier.top {
            let object = Object(scanned as *mut Word);
            copier.scan(object, roots);
            scanned += 8 * size(object);
        }
        let mut generators = self.generators.take();
        if is_major {
            generators.append(&mut spaces.old_generators);
        }
        for generator in generators {
            let mut word = generator.word();
            if generator.header().words == 0 || copier.to.contains(&(word.0 as usize)) {
                copier.forward(&mut word.0);
                spaces.old_generators.push(word.object());
            } else {
                close(generator);
            }
        }

        if poison {
            spaces.nursery.poison(self.top.get());
            fresh.iter().for_each(|_| spaces.old.poison(spaces.old_top));
        }
        if let Some(fresh) = fresh {
            spaces.live = copier.top - fresh.range.start;
            spaces.old_limit = copier.top + spaces.live + 8 * LEAST_OLD;
            spaces.old = fresh;
        }
        spaces.old_top = copier.top;
        self.top.set(spaces.nursery.range.start);
        if spaces.live + 8 * wanted > most {
            return Err(Error::OutOfMemory);
        } else if 8 * (wanted + SLACK) > spaces.nursery.range.len() {
            spaces.nursery = Space::new(2 * wanted + SLACK)?;
            self.top.set(spaces.nursery.range.start);
            self.limit.set(spaces.nursery.range.end - 8 * SLACK);
        }
        Ok(())
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        self.generators
            .take()
            .into_iter()
            .chain(self.spaces.get_mut().old_generators.drain(..))
            .for_each(close);
    }
}

/// The size of a string of `len` bytes.
pub fn string_words(len: usize) -> usize {
    2 + len.div_ceil(8)
}

fn size(object: Object) -> usize {
    if object.shape() == shapes::STRING {
        string_words(object.bytes().len())
    } else {
        object.header().words.into()
    }
}

/// Moves every object that it meets outside the space `to` to the `top` of it.
struct Copier {
    to: Range<usize>,
    top: usize,
}

impl Copier {
    #[inline]
    fn forward(&mut self, word: &mut u64) {
        let is_outside = *word != 0 && !self.to.contains(&(*word as usize));
        let Some(object) = Word(*word).as_object().filter(|_| is_outside) else { return };
        // SAFETY: the word came from a root or a live object, and the space has room for all that is outside it.
        unsafe {
            if object.header().words != 0 {
                let (copy, words) = (self.top as *mut Word, size(object));
                copy.copy_from_nonoverlapping(object.0, words);
                self.top += 8 * words;
                *object.0 = Object(copy).word();
            }
            *word = (*object.0).0;
        }
    }

    #[inline]
    fn scan(&mut self, object: Object, roots: &impl Roots) {
        object.set_header(Header { is_watched: 1, ..object.header() });
        let values = match object.shape() {
            shapes::STRING => 0..0,
            shapes::GENERATOR => roots.generator_values(object),
            _ => 1..object.header().words.into(),
        };
        for index in values {
            let mut word = object.get(index);
            self.forward(&mut word.0);
            object.set(index, word);
        }
    }
}
