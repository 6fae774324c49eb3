//! The `wasm` target: modules from `wasm-smith`, run by Davit and by the `wasmi` interpreter.
//!
//! Each engine instantiates a library, and perhaps a module that imports from it and from the host, and
//! calls their exported functions in turn. After every step its results or trap, and all globals, tables
//! and memory, go into a transcript, and the transcripts must agree. NaNs are canonicalized and fuel is
//! counted by the modules' own code, so nothing is left to the engine: the fuel runs out before either
//! stack does, and limits are small enough for growth to succeed.

mod compiled;
mod generate;
mod reference;

use self::{compiled::Davit, reference::Wasmi};
use super::{Case, Choices, file, settings};
use anyhow::{Context, Result, bail, ensure};
use davit_wasm::{self as davit, TrapKind};
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use wasmi::ValType::{self, F32, F64, I32, I64, V128};

/// The export that fills up a module's fuel.
const REFUEL: &str = "refuel";

/// In a file, this follows each module, and precedes its name.
const REGISTER: &str = "(register \"";

/// The parameters of each function of the module `host`. It returns its arguments in reverse.
const HOST_FUNCTIONS: [(&str, &[ValType]); 4] =
    [("nothing", &[]), ("one", &[I32]), ("mixed", &[F32, I64, F64, I32]), ("vectors", &[V128, I32, V128])];

struct Script {
    /// By name, in the order of instantiation.
    modules: Vec<(String, Vec<u8>)>,
    functions: usize,
    /// Arguments are taken from these in rotation.
    arguments: Vec<u64>,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let arguments = (0..13).map(|_| c.boundary()).collect();
    let [first, second] = c.split();
    let (library, mut functions) = generate::module(&first, None);
    let mut modules = vec![("library".into(), library)];
    if c.one_in(2) {
        let (main, more) = generate::module(&second, Some(&modules[0].1));
        modules.push(("main".into(), main));
        functions += more;
    }
    Box::new(Script { modules, functions, arguments })
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = self.modules.iter().map(|(name, module)| {
            let text = wasmprinter::print_bytes(module).unwrap_or_else(|error| error.to_string());
            format!("{text}{REGISTER}{name}\")\n")
        });
        file::write(f, texts.collect::<String>(), &self.arguments)
    }
}

pub(super) fn read(text: &str) -> Result<Box<dyn Case>> {
    let (mut rest, arguments) = file::read(text)?;
    let mut modules = Vec::new();
    while let Some((module, after)) = rest.split_once(REGISTER) {
        let name;
        (name, rest) = after.split_once("\")").context("a module's name has no end")?;
        modules.push((name.into(), wat::parse_str(module)?));
    }
    ensure!(!modules.is_empty(), "the file has no module");
    Ok(Box::new(Script { modules, functions: 0, arguments }))
}

impl Case for Script {
    fn size(&self) -> usize {
        self.functions
    }

    fn judge(&self) -> Result<()> {
        thread_local! {
            static ENGINES: Vec<(String, Result<davit::Engine, davit::Error>)> =
                settings::all().map(|(name, options)| (name, davit::Engine::new(options))).collect();
        }
        let expected = self.transcript(Wasmi::new()?).context("wasmi")?;
        ENGINES.with(|engines| {
            engines.iter().try_for_each(|(name, engine)| {
                let engine = engine.as_ref().map_err(|error| anyhow::anyhow!("{error}"))?;
                let found = Davit::new(engine).and_then(|world| self.transcript(world));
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

/// An instance's exports, each with its name.
type Exports<T> = Vec<(String, T)>;

/// The words from which arguments are made.
type Words<'a> = &'a mut dyn FnMut() -> u64;

/// An engine's store, as far as the transcript needs it.
trait World {
    /// Something that an instance exports.
    type Export;
    /// Instantiates `bytes`, lets later modules import from it as `name`, and gives its exports in any order.
    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<Step<Exports<Self::Export>>>;
    /// Calls `export`; `None` if it is no function.
    fn call(&mut self, export: &Self::Export, words: Words) -> Result<Option<Step<Vec<u128>>>>;
    /// A global's value, a table's elements, or a memory's size and hash.
    fn state(&self, export: &Self::Export) -> Vec<u128>;
}

impl Script {
    fn transcript<W: World>(&self, mut world: W) -> Result<Vec<String>> {
        let (mut exports, mut refuels) = (Exports::<W::Export>::new(), Vec::new());
        for (module, bytes) in &self.modules {
            let added = match world.add(module, bytes)? {
                Ok(added) => added,
                Err(trap) => {
                    let states =
                        exports.iter().map(|(name, export)| format!("{name} is {:x?}", world.state(export)));
                    return Ok([format!("instantiating {module} traps: {trap}")]
                        .into_iter()
                        .chain(states)
                        .collect());
                }
            };
            for (name, export) in added {
                let list = if name == REFUEL { &mut refuels } else { &mut exports };
                list.push((format!("{module} {name:?}"), export));
            }
            exports.sort_by(|a, b| a.0.cmp(&b.0));
        }
        let (mut lines, mut arguments) =
            (vec!["instantiation succeeds".to_owned()], self.arguments.iter().cycle());
        for (name, export) in exports.iter().chain(&exports) {
            for (_, refuel) in &refuels {
                world.call(refuel, &mut || 0)?;
            }
            if let Some(step) = world.call(export, &mut || arguments.next().copied().unwrap_or(0))? {
                lines.push(format!("{name} gives {step:x?}"));
                let states = exports.iter().map(|(other, export)| (other, world.state(export)));
                lines.extend(states.map(|(other, state)| format!("after {name}, {other} is {state:x?}")));
            }
        }
        Ok(lines)
    }
}

fn vector(words: Words) -> u128 {
    u128::from(words()) | u128::from(words()) << 64
}

fn summary(memory: &[u8]) -> Vec<u128> {
    // Most of a memory stays zero, and finding that out is much cheaper than hashing it.
    const ZEROS: [u8; 1024] = [0; _];
    let used: Vec<_> = memory.chunks(ZEROS.len()).enumerate().filter(|(_, chunk)| *chunk != ZEROS).collect();
    vec![memory.len() as u128, BuildHasherDefault::<DefaultHasher>::new().hash_one(used).into()]
}
