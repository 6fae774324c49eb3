//! Takes one function through the pipeline: build, passes, lower, allocate, emit.
//!
//! A worker owns the buffers of every stage and reuses them. Nothing in it may influence the next
//! function's code, which is why a module's bytes do not depend on how its functions are shared out.

use crate::link::Compiled;
use crate::timing::{Step, Steps, Times};
use crate::{BrokenPass, Error, Options, Stage};
use davit_codegen_x64::{CodeGenerator, Target};
use davit_ir_core::{FuncId, Function};
use davit_ir_ssa::{Body, Builder, Pass, Source, SourceError, verify};
use davit_pass_stress::HookCalls;
use std::cell::Cell;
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
        let steps = Steps::new(options.pipeline.names(options.opt_level));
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
        let mut worker = IDLE.try_with(Cell::take).ok().flatten().unwrap_or_default();
        let result = work(&mut worker);
        // A thread that is ending has nowhere to keep it.
        let _ = IDLE.try_with(|idle| idle.set(Some(worker)));
        result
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
        self.optimize(recipe, source, body)?;
        check_identity(body.func())?;
        recipe.options.stress.apply(body, &mut self.hooks, recipe.stress_hook.get().copied());
        let own_decls =
            Some(&body.func().decls).filter(|decls| !Arc::ptr_eq(decls, source.declarations())).cloned();
        Ok(Compiled { own_decls, ..self.generate(recipe, target, body)? })
    }

    fn optimize(&mut self, recipe: &Arc<Recipe>, source: &dyn Source, body: &mut Body) -> Result<(), Error> {
        let options = &recipe.options;
        if self.recipe.as_ptr() != Arc::as_ptr(recipe) {
            self.passes = options.pipeline.instantiate(options.opt_level);
            self.recipe = Arc::downgrade(recipe);
        }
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

    fn generate(&mut self, recipe: &Recipe, target: &Target, body: &mut Body) -> Result<Compiled, Error> {
        let (generator, options) = (&mut self.generator, &recipe.options);
        recipe.stage(Step::Lower, || {
            body.settle_pointers()?;
            generator.lower(target, body)
        })?;
        recipe.show(body, Stage::Lowered(generator));
        recipe.stage(Step::Allocate, || generator.allocate(options.verify))?;
        recipe.show(body, Stage::Allocated(generator));
        let compiled = recipe.stage(Step::Emit, || {
            generator.emit(options.observer.is_some()).map(|code| Compiled::new(body.func(), code))
        })?;
        recipe.show(body, Stage::Emitted { code: &compiled.code, annotations: generator.annotations() });
        Ok(compiled)
    }
}
