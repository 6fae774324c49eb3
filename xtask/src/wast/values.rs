//! A script's arguments and expected results.

use anyhow::{Result, bail, ensure};
use davit_wasm::Val;
use davit_wasm::jit::Type;
use wast::core::{AbstractHeapType, HeapType, NanPattern, V128Pattern, WastArgCore, WastRetCore};
use wast::token::{F32, F64};
use wast::{WastArg, WastRet};

/// The value that `arg` stands for.
pub fn argument(arg: &WastArg) -> Result<Val> {
    Ok(match arg {
        WastArg::Core(WastArgCore::I32(value)) => Val::I32(*value),
        WastArg::Core(WastArgCore::I64(value)) => Val::I64(*value),
        WastArg::Core(WastArgCore::F32(value)) => Val::F32(f32::from_bits(value.bits)),
        WastArg::Core(WastArgCore::F64(value)) => Val::F64(f64::from_bits(value.bits)),
        WastArg::Core(WastArgCore::V128(value)) => Val::V128(u128::from_le_bytes(value.to_le_bytes())),
        WastArg::Core(WastArgCore::RefExtern(number)) => Val::ExternRef(Some(*number)),
        WastArg::Core(WastArgCore::RefNull(ty)) if let Some(null) = null(ty) => null,
        _ => bail!("the engine has no value {arg:?}"),
    })
}

/// Fails unless `actual` are the `expected` results.
pub fn check(actual: &[Val], expected: &[WastRet]) -> Result<()> {
    let is_met =
        |(&actual, expected): (&Val, &WastRet)| matches!(expected, WastRet::Core(core) if fits(actual, core));
    let show = |value: &Val| format!("{} {value} ({:#x})", value.ty(), value.all_bits());
    ensure!(
        actual.len() == expected.len() && actual.iter().zip(expected).all(is_met),
        "expected {expected:?}, but got [{}]",
        actual.iter().map(show).collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

fn fits(actual: Val, expected: &WastRetCore) -> bool {
    match (actual, expected) {
        (_, WastRetCore::Either(choices)) => choices.iter().any(|choice| fits(actual, choice)),
        (Val::I32(value), WastRetCore::I32(wanted)) => value == *wanted,
        (Val::I64(value), WastRetCore::I64(wanted)) => value == *wanted,
        (Val::F32(_), WastRetCore::F32(pattern)) => f32_fits(actual.bits(), pattern),
        (Val::F64(_), WastRetCore::F64(pattern)) => f64_fits(actual.bits(), pattern),
        (Val::V128(bits), WastRetCore::V128(pattern)) => vector_fits(bits, pattern),
        (Val::FuncRef(None) | Val::ExternRef(None), WastRetCore::RefNull(ty)) => {
            ty.as_ref().is_none_or(|ty| null(ty) == Some(actual))
        }
        (Val::ExternRef(Some(number)), WastRetCore::RefExtern(wanted)) => {
            wanted.is_none_or(|wanted| wanted == number)
        }
        (Val::FuncRef(Some(_)), WastRetCore::RefFunc(None)) => true,
        _ => false,
    }
}

fn vector_fits(bits: u128, pattern: &V128Pattern) -> bool {
    fn all<T>(bits: u128, lane: Type, wanted: &[T], fits: impl Fn(u64, &T) -> bool) -> bool {
        (0..).zip(wanted).all(|(index, wanted)| fits(lane.lane_of(bits, index), wanted))
    }
    match pattern {
        V128Pattern::I8x16(lanes) => all(bits, Type::I8, lanes, |lane, &wanted| lane as i8 == wanted),
        V128Pattern::I16x8(lanes) => all(bits, Type::I16, lanes, |lane, &wanted| lane as i16 == wanted),
        V128Pattern::I32x4(lanes) => all(bits, Type::I32, lanes, |lane, &wanted| lane as i32 == wanted),
        V128Pattern::I64x2(lanes) => all(bits, Type::I64, lanes, |lane, &wanted| lane as i64 == wanted),
        V128Pattern::F32x4(lanes) => all(bits, Type::F32, lanes, f32_fits),
        V128Pattern::F64x2(lanes) => all(bits, Type::F64, lanes, f64_fits),
    }
}

fn f32_fits(bits: u64, pattern: &NanPattern<F32>) -> bool {
    float_fits(bits, pattern, |wanted| wanted.bits.into(), (1 << 31, 0x7fc << 20))
}

fn f64_fits(bits: u64, pattern: &NanPattern<F64>) -> bool {
    float_fits(bits, pattern, |wanted| wanted.bits, (1 << 63, 0x7ff8 << 48))
}

/// A canonical NaN has just the bits of `quiet_nan` and perhaps the `sign`; an arithmetic one may have more.
fn float_fits<T>(
    bits: u64,
    pattern: &NanPattern<T>,
    bits_of: fn(&T) -> u64,
    (sign, quiet_nan): (u64, u64),
) -> bool {
    match pattern {
        NanPattern::CanonicalNan => bits & !sign == quiet_nan,
        NanPattern::ArithmeticNan => bits & quiet_nan == quiet_nan,
        NanPattern::Value(wanted) => bits == bits_of(wanted),
    }
}

fn null(ty: &HeapType) -> Option<Val> {
    match ty {
        HeapType::Abstract { ty: AbstractHeapType::Func, shared: false } => Some(Val::FuncRef(None)),
        HeapType::Abstract { ty: AbstractHeapType::Extern, shared: false } => Some(Val::ExternRef(None)),
        _ => None,
    }
}
