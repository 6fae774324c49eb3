//! Writes snapshots, and the guards, patch points and yields that take them.

use super::Form;
use super::heap::NUMBER;
use super::hosts::Host;
use super::world::{INLINED, SHARING};
use super::writer::{INTS, Kind, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Type::*;
use davit_ir_core::*;

impl Writer<'_> {
    pub fn position(&mut self) -> u16 {
        *self.positions += 1;
        *self.positions
    }

    /// Makes the frame and object that later snapshots may share.
    pub fn share(&mut self, c: &Choices) {
        let fields = self.noted(c, 3, &[]);
        let object = self.b.object_noted(0, fields);
        let (resume, values) = (self.resume(false), self.noted(c, 4, &[object]));
        self.shared = Some((self.b.snapshot_noted(None, resume, values), object));
    }

    /// A new snapshot, and its position.
    pub fn snapshot(&mut self, c: &Choices) -> (Value, Reason) {
        let mut objects: Vec<_> = self.shared.iter().map(|shared| shared.1).collect();
        for shape in 1..c.pick(&[1, 1, 1, 2, 4]) {
            let fields = self.noted(c, 3, &objects);
            objects.push(self.b.object_noted(shape, fields));
        }
        let mut caller = self.shared.map(|shared| shared.0).filter(|_| c.one_in(2));
        for _ in 0..c.pick(&[0, 0, 0, 1, 2]) {
            let (resume, values) = (self.resume(caller.is_some()), self.noted(c, 4, &objects));
            caller = Some(self.b.snapshot_noted(caller, resume, values));
        }
        let (resume, mut values) =
            (self.resume(caller.is_some()), vec![(self.b.get(self.time), Note::default())]);
        values.extend(self.noted(c, c.pick(&[1, 3, 8]), &objects));
        if c.one_in(3) {
            values.extend(self.variables.iter().map(|entry| (self.b.get(entry.1), Note::default())));
        }
        (self.b.snapshot_noted(caller, resume, values), Reason(resume.position as u16))
    }

    /// A snapshot for an exit, at which the model can be made to leave.
    pub fn exit_snapshot(&mut self, c: &Choices) -> (Value, Reason) {
        if let Some((snapshot, reason)) = self.resumable.filter(|_| c.one_in(2)) {
            return (snapshot, Reason(reason.0 | SHARING));
        }
        let (snapshot, reason) = self.snapshot(c);
        if self.environment.form == Form::Model {
            let (args, id) = ([self.int(reason.0.into()), self.b.get(self.time)], self.b.next_exit_id());
            let leaves = self.b.call_with(CallFlags::NO_COLLECT, self.host(Host::Probe), &args)[0];
            self.b.guard_zero(leaves, snapshot, reason);
            self.b.set_next_exit_id(id);
        }
        *self.resumable.insert((snapshot, reason))
    }

    /// A guard that mostly passes.
    pub fn guard(&mut self, c: &Choices) {
        let ((snapshot, reason), ty) = (self.exit_snapshot(c), c.pick(&INTS));
        let (int, object) = (self.value(c, Kind::Plain(ty)), self.value(c, Kind::Object));
        let bound = self.b.constant(ty, c.bits());
        match c.weighted(&[(8, 0), (4, 1), (4, 2), (6, 3), (3, 4), (1, 5), (1, 6), (1, 7)]) {
            0 => {
                let differs = self.b.icmp(IntCond::Ne, int, bound);
                self.b.guard(differs, snapshot, reason);
            }
            1 => _ = self.b.guard_not_zero(object, snapshot, reason),
            2 => {
                let access = Access::of(I64).with(MemFlags::INVARIANT);
                let access = if c.one_in(2) { access } else { Access::of(I64) };
                let number = self.b.load_with(I64, access, object, NUMBER);
                self.b.guard_not_negative(number, snapshot, reason);
            }
            3 => {
                use Opcode::*;
                let other = match c.one_in(4) {
                    true => self.value(c, Kind::Plain(ty)),
                    false => self.b.constant(ty, c.below(3) as u64),
                };
                let op = c.pick(&[SAddOver, SSubOver, SMulOver, UAddOver, USubOver, UMulOver]);
                let result = self.b.checked(op, int, other, snapshot, reason).0;
                self.assign(c, Kind::Plain(ty), result);
            }
            4 => _ = self.b.patch_point(snapshot, reason),
            5 => _ = self.b.guard_type(object, super::heap::FIELDS[0], object, snapshot, reason),
            6 => _ = self.b.guard_not_negative(int, snapshot, reason),
            _ => {
                let condition = self.condition(c);
                self.b.guard_zero(condition, snapshot, reason);
            }
        }
    }

    /// Suspends the generator, for the first time if `is_initial`.
    pub fn suspend(&mut self, c: &Choices, is_initial: bool) {
        let (snapshot, send) = (self.snapshot(c).0, self.host(Host::Send));
        let (value, delegate) = (self.value(c, Kind::Any), [self.value(c, Kind::Object)]);
        let (sent, status) = match c.below(4) {
            _ if is_initial => self.b.initial_yield(self.b.param(1), snapshot),
            2 => self.b.yield_from(send, &delegate, value, snapshot),
            3 => self.b.yield_then_from(send, &delegate, value, snapshot),
            _ => self.b.yield_value(value, snapshot),
        };
        self.assign(c, Kind::Any, sent);
        self.assign(c, Kind::Plain(I32), status);
    }

    fn resume(&mut self, is_inlined: bool) -> Resume {
        let function = if is_inlined { INLINED } else { self.b.func().id.as_u32() };
        Resume { function, position: self.position().into() }
    }

    /// Up to `most` values. What is computed here has no other use, and so can be left to the exit.
    fn noted(&mut self, c: &Choices, most: usize, objects: &[Value]) -> Vec<(Value, Note)> {
        let one = |_| {
            let (kind, tag) = (Kind::any(c), c.pick(&[0, 0, 1, 255]));
            if let Some(object) = c.any(objects.iter().copied()).filter(|_| c.one_in(4)) {
                return (object, Note { owned: false, tag });
            }
            let value = if c.one_in(3) { self.compute(c, kind) } else { self.value(c, kind) };
            (value, Note { owned: kind == Kind::Object && c.one_in(2), tag })
        };
        (0..c.below(most + 1)).map(one).collect()
    }
}
