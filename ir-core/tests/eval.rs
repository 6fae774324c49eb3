//! `eval` against Rust's own operations, on all bytes and on the edges of wider types.

use davit_ir_core::Opcode::*;
use davit_ir_core::*;

const V: Value = Value::MISSING;

fn run(op: Opcode, from: Type, to: Type, a: u64, b: u64) -> Result<[u64; 2], TrapCode> {
    eval(&Node::binary(op, to, V, V), from, [a, b, 0])
}

fn integers(ty: Type) -> Vec<u64> {
    if ty == Type::I8 {
        return (0..256).collect();
    }
    let mut random = fastrand::Rng::with_seed(1);
    let edges = (0..ty.bits()).flat_map(|bit| [1 << bit, (1 << bit) - 1, (1 << bit) + 1u64]);
    let all = edges.flat_map(|n| [n, n.wrapping_neg()]).chain((0..40).map(|_| random.u64(..)));
    // These round wrongly if they become a double on their way to a single.
    all.chain([(1 << 60) + (1 << 36) + 1, (1 << 63) + (1 << 39) + 1]).map(|n| n & ty.mask()).collect()
}

fn floats() -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(2);
    let powers = [0, 7, 8, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64].map(|n| 2f64.powi(n));
    let near = |x: f64| [x, x - 1.0, x + 1.0, x - 0.5, x + 0.5, x.next_down(), (x as f32).next_down().into()];
    let special = [0.1, 2.5, 1e-40, 5e-324, f32::MAX.into(), f64::MAX, f64::INFINITY, f64::NAN];
    let all = powers.into_iter().flat_map(near).chain(special).chain((0..40).map(|_| random.f64() * 1e3));
    all.flat_map(|x| [x, -x]).collect()
}

macro_rules! integer_tests {
    ($($name:ident: $ty:ident $u:ident $s:ident;)*) => {$(
        #[test]
        fn $name() {
            let (ty, values) = (Type::$ty, integers(Type::$ty));
            for (&a, &b) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                let (x, y, sx, sy) = (a as $u, b as $u, a as $s, b as $s);
                let bit = (1 as $u).wrapping_shl(y as u32);
                let plain = |value: $u| Ok((value, false));
                let signed = |(value, flag): ($s, bool)| Ok((value as $u, flag));
                let divided = |result: Option<$u>| match result {
                    Some(value) => Ok((value, false)),
                    None if y == 0 => Err(TrapCode::DIVISION_BY_ZERO),
                    None => Err(TrapCode::INTEGER_OVERFLOW),
                };
                for (op, expected) in [
                    (Add, plain(x.wrapping_add(y))),
                    (Sub, plain(x.wrapping_sub(y))),
                    (Mul, plain(x.wrapping_mul(y))),
                    (UMulHigh, plain(x.carrying_mul(y, 0).1)),
                    (SMulHigh, plain((sx as i128 * sy as i128).div_euclid(1 << $u::BITS) as $u)),
                    (SDiv, divided(sx.checked_div(sy).map($s::cast_unsigned))),
                    (UDiv, divided(x.checked_div(y))),
                    (SRem, divided((y != 0).then(|| sx.wrapping_rem(sy) as $u))),
                    (URem, divided(x.checked_rem(y))),
                    (And, plain(x & y)),
                    (Or, plain(x | y)),
                    (Xor, plain(x ^ y)),
                    (Shl, plain(x.wrapping_shl(y as u32))),
                    (UShr, plain(x.wrapping_shr(y as u32))),
                    (SShr, plain(sx.wrapping_shr(y as u32) as $u)),
                    (Rotl, plain(x.rotate_left(y as u32))),
                    (Rotr, plain(x.rotate_right(y as u32))),
                    (Neg, plain(x.wrapping_neg())),
                    (Not, plain(!x)),
                    (Clz, plain(x.leading_zeros() as $u)),
                    (Ctz, plain(x.trailing_zeros() as $u)),
                    (Popcnt, plain(x.count_ones() as $u)),
                    (Bswap, plain(x.swap_bytes())),
                    (BitTestSet, Ok((x | bit, x & bit != 0))),
                    (SAddOver, signed(sx.overflowing_add(sy))),
                    (SSubOver, signed(sx.overflowing_sub(sy))),
                    (SMulOver, signed(sx.overflowing_mul(sy))),
                    (UAddOver, Ok(x.overflowing_add(y))),
                    (USubOver, Ok(x.overflowing_sub(y))),
                    (UMulOver, Ok(x.overflowing_mul(y))),
                ] {
                    let expected = expected.map(|(value, flag)| [value as u64, flag.into()]);
                    assert_eq!(run(op, ty, ty, a, b), expected, "{op:?} {a:#x}, {b:#x}");
                }
                let holds = [x == y, x != y, sx < sy, sx <= sy, sx > sy, sx >= sy, x < y, x <= y, x > y, x >= y];
                for (&cond, holds) in IntCond::ALL.iter().zip(holds) {
                    let test = |cond, a, b| eval(&Node::icmp(cond, V, V), ty, [a, b, 0]) == Ok([1, 0]);
                    let all = [test(cond, a, b), test(cond.swapped(), b, a), !test(cond.negated(), a, b)];
                    assert_eq!(all, [holds; 3], "{cond:?} {a:#x}, {b:#x}");
                }
            }

            for a in values {
                let (x, sx) = (a as $u, a as $s);
                for (op, to, expected) in [
                    (ZExt, Type::I64, x as u64),
                    (SExt, Type::I64, sx as u64),
                    (Trunc, Type::I8, (x as u8).into()),
                    (SToF, Type::F32, (sx as f32).to_bits().into()),
                    (UToF, Type::F32, (x as f32).to_bits().into()),
                    (SToF, Type::F64, (sx as f64).to_bits()),
                    (UToF, Type::F64, (x as f64).to_bits()),
                ] {
                    assert_eq!(run(op, ty, to, a, 0), Ok([expected, 0]), "{op:?} {a:#x} to {to}");
                }
            }

            let single = |x: f64| (Type::F32, (x as f32).to_bits().into(), f64::from(x as f32));
            for (from, bits, x) in floats().into_iter().flat_map(|x| [(Type::F64, x.to_bits(), x), single(x)]) {
                let half = 2f64.powi($u::BITS as i32 - 1);
                for (exact, clamping, value, range) in
                    [(FToS, FToSSat, x as $s as $u, -half..half), (FToU, FToUSat, x as $u, 0.0..2.0 * half)]
                {
                    let clamped = Ok([value as u64, 0]);
                    let code = if x.is_nan() { TrapCode::BAD_CONVERSION } else { TrapCode::INTEGER_OVERFLOW };
                    let expected = if range.contains(&x.trunc()) { clamped } else { Err(code) };
                    assert_eq!(run(exact, from, ty, bits, 0), expected, "{exact:?} {x}");
                    assert_eq!(run(clamping, from, ty, bits, 0), clamped, "{clamping:?} {x}");
                }
            }
        }
    )*};
}

