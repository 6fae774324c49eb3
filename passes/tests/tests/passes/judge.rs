//! Optimizes a module, and compares what it does with what the original does.
//!
//! A snapshot at position 0 means that the function starts over with the snapshot's values as its
//! arguments. The judge does so, which is how it can tell that a guard was right to fail early.

use davit_interp::{Interpreter, Stop};
use davit_ir_core::*;
use davit_ir_ssa::{Builder, Pass, verify};
use std::cell::{Cell, RefCell};

const WORDS: usize = 32;
const FUEL: u64 = 3000;
const SAMPLES: usize = 200;

pub fn optimize(module: &text::Module, passes: &mut [&mut dyn Pass]) -> Vec<Function> {
    let mut builder = Builder::default();
    let optimize = |func: &Function| {
        builder.adopt(func);
        let body = builder.finish().unwrap();
        for pass in passes.iter_mut() {
            pass.run(body, module);
            body.commit();
            verify(body.func())
                .unwrap_or_else(|error| panic!("after `{}`, {error}, of\n{func}", pass.name()));
        }
        body.func().clone()
    };
    module.functions.iter().map(optimize).collect()
}

/// All that a call lets others see.
#[derive(Debug, PartialEq)]
struct Outcome {
    end: End,
    /// The calls of imports.
    calls: Vec<(FuncId, Vec<u64>)>,
    memory: Vec<u64>,
}

#[derive(Debug, PartialEq)]
enum End {
    Return(Vec<u64>),
    Trap(TrapCode),
    Exit(Vec<ExitFrame>),
    OutOfFuel,
}

pub fn compare(original: &[Function], optimized: &[Function], id: FuncId) {
    let subject = optimized.iter().find(|func| func.id == id).unwrap();
    let [before, after] = [original, optimized].map(with_trapping_accesses);
    let (memory, mut random) = (vec![Cell::new(0u64); WORDS], fastrand::Rng::with_seed(1));
    let (base, mut finished) = (memory.as_ptr().expose_provenance() as u64, 0);
    for _ in 0..SAMPLES {
        let mut argument = |&ty: &Type| match (ty, random.u8(..8)) {
            (Type::Ptr | Type::Ref, 0) => 0,
            (Type::Ref, 1 | 2) => random.u64(..8),
            (Type::Ptr | Type::Ref, _) => base + 8 * random.u64(..3),
            (_, 0) => (ty.sign_bit() + random.u64(..4)).wrapping_sub(2),
            (_, 1) => !random.u64(..4) & ty.mask(),
            _ => random.u64(..5),
        };
        let args: Vec<_> = subject.signature().params.iter().map(&mut argument).collect();
        let contents: Vec<_> = (0..WORDS).map(|_| random.u64(..4)).collect();
        let [expected, actual] = [&before, &after].map(|functions| {
            memory.iter().zip(&contents).for_each(|(word, &bits)| word.set(bits));
            let calls = RefCell::default();
            let mut end = call(functions, id, &args, &memory, &calls);
            if let End::Exit(frames) = &end
                && let [ExitFrame { resume: Resume { position: 0, .. }, values }] = &frames[..]
            {
                let args: Vec<_> = values.iter().map(|value| value.0.bits().unwrap()).collect();
                end = call(&before, id, &args, &memory, &calls);
            }
            Outcome { end, calls: calls.take(), memory: memory.iter().map(Cell::get).collect() }
        });
        // After a stray access of its own, the original has no meaning.
        let is_defined = expected.end != End::Trap(TrapCode::MEMORY_FAULT);
        if is_defined && expected.end != End::OutOfFuel && actual.end != End::OutOfFuel {
            finished += 1;
            let was = original.iter().find(|func| func.id == id).unwrap();
            assert_eq!(expected, actual, "for {args:?} with memory at {base}:\n{was}\nbecame\n{subject}");
        }
    }
    assert!(finished > SAMPLES / 10, "too few calls end in\n{subject}");
}

/// Copies in which a stray access is a trap, not a crash.
fn with_trapping_accesses(functions: &[Function]) -> Vec<Function> {
    let mut functions = functions.to_vec();
    for node in functions.iter_mut().flat_map(|func| func.nodes.values_mut()) {
        if matches!(node.op, Opcode::Load | Opcode::Store) {
            *node = node.with_access(node.access().with(MemFlags::TRAPS));
        }
    }
    functions
}

/// Every import is logged. `scribble` also changes all memory, and `release_all` is a loop of releases.
fn call(
    functions: &[Function],
    id: FuncId,
    args: &[u64],
    memory: &[Cell<u64>],
    calls: &RefCell<Vec<(FuncId, Vec<u64>)>>,
) -> End {
    let (decls, base) = (&functions[0].decls, memory.as_ptr().expose_provenance());
    let mut interpreter = Interpreter::new(functions).unwrap();
    interpreter.set_fuel(Some(FUEL));
    interpreter.allow_access(base..base + 8 * WORDS);
    for (import, decl) in decls.functions.iter().filter(|entry| entry.1.linkage == Linkage::Import) {
        interpreter.import(import, move |args| {
            match decl.name.as_str() {
                "scribble" => memory.iter().for_each(|word| word.set(word.get() + 1)),
                "release_all" => {
                    let array = std::ptr::with_exposed_provenance::<u64>(args[0] as usize);
                    // SAFETY: the pass hands over an aligned stack slot with that many words.
                    for &object in unsafe { std::slice::from_raw_parts(array, args[1] as usize) } {
                        let count = &memory[(object as usize - base) / 8];
                        count.set(count.get().wrapping_sub(1));
                        let destroyed = (decls.find("destroy").unwrap(), vec![object]);
                        calls.borrow_mut().extend((count.get() == 0).then_some(destroyed));
                    }
                    return Ok(Vec::new());
                }
                _ => {}
            }
            calls.borrow_mut().push((import, args.to_vec()));
            Ok(vec![1; decls.signature_of(import).results.len()])
        });
    }
    // SAFETY: every load and store is checked against `memory`, whose cells may be written, and the cases
    // release only objects in it.
    match unsafe { interpreter.call(id, args) } {
        Ok(results) => End::Return(results),
        Err(Stop::Trap(trap)) => End::Trap(trap.code),
        Err(Stop::Exit(deopt)) => End::Exit(deopt.frames),
        Err(Stop::OutOfFuel) => End::OutOfFuel,
        Err(Stop::BadCall(cause)) => panic!("{cause}"),
    }
}
