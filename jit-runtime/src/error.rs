//! What can go wrong before code runs.

use davit_codegen_x64::{CodegenError, Cpu};
use davit_heap::HeapError;
use davit_ir_core::{ExitId, IrError, Reason, Signature, Type};
use davit_ir_ssa::SourceError;

/// Why an engine, a function or a handle could not be made. The engine stays usable.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The target asks for instructions that this machine lacks.
    #[error("this machine lacks the x86-64 level {0:?}")]
    Cpu(Cpu),
    /// The engine's own threads could not be started.
    #[error("cannot start the compiler's threads: {0}")]
    Threads(String),
    /// The pipeline has no pass of this name, but has these.
    #[error("there is no pass `{0}`, only {names}", names = .1.join(", "))]
    UnknownPass(String, Vec<&'static str>),
    /// A function, as built, breaks a rule.
    #[error(transparent)]
    Ir(#[from] IrError),
    /// The function in machine IR of this name, and at this index, breaks a rule.
    #[error("in function `{0}`, {2}")]
    Lir(String, usize, davit_ir_lir::VerifyError),
    /// A source refused to build a function.
    #[error("in function `{function}`: {error}")]
    Source {
        /// The function's name.
        function: String,
        /// The source's own error.
        error: SourceError,
    },
    /// A source or pass put another function, or other declarations, in the place of this function.
    #[error("in function `{0}`: the body belongs to another function or to other declarations")]
    WrongFunction(String),
    /// A pass was to join the pipeline where the function is not in the form that it works on.
    #[error("the pass `{pass}` must run after `{after}` and before `{before}`")]
    MisplacedPass {
        /// The pass's name.
        pass: &'static str,
        /// The stage that makes its form.
        after: &'static str,
        /// The stage that ends it.
        before: &'static str,
    },
    /// The verifier rejects what a pass left.
    #[error(transparent)]
    Pass(Box<crate::BrokenPass>),
    /// No code can be generated for the target.
    #[error(transparent)]
    Codegen(#[from] CodegenError),
    /// The code cannot be placed in memory.
    #[error(transparent)]
    Heap(#[from] HeapError),
    /// One of [`Options::listeners`](crate::Options::listeners) could not take note of new code.
    #[error("cannot describe new code to a listener: {0}")]
    Listener(std::io::Error),
    /// Nothing was supplied for the import of this name.
    #[error("nothing is supplied for the import `{0}`")]
    MissingImport(String),
    /// A function is imported or called with other types, or another convention, than it has.
    #[error("`{function}` has the signature {}, but is used as {}", describe(.actual), describe(.wanted))]
    Signature {
        /// The function's name.
        function: String,
        /// Its signature.
        actual: Box<Signature>,
        /// What it was taken for.
        wanted: Box<Signature>,
    },
    /// A function is imported from an engine in which its convention has other rules.
    #[error("the function supplied for `{0}` comes from an engine that defines its convention differently")]
    Convention(String),
    /// Code cannot be installed, attached or made a target, because it has been invalidated.
    #[error("the code has been invalidated, or depends on an assumption that has")]
    Invalidated,
    /// A continuation cannot be attached to an exit, for this reason.
    #[error("the continuation does not fit the exit: {0}")]
    Misfit(&'static str),
    /// The parameter of this number cannot be the key of a call cache.
    #[error("the key of a call cache must be passed in a general register, which parameter {0} is not")]
    CacheKey(usize),
    /// An exit was taken in code that has no handler. A trap carries this.
    #[error("`{function}` took exit {} for reason {}, but has no exit handler", .id.0, .reason.0)]
    NoHandler {
        /// The function's name.
        function: String,
        /// The exit's id.
        id: ExitId,
        /// Its reason.
        reason: Reason,
    },
}

impl Error {
    pub(crate) fn signature(function: &str, actual: &Signature, wanted: &Signature) -> Self {
        let (actual, wanted) = (Box::new(actual.clone()), Box::new(wanted.clone()));
        Self::Signature { function: function.into(), actual, wanted }
    }
}

fn describe(signature: &Signature) -> String {
    let list = |types: &[Type]| types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
    let types = format!("({}) -> ({})", list(&signature.params), list(&signature.results));
    match signature.conv.0 {
        0 => types,
        1 => format!("{types} in the C convention"),
        number => format!("{types} in convention {number}"),
    }
}
