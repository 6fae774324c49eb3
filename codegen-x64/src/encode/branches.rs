//! Labels, branches and alignment.
//!
//! A branch is only a record until the end. All start out long; each of a few sweeps shortens those that
//! are within reach under the present sizes, which can only bring others closer. Padding counts as its
//! greatest size until the last sweep.

use super::{Assembler, Form};
use cranelift_entity::{PrimaryMap, entity_impl};

/// A place in the code that can be named before it is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Label(u32);
entity_impl!(Label, "label");

/// A place between two instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mark {
    offset: u32,
    /// The number of records before it.
    records: u32,
}

macro_rules! conds {
    ($($name:ident $doc:literal),*) => {
        /// A test of the flags, with its hardware number.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(u8)]
        pub enum Cond { $(#[doc = $doc] $name),* }

        impl Cond {
            /// Every condition, by number.
            pub const ALL: [Self; 16] = [$(Self::$name),*];
        }
    };
}

conds!(
    O "Overflow.", No "No overflow.", B "Below, or carry.", Ae "Above or equal.", E "Equal.", Ne "Not equal.",
    Be "Below or equal.", A "Above.", S "Negative.", Ns "Not negative.", P "Parity: unordered.", Np "Ordered.",
    L "Less.", Ge "Greater or equal.", Le "Less or equal.", G "Greater."
);

impl Cond {
    /// The opposite test.
    #[inline]
    pub const fn negated(self) -> Self {
        Self::ALL[self as usize ^ 1]
    }
}

#[derive(Clone, Copy)]
enum Kind {
    Jump(Option<Cond>, Label),
    /// Pads to a multiple of `align`, unless that takes more bytes than the record's size.
    Align(u8),
}

#[derive(Clone, Copy)]
struct Record {
    offset: u32,
    size: u8,
    kind: Kind,
}

#[derive(Default)]
pub(super) struct Branches {
    labels: PrimaryMap<Label, Mark>,
    records: Vec<Record>,
    /// Entry `n` is the total size of the first `n` records.
    shifts: Vec<u32>,
    /// Four-byte fields to which the distance to a label is added, from another or from the field itself.
    fields: Vec<(Mark, Label, Option<Label>)>,
}

/// Where things ended up, once branches have their sizes.
pub struct Layout<'a>(&'a Branches);

impl Layout<'_> {
    /// The final offset of `mark`.
    #[inline]
    pub fn of_mark(&self, mark: Mark) -> u32 {
        mark.offset + self.0.shifts[mark.records as usize]
    }

    /// A function from the [offsets](Assembler::offset) of bytes, in ascending order, to their final ones.
    pub fn of_byte(&self) -> impl FnMut(u32) -> u32 {
        let mut passed = 0;
        move |offset| {
            passed += self.0.records[passed..].iter().take_while(|record| record.offset <= offset).count();
            offset + self.0.shifts[passed]
        }
    }
}

