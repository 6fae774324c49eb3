//! C's types, with the sizes, alignments and offsets that they have on x86-64 System V.

use super::CError;
use super::classes::Classes;
use davit_ir_core::Type;
use davit_ir_ssa::limits;

/// A C type. It keeps what calls need to know of its fields, and not the fields themselves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CType {
    pub(super) kind: Kind,
    pub(super) classes: Classes,
    size: u32,
    align: u32,
    offsets: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar { ty: Type, signed: bool },
    Array,
    Record,
}

macro_rules! scalars {
    ($($name:ident $ty:ident $signed:literal $doc:literal;)*) => {$(
        #[doc = $doc]
        pub const $name: Self = Self {
            kind: Kind::Scalar { ty: Type::$ty, signed: $signed },
            classes: Classes::scalar(Type::$ty),
            size: Type::$ty.bytes(),
            align: Type::$ty.bytes(),
            offsets: Vec::new(),
        };
    )*};
}

impl CType {
    scalars! {
        I8   I8   true  "`char` or `signed char`.";
        U8   I8   false "`unsigned char`, or `_Bool` if its value is 0 or 1.";
        I16  I16  true  "`short`.";
        U16  I16  false "`unsigned short`.";
        I32  I32  true  "`int`.";
        U32  I32  false "`unsigned int`.";
        I64  I64  true  "`long` or `long long`.";
        U64  I64  false "`unsigned long` or `size_t`.";
        F32  F32  false "`float`.";
        F64  F64  false "`double`.";
        PTR  Ptr  false "Any pointer.";
        M128 V128 false "`__m128`, `__m128d` or `__m128i`.";
    }

    /// A plain struct of `fields`. [`CRecord`] makes packed and over-aligned ones.
    pub fn structure(fields: &[Self]) -> Result<Self, CError> {
        fields.iter().fold(CRecord::structure(), CRecord::field).finish()
    }

    /// A plain union of `fields`.
    pub fn union(fields: &[Self]) -> Result<Self, CError> {
        fields.iter().fold(CRecord::union(), CRecord::field).finish()
    }

    /// An array of `length` of these, to be a field or an element.
    pub fn array(&self, length: u64) -> Result<Self, CError> {
        let size = checked_size(length.saturating_mul(self.size.into()))?;
        let classes = self.classes.repeated(self.size, size);
        Ok(Self { kind: Kind::Array, classes, size, align: self.align, offsets: Vec::new() })
    }

    /// C's `sizeof`.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// C's `_Alignof`.
    pub fn align(&self) -> u32 {
        self.align
    }

    /// C's `offsetof` for each field of a struct or union; empty for other types.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// The type of the IR value that stands for one of these: `ptr` for an aggregate.
    pub fn ir(&self) -> Type {
        match self.kind {
            Kind::Scalar { ty, .. } => ty,
            Kind::Array | Kind::Record => Type::Ptr,
        }
    }
}

/// Describes a struct or union with attributes, in any order.
///
/// ```
/// use davit_codegen_x64::c_abi::{CRecord, CType};
///
/// // struct __attribute__((packed, aligned(4))) { char tag; double value; }
/// let ty = CRecord::structure().packed().aligned(4).field(&CType::I8).field(&CType::F64).finish()?;
/// assert_eq!((ty.size(), ty.align(), ty.offsets()), (12, 4, &[0, 1][..]));
/// # Ok::<(), davit_codegen_x64::c_abi::CError>(())
/// ```
#[derive(Clone, Debug)]
pub struct CRecord<'a> {
    is_union: bool,
    is_packed: bool,
    align: u32,
    /// Each with the alignment that it asks for.
    fields: Vec<(&'a CType, u32)>,
}

impl<'a> CRecord<'a> {
    /// Starts a struct.
    pub fn structure() -> Self {
        Self { is_union: false, is_packed: false, align: 1, fields: Vec::new() }
    }

    /// Starts a union.
    pub fn union() -> Self {
        Self { is_union: true, ..Self::structure() }
    }

    /// `__attribute__((packed))`: fields get only the alignment that [`CRecord::aligned_field`] asks for.
    pub fn packed(self) -> Self {
        Self { is_packed: true, ..self }
    }

    /// `__attribute__((aligned(align)))` on the whole.
    pub fn aligned(self, align: u32) -> Self {
        Self { align, ..self }
    }

    /// Adds a field.
    pub fn field(self, ty: &'a CType) -> Self {
        self.aligned_field(ty, 1)
    }

    /// Adds a field with `_Alignas(align)` or `__attribute__((aligned(align)))`.
    pub fn aligned_field(mut self, ty: &'a CType, align: u32) -> Self {
        self.fields.push((ty, align));
        self
    }

    /// Lays the fields out.
    pub fn finish(self) -> Result<CType, CError> {
        let (mut end, mut align) = (0u32, checked_align(self.align)?);
        let (mut classes, mut offsets) = (Classes::EMPTY, Vec::new());
        for (ty, asked) in self.fields {
            let field_align = checked_align(asked)?.max(if self.is_packed { 1 } else { ty.align });
            let offset = if self.is_union { 0 } else { end.next_multiple_of(field_align) };
            end = end.max(checked_size(u64::from(offset) + u64::from(ty.size))?);
            align = align.max(field_align);
            classes.merge(&ty.classes, offset);
            offsets.push(offset);
        }
        let size = checked_size(end.next_multiple_of(align).into())?;
        Ok(CType { kind: Kind::Record, classes, size, align, offsets })
    }
}

fn checked_size(size: u64) -> Result<u32, CError> {
    match size {
        0 => Err(CError::Empty),
        1..=limits::SLOT_BYTES => Ok(size as u32),
        _ => Err(CError::TooLarge),
    }
}

fn checked_align(align: u32) -> Result<u32, CError> {
    if align.is_power_of_two() { Ok(align) } else { Err(CError::Alignment(align)) }
}