integer_tests! {
    integers_of_8_bits: I8 u8 i8;
    integers_of_16_bits: I16 u16 i16;
    integers_of_32_bits: I32 u32 i32;
    integers_of_64_bits: I64 u64 i64;
}

macro_rules! float_tests {
    ($($name:ident: $ty:ident $f:ident;)*) => {$(
        #[test]
        fn $name() {
            let (ty, values) = (Type::$ty, floats());
            let bits = |x: $f| x.to_bits() as u64;
            for (x, y) in values.iter().flat_map(|&x| values.iter().map(move |&y| (x as $f, y as $f))) {
                let (a, b, unordered) = (bits(x), bits(y), x.is_nan() || y.is_nan());
                let x_is_less = x < y || x == y && x.is_sign_negative();
                let [min, max] = if unordered { [$f::NAN; 2] } else if x_is_less { [x, y] } else { [y, x] };
                for (op, expected) in [
                    (FAdd, x + y),
                    (FSub, x - y),
                    (FMul, x * y),
                    (FDiv, x / y),
                    (FMin, min),
                    (FMax, max),
                    (FSqrt, x.sqrt()),
                    (FCeil, x.ceil()),
                    (FFloor, x.floor()),
                    (FTrunc, x.trunc()),
                    (FNearest, x.round_ties_even()),
                ] {
                    let [found, _] = run(op, ty, ty, a, b).unwrap();
                    let both_nan = expected.is_nan() && $f::from_bits(found as _).is_nan();
                    assert!(both_nan || found == bits(expected), "{op:?} {x}, {y}");
                }
                for (op, expected) in [(FNeg, -x), (FAbs, x.abs()), (FCopysign, x.copysign(y))] {
                    assert_eq!(run(op, ty, ty, a, b), Ok([bits(expected), 0]), "{op:?} {x}, {y}");
                }
                let order = [x < y, x <= y, x > y, x >= y];
                let holds = [&[x == y, x != y][..], &order, &order.map(|holds| !holds), &[!unordered, unordered]];
                for (&cond, holds) in FloatCond::ALL.iter().zip(holds.concat()) {
                    let test = |cond, a, b| eval(&Node::fcmp(cond, V, V), ty, [a, b, 0]) == Ok([1, 0]);
                    let all = [test(cond, a, b), test(cond.swapped(), b, a), !test(cond.negated(), a, b)];
                    assert_eq!(all, [holds; 3], "{cond:?} {x}, {y}");
                }
            }
        }
    )*};
}

float_tests! {
    singles: F32 f32;
    doubles: F64 f64;
}

#[test]
fn floats_change_size() {
    for x in floats().into_iter().filter(|x| !x.is_nan()) {
        let single = (x as f32).to_bits().into();
        assert_eq!(run(FDemote, Type::F64, Type::F32, x.to_bits(), 0), Ok([single, 0]));
        assert_eq!(run(FPromote, Type::F32, Type::F64, single, 0), Ok([f64::from(x as f32).to_bits(), 0]));
    }
}

#[test]
fn selects_bitcasts_and_addresses() {
    for op in [Select, SelectGuard] {
        let select = |cond| eval(&Node::ternary(op, Type::I8, [V; 3]), Type::I64, [cond, 5, 6]);
        assert_eq!([select(1 << 40), select(0)], [Ok([5, 0]), Ok([6, 0])]);
    }
    assert_eq!(run(Bitcast, Type::F32, Type::I32, 0x7f80_0001, 0), Ok([0x7f80_0001, 0]));
    assert_eq!(run(PtrAdd, Type::Ptr, Type::Ptr, 16, -20i64 as u64), Ok([-4i64 as u64, 0]));
}