/// The recommended no-operations of 1 to 9 bytes.
const NOPS: [&[u8]; 9] = [
    &[0x90],
    &[0x66, 0x90],
    &[0x0f, 0x1f, 0x00],
    &[0x0f, 0x1f, 0x40, 0x00],
    &[0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x44, 0x00, 0x00],
    &[0x0f, 0x1f, 0x80, 0x00, 0x00, 0x00, 0x00],
    &[0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
    &[0x66, 0x0f, 0x1f, 0x84, 0x00, 0x00, 0x00, 0x00, 0x00],
];

const SWEEPS: usize = 4;

impl Branches {
    pub fn clear(&mut self) {
        self.labels.clear();
        self.records.clear();
        self.fields.clear();
    }

    pub fn refer(&mut self, offset: u32, target: Label, from: Option<Label>) {
        self.fields.push((Mark { offset, records: self.records.len() as u32 }, target, from));
    }

    fn total_sizes(&mut self, settle_padding: bool) {
        self.shifts.clear();
        self.shifts.push(0);
        let mut shift = 0;
        for record in &mut self.records {
            if let (true, Kind::Align(align)) = (settle_padding, record.kind) {
                let padding = (record.offset + shift).wrapping_neg() as u8 % align;
                record.size = if padding <= record.size { padding } else { 0 };
            }
            shift += u32::from(record.size);
            self.shifts.push(shift);
        }
    }

    fn relax(&mut self) {
        for _ in 0..SWEEPS {
            self.total_sizes(false);
            let mut near_miss = false;
            for (index, record) in self.records.iter_mut().enumerate() {
                let (Kind::Jump(_, label), 3..) = (record.kind, record.size) else { continue };
                let target = self.labels[label];
                let end = if target.records as usize > index {
                    self.shifts[index + 1]
                } else {
                    self.shifts[index] + 2
                };
                let distance = (target.offset + self.shifts[target.records as usize])
                    .wrapping_sub(record.offset + end) as i32;
                if i8::try_from(distance).is_ok() {
                    record.size = 2;
                } else {
                    let least =
                        target.offset.abs_diff(record.offset) + 2 * target.records.abs_diff(index as u32 + 1);
                    near_miss |= least <= 128;
                }
            }
            if !near_miss {
                break;
            }
        }
        self.total_sizes(true);
    }
}

impl Assembler {
    /// A new label, which must be bound before [`Assembler::finish`] if anything refers to it.
    #[inline]
    pub fn label(&mut self) -> Label {
        self.branches.labels.push(Mark::default())
    }

    /// The place after everything so far.
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { offset: self.offset(), records: self.branches.records.len() as u32 }
    }

    /// Puts `label` here.
    #[inline]
    pub fn bind(&mut self, label: Label) {
        self.branches.labels[label] = self.mark();
    }

    /// Jumps to `target`, always or if `cond` holds.
    #[inline]
    pub fn jump(&mut self, cond: impl Into<Option<Cond>>, target: Label) {
        let cond = cond.into();
        self.branches.records.push(Record {
            offset: self.offset(),
            size: 5 + u8::from(cond.is_some()),
            kind: Kind::Jump(cond, target),
        });
    }

    /// A call whose distance is left as zeros, in the last four bytes.
    pub fn call(&mut self) {
        self.data(&[0xe8, 0, 0, 0, 0]);
    }

    /// Likewise a jump.
    pub fn jump_out(&mut self) {
        self.data(&[0xe9, 0, 0, 0, 0]);
    }

    /// Returns, and pops `bytes` of arguments. The limit on parameters keeps that within the instruction's 16 bits.
    #[inline]
    pub fn ret(&mut self, bytes: u32) {
        self.plain(if bytes == 0 { Form::Ret } else { Form::RetPop }, 8, bytes.into());
    }

    /// Pads with no-operations to a multiple of `align`, unless that takes over `most` bytes.
    pub fn align(&mut self, align: u8, most: u8) {
        self.branches.records.push(Record { offset: self.offset(), size: most, kind: Kind::Align(align) });
    }

    /// Five bytes that do nothing, as one instruction within an aligned eight.
    pub fn patchable(&mut self) {
        self.align(8, 4);
        self.data(NOPS[4]);
    }

    /// Four bytes that hold the distance from the label `from` to `target`.
    pub fn distance(&mut self, from: Label, target: Label) {
        self.branches.refer(self.offset(), target, Some(from));
        self.data(&[0; 4]);
    }

    /// Sizes the branches, and replaces the contents of `out` with the code.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Layout<'_> {
        self.branches.relax();
        let (layout, mut copied) = (Layout(&self.branches), 0);
        let place = |label| layout.of_mark(self.branches.labels[label]);
        out.clear();
        for record in &self.branches.records {
            out.extend_from_slice(&self.bytes[copied..record.offset as usize]);
            copied = record.offset as usize;
            let end = out.len() + usize::from(record.size);
            match record.kind {
                Kind::Jump(cond, label) => {
                    let [a, b, c, d] = place(label).wrapping_sub(end as u32).to_le_bytes();
                    match (cond, record.size) {
                        (None, 2) => out.extend([0xeb, a]),
                        (None, _) => out.extend([0xe9, a, b, c, d]),
                        (Some(cond), 2) => out.extend([0x70 | cond as u8, a]),
                        (Some(cond), _) => out.extend([0x0f, 0x80 | cond as u8, a, b, c, d]),
                    }
                }
                Kind::Align(_) => {
                    while out.len() < end {
                        out.extend_from_slice(NOPS[(end - out.len()).min(NOPS.len()) - 1]);
                    }
                }
            }
        }
        out.extend_from_slice(&self.bytes[copied..self.len]);
        for &(mark, target, from) in &self.branches.fields {
            let at = layout.of_mark(mark);
            let field = out[at as usize..].first_chunk_mut().expect("a field has four bytes");
            *field = u32::from_le_bytes(*field)
                .wrapping_add(place(target).wrapping_sub(from.map_or(at, place)))
                .to_le_bytes();
        }
        layout
    }
}
