//! A copying heap that distrusts its roots.
//!
//! Each collection moves every object to the next of several spaces and poisons the one that it leaves. A
//! root that is stale, is no object, or is shown twice points outside the space being left, and is a fault.
//! Objects carry numbers, so that two runs can be compared although their addresses differ.

use davit_ir_core::{FloatTag, Tag};
use davit_pass_generators::Layout;
use std::cell::{Cell, OnceCell};

/// The offsets in an object: its number, which never changes, its count and a byte for write barriers.
pub const NUMBER: i32 = 0;
pub const COUNT: i32 = 8;
pub const FLAGS: i32 = 12;
/// A field that holds an object, and one that holds any reference.
pub const FIELDS: [i32; 2] = [16, 24];
/// Two words of plain data. The control block has them too.
pub const DATA: [i32; 2] = [32, 40];
const WORDS: i32 = 48;
const FORWARD: i32 = 56;
/// Where a generator's frame starts. Every size is a multiple of this.
pub const FRAME: i32 = 64;

/// The offsets in the control block, besides [`DATA`] and [`FLAGS`]: the flag for polls, the one card, and
/// a word that the model hides values in.
pub const POLL: i32 = 0;
pub const CARD: i32 = 1;
pub const SCRATCH: i32 = 16;

/// Small integers are odd, floats have high bits, and what remains is null or an object.
pub const SMALL: Tag = Tag::low(1, 1);
pub const FLOATS: FloatTag = FloatTag { offset: 7 << 48, limit: 0xfff9 << 48 };
pub const POINTER: Tag = Tag { mask: 0xffff << 48 | 7, bits: 0 };

const SPACES: usize = 8;
const SPACE_WORDS: usize = 1 << 13;
const POISON: u64 = 0x0000_dead_dead_dea8;

/// Shows each root to its argument.
pub type Roots<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&mut u64));

pub struct Heap {
    /// The control block, and then the spaces.
    memory: Vec<Cell<u64>>,
    /// The addresses of the objects.
    start: u64,
    end: u64,
    allocated: u64,
    /// What the frame of the one generator holds.
    pub layout: Option<Layout>,
    /// The first thing that was found to be wrong.
    pub fault: OnceCell<String>,
}

impl Heap {
    pub fn new() -> Self {
        let memory = vec![Cell::new(0); FRAME as usize / 8 + SPACES * SPACE_WORDS];
        Self { memory, start: 0, end: 0, allocated: 0, layout: None, fault: OnceCell::new() }
    }

    pub fn clear(&mut self) {
        self.memory[..FRAME as usize / 8].fill(Cell::new(0));
        (self.start, self.end) = (self.space(0), self.space(0));
        (self.allocated, self.layout, self.fault) = (0, None, OnceCell::new());
    }

    pub fn control(&self) -> u64 {
        self.memory.as_ptr().expose_provenance() as u64
    }

    /// The aligned word that has the byte at `base + offset`.
    pub fn word(&self, base: u64, offset: i32) -> &Cell<u64> {
        let index = base.wrapping_add_signed(offset.into()).wrapping_sub(self.control()) / 8;
        self.memory.get(index as usize).unwrap_or_else(|| {
            self.fault.get_or_init(|| format!("{base:#x} is outside the heap"));
            &self.memory[SCRATCH as usize / 8]
        })
    }

    /// A new object whose first field is itself, with room for a frame of `frame_words`.
    pub fn allocate(&mut self, frame_words: usize, seed: u64) -> u64 {
        let (object, words) = (self.end, (FRAME as usize / 8 + frame_words).next_multiple_of(8));
        self.end += 8 * words as u64;
        assert!(self.end - self.start <= 8 * SPACE_WORDS as u64, "the limit on events bounds the heap");
        self.allocated += 1;
        (0..words as i32).for_each(|index| self.word(object, 8 * index).set(0));
        let header = [(NUMBER, self.allocated), (COUNT, 1 + seed % 2), (WORDS, words as u64)];
        let contents = [(FIELDS[0], object), (DATA[0], seed), (DATA[1], seed % 5)];
        header.into_iter().chain(contents).for_each(|(offset, bits)| self.word(object, offset).set(bits));
        object
    }

