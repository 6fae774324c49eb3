//! All that a module says outside its functions' bodies.

use std::ops::Range;

use davit_jit_runtime::FuncId;

use crate::layout::Layout;
use crate::types::{ExternType, FuncType, GlobalType, MemoryType, TableType, ValType};

/// Something that a module needs in order to be instantiated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// The first part of its name.
    pub module: String,
    /// The second part of its name.
    pub name: String,
    /// What it must be.
    pub ty: ExternType,
}

/// An index into one of a module's index spaces.
#[derive(Clone, Copy)]
pub(crate) enum Item {
    Func(u32),
    Table(u32),
    Memory,
    Global(u32),
}

/// A constant expression.
#[derive(Clone, Copy)]
pub(crate) enum Constant {
    /// A number, or null.
    Bits(u64),
    /// A vector, as it is in memory.
    Vector([u8; 16]),
    /// The value of an imported global.
    Global(u32),
    /// A reference to a function.
    Func(u32),
}

pub(crate) struct GlobalInfo {
    pub ty: GlobalType,
    /// `None` for an import.
    pub init: Option<Constant>,
}

/// When a segment is copied.
#[derive(Clone, Copy)]
pub(crate) enum Mode {
    /// On instantiation, to this offset of this table or memory.
    Active(u32, Constant),
    /// By an instruction.
    Passive,
    /// Never.
    Declared,
}

pub(crate) struct Segment {
    pub mode: Mode,
    /// A range of [`ModuleInfo::element_items`] or [`ModuleInfo::data_bytes`].
    pub contents: Range<usize>,
}

/// In each index space, the imports come first.
#[derive(Default)]
pub(crate) struct ModuleInfo {
    pub types: Vec<FuncType>,
    /// The engine's number for each of the `types`.
    pub signature_numbers: Vec<u32>,
    pub imports: Vec<Import>,
    pub exports: indexmap::IndexMap<String, Item>,
    /// Each function's index into `types`.
    pub functions: Vec<u32>,
    pub imported_functions: u32,
    pub tables: Vec<TableType>,
    pub memory: Option<MemoryType>,
    pub defines_memory: bool,
    pub globals: Vec<GlobalInfo>,
    pub start: Option<u32>,
    pub elements: Vec<Segment>,
    pub element_items: Vec<Constant>,
    pub data: Vec<Segment>,
    pub data_bytes: Vec<u8>,
    /// Whether an instance's tables can hold only functions that it defines, so that an indirect call
    /// never changes the context.
    pub tables_are_private: bool,
    pub layout: Layout,
}

impl ModuleInfo {
    /// The back end's id for `function`, unless it is imported.
    #[inline]
    pub fn defined(&self, function: u32) -> Option<FuncId> {
        function.checked_sub(self.imported_functions).map(FuncId::from_u32)
    }

    /// Whether the context is the base of the memory. A shared memory can outlive its instance, so it lies apart.
    pub fn has_memory_at_context(&self) -> bool {
        self.defines_memory && self.memory.is_some_and(|memory| !memory.shared)
    }

    pub fn data_of(&self, segment: u32) -> &[u8] {
        &self.data_bytes[self.data[segment as usize].contents.clone()]
    }

    pub fn items_of(&self, segment: u32) -> &[Constant] {
        &self.element_items[self.elements[segment as usize].contents.clone()]
    }

    pub fn type_of(&self, item: Item) -> ExternType {
        match item {
            Item::Func(index) => {
                ExternType::Func(self.types[self.functions[index as usize] as usize].clone())
            }
            Item::Table(index) => ExternType::Table(self.tables[index as usize]),
            Item::Memory => ExternType::Memory(self.memory.expect("a valid module has the memory it names")),
            Item::Global(index) => ExternType::Global(self.globals[index as usize].ty),
        }
    }

    /// Whether an instance can come by a reference to a function that it does not define: through a
    /// parameter or result, through a table or global that others can set, or by naming an import.
    pub fn admits_foreign_functions(&self) -> bool {
        let carries = |ty: &ExternType| match ty {
            ExternType::Table(table) => table.element == ValType::FuncRef,
            ExternType::Global(global) => global.content == ValType::FuncRef,
            ExternType::Func(_) | ExternType::Memory(_) => false,
        };
        let is_import = |function| self.defined(function).is_none();
        let mut constants =
            self.element_items.iter().chain(self.globals.iter().flat_map(|global| &global.init));
        self.types.iter().any(|ty| ty.mentions(ValType::FuncRef))
            || self.imports.iter().any(|import| carries(&import.ty))
            || constants.any(|&constant| matches!(constant, Constant::Func(function) if is_import(function)))
            // Exporting a function entitles `ref.func` to name it.
            || self.exports.values().any(|&item| match item {
                Item::Func(function) => is_import(function),
                _ => carries(&self.type_of(item)),
            })
    }
}
