//! Writes one statement.

use super::heap::{self, FIELDS, FLAGS, POINTER};
use super::hosts::{FIELD_CLASS, FLAG_CLASS, Host};
use super::writer::{INTS, Kind, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Type::*;
use davit_ir_core::*;

/// The size of a function's traced slot.
pub const SLOT_WORDS: u32 = 4;

type Effect = fn(&mut Writer<'_>, &Choices);

const EFFECTS: [(usize, Effect); 9] = [
    (3, |w, c| w.store_data(c)),
    (6, |w, c| w.call(c)),
    (3, |w, c| w.store_reference(c)),
    (3, |w, c| {
        let object = w.allocate(c);
        w.assign(c, Kind::Object, object);
    }),
    (2, |w, c| w.count(c)),
    (2, |w, c| w.exchange_with_slot(c)),
    (1, |w, c| {
        let values: Vec<_> = (0..c.below(6)).map(|_| w.value(c, Kind::Any)).collect();
        w.apply(c, &values);
    }),
    (1, |w, c| w.keep_alive(c)),
    (3, |w, c| if w.environment.is_generator { w.suspend(c, false) } else { w.call(c) }),
];

impl Writer<'_> {
    /// `calm` says how much rarer effects are than usual.
    pub fn statement(&mut self, c: &Choices, calm: usize) {
        match c.weighted(&[(4 * calm, 0), (2 * calm, 1), (4, 2)]) {
            0 => {
                let Some((kind, variable)) = c.any(self.variables.iter().copied()) else { return };
                let value = self.compute(c, kind);
                self.b.set(variable, value);
            }
            1 => self.guard(c),
            _ => {
                self.resumable = None;
                c.weighted(&EFFECTS)(self, c);
            }
        }
    }

    fn store_data(&mut self, c: &Choices) {
        let (ty, object) = (c.pick(&INTS), self.value(c, Kind::Object));
        let ((access, address, offset), value) = (self.data(c, ty, object), self.value(c, Kind::Plain(ty)));
        self.b.store_with(access, address, offset, value);
    }

    fn store_reference(&mut self, c: &Choices) {
        let (offset, kind) = c.pick(&[(FIELDS[0], Kind::Object), (FIELDS[1], Kind::Any)]);
        let (object, value) = (self.value(c, Kind::Object), self.value(c, kind));
        let (access, base) = (Access::of(Ref).in_class(FIELD_CLASS), c.pick(&[Base::Object, Base::Param(0)]));
        let test = match c.below(4) {
            0 => return self.b.store_with(access, object, offset, value),
            1 => BarrierTest::Always,
            2 => BarrierTest::Flag { base, offset: FLAGS, mask: c.pick(&[1, 0x82]), when_set: c.one_in(2) },
            // One card covers all addresses, so which is marked does not depend on them.
            _ => BarrierTest::Card { table: Base::Param(0), offset: heap::CARD, shift: 56, dirty: 1 },
        };
        let barrier = WriteBarrier {
            before: c.one_in(2),
            only: c.one_in(2).then_some(POINTER),
            class: FLAG_CLASS,
            ..WriteBarrier::new(test, Some(self.host(Host::Barrier)))
        };
        self.b.store_ref_with(&barrier, access, object, (object, offset), value);
    }

    fn exchange_with_slot(&mut self, c: &Choices) {
        let Some(slot) = self.slot else { return };
        let (index, mask) =
            (self.value(c, Kind::Plain(I64)), self.int(c.pick(&[0, 8 * i64::from(SLOT_WORDS - 1)])));
        let offset = self.b.and(index, mask);
        let address = self.b.ptr_add(slot, offset);
        let (old, new) = (self.b.load(Ref, address, 0), self.value(c, Kind::Any));
        self.b.store(address, 0, new);
        self.assign(c, Kind::Any, old);
    }
}
