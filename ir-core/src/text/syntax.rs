//! A file as written: names are not looked up yet, and constants have no types. `at` is a byte offset.

use crate::*;
use std::borrow::Cow;

pub(super) struct File<'a> {
    pub decls: Declarations,
    pub bodies: Vec<Body<'a>>,
}

#[derive(Clone)]
pub(super) struct Name<'a> {
    pub text: Cow<'a, str>,
    pub at: usize,
}

/// The name of a function, of data or of a reference.
pub(super) struct Global<'a> {
    pub name: Name<'a>,
    pub ordinal: Option<usize>,
}

pub(super) struct Body<'a> {
    pub id: FuncId,
    pub at: usize,
    pub params: Vec<Name<'a>>,
    /// Each block's label, and the index of its first instruction.
    pub blocks: Vec<(Name<'a>, usize)>,
    pub insts: Vec<Inst<'a>>,
}

/// The name that defines nothing, and so may be repeated.
pub(super) const UNUSED: &str = "_";

pub(super) struct Inst<'a> {
    pub at: usize,
    pub line: u32,
    pub results: Vec<Name<'a>>,
    pub op: Opcode,
    pub ty: Option<Type>,
    pub aux: u16,
    pub operands: Vec<Operand<'a>>,
    /// A terminator's targets, or a phi's predecessors.
    pub blocks: Vec<(Name<'a>, Hint)>,
    pub detail: Detail<'a>,
    pub position: Option<SourcePos>,
}

/// What only some opcodes have.
pub(super) enum Detail<'a> {
    None,
    Function(Global<'a>),
    Data(Global<'a>),
    Reference(Global<'a>),
    /// A slot, and whether it is traced.
    Slot(SlotData, bool),
    /// A destructor, and the offset and size of the count.
    Release(Global<'a>, (i16, u8)),
    /// The note on each value of a snapshot.
    Snapshot(Resume, Vec<Note>),
    /// An object's shape, and the note on each field.
    Object(u32, Vec<Note>),
    Exit(ExitId),
    /// An indirect call's signature, and a method call's offsets.
    Signature(SigId, (i32, i32)),
    /// An access's offset, and its size if that is stated. The flags and class are in `aux`.
    Memory(i32, Option<u32>),
    /// The value that leads to each of a switch's blocks after the default, if any does.
    Cases(Vec<Option<Literal<'a>>>),
}

#[derive(Clone, Copy)]
pub(super) struct Literal<'a> {
    pub negative: bool,
    pub text: &'a str,
    pub suffix: Option<Type>,
    pub at: usize,
}

/// The literal for a value that nothing computes, which only unreachable code may use.
pub(super) const MISSING: &str = "missing";

/// The words that are operands of their own, and so need quotes to be names of values.
pub(super) const RESERVED: [&str; 5] = ["null", "nan", "inf", MISSING, "volatile"];

pub(super) enum Operand<'a> {
    Named(Name<'a>),
    Literal(Literal<'a>),
    Volatile(u64),
    Data(Global<'a>),
    Reference(Global<'a>),
}

impl Literal<'_> {
    pub fn bits(&self, ty: Type) -> super::diagnostic::Parsed<u64> {
        let constant = super::Constant::from_parts(ty, self.negative, self.text);
        constant.map(|constant| constant.bits).or_else(|cause| super::diagnostic::fail(self.at, cause))
    }
}
