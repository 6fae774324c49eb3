//! The builder's snapshots, guards and patch points.
//!
//! Every method that can exit takes the next [`ExitId`], even if its guard folds away, so that the ids
//! depend only on the order of the client's calls.

use super::Builder;
use crate::fold;
use davit_ir_core::*;

impl Builder {
    /// Describes one frame of the client's interpreter, whose values are borrowed.
    #[inline]
    pub fn snapshot(&mut self, resume: Resume, values: &[Value]) -> Value {
        self.snapshot_in(None, resume, values)
    }

    /// Like [`Builder::snapshot`], for a frame that is inlined in the frame of the snapshot `caller`.
    #[inline]
    pub fn snapshot_in(&mut self, caller: Option<Value>, resume: Resume, values: &[Value]) -> Value {
        self.snapshot_noted(caller, resume, values.iter().map(|&value| (value, Note::default())))
    }

    /// Like [`Builder::snapshot_in`], with a note on each value.
    #[inline]
    pub fn snapshot_noted(
        &mut self,
        caller: Option<Value>,
        resume: Resume,
        values: impl IntoIterator<Item = (Value, Note), IntoIter: Clone>,
    ) -> Value {
        let node = self.body.func.snapshot_node(caller, resume, values.into_iter());
        self.perform(node)
    }

    /// Describes an object that is allocated only if an exit needs it. `shape` is the client's.
    pub fn object(&mut self, shape: u32, fields: &[Value]) -> Value {
        self.object_noted(shape, fields.iter().map(|&field| (field, Note::default())))
    }

    /// Like [`Builder::object`], with a note on each field.
    pub fn object_noted(
        &mut self,
        shape: u32,
        fields: impl IntoIterator<Item = (Value, Note), IntoIter: Clone>,
    ) -> Value {
        let node = self.body.func.object_node(shape, fields.into_iter());
        self.perform(node)
    }

    /// Exits to `snapshot` unless the integer `cond` is true, which is to say not zero.
    #[inline]
    pub fn guard(&mut self, cond: Value, snapshot: Value, reason: Reason) -> ExitId {
        self.guard_on(Opcode::Guard, cond, snapshot, reason)
    }

    /// Exits to `snapshot` unless the integer `cond` is zero.
    #[inline]
    pub fn guard_zero(&mut self, cond: Value, snapshot: Value, reason: Reason) -> ExitId {
        self.guard_on(Opcode::GuardZero, cond, snapshot, reason)
    }

    /// Exits to `snapshot` if the integer, `ptr` or `ref` `value` is zero.
    pub fn guard_not_zero(&mut self, value: Value, snapshot: Value, reason: Reason) -> ExitId {
        let cond = self.compare_with_zero(IntCond::Ne, value);
        self.guard(cond, snapshot, reason)
    }

    /// Exits to `snapshot` if the integer `value` is negative.
    pub fn guard_not_negative(&mut self, value: Value, snapshot: Value, reason: Reason) -> ExitId {
        let cond = self.compare_with_zero(IntCond::Sge, value);
        self.guard(cond, snapshot, reason)
    }

    /// Exits to `snapshot` unless the integer, `ptr` or `ref` `value` is `expected`.
    #[inline]
    pub fn guard_is(&mut self, value: Value, expected: Value, snapshot: Value, reason: Reason) -> ExitId {
        let cond = self.icmp(IntCond::Eq, value, expected);
        self.guard(cond, snapshot, reason)
    }

    /// Exits to `snapshot` unless the word at `object + offset`, of the type of `expected`, is `expected`.
    /// For a load with flags or an alias class, use [`Builder::load_with`] and [`Builder::guard_is`].
    pub fn guard_type(
        &mut self,
        object: Value,
        offset: i32,
        expected: Value,
        snapshot: Value,
        reason: Reason,
    ) -> ExitId {
        let word = self.load(self.type_of(expected), object, offset);
        self.guard_is(word, expected, snapshot, reason)
    }

    /// Ends the block with a guard that always fails.
    pub fn exit(&mut self, snapshot: Value, reason: Reason) -> ExitId {
        let id = self.take_exit_id();
        self.end(Node::exit(Opcode::Exit, snapshot, reason, id));
        id
    }

    /// The signed sum. Exits to `snapshot` if it overflows.
    pub fn checked_add(&mut self, x: Value, y: Value, snapshot: Value, reason: Reason) -> (Value, ExitId) {
        self.checked(Opcode::SAddOver, x, y, snapshot, reason)
    }

    /// The signed difference. Exits to `snapshot` if it overflows.
    pub fn checked_sub(&mut self, x: Value, y: Value, snapshot: Value, reason: Reason) -> (Value, ExitId) {
        self.checked(Opcode::SSubOver, x, y, snapshot, reason)
    }

    /// The signed product. Exits to `snapshot` if it overflows.
    pub fn checked_mul(&mut self, x: Value, y: Value, snapshot: Value, reason: Reason) -> (Value, ExitId) {
        self.checked(Opcode::SMulOver, x, y, snapshot, reason)
    }

    /// The value of an operation of [`Shape::Flagged`]. Exits to `snapshot` if its flag is set.
    pub fn checked(
        &mut self,
        op: Opcode,
        x: Value,
        y: Value,
        snapshot: Value,
        reason: Reason,
    ) -> (Value, ExitId) {
        let (value, flag) = self.flagged(op, x, y);
        (value, self.guard_zero(flag, snapshot, reason))
    }

    /// Exits to `snapshot` once the code has been invalidated. Put one after each call that may break an
    /// assumption, with a snapshot that holds the call's result.
    pub fn patch_point(&mut self, snapshot: Value, reason: Reason) -> ExitId {
        let id = self.take_exit_id();
        self.perform(Node::exit(Opcode::PatchPoint, snapshot, reason, id));
        id
    }

    /// Describes the frames while the next call runs, which must be in this block. A poll, a release and
    /// the call of a vector count as calls; a write barrier does not. See [`Opcode::DuringCall`].
    pub fn during_call(&mut self, snapshot: Value) {
        if self.admits(&Node::unary(Opcode::DuringCall, Type::Void, snapshot))
            && self.during.replace(snapshot).is_some()
        {
            self.fail(super::NO_CALL);
        }
    }

    /// The id that the next exit will get.
    pub fn next_exit_id(&self) -> ExitId {
        self.next_exit
    }

    /// Makes the exits that follow count from `id`.
    pub fn set_next_exit_id(&mut self, id: ExitId) {
        self.next_exit = id;
    }

    #[inline]
    fn take_exit_id(&mut self) -> ExitId {
        let next = ExitId(self.next_exit.0.wrapping_add(1));
        std::mem::replace(&mut self.next_exit, next)
    }

    #[inline]
    fn guard_on(&mut self, op: Opcode, cond: Value, snapshot: Value, reason: Reason) -> ExitId {
        let id = self.take_exit_id();
        let mut node = Node::guard(op, cond, snapshot, reason, id);
        if self.admits(&node) && fold::guard(self.func(), &mut node) != Some(true) {
            self.append(node);
        }
        id
    }

    pub(super) fn compare_with_zero(&mut self, cond: IntCond, value: Value) -> Value {
        let zero = self.null(if self.type_of(value) == Type::Void { Type::I64 } else { self.type_of(value) });
        self.icmp(cond, value, zero)
    }
}
