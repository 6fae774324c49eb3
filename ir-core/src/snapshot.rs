//! Snapshots, which say where the client's interpreter resumes, and the instructions that refer to them.
//!
//! A `snapshot` or `object` is an instruction without a result: it generates no code, and only other
//! snapshots and objects and the instructions that leave the function may use it, any number of times.

use crate::*;

/// Why the client placed an exit. Its meaning is the client's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Reason(pub u16);

/// Names an exit within the function in which it was built, whatever is optimized around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExitId(pub u32);

/// What the client says about one value of a snapshot or object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Note {
    /// The compiled code holds a count on the object, which passes to whoever takes the frame over.
    /// Otherwise the value is borrowed.
    pub owned: bool,
    /// The client's own, such as how an unboxed value is to be boxed.
    pub tag: u8,
}

impl Note {
    /// The note in 9 bits.
    #[inline]
    pub const fn bits(self) -> u32 {
        (self.tag as u32) << 1 | self.owned as u32
    }

    /// The inverse of [`Note::bits`].
    #[inline]
    pub const fn from_bits(bits: u32) -> Self {
        Self { owned: bits & 1 != 0, tag: (bits >> 1) as u8 }
    }
}

/// Where one frame of the client's interpreter resumes. Both numbers are the client's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resume {
    /// Which function.
    pub function: u32,
    /// Where in it.
    pub position: u32,
}

impl Node {
    /// A `guard` or `guard_zero` on `cond`.
    #[inline]
    pub const fn guard(op: Opcode, cond: Value, snapshot: Value, reason: Reason, id: ExitId) -> Self {
        Self::raw(op, Type::Void, reason.0, [cond.0, snapshot.0, id.0])
    }

    /// An `exit` or `patch_point`.
    pub const fn exit(op: Opcode, snapshot: Value, reason: Reason, id: ExitId) -> Self {
        Self::raw(op, Type::Void, reason.0, [snapshot.0, 0, id.0])
    }

    /// The snapshot of an instruction that takes one. For a `yield_from`, see [`Function::snapshot_of`].
    #[inline]
    pub fn snapshot(&self) -> Option<Value> {
        self.inline_operands().last().copied().filter(|_| self.op.has(Effects::RESUMES))
    }

    /// The reason of an instruction that [exits](Effects::EXITS).
    #[inline]
    pub fn reason(&self) -> Reason {
        Reason(self.aux)
    }

    /// The id of an instruction that [exits](Effects::EXITS).
    #[inline]
    pub fn exit_id(&self) -> ExitId {
        ExitId(self.args[2].0)
    }

    /// The client's number for the kind of an `object`.
    pub fn object_shape(&self) -> u32 {
        self.args[2].0
    }
}

impl Function {
    /// A snapshot of one frame, called from the frame of the snapshot `caller` if it is inlined.
    #[inline]
    pub fn snapshot_node(
        &mut self,
        caller: Option<Value>,
        resume: Resume,
        values: impl Iterator<Item = (Value, Note)> + Clone,
    ) -> Node {
        let entries = caller.map(|caller| (caller, Note::default())).into_iter().chain(values);
        let node = self.noted_node(Opcode::Snapshot, resume.position, entries);
        self.pool.push(Value(resume.function));
        Node { aux: caller.is_some().into(), ..node }
    }

    /// An object that was never allocated.
    pub fn object_node(&mut self, shape: u32, fields: impl Iterator<Item = (Value, Note)> + Clone) -> Node {
        self.noted_node(Opcode::Object, shape, fields)
    }

    /// The snapshot of `node`, if it takes one. Unlike [`Node::snapshot`], this also reads a `yield_from`.
    #[inline]
    pub fn snapshot_of(&self, node: &Node) -> Option<Value> {
        self.operands(node).last().copied().filter(|_| node.op.has(Effects::RESUMES))
    }

    /// The snapshot of the frame that called the frame of the `snapshot` `node`.
    #[inline]
    pub fn caller_snapshot(&self, node: &Node) -> Option<Value> {
        self.operands(node).first().copied().filter(|_| node.aux != 0)
    }

    /// Where the frame of the `snapshot` `node` resumes.
    #[inline]
    pub fn resume(&self, node: &Node) -> Resume {
        Resume {
            function: self.pool[node.args[0].index() + 2 * node.args[1].index()].0,
            position: node.args[2].0,
        }
    }

    /// The values of the `snapshot` or `object` `node`, without the caller's snapshot.
    #[inline]
    pub fn noted_values(
        &self,
        node: &Node,
    ) -> impl ExactSizeIterator<Item = (Value, Note)> + Clone + use<'_> {
        let (start, len) = (node.args[0].index(), node.args[1].index());
        let (values, notes) = self.pool[start..start + 2 * len].split_at(len);
        values
            .iter()
            .zip(notes)
            .skip(usize::from(node.aux != 0))
            .map(|(&value, note)| (value, Note::from_bits(note.0)))
    }

    #[inline]
    fn noted_node(
        &mut self,
        op: Opcode,
        extra: u32,
        entries: impl Iterator<Item = (Value, Note)> + Clone,
    ) -> Node {
        let node = self.list_node(op, extra, entries.clone().map(|entry| entry.0));
        self.pool.extend(entries.map(|entry| Value(entry.1.bits())));
        node
    }
}
