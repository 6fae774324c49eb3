//! Stores snapshots compactly, and decodes them.
//!
//! A snapshot is flattened to a program of 64-bit tokens for a small stack machine. Neighbouring snapshots
//! differ in a few tokens, so each is stored as its differences from the one before. Every so often one is
//! stored whole, which bounds the cost of decoding. So that one change does not shift the rest, the frames
//! have just one token for each value, and whatever takes more is in a tail, which runs first.

use davit_ir_core::{ExitId, Node, Note, Opcode, Reason, RefId, Resume, SourcePos, Type, Value};
use davit_ir_lir::PReg;

/// How many snapshots follow from one that is stored whole.
const RUN: u32 = 128;

/// One value of a decoded snapshot. Items refer to earlier ones by their index.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    /// In the low bits of a register. Any bits above an `i8`, `i16` or `f32` are garbage.
    Reg(Type, PReg),
    /// In the frame, at this distance, in as many bytes as its type has.
    Stack(Type, u32),
    /// A constant.
    Constant(Type, u64),
    /// A declared reference.
    Embedded(RefId),
    /// Never computed: a pure node, for [`eval`](davit_ir_core::eval), whose operands are items.
    Computed(Node),
    /// Never allocated: the client's shape, and the fields.
    Object(u32, Vec<(usize, Note)>),
}

impl Item {
    /// The type of its value.
    pub fn ty(&self) -> Type {
        match *self {
            Self::Reg(ty, _) | Self::Stack(ty, _) | Self::Constant(ty, _) => ty,
            Self::Computed(node) => node.ty,
            Self::Embedded(_) | Self::Object(..) => Type::Ref,
        }
    }
}

/// One frame of a decoded snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodedFrame {
    /// Where it resumes.
    pub resume: Resume,
    /// Its values, as indices of items.
    pub values: Vec<(usize, Note)>,
}

/// A snapshot, with the place of each value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DecodedSnapshot {
    /// The id of its exit; 0 for a call.
    pub id: ExitId,
    /// The reason of its exit; 0 for a call.
    pub reason: Reason,
    /// The source position of its instruction.
    pub position: SourcePos,
    /// The values. An object is here once, however often it is referred to. For an exit of a function that
    /// returns its results in memory, the last is the pointer to that memory.
    pub items: Vec<Item>,
    /// The frames, outermost first.
    pub frames: Vec<DecodedFrame>,
}

/// The bare tokens with which a program starts: the id, the reason, the position, and where the tail starts.
pub(crate) const HEADER: usize = 4;

/// A step of a snapshot's program.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Token {
    /// Pushes a register, or from [`PReg::COUNT`] on, a quarter of a distance.
    Located,
    /// Pushes the bits that are the next token.
    Constant,
    Embedded,
    /// Pops the operands of the opcode in the low byte, whose `aux` is above that.
    Computed,
    /// Pops so many fields. The shape is the next token.
    Object,
    /// Pushes the item of this index again.
    Again,
    /// Pops all values. The payload is the position, and the function is the next token.
    Frame,
}

impl Token {
    const ALL: [Self; 7] = [
        Self::Located,
        Self::Constant,
        Self::Embedded,
        Self::Computed,
        Self::Object,
        Self::Again,
        Self::Frame,
    ];

    /// Adds a place to each [`Token::Located`] of a program.
    #[inline]
    pub fn fill_places(tokens: &mut [u64], mut place: impl FnMut() -> u32) {
        let mut rest = tokens[HEADER..].iter_mut();
        while let Some(token) = rest.next() {
            match Self::of(*token) {
                Self::Located => *token |= spread(place()),
                Self::Constant | Self::Object | Self::Frame => drop(rest.next()),
                _ => {}
            }
        }
    }

    #[inline]
    fn of(token: u64) -> Self {
        Self::ALL[(token >> 8 & 7) as usize]
    }

    /// What tends to change is lowest: the payload's first byte, then the kind, the type and the note.
    #[inline]
    pub fn with(self, payload: u32, ty: Type, note: Note) -> u64 {
        spread(payload) | (self as u64) << 8 | (ty as u64) << 11 | u64::from(note.bits()) << 15
    }
}

/// A token's bits for `payload`.
#[inline]
fn spread(payload: u32) -> u64 {
    u64::from(payload & 0xff) | u64::from(payload >> 8) << 24
}

/// Snapshots by number.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SnapshotTable {
    bytes: Vec<u8>,
    /// Where each run starts.
    runs: Vec<u32>,
    len: u32,
}

/// Appends to a table.
#[derive(Default)]
pub(crate) struct SnapshotWriter {
    previous: Vec<u64>,
}

