//! The decisions from which a generator makes a case, recorded so that they can be edited and replayed.
//!
//! A generator draws numbers, and splits off a *part* for each thing that could be left out: a
//! function, a block, an instruction. The record is therefore a tree, and pruning one part disturbs no
//! other, which a flat string of random bytes cannot offer. Any tree gives a valid case: a missing
//! number is zero, so generators make zero their simplest choice.

use serde::{Deserialize, Serialize};
use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

/// What determines a case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    /// Random decisions.
    Seed(u64),
    /// Recorded decisions. The first part is the root.
    Record(Vec<Part>),
}

/// One node of a record.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Part {
    /// The numbers drawn, in order.
    pub numbers: Vec<u64>,
    /// The indices of the parts split off.
    pub parts: Vec<usize>,
}

struct Shared {
    /// Absent when replaying.
    random: Option<fastrand::Rng>,
    record: Vec<Part>,
}

/// Makes, or replays, the decisions of one part.
pub struct Choices {
    shared: Rc<RefCell<Shared>>,
    part: usize,
    drawn: Cell<usize>,
}

impl Choices {
    /// The root part of `input`.
    pub fn new(input: Input) -> Self {
        let shared = match input {
            Input::Seed(seed) => {
                Shared { random: Some(fastrand::Rng::with_seed(seed)), record: vec![Part::default()] }
            }
            Input::Record(record) => Shared { random: None, record },
        };
        Self { shared: Rc::new(RefCell::new(shared)), part: 0, drawn: Cell::new(0) }
    }

    /// All that has been decided so far, in every part.
    pub fn record(&self) -> Vec<Part> {
        self.shared.borrow().record.clone()
    }

    /// Splits off up to `most` parts. A part does this once; later calls would replay the same ones.
    pub fn parts(&self, most: usize) -> Vec<Self> {
        let Shared { random, record } = &mut *self.shared.borrow_mut();
        if let Some(random) = random {
            assert!(record[self.part].parts.is_empty(), "the part has been split already");
            let indices = record.len()..record.len() + random.usize(most.min(1)..=most);
            record.resize(indices.end, Part::default());
            record[self.part].parts.extend(indices);
        }
        let child = |&part| Self { shared: self.shared.clone(), part, drawn: Cell::new(0) };
        record[self.part].parts.iter().take(most).map(child).collect()
    }

    /// Splits off exactly `N` parts, in place of [`Choices::parts`].
    pub fn split<const N: usize>(&self) -> [Self; N] {
        let record = &mut self.shared.borrow_mut().record;
        std::array::from_fn(|index| {
            if index == record[self.part].parts.len() {
                let fresh = record.len();
                record.push(Part::default());
                record[self.part].parts.push(fresh);
            }
            Self { shared: self.shared.clone(), part: record[self.part].parts[index], drawn: Cell::new(0) }
        })
    }

    /// Any 64 bits.
    pub fn bits(&self) -> u64 {
        self.draw(|random| random.u64(..))
    }

    /// A number below `bound`, which is not zero.
    pub fn below(&self, bound: usize) -> usize {
        self.draw(|random| random.usize(..bound) as u64) as usize % bound
    }

    /// A number in `range`.
    pub fn within(&self, range: RangeInclusive<i32>) -> i32 {
        range.start() + self.below((range.end() - range.start() + 1) as usize) as i32
    }

    /// True one time in `n`.
    pub fn one_in(&self, n: usize) -> bool {
        self.draw(|random| (random.usize(..n) == 0).into()) != 0
    }

    /// One of `items`.
    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// One of `items`, if there is any.
    pub fn any<T: Copy>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<_> = items.into_iter().collect();
        items.get(self.below(items.len().max(1))).copied()
    }

    /// One of `items`, as often one of the last few as not. Counting from the end keeps the choice
    /// the same when earlier items are pruned.
    pub fn recent<T: Copy>(&self, items: impl DoubleEndedIterator<Item = T>) -> Option<T> {
        let reach = if self.one_in(2) { usize::MAX } else { 3 };
        self.any(items.rev().take(reach))
    }

    /// One of `items`, each as often as its weight says.
    pub fn weighted<T: Copy>(&self, items: &[(usize, T)]) -> T {
        let index = self.draw(|random| {
            let mut rest = random.usize(..items.iter().map(|item| item.0).sum::<usize>());
            items.iter().take_while(|item| rest.checked_sub(item.0).map(|left| rest = left).is_some()).count()
                as u64
        });
        items[index as usize % items.len()].1
    }

    /// An integer of 64 bits that is likely to lie at an edge: small, or next to a power of two, or
    /// the negation of either.
    pub fn boundary(&self) -> u64 {
        let magnitude = match self.below(6) {
            0 => self.below(10) as u64,
            1 => self.below(70) as u64,
            2 => (1u64 << self.pick(&[7, 8, 15, 16, 31, 32, 63]))
                .wrapping_add_signed(self.within(-1..=1).into()),
            3 => (1u64 << self.below(64)) - u64::from(self.one_in(2)),
            4 => self.bits() >> self.below(64),
            _ => self.bits(),
        };
        if self.one_in(3) { magnitude.wrapping_neg() } else { magnitude }
    }

    fn draw(&self, fresh: impl FnOnce(&mut fastrand::Rng) -> u64) -> u64 {
        let Shared { random, record } = &mut *self.shared.borrow_mut();
        let numbers = &mut record[self.part].numbers;
        numbers.extend(random.as_mut().map(fresh));
        numbers.get(self.drawn.replace(self.drawn.get() + 1)).copied().unwrap_or(0)
    }
}
