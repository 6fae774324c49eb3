//! Where compiled code finds an instance's state.
//!
//! Every function keeps the *context* pointer in a pinned register, and the instance's fields lie at
//! negative offsets from it. If the module defines a memory that is not shared, the context is also that
//! memory's base, so one register serves both. Wasm addresses are unsigned and cannot reach the fields.
//!
//! ```text
//! | imports | globals | tables | separate memory | first mutable global | instance | size | memory ...
//!                                                                                        ^ context
//! ```
//!
//! The busiest fields come first, where a one-byte displacement reaches them.

use davit_jit_runtime::{Access, AliasClass, MemFlags, Type};

use crate::module::{Constant, ModuleInfo};

/// The size of a Wasm page.
pub(crate) const PAGE_BYTES: usize = 1 << 16;
/// The offset from any memory's base of its size in bytes, a `u64`.
pub(crate) const MEMORY_BYTES: i32 = -8;
/// The field with the instance's number in its store, a `u32`.
pub(crate) const INSTANCE: i32 = -16;

/// The parts of an instance's state that never overlap.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Region {
    /// Linear memory.
    Heap = 1,
    /// The values of mutable globals.
    Globals,
    /// The elements of tables.
    Tables,
    /// What growing changes: the sizes of memories and tables, and where a table's elements are.
    Sizes,
    /// Fields that are set once, when the instance is made.
    Fixed,
}

impl Region {
    /// An access to a `ty` in this region.
    pub const fn access(self, ty: Type) -> Access {
        let access = Access::of(ty).in_class(AliasClass(self as u8));
        if matches!(self, Self::Fixed) { access.with(MemFlags::INVARIANT) } else { access }
    }
}

/// A table's element or an imported function, with all that a call needs. Null is all zeros, and an
/// `externref` has only its `reference`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Element {
    pub code: usize,
    pub context: usize,
    /// The reference as a value: one more than the function's number in its store, or than the host's number.
    pub reference: u64,
    /// The engine's number for the function's type, which is never zero.
    pub signature: u32,
}

/// What a context knows of a table. Growing the table updates the view of every instance that has it.
#[repr(C)]
pub(crate) struct TableView {
    pub elements: *const Element,
    pub size: u32,
}

/// How code gets at a global.
#[derive(Clone, Copy)]
pub(crate) enum GlobalPlace {
    /// It has these bits in every instance.
    Constant(u128),
    /// This field has a copy of the immutable value.
    Fixed(i32),
    /// It is this field.
    Mutable(i32),
    /// This field has its address.
    Indirect(i32),
}

/// The offsets of a module's fields. The validator's limits on globals, tables and imports keep them small.
#[derive(Default)]
pub(crate) struct Layout {
    /// The field with the base of the memory, if that is imported or shared.
    pub separate_memory: Option<i32>,
    pub globals: Vec<GlobalPlace>,
    tables_end: i32,
    imports: i32,
    /// The size of all the fields, a multiple of 8.
    pub bytes: usize,
}

impl Layout {
    pub fn of(info: &ModuleInfo) -> Self {
        let mut lowest = INSTANCE;
        let mut take = |bytes: usize| {
            lowest -= bytes as i32;
            lowest
        };
        let mut nearest = Some(take(8));
        let separate_memory = (info.memory.is_some() && !info.has_memory_at_context()).then(|| take(8));
        let tables_end = take(0);
        take(info.tables.len() * size_of::<TableView>());
        let globals = info.globals.iter().map(|global| {
            let bytes = 8 * global.ty.content.words();
            match (global.ty.mutable, global.init) {
                (false, Some(Constant::Bits(bits))) => GlobalPlace::Constant(bits.into()),
                (false, Some(Constant::Vector(bytes))) => GlobalPlace::Constant(u128::from_le_bytes(bytes)),
                (false, _) => GlobalPlace::Fixed(take(bytes)),
                (true, Some(_)) => {
                    GlobalPlace::Mutable(nearest.take_if(|_| bytes == 8).unwrap_or_else(|| take(bytes)))
                }
                (true, None) => GlobalPlace::Indirect(nearest.take().unwrap_or_else(|| take(8))),
            }
        });
        let globals = globals.collect();
        let imports = take(info.imported_functions as usize * size_of::<Element>());
        Self { separate_memory, globals, tables_end, imports, bytes: imports.unsigned_abs() as usize }
    }

    /// The field with the [`TableView`] of `table`.
    pub fn table(&self, table: u32) -> i32 {
        self.tables_end - (table as i32 + 1) * size_of::<TableView>() as i32
    }

    /// The field with the [`Element`] of the imported `function`.
    pub fn import(&self, function: u32) -> i32 {
        self.imports + function as i32 * size_of::<Element>() as i32
    }
}
