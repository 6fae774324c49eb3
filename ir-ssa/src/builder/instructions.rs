//! The builder's method for each constant, computation and memory access.

use super::{Builder, MISSING};
use crate::{fold, typing};
use davit_ir_core::*;

macro_rules! shorthands {
    ($general:ident $params:tt -> $result:ty: $($name:ident $op:ident),*) => {
        $(shorthands!(@one $general $params $result, $name $op);)*
    };
    (@one $general:ident ($($param:ident: $ty:ty),*) $result:ty, $name:ident $op:ident) => {
        #[doc = concat!("See [`Opcode::", stringify!($op), "`].")]
        #[inline]
        pub fn $name(&mut self, $($param: $ty),*) -> $result {
            self.$general(Opcode::$op, $($param),*)
        }
    };
}

impl Builder {
    shorthands!(binary(x: Value, y: Value) -> Value:
        sub Sub, mul Mul, smul_high SMulHigh, umul_high UMulHigh, sdiv SDiv, udiv UDiv, srem SRem, urem URem,
        and And, or Or, xor Xor, shl Shl, ushr UShr, sshr SShr, rotl Rotl, rotr Rotr,
        fadd FAdd, fsub FSub, fmul FMul, fdiv FDiv, fmin FMin, fmax FMax, fcopysign FCopysign);
    shorthands!(unary(x: Value) -> Value:
        neg Neg, not Not, clz Clz, ctz Ctz, popcnt Popcnt, bswap Bswap,
        fneg FNeg, fabs FAbs, fsqrt FSqrt, fceil FCeil, ffloor FFloor, ftrunc FTrunc, fnearest FNearest);
    shorthands!(flagged(x: Value, y: Value) -> (Value, Value):
        bit_test_set BitTestSet, sadd_over SAddOver, uadd_over UAddOver, ssub_over SSubOver, usub_over USubOver,
        smul_over SMulOver, umul_over UMulOver);
    shorthands!(widening(x: Value, y: Value) -> (Value, Value): smul_wide SMulWide, umul_wide UMulWide);
    shorthands!(carrying(x: Value, y: Value, carry: Value) -> (Value, Value): add_carry AddCarry, sub_borrow SubBorrow);
    shorthands!(convert(to: Type, x: Value) -> Value:
        zext ZExt, sext SExt, trunc Trunc, fpromote FPromote, fdemote FDemote, stof SToF, utof UToF,
        ftos FToS, ftou FToU, ftos_sat FToSSat, ftou_sat FToUSat, bitcast Bitcast);

