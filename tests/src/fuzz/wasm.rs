//! The `wasm` target: modules from `wasm-smith`, run by Davit and by the `wasmi` interpreter.
//!
//! Each engine instantiates the module and calls its exported functions in turn. After every step its
//! results or trap, and all globals, tables and memory, go into a transcript, and the transcripts must
//! agree. NaNs are canonicalized and fuel is counted by the module's own code, so nothing is left to the
//! engine: the fuel runs out before either stack does, and limits are small enough for growth to succeed.

use super::{Case, Choices, settings};
use anyhow::{Context, Result, bail, ensure};
use davit_wasm::{self as davit, TrapKind};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

/// How many calls and trips round a loop one call may make.
const FUEL: u32 = 500;
/// The export that fills up the fuel.
const REFUEL: &str = "refuel";

struct Script {
    module: Vec<u8>,
    /// Arguments are taken from these in rotation.
    arguments: Vec<u64>,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let functions = c.pick(&[1, 2, 6]);
    let config = wasm_smith::Config {
        canonicalize_nans: true,
        disallow_traps: !c.one_in(3),
        export_everything: true,
        allow_start_export: c.one_in(8),
        max_imports: 0,
        min_types: 1,
        max_types: 8,
        min_funcs: functions,
        max_funcs: functions,
        max_instructions: c.pick(&[30, 200, 1000]),
        min_globals: c.below(4),
        max_globals: 8,
        min_memories: u32::from(!c.one_in(8)),
        max_memory32_bytes: 4 << 16,
        memory_max_size_required: true,
        max_data_segments: 3,
        max_tables: 3,
        max_table_elements: 40,
        table_max_size_required: true,
        max_element_segments: 3,
        max_elements: 20,
        // Proposals that came after Wasm 2.0, and SIMD.
        compact_imports_enabled: false,
        exceptions_enabled: false,
        extended_const_enabled: false,
        gc_enabled: false,
        memory64_enabled: false,
        relaxed_simd_enabled: false,
        simd_enabled: false,
        tail_call_enabled: false,
        threads_enabled: false,
        wide_arithmetic_enabled: false,
        ..Default::default()
    };
    let arguments = (0..13).map(|_| c.boundary()).collect();
    let words = c.parts(c.pick(&[50, 200, 800]));
    let bytes: Vec<_> = words.iter().flat_map(|c| c.bits().to_le_bytes()).collect();
    let module = wasm_smith::Module::new(config, &mut arbitrary::Unstructured::new(&bytes));
    // Too few bytes can be too few for the minimums above, and then the module is the empty one.
    let module = module.map_or_else(
        |_| b"\0asm\x01\0\0\0".to_vec(),
        |mut module| {
            let fuel = module.ensure_termination(FUEL).expect("every function is valid");
            amend(&module.to_bytes(), fuel).expect("a valid module prints and parses")
        },
    );
    Box::new(Script { module, arguments })
}

/// Adds [`REFUEL`] for the global `fuel`, and canonicalizes the NaNs that promotion and demotion give,
/// which `wasm-smith` leaves as they come.
fn amend(module: &[u8], fuel: u32) -> Result<Vec<u8>> {
    let text = wasmprinter::print_bytes(module)?;
    let mut text = text.trim_end().strip_suffix(')').context("the module has no end")?.to_owned();
    text += &format!("(func (export {REFUEL:?}) i32.const {FUEL} global.set {fuel})");
    for (ty, conversion) in [("f32", "f32.demote_f64"), ("f64", "f64.promote_f32")] {
        let get = format!("global.get ${ty}");
        let canonical =
            format!("{conversion} global.set ${ty} {get} {ty}.const nan {get} {get} {ty}.eq select");
        text = text.replace(conversion, &canonical);
        text += &format!("(global ${ty} (mut {ty}) {ty}.const 0)");
    }
    Ok(wat::parse_str(text + ")")?)
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = wasmprinter::print_bytes(&self.module).unwrap_or_else(|error| error.to_string());
        writeln!(f, "{text};; arguments: {:x?}", self.arguments)
    }
}