    /// The words of the frame in `holder`.
    pub fn frame(&mut self, holder: u64) -> Vec<u64> {
        let words = self.layout.as_ref().map_or(0, Layout::words) as i32;
        (0..words).map(|index| self.word(holder, FRAME + 8 * index).get()).collect()
    }

    pub fn collect(&mut self, roots: Roots<'_>) {
        let next = self.space(((self.start - self.space(0)) as usize / 8 / SPACE_WORDS + 1) % SPACES);
        let (mut scanned, mut end) = (next, next);
        roots(&mut |root| *root = self.forward(*root, &mut end));
        while scanned < end {
            for field in FIELDS.map(|offset| self.word(scanned, offset)) {
                field.set(self.forward(field.get(), &mut end));
            }
            let bytes = 8 * self.word(scanned, WORDS).get();
            if bytes > FRAME as u64 {
                let mut frame = self.frame(scanned);
                let roots = self.layout.as_ref().expect("a frame has a layout").roots(&mut frame);
                roots.iter_mut().for_each(|root| *root = self.forward(*root, &mut end));
                (0..).zip(frame).for_each(|(index, bits)| self.word(scanned, FRAME + 8 * index).set(bits));
            }
            scanned += bytes;
        }
        (self.start..self.end).step_by(8).for_each(|address| self.word(address, 0).set(POISON));
        (self.start, self.end) = (next, end);
    }

    /// Whether the last collection kept the object with `number`.
    pub fn has(&self, number: u64) -> bool {
        let next = |&object: &u64| Some(object + 8 * self.word(object, WORDS).get());
        let objects = std::iter::successors(Some(self.start), next);
        objects
            .take_while(|&object| object < self.end)
            .any(|object| self.word(object, NUMBER).get() == number)
    }

    /// Whether the reference `word` is an object. One that should be, and is not, is a fault.
    pub fn is_object(&self, word: u64) -> bool {
        let is_valid =
            (self.start..self.end).contains(&word) && (word - self.start).is_multiple_of(FRAME as u64);
        if word != 0 && POINTER.matches(word) && !is_valid {
            self.fault
                .get_or_init(|| format!("the reference {word:#x} is stale, visited twice or no object"));
        }
        is_valid
    }

    /// A reference, in a form that does not depend on addresses.
    pub fn name(&self, word: u64) -> String {
        if self.is_object(word) {
            format!("#{}", self.word(word, NUMBER).get())
        } else {
            format!("{word:#x}")
        }
    }

    /// The same for a pointer into an object or the control block.
    pub fn name_pointer(&self, address: u64) -> String {
        let offset = address.wrapping_sub(self.control()) % FRAME as u64;
        let base = address.wrapping_sub(offset);
        format!("{}+{offset}", if base == self.control() { "control".into() } else { self.name(base) })
    }

    /// What `object`, or the control block, holds.
    pub fn contents(&self, object: u64) -> String {
        let [count, first, second] = [COUNT, DATA[0], DATA[1]].map(|offset| self.word(object, offset).get());
        let fields =
            (object != self.control()).then(|| FIELDS.map(|at| self.name(self.word(object, at).get())));
        format!("{{{count:x} {} {first:x} {second:x}}}", fields.unwrap_or_default().join(" "))
    }

    fn space(&self, index: usize) -> u64 {
        self.control() + FRAME as u64 + (8 * index * SPACE_WORDS) as u64
    }

    fn forward(&self, word: u64, end: &mut u64) -> u64 {
        if !self.is_object(word) {
            return word;
        }
        let forward = self.word(word, FORWARD);
        if forward.get() == 0 {
            let words = self.word(word, WORDS).get() as i32;
            (0..words).for_each(|index| self.word(*end, 8 * index).set(self.word(word, 8 * index).get()));
            forward.set(*end);
            *end += 8 * words as u64;
        }
        forward.get()
    }
}
