//! Generates computations: any row of the opcode table, and the shapes that folding and selection match.

use super::writer::{FLOATS, INTS, Writer, constant_bits};
use crate::fuzz::Choices;
use davit_ir_core::Opcode::*;
use davit_ir_core::{Class, Effects, EntityRef, FloatCond, IntCond, Node, Opcode, Shape, Type, Value, Width};

fn opcode(c: &Choices, wanted: impl Fn(Shape) -> bool) -> Opcode {
    c.any(Opcode::ALL.iter().copied().filter(|op| wanted(op.shape()))).expect("an opcode has the shape")
}

/// Any type, mostly an integer.
pub fn any_type(c: &Choices) -> Type {
    c.pick(if c.one_in(2) { &Type::ALL } else { &INTS })
}

impl Writer<'_> {
    /// A tree of integer operations, up to `depth` deep, whose inner values mostly have one use.
    pub fn integer(&mut self, c: &Choices, ty: Type, depth: usize) -> Value {
        if depth == 0 {
            return self.data(c, ty);
        }
        let depth = c.below(depth);
        let x = self.integer(c, ty, depth);
        let value = match c.weighted(&[(4, 0), (4, 1), (3, 2), (2, 3), (2, 4), (1, 5), (4, 6), (1, 7)]) {
            0 => {
                let op = c.pick(&[Add, Add, Sub, And, Or, Xor, Mul]);
                let y = if depth == 0 { self.data_or_constant(c, ty) } else { self.integer(c, ty, depth) };
                if c.one_in(3) { self.binary(op, y, x) } else { self.binary(op, x, y) }
            }
            1 => {
                let op = opcode(c, |shape| shape == Shape::Binary(Class::Int));
                let y =
                    if op.has(Effects::TRAPS) { self.divisor(c, ty) } else { self.data_or_constant(c, ty) };
                self.binary(op, x, y)
            }
            2 => {
                let count = self.count(c, ty);
                self.binary(opcode(c, |shape| shape == Shape::Shift), x, count)
            }
            3 => self.emit(Node::unary(opcode(c, |shape| shape == Shape::Unary(Class::Int)), ty, x)),
            4 => {
                let between = self.cast(x, c.pick(&INTS), c.pick(&[ZExt, SExt]));
                let between = if c.one_in(2) { self.idiom(c, between) } else { between };
                self.cast(between, ty, c.pick(&[ZExt, SExt]))
            }
            5 => {
                let cond = self.condition(c);
                let bit = self.cast(cond, ty, ZExt);
                self.binary(c.pick(&[Add, Sub, And, Xor]), x, bit)
            }
            6 => self.idiom(c, x),
            _ => self.binary(c.pick(&[Add, Sub, And, Or, Xor, Mul]), x, x),
        };
        self.leak(c, value)
    }

    /// Something that machines have one instruction for, or that folds, or that nearly does.
    fn idiom(&mut self, c: &Choices, x: Value) -> Value {
        let ty = self.func.ty(x);
        let (width, n) = (u64::from(ty.bits()), c.below(ty.bits() as usize) as u64);
        let near = n + u64::from(c.one_in(5));
        match c.below(10) {
            0 => self.with(And, x, c.pick(&[0xff, 0xffff, 0xffff_ffff, (1 << n) - 1, 1 << n, !(1 << n)])),
            1 => self.with(Mul, x, c.pick(&[2, 3, 5, 9, 10, !0, 1 << n, (1 << n) + 1])),
            2 => {
                let shifted = self.with(c.pick(&[Shl, UShr, SShr]), x, n);
                self.with(c.pick(&[UShr, SShr, Shl]), shifted, near)
            }
            3 => {
                let shifted = self.with(c.pick(&[UShr, SShr, Shl]), x, n);
                self.with(And, shifted, (1 << c.below(64)) - 1)
            }
            4 => {
                let (high, low) = (self.with(Shl, x, n), self.with(UShr, x, width - near));
                self.binary(c.pick(&[Or, Xor, Add]), high, low)
            }
            5 => {
                let (scaled, y) = (self.with(Shl, x, c.below(5) as u64), self.data(c, ty));
                let sum = self.binary(Add, y, scaled);
                self.with(c.pick(&[Add, Sub]), sum, c.boundary())
            }
            6 => {
                let other = match c.below(3) {
                    0 => self.with(Add, x, !0),
                    1 => self.emit(Node::unary(Neg, ty, x)),
                    _ => self.data(c, ty),
                };
                let other = if c.one_in(2) { self.emit(Node::unary(Not, ty, other)) } else { other };
                self.binary(c.pick(&[And, Xor, Or]), x, other)
            }
            7 => {
                let (one, count) = (self.constant(ty, 1), self.count(c, ty));
                let bit = self.binary(Shl, one, count);
                self.binary(c.pick(&[And, Or, Xor]), x, bit)
            }
            8 => {
                let y = self.data_or_constant(c, ty);
                let there = self.binary(c.pick(&[Add, Sub, Xor]), x, y);
                self.binary(c.pick(&[Sub, Add, Xor]), there, c.pick(&[x, y]))
            }
            _ => (0..2).fold(x, |x, _| self.with(c.pick(&[Add, Sub, And, Or, Xor, Mul]), x, c.boundary())),
        }
    }

    /// A shift count for a `ty`, of any integer type.
    pub fn count(&mut self, c: &Choices, ty: Type) -> Value {
        let (own, width) = (if c.one_in(3) { c.pick(&INTS) } else { ty }, u64::from(ty.bits()));
        if !c.one_in(2) {
            return self.constant(own, c.pick(&[c.below(70) as u64, 0, 1, 3, width - 1, width]));
        }
        let count = self.data(c, own);
        if c.one_in(2) { self.with(And, count, c.pick(&[width - 1, 7, 15, 31, 63])) } else { count }
    }

    fn divisor(&mut self, c: &Choices, ty: Type) -> Value {
        if self.dares(c) {
            return self.data_or_constant(c, ty);
        } else if !c.one_in(2) {
            return self.constant(ty, constant_bits(c, ty).max(1));
        }
        let (y, one) = (self.data(c, ty), self.constant(ty, 1));
        let zero = self.compare_with(IntCond::Eq, y, 0);
        self.select(zero, one, y)
    }

    /// An integer to branch or select on.
    pub fn condition(&mut self, c: &Choices) -> Value {
        let ty = c.pick(&INTS);
        let value = match c.weighted(&[(4, 0), (2, 1), (3, 2), (1, 3), (1, 4), (2, 5), (1, 6)]) {
            0 => {
                let ty = if c.one_in(10) { c.pick(&[Type::Ptr, Type::Ref]) } else { ty };
                let (x, y) = (self.data(c, ty), self.data_or_constant(c, ty));
                let (x, y) = if c.one_in(4) { (y, x) } else { (x, y) };
                self.emit(Node::icmp(c.pick(IntCond::ALL), x, y))
            }
            1 => {
                let ty = c.pick(&FLOATS);
                let (x, y) = (self.data(c, ty), self.data_or_constant(c, ty));
                self.emit(Node::fcmp(c.pick(FloatCond::ALL), x, y))
            }
            2 => {
                let x = self.integer(c, ty, 1);
                let cond = c.pick(if c.one_in(2) { IntCond::ALL } else { &[IntCond::Eq, IntCond::Ne] });
                self.compare_with(cond, x, c.pick(&[0, 0, 0, 1, !0, c.boundary()]))
            }
            3 => self.flagged(c),
            6 if c.one_in(2) => self.reduction(c),
            6 => self.carries(c),
            4 => {
                let x = self.data(c, ty);
                if c.one_in(2) { self.with(And, x, c.pick(&[1, 1 << c.below(64), c.boundary()])) } else { x }
            }
            _ if c.one_in(2) => {
                let (x, y) = (self.condition(c), self.condition(c));
                let y = self.cast(y, self.func.ty(x), ZExt);
                self.binary(c.pick(&[And, Or, Xor]), x, y)
            }
            _ => {
                let inner = self.condition(c);
                let (cond, bit) = (c.pick(&[IntCond::Eq, IntCond::Ne]), c.below(2) as u64);
                if c.one_in(3) { self.with(Xor, inner, 1) } else { self.compare_with(cond, inner, bit) }
            }
        };
        self.leak(c, value)
    }

    /// An operation with two results. Gives its flag, and may offer its value.
    pub fn flagged(&mut self, c: &Choices) -> Value {
        let ty = c.pick(&INTS);
        let (x, y) = (self.data(c, ty), self.data_or_constant(c, ty));
        let value = self.binary(opcode(c, |shape| shape == Shape::Flagged), x, y);
        if !c.one_in(4) {
            self.offer(value);
        }
        Value::new(value.index() + 1)
    }

    /// A select, perhaps between the very values that it compares.
    pub fn choice(&mut self, c: &Choices) -> Value {
        let ty = any_type(c);
        let (yes, no) = (self.data_or_constant(c, ty), self.data_or_constant(c, ty));
        let cond = match c.below(4) {
            0 if ty.is_float() => self.emit(Node::fcmp(c.pick(FloatCond::ALL), yes, no)),
            0 if ty != Type::V128 => self.emit(Node::icmp(c.pick(IntCond::ALL), no, yes)),
            _ => self.condition(c),
        };
        let op = if c.one_in(5) && !ty.is_float_or_vector() { SelectGuard } else { Select };
        self.emit(Node::ternary(op, ty, [cond, yes, no]))
    }

    /// A chain of float operations.
    pub fn float(&mut self, c: &Choices) -> Value {
        let ty = c.pick(&FLOATS);
        let (mut x, mut exact) = (self.data(c, ty), true);
        for _ in 0..=c.below(3) {
            let op = opcode(c, |shape| {
                matches!(shape, Shape::Unary(Class::Float) | Shape::Binary(Class::Float) | Shape::Ternary)
            });
            x = if op.shape() == Shape::Unary(Class::Float) {
                self.emit(Node::unary(op, ty, x))
            } else if op.shape() == Shape::Ternary {
                let mut operands = [x, self.data_or_constant(c, ty), self.data_or_constant(c, ty)];
                operands.rotate_left(c.below(3));
                self.emit(Node::ternary(op, ty, operands))
            } else {
                let y = self.data_or_constant(c, ty);
                // `fcopysign` would reveal the sign of an unspecified NaN.
                if c.one_in(3) && op != FCopysign { self.binary(op, y, x) } else { self.binary(op, x, y) }
            };
            exact &= matches!(op, FNeg | FAbs | FCopysign);
        }
        if exact { x } else { self.canonical(x) }
    }

    /// Any conversion, between any types that it allows.
    pub fn conversion(&mut self, c: &Choices) -> Value {
        let op = opcode(c, |shape| matches!(shape, Shape::Convert(..)));
        let Shape::Convert(source, result, width) = op.shape() else { unreachable!("that was the filter") };
        let pairs = Type::SCALARS.into_iter().flat_map(|from| Type::SCALARS.map(|to| (from, to)));
        let allowed = pairs.filter(|&(from, to)| {
            let fits = match width {
                Width::Wider => to.bits() > from.bits(),
                Width::Narrower => to.bits() < from.bits(),
                Width::Same => to.bits() == from.bits() && to != from,
                Width::Free => true,
            };
            fits && source.contains(from) && result.contains(to)
        });
        let (from, to) = c.any(allowed).expect("a conversion allows some types");
        let mut x = if from.is_int() { self.integer(c, from, c.below(2)) } else { self.data(c, from) };
        if op.has(Effects::TRAPS) && !self.dares(c) {
            x = self.within_range(x, to, op == FToS);
        }
        let converted = self.emit(Node::unary(op, to, x));
        if matches!(op, FPromote | FDemote) { self.canonical(converted) } else { converted }
    }

    /// The float `x` if it converts to a `to`, and otherwise one that does.
    fn within_range(&mut self, x: Value, to: Type, signed: bool) -> Value {
        let limit = 2f64.powi(to.bits() as i32 - i32::from(signed));
        let mut bounded = x;
        for (cond, bound) in [(FloatCond::Lt, limit), (FloatCond::Gt, if signed { -limit } else { -1.0 })] {
            let (bound, other) = (self.float_constant(x, bound), self.float_constant(x, 1.5));
            let inside = self.emit(Node::fcmp(cond, x, bound));
            bounded = self.select(inside, bounded, other);
        }
        bounded
    }

    /// `x` with any NaN replaced by one fixed NaN.
    fn canonical(&mut self, x: Value) -> Value {
        let (unordered, nan) =
            (self.emit(Node::fcmp(FloatCond::Unordered, x, x)), self.float_constant(x, f64::NAN));
        self.select(unordered, nan, x)
    }

    fn float_constant(&mut self, like: Value, value: f64) -> Value {
        let ty = self.func.ty(like);
        self.constant(ty, if ty == Type::F32 { (value as f32).to_bits().into() } else { value.to_bits() })
    }

    /// An earlier computation over again, for value numbering to find; or fresh data.
    pub fn repetition(&mut self, c: &Choices) -> Value {
        let pure =
            |&value: &Value| (self.func[value].effects() - Effects::COMMUTES - Effects::TRAPS).is_empty();
        let earlier = self.scope.data.iter().copied().filter(pure).map(|value| self.func[value]);
        match c.recent(earlier.filter(|node| node.op != Phi)) {
            Some(node) => self.emit(node),
            None => self.data(c, any_type(c)),
        }
    }
}
