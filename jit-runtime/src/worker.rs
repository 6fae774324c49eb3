//! Takes one function through the pipeline: build, passes, lower, passes, allocate, emit.
//!
//! A worker owns the buffers of every stage and reuses them. Nothing in it may influence the next
//! function's code, which is why a module's bytes do not depend on how its functions are shared out.

use crate::link::Compiled;
use crate::timing::{Step, Steps, Times};
use crate::{AnyPass, BrokenPass, Error, Options, Stage};
use davit_codegen_x64::{Code, CodeGenerator, Symbol, Target};
use davit_ir_core::{FuncId, Function, IrError};
use davit_ir_lir::{self as lir, Site, VerifyError};
use davit_ir_ssa::{Body, Builder, Pass, Source, SourceError, verify};
use davit_pass_stress::HookCalls;
use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

/// What all the workers of an engine share.
pub(crate) struct Recipe {
    pub options: Options,
    pub times: Option<Times>,
    /// The address of the function that the stress modes call, if they need one.
    pub stress_hook: OnceLock<usize>,
    steps: Steps,
}

impl Recipe {
    pub fn new(options: Options) -> Self {
        let steps = Steps::new(options.pipeline.names_by_kind(options.opt_level));
        Self {
            times: options.time_stages.then(|| Times::new(&steps)),
            stress_hook: OnceLock::new(),
            steps,
            options,
        }
    }

    /// Does `work` in a span of its own, and times it if that is asked for.
    #[inline]
    pub fn stage<T>(&self, step: Step, work: impl FnOnce() -> T) -> T {
        let _span = tracing::trace_span!("stage", name = self.steps.name(step)).entered();
        let timer = self.times.as_ref().map(|times| (times, Instant::now()));
        let result = work();
        if let Some((times, start)) = timer {
            times.add(self.steps.index(step), start);
        }
        result
    }

    #[inline]
    fn show(&self, body: &Body, stage: Stage<'_>) {
        if let Some(observer) = &self.options.observer {
            observer(body, stage);
        }
    }
}

/// One thread's passes and code generator.
#[derive(Default)]
pub(crate) struct Worker {
    /// Whose passes these are.
    recipe: Weak<Recipe>,
    passes: Vec<Box<dyn Pass>>,
    lir_passes: Vec<Box<dyn lir::Pass>>,
    hooks: HookCalls,
    pub generator: CodeGenerator,
}

thread_local! {
    static IDLE: Cell<Option<Box<Worker>>> = const { Cell::new(None) };
}

