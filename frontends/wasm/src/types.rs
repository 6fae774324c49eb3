//! The types of Wasm's values, functions, tables, memories and globals.

use std::fmt;

use davit_jit_runtime::Type;

use crate::error::Error;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ValType {
    /// A 32-bit integer.
    I32,
    /// A 64-bit integer.
    I64,
    /// An IEEE 754 single.
    F32,
    /// An IEEE 754 double.
    F64,
    /// A vector of 128 bits.
    V128,
    /// A function, or null.
    FuncRef,
    /// Something of the host's, or null.
    ExternRef,
}

impl ValType {
    /// The type that the validator has admitted as `ty`.
    #[inline]
    pub(crate) fn decoded(ty: wasmparser::ValType) -> Self {
        match ty {
            wasmparser::ValType::I32 => Self::I32,
            wasmparser::ValType::I64 => Self::I64,
            wasmparser::ValType::F32 => Self::F32,
            wasmparser::ValType::F64 => Self::F64,
            wasmparser::ValType::V128 => Self::V128,
            wasmparser::ValType::FUNCREF => Self::FuncRef,
            wasmparser::ValType::EXTERNREF => Self::ExternRef,
            _ => unreachable!("the validator admitted the type {ty}"),
        }
    }

    /// The type in compiled code. A reference is a number, with zero for null.
    #[inline]
    pub(crate) fn ir(self) -> Type {
        match self {
            Self::I32 => Type::I32,
            Self::I64 | Self::FuncRef | Self::ExternRef => Type::I64,
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            Self::V128 => Type::V128,
        }
    }

    /// How many 64-bit words a value takes in a global, and in a call from or to the host.
    pub(crate) fn words(self) -> usize {
        if self == Self::V128 { 2 } else { 1 }
    }

    /// The words of the value with `bits`, low first.
    pub(crate) fn split(self, bits: u128) -> impl Iterator<Item = u64> {
        [bits as u64, (bits >> 64) as u64].into_iter().take(self.words())
    }

    /// The bits of the value whose words come next in `words`.
    pub(crate) fn join(self, words: &mut impl Iterator<Item = u64>) -> u128 {
        words.take(self.words()).zip([0, 64]).map(|(word, shift)| u128::from(word) << shift).sum()
    }

    /// A list of just this type.
    pub(crate) fn alone(self) -> &'static [Self] {
        match self {
            Self::I32 => &[Self::I32],
            Self::I64 => &[Self::I64],
            Self::F32 => &[Self::F32],
            Self::F64 => &[Self::F64],
            Self::V128 => &[Self::V128],
            Self::FuncRef => &[Self::FuncRef],
            Self::ExternRef => &[Self::ExternRef],
        }
    }
}

/// The parameters and results of a function. Clones share them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FuncType {
    types: std::sync::Arc<[ValType]>,
    params: usize,
}

impl FuncType {
    /// The type of functions from `params` to `results`.
    pub fn new(
        params: impl IntoIterator<Item = ValType>,
        results: impl IntoIterator<Item = ValType>,
    ) -> Self {
        let mut types: Vec<_> = params.into_iter().collect();
        let params = types.len();
        types.extend(results);
        Self { types: types.into(), params }
    }

    /// The parameters' types.
    #[inline]
    pub fn params(&self) -> &[ValType] {
        &self.types[..self.params]
    }

    /// The results' types.
    #[inline]
    pub fn results(&self) -> &[ValType] {
        &self.types[self.params..]
    }

    pub(crate) fn mentions(&self, ty: ValType) -> bool {
        self.types.contains(&ty)
    }
}

/// The size of a table in elements, or of a memory in pages of 64 KB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The initial or the current size.
    pub min: u32,
    /// The size beyond which it may not grow.
    pub max: Option<u32>,
}

impl Limits {
    /// The size after growing by `delta`, unless that is over the maximum or over `cap`.
    pub(crate) fn grown(self, delta: u32, cap: u32) -> Option<u32> {
        self.min.checked_add(delta).filter(|&size| size <= self.max.unwrap_or(cap).min(cap))
    }

    /// Refuses limits that no table or memory can have. A module's own have been validated.
    pub(crate) fn check(self) -> Result<(), Error> {
        match self.max.filter(|&max| max < self.min) {
            Some(max) => Err(Error::Usage(format!("the size {} is above the maximum of {max}", self.min))),
            None => Ok(()),
        }
    }

    fn within(self, wanted: Self) -> bool {
        self.min >= wanted.min && wanted.max.is_none_or(|most| self.max.is_some_and(|max| max <= most))
    }
}

/// The type of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TableType {
    /// [`ValType::FuncRef`] or [`ValType::ExternRef`].
    pub element: ValType,
    /// Its size.
    pub limits: Limits,
}

/// The type of a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryType {
    /// Its size. A shared memory has a maximum.
    pub limits: Limits,
    /// Whether it is a [`SharedMemory`](crate::SharedMemory).
    pub shared: bool,
}

/// The type of a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GlobalType {
    /// The type of its value.
    pub content: ValType,
    /// Whether it can be set.
    pub mutable: bool,
}

/// The type of an import or export.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ExternType {
    /// A function.
    Func(FuncType),
    /// A table.
    Table(TableType),
    /// A memory.
    Memory(MemoryType),
    /// A global.
    Global(GlobalType),
}

impl ExternType {
    /// Whether something of this type can be imported as `wanted`.
    pub(crate) fn satisfies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            (Self::Table(a), Self::Table(b)) => a.element == b.element && a.limits.within(b.limits),
            (Self::Memory(a), Self::Memory(b)) => a.shared == b.shared && a.limits.within(b.limits),
            _ => self == wanted,
        }
    }
}

impl fmt::Display for ValType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for FuncType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} -> {}", list(self.params().iter().copied()), list(self.results().iter().copied()))
    }
}

impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.min)?;
        self.max.map_or(Ok(()), |max| write!(f, " {max}"))
    }
}

impl fmt::Display for ExternType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Func(ty) => write!(f, "func {ty}"),
            Self::Table(ty) => write!(f, "table {} {}", ty.limits, ty.element),
            Self::Memory(ty) => write!(f, "memory {}{}", ty.limits, if ty.shared { " shared" } else { "" }),
            Self::Global(ty) => write!(f, "global {}{}", if ty.mutable { "mut " } else { "" }, ty.content),
        }
    }
}

/// `types` in parentheses, for messages.
pub(crate) fn list(types: impl Iterator<Item = ValType>) -> String {
    format!("({})", types.map(|ty| ty.to_string()).collect::<Vec<_>>().join(", "))
}