fn write(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read(bytes: &mut &[u8]) -> u64 {
    let len = 1 + bytes.iter().take_while(|&&byte| byte >= 0x80).count();
    let digits = bytes.split_off(..len).expect("a number ends within its table");
    digits.iter().rfold(0, |number, &byte| number << 7 | u64::from(byte & 0x7f))
}

/// What token `index` is expected to be: as it was, with the id one higher; a new one, like the one before.
#[inline]
fn expected(tokens: &[u64], index: usize, known: usize) -> u64 {
    if index < known {
        tokens[index].wrapping_add((index == 0).into())
    } else {
        index.checked_sub(1).map_or(0, |before| tokens[before])
    }
}

impl SnapshotWriter {
    /// Stores the number of `tokens` if it has changed, and for each that is not as expected, the gap since
    /// the last such one and the difference.
    pub fn push(&mut self, table: &mut SnapshotTable, tokens: &[u64]) {
        if table.len.is_multiple_of(RUN) {
            table.runs.push(table.bytes.len() as u32);
            self.previous.clear();
        }
        table.len += 1;
        let (known, mut next, mut last) = (self.previous.len(), 0, None);
        if tokens.len() != known {
            last = Some(table.bytes.len());
            table.bytes.push(RESIZE);
            write(&mut table.bytes, tokens.len() as u64);
            self.previous.resize(tokens.len(), 0);
        }
        for (index, &token) in tokens.iter().enumerate() {
            let difference = token.wrapping_sub(expected(&self.previous, index, known)) as i64;
            self.previous[index] = token;
            if difference != 0 {
                let (gap, folded) = (
                    (index - std::mem::replace(&mut next, index + 1)) as u64,
                    (difference << 1 ^ difference >> 63) as u64,
                );
                last = Some(table.bytes.len());
                table.bytes.push((gap.min(FAR) << 3 | if folded < 8 { folded } else { 0 }) as u8);
                gap.checked_sub(FAR)
                    .into_iter()
                    .chain((folded >= 8).then_some(folded))
                    .for_each(|number| write(&mut table.bytes, number));
            }
        }
        match last {
            Some(last) => table.bytes[last] |= LAST,
            None => table.bytes.push(LAST | SAME),
        }
    }
}

// Each change starts with a byte: whether it is the snapshot's last, four bits of gap, and three of
// difference. Either follows as a number if it does not fit. The greatest gap marks other things.
const LAST: u8 = 0x80;
const FAR: u64 = 14;
const RESIZE: u8 = 15 << 3;
const SAME: u8 = RESIZE + 1;

impl SnapshotTable {
    /// The number of snapshots.
    pub fn len(&self) -> u32 {
        self.len
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Snapshot number `index`.
    ///
    /// # Panics
    /// If there is none.
    pub fn decode(&self, index: u32) -> DecodedSnapshot {
        assert!(index < self.len, "there is no snapshot {index}");
        let (mut bytes, mut tokens) = (&self.bytes[self.runs[(index / RUN) as usize] as usize..], Vec::new());
        for _ in 0..=index % RUN {
            let (known, mut done) = (tokens.len(), 0);
            let predict = |tokens: &mut [u64], range: std::ops::Range<usize>| {
                range.for_each(|index| tokens[index] = expected(tokens, index, known))
            };
            while let Some(&head) = bytes.split_off_first() {
                match head & !LAST {
                    RESIZE => tokens.resize(read(&mut bytes) as usize, 0),
                    SAME => {}
                    change => {
                        let (gap, small) = (u64::from(change >> 3), u64::from(change & 7));
                        let index = done + (gap + if gap == FAR { read(&mut bytes) } else { 0 }) as usize;
                        let folded = if small == 0 { read(&mut bytes) } else { small };
                        predict(&mut tokens, std::mem::replace(&mut done, index + 1)..index + 1);
                        tokens[index] = tokens[index].wrapping_add(folded >> 1 ^ (folded & 1).wrapping_neg());
                    }
                }
                if head & LAST != 0 {
                    break;
                }
            }
            let len = tokens.len();
            predict(&mut tokens, done..len);
        }
        run(&tokens)
    }

    pub(super) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.runs[..])
    }
}

fn run(tokens: &[u64]) -> DecodedSnapshot {
    let (id, reason, position) =
        (ExitId(tokens[0] as u32), Reason(tokens[1] as u16), SourcePos(tokens[2] as u32));
    let mut snapshot = DecodedSnapshot { id, reason, position, ..Default::default() };
    let (head, tail) = tokens.split_at(tokens[HEADER - 1] as usize);
    execute(tail, &mut snapshot);
    execute(&head[HEADER..], &mut snapshot);
    snapshot
}

fn execute(tokens: &[u64], snapshot: &mut DecodedSnapshot) {
    let (mut stack, mut rest) = (Vec::new(), tokens.iter().copied());
    while let Some(token) = rest.next() {
        let (payload, note) =
            ((token & 0xff | token >> 24 << 8) as u32, Note::from_bits((token >> 15) as u32 & 0x1ff));
        let ty = Type::ALL.into_iter().find(|&ty| ty as u64 == token >> 11 & 15).unwrap_or_default();
        let mut extra = || rest.next().expect("the token has its operand");
        let item = match Token::of(token) {
            Token::Located => payload
                .checked_sub(PReg::COUNT as u32)
                .map_or(Item::Reg(ty, PReg(payload as u8)), |quarter| Item::Stack(ty, 4 * quarter)),
            Token::Constant => Item::Constant(ty, extra()),
            Token::Embedded => Item::Embedded(RefId::from_u32(payload)),
            Token::Computed => {
                let mut node = Node {
                    ty,
                    aux: (payload >> 8) as u16,
                    ..Node::nullary(Opcode::ALL[payload as u8 as usize])
                };
                let operands = stack.drain(stack.len() - node.inline_operands().len()..);
                node.args
                    .iter_mut()
                    .zip(operands)
                    .for_each(|(arg, (item, _))| *arg = Value::from_u32(item as u32));
                Item::Computed(node)
            }
            Token::Object => Item::Object(extra() as u32, stack.split_off(stack.len() - payload as usize)),
            Token::Again => {
                stack.push((payload as usize, note));
                continue;
            }
            Token::Frame => {
                let resume = Resume { function: extra() as u32, position: payload };
                snapshot.frames.push(DecodedFrame { resume, values: std::mem::take(&mut stack) });
                continue;
            }
        };
        stack.push((snapshot.items.len(), note));
        snapshot.items.push(item);
    }
}
