//! What a client supplies for the functions that its code does not define.

use crate::link::Bindings;
use crate::{Error, Func, Jit, Trap};
use davit_ir_core::{Declarations, FuncId, IrError};
use std::collections::BTreeMap;

/// Which import something is supplied for. An id takes precedence over a name.
#[derive(Clone, Copy, Debug)]
pub enum ImportKey<'a> {
    /// Every import of this name.
    Name(&'a str),
    /// The import with this id.
    Id(FuncId),
}

impl<'a> From<&'a str> for ImportKey<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl From<FuncId> for ImportKey<'_> {
    fn from(id: FuncId) -> Self {
        Self::Id(id)
    }
}

/// Functions and addresses to link imports to, by name or by id.
#[derive(Clone, Debug, Default)]
pub struct Imports {
    by_name: BTreeMap<String, Import>,
    by_id: BTreeMap<FuncId, Import>,
    allow_missing: bool,
}

#[derive(Clone, Debug)]
enum Import {
    Func(Func),
    Address(usize),
}

impl Imports {
    /// Supplies nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Supplies a compiled function or a host function. Linking checks its signature, and the code that
    /// imports it keeps it alive.
    pub fn func<'a>(&mut self, key: impl Into<ImportKey<'a>>, func: &Func) -> &mut Self {
        self.insert(key.into(), Import::Func(func.clone()))
    }

    /// Supplies foreign code, which is called directly.
    ///
    /// # Safety
    ///
    /// Whenever it is called, `address` must be a function with the import's signature and convention. It
    /// must not unwind, nor use more stack than the convention's [`headroom`](crate::Convention::headroom).
    pub unsafe fn address<'a>(&mut self, key: impl Into<ImportKey<'a>>, address: usize) -> &mut Self {
        self.insert(key.into(), Import::Address(address))
    }

    /// Lets code be linked without some of its imports. Calling one of those is then a trap that carries
    /// [`Error::MissingImport`].
    pub fn allow_missing(&mut self) -> &mut Self {
        self.allow_missing = true;
        self
    }

    fn insert(&mut self, key: ImportKey<'_>, import: Import) -> &mut Self {
        match key {
            ImportKey::Name(name) => self.by_name.insert(name.into(), import),
            ImportKey::Id(id) => self.by_id.insert(id, import),
        };
        self
    }

    /// Finds and checks what is supplied for each of `ids`, which may repeat.
    pub(crate) fn bind(
        &self,
        jit: &Jit,
        decls: &Declarations,
        ids: impl Iterator<Item = FuncId>,
    ) -> Result<Bindings, Error> {
        let mut bindings = Bindings { addresses: ids.map(|id| (id, 0)).collect(), ..Bindings::default() };
        bindings.addresses.sort_unstable();
        bindings.addresses.dedup();
        for (id, address) in &mut bindings.addresses {
            *address = match self.resolve(jit, decls, *id)? {
                Import::Address(address) => address,
                Import::Func(func) => bindings.funcs.push_mut(func).address(),
            };
        }
        Ok(bindings)
    }

    fn resolve(&self, jit: &Jit, decls: &Declarations, id: FuncId) -> Result<Import, Error> {
        let name = &decls.functions[id].name;
        let wanted = decls.get_signature(decls.functions[id].sig).ok_or_else(|| IrError {
            function: name.clone(),
            place: "its declaration".into(),
            cause: "the signature is not declared".into(),
            value: None,
        })?;
        match self.by_id.get(&id).or_else(|| self.by_name.get(name)) {
            Some(Import::Func(func)) if func.signature() != wanted => {
                Err(Error::signature(name, func.signature(), wanted))
            }
            Some(Import::Func(func)) if func.convention() != jit.target().convention(wanted.conv) => {
                Err(Error::Convention(name.clone()))
            }
            Some(import) => Ok(import.clone()),
            None if self.allow_missing => {
                let missing = name.clone();
                let fail = move |_: &mut [u64]| Err(Trap::host(Error::MissingImport(missing.clone())));
                // SAFETY: the closure gives no results, and needs little stack.
                unsafe { jit.host_function(name, wanted.clone(), fail) }.map(Import::Func)
            }
            None => Err(Error::MissingImport(name.clone())),
        }
    }
}