impl Case for Script {
    fn judge(&self) -> Result<()> {
        thread_local! {
            static ENGINES: Vec<(String, Result<davit::Engine, davit::Error>)> =
                settings::all().map(|(name, options)| (name, davit::Engine::new(options))).collect();
        }
        let expected = self.transcript(Wasmi::start(&self.module).context("wasmi")?).context("wasmi")?;
        ENGINES.with(|engines| {
            engines.iter().try_for_each(|(name, engine)| {
                let engine = engine.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
                let found = Davit::start(engine, &self.module).and_then(|started| self.transcript(started));
                let found = found.with_context(|| name.clone())?;
                if let Some((ours, theirs)) =
                    found.iter().zip(&expected).find(|(ours, theirs)| ours != theirs)
                {
                    bail!("{name}:\n  Davit: {ours}\n  wasmi: {theirs}");
                }
                ensure!(found.len() == expected.len(), "{name}: the exports differ");
                Ok(())
            })
        })
    }
}

/// What a step gives, unless it traps. A reference counts only as null or not.
type Step<T> = Result<T, TrapKind>;

/// An engine's instance, as far as the transcript needs it.
trait Instance {
    /// The names of the exports, in any order.
    fn names(&self) -> Vec<String>;
    /// Calls `name` with as many of `arguments` as it needs; `None` if it is no function.
    fn call(
        &mut self,
        name: &str,
        arguments: &mut dyn Iterator<Item = u64>,
    ) -> Result<Option<Step<Vec<u64>>>>;
    /// A global's value, a table's elements, or a memory's size and hash.
    fn state(&self, name: &str) -> Vec<u64>;
}

impl Script {
    fn transcript(&self, started: Step<impl Instance>) -> Result<Vec<String>> {
        let mut instance = match started {
            Ok(instance) => instance,
            Err(trap) => return Ok(vec![format!("instantiation traps: {trap}")]),
        };
        let (mut lines, mut names) = (vec!["instantiation succeeds".to_owned()], instance.names());
        let mut arguments = self.arguments.iter().copied().cycle();
        names.sort();
        names.retain(|name| name != REFUEL);
        for name in names.iter().chain(&names) {
            instance.call(REFUEL, &mut std::iter::empty())?;
            if let Some(step) = instance.call(name, &mut arguments)? {
                lines.push(format!("{name:?} gives {step:x?}"));
                let states = names.iter().map(|other| (other, instance.state(other)));
                lines.extend(states.map(|(other, state)| format!("after {name:?}, {other:?} is {state:x?}")));
            }
        }
        Ok(lines)
    }
}

fn summary(memory: &[u8]) -> Vec<u64> {
    // Most of a memory stays zero, and finding that out is much cheaper than hashing it.
    const ZEROS: [u8; 1024] = [0; _];
    let used: Vec<_> = memory.chunks(ZEROS.len()).enumerate().filter(|(_, chunk)| *chunk != ZEROS).collect();
    vec![memory.len() as u64, BuildHasherDefault::<DefaultHasher>::new().hash_one(used)]
}

struct Davit(davit::Store, davit::Instance);

impl Davit {
    fn start(engine: &davit::Engine, bytes: &[u8]) -> Result<Step<Self>> {
        let (module, mut store) = (davit::Module::new(engine, bytes)?, davit::Store::new(engine));
        Ok(Self::step(store.instantiate(&module, &Default::default()))?.map(|instance| Self(store, instance)))
    }

    fn step<T>(result: Result<T, davit::Error>) -> Result<Step<T>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            // `wasmi` has one trap for both.
            Err(davit::Error::Trap(trap)) if trap.kind == TrapKind::UndefinedElement => {
                Ok(Err(TrapKind::TableOutOfBounds))
            }
            Err(davit::Error::Trap(trap)) => Ok(Err(trap.kind)),
            Err(other) => bail!(other),
        }
    }

    fn bits(value: davit::Val) -> u64 {
        let reference = matches!(value.ty(), davit::ValType::FuncRef | davit::ValType::ExternRef);
        if reference { value.bits().min(1) } else { value.bits() }
    }
}

