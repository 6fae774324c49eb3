//! Instantiation: resolves imports, fills in a context, and runs the module's initializers.
//!
//! The instance joins the store before its segments are copied. If one of them or the start function then
//! traps, the functions already written to an imported table stay callable, as the specification demands.

use std::collections::HashMap;
use std::rc::Rc;

use super::{GlobalData, Mapping, MemoryData, SharedMemory, Store, TableData, push};
use crate::error::Error;
use crate::layout::{GlobalPlace, INSTANCE};
use crate::module::{Constant, Import, Item, Mode, Module, ModuleInfo};
use crate::types::MemoryType;
use crate::values::{Extern, Func, Global, Instance, Memory, Table};

/// What modules may import, by their two-part names.
#[derive(Clone, Debug, Default)]
pub struct Imports {
    modules: HashMap<String, HashMap<String, Extern>>,
}

impl Imports {
    /// Offers `item` under a name, in place of anything that had it.
    pub fn define(&mut self, module: &str, name: &str, item: impl Into<Extern>) -> &mut Self {
        self.modules.entry(module.into()).or_default().insert(name.into(), item.into());
        self
    }

    /// Makes the exports of `instance` the whole of what is offered under `module`.
    pub fn define_instance(&mut self, module: &str, store: &Store, instance: Instance) -> &mut Self {
        self.modules
            .insert(module.into(), store.exports(instance).map(|(name, item)| (name.into(), item)).collect());
        self
    }
}

/// Maps a module's index spaces to numbers in the store.
pub(super) struct InstanceData {
    pub module: Module,
    context: Rc<Mapping>,
    pub funcs: Vec<usize>,
    pub tables: Vec<usize>,
    pub memory: Option<usize>,
    globals: Vec<usize>,
    pub dropped_elements: Vec<bool>,
    pub dropped_data: Vec<bool>,
}

impl Store {
    /// Makes an instance of `module`, copies its active segments and runs its start function.
    pub fn instantiate(&mut self, module: &Module, imports: &Imports) -> Result<Instance, Error> {
        if !module.engine.is(&self.engine) {
            return Err(Error::Usage("the module was compiled by another engine than the store's".into()));
        }
        let info = &*module.info;
        let imported: Vec<_> =
            info.imports.iter().map(|import| self.resolve(import, imports)).collect::<Result<_, _>>()?;
        let instance = self.allocate(module, &imported)?;
        let index = push(&mut self.instances, instance);
        self.add_funcs(index, module, &imported);
        self.add_globals(index, info);
        self.initialize(index, info)?;
        Ok(Instance(self.handle(index)))
    }

    /// What `instance` exports as `name`.
    pub fn export(&self, instance: Instance, name: &str) -> Option<Extern> {
        let instance = &self.instances[self.index(instance.0)];
        instance.module.info.exports.get(name).map(|&item| self.item(instance, item))
    }

    /// The function that `instance` exports as `name`.
    pub fn exported_func(&self, instance: Instance, name: &str) -> Result<Func, Error> {
        let func = self.export(instance, name).and_then(Extern::func);
        func.ok_or_else(|| Error::Usage(format!("the module exports no function `{name}`")))
    }

    /// All that `instance` exports, in order.
    pub fn exports(&self, instance: Instance) -> impl ExactSizeIterator<Item = (&str, Extern)> {
        let instance = &self.instances[self.index(instance.0)];
        instance.module.info.exports.iter().map(|(name, &item)| (name.as_str(), self.item(instance, item)))
    }

    /// The bits of `constant` in the instance numbered `index`.
    pub(super) fn evaluate(&self, index: usize, constant: Constant) -> u128 {
        let instance = &self.instances[index];
        match constant {
            Constant::Bits(bits) => bits.into(),
            Constant::Vector(bytes) => u128::from_le_bytes(bytes),
            Constant::Global(global) => self.globals[instance.globals[global as usize]].bits(),
            Constant::Func(function) => self.reference(instance.funcs[function as usize]).into(),
        }
    }

    fn item(&self, instance: &InstanceData, item: Item) -> Extern {
        match item {
            Item::Func(index) => Func(self.handle(instance.funcs[index as usize])).into(),
            Item::Table(index) => Table(self.handle(instance.tables[index as usize])).into(),
            Item::Memory => Memory(self.handle(instance.the_memory())).into(),
            Item::Global(index) => Global(self.handle(instance.globals[index as usize])).into(),
        }
    }

    fn resolve(&self, Import { module, name, ty }: &Import, imports: &Imports) -> Result<Extern, Error> {
        let reason = match imports.modules.get(module).and_then(|items| items.get(name)) {
            Some(&item) if self.type_of(item).satisfies(ty) => return Ok(item),
            Some(&item) => format!("incompatible import type: wanted {ty}, found {}", self.type_of(item)),
            None => "unknown import".into(),
        };
        Err(Error::Link { module: module.clone(), name: name.clone(), reason })
    }

