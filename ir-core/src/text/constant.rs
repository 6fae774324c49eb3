//! Constants as text, exact in both directions.

use crate::Type;
use std::fmt;

/// A typed constant, which reads and prints as in the text form but without its type.
///
/// ```
/// use davit_ir_core::{Type, text::Constant};
///
/// assert_eq!(Constant::parse(Type::I8, "255")?.to_string(), "-1");
/// assert_eq!(Constant::parse(Type::F32, "-nan(0x1)")?.bits, 0xff80_0001);
/// # Ok::<(), String>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Constant {
    /// The type.
    pub ty: Type,
    /// The bits, extended with zeros.
    pub bits: u64,
}

/// Integers of this magnitude or more print in hexadecimal.
const LARGE: u64 = 1 << 32;

impl Constant {
    /// Reads `text` as a `ty`. An integer may be signed or unsigned. The error is a sentence.
    pub fn parse(ty: Type, text: &str) -> Result<Self, String> {
        let digits = text.strip_prefix('-');
        Self::from_parts(ty, digits.is_some(), digits.unwrap_or(text))
    }

    pub(super) fn from_parts(ty: Type, negative: bool, text: &str) -> Result<Self, String> {
        let bits = match ty {
            Type::Void => None,
            Type::Ptr | Type::Ref if text == "null" && !negative => Some(0),
            Type::F32 | Type::F64 => float(ty, text).map(|bits| bits | (u64::from(negative) * ty.sign_bit())),
            _ if negative => magnitude(text).filter(|&n| n <= ty.sign_bit()).map(u64::wrapping_neg),
            _ => magnitude(text).filter(|&n| n <= ty.mask()),
        };
        let sign = if negative { "-" } else { "" };
        let bits = bits.ok_or_else(|| format!("`{sign}{text}` is not a constant of type {ty}"))?;
        Ok(Self { ty, bits: bits & ty.mask() })
    }

    /// Whether this is a float that is not a number.
    pub fn is_nan(self) -> bool {
        self.ty.is_float() && self.bits & !self.ty.sign_bit() > infinity(self.ty)
    }
}

/// A decimal or hexadecimal number without a sign.
pub(super) fn magnitude(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    digits.starts_with(|c: char| c.is_digit(radix)).then_some(())?;
    let mut digits = digits.chars().filter(|&c| c != '_');
    digits.try_fold(0u64, |n, c| n.checked_mul(radix.into())?.checked_add(c.to_digit(radix)?.into()))
}

fn infinity(ty: Type) -> u64 {
    if ty == Type::F32 { f32::INFINITY.to_bits().into() } else { f64::INFINITY.to_bits() }
}

/// The payload of a plain `nan`: the highest bit below the exponent.
fn quiet_bit(ty: Type) -> u64 {
    1 << (infinity(ty).trailing_zeros() - 1)
}

fn float(ty: Type, text: &str) -> Option<u64> {
    if let Some(payload) = text.strip_prefix("nan(").and_then(|rest| rest.strip_suffix(')')) {
        return magnitude(payload.trim())
            .filter(|n| (1..2 * quiet_bit(ty)).contains(n))
            .map(|n| n | infinity(ty));
    }
    let bits = match text {
        "inf" => return Some(infinity(ty)),
        "nan" => return Some(infinity(ty) | quiet_bit(ty)),
        _ if !text.starts_with(|c: char| c.is_ascii_digit()) => return None,
        _ if ty == Type::F32 => text.replace('_', "").parse::<f32>().ok()?.to_bits().into(),
        _ => text.replace('_', "").parse::<f64>().ok()?.to_bits(),
    };
    (bits != infinity(ty)).then_some(bits)
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ty, bits } = *self;
        match ty {
            _ if self.is_nan() => {
                f.write_str(if bits & ty.sign_bit() == 0 { "nan" } else { "-nan" })?;
                let payload = bits & (2 * quiet_bit(ty) - 1);
                if payload == quiet_bit(ty) { Ok(()) } else { write!(f, "({payload:#x})") }
            }
            Type::F32 => write!(f, "{:?}", f32::from_bits(bits as u32)),
            Type::F64 => write!(f, "{:?}", f64::from_bits(bits)),
            Type::Ptr | Type::Ref if bits == 0 => f.write_str("null"),
            _ if ty.is_int() && ty.signed(bits).unsigned_abs() < LARGE => write!(f, "{}", ty.signed(bits)),
            _ => write!(f, "{bits:#x}"),
        }
    }
}