impl Instance for Davit {
    fn names(&self) -> Vec<String> {
        self.0.exports(self.1).map(|export| export.0.to_owned()).collect()
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &mut dyn Iterator<Item = u64>,
    ) -> Result<Option<Step<Vec<u64>>>> {
        use davit::{Val, ValType};
        let Some(func) = self.0.export(self.1, name).and_then(davit::Extern::func) else { return Ok(None) };
        let args = self.0.func_type(func).params().iter().zip(arguments).map(|(ty, bits)| match ty {
            ValType::I32 => Val::I32(bits as i32),
            ValType::I64 => Val::I64(bits as i64),
            ValType::F32 => Val::F32(bits as i32 as f32),
            ValType::F64 => Val::F64(bits as i64 as f64),
            ValType::FuncRef => Val::FuncRef(None),
            ValType::ExternRef => Val::ExternRef(None),
        });
        let args: Vec<_> = args.collect();
        Ok(Some(
            Self::step(self.0.call(func, &args))?
                .map(|results| results.into_iter().map(Self::bits).collect()),
        ))
    }

    fn state(&self, name: &str) -> Vec<u64> {
        match self.0.export(self.1, name) {
            Some(davit::Extern::Global(global)) => vec![Self::bits(self.0.global(global))],
            Some(davit::Extern::Memory(memory)) => summary(self.0.memory(memory)),
            Some(davit::Extern::Table(table)) => {
                (0..).map_while(|index| self.0.table_element(table, index)).map(Self::bits).collect()
            }
            _ => Vec::new(),
        }
    }
}

struct Wasmi(wasmi::Store<()>, wasmi::Instance);

impl Wasmi {
    fn start(bytes: &[u8]) -> Result<Step<Self>> {
        let mut config = wasmi::Config::default();
        let engine = wasmi::Engine::new(config.set_max_stack_height(1 << 26));
        let (module, mut store) = (wasmi::Module::new(&engine, bytes)?, wasmi::Store::new(&engine, ()));
        Ok(Self::step(wasmi::Instance::new(&mut store, &module, &[]))?.map(|instance| Self(store, instance)))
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

    fn bits(value: &wasmi::Val) -> u64 {
        use wasmi::Val;
        match value {
            Val::I32(value) => (*value as u32).into(),
            Val::I64(value) => *value as u64,
            Val::F32(value) => value.to_bits().into(),
            Val::F64(value) => value.to_bits(),
            Val::FuncRef(func) => (!func.is_null()).into(),
            Val::ExternRef(object) => (!object.is_null()).into(),
            Val::V128(_) => unreachable!("SIMD is not generated"),
        }
    }
}

impl Instance for Wasmi {
    fn names(&self) -> Vec<String> {
        self.1.exports(&self.0).map(|export| export.name().to_owned()).collect()
    }

    fn call(
        &mut self,
        name: &str,
        arguments: &mut dyn Iterator<Item = u64>,
    ) -> Result<Option<Step<Vec<u64>>>> {
        use wasmi::{Val, ValType};
        let Some(func) = self.1.get_func(&self.0, name) else { return Ok(None) };
        let ty = func.ty(&self.0);
        let args = ty.params().iter().zip(arguments).map(|(&ty, bits)| match ty {
            ValType::I32 => Val::I32(bits as i32),
            ValType::I64 => Val::I64(bits as i64),
            ValType::F32 => (bits as i32 as f32).into(),
            ValType::F64 => (bits as i64 as f64).into(),
            other => Val::default_for_ty(other),
        });
        let args: Vec<_> = args.collect();
        let mut results: Vec<_> = ty.results().iter().copied().map(Val::default_for_ty).collect();
        let step = Self::step(func.call(&mut self.0, &args, &mut results))?;
        Ok(Some(step.map(|()| results.iter().map(Self::bits).collect())))
    }

    fn state(&self, name: &str) -> Vec<u64> {
        match self.1.get_export(&self.0, name) {
            Some(wasmi::Extern::Global(global)) => vec![Self::bits(&global.get(&self.0))],
            Some(wasmi::Extern::Memory(memory)) => summary(memory.data(&self.0)),
            Some(wasmi::Extern::Table(table)) => (0..)
                .map_while(|index| table.get(&self.0, index))
                .map(|element| (!element.is_null()).into())
                .collect(),
            _ => Vec::new(),
        }
    }
}
