//! How operations divide a `v128` into lanes, and the value of each of them.

use crate::{EntityRef, FloatCond, Function, IntCond, Node, Opcode, Shape, Type, Value, eval};

/// The operands and the result of a vector operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VectorForm {
    /// `(v128) -> v128`.
    One,
    /// `(v128, v128) -> v128`.
    Two,
    /// `(v128, v128, v128) -> v128`.
    Three,
    /// `(v128, v128) -> v128`, with a condition.
    Compare,
    /// `(v128, any integer) -> v128`. The count is taken modulo the width of a lane.
    ByCount,
    /// `(lane) -> v128`.
    Splat,
    /// `(v128) -> lane`, with an index.
    Extract,
    /// `(v128, lane) -> v128`, with an index.
    Insert,
    /// `(v128) -> i32`.
    Reduce,
    /// `(i64, i64) -> v128`.
    Halves,
}

impl VectorForm {
    /// The number of operands.
    pub const fn arity(self) -> u8 {
        match self {
            Self::One | Self::Splat | Self::Extract | Self::Reduce => 1,
            Self::Three => 3,
            _ => 2,
        }
    }

    /// The type of operand `index` for lanes of type `lane`. A count may be any other integer too.
    pub const fn operand(self, index: usize, lane: Type) -> Type {
        match (self, index) {
            (Self::Splat, _) | (Self::Insert, 1) => lane,
            (Self::ByCount, 1) => Type::I32,
            (Self::Halves, _) => Type::I64,
            _ => Type::V128,
        }
    }

    /// The type of the result for lanes of type `lane`.
    pub const fn result(self, lane: Type) -> Type {
        match self {
            Self::Extract => lane,
            Self::Reduce => Type::I32,
            _ => Type::V128,
        }
    }
}

/// The types of lane that a vector operation takes. One that only sees bits takes [`Type::Void`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lanes(u8);

impl Lanes {
    pub(crate) const fn of(types: &[Type]) -> Self {
        match types {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first as u8 | Self::of(rest).0),
        }
    }

    /// The types, narrow integers first.
    pub fn iter(self) -> impl Iterator<Item = Type> + Clone {
        LANES.into_iter().filter(move |&lane| self.0 >> lane as u8 & 1 != 0)
    }

    /// Whether `lane` is one of them.
    pub fn contains(self, lane: Type) -> bool {
        u32::from(self.0) >> lane as u8 & 1 != 0
    }
}

/// By their numbers.
const LANES: [Type; 7] = [Type::Void, Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64];

impl Type {
    /// How many lanes of this type a `v128` has.
    pub const fn lane_count(self) -> u32 {
        if self.bytes() == 0 { 1 } else { 16 / self.bytes() }
    }

    /// Lane number `index` of `vector`, extended with zeros. Lane 0 is lowest, and first in memory.
    pub const fn lane_of(self, vector: u128, index: u32) -> u64 {
        (vector >> (index * self.bits())) as u64 & self.mask()
    }

    /// The vector whose lanes of this type have the low bits of what `lane` gives for their indices.
    pub fn vector_of(self, mut lane: impl FnMut(u32) -> u64) -> u128 {
        let place = |index| u128::from(lane(index) & self.mask()) << (index * self.bits());
        (0..self.lane_count()).map(place).fold(0, |vector, bits| vector | bits)
    }

    /// The integer type of so many bytes, up to 8.
    pub const fn int_of(bytes: u32) -> Self {
        LANES[1 + bytes.trailing_zeros() as usize % 4]
    }
}

impl Node {
    /// A vector operation on lanes of type `lane`. `detail` is its index or the number of its condition, or 0.
    /// Operands beyond the first three are left out.
    pub fn vector(op: Opcode, lane: Type, detail: u8, operands: &[Value]) -> Self {
        let ty = if let Shape::Vector(form, _) = op.shape() { form.result(lane) } else { Type::Void };
        let args = std::array::from_fn(|index| operands.get(index).copied().unwrap_or(Value::new(0)));
        Self { op, ty, aux: u16::from_le_bytes([lane as u8, detail]), args }
    }

    /// The type of the lanes of a vector operation's operands.
    #[inline]
    pub fn lane(&self) -> Type {
        LANES.get(usize::from(self.aux as u8)).copied().unwrap_or(Type::V128)
    }

    /// The index of a `vextract` or `vinsert`, or the number of the condition of a `vicmp` or `vfcmp`.
    #[inline]
    pub fn detail(&self) -> u8 {
        (self.aux >> 8) as u8
    }
}

impl Function {
    /// The bits of `value`, if it is a constant of any type, or a `vpair` of two.
    #[inline]
    pub fn wide_constant(&self, value: Value) -> Option<u128> {
        match self[value] {
            Node { op: Opcode::VPair, args: [low, high, _], .. } => {
                Some(u128::from(self.constant(low)?) | u128::from(self.constant(high)?) << 64)
            }
            node => node.as_const().map(u128::from),
        }
    }
}

