//! The IR scalars in which a C value travels, and the code that takes it apart and puts it together.

use super::classes::Class;
use super::types::{CType, Kind};
use davit_ir_core::{Access, Type, Value};
use davit_ir_ssa::Builder;

/// What one register or stack slot holds of a C value.
#[derive(Clone, Copy, Debug)]
pub(super) enum Piece {
    /// All of a scalar of the type `own`, which is widened if it is `passed` as another.
    Scalar { own: Type, signed: bool, passed: Type },
    /// These bytes of an aggregate, as the low part of a `ty`.
    Bytes { ty: Type, offset: u32, bytes: u32 },
}

impl Piece {
    /// The pieces of a `ty` in registers, unless it is of the class `MEMORY`. C `promotes` an argument that
    /// matches `...`.
    pub fn in_registers(ty: &CType, promotes: bool) -> Option<Vec<Self>> {
        if let Kind::Scalar { ty: own, signed } = ty.kind {
            let passed = match own {
                Type::I8 | Type::I16 => Type::I32,
                Type::F32 if promotes => Type::F64,
                _ => own,
            };
            return Some(vec![Self::Scalar { own, signed, passed }]);
        }
        let classes = ty.classes.of_argument(ty.size())?;
        let pieces = classes.into_iter().zip([0, 8]).filter_map(|(class, offset)| {
            let rest = ty.size().saturating_sub(offset);
            let ty = match class {
                Class::Integer => Type::I64,
                Class::Sse if classes[1] == Class::SseUp => Type::V128,
                Class::Sse if rest < 8 => Type::F32,
                Class::Sse => Type::F64,
                Class::Padding | Class::SseUp | Class::Memory => return None,
            };
            Some(Self::Bytes { ty, offset, bytes: rest.min(ty.bytes()) })
        });
        Some(pieces.collect())
    }

    /// The pieces of an aggregate of `size` bytes on the stack.
    pub fn words(size: u32) -> impl Iterator<Item = Self> {
        (0..size).step_by(8).map(move |offset| Self::Bytes {
            ty: Type::I64,
            offset,
            bytes: (size - offset).min(8),
        })
    }

    /// The type in the IR signature.
    pub fn ty(self) -> Type {
        match self {
            Self::Scalar { passed: ty, .. } | Self::Bytes { ty, .. } => ty,
        }
    }

    /// Takes this piece from `whole`: a scalar, or the address of an aggregate.
    pub fn take(self, b: &mut Builder, whole: Value) -> Value {
        match self {
            Self::Scalar { own, passed, .. } if own == passed => whole,
            Self::Scalar { own: Type::F32, passed, .. } => b.fpromote(passed, whole),
            Self::Scalar { signed: true, passed, .. } => b.sext(passed, whole),
            Self::Scalar { passed, .. } => b.zext(passed, whole),
            Self::Bytes { ty, offset, bytes } if bytes == ty.bytes() => b.load(ty, whole, offset as i32),
            Self::Bytes { ty, offset, bytes } => chunks(bytes).fold(b.null(ty), |word, (access, at)| {
                let chunk = b.load_with(ty, access, whole, (offset + at) as i32);
                let bits = b.constant(Type::I32, (8 * at).into());
                let shifted = b.shl(chunk, bits);
                b.or(word, shifted)
            }),
        }
    }

    /// Undoes [`Piece::take`], and gives the whole. An aggregate is put together at `home`.
    pub fn put(self, b: &mut Builder, piece: Value, home: Option<Value>) -> Value {
        let (ty, offset, bytes) = match self {
            Self::Scalar { own, passed, .. } if own == passed => return piece,
            Self::Scalar { own: Type::F32, .. } => return b.fdemote(Type::F32, piece),
            Self::Scalar { own, .. } => return b.trunc(own, piece),
            Self::Bytes { ty, offset, bytes } => (ty, offset, bytes),
        };
        let home = home.expect("an aggregate has been given a home");
        if bytes == ty.bytes() {
            b.store(home, offset as i32, piece);
        } else {
            for (access, at) in chunks(bytes) {
                let bits = b.constant(Type::I32, (8 * at).into());
                let chunk = b.ushr(piece, bits);
                b.store_with(access, home, (offset + at) as i32, chunk);
            }
        }
        home
    }
}

/// The accesses that cover exactly `bytes`, fewer than 8, each with its offset.
fn chunks(bytes: u32) -> impl Iterator<Item = (Access, u32)> {
    let present = [Type::I32, Type::I16, Type::I8].into_iter().filter(move |ty| bytes & ty.bytes() != 0);
    present.map(move |ty| (Access::of(ty), bytes & !(2 * ty.bytes() - 1)))
}
