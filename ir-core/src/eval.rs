//! The value of each pure operation, defined once for folding and interpreting.

use crate::{Class, Function, Node, Opcode, Shape, TrapCode, Type, Value};

/// Computes the results of `node` from the bits of its operands, the first of which has type `from`.
///
/// Operands and results are extended with zeros; the second result is 0 where there is none.
///
/// # Panics
/// If `node` is not scalar arithmetic, a comparison, a select, a conversion, tagging or `ptr_add`. For vectors,
/// see [`eval_vector`](crate::eval_vector).
pub fn eval(node: &Node, from: Type, [a, b, c]: [u64; 3]) -> Result<[u64; 2], TrapCode> {
    let (op, ty) = (node.op, node.ty);
    let bits = match op.shape() {
        Shape::Flagged | Shape::Carrying => return Ok(flagged(op, ty, a, b, c & 1)),
        Shape::Widening => {
            let high = if op == Opcode::SMulWide { Opcode::SMulHigh } else { Opcode::UMulHigh };
            return Ok([a.wrapping_mul(b) & ty.mask(), integer(high, ty, a, b)? & ty.mask()]);
        }
        Shape::Ternary if ty == Type::F32 => {
            let [x, y, z] = [a, b, c].map(|bits| f32::from_bits(bits as u32));
            round(ty, x.mul_add(y, z).into())
        }
        Shape::Ternary => round(ty, widen(ty, a).mul_add(widen(ty, b), widen(ty, c))),
        Shape::Unary(Class::Float) | Shape::Binary(Class::Float) => float(op, ty, a, b),
        Shape::Unary(_) | Shape::Binary(_) | Shape::Shift => integer(op, ty, a, b)?,
        Shape::Convert(..) => convert(op, from, ty, a)?,
        Shape::Tagging(_) => tagging(op, a, b, c),
        _ => match op {
            Opcode::Icmp => node.int_cond().holds(from, a, b).into(),
            Opcode::Fcmp => node.float_cond().holds(widen(from, a).partial_cmp(&widen(from, b))).into(),
            Opcode::Select | Opcode::SelectGuard => [c, b][usize::from(a != 0)],
            Opcode::PtrAdd => a.wrapping_add(b),
            _ => panic!("`{}` is not a pure operation", op.name()),
        },
    };
    Ok([bits & ty.mask(), 0])
}

impl Function {
    /// The results of `node`, which [`eval`] must take, if `known` gives the bits of every operand and it does
    /// not trap.
    #[inline]
    pub fn eval_with(&self, node: &Node, mut known: impl FnMut(Value) -> Option<u64>) -> Option<[u64; 2]> {
        let mut bits = [0; 3];
        for (bits, &operand) in bits.iter_mut().zip(node.inline_operands()) {
            *bits = known(operand)?;
        }
        eval(node, self.ty(node.args[0]), bits).ok()
    }
}

fn integer(op: Opcode, ty: Type, a: u64, b: u64) -> Result<u64, TrapCode> {
    use Opcode::*;
    let (x, y, width) = (ty.signed(a), ty.signed(b), ty.bits());
    let count = b as u32 & (width - 1);
    let back = (width - count) & (width - 1);
    Ok(match op {
        SDiv | UDiv | SRem | URem if b == 0 => return Err(TrapCode::DIVISION_BY_ZERO),
        SDiv if a == ty.sign_bit() && y == -1 => return Err(TrapCode::INTEGER_OVERFLOW),
        SDiv => (x / y) as u64,
        UDiv => a / b,
        SRem => x.wrapping_rem(y) as u64,
        URem => a % b,
        Add => a.wrapping_add(b),
        Sub => a.wrapping_sub(b),
        Mul => a.wrapping_mul(b),
        SMulHigh => ((i128::from(x) * i128::from(y)) >> width) as u64,
        UMulHigh => ((u128::from(a) * u128::from(b)) >> width) as u64,
        And => a & b,
        Or => a | b,
        Xor => a ^ b,
        Shl => a << count,
        UShr => a >> count,
        SShr => (x >> count) as u64,
        Rotl => a << count | a >> back,
        Rotr => a >> count | a << back,
        Neg => a.wrapping_neg(),
        Not => !a,
        Clz => (a.leading_zeros() - (64 - width)).into(),
        Ctz => a.trailing_zeros().min(width).into(),
        Popcnt => a.count_ones().into(),
        Bswap => a.swap_bytes() >> (64 - width),
        _ => unreachable!("`{}` is not integer arithmetic", op.name()),
    })
}