/// Computes the result of the well-typed vector operation `node` from the bits of its operands.
///
/// Scalars are extended with zeros.
pub fn eval_vector(node: &Node, [a, b, c]: [u128; 3]) -> u128 {
    use {Opcode::*, Type::*};
    let (lane, detail) = (node.lane(), usize::from(node.detail()));
    let (x, y) = (|i| lane.lane_of(a, i), |i| lane.lane_of(b, i));
    let is_signed = matches!(
        node.op,
        VSAddSat | VSSubSat | VSMin | VSMax | VSPairAdd | VSExtLow | VSExtHigh | VSNarrow | VUNarrow
    ) || matches!(node.op, VAbs | VQ15Mul | VDot);
    let number = |bits: u64| if is_signed { i128::from(lane.signed(bits)) } else { bits.into() };
    let exact = |op: fn(i128, i128) -> i128, i| op(number(x(i)), number(y(i)));
    let clamp = |n: i128, to: Type, signed: bool| {
        let least = if signed { -i128::from(to.sign_bit()) } else { 0 };
        n.clamp(least, least + i128::from(to.mask())) as u64
    };
    let scalar = |node: Node, from: Type, a, b| eval(&node, from, [a, b, 0]).expect("no lane traps")[0];
    let like = |op, ty| Node::unary(op, ty, node.args[0]);
    let each = |int, float| {
        let op = if lane.is_float() { float } else { int };
        lane.vector_of(|i| scalar(like(op, lane), lane, x(i), y(i)))
    };
    let mask = |compare: Node| lane.vector_of(|i| scalar(compare, lane, x(i), y(i)).wrapping_neg());
    let convert = |op, from: Type, to: Type| {
        let convert = |i| scalar(like(op, to), from, from.lane_of(a, i), 0);
        to.vector_of(|i| if i < from.lane_count() { convert(i) } else { 0 })
    };
    let (wider, half) = (Type::int_of(2 * lane.bytes()), lane.lane_count() / 2);
    let [first, second, _] = node.args;
    match node.op {
        VPair => a | b << 64,
        VSplat => lane.vector_of(|_| a as u64),
        VExtract => x(detail as u32).into(),
        VInsert => lane.vector_of(|i| if i as usize == detail { b as u64 } else { x(i) }),
        VShuffle => I8.vector_of(|i| {
            let index = I8.lane_of(c, i) as u32;
            I8.lane_of(if index & 16 == 0 { a } else { b }, index & 15)
        }),
        VSwizzle => I8.vector_of(|i| match I8.lane_of(b, i) {
            index @ 0..16 => I8.lane_of(a, index as u32),
            _ => 0,
        }),
        VAnd => a & b,
        VOr => a | b,
        VXor => a ^ b,
        VNot => !a,
        VSelect => a & b | !a & c,
        VAny => (a != 0).into(),
        VAll => (0..lane.lane_count()).all(|i| x(i) != 0).into(),
        VSigns => (0..lane.lane_count()).map(|i| u128::from(x(i) & lane.sign_bit() != 0) << i).sum(),
        VAbs if lane.is_int() => lane.vector_of(|i| number(x(i)).unsigned_abs() as u64),
        VAbs => each(FAbs, FAbs),
        VAdd => each(Add, FAdd),
        VSub => each(Sub, FSub),
        VMul => each(Mul, FMul),
        VNeg => each(Neg, FNeg),
        VDiv => each(FDiv, FDiv),
        VSqrt => each(FSqrt, FSqrt),
        VCeil => each(FCeil, FCeil),
        VFloor => each(FFloor, FFloor),
        VTrunc => each(FTrunc, FTrunc),
        VNearest => each(FNearest, FNearest),
        VFMin => each(FMin, FMin),
        VFMax => each(FMax, FMax),
        VPopcnt => each(Popcnt, Popcnt),
        VLesser | VGreater => {
            let cond = if node.op == VLesser { FloatCond::Lt } else { FloatCond::Gt };
            let chosen = mask(Node::fcmp(cond, first, second));
            chosen & a | !chosen & b
        }
        VSAddSat | VUAddSat => lane.vector_of(|i| clamp(exact(|a, b| a + b, i), lane, is_signed)),
        VSSubSat | VUSubSat => lane.vector_of(|i| clamp(exact(|a, b| a - b, i), lane, is_signed)),
        VSMin | VUMin => lane.vector_of(|i| exact(i128::min, i) as u64),
        VSMax | VUMax => lane.vector_of(|i| exact(i128::max, i) as u64),
        VAverage => lane.vector_of(|i| exact(|a, b| (a + b + 1) >> 1, i) as u64),
        VQ15Mul => lane.vector_of(|i| clamp(exact(|a, b| (a * b + 0x4000) >> 15, i), lane, true)),
        VDot => wider.vector_of(|i| (exact(|a, b| a * b, 2 * i) + exact(|a, b| a * b, 2 * i + 1)) as u64),
        VSPairAdd | VUPairAdd => wider.vector_of(|i| (number(x(2 * i)) + number(x(2 * i + 1))) as u64),
        VShl | VUShr | VSShr => {
            let op = [Shl, UShr, SShr][usize::from(node.op == VUShr) + 2 * usize::from(node.op == VSShr)];
            lane.vector_of(|i| scalar(like(op, lane), lane, x(i), b as u64))
        }
        VIcmp => mask(Node::icmp(IntCond::ALL[detail], first, second)),
        VFcmp => mask(Node::fcmp(FloatCond::ALL[detail], first, second)),
        VSNarrow | VUNarrow => {
            let to = Type::int_of(lane.bytes() / 2);
            let source = |i: u32| i.checked_sub(lane.lane_count()).map_or_else(|| x(i), y);
            to.vector_of(|i| clamp(number(source(i)), to, node.op == VSNarrow))
        }
        VSExtLow | VZExtLow => wider.vector_of(|i| number(x(i)) as u64),
        VSExtHigh | VZExtHigh => wider.vector_of(|i| number(x(half + i)) as u64),
        VSToF => convert(SToF, I32, lane),
        VUToF => convert(UToF, I32, lane),
        VFToSSat => convert(FToSSat, lane, I32),
        VFToUSat => convert(FToUSat, lane, I32),
        VPromote => convert(FPromote, F32, F64),
        VDemote => convert(FDemote, F64, F32),
        _ => panic!("`{}` is not a vector operation", node.op.name()),
    }
}
