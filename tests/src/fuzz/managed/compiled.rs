//! Compiles and runs the subject, and notes the script that the model is to follow.

use super::Program;
use super::heap::FRAME;
use super::hosts::{Call, Host};
use super::world::{self, Departure, GLOBALS, INLINED, Outcome, SHARING, Script};
use anyhow::{Context, Result};
use davit_ir_core::{Effects, Node, Status, Type::*};
use davit_jit_runtime::*;
use davit_pass_generators::{FrameSpec, Split, split};
use davit_pass_refcount::BatchReleases;
use std::cell::RefCell;
use std::collections::HashSet;
use std::sync::Arc;

thread_local! {
    /// The module that is running.
    static RUNNING: RefCell<Option<Module>> = const { RefCell::new(None) };
}

/// The subject's functions, with its generator split.
pub struct Subject<'a> {
    program: &'a Program,
    source: FunctionList,
    split: Option<Split>,
    /// Whatever a call may name.
    named: HashSet<FuncId>,
}

impl<'a> Subject<'a> {
    pub fn new(program: &'a Program) -> Result<Self> {
        let (mut decls, mut functions) = (program.module.decls.clone(), program.module.functions.clone());
        let spec = FrameSpec { context: 1, offset: FRAME, ..FrameSpec::default() };
        let generator = functions.pop_if(|_| program.is_generator);
        let split = generator.map(|generator| split(&generator, &spec)).transpose()?;
        if let Some(Split { start, resume, .. }) = &split {
            decls = start.decls.clone();
            functions.iter_mut().for_each(|func| func.decls = decls.clone());
            functions.extend([start.clone(), resume.clone()]);
        }
        let nodes = functions.iter().flat_map(|func| func.nodes.values());
        let calls = nodes.filter(|node| node.op.has(Effects::CALLS) || node.op == Opcode::FuncAddr);
        let named = calls.map(Node::func).collect();
        Ok(Self { program, source: FunctionList::new(decls, functions), split, named })
    }
}

/// The subject, compiled in one way.
pub struct Engine<'a> {
    subject: &'a Subject<'a>,
    jit: Jit,
    imports: Imports,
    module: Option<Module>,
}

impl<'a> Engine<'a> {
    pub fn new(subject: &'a Subject<'a>, mut options: Options) -> Result<Self> {
        let program = subject.program;
        options.target.frame_pointers = program.frame_pointers;
        for convention in &program.conventions {
            options.target.add_convention(convention.clone())?;
        }
        if program.batches_releases {
            let pass = || BatchReleases::new("destroy", "release_all").shortest_run(2);
            options.pipeline.push(&[OptLevel::Full], pass);
        }
        // SAFETY: the handler gives results of the right types, whose references are objects.
        options.on_exit = Some(unsafe { ExitHandler::new(leave) });
        options.on_abandoned = Some(Arc::new(|jit, value| {
            collect(jit);
            world::with(|world| world.abandoned.push(world.heap.name(value.bits())));
        }));
        let (jit, mut imports) = (Jit::with_options(options)?, Imports::new());
        let decls = subject.source.declarations();
        for &(id, host) in &program.hosts {
            if subject.named.contains(&id) || host == Host::ReleaseAll && program.batches_releases {
                imports.func(id, &host_function(&jit, host, decls.signature_of(id).clone())?);
            } else {
                // SAFETY: nothing calls it.
                unsafe { imports.address(id, 0) };
            }
        }
        if let Some(Split { attach, .. }) = subject.split {
            // SAFETY: it does nothing. The module is kept alive by other means.
            let ignore =
                unsafe { jit.host_function("attach", decls.signature_of(attach).clone(), |_| Ok(())) };
            imports.func(attach, &ignore?);
        }
        Ok(Self { subject, jit, imports, module: None })
    }

    /// The code, compiled anew if it has been invalidated.
    pub fn module(&mut self) -> Result<Module> {
        let valid = self.module.take().filter(|module| module.funcs().all(|func| func.is_valid()));
        let compile = || self.jit.compile_module_with(&self.subject.source, &self.imports);
        Ok(self.module.insert(valid.map_or_else(compile, Ok)?).clone())
    }

