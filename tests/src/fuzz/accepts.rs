//! What the targets that make odd input ask of the compiler: code, or a refusal that is the input's fault.

use super::settings;
use anyhow::{Context, Result};
use davit_ir_core::text::Module;
use davit_jit_runtime::{Error, FunctionList, Imports, Jit};

/// Compiles `module`, which has passed the verifier, in every setting. Nothing is run.
pub(super) fn compile(module: Module) -> Result<()> {
    thread_local! {
        static ENGINES: Vec<(String, Jit)> = settings::all()
            .map(|(name, options)| (name, Jit::with_options(options).expect("the settings suit this machine")))
            .collect();
    }
    let source = FunctionList::new(module.decls, module.functions);
    let attempt = |(name, jit): &(String, Jit)| match jit
        .compile_module_with(&source, Imports::new().allow_missing())
    {
        Err(error) if !is_refusal(&error) => Err(error).context(name.clone()),
        _ => Ok(()),
    };
    ENGINES.with(|engines| engines.iter().try_for_each(attempt))
}

/// What valid IR can ask for that the target cannot do.
fn is_refusal(error: &Error) -> bool {
    const CAUSES: [&str; 7] = [
        "has no body",
        "convention",
        "arguments in registers",
        "generator",
        "a tail call",
        "raw pointer",
        "stack frame is over",
    ];
    !is_ours(error) && CAUSES.iter().any(|cause| error.to_string().contains(cause))
}

/// Whether no input could excuse `error`. The verifier and the checker place theirs "after" a stage.
pub(super) fn is_ours(error: &Error) -> bool {
    matches!(error, Error::Pass(_) | Error::Heap(_)) || error.to_string().contains("`, after ")
}
