//! Davit's side of the comparison.

use super::{Exports, HOST_FUNCTIONS, Step, Words, World, summary, vector};
use anyhow::{Result, bail};
use davit_wasm::{Engine, Error, Extern, FuncType, Imports, Module, Store, TrapKind, Val, ValType};

pub(super) struct Davit<'a> {
    engine: &'a Engine,
    store: Store,
    imports: Imports,
}

impl<'a> Davit<'a> {
    pub fn new(engine: &'a Engine) -> Result<Self> {
        let (mut store, mut imports) = (Store::new(engine), Imports::default());
        for (name, params) in HOST_FUNCTIONS {
            let params = params.iter().map(|ty| match ty {
                wasmi::ValType::I32 => ValType::I32,
                wasmi::ValType::I64 => ValType::I64,
                wasmi::ValType::F32 => ValType::F32,
                wasmi::ValType::F64 => ValType::F64,
                _ => ValType::V128,
            });
            let func = store.new_func(FuncType::new(params.clone(), params.rev()), |_, args, results| {
                results.copy_from_slice(args);
                results.reverse();
                Ok(())
            })?;
            imports.define("host", name, func);
        }
        Ok(Self { engine, store, imports })
    }
}

impl World for Davit<'_> {
    type Export = Extern;

    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<Step<Exports<Extern>>> {
        let instance = step(self.store.instantiate(&Module::new(self.engine, bytes)?, &self.imports))?;
        Ok(instance.map(|instance| {
            self.imports.define_instance(name, &self.store, instance);
            self.store.exports(instance).map(|(name, export)| (name.into(), export)).collect()
        }))
    }

    fn call(&mut self, export: &Extern, words: Words) -> Result<Option<Step<Vec<u128>>>> {
        let Some(func) = export.func() else { return Ok(None) };
        let args = self.store.func_type(func).params().iter().map(|ty| match ty {
            ValType::I32 => Val::I32(words() as i32),
            ValType::I64 => Val::I64(words() as i64),
            ValType::F32 => Val::F32(words() as i32 as f32),
            ValType::F64 => Val::F64(words() as i64 as f64),
            ValType::V128 => Val::V128(vector(words)),
            ValType::FuncRef => Val::FuncRef(None),
            ValType::ExternRef => Val::ExternRef(None),
        });
        let args: Vec<_> = args.collect();
        Ok(Some(step(self.store.call(func, &args))?.map(|results| results.into_iter().map(bits).collect())))
    }

    fn state(&self, export: &Extern) -> Vec<u128> {
        match *export {
            Extern::Global(global) => vec![bits(self.store.global(global))],
            Extern::Memory(memory) => summary(self.store.memory(memory).expect("no memory is shared")),
            Extern::Table(table) => {
                (0..).map_while(|index| self.store.table_element(table, index)).map(bits).collect()
            }
            Extern::Func(_) => Vec::new(),
        }
    }
}

fn step<T>(result: Result<T, Error>) -> Result<Step<T>> {
    match result {
        Ok(value) => Ok(Ok(value)),
        // `wasmi` has one trap for both.
        Err(Error::Trap(trap)) if trap.kind == TrapKind::UndefinedElement => {
            Ok(Err(TrapKind::TableOutOfBounds))
        }
        Err(Error::Trap(trap)) => Ok(Err(trap.kind)),
        Err(other) => bail!(other),
    }
}

fn bits(value: Val) -> u128 {
    let reference = matches!(value.ty(), ValType::FuncRef | ValType::ExternRef);
    if reference { value.all_bits().min(1) } else { value.all_bits() }
}
