//! The source of a module's functions for the back end.
//!
//! Only the sections are read on the calling thread. Each body is validated and translated by whichever
//! worker asks for it, straight from the caller's bytes.
//!
//! A tail call that can leave the instance needs [`Engine::repinning_convention`], which makes every call
//! dearer. Searching the bodies for one would slow down every module, so compiling starts without it, and
//! starts over at the first such operator.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use davit_jit_runtime::ir::FuncDecl;
use davit_jit_runtime::{
    self as jit, Builder, Declarations, EntityRef, FuncId, Linkage, SigId, Source, SourceError,
};
use wasmparser::FuncToValidate;

use super::ModuleInfo;
use super::decode::{Decoded, FEATURES};
use crate::engine::Engine;
use crate::helpers::Helper;
use crate::translate::translate;

/// About how many bytes of a body make one IR instruction.
const BYTES_PER_INSTRUCTION: usize = 4;

/// Validates and compiles all the bodies.
pub(super) fn compile(engine: &Engine, decoded: &Decoded) -> Result<jit::Module, jit::Error> {
    let first = Translation::new(engine, decoded, false);
    // An observer is to see each function once.
    if engine.jit().options().observer.is_some() {
        first.rehearse();
    }
    if !first.must_start_over() {
        let code = engine.jit().compile_module_with(&first, &first.helpers);
        if !first.must_start_over() {
            return code;
        }
    }
    let second = Translation::new(engine, decoded, true);
    engine.jit().compile_module_with(&second, &second.helpers)
}

/// A module while it is compiled. Its declarations are the defined functions and then the helpers.
pub(crate) struct Translation<'a> {
    pub info: &'a ModuleInfo,
    pub declarations: Arc<Declarations>,
    /// The signature for each of the module's types.
    pub signatures: Vec<SigId>,
    decoded: &'a Decoded<'a>,
    helpers: jit::Imports,
    repins: bool,
    /// Whether a tail call that needs repinning has been met without it.
    lacks_repinning: AtomicBool,
}

impl<'a> Translation<'a> {
    fn new(engine: &Engine, decoded: &'a Decoded, repins: bool) -> Self {
        let (info, mut declarations) = (&decoded.info, Declarations::default());
        let signatures: Vec<_> =
            info.types.iter().map(|ty| declarations.signature(engine.signature(ty, repins))).collect();
        declarations.functions.reserve(decoded.bodies.len() + Helper::ALL.len());
        for (index, name) in (info.imported_functions as usize..).zip(&decoded.names) {
            let name = name.map_or_else(|| format!("func{index}"), String::from);
            let sig = signatures[info.functions[index] as usize];
            declarations.functions.push(FuncDecl { name, sig, linkage: Linkage::Local });
        }
        let mut helpers = jit::Imports::new();
        for helper in engine.helpers() {
            helpers.func(declarations.import(helper.name(), helper.signature().clone()), helper);
        }
        let declarations = declarations.into();
        Self { info, declarations, signatures, decoded, helpers, repins, lacks_repinning: false.into() }
    }

    pub fn helper(&self, helper: Helper) -> FuncId {
        FuncId::new(self.decoded.bodies.len() + helper as usize)
    }

    /// Notes that a tail call may pass the context of another instance.
    pub fn need_repinning(&self) {
        if !self.repins {
            self.lacks_repinning.store(true, Relaxed);
        }
    }

    fn must_start_over(&self) -> bool {
        self.lacks_repinning.load(Relaxed)
    }

    /// Translates the bodies up to the first failure, and compiles none.
    fn rehearse(&self) {
        let mut builder = Builder::default();
        (0..self.decoded.bodies.len()).map(FuncId::new).all(|id| {
            builder.begin(&self.declarations, id);
            self.build(id, &mut builder).is_ok()
        });
    }
}

impl Source for Translation<'_> {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.declarations
    }

    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError> {
        let Decoded { bodies, resources, .. } = self.decoded;
        let (body, resources) =
            bodies.get(id.index()).zip(resources.as_ref()).ok_or("the function has no body")?;
        let index = self.info.imported_functions + id.as_u32();
        let ty = self.info.functions[index as usize];
        translate(self, FuncToValidate { resources, index, ty, features: FEATURES }, body.clone(), builder)?;
        if self.must_start_over() { Err("the module needs another convention".into()) } else { Ok(()) }
    }

    /// Wasm is what compilers emit, not what they take in.
    fn is_optimized(&self) -> bool {
        true
    }

    fn size_hint(&self, id: FuncId) -> Option<usize> {
        self.decoded.bodies.get(id.index()).map(|body| body.bytes_remaining() / BYTES_PER_INSTRUCTION)
    }
}
