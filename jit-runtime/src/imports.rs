//! What a client supplies along with its code: the functions that it does not define, and what it depends on.

use crate::link::Bindings;
use crate::unit::Unit;
use crate::{Assumption, Error, ExitHandler, Func, Jit, Trap};
use davit_frames::Retired;
use davit_heap::Held;
use davit_ir_core::{Declarations, EntityRef, FuncId, IrError, Signature};
use foldhash::HashMap;
use std::any::Any;
use std::sync::Arc;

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

/// Functions and addresses to link imports to, by name or by id, and whatever else code is installed with.
#[derive(Clone, Debug, Default)]
pub struct Imports {
    by_name: HashMap<String, Import>,
    by_id: HashMap<FuncId, Import>,
    allow_missing: bool,
    handler: Option<ExitHandler>,
    /// By address.
    needed: HashMap<usize, Needed>,
}

/// Something besides its imports that code depends on.
#[derive(Clone, Debug)]
enum Needed {
    Assumption(Assumption),
    Data(Retired),
    Func(Func),
}

#[derive(Clone, Debug)]
enum Import {
    Func(Func),
    Address(usize),
    Safepoint,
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

    /// Supplies the function for polls of [`Jit::safepoint_flag`] to call, which takes and returns nothing.
    pub fn safepoint<'a>(&mut self, key: impl Into<ImportKey<'a>>) -> &mut Self {
        self.insert(key.into(), Import::Safepoint)
    }

    /// Makes the code depend on `assumption`. If that breaks before the code is installed, compiling fails.
    pub fn assume(&mut self, assumption: &Assumption) -> &mut Self {
        self.needed.insert(assumption.id(), Needed::Assumption(assumption.clone()));
        self
    }

    /// Gives the code's exits a handler other than the engine's [`on_exit`](crate::Options::on_exit).
    pub fn on_exit(&mut self, handler: ExitHandler) -> &mut Self {
        self.handler = Some(handler);
        self
    }

    /// Keeps `data`, whose address the code has, alive for as long as the code and its continuations.
    pub fn keep(&mut self, data: Arc<dyn Any + Send + Sync>) -> &mut Self {
        self.needed.insert(Arc::as_ptr(&data).addr(), Needed::Data(data));
        self
    }

    /// Adds what a continuation takes over from `unit`, which includes all that a value may point at.
    pub(crate) fn inherit(&mut self, unit: &Unit, _following_links: &Held) {
        let Bindings { funcs, kept, assumptions, handler, .. } = &unit.bindings;
        self.handler.clone_from(handler);
        self.needed.extend(funcs.iter().map(|func| (func.address(), Needed::Func(func.clone()))));
        for assumption in assumptions.iter().filter(|assumption| assumption.holds()) {
            self.assume(assumption);
        }
        let data = unit.decls.clone().filter(|decls| !decls.data.is_empty());
        for data in kept.iter().cloned().chain(data.map(|decls| decls as Retired)) {
            self.keep(data);
        }
    }

    fn insert(&mut self, key: ImportKey<'_>, import: Import) -> &mut Self {
        match key {
            ImportKey::Name(name) => self.by_name.insert(name.into(), import),
            ImportKey::Id(id) => self.by_id.insert(id, import),
        };
        self
    }

    /// Finds and checks what is supplied for each of `ids`, which may repeat.
    pub(crate) fn bind(&self, jit: &Jit, decls: &Declarations, ids: Vec<FuncId>) -> Result<Bindings, Error> {
        let mut bindings = Bindings { handler: self.handler.clone(), ..Bindings::default() };
        for needed in self.needed.values().cloned() {
            match needed {
                Needed::Assumption(assumption) => bindings.assumptions.push(assumption),
                Needed::Data(data) => bindings.kept.push(data),
                Needed::Func(func) => bindings.funcs.push(func),
            }
        }
        self.bind_more(jit, decls, ids, &mut bindings).map(|()| bindings)
    }

    /// Likewise, for `ids` that `bindings` does not have yet.
    pub(crate) fn bind_more(
        &self,
        jit: &Jit,
        decls: &Declarations,
        mut ids: Vec<FuncId>,
        bindings: &mut Bindings,
    ) -> Result<(), Error> {
        ids.sort_by_cached_key(|id| id.index());
        ids.dedup();
        for id in ids {
            let address = match self.resolve(jit, decls, id)? {
                Import::Address(address) => address,
                Import::Func(func) => bindings.funcs.push_mut(func).address(),
                Import::Safepoint => jit.0.stubs.safepoint(&jit.0.heap, &jit.0.world, jit.options())?,
            };
            bindings.addresses.push((id, address));
        }
        bindings.addresses.sort_by_cached_key(|bound| bound.0.index());
        Ok(())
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
            Some(Import::Func(func)) => func.check(name, wanted, jit).map(|()| Import::Func(func.clone())),
            Some(Import::Safepoint) if *wanted != Signature::default() => {
                Err(Error::signature(name, &Signature::default(), wanted))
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
