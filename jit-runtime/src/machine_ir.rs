//! Compiles machine IR that a client has written itself, which joins the pipeline after lowering.

use crate::link::{self, Compiled};
use crate::timing::Step;
use crate::worker::Worker;
use crate::{Error, Imports, Jit, Module};
use davit_ir_core::{Declarations, TrapCode};
use davit_ir_lir::text::Import;
use davit_ir_lir::{Allocation, Function, Site, VerifyError};
use davit_ir_ssa::Builder;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

impl Jit {
    /// Verifies, compiles and links `functions`, on this thread. One that comes with an allocation is only
    /// emitted; the others also go through the pipeline's passes over machine IR.
    ///
    /// A symbol stands for the one of `functions` or of `declared` that has its number, and the latter are taken
    /// from `imports`. In the module, a function's id is its index.
    pub fn compile_lir(
        &self,
        functions: &[(&Function, Option<&Allocation>)],
        declared: &[Import],
        imports: &Imports,
    ) -> Result<Module, Error> {
        let (mut decls, mut ids) = (Declarations::default(), HashMap::new());
        let mut taken: HashSet<_> = declared.iter().map(|import| import.symbol).collect();
        for (index, (func, _)) in functions.iter().enumerate() {
            if !taken.insert(func.symbol) {
                let cause = format!("another function or import is also symbol {}", func.symbol);
                return Err(Error::Lir(
                    func.name.clone(),
                    index,
                    VerifyError { site: Site::Function, cause },
                ));
            }
            ids.insert(func.symbol, decls.function(&func.name, func.signature.clone()));
        }
        ids.extend(
            declared
                .iter()
                .map(|import| (import.symbol, decls.import(&import.name, import.signature.clone()))),
        );
        let (decls, recipe, mut builder) = (Arc::new(decls), &self.0.recipe, Builder::default());

        let compile = |(id, &(func, allocation))| {
            // The rest of the pipeline knows a function by its SSA, so it is given one that does nothing.
            builder.begin(&decls, id);
            builder.trap(TrapCode::UNREACHABLE);
            let stand_in = builder.finish()?;
            Worker::with_cached(|worker| worker.compile_lir(recipe, stand_in, func, allocation, &ids))
        };
        let compiled: Vec<Compiled> =
            decls.functions.keys().zip(functions).map(compile).collect::<Result<_, _>>()?;
        let bindings = imports.bind(self, &decls, decls.functions.keys().skip(functions.len()).collect())?;
        recipe.stage(Step::Link, || link::unit(self, &decls, compiled, bindings).map(Module))
    }
}
