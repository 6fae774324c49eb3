//! Translates allocation, and the instructions whose meaning depends on a shape.
//!
//! Such an instruction tests for each shape that its site has met, and does what the interpreter did for it. The
//! last test is a guard. A site that has met too many, or none, has a general form.

use super::exits::MISSPECULATED;
use super::helpers::Helper;
use super::translator::Translator;
use crate::bytecode::*;
use crate::generators;
use crate::shapes::{self, Action, Method, Place, Shape, ShapeId};
use crate::value::{Header, OBJECTS};
use davit_jit_runtime::Type::{I32, I64, Ptr, Ref};
use davit_jit_runtime::{Access, AliasClass, CallEffects, CallFlags, InlineCache, IntCond, Value};
use std::mem::offset_of;

/// The nursery's pointers, and the flags of headers: all that the collector writes, as far as code can tell.
pub const HEAP: AliasClass = AliasClass(1);
const SHAPES: AliasClass = AliasClass(2);
pub const CELLS: AliasClass = AliasClass(3);
/// What closures, classes and bound methods hold, which never changes.
pub const CAPTURES: AliasClass = AliasClass(4);
const COUNTERS: AliasClass = AliasClass(5);

/// How often an instruction that was compiled without feedback may run.
const MOST_BLIND_RUNS: u32 = 200;

/// The class of this word of every instance and spill.
pub fn field_class(word: u16) -> AliasClass {
    AliasClass(32 + (word % 96) as u8)
}

pub fn global_class(name: Name) -> AliasClass {
    AliasClass(128 + (name % 128) as u8)
}

impl Translator<'_, '_> {
    pub fn read(&mut self, class: AliasClass, object: Value, word: u16) -> Value {
        self.b.load_with(Ref, Access::of(Ref).in_class(class), object, 8 * i32::from(word))
    }

    /// Stores `value`, with the write barrier if it may be an object.
    pub fn write(&mut self, class: AliasClass, object: Value, word: u16, value: Value) -> Value {
        let (access, offset, boxed) =
            (Access::of(Ref).in_class(class), 8 * i32::from(word), self.boxed(value));
        if boxed == value && value != self.nil {
            self.b.store_ref_with(&self.barrier, access, object, (object, offset), boxed);
        } else {
            self.b.store_with(access, object, offset, boxed);
        }
        value
    }

    pub fn load_shape(&mut self, object: Value) -> Value {
        self.b.load_with(I32, Access::of(I32).in_class(SHAPES), object, 0)
    }

    fn store_shape(&mut self, object: Value, shape: ShapeId) {
        let shape = self.int(shape);
        self.b.store_with(Access::of(I32).in_class(SHAPES), object, 0, shape);
    }

    /// A new object, which must be filled before the next safepoint.
    pub fn allocate(&mut self, shape: ShapeId, words: usize) -> Value {
        let (heap, word) = (&self.vm.heap, Access::of(Ptr).in_class(HEAP));
        let top = self.b.pointer(heap.top.as_ptr() as usize);
        let to_limit = (heap.limit.as_ptr() as isize - heap.top.as_ptr() as isize) as i32;
        let [used, limit] = [0, to_limit].map(|offset| self.b.load_with(I64, word, top, offset));
        let (is_full, collect) = (self.b.icmp(IntCond::Ugt, used, limit), self.helper(Helper::Collect));
        self.b.call_if_with(
            CallEffects { flags: CallFlags::WRITES_CLASS, class: HEAP },
            is_full,
            collect,
            &[],
        );

        let (object, size) = (self.b.load_with(Ref, word, top, 0), self.b.iconst(I64, 8 * words as i64));
        let end = self.b.ptr_add(object, size);
        self.b.store_with(word, top, 0, end);
        self.store_shape(object, shape);
        let rest = self.int((words as u32) << 16);
        self.b.store_with(
            Access::of(I32).in_class(HEAP),
            object,
            offset_of!(Header, is_watched) as i32,
            rest,
        );
        let can_change = matches!(self.vm.shapes.borrow().get(shape), Shape::Instance { .. });
        self.objects.insert(object, (!can_change).then_some(shape));
        object
    }

