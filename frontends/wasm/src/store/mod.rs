//! The store, which owns every instance, function, table, memory and global until it is dropped.
//!
//! Nothing is removed earlier, so things refer to each other by index, and compiled code by address,
//! without any counting of references. A store stays on one thread, and only a shared memory can be in several.

mod call;
mod global;
mod instance;
mod mapping;
mod memory;
mod operators;
mod shared;
mod table;

use std::sync::atomic::{AtomicU64, Ordering};

pub use self::call::Caller;
use self::call::FuncData;
pub(crate) use self::call::{call_host, with_active};
use self::global::GlobalData;
pub use self::instance::Imports;
use self::instance::InstanceData;
use self::mapping::Mapping;
use self::memory::MemoryData;
pub use self::shared::{SharedMemory, Waited};
use self::table::TableData;
use crate::engine::Engine;
use crate::error::Error;
use crate::layout::Element;
use crate::types::{self, ExternType, FuncType, GlobalType, TableType, ValType};
use crate::values::{Extern, Func, Global, Handle, Table, Val};

/// Holds instances and all that they import and export. Dropping it frees them.
///
/// # Panics
///
/// A method panics if it is given a handle that another store made.
pub struct Store {
    id: u64,
    engine: Engine,
    instances: Vec<InstanceData>,
    funcs: Vec<FuncData>,
    tables: Vec<TableData>,
    memories: Vec<MemoryData>,
    globals: Vec<GlobalData>,
}

impl Store {
    /// An empty store for modules that `engine` compiles.
    pub fn new(engine: &Engine) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            engine: engine.clone(),
            instances: Vec::new(),
            funcs: Vec::new(),
            tables: Vec::new(),
            memories: Vec::new(),
            globals: Vec::new(),
        }
    }

    /// A table of nulls.
    pub fn new_table(&mut self, ty: TableType) -> Result<Table, Error> {
        let index = push(&mut self.tables, TableData::new(ty)?);
        Ok(Table(self.handle(index)))
    }

    /// A global of the type of `value`.
    pub fn new_global(&mut self, value: Val, mutable: bool) -> Global {
        let global = GlobalData::apart(GlobalType { content: value.ty(), mutable }, self.bits(value));
        let index = push(&mut self.globals, global);
        Global(self.handle(index))
    }

    /// The type of `item`. The minimum of a table or memory is its current size.
    pub fn type_of(&self, item: Extern) -> ExternType {
        match item {
            Extern::Func(func) => ExternType::Func(self.func_type(func).clone()),
            Extern::Table(table) => ExternType::Table(self.tables[self.index(table.0)].ty),
            Extern::Memory(memory) => ExternType::Memory(self.memories[self.index(memory.0)].ty()),
            Extern::Global(global) => ExternType::Global(self.globals[self.index(global.0)].ty),
        }
    }

    /// The type of `func`.
    pub fn func_type(&self, func: Func) -> &FuncType {
        &self.funcs[self.index(func.0)].ty
    }

    /// The element of `table` at `index`, if there is one.
    pub fn table_element(&self, table: Table, index: u32) -> Option<Val> {
        let table = &self.tables[self.index(table.0)];
        Some(self.value(table.ty.element, table.elements().get(index as usize)?.reference.into()))
    }

    /// The value of `global`.
    pub fn global(&self, global: Global) -> Val {
        let global = &self.globals[self.index(global.0)];
        self.value(global.ty.content, global.bits())
    }

    /// Sets the mutable `global` to a `value` of its type.
    pub fn set_global(&mut self, global: Global, value: Val) -> Result<(), Error> {
        let global = &self.globals[self.index(global.0)];
        if global.ty != (GlobalType { content: value.ty(), mutable: true }) {
            let ty = ExternType::Global(global.ty);
            return Err(Error::Usage(format!("a {ty} cannot be set to a value of type {}", value.ty())));
        }
        global.set(self.bits(value));
        Ok(())
    }

    fn handle(&self, index: usize) -> Handle {
        Handle { store: self.id, index }
    }

    fn index(&self, handle: Handle) -> usize {
        assert!(handle.store == self.id, "the handle belongs to another store");
        handle.index
    }

    fn value(&self, ty: ValType, bits: u128) -> Val {
        Val::from_bits(ty, bits, self.id)
    }

    fn bits(&self, value: Val) -> u128 {
        if let Val::FuncRef(Some(func)) = value {
            self.index(func.0);
        }
        value.all_bits()
    }

    /// Writes `values` at the start of `words`, if they have the `types`. `what` names them in an error.
    fn write_values(
        &self,
        values: &[Val],
        types: &[ValType],
        words: &mut [u64],
        what: &str,
    ) -> Result<(), Error> {
        let given = values.iter().map(|value| value.ty());
        if !given.clone().eq(types.iter().copied()) {
            let (given, wanted) = (types::list(given), types::list(types.iter().copied()));
            return Err(Error::Usage(format!("the {what} must be {wanted}, but are {given}")));
        }
        let parts = values.iter().flat_map(|&value| value.ty().split(self.bits(value)));
        words.iter_mut().zip(parts).for_each(|(word, part)| *word = part);
        Ok(())
    }

    /// The values of the `types` at the start of `words`.
    fn read_values(&self, types: &[ValType], words: &[u64]) -> impl Iterator<Item = Val> {
        let mut words = words.iter().copied();
        types.iter().map(move |&ty| self.value(ty, ty.join(&mut words)))
    }

    /// What the table numbered `table` holds for `reference`.
    fn element(&self, table: usize, reference: u64) -> Element {
        match self.value(self.tables[table].ty.element, reference.into()) {
            Val::FuncRef(Some(func)) => self.funcs[func.0.index].element,
            _ => Element { reference, ..Element::default() },
        }
    }

    /// The reference to the function numbered `index`.
    fn reference(&self, index: usize) -> u64 {
        Val::FuncRef(Some(Func(self.handle(index)))).bits()
    }
}

/// Appends `item`, and gives its index.
fn push<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}
