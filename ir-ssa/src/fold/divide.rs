//! Division by a constant as a multiplication by its reciprocal (Granlund and Montgomery).
//!
//! Types of up to 32 bits multiply in 64, which needs neither a wide product nor a correction step.

use super::{Context, apply, with};
use davit_ir_core::{Opcode::*, *};

/// Folds `x op d`, unless it can trap.
pub(super) fn by_constant(cx: &mut impl Context, op: Opcode, x: Value, d: u64) -> Option<Value> {
    let ty = cx.func().ty(x);
    let signed = matches!(op, SDiv | SRem);
    let size = if signed { ty.signed(d).unsigned_abs() } else { d };
    let quotient = match op {
        _ if d == 0 => return None,
        SDiv if d == ty.mask() => return None,
        SRem | URem if size == 1 => return Some(cx.constant(ty, 0)),
        _ if size == 1 => return Some(x),
        URem if d.is_power_of_two() => return Some(with(cx, And, x, d - 1)),
        UDiv if d.is_power_of_two() => return Some(with(cx, UShr, x, d.trailing_zeros().into())),
        SDiv | SRem => signed_quotient(cx, x, size),
        _ => unsigned_quotient(cx, x, d),
    };
    Some(match op {
        SRem | URem => {
            let multiple = with(cx, Mul, quotient, size);
            apply(cx, Sub, x, multiple)
        }
        _ if size != d || signed && d == ty.sign_bit() => cx.compute(Node::unary(Neg, ty, quotient)),
        _ => quotient,
    })
}

/// The least `shift` from `least` on, with its multiplier, for which `n * multiplier >> shift` is
/// `n / d` for every `n` of up to `bits` bits; if there is one whose multiplier fits `width` bits.
fn reciprocal(d: u64, bits: u32, least: u32, width: u32) -> Option<(u64, u64)> {
    let d = u128::from(d);
    let exact = |shift: u32| {
        let multiplier = (1u128 << shift).div_ceil(d);
        (multiplier >> width == 0 && multiplier * d - (1 << shift) <= 1 << (shift - bits))
            .then_some((multiplier as u64, shift.into()))
    };
    (least..=width + d.ilog2()).find_map(exact)
}

fn unsigned_quotient(cx: &mut impl Context, x: Value, d: u64) -> Value {
    let ty = cx.func().ty(x);
    if ty != Type::I64 {
        let wide = cx.compute(Node::unary(ZExt, Type::I64, x));
        let quotient = match reciprocal(d, ty.bits(), ty.bits(), 32) {
            Some((multiplier, shift)) => {
                let product = with(cx, Mul, wide, multiplier);
                with(cx, UShr, product, shift)
            }
            None => with(cx, UMulHigh, wide, u64::MAX / d + 1),
        };
        return cx.compute(Node::unary(Trunc, ty, quotient));
    }
    if let Some((multiplier, shift)) = reciprocal(d, 64, 64, 64) {
        let high = with(cx, UMulHigh, x, multiplier);
        return with(cx, UShr, high, shift - 64);
    }
    // The multiplier has 65 bits: multiply by the low 64, and add x back in without overflowing.
    let log = d.ilog2() + 1;
    let multiplier = ((((1u128 << log) - u128::from(d)) << 64) / u128::from(d)) as u64 + 1;
    let high = with(cx, UMulHigh, x, multiplier);
    let rest = apply(cx, Sub, x, high);
    let half = with(cx, UShr, rest, 1);
    let sum = apply(cx, Add, half, high);
    with(cx, UShr, sum, u64::from(log - 1))
}

/// `x / d` for a positive `d` above 1.
fn signed_quotient(cx: &mut impl Context, x: Value, d: u64) -> Value {
    let ty = cx.func().ty(x);
    let top = u64::from(ty.bits() - 1);
    if d.is_power_of_two() {
        // A shift rounds down, so a negative x first gains d - 1.
        let log = u64::from(d.trailing_zeros());
        let sign = if log == 1 { x } else { with(cx, SShr, x, top) };
        let bias = with(cx, UShr, sign, top + 1 - log);
        let biased = apply(cx, Add, x, bias);
        return with(cx, SShr, biased, log);
    }
    let width = ty.bits().max(32);
    let (multiplier, shift) =
        reciprocal(d, ty.bits() - 1, width, width).expect("a signed reciprocal fits its width");
    let floor = if ty == Type::I64 {
        let high = with(cx, SMulHigh, x, multiplier);
        let high = if (multiplier as i64) < 0 { apply(cx, Add, high, x) } else { high };
        with(cx, SShr, high, shift - 64)
    } else {
        let wide = cx.compute(Node::unary(SExt, Type::I64, x));
        let product = with(cx, Mul, wide, multiplier);
        let shifted = with(cx, SShr, product, shift);
        cx.compute(Node::unary(Trunc, ty, shifted))
    };
    let negative = with(cx, UShr, x, top);
    apply(cx, Add, floor, negative)
}
