//! The builder's methods for references: roots, tags, write barriers and counts.

use super::Builder;
use davit_ir_core::*;
use smallvec::SmallVec;

impl Builder {
    /// A declared reference, whose object a collector may move.
    pub fn embedded(&mut self, reference: RefId) -> Value {
        self.floating(Node::embedded(reference))
    }

    /// Reserves `words` references in the frame, and gives their address. They start out null, and are
    /// roots at every safepoint.
    pub fn traced_slot(&mut self, words: u32) -> Value {
        self.slot(SlotData { size: words.saturating_mul(8), align: 8 }, true)
    }

    /// The general form of [`Builder::stack_slot`] and [`Builder::traced_slot`].
    pub fn slot(&mut self, data: SlotData, is_traced: bool) -> Value {
        let slot = self.body.func.push_slot(data, is_traced);
        self.floating(Node::slot_addr(slot))
    }

    /// See [`Opcode::KeepAlive`].
    pub fn keep_alive(&mut self, value: Value) {
        self.perform(Node::unary(Opcode::KeepAlive, Type::Void, value));
    }

    /// The `ref` for the integer `value`, which has the type that `ints` names.
    pub fn box_int(&mut self, ints: IntTag, value: Value) -> Value {
        if self.type_of(value) != ints.ty {
            return self.fail(format!("the tag is for {}, but is given {}", ints.ty, self.type_of(value)));
        }
        self.tagging(Opcode::Box, Type::Ref, value, &[ints.shift.into(), ints.tag.bits])
    }

    /// The integer in the `ref` `value`, whose tag is not checked.
    pub fn unbox_int(&mut self, ints: IntTag, value: Value) -> Value {
        self.tagging(Opcode::Unbox, ints.ty, value, &[ints.shift.into()])
    }

    /// Whether the `ref` `value` has `tag`.
    pub fn has_tag(&mut self, tag: impl Into<Tag>, value: Value) -> Value {
        let Tag { mask, bits } = tag.into();
        self.tagging(Opcode::HasTag, Type::I32, value, &[mask, bits])
    }

    /// The `ref` for the `f64` `value`.
    pub fn box_float(&mut self, floats: FloatTag, value: Value) -> Value {
        self.tagging(Opcode::BoxFloat, Type::Ref, value, &[floats.offset, floats.limit])
    }

    /// The `f64` in the `ref` `value`, which is not checked to hold one.
    pub fn unbox_float(&mut self, floats: FloatTag, value: Value) -> Value {
        self.tagging(Opcode::UnboxFloat, Type::F64, value, &[floats.offset])
    }

    /// Whether the `ref` `value` holds a float.
    pub fn is_float(&mut self, floats: FloatTag, value: Value) -> Value {
        self.tagging(Opcode::IsFloat, Type::I32, value, &[floats.offset, floats.limit])
    }

    /// The `ref` `value` without the bits of `tag`: a `ptr` into its object, which follows it when it moves.
    pub fn untag(&mut self, tag: Tag, value: Value) -> Value {
        self.tagging(Opcode::Untag, Type::Ptr, value, &[!tag.mask])
    }

    /// Stores the reference `value` at `object + offset`, with `barrier`.
    pub fn store_ref(&mut self, barrier: &WriteBarrier, object: Value, offset: i32, value: Value) {
        let address = self.base(barrier, Base::Object, object);
        self.store_ref_with(barrier, Access::of(Type::Ref), object, (address, offset), value);
    }

    /// Like [`Builder::store_ref`], with an access of its own, at any address and offset that belong to `object`.
    pub fn store_ref_with(
        &mut self,
        barrier: &WriteBarrier,
        access: Access,
        object: Value,
        (address, offset): (Value, i32),
        value: Value,
    ) {
        if !barrier.before {
            self.store_with(access, address, offset, value);
        }
        self.write_barrier(barrier, object, (address, offset), value);
        if barrier.before {
            self.store_with(access, address, offset, value);
        }
    }

