//! Functions, and calls between the host and compiled code.
//!
//! While compiled code runs, the store that entered it is lent to a thread-local pointer, through which
//! helpers and host functions borrow it back. A host function sees only a [`Caller`], never `&mut Store`,
//! with which it could drop the store under the code that is running.

use std::cell::Cell;
use std::ops::Deref;
use std::rc::Rc;

use davit_jit_runtime as jit;
use smallvec::{SmallVec, smallvec};

use super::{Store, push};
use crate::error::{Error, TrapKind};
use crate::layout::Element;
use crate::types::FuncType;
use crate::values::{Func, Global, Instance, Memory, Val};

type Callback = dyn Fn(&mut Caller, &[Val], &mut [Val]) -> Result<(), Error>;

pub(super) struct FuncData {
    pub element: Element,
    pub ty: FuncType,
    code: jit::Func,
    host: Option<Host>,
}

#[derive(Clone)]
struct Host {
    callback: Rc<Callback>,
    /// The instance whose import this is. Each has its own copy of a host function.
    importer: Option<usize>,
}

thread_local! {
    /// The store whose code this thread entered last.
    static ACTIVE: Cell<*mut Store> = const { Cell::new(std::ptr::null_mut()) };
}

/// Puts back the previous active store, even when a host function's panic passes.
struct Activation(*mut Store);

impl Drop for Activation {
    fn drop(&mut self) {
        ACTIVE.set(self.0);
    }
}

impl Store {
    /// A function of the type `ty` that runs `callback` with its arguments and its results, which start as
    /// zeros and nulls. An error from the callback ends the call that entered Wasm, and is returned from
    /// it; a panic likewise goes on from there.
    pub fn new_func(
        &mut self,
        ty: FuncType,
        callback: impl Fn(&mut Caller, &[Val], &mut [Val]) -> Result<(), Error> + 'static,
    ) -> Result<Func, Error> {
        let (code, signature) = self.engine.host_stub(&ty)?;
        let index =
            self.add_host_func(code, ty, signature, Host { callback: Rc::new(callback), importer: None });
        Ok(Func(self.handle(index)))
    }

    /// Calls `func`, and gives its results.
    pub fn call(&mut self, func: Func, args: &[Val]) -> Result<Vec<Val>, Error> {
        let FuncData { element, ty, code, .. } = &self.funcs[self.index(func.0)];
        let (ty, code) = (ty.clone(), code.clone());
        let mut words: SmallVec<[u64; 16]> =
            smallvec![0; code.signature().param_words().max(code.signature().result_words())];
        words[0] = element.context as u64;
        self.write_values(args, ty.params(), &mut words[1..], "arguments")?;
        let activation = Activation(ACTIVE.replace(self));
        // SAFETY: the code is a host stub or the translation of a valid function, and gets its own context
        // and arguments of its types. All that it can reach belongs to this store, which is active and
        // stays borrowed until the call ends.
        let outcome = unsafe { code.call(&mut words) };
        drop(activation);
        outcome?;
        Ok(self.read_values(ty.results(), &words).collect())
    }

    /// Calls the function that `instance` exports as `name`.
    pub fn invoke(&mut self, instance: Instance, name: &str, args: &[Val]) -> Result<Vec<Val>, Error> {
        self.call(self.exported_func(instance, name)?, args)
    }

    /// Adds a function that runs `code` with `context`, and gives its number.
    pub(super) fn add_func(
        &mut self,
        code: jit::Func,
        context: usize,
        ty: FuncType,
        signature: u32,
    ) -> usize {
        let reference = self.reference(self.funcs.len());
        let element = Element { code: code.address(), context, reference, signature };
        push(&mut self.funcs, FuncData { element, ty, code, host: None })
    }

    /// The function that `importer` gets when it imports the one numbered `index`.
    pub(super) fn import_func(&mut self, index: usize, importer: usize) -> usize {
        match &self.funcs[index] {
            FuncData { element, ty, code, host: Some(host @ Host { importer: None, .. }) } => {
                let host = Host { importer: Some(importer), ..host.clone() };
                self.add_host_func(code.clone(), ty.clone(), element.signature, host)
            }
            _ => index,
        }
    }

    fn add_host_func(&mut self, stub: jit::Func, ty: FuncType, signature: u32, host: Host) -> usize {
        let index = self.add_func(stub, self.funcs.len(), ty, signature);
        self.funcs[index].host = Some(host);
        index
    }

    /// Runs the host function whose number and arguments are in `words`, and leaves its results there.
    fn run_callback(&mut self, words: &mut [u64]) -> Result<(), Error> {
        let FuncData { ty, host, .. } = &self.funcs[words[0] as usize];
        let (ty, host) = (ty.clone(), host.clone().expect("only host functions have a stub as their code"));
        let args: SmallVec<[Val; 8]> = self.read_values(ty.params(), &words[1..]).collect();
        let mut results: SmallVec<[Val; 2]> = ty.results().iter().map(|&ty| self.value(ty, 0)).collect();
        (host.callback)(&mut Caller { store: self, importer: host.importer }, &args, &mut results)?;
        self.write_values(&results, ty.results(), words, "host function's results")
    }
}

/// Lends the store whose code is running to `body`.
///
/// # Safety
///
/// The caller must have been called by code that [`Store::call`] entered, with no other borrow of that
/// store made since.
pub(crate) unsafe fn with_active<T>(body: impl FnOnce(&mut Store) -> T) -> T {
    // SAFETY: the innermost `Store::call` has set the pointer, and does not touch the store until it ends.
    body(unsafe { &mut *ACTIVE.get() })
}

/// What the stub of a host function runs. Nothing else may call it.
pub(crate) fn call_host(words: &mut [u64]) -> Result<(), jit::Trap> {
    // SAFETY: a stub is reached only through a function of the active store.
    unsafe { with_active(|store| store.run_callback(words)) }.map_err(jit::Trap::host)
}

/// A host function's access to its store. It has all of [`Store`]'s methods that change nothing.
pub struct Caller<'a> {
    store: &'a mut Store,
    importer: Option<usize>,
}

impl Caller<'_> {
    /// The instance that imported the function; `None` if it was not reached through an import.
    pub fn importer(&self) -> Option<Instance> {
        self.importer.map(|index| Instance(self.handle(index)))
    }

    /// The memory of the [importer](Caller::importer), exported or not, if there is one.
    pub fn importer_memory(&self) -> Option<Memory> {
        Some(Memory(self.handle(self.instances[self.importer?].memory?)))
    }

    /// See [`Store::memory_mut`].
    pub fn memory_mut(&mut self, memory: Memory) -> Option<&mut [u8]> {
        self.store.memory_mut(memory)
    }

    /// See [`Store::write_memory`].
    pub fn write_memory(&mut self, memory: Memory, address: usize, bytes: &[u8]) -> Result<(), TrapKind> {
        self.store.write_memory(memory, address, bytes)
    }

    /// See [`Store::set_global`].
    pub fn set_global(&mut self, global: Global, value: Val) -> Result<(), Error> {
        self.store.set_global(global, value)
    }

    /// See [`Store::call`].
    pub fn call(&mut self, func: Func, args: &[Val]) -> Result<Vec<Val>, Error> {
        self.store.call(func, args)
    }
}

impl Deref for Caller<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.store
    }
}