    /// A new object that holds `values`, each in its alias class.
    pub fn new_object(&mut self, shape: ShapeId, values: &[(AliasClass, Value)]) -> Value {
        let object = self.allocate(shape, 1 + values.len());
        for (&(class, value), word) in values.iter().zip(1..) {
            let value = self.boxed(value);
            self.b.store_with(Access::of(Ref).in_class(class), object, 8 * word, value);
        }
        object
    }

    /// Guards that `value` is an object, and gives its shape.
    pub fn shape_of(&mut self, value: Value) -> Value {
        match self.objects.get(&value) {
            Some(&Some(shape)) => return self.int(shape),
            Some(None) => {}
            None => {
                let is_object = self.b.has_tag(OBJECTS, value);
                self.guard(is_object);
            }
        }
        self.load_shape(value)
    }

    /// Translates the current instruction, which depends on the shape of `subject`.
    pub fn dispatch(&mut self, subject: Operand) -> Option<Value> {
        let (site, object) = (&self.frame.function.sites[self.frame.pc], self.boxed_operand(subject));
        let cases = site.cases.borrow();
        if cases.is_empty() && self.gambles {
            return self.exit(MISSPECULATED);
        }
        if let Some(&Some(shape)) = self.objects.get(&object) {
            let action = self.vm.shapes.borrow_mut().resolve(self.op(), shape);
            return if let Some(action) = action { self.perform(action, object) } else { Some(self.step()) };
        }
        let is_mixed = site.is_mixed.get();
        if cases.is_empty() {
            self.until_hot();
        }
        if cases.is_empty() || is_mixed && matches!(self.op(), Op::Call { .. }) {
            return self.general_form(object);
        }
        let (shape, mut results) = (self.shape_of(object), Vec::new());
        for (index, &(expected, action)) in cases.iter().enumerate() {
            let (wanted, next) =
                (self.int(expected), (is_mixed || index + 1 < cases.len()).then(|| self.b.block()));
            let matches = self.b.icmp(IntCond::Eq, shape, wanted);
            match next {
                Some(next) => self.b.jump_unless(matches, next),
                None => self.guard(matches),
            }
            let result = self.perform(action, object);
            if cases.len() == 1 {
                return result;
            }
            results.extend(result.map(|result| self.leave(vec![result])));
            next.into_iter().for_each(|next| self.b.switch_to(next));
        }
        if is_mixed && let Some(result) = self.general_form(object) {
            results.push(self.leave(vec![result]));
        }
        self.merge_results(results)
    }

    /// Counts the runs of an instruction that is compiled without feedback. After many it exits, and so gets some.
    pub fn until_hot(&mut self) {
        let counter = self.b.pointer(self.frame.function.sites[self.frame.pc].runs.as_ptr() as usize);
        let (access, one, most) =
            (Access::of(I32).in_class(COUNTERS), self.int(1), self.int(MOST_BLIND_RUNS));
        let runs = self.b.load_with(I32, access, counter, 0);
        let is_rare = self.b.icmp(IntCond::Ult, runs, most);
        self.guard(is_rare);
        let runs = self.b.add(runs, one);
        self.b.store_with(access, counter, 0, runs);
    }

    fn general_form(&mut self, object: Value) -> Option<Value> {
        match self.op() {
            Op::Call { .. } => self.call_unknown(object, self.nil),
            Op::GetField { name, .. } => self.cached(object, name, Helper::FindField, |t, offset| {
                let address = t.b.ptr_add(object, offset);
                Some(t.b.load(Ref, address, 0))
            }),
            Op::Invoke { name, .. } => self.cached(object, name, Helper::FindMethod, |t, offset| {
                let class = t.read(field_class(1), object, 1);
                let address = t.b.ptr_add(class, offset);
                let closure = t.b.load(Ref, address, 0);
                t.call_unknown(closure, object)
            }),
            _ => Some(self.step()),
        }
    }

