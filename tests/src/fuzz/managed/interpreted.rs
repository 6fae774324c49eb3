//! Runs the model, following the script of one run of the subject.

use super::Program;
use super::hosts::Call;
use super::world::{self, Departure, SHARING, Script, World};
use anyhow::{Result, bail};
use davit_interp::{Context, Exit, Interpreter, Outcome, Stop};
use davit_ir_core::{Datum, Deopt, Type};

/// Gives the events.
pub fn run(model: &Program, script: &Script) -> Result<Vec<String>> {
    let (decls, mut interpreter) = (&model.module.decls, Interpreter::new(&model.module.functions)?);
    for &(id, host) in &model.hosts {
        interpreter.import_with(id, move |context, args| {
            world::with(|world| {
                let (signature, args, before) = (decls.signature_of(id), args.to_vec(), world.events.len());
                let roots = &mut |visit: &mut dyn FnMut(&mut u64)| context.visit_roots(visit);
                let mut call = Call { signature, args, roots, invalidates: false };
                let outcome = host.run(world, &mut call);
                let events = before..world.events.len();
                if call.invalidates || script.invalid_from.is_some_and(|from| events.contains(&from)) {
                    model.module.functions.iter().for_each(|func| context.invalidate(func.id));
                }
                outcome.inspect_err(|_| abandon(world, &context.described()))
            })
        });
    }
    interpreter
        .on_exit(|exit| world::with(|world| leave(world, exit, &decls.signature_of(exit.function).results)));
    interpreter.on_yield(|context: &mut Context, value| {
        world::with(|world| {
            let mut value = [value];
            world.collect(&mut |visit| context.visit_roots(visit), &mut value, &[Type::Ref]);
            world.resume(value[0], &context.described()[0])
        })
    });

    let args = world::with(|world| world.start(decls, model.main, 0, model.seed));
    world::with(|world| world.script = script.clone());
    // SAFETY: generated code touches only the heap and its own slots, which nothing borrows meanwhile.
    let outcome = match unsafe { interpreter.call(model.main, &args) } {
        Ok(results) => Ok(results),
        Err(Stop::Trap(trap)) => Err(trap.code),
        Err(other) => bail!(other),
    };
    world::with(|world| world.finish(outcome, &decls.signature_of(model.main).results))
}

fn leave(world: &mut World, exit: &mut Exit, results: &[Type]) -> Outcome {
    world.collect(&mut |visit| exit.visit_roots(visit), &mut [], &[]);
    let own = Departure { id: exit.deopt.id, reason: exit.deopt.reason, calls: 1, is_forced: false };
    let departure = match world.script.departures.get(&world::moment(&exit.deopt)) {
        Some(&theirs) if theirs.is_forced => theirs,
        // Of two guards that fail on one snapshot, the later may have been moved above the earlier.
        Some(&theirs) if theirs.reason.0 & SHARING != 0 && theirs.id.0 > own.id.0 => theirs,
        Some(theirs) => Departure { calls: theirs.calls, ..own },
        None => own,
    };
    let described = exit.context.described();
    let (left, waiting) = described.split_at(described.len().min(departure.calls - 1));
    let calls: Vec<_> = left.iter().rev().chain([&exit.deopt]).cloned().collect();
    world.leave(departure, &calls, results).inspect_err(|_| abandon(world, waiting))
}

fn abandon(world: &mut World, frames: &[Deopt]) {
    for (datum, _) in frames.iter().flat_map(Deopt::values).filter(|(_, note)| note.owned) {
        if let Datum::Word(_, word) = datum {
            world.abandoned.push(world.heap.name(word));
        }
    }
}