impl Worker {
    /// Lends this thread's own worker. It is out of its place meanwhile, so a nested call gets a new
    /// one, and a panic discards it with whatever state it was in.
    pub fn with_cached<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        let mut worker = Self::take();
        let result = work(&mut worker);
        worker.put_back();
        result
    }

    fn take() -> Box<Self> {
        IDLE.try_with(Cell::take).ok().flatten().unwrap_or_default()
    }

    fn put_back(self: Box<Self>) {
        // A thread that is ending has nowhere to keep it.
        let _ = IDLE.try_with(|idle| idle.set(Some(self)));
    }

    /// Compiles the function `id` of `source`, which `build` leaves in `builder`.
    pub fn compile(
        &mut self,
        recipe: &Arc<Recipe>,
        target: &Target,
        source: &dyn Source,
        id: FuncId,
        builder: &mut Builder,
        build: impl FnOnce(&mut Builder) -> Result<(), SourceError>,
    ) -> Result<Compiled, Error> {
        let name = source.declarations().functions.get(id).map_or("", |decl| &decl.name);
        let _span = tracing::debug_span!("function", name, id = id.as_u32()).entered();
        // Linking trusts the ids in the code, and keeps only the source's constant data alive.
        let check_identity = |func: &Function| {
            let same = func.id == id && Arc::ptr_eq(&func.decls, source.declarations());
            if same { Ok(()) } else { Err(Error::WrongFunction(name.into())) }
        };

        let body = recipe.stage(Step::Build, || {
            build(builder).map_err(|error| Error::Source { function: name.into(), error })?;
            check_identity(builder.func())?;
            Ok::<_, Error>(builder.finish()?)
        })?;
        recipe.show(body, Stage::Built);
        self.follow(recipe);
        self.optimize(recipe, source, body)?;
        check_identity(body.func())?;
        recipe.options.stress.apply(body, &mut self.hooks, recipe.stress_hook.get().copied());
        let own_decls =
            Some(&body.func().decls).filter(|decls| !Arc::ptr_eq(decls, source.declarations())).cloned();
        recipe.stage(Step::Lower, || {
            body.settle_pointers()?;
            self.generator.lower(target, body)
        })?;
        recipe.show(body, Stage::Lowered(&self.generator));
        self.allocate(recipe, body)?;
        let mut compiled = self.emit(recipe, body)?;
        if !self.lir_passes.is_empty() {
            let decls = &body.func().decls;
            resolve(&mut compiled.code, |id| decls.functions.is_valid(id).then_some(id))
                .map_err(|error| in_function(body, error))?;
        }
        recipe.show(body, Stage::Emitted { code: &compiled.code, annotations: self.generator.annotations() });
        Ok(Compiled { own_decls, ..compiled })
    }

    /// Compiles `func`, which is known as `stand_in`, and whose symbols stand for `ids`.
    pub fn compile_lir(
        &mut self,
        recipe: &Arc<Recipe>,
        stand_in: &Body,
        func: &lir::Function,
        allocation: Option<&lir::Allocation>,
        ids: &HashMap<u32, FuncId>,
    ) -> Result<Compiled, Error> {
        let (target, id) = (&recipe.options.target, stand_in.func().id);
        let _span = tracing::debug_span!("function", name = func.name, id = id.as_u32()).entered();
        let refuse = |error| Error::Lir(func.name.clone(), id.as_u32() as usize, error);
        let loaded = recipe.stage(Step::Build, || match allocation {
            Some(allocation) => self.generator.load_allocated(target, func, allocation),
            None => self.generator.load(target, func),
        });
        loaded.map_err(refuse)?;
        if allocation.is_some() {
            recipe.show(stand_in, Stage::Allocated(&self.generator));
        } else {
            recipe.show(stand_in, Stage::Loaded(&self.generator));
            self.follow(recipe);
            self.allocate(recipe, stand_in)?;
        }
        let mut compiled = self.emit(recipe, stand_in)?;
        resolve(&mut compiled.code, |symbol| ids.get(&symbol.as_u32()).copied()).map_err(refuse)?;
        recipe.show(
            stand_in,
            Stage::Emitted { code: &compiled.code, annotations: self.generator.annotations() },
        );
        Ok(compiled)
    }

    /// Makes the passes those of `recipe`.
    #[inline]
    fn follow(&mut self, recipe: &Arc<Recipe>) {
        if self.recipe.as_ptr() != Arc::as_ptr(recipe) {
            self.passes.clear();
            self.lir_passes.clear();
            for pass in recipe.options.pipeline.instantiate(recipe.options.opt_level) {
                match pass {
                    AnyPass::Ssa(pass) => self.passes.push(pass),
                    AnyPass::Lir(pass) => self.lir_passes.push(pass),
                }
            }
            self.recipe = Arc::downgrade(recipe);
        }
    }

    fn optimize(&mut self, recipe: &Recipe, source: &dyn Source, body: &mut Body) -> Result<(), Error> {
        let options = &recipe.options;
        for (index, pass) in self.passes.iter_mut().enumerate() {
            let before = options.verify.then(|| body.func().clone());
            recipe.stage(Step::Pass(index), || {
                pass.run(body, source);
                body.commit();
            });
            let pass = recipe.steps.name(Step::Pass(index));
            recipe.show(body, Stage::Pass(pass));
            if let Some(before) = before {
                verify(body.func()).map_err(|error| {
                    let (before, after) = (format!("{before:#}"), format!("{:#}", body.func()));
                    Error::Pass(Box::new(BrokenPass { pass, error, before, after }))
                })?;
            }
        }
        Ok(())
    }

    /// Runs the passes over machine IR, and then the allocator.
    fn allocate(&mut self, recipe: &Recipe, body: &Body) -> Result<(), Error> {
        let (generator, options) = (&mut self.generator, &recipe.options);
        for (index, pass) in self.lir_passes.iter_mut().enumerate() {
            let before = options.verify.then(|| generator.listing().to_string());
            recipe.stage(Step::LirPass(index), || generator.run_pass(&mut **pass, false))?;
            let pass = recipe.steps.name(Step::LirPass(index));
            recipe.show(body, Stage::LirPass(pass, generator));
            if let Some(before) = before {
                generator.verify().map_err(|error| {
                    let (listing, site, mut error) =
                        (generator.listing(), error.site, in_function(body, error));
                    if let Site::Inst(inst) | Site::Operand(inst, _) = site {
                        error.place += &format!(" (`{}`)", listing.inst(inst));
                    }
                    Error::Pass(Box::new(BrokenPass { pass, error, before, after: listing.to_string() }))
                })?;
            }
        }
        recipe.stage(Step::Allocate, || generator.allocate(options.verify))?;
        recipe.show(body, Stage::Allocated(generator));
        Ok(())
    }

    fn emit(&mut self, recipe: &Recipe, body: &Body) -> Result<Compiled, Error> {
        let annotate = recipe.options.observer.is_some();
        Ok(recipe.stage(Step::Emit, || {
            self.generator.emit(annotate).map(|code| Compiled::new(body.func(), code))
        })?)
    }
}

/// Replaces each symbol in `code` with the function that `declared` gives for it. Linking trusts those.
fn resolve(code: &mut Code, declared: impl Fn(FuncId) -> Option<FuncId>) -> Result<(), VerifyError> {
    for reloc in &mut code.relocs {
        if let Symbol::Function(symbol) = &mut reloc.symbol {
            match declared(*symbol) {
                Some(id) => *symbol = id,
                None => {
                    return Site::Function.fail(format!("nothing is declared as symbol {}", symbol.as_u32()));
                }
            }
        }
    }
    Ok(())
}

fn in_function(body: &Body, VerifyError { site, cause }: VerifyError) -> IrError {
    IrError { function: body.func().name().into(), place: site.to_string(), cause, value: None }
}
