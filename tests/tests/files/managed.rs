//! What stands in for a managed language: an exit handler, a collector, and the splitting of generators.

use anyhow::Result;
use davit_interp::Interpreter;
use davit_jit_runtime::ir::text::Module;
use davit_jit_runtime::ir::{Datum, Deopt};
use davit_jit_runtime::*;
use davit_pass_generators::{FrameSpec, split};
use std::cell::RefCell;

thread_local! {
    static EXITS: RefCell<Vec<Deopt>> = const { RefCell::new(Vec::new()) };
}

/// The exits that this thread has taken since it last asked.
pub fn take_exits() -> Vec<Deopt> {
    EXITS.take()
}

/// Records an exit, and makes up `count` results from it.
fn handle(mut deopt: Deopt, count: usize) -> Vec<u64> {
    // Settling may give a pointer another base.
    for datum in deopt.values_mut().filter(|datum| matches!(datum, Datum::Interior { .. })) {
        *datum = Datum::Word(Type::Ptr, datum.bits().unwrap());
    }
    let sum = deopt.values().filter_map(|value| value.0.bits()).fold(1, u64::wrapping_add);
    EXITS.with_borrow_mut(|exits| exits.push(deopt));
    (0..count as u64).map(|index| sum.wrapping_add(index)).collect()
}

fn relocate(word: &mut u64) {
    if *word >= 0x10000 {
        *word = word.wrapping_add(0x1000);
    }
}

/// The imports that this module supplies, each with whether it collects.
fn supplied(decls: &Declarations) -> impl Iterator<Item = (FuncId, bool)> {
    let ids =
        decls.functions.iter().filter(|(_, decl)| matches!(&*decl.name, "collect" | "attach_generator"));
    ids.map(|(id, decl)| (id, decl.name == "collect"))
}

pub fn supply(jit: &Jit, imports: &mut Imports, decls: &Declarations) -> Result<()> {
    // SAFETY: the files take any results from an exit, and its `collect` is a safepoint.
    unsafe {
        imports.allow_missing().on_exit(ExitHandler::new(|exit| {
            Ok(handle(exit.to_deopt(), exit.site().func().signature().result_words()))
        }));
        for (id, collects) in supplied(decls) {
            let host = jit.managed_host_function("host", decls.signature_of(id).clone(), move |call| {
                if collects {
                    call.jit().stop_the_world().visit_roots(relocate).map_err(Trap::host)
                } else {
                    Ok(())
                }
            })?;
            imports.func(id, &host);
        }
    }
    Ok(())
}

pub fn link<'a>(interpreter: &mut Interpreter<'a>, decls: &'a Declarations) {
    interpreter
        .on_exit(|exit| Ok(handle(exit.deopt.clone(), decls.signature_of(exit.function).result_words())));
    for (id, collects) in supplied(decls) {
        interpreter.import_with(id, move |context, _| {
            if collects {
                context.visit_roots(relocate);
            }
            Ok(Vec::new())
        });
    }
}

/// Splits each generator `g`, and makes the imports `g.start` and `g.resume` stand for its halves.
pub fn split_generators(module: &mut Module) -> Result<()> {
    let mut halves = Vec::new();
    for index in 0..module.functions.len() {
        let func = &mut module.functions[index];
        if func.nodes.values().any(|node| node.is_yield()) {
            func.decls = module.decls.clone();
            let parts = split(func, &FrameSpec::default())?;
            let import = |half| module.decls.find(&format!("{}.{half}", func.name()));
            halves.extend([(import("start"), parts.start.id), (import("resume"), parts.resume.id)]);
            (module.decls, *func) = (parts.start.decls.clone(), parts.start);
            module.functions.push(parts.resume);
        }
    }
    for func in &mut module.functions {
        func.decls = module.decls.clone();
        for call in func.nodes.values_mut().filter(|node| node.op == Opcode::Call) {
            if let Some(half) = halves.iter().find(|half| half.0 == Some(call.func())) {
                call.args[2] = Value::new(half.1.index());
            }
        }
    }
    Ok(())
}