    /// Makes the context, the memory and the tables, which is all that can fail for lack of resources.
    fn allocate(&mut self, module: &Module, imported: &[Extern]) -> Result<InstanceData, Error> {
        let info = &*module.info;
        let context = Rc::new(Mapping::new(info.layout.bytes, info.has_memory_at_context())?);
        context.set(
            INSTANCE,
            u32::try_from(self.instances.len()).map_err(|_| Error::Resources("an instance".into()))?,
        );

        let mut tables: Vec<_> = imported.iter().filter_map(|item| Some(item.table()?.0.index)).collect();
        let new_tables: Vec<_> =
            info.tables[tables.len()..].iter().map(|&ty| TableData::new(ty)).collect::<Result<_, _>>()?;
        let memory = match info.memory.filter(|_| info.defines_memory) {
            Some(MemoryType { limits, shared }) => {
                let memory = match limits.max.filter(|_| shared) {
                    Some(max) => MemoryData::Shared(SharedMemory::new(limits.min, max)?),
                    None => MemoryData::private(context.clone(), limits)?,
                };
                Some(push(&mut self.memories, memory))
            }
            None => imported.iter().find_map(|item| Some(item.memory()?.0.index)),
        };
        if let Some((field, memory)) = info.layout.separate_memory.zip(memory) {
            context.set(field, self.memories[memory].mapping().base());
        }
        tables.extend(new_tables.into_iter().map(|table| push(&mut self.tables, table)));
        for (index, &table) in (0..).zip(&tables) {
            self.tables[table].show_in(&context, info.layout.table(index));
        }
        Ok(InstanceData {
            module: module.clone(),
            context,
            funcs: Vec::with_capacity(info.functions.len()),
            tables,
            memory,
            globals: imported.iter().filter_map(|item| Some(item.global()?.0.index)).collect(),
            dropped_elements: vec![false; info.elements.len()],
            dropped_data: vec![false; info.data.len()],
        })
    }

    fn add_funcs(&mut self, instance: usize, module: &Module, imported: &[Extern]) {
        let (info, context) = (&*module.info, self.instances[instance].context.clone());
        for (import, func) in (0..).zip(imported.iter().filter_map(|item| item.func())) {
            let func = self.import_func(func.0.index, instance);
            context.set(info.layout.import(import), self.funcs[func].element);
            self.instances[instance].funcs.push(func);
        }
        for (code, &ty) in module.code().funcs().zip(&info.functions[info.imported_functions as usize..]) {
            let (ty, signature) = (info.types[ty as usize].clone(), info.signature_numbers[ty as usize]);
            let func = self.add_func(code, context.base() as usize, ty, signature);
            self.instances[instance].funcs.push(func);
        }
    }

    fn add_globals(&mut self, instance: usize, info: &ModuleInfo) {
        let context = self.instances[instance].context.clone();
        for (index, (global, &place)) in info.globals.iter().zip(&info.layout.globals).enumerate() {
            if let Some(init) = global.init {
                let bits = self.evaluate(instance, init);
                let made = match place {
                    GlobalPlace::Mutable(field) => GlobalData::in_context(global.ty, bits, &context, field),
                    _ => GlobalData::apart(global.ty, bits),
                };
                self.instances[instance].globals.push(push(&mut self.globals, made));
            }
            let global = &self.globals[self.instances[instance].globals[index]];
            match place {
                GlobalPlace::Fixed(field) => {
                    let words = global.ty.content.split(global.bits());
                    (field..).step_by(8).zip(words).for_each(|(field, word)| context.set(field, word));
                }
                GlobalPlace::Indirect(field) => context.set(field, global.word(0)),
                GlobalPlace::Constant(_) | GlobalPlace::Mutable(_) => {}
            }
        }
    }

    fn initialize(&mut self, instance: usize, info: &ModuleInfo) -> Result<(), Error> {
        for (index, segment) in (0..).zip(&info.elements) {
            if let Mode::Active(table, offset) = segment.mode {
                let to = self.evaluate(instance, offset) as u32;
                self.table_init(instance, table, index, to, 0, segment.contents.len() as u32)?;
            }
            if !matches!(segment.mode, Mode::Passive) {
                self.elem_drop(instance, index)?;
            }
        }
        for (index, segment) in (0..).zip(&info.data) {
            if let Mode::Active(_, offset) = segment.mode {
                let to = self.evaluate(instance, offset) as u32;
                self.memory_init(instance, index, to, 0, segment.contents.len() as u32)?;
                self.data_drop(instance, index)?;
            }
        }
        if let Some(start) = info.start {
            self.call(Func(self.handle(self.instances[instance].funcs[start as usize])), &[])?;
        }
        Ok(())
    }
}

impl InstanceData {
    /// The memory, where validation has shown that there is one.
    pub fn the_memory(&self) -> usize {
        self.memory.expect("a valid module has the memory that it names")
    }
}