    /// The constant of type `ty` with the low bits of `bits`.
    #[inline]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        if ty == Type::Void { self.fail("a constant cannot be void") } else { self.body.constant(ty, bits) }
    }

    /// The integer `value`, wrapped to `ty`.
    #[inline]
    pub fn iconst(&mut self, ty: Type, value: i64) -> Value {
        if ty.is_int() {
            self.body.constant(ty, value as u64)
        } else {
            self.fail(format!("{ty} is not an integer type"))
        }
    }

    /// An `f32` constant.
    pub fn f32const(&mut self, value: f32) -> Value {
        self.constant(Type::F32, value.to_bits().into())
    }

    /// An `f64` constant.
    pub fn f64const(&mut self, value: f64) -> Value {
        self.constant(Type::F64, value.to_bits())
    }

    /// The null `ptr` or `ref`.
    pub fn null(&mut self, ty: Type) -> Value {
        self.constant(ty, 0)
    }

    /// A constant pointer.
    pub fn pointer(&mut self, address: usize) -> Value {
        self.constant(Type::Ptr, address as u64)
    }

    /// A constant pointer through which every access is volatile.
    pub fn volatile_pointer(&mut self, address: usize) -> Value {
        self.has_volatile_pointers = true;
        self.body.floating(Node::volatile_pointer(address as u64))
    }

    /// A pointer to declared constant data. Loads through it fold.
    pub fn data_addr(&mut self, data: DataId) -> Value {
        self.floating(Node::data_addr(data))
    }

    /// The address of a declared function.
    pub fn func_addr(&mut self, func: FuncId) -> Value {
        self.compute_seldom(Node::func_addr(func))
    }

    /// Reserves `size` bytes of the frame, and gives their address. `align` is a power of two up to 65,536.
    pub fn stack_slot(&mut self, size: u32, align: u32) -> Value {
        self.slot(SlotData { size, align }, false)
    }

    /// An operation of [`Shape::Unary`].
    #[inline]
    pub fn unary(&mut self, op: Opcode, x: Value) -> Value {
        match op.shape() {
            Shape::Unary(_) => self.compute(Node::unary(op, self.type_of(x), x)),
            _ => self.wrong_shape(op, "unary"),
        }
    }

    /// An operation of [`Shape::Binary`] or [`Shape::Shift`].
    #[inline]
    pub fn binary(&mut self, op: Opcode, x: Value, y: Value) -> Value {
        match op.shape() {
            _ if op == Opcode::Add => self.add(x, y),
            Shape::Binary(_) | Shape::Shift => self.compute(Node::binary(op, self.type_of(x), x, y)),
            _ => self.wrong_shape(op, "binary"),
        }
    }

    /// An operation of [`Shape::Convert`], whose result has the type `to`.
    #[inline]
    pub fn convert(&mut self, op: Opcode, to: Type, x: Value) -> Value {
        match op.shape() {
            Shape::Convert(..) => self.compute(Node::unary(op, to, x)),
            _ => self.wrong_shape(op, "convert"),
        }
    }

    /// An operation of [`Shape::Flagged`]: its value and its flag.
    pub fn flagged(&mut self, op: Opcode, x: Value, y: Value) -> (Value, Value) {
        self.compute_two(Shape::Flagged, "flagged", Node::binary(op, self.type_of(x), x, y))
    }

    /// An operation of [`Shape::Widening`]: the low and the high half.
    pub fn widening(&mut self, op: Opcode, x: Value, y: Value) -> (Value, Value) {
        self.compute_two(Shape::Widening, "widening", Node::binary(op, self.type_of(x), x, y))
    }

    /// An operation of [`Shape::Carrying`]: its value and its carry.
    pub fn carrying(&mut self, op: Opcode, x: Value, y: Value, carry: Value) -> (Value, Value) {
        self.compute_two(Shape::Carrying, "carrying", Node::ternary(op, self.type_of(x), [x, y, carry]))
    }

    /// See [`Opcode::Fma`].
    pub fn fma(&mut self, x: Value, y: Value, addend: Value) -> Value {
        self.compute_seldom(Node::ternary(Opcode::Fma, self.type_of(x), [x, y, addend]))
    }

    fn compute_two(&mut self, shape: Shape, method: &str, mut node: Node) -> (Value, Value) {
        if node.op.shape() != shape {
            return (self.wrong_shape(node.op, method), MISSING);
        }
        if !self.admits(&node) {
            return (MISSING, MISSING);
        }
        fold::flagged(self, &mut node).unwrap_or_else(|| {
            let inst = self.perform(node);
            (inst, Value::new(inst.index() + 1))
        })
    }

    /// See [`Opcode::Add`].
    pub fn add(&mut self, x: Value, y: Value) -> Value {
        self.compute_often(Node::binary(Opcode::Add, self.type_of(x), x, y))
    }

    /// See [`Opcode::Icmp`].
    pub fn icmp(&mut self, cond: IntCond, x: Value, y: Value) -> Value {
        self.compute_often(Node::icmp(cond, x, y))
    }

    /// See [`Opcode::Fcmp`].
    pub fn fcmp(&mut self, cond: FloatCond, x: Value, y: Value) -> Value {
        self.compute(Node::fcmp(cond, x, y))
    }

    /// See [`Opcode::Select`].
    pub fn select(&mut self, cond: Value, yes: Value, no: Value) -> Value {
        self.compute(Node::ternary(Opcode::Select, self.type_of(yes), [cond, yes, no]))
    }

    /// See [`Opcode::SelectGuard`].
    pub fn select_guard(&mut self, cond: Value, yes: Value, no: Value) -> Value {
        self.compute(Node::ternary(Opcode::SelectGuard, self.type_of(yes), [cond, yes, no]))
    }

    /// See [`Opcode::PtrAdd`].
    pub fn ptr_add(&mut self, base: Value, bytes: Value) -> Value {
        self.compute_often(Node::binary(Opcode::PtrAdd, Type::Ptr, base, bytes))
    }

    /// A plain load of a `ty` from `address + offset`.
    pub fn load(&mut self, ty: Type, address: Value, offset: i32) -> Value {
        self.load_with(ty, Access::of(ty), address, offset)
    }

    /// A load with a size, flags and alias class of its own.
    #[inline]
    pub fn load_with(&mut self, ty: Type, access: Access, address: Value, offset: i32) -> Value {
        self.access(Node::load(ty, access, address, offset))
    }

    /// A plain store of `value` to `address + offset`.
    pub fn store(&mut self, address: Value, offset: i32, value: Value) {
        self.store_with(Access::of(self.type_of(value)), address, offset, value);
    }

    /// A store with a size, flags and alias class of its own.
    #[inline]
    pub fn store_with(&mut self, access: Access, address: Value, offset: i32, value: Value) {
        self.access(Node::store(access, address, offset, value));
    }

    /// See [`Opcode::MemCopy`].
    pub fn mem_copy(&mut self, to: Value, from: Value, bytes: Value) {
        self.perform(Node::ternary(Opcode::MemCopy, Type::Void, [to, from, bytes]));
    }

    /// See [`Opcode::MemFill`].
    pub fn mem_fill(&mut self, to: Value, byte: Value, bytes: Value) {
        self.perform(Node::ternary(Opcode::MemFill, Type::Void, [to, byte, bytes]));
    }

    /// Traps if the integer `cond` is not zero.
    pub fn trap_if(&mut self, cond: Value, code: TrapCode) {
        let node = Node::trap_if(cond, code);
        if self.admits(&node) && self.func().constant(cond) != Some(0) {
            self.append(node);
        }
    }

    /// See [`Opcode::Nop`].
    pub fn nop(&mut self) {
        self.perform(Node::nullary(Opcode::Nop));
    }

    /// See [`Opcode::Breakpoint`].
    pub fn breakpoint(&mut self) {
        self.perform(Node::nullary(Opcode::Breakpoint));
    }

    #[inline(always)]
    fn access(&mut self, mut node: Node) -> Value {
        if !self.admits(&node) {
            return MISSING;
        }
        fold::access(self, &mut node).unwrap_or_else(|| self.append(node))
    }

    pub(super) fn floating(&mut self, node: Node) -> Value {
        match typing::check(self.func(), &node) {
            Ok(()) => self.body.floating(node),
            Err(rule) => self.fail(typing::explain(self.func(), &node, rule)),
        }
    }

    #[cold]
    pub(super) fn wrong_shape(&mut self, op: Opcode, method: &str) -> Value {
        self.fail(format!("`{}` cannot be built with `{method}`", op.name()))
    }
}