    /// Uses an inline cache that holds, for the latest shape, the offset that `find` gives for `name`.
    /// If that is zero, the runtime does the instruction.
    fn cached(
        &mut self,
        object: Value,
        name: Name,
        find: Helper,
        with_offset: impl FnOnce(&mut Self, Value) -> Option<Value>,
    ) -> Option<Value> {
        let (shape, name, find) = (self.shape_of(object), self.int(name), self.helper(find));
        let effects = CallFlags::NO_COLLECT | CallFlags::NO_WRITES;
        let offset =
            self.b.cached(&InlineCache::new(), shape, |b| b.call_with(effects, find, &[shape, name])[0]);
        let other = self.b.block();
        self.b.jump_unless(offset, other);
        let result = with_offset(self, offset)?;
        let fast = self.leave(vec![result]);
        self.b.switch_to(other);
        let result = self.step();
        let slow = self.leave(vec![result]);
        self.merge_results(vec![fast, slow])
    }

    /// Does the current instruction for an `object` whose shape calls for `action`.
    fn perform(&mut self, action: Action, object: Value) -> Option<Value> {
        Some(match (self.op(), action) {
            (Op::SetField { .. }, Action::AddField(place, _)) if place.needs_spill() => self.step(),
            (Op::SetField { src, .. }, Action::Field(place) | Action::AddField(place, _)) => {
                let (owner, value) = (self.owner(object, place), self.get(src));
                if let Action::AddField(_, shape) = action {
                    self.store_shape(object, shape);
                }
                self.write(field_class(place.word), owner, place.word, value)
            }
            (op, Action::Field(place)) => {
                let owner = self.owner(object, place);
                let field = self.read(field_class(place.word), owner, place.word);
                if let Op::Invoke { .. } = op { self.call_unknown(field, self.nil)? } else { field }
            }
            (op, Action::Method { method, has_spill }) => {
                let (class, receiver) = match op {
                    Op::GetSuper { base, .. } | Op::InvokeSuper { base, .. } => (object, self.get(base + 1)),
                    _ => {
                        let owner = self.owner(object, Place { word: 1, is_spilled: has_spill });
                        (self.read(field_class(1), owner, 1), object)
                    }
                };
                if let Op::GetField { .. } | Op::GetSuper { .. } = op {
                    let closure = self.read(CAPTURES, class, method.word);
                    self.new_object(shapes::BOUND_METHOD, &[(CAPTURES, closure), (CAPTURES, receiver)])
                } else {
                    self.call_method(method, class, receiver)?
                }
            }
            (_, Action::CallClosure(function)) => self.call_known(function, object, self.nil)?,
            (_, Action::CallBound) => {
                let [closure, receiver] = [1, 2].map(|word| self.read(CAPTURES, object, word));
                self.call_unknown(closure, receiver)?
            }
            (op, Action::Construct { shape, room, init }) => {
                let word = |word| (field_class(word), if word == 1 { object } else { self.nil });
                let instance = self.new_object(shape, &(1..room + 2).map(word).collect::<Vec<_>>());
                match (init, op) {
                    (Some(init), _) => self.call_method(init, object, instance)?,
                    (None, Op::Call { count: 0, .. }) => instance,
                    _ => self.step(),
                }
            }
            (Op::Invoke { count, .. }, Action::Resume(arity)) if count == arity => self.resume(object),
            (_, Action::IsDone) => {
                let state = self.b.load(I64, object, 8 * generators::STATE as i32);
                let finished = self.b.constant(I64, generators::FINISHED);
                self.b.icmp(IntCond::Eq, state, finished)
            }
            _ => self.step(),
        })
    }

    fn owner(&mut self, instance: Value, place: Place) -> Value {
        if place.is_spilled { self.read(field_class(1), instance, 1) } else { instance }
    }

    /// A method that captures nothing has no use for its closure.
    fn call_method(&mut self, method: Method, class: Value, receiver: Value) -> Option<Value> {
        let captures = &self.vm.function(method.function).captures;
        let closure = if captures.is_empty() { self.nil } else { self.read(CAPTURES, class, method.word) };
        self.call_known(method.function, closure, receiver)
    }
}
