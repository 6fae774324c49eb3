//! The front end, through its public API.

mod control;
mod host;
mod invalid;
mod linking;
mod tail_calls;
mod threads;
mod traps;
mod vectors;
mod wasi;

use std::sync::LazyLock;

use davit_wasm::{Engine, Error, Imports, Instance, Module, Options, Store, Trap, Val};

static ENGINE: LazyLock<Engine> =
    LazyLock::new(|| Engine::new(Options { verify: true, ..Options::default() }).unwrap());

/// Compiles the module with the `fields`.
fn compile(fields: &str) -> Result<Module, Error> {
    Module::new(&ENGINE, &wat::parse_str(format!("(module {fields})")).unwrap())
}

/// A store, and what its modules may import.
struct World {
    store: Store,
    imports: Imports,
}

impl World {
    fn new() -> Self {
        Self { store: Store::new(&ENGINE), imports: Imports::default() }
    }

    /// A world with one instance.
    fn with(fields: &str) -> (Self, Instance) {
        let mut world = Self::new();
        let instance = world.add(fields).unwrap();
        (world, instance)
    }

    fn add(&mut self, fields: &str) -> Result<Instance, Error> {
        self.store.instantiate(&compile(fields)?, &self.imports)
    }

    fn call(&mut self, instance: Instance, name: &str, args: &[i32]) -> Result<Vec<Val>, Error> {
        self.store.invoke(instance, name, &Vec::from_iter(args.iter().copied().map(Val::I32)))
    }

    /// The one result of a call.
    #[track_caller]
    fn int(&mut self, instance: Instance, name: &str, args: &[i32]) -> i32 {
        match self.call(instance, name, args).as_deref() {
            Ok(&[Val::I32(result)]) => result,
            other => panic!("`{name}` gave {other:?}"),
        }
    }

    #[track_caller]
    fn trap(&mut self, instance: Instance, name: &str, args: &[i32]) -> Trap {
        match self.call(instance, name, args) {
            Err(Error::Trap(trap)) => trap,
            other => panic!("`{name}` gave {other:?}"),
        }
    }
}
