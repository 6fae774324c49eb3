//! Values, and handles to what a store owns.

use std::fmt;

use crate::types::ValType;

/// The number of something in a store, and the number of that store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Handle {
    pub store: u64,
    pub index: usize,
}

macro_rules! handles {
    ($($name:ident $doc:literal;)*) => {$(
        #[doc = $doc]
        ///
        /// It is a handle into the [`Store`](crate::Store) that made it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name(pub(crate) Handle);
    )*};
}

handles! {
    Instance "An instance of a module.";
    Func "A function of an instance or of the host.";
    Table "A table.";
    Memory "A linear memory.";
    Global "A global.";
}

macro_rules! externs {
    ($($name:ident $getter:ident $what:literal;)*) => {
        /// Something that can be imported and exported.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Extern { $(#[doc = concat!("A ", $what, ".")] $name($name)),* }

        impl Extern {$(
            #[doc = concat!("The ", $what, ", if this is one.")]
            pub fn $getter(self) -> Option<$name> {
                if let Self::$name(handle) = self { Some(handle) } else { None }
            }
        )*}

        $(impl From<$name> for Extern {
            fn from(handle: $name) -> Self {
                Self::$name(handle)
            }
        })*
    };
}

externs! {
    Func func "function";
    Table table "table";
    Memory memory "memory";
    Global global "global";
}

/// A value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Val {
    /// A 32-bit integer.
    I32(i32),
    /// A 64-bit integer.
    I64(i64),
    /// An IEEE 754 single. A NaN keeps its bits on the way in and out.
    F32(f32),
    /// An IEEE 754 double. A NaN keeps its bits on the way in and out.
    F64(f64),
    /// A vector, with lane 0 in its lowest bits.
    V128(u128),
    /// A function, or null.
    FuncRef(Option<Func>),
    /// A number that means something to the host and that Wasm cannot inspect, or null.
    ExternRef(Option<u32>),
}

impl Val {
    /// The value's type.
    pub fn ty(self) -> ValType {
        match self {
            Self::I32(_) => ValType::I32,
            Self::I64(_) => ValType::I64,
            Self::F32(_) => ValType::F32,
            Self::F64(_) => ValType::F64,
            Self::V128(_) => ValType::V128,
            Self::FuncRef(_) => ValType::FuncRef,
            Self::ExternRef(_) => ValType::ExternRef,
        }
    }

    /// The value as compiled code has it, extended with zeros. Null is 0.
    pub fn all_bits(self) -> u128 {
        if let Self::V128(bits) = self { bits } else { self.bits().into() }
    }

    /// The low half of [`Val::all_bits`], which is all of any value but a vector.
    pub fn bits(self) -> u64 {
        match self {
            Self::V128(bits) => bits as u64,
            Self::I32(value) => (value as u32).into(),
            Self::I64(value) => value as u64,
            Self::F32(value) => value.to_bits().into(),
            Self::F64(value) => value.to_bits(),
            Self::FuncRef(func) => func.map_or(0, |func| func.0.index as u64 + 1),
            Self::ExternRef(number) => number.map_or(0, |number| u64::from(number) + 1),
        }
    }

    /// The value of type `ty` that code in the store numbered `store` has as the low part of `bits`.
    pub(crate) fn from_bits(ty: ValType, bits: u128, store: u64) -> Self {
        let referent = (bits as u64).checked_sub(1);
        match ty {
            ValType::I32 => Self::I32(bits as i32),
            ValType::I64 => Self::I64(bits as i64),
            ValType::F32 => Self::F32(f32::from_bits(bits as u32)),
            ValType::F64 => Self::F64(f64::from_bits(bits as u64)),
            ValType::V128 => Self::V128(bits),
            ValType::FuncRef => {
                Self::FuncRef(referent.map(|index| Func(Handle { store, index: index as usize })))
            }
            ValType::ExternRef => Self::ExternRef(referent.map(|number| number as u32)),
        }
    }
}

impl fmt::Display for Val {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::I32(value) => write!(f, "{value}"),
            Self::I64(value) => write!(f, "{value}"),
            Self::F32(value) => write!(f, "{value:?}"),
            Self::F64(value) => write!(f, "{value:?}"),
            Self::V128(bits) => write!(f, "{bits:#034x}"),
            Self::FuncRef(None) | Self::ExternRef(None) => f.write_str("null"),
            Self::FuncRef(Some(_)) => f.write_str("funcref"),
            Self::ExternRef(Some(number)) => write!(f, "externref {number}"),
        }
    }
}