fn flagged(op: Opcode, ty: Type, a: u64, b: u64, carry: u64) -> [u64; 2] {
    use Opcode::*;
    if op == BitTestSet {
        let bit = 1 << (b as u32 & (ty.bits() - 1));
        return [a | bit, u64::from(a & bit != 0)];
    }
    let read = |bits: u64| match op {
        SAddOver | SSubOver | SMulOver => i128::from(ty.signed(bits)),
        _ => i128::from(bits),
    };
    let exact = match op {
        SAddOver | UAddOver => read(a) + read(b),
        SSubOver | USubOver => read(a) - read(b),
        AddCarry => read(a) + read(b) + read(carry),
        SubBorrow => read(a) - read(b) - read(carry),
        _ => read(a).wrapping_mul(read(b)),
    };
    let wrapped = exact as u64 & ty.mask();
    [wrapped, u64::from(read(wrapped) != exact)]
}

/// Singles are computed as doubles: those have over twice the precision, so rounding twice is exact.
fn float(op: Opcode, ty: Type, a: u64, b: u64) -> u64 {
    use Opcode::*;
    let (x, y, sign) = (widen(ty, a), widen(ty, b), ty.sign_bit());
    let result = match op {
        FNeg => return a ^ sign,
        FAbs => return a & !sign,
        FCopysign => return a & !sign | b & sign,
        FMin | FMax if x.is_nan() || y.is_nan() => f64::NAN,
        FMin => std::cmp::min_by(x, y, f64::total_cmp),
        FMax => std::cmp::max_by(x, y, f64::total_cmp),
        FAdd => x + y,
        FSub => x - y,
        FMul => x * y,
        FDiv => x / y,
        FSqrt => x.sqrt(),
        FCeil => x.ceil(),
        FFloor => x.floor(),
        FTrunc => x.trunc(),
        FNearest => x.round_ties_even(),
        _ => unreachable!("`{}` is not float arithmetic", op.name()),
    };
    round(ty, result)
}

fn convert(op: Opcode, from: Type, to: Type, a: u64) -> Result<u64, TrapCode> {
    use Opcode::*;
    Ok(match op {
        SExt => from.signed(a) as u64,
        FPromote | FDemote => round(to, widen(from, a)),
        SToF | UToF => {
            let exact = if op == SToF { i128::from(from.signed(a)) } else { i128::from(a) };
            if to == Type::F32 { (exact as f32).to_bits().into() } else { (exact as f64).to_bits() }
        }
        FToS | FToU | FToSSat | FToUSat => {
            let x = widen(from, a);
            let low = if matches!(op, FToS | FToSSat) { -i128::from(to.sign_bit()) } else { 0 };
            let clamped = (x as i128).clamp(low, low + i128::from(to.mask()));
            match op {
                FToS | FToU if x.is_nan() => return Err(TrapCode::BAD_CONVERSION),
                FToS | FToU if clamped != x as i128 => return Err(TrapCode::INTEGER_OVERFLOW),
                _ => clamped as u64,
            }
        }
        _ => a,
    })
}

pub(crate) fn tagging(op: Opcode, a: u64, b: u64, c: u64) -> u64 {
    match op {
        Opcode::Box => a << (b & 63) | c,
        Opcode::Unbox => (a as i64 >> (b & 63)) as u64,
        Opcode::HasTag => (a & b == c).into(),
        Opcode::BoxFloat => a.min(c.wrapping_sub(1)).wrapping_add(b),
        Opcode::UnboxFloat => a.wrapping_sub(b),
        Opcode::IsFloat => (a.wrapping_sub(b) < c).into(),
        _ => a & b,
    }
}

fn widen(ty: Type, bits: u64) -> f64 {
    if ty == Type::F32 { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
}

fn round(ty: Type, x: f64) -> u64 {
    match (ty, x.is_nan()) {
        (Type::F32, true) => 0x7fc0_0000,
        (Type::F32, false) => (x as f32).to_bits().into(),
        (_, true) => 0x7ff8_0000_0000_0000,
        (_, false) => x.to_bits(),
    }
}
