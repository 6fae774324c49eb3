//! Runs a program in every form, and compares results, traps and memory with the interpreter's.

use super::arena::{Arena, INVARIANT};
use super::{Program, native};
use crate::fuzz::settings;
use anyhow::{Context, Result, bail, ensure};
use davit_interp::{Interpreter, Stop};
use davit_ir_core::{FuncId, Linkage, TrapCode, text};
use davit_jit_runtime::{Builder, FunctionList, Imports, Jit, Options, Source};

/// Far more instructions than a generated function runs.
const FUEL: u64 = 100_000_000;

type Results = Result<Vec<u64>, TrapCode>;

struct Outcome {
    results: Results,
    memory: Vec<u8>,
}

pub(super) fn judge(program: &Program) -> Result<()> {
    let arena = Arena::map(program.base).context("cannot map the arena")?;
    let mut judge = Judge { program, arena, expected: Vec::new() };
    judge.interpret(&program.plain).context("the plain form, interpreted")?;
    // What seldom finds anything new is done for some programs, or in some settings, so that more can be tried.
    let mut random = fastrand::Rng::with_seed(program.contents);
    let tries_text = random.u8(..8) == 0;
    if tries_text {
        judge
            .interpret(&reparse(&program.plain)?)
            .context("the plain form, printed, parsed and interpreted")?;
    }
    let built = build(program)?;
    let shown = |how: &str| format!("; The built form:\n{built}\nthe built form, {how}");
    judge.interpret(&built).with_context(|| shown("interpreted"))?;
    if tries_text {
        reparse(&built).with_context(|| shown("printed"))?;
    }

    let plain = FunctionList::new(program.plain.decls.clone(), program.plain.functions.clone());
    let chosen = random.usize(..settings::all().count());
    for (index, (name, options)) in settings::sampled(program.contents).enumerate() {
        let (jit, imports) = engine(program, options)?;
        judge.run(&jit, &imports, program).with_context(|| shown(&name))?;
        if index == chosen {
            judge.run(&jit, &imports, &plain).with_context(|| format!("the plain form, {name}"))?;
        }
    }
    Ok(())
}

fn reparse(module: &text::Module) -> Result<text::Module> {
    let printed = module.to_string();
    let parsed = text::parse(&printed)?;
    ensure!(parsed.to_string() == printed, "after parsing, it prints as:\n{parsed}");
    Ok(parsed)
}

fn build(program: &Program) -> Result<text::Module> {
    let (decls, mut builder, mut functions) = (program.plain.decls.clone(), Builder::default(), Vec::new());
    for func in &program.plain.functions {
        builder.begin(&decls, func.id);
        program.build(func.id, &mut builder).map_err(anyhow::Error::from_boxed)?;
        functions.push(builder.finish()?.func().clone());
    }
    Ok(text::Module { decls, functions })
}

fn engine(program: &Program, mut options: Options) -> Result<(Jit, Imports)> {
    options.target.frame_pointers = program.frame_pointers;
    for convention in &program.conventions {
        options.target.add_convention(convention.clone())?;
    }
    program.customs.iter().for_each(|custom| options.target.define(&custom.name, custom.instruction()));
    let (jit, mut imports, natives) = (Jit::with_options(options)?, Imports::new(), native::all());
    let decls = &program.plain.decls;
    for (id, decl) in decls.functions.iter().filter(|(_, decl)| decl.linkage == Linkage::Import) {
        if let Some(native) = natives.iter().find(|native| native.name == decl.name) {
            // SAFETY: the import was declared with this function's signature, and it uses little stack.
            unsafe { imports.address(id, native.address) };
            continue;
        }
        let signature = decls[decl.sig].clone();
        let (params, results) = (signature.param_words(), meaning(program, id));
        let host = move |words: &mut [u64]| {
            let results = results(&words[..params]);
            words[..results.len()].copy_from_slice(&results);
            Ok(())
        };
        // SAFETY: callers treat the results as mere data, and the closure uses little stack.
        imports.func(id, &unsafe { jit.host_function(&decl.name, signature, host) }?);
    }
    Ok((jit, imports))
}

/// What the import `id` gives for its arguments.
fn meaning(program: &Program, id: FuncId) -> impl Fn(&[u64]) -> Vec<u64> + use<> {
    let decls = &program.plain.decls;
    let (name, results) = (&decls.functions[id].name, decls.signature_of(id).results.clone());
    let custom = program.customs.iter().find(|custom| custom.name == *name).cloned();
    // A host function starts with two pointers, of which one may differ from run to run.
    let skipped = if name.starts_with("host") { 2 } else { 0 };
    move |args| {
        custom
            .as_ref()
            .map_or_else(|| native::scramble(&args[skipped..], &results), |custom| custom.results(args))
    }
}

struct Judge<'a> {
    program: &'a Program,
    arena: Arena,
    /// The outcome of each call in the first form that made it.
    expected: Vec<Outcome>,
}

impl Judge<'_> {
    fn interpret(&mut self, module: &text::Module) -> Result<()> {
        let mut interpreter = Interpreter::new(&module.functions)?;
        interpreter.allow_access(self.arena.accessible());
        for (id, _) in module.decls.functions.iter().filter(|(_, decl)| decl.linkage == Linkage::Import) {
            let results = meaning(self.program, id);
            interpreter.import(id, move |args| Ok(results(args)));
        }
        self.compare(|id, args| {
            interpreter.set_fuel(Some(FUEL));
            // SAFETY: generated code touches only the arena, its own initialized slots and constant data.
            match unsafe { interpreter.call(id, args) } {
                Ok(results) => Ok(Ok(results)),
                Err(Stop::Trap(trap)) => Ok(Err(trap.code)),
                Err(other) => bail!(other),
            }
        })
    }

    fn run(&mut self, jit: &Jit, imports: &Imports, source: &dyn Source) -> Result<()> {
        let module = jit.compile_module_with(source, imports)?;
        self.compare(|id, args| {
            let func = module.func(id).context("a local function is missing")?;
            let (mut words, count) = (args.to_vec(), func.signature().result_words());
            words.resize(args.len().max(count), 0);
            // SAFETY: as for interpreting, and it calls only this module's functions and imports.
            match unsafe { func.call(&mut words) } {
                Ok(()) => Ok(Ok(words[..count].to_vec())),
                Err(trap) => Ok(Err(trap.code().context("the trap has no code")?)),
            }
        })
    }

    fn compare(&mut self, mut call: impl FnMut(FuncId, &[u64]) -> Result<Results>) -> Result<()> {
        for (index, (id, args)) in self.program.calls.iter().enumerate() {
            self.arena.reset(self.program.contents);
            let found = Outcome { results: call(*id, args)?, memory: self.arena.observed() };
            let Some(expected) = self.expected.get(index) else {
                self.expected.push(found);
                continue;
            };
            let (ours, theirs) = (&found.results, &expected.results);
            ensure!(ours == theirs, "call {index} gives {ours:x?}, not {theirs:x?} (in hexadecimal)");
            let mut bytes = (INVARIANT..).zip(found.memory.iter().zip(&expected.memory));
            if let Some((offset, (ours, theirs))) = bytes.find(|(_, (ours, theirs))| ours != theirs) {
                bail!("call {index} leaves {ours:#x}, not {theirs:#x}, at offset {offset}");
            }
        }
        Ok(())
    }
}
