//! Generates loads, stores, copies and fills, with the address arithmetic that selection folds.
//!
//! Each address is kept inside one region by masking, so its alias class and flags are true. Offsets
//! crowd at a region's two ends: there accesses overlap, and a load that is too wide meets the page
//! that faults.

use super::arena::{CLASSES, END, INVARIANT, REGION};
use super::arithmetic::any_type;
use super::writer::{INTS, Writer};
use crate::fuzz::Choices;
use davit_ir_core::Opcode::*;
use davit_ir_core::{Access, AliasClass, EntityRef, MemFlags, Node, Opcode, Shape, SlotData, Type, Value};

/// Some bytes that code may access.
#[derive(Clone, Copy)]
pub struct Place {
    address: Value,
    offset: i32,
    /// How many bytes there are.
    room: i32,
    class: AliasClass,
    writable: bool,
    /// Whether it may run into the page that faults.
    faults: bool,
}

impl Writer<'_> {
    /// Makes stack slots and the cursor. The entry block must be the current one.
    pub fn prepare_memory(&mut self, c: &Choices) {
        for c in c.parts(c.pick(&[0, 0, 1, 2])) {
            // The large sizes need stack probes.
            let extra = c.weighted(&[(4, 0), (2, 3), (1, 4000), (1, 70_000)]);
            let align = 1 << if c.one_in(4) { c.pick(&[5, 6, 12, 16]) } else { c.below(5) };
            let slot = self.func.slots.push(SlotData { size: (REGION + extra) as u32, align });
            let region = (self.emit(Node::slot_addr(slot)), c.pick(&[0, extra]));
            let start = self.displace(region.0, region.1.into());
            let args = [start, self.data_or_constant(&c, Type::I8), self.constant(Type::I64, REGION as u64)];
            self.emit(Node::ternary(MemFill, Type::Void, args));
            self.stack_regions.push(region);
            let address = self.cast(region.0, Type::I64, ZExt);
            let misalignment = self.with(And, address, u64::from(align) - 1);
            self.offer(misalignment);
        }
        if c.one_in(3) {
            self.cursor = Some(self.variable(Type::Ptr));
            self.move_cursor(c);
        }
    }

    pub fn move_cursor(&mut self, c: &Choices) {
        if let Some(cursor) = self.cursor {
            let address = self.displace(self.base(), (CLASSES[1] + c.within(0..=REGION / 2)).into());
            self.set(cursor, address);
        }
    }

    /// The arena's base.
    pub fn base(&self) -> Value {
        Value::new(0)
    }

    /// A pointer to a whole region that may be written, for a callee.
    pub fn scratch(&mut self, c: &Choices) -> Value {
        let regions = [(Value::new(1), 0), (self.base(), c.pick(&CLASSES))];
        let (address, offset) =
            c.any(regions.into_iter().chain(self.stack_regions.clone())).expect("there are two");
        self.displace(address, offset.into())
    }

    /// A load that needs no other data.
    pub fn simple_load(&mut self, c: &Choices, ty: Type) -> Value {
        let offset = c.pick(&[INVARIANT, CLASSES[1], END - 16]) + c.within(0..=16 - ty.bytes() as i32);
        let access = self.sized(c, ty);
        self.emit(Node::load(ty, access, self.base(), offset))
    }

    /// A load from anywhere, or where there is no memory, other data.
    pub fn load(&mut self, c: &Choices, ty: Type) -> Value {
        if self.environment.memory.is_none() {
            return self.data(c, ty);
        }
        let size = self.sized(c, ty);
        let place = self.place(c, size.bytes() as i32, false);
        self.emit(Node::load(ty, flagged(c, size, place, true), place.address, place.offset))
    }

    pub fn store(&mut self, c: &Choices) {
        let ty = any_type(c);
        let size = self.sized(c, ty).without(MemFlags::SIGNED);
        let place = self.place(c, size.bytes() as i32, true);
        let value = match c.below(8) {
            0..4 if ty.is_int() => self.integer(c, ty, 1),
            4 if ty.is_int() || ty.is_float() => {
                let (vector, lane) = (self.data(c, Type::V128), c.below(ty.lane_count() as usize));
                self.emit(Node::vector(VExtract, ty, lane as u8, &[vector]))
            }
            _ => self.data_or_constant(c, ty),
        };
        self.emit(Node::store(flagged(c, size, place, false), place.address, place.offset, value));
    }

    /// Loads, computes and stores back, perhaps with another store in between.
    pub fn update(&mut self, c: &Choices) {
        let ty = c.pick(&INTS);
        let size = self.sized(c, ty);
        let (place, y) = (self.place(c, size.bytes() as i32, true), self.data_or_constant(c, ty));
        let access = flagged(c, size, place, false);
        let old = self.emit(Node::load(ty, access, place.address, place.offset));
        self.leak(c, old);
        if c.one_in(5) {
            self.store(c);
        }
        let new = match c.pick(&[Add, Sub, And, Or, Xor, Neg, Not, Shl, UShr, SShr]) {
            op @ (Neg | Not) => self.emit(Node::unary(op, ty, old)),
            op if c.one_in(4) => self.binary(op, y, old),
            op => self.binary(op, old, y),
        };
        self.leak(c, new);
        self.emit(Node::store(access.without(MemFlags::SIGNED), place.address, place.offset, new));
    }

    /// An atomic operation at an aligned address, or a fence.
    pub fn atomic(&mut self, c: &Choices) {
        let is_atomic = |op: &Opcode| matches!(op.shape(), Shape::Atomic(_)) || *op == Fence;
        let op = c.any(Opcode::ALL.iter().copied().filter(is_atomic)).expect("there are some");
        let Shape::Atomic(arity) = op.shape() else {
            self.emit(Node::nullary(op));
            return;
        };
        let takes_addresses = matches!(op, AtomicLoad | AtomicStore | AtomicSwap | AtomicCas);
        let ty = c.pick(if takes_addresses && c.one_in(4) { &[Type::Ptr, Type::Ref] } else { &INTS });
        let (faults, bytes) = (self.dares(c), ty.bytes() as i32);
        let offset = if faults { END - bytes } else { c.pick(&CLASSES) + bytes * c.within(0..=3) };
        let mut address = self.displace(self.base(), offset.into());
        if c.one_in(2) {
            let x = self.data(c, c.pick(&INTS[..2]));
            let index = self.with(And, x, 3 * bytes as u64);
            address = self.emit(Node::binary(PtrAdd, Type::Ptr, address, index));
        }
        let flags = if faults || c.one_in(3) { MemFlags::TRAPS } else { MemFlags::empty() };
        let mut operands = [address, self.data_or_constant(c, ty), self.data_or_constant(c, ty)];
        if op == AtomicCas && c.one_in(2) {
            operands[1] = self.emit(Node::load(ty, Access::of(ty).with(flags), address, 0));
        }
        let result = if op == AtomicStore { Type::Void } else { ty };
        let old = self.emit(Node::atomic(op, result, flags, &operands[..arity.into()]));
        if op != AtomicStore && !c.one_in(3) {
            self.offer(old);
        }
    }

    pub fn copy_or_fill(&mut self, c: &Choices) {
        let (most, bytes) = if c.one_in(3) {
            let (most, x) = (c.pick(&[1, 7, 31, 127]), self.data(c, Type::I64));
            (most, self.with(And, x, most as u64))
        } else {
            let exact = c.within(0..=c.pick(&[9, 33, 70, 200]));
            (exact, self.constant(Type::I64, exact as u64))
        };
        let mut pointer = |writes| {
            let place = self.fresh_place(c, most, writes, false);
            let address = self.cast(place.address, Type::Ptr, ZExt);
            self.displace(address, place.offset.into())
        };
        let to = pointer(true);
        let (op, source) = if c.one_in(2) {
            (MemCopy, pointer(false))
        } else {
            (MemFill, self.data_or_constant(c, c.pick(&INTS)))
        };
        self.emit(Node::ternary(op, Type::Void, [to, source, bytes]));
    }

    /// The size of an access to a `ty`, and whether it extends the sign.
    fn sized(&self, c: &Choices, ty: Type) -> Access {
        let narrow = c.pick(&INTS);
        match (ty.is_int() && narrow.bits() < ty.bits(), c.below(4)) {
            (_, 1) if ty == Type::V128 => Access::of(c.pick(&INTS[..2])),
            (true, 1) => Access::of(narrow),
            (true, 2) => Access::of(narrow).with(MemFlags::SIGNED),
            _ => Access::of(ty),
        }
    }

    /// A place of at least `bytes`, often at or just past the start of one that was used before.
    fn place(&mut self, c: &Choices, bytes: i32, writes: bool) -> Place {
        let fits = |place: &Place| place.room >= bytes && (place.writable || !writes);
        if let Some(known) = c.recent(self.scope.places.iter().copied().filter(fits)).filter(|_| c.one_in(2))
        {
            let skip = if c.one_in(3) { c.within(0..=known.room - bytes) } else { 0 };
            return Place { offset: known.offset + skip, room: known.room - skip, ..known };
        }
        let place =
            self.fresh_place(c, if c.one_in(2) { bytes.max(8) } else { bytes }, writes, self.dares(c));
        self.scope.places.push(place);
        place
    }

    fn fresh_place(&mut self, c: &Choices, room: i32, writes: bool, faults: bool) -> Place {
        let (mut place, mut slack) = self.region(c, room, writes, faults);
        if c.one_in(2) {
            let span;
            (place.address, span) = self.index(c, place.address, slack);
            slack -= span;
        }
        place.offset += match c.below(4) {
            0 | 1 => c.within(0..=slack.min(9)),
            2 => slack - c.within(0..=slack.min(2)),
            _ => c.within(0..=slack),
        };
        match c.below(12) {
            1 => (place.address, place.offset) = (self.displace(place.address, place.offset.into()), 0),
            2 => {
                let offset = c.pick(&[i32::MAX - REGION, i32::MIN, 127, 128, -128, -129]);
                place.address = self.displace(place.address, i64::from(place.offset) - i64::from(offset));
                place.offset = offset;
            }
            3 => {
                let detour = c.boundary() as i64;
                place.address = self.displace(place.address, detour);
                place.address = self.displace(place.address, detour.wrapping_neg());
            }
            4 => place.address = self.cast(place.address, Type::Ref, ZExt),
            _ => {}
        }
        place
    }

    /// The start of a region, and how far a place of `room` bytes can be from it.
    fn region(&mut self, c: &Choices, room: i32, writes: bool, faults: bool) -> (Place, i32) {
        let class = if faults { 2 } else { c.below(3) };
        let (address, offset) = (self.base(), CLASSES[class]);
        let shared =
            Place { address, offset, room, class: AliasClass(class as u8 + 1), writable: true, faults };
        let (data, base) = self.environment.memory.expect("there is memory to access");
        let private = |address, offset, class| Place { address, offset, class: AliasClass(class), ..shared };
        let place = match (c.below(12), c.any(self.stack_regions.iter().copied()), self.cursor) {
            _ if faults => return (shared, REGION - 1),
            (1, ..) => Place { address: self.constant(Type::Ptr, base), ..shared },
            (2, ..) if c.one_in(3) => Place { address: self.emit(Node::volatile_pointer(base)), ..shared },
            (3, ..) => private(Value::new(1), 0, 0),
            (4 | 5, Some((slot, offset)), _) => private(slot, offset, 4),
            (6 | 7, _, Some(cursor)) if room <= REGION / 2 => {
                return (private(self.get(cursor), 0, 2), REGION / 2 - room);
            }
            (8, ..) if !writes => Place { writable: false, ..private(address, INVARIANT, 5) },
            (9, ..) if !writes => {
                Place { writable: false, ..private(self.emit(Node::data_addr(data)), 0, 6) }
            }
            (10, ..) => {
                let (cond, other) = (self.data(c, Type::I32), self.displace(address, offset.into()));
                private(self.select(cond, Value::new(1), other), 0, 0)
            }
            _ => shared,
        };
        (place, REGION - room)
    }

    /// `address` plus a computed index, and the greatest value of that index, which is at most `limit`.
    fn index(&mut self, c: &Choices, address: Value, limit: i32) -> (Value, i32) {
        let (mask, scale) = (c.pick(&[1, 3, 7, 15]), c.pick(&[1, 2, 4, 8, 3, 16]));
        if mask * scale > limit {
            return (address, 0);
        }
        let ty = c.pick(&[Type::I64, Type::I32, Type::I32, Type::I8]);
        let x = self.data(c, ty);
        let mut index = self.with(And, x, mask as u64);
        let (widen_first, wraps) = (ty == Type::I8 || c.one_in(2), c.one_in(4));
        // The sum wraps in the index's own type, so it must not be folded into a wider address.
        if wraps {
            let high = c.pick(&[!0 << 4, ty.sign_bit(), c.boundary() << 4]);
            let raised = self.with(Or, index, high);
            index = self.with(Add, raised, high.wrapping_neg());
        }
        if widen_first {
            index = self.cast(index, Type::I64, c.pick(&[ZExt, SExt]));
        }
        index = match scale {
            1 => index,
            _ if scale == 3 || c.one_in(4) => self.with(Mul, index, scale as u64),
            _ => self.with(Shl, index, scale.trailing_zeros().into()),
        };
        let extra = if c.one_in(3) { c.boundary() & 0x7fff_ffff } else { 0 };
        if extra != 0 {
            index = self.with(Add, index, extra);
        }
        self.leak(c, index);
        let sum = if c.one_in(6) {
            let (left, right) = (self.cast(address, Type::I64, ZExt), self.cast(index, Type::I64, ZExt));
            let sum = self.binary(Add, left, right);
            self.cast(sum, Type::Ptr, ZExt)
        } else {
            self.emit(Node::binary(PtrAdd, Type::Ptr, address, index))
        };
        (self.displace(sum, -(extra as i64)), mask * scale)
    }

    fn displace(&mut self, address: Value, bytes: i64) -> Value {
        if bytes == 0 {
            return address;
        }
        let bytes = self.constant(Type::I64, bytes as u64);
        self.emit(Node::binary(PtrAdd, Type::Ptr, address, bytes))
    }
}

/// `size` with a class and flags that are true of `place`.
fn flagged(c: &Choices, size: Access, place: Place, loads: bool) -> Access {
    let mut flags = MemFlags::empty();
    flags.set(MemFlags::TRAPS, c.one_in(3) || place.faults);
    flags.set(MemFlags::VOLATILE, c.one_in(12));
    flags.set(MemFlags::MOVABLE, c.one_in(2) && loads && flags.is_empty());
    flags.set(MemFlags::INVARIANT, c.one_in(2) && !place.writable);
    size.with(flags).in_class(if c.one_in(2) { place.class } else { AliasClass::ANY })
}