    /// The `barrier` alone, for a store of `value` into `object` that the caller makes next to it.
    pub fn write_barrier(&mut self, barrier: &WriteBarrier, object: Value, word: (Value, i32), value: Value) {
        let byte = Access::of(Type::I8).in_class(barrier.class);
        let points = barrier.only.map(|tag| self.has_tag(tag, value));
        if points.and_then(|points| self.func().nodes.get(points)?.as_const()) == Some(0) {
            return;
        }
        let mut needed = match barrier.test {
            BarrierTest::Always => self.iconst(Type::I32, 1),
            BarrierTest::Flag { base, offset, mask, when_set } => {
                let (base, mask) = (self.base(barrier, base, object), self.constant(Type::I8, mask.into()));
                let flags = self.load_with(Type::I8, byte, base, offset);
                let bits = self.and(flags, mask);
                self.compare_with_zero(if when_set { IntCond::Ne } else { IntCond::Eq }, bits)
            }
            BarrierTest::Card { table, offset, shift, dirty } => {
                let (table, address) = (self.base(barrier, table, object), self.address_of(word));
                let (bits, shift) = (self.bitcast(Type::I64, address), self.constant(Type::I8, shift.into()));
                let index = self.ushr(bits, shift);
                let (card, dirty) = (self.ptr_add(table, index), self.constant(Type::I8, dirty.into()));
                let old =
                    if barrier.call.is_some() { self.load_with(Type::I8, byte, card, offset) } else { dirty };
                self.store_with(byte, card, offset, dirty);
                self.icmp(IntCond::Ne, old, dirty)
            }
        };
        let Some(callee) = barrier.call else {
            if !matches!(barrier.test, BarrierTest::Card { .. }) {
                self.fail("a write barrier that marks no card needs a function to call");
            }
            return;
        };
        if let Some(points) = points {
            needed = self.and(needed, points);
        }
        let wanted = self.func().decls.get_signature_of(callee);
        let (context, wanted) = (usize::from(barrier.context), wanted.map_or(0, |sig| sig.params.len()));
        let mut args: SmallVec<[_; 8]> = (0..context).map(|index| self.param(index)).collect();
        args.extend([object, value].into_iter().take(wanted.saturating_sub(context)));
        if wanted > args.len() {
            args.push(self.address_of(word));
        }
        let effects =
            CallEffects { flags: CallFlags::NO_COLLECT | CallFlags::WRITES_CLASS, class: barrier.class };
        let during = self.during.take();
        self.call_if_with(effects, needed, callee, &args);
        self.during = during;
    }

    /// Increments the count of `object`.
    pub fn retain(&mut self, count: &RefCount, object: Value) {
        let (old, one) = (self.load(count.ty, object, count.offset.into()), self.iconst(count.ty, 1));
        let new = self.add(old, one);
        self.store(object, count.offset.into(), new);
    }

    /// Decrements the count of `object`, and calls the destructor out of line if it reaches zero.
    pub fn release(&mut self, count: &RefCount, object: Value) {
        let bytes = if count.ty.is_int() { count.ty.bytes() as u8 } else { 0 };
        let node = Node::release(object, (count.offset, bytes), count.destructor);
        self.perform_call(node.with_call_effects(count.effects));
    }

    fn tagging(&mut self, op: Opcode, ty: Type, value: Value, constants: &[u64]) -> Value {
        let mut node = Node::unary(op, ty, value);
        for (arg, &bits) in node.args[1..].iter_mut().zip(constants) {
            *arg = self.constant(Type::I64, bits);
        }
        self.compute_seldom(node)
    }

    fn base(&mut self, barrier: &WriteBarrier, base: Base, object: Value) -> Value {
        match base {
            Base::Object => match barrier.object_tag {
                Some(tag) if self.type_of(object) == Type::Ref => self.untag(tag, object),
                _ => object,
            },
            Base::Param(index) => self.param(index.into()),
            Base::Address(address) => self.pointer(address),
        }
    }

    fn address_of(&mut self, (base, offset): (Value, i32)) -> Value {
        let offset = self.iconst(Type::I64, offset.into());
        self.ptr_add(base, offset)
    }
}