    /// Attaches to `site` a continuation that collects, and then exits with the frames that it was given.
    pub fn attach(&self, site: &ExitSite, is_general: bool, flags: CallFlags) -> Result<Continuation> {
        let (mut b, resumed) = if is_general { site.general_continuation() } else { site.continuation() };
        let moves = |call: &HostCall<'_>| {
            collect(call.jit());
            Ok(())
        };
        // SAFETY: it has no results, and uses little stack.
        let moves =
            b.import(&unsafe { self.jit.managed_host_function("collect", Signature::default(), moves) }?);
        b.call_with(flags, moves, &[]);
        let snapshot = resumed.frames.iter().fold(None, |caller, frame| {
            let values = frame.values.iter().copied().zip(frame.notes.iter().copied());
            Some(b.snapshot_noted(caller, frame.resume, values))
        });
        b.set_next_exit_id(site.id());
        b.exit(snapshot.context("the exit has no frames")?, site.reason());
        Ok(b.attach()?)
    }

    /// Gives the events and the script.
    pub fn run(&mut self) -> Result<(Vec<String>, Script)> {
        let (module, Subject { program, source, split, .. }) = (self.module()?, self.subject);
        let layout = split.as_ref().map(|split| split.layout.clone());
        let args = world::with(|world| {
            let words = layout.as_ref().map_or(0, |layout| layout.words());
            let args = world.start(source.declarations(), program.main, words, program.seed);
            world.heap.layout = layout;
            args
        });
        RUNNING.set(Some(module));
        let mut outcome = call(program.main, args).map_err(code);
        if let Some(split) = split {
            outcome = outcome.and_then(|holder| self.drain(split, holder[0]));
        }
        RUNNING.set(None);
        let results = &source.declarations().signature_of(program.main).results;
        world::with(|world| Ok((world.finish(outcome, results)?, std::mem::take(&mut world.script))))
    }

    /// Resumes the generator, which has just yielded `value`, until it returns.
    fn drain(&self, split: &Split, mut value: u64) -> Outcome {
        loop {
            let args = world::with(|world| {
                let mut words = [value];
                world.collect(&mut |visit| visit_roots(&self.jit, visit), &mut words, &[Ref]);
                let holder = world.globals[GLOBALS];
                let frames = split.layout.decode(&world.heap.frame(holder)).unwrap_or_default();
                let resumed = world.resume(words[0], &frames);
                resumed.map(|(sent, is_error)| vec![world.heap.control(), holder, sent, is_error.into()])
            })?;
            let results = call(split.resume.id, args).map_err(code)?;
            value = results[0];
            if results[1] != Status::Yielded as u64 {
                return Ok(vec![value]);
            }
        }
    }
}

/// Moves every object.
pub fn collect(jit: &Jit) {
    world::with(|world| world.collect(&mut |visit| visit_roots(jit, visit), &mut [], &[]));
}

fn visit_roots(jit: &Jit, visit: &mut dyn FnMut(&mut u64)) {
    // SAFETY: only safepoints collect, and the heap moves objects and does nothing else.
    unsafe { jit.stop_the_world().visit_roots(visit) }.expect("the stack can be walked");
}

fn running() -> Module {
    RUNNING.with_borrow(Clone::clone).expect("a module is running")
}

fn call(id: FuncId, mut words: Vec<u64>) -> Result<Vec<u64>, Trap> {
    let func = running().func(id).expect("the function is local");
    let results = func.signature().result_words();
    words.resize(words.len().max(results), 0);
    // SAFETY: generated code touches only the heap and its own slots, which nothing borrows meanwhile.
    unsafe { func.call(&mut words) }?;
    Ok(words[..results].to_vec())
}

fn code(trap: Trap) -> TrapCode {
    trap.code().unwrap_or_else(|| panic!("the trap has no code: {trap}"))
}

fn host_function(jit: &Jit, host: Host, signature: Signature) -> Result<Func, Error> {
    let (own, params) = (signature.clone(), signature.param_words());
    if !host.collects() {
        let plain = move |words: &mut [u64]| {
            let results = serve(host, &own, words[..params].to_vec(), None)?;
            words[..results.len()].copy_from_slice(&results);
            Ok(())
        };
        // SAFETY: results have the right types and their references are objects, and it uses little stack.
        return unsafe { jit.host_function("host", signature, plain) };
    }
    let managed = move |host_call: &HostCall<'_>| {
        let args = (0..params).map(|index| host_call.arg(index)).collect();
        let results = match host {
            Host::Through(id) => call(id, args)?,
            _ => serve(host, &own, args, Some(host_call.jit()))?,
        };
        results.into_iter().enumerate().for_each(|(index, bits)| host_call.set_result(index, bits));
        if matches!(host, Host::Through(_)) {
            collect(host_call.jit());
        }
        Ok(())
    };
    // SAFETY: as above.
    unsafe { jit.managed_host_function("host", signature, managed) }
}

fn serve(host: Host, signature: &Signature, args: Vec<u64>, jit: Option<&Jit>) -> Result<Vec<u64>, Trap> {
    let func = running().funcs().next().expect("a module has a function");
    let roots = &mut |visit: &mut dyn FnMut(&mut u64)| visit_roots(jit.expect("the host collects"), visit);
    let mut call = Call { signature, args, roots, invalidates: false };
    let outcome = world::with(|world| {
        if !func.is_valid() && host != Host::ReleaseAll {
            world.script.invalid_from.get_or_insert(world.events.len());
        }
        host.run(world, &mut call)
    });
    if call.invalidates {
        func.invalidate().map_err(Trap::host)?;
    }
    Ok(outcome?)
}

fn leave(exit: &Exit<'_>) -> Result<Vec<u64>, Trap> {
    collect(exit.jit());
    let (deopt, func, stress) = (exit.to_deopt(), exit.site().func(), &exit.jit().options().stress);
    let (moment, types) = (world::moment(&deopt), &func.signature().results);
    let calls = deopt.frames.iter().filter(|frame| frame.resume.function != INLINED).count();
    // A guard's reason is the position of its own snapshot, so one with another snapshot has been moved.
    let has_moved = u32::from(deopt.reason.0 & !SHARING) != moment.0;
    let is_forced = stress.fail_guards.is_some()
        || stress.invalidate.is_some()
        || has_moved && exit.jit().options().opt_level != OptLevel::O0;
    let departure = Departure { id: deopt.id, reason: deopt.reason, calls, is_forced };
    let mut results = world::with(|world| {
        world.script.departures.insert(moment, departure);
        world.leave(departure, &[deopt], types)
    })?;
    if func.name().ends_with(".resume") {
        results[1] = Status::Returned as u64;
    }
    Ok(results)
}
