//! `wasmi`'s side of the comparison.

use super::{Exports, HOST_FUNCTIONS, Step, Words, World, summary, vector};
use anyhow::{Result, bail};
use davit_wasm::TrapKind;
use wasmi::{Config, Engine, Extern, FuncType, Linker, Module, Store, Val, ValType};

pub(super) struct Wasmi {
    store: Store<()>,
    linker: Linker<()>,
}

pub(super) fn engine() -> Engine {
    Engine::new(
        Config::default()
            .set_max_stack_height(1 << 26)
            .set_max_recursion_depth(2000)
            .wasm_wide_arithmetic(true),
    )
}

impl Wasmi {
    pub fn new() -> Result<Self> {
        let engine = engine();
        let mut linker = Linker::new(&engine);
        for (name, params) in HOST_FUNCTIONS {
            let ty = FuncType::new(params.iter().copied(), params.iter().rev().copied());
            linker.func_new("host", name, ty, |_, args, results| {
                results.clone_from_slice(args);
                results.reverse();
                Ok(())
            })?;
        }
        Ok(Self { store: Store::new(&engine, ()), linker })
    }
}

impl World for Wasmi {
    type Export = Extern;

    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<Step<Exports<Extern>>> {
        let module = Module::new(self.store.engine(), bytes)?;
        let instance = match step(self.linker.instantiate_and_start(&mut self.store, &module))? {
            Ok(instance) => instance,
            Err(trap) => return Ok(Err(trap)),
        };
        self.linker.instance(&mut self.store, name, instance)?;
        Ok(Ok(instance
            .exports(&self.store)
            .map(|export| (export.name().into(), export.into_extern()))
            .collect()))
    }

    fn call(&mut self, export: &Extern, words: Words) -> Result<Option<Step<Vec<u128>>>> {
        let Some(func) = export.into_func() else { return Ok(None) };
        let ty = func.ty(&self.store);
        let args = ty.params().iter().map(|&ty| match ty {
            ValType::I32 => Val::I32(words() as i32),
            ValType::I64 => Val::I64(words() as i64),
            ValType::F32 => (words() as i32 as f32).into(),
            ValType::F64 => (words() as i64 as f64).into(),
            ValType::V128 => Val::V128(vector(words).into()),
            other => Val::default_for_ty(other),
        });
        let args: Vec<_> = args.collect();
        let mut results: Vec<_> = ty.results().iter().copied().map(Val::default_for_ty).collect();
        let step = step(func.call(&mut self.store, &args, &mut results))?;
        Ok(Some(step.map(|()| results.iter().map(bits).collect())))
    }

    fn state(&self, export: &Extern) -> Vec<u128> {
        match export {
            Extern::Global(global) => vec![bits(&global.get(&self.store))],
            Extern::Memory(memory) => summary(memory.data(&self.store)),
            Extern::Table(table) => {
                let elements = (0..).map_while(|index| table.get(&self.store, index));
                elements.map(|element| (!element.is_null()).into()).collect()
            }
            Extern::Func(_) => Vec::new(),
        }
    }
}

fn step<T>(result: Result<T, wasmi::Error>) -> Result<Step<T>> {
    use wasmi::TrapCode::*;
    use wasmi::errors::{ErrorKind, InstantiationError};
    let error = match result {
        Ok(value) => return Ok(Ok(value)),
        Err(error) => error,
    };
    Ok(Err(match (error.as_trap_code(), error.kind()) {
        (Some(UnreachableCodeReached), _) => TrapKind::Unreachable,
        (Some(MemoryOutOfBounds), _) => TrapKind::MemoryOutOfBounds,
        (Some(TableOutOfBounds), _)
        | (_, ErrorKind::Instantiation(InstantiationError::ElementSegmentDoesNotFit { .. })) => {
            TrapKind::TableOutOfBounds
        }
        (Some(IndirectCallToNull), _) => TrapKind::UninitializedElement,
        (Some(IntegerDivisionByZero), _) => TrapKind::DivisionByZero,
        (Some(IntegerOverflow), _) => TrapKind::IntegerOverflow,
        (Some(BadConversionToInteger), _) => TrapKind::BadConversion,
        (Some(BadSignature), _) => TrapKind::SignatureMismatch,
        _ => bail!(error),
    }))
}

fn bits(value: &Val) -> u128 {
    match value {
        Val::I32(value) => (*value as u32).into(),
        Val::I64(value) => (*value as u64).into(),
        Val::F32(value) => value.to_bits().into(),
        Val::F64(value) => value.to_bits().into(),
        Val::V128(value) => value.as_u128(),
        Val::FuncRef(func) => (!func.is_null()).into(),
        Val::ExternRef(object) => (!object.is_null()).into(),
    }
}
