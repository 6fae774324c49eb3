//! A compiled module, and the source of its functions for the back end.
//!
//! Only the sections are read on the calling thread. Each body is validated and translated by whichever
//! worker asks for it, straight from the caller's bytes.

mod decode;
mod info;

use std::sync::Arc;

use davit_jit_runtime::ir::FuncDecl;
use davit_jit_runtime::{
    self as jit, Builder, Declarations, EntityRef, FuncId, Linkage, SigId, Source, SourceError,
};
use wasmparser::{BinaryReader, FuncToValidate, ValidatorResources};

use self::decode::{Decoded, FEATURES};
pub use self::info::Import;
pub(crate) use self::info::{Constant, Item, Mode, ModuleInfo};
use crate::engine::Engine;
use crate::error::Error;
use crate::helpers::Helper;
use crate::translate::translate;
use crate::types::ExternType;

/// About how many bytes of a body make one IR instruction.
const BYTES_PER_INSTRUCTION: usize = 4;

/// A module's machine code and initial data. Clones share them, and any thread may instantiate it.
#[derive(Clone)]
pub struct Module {
    pub(crate) engine: Engine,
    pub(crate) info: Arc<ModuleInfo>,
    code: jit::Module,
}

impl Module {
    /// Validates and compiles all of the binary module `bytes`.
    pub fn new(engine: &Engine, bytes: &[u8]) -> Result<Self, Error> {
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::Invalid { message: "it is over 4 GB".into(), offset: u32::MAX.into() });
        }
        let Decoded { mut info, bodies, resources, names } = decode::decode(bytes)?;
        info.signature_numbers = info.types.iter().map(|ty| engine.signature_number(ty)).collect();

        let mut declarations = Declarations::default();
        let signatures: Vec<_> =
            info.types.iter().map(|ty| declarations.signature(engine.signature(ty))).collect();
        declarations.functions.reserve(bodies.len() + Helper::ALL.len());
        for (index, name) in (info.imported_functions as usize..).zip(names) {
            let name = name.map_or_else(|| format!("func{index}"), String::from);
            let sig = signatures[info.functions[index] as usize];
            declarations.functions.push(FuncDecl { name, sig, linkage: Linkage::Local });
        }
        let mut helpers = jit::Imports::new();
        for helper in engine.helpers() {
            helpers.func(declarations.import(helper.name(), helper.signature().clone()), helper);
        }

        let source =
            Translation { info: &info, declarations: declarations.into(), signatures, bodies, resources };
        let code = engine.jit().compile_module_with(&source, &helpers)?;
        Ok(Self { engine: engine.clone(), info: Arc::new(info), code })
    }

    /// What an instance needs, in order.
    pub fn imports(&self) -> &[Import] {
        &self.info.imports
    }

    /// The name and type of each export, in order.
    pub fn exports(&self) -> impl ExactSizeIterator<Item = (&str, ExternType)> {
        self.info.exports.iter().map(|(name, &item)| (name.as_str(), self.info.type_of(item)))
    }

    /// The machine code of the functions that the module defines, in order.
    pub fn code(&self) -> &jit::Module {
        &self.code
    }
}

/// A module while it is compiled. Its declarations are the defined functions and then the helpers.
pub(crate) struct Translation<'a> {
    pub info: &'a ModuleInfo,
    pub declarations: Arc<Declarations>,
    /// The signature for each of the module's types.
    pub signatures: Vec<SigId>,
    bodies: Vec<BinaryReader<'a>>,
    resources: Option<ValidatorResources>,
}

impl Translation<'_> {
    pub fn helper(&self, helper: Helper) -> FuncId {
        FuncId::new(self.bodies.len() + helper as usize)
    }
}

impl Source for Translation<'_> {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.declarations
    }

    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError> {
        let (body, resources) =
            self.bodies.get(id.index()).zip(self.resources.as_ref()).ok_or("the function has no body")?;
        let index = self.info.imported_functions + id.as_u32();
        let ty = self.info.functions[index as usize];
        Ok(translate(
            self,
            FuncToValidate { resources, index, ty, features: FEATURES },
            body.clone(),
            builder,
        )?)
    }

    /// Wasm is what compilers emit, not what they take in.
    fn is_optimized(&self) -> bool {
        true
    }

    fn size_hint(&self, id: FuncId) -> Option<usize> {
        self.bodies.get(id.index()).map(|body| body.bytes_remaining() / BYTES_PER_INSTRUCTION)
    }
}
