//! Writes calls of every kind, with the descriptions before them and the patch points after them.

use super::heap::{self, COUNT, NUMBER};
use super::hosts::Host;
use super::writer::{Callee, Kind, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Type::*;
use davit_ir_core::*;

/// The bits of a time that count the trips within one call.
pub const TRIP_BITS: i64 = 20;

impl Writer<'_> {
    pub fn allocate(&mut self, c: &Choices) -> Value {
        let held = self.value(c, Kind::Any);
        self.describe(c);
        self.b.call_with(manner(c), self.host(Host::Allocate), &[held])[0]
    }

    /// Calls a local function or a [`Host::Touch`].
    pub fn call(&mut self, c: &Choices) {
        let Some(callee) = c.recent(self.environment.callees.iter()) else { return };
        let (args, condition) = (self.arguments(c, callee), self.condition(c));
        let effects = CallEffects { flags: callee.effects.flags | manner(c), ..callee.effects };
        self.describe(c);
        let results = match c.below(5) {
            1 | 2 if callee.is_small => {
                self.b.call_if_with(effects, condition, callee.id, &args);
                Default::default()
            }
            3 if callee.is_small => {
                self.b.poll_with(effects, self.b.param(0), heap::POLL, callee.id, &args);
                Default::default()
            }
            3 => self.b.call_with(effects, callee.through, &args),
            4 => {
                let (sig, address) =
                    (self.environment.decls.functions[callee.id].sig, self.b.func_addr(callee.id));
                self.b.call_indirect_with(effects, sig, address, &args)
            }
            _ => self.b.call_with(effects, callee.id, &args),
        };
        callee.results.iter().zip(results).for_each(|(&kind, value)| self.assign(c, kind, value));
        if c.one_in(2) {
            let (snapshot, reason) = self.exit_snapshot(c);
            self.b.patch_point(snapshot, reason);
        }
    }

    pub fn apply(&mut self, c: &Choices, values: &[Value]) {
        self.describe(c);
        let result = self.b.call_vector(self.host(Host::Apply), &[], values)[0];
        self.assign(c, Kind::Any, result);
    }

    /// A run of retains or of releases.
    pub fn count(&mut self, c: &Choices) {
        let (collects, retains) = (!c.one_in(4), c.one_in(4));
        let effects = if collects { CallFlags::empty() } else { CallFlags::NO_COLLECT }.into();
        let count = RefCount {
            offset: COUNT as i16,
            ty: I32,
            destructor: self.host(Host::Destroy { collects }),
            effects,
        };
        for _ in 0..c.pick(&[1, 2, 5]) {
            let object = self.value(c, Kind::Object);
            if retains {
                self.b.retain(&count, object);
                continue;
            } else if c.one_in(3) {
                self.describe(c);
            }
            self.b.release(&count, object);
        }
    }

    /// A new object that only `keep_alive` keeps through a collection.
    pub fn keep_alive(&mut self, c: &Choices) {
        let (object, offset) = (self.allocate(c), self.int(heap::DATA[0].into()));
        let number = self.b.load(I64, object, NUMBER);
        let kept = if c.one_in(2) { self.b.ptr_add(object, offset) } else { object };
        self.b.call_with(manner(c), self.host(Host::IsAlive), &[number]);
        self.b.keep_alive(kept);
    }

    fn arguments(&mut self, c: &Choices, callee: &Callee) -> Vec<Value> {
        let (position, now) = (self.position(), self.b.get(self.time));
        // With multiples of one factor, two calls on different trips could pass the same time.
        let factor = fastrand::Rng::with_seed(position.into()).i64(..) | 1;
        let [one, factor, high] = [1, factor, -1 << TRIP_BITS].map(|number| self.int(number));
        let later = self.b.add(now, one);
        let mixed = self.b.mul(later, factor);
        let object = if c.one_in(2) { self.value(c, Kind::Object) } else { self.b.param(1) };
        let mut args = vec![self.b.param(0), object, self.b.and(mixed, high)];
        args.extend(callee.params.iter().map(|&kind| self.value(c, kind)));
        args
    }

    fn describe(&mut self, c: &Choices) {
        if !c.one_in(3) {
            let snapshot = self.snapshot(c).0;
            self.b.during_call(snapshot);
        }
    }
}

/// The flags that any call may have.
fn manner(c: &Choices) -> CallFlags {
    c.weighted(&[(4, CallFlags::empty()), (1, CallFlags::COLD), (2, CallFlags::PRESERVES)])
}
