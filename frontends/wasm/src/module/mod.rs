//! A compiled module.

mod decode;
mod info;
mod source;

use std::sync::Arc;

use davit_jit_runtime as jit;

pub use self::info::Import;
pub(crate) use self::info::{Constant, Item, Mode, ModuleInfo};
pub(crate) use self::source::Translation;
use crate::engine::Engine;
use crate::error::Error;
use crate::signatures::Lease;
use crate::types::ExternType;

/// A module's machine code and initial data. Clones share them, and any thread may instantiate it.
#[derive(Clone)]
pub struct Module {
    pub(crate) engine: Engine,
    pub(crate) info: Arc<ModuleInfo>,
    code: jit::Module,
    /// On [`ModuleInfo::signature_numbers`].
    _lease: Arc<Lease>,
}

impl Module {
    /// Validates and compiles all of the binary module `bytes`.
    pub fn new(engine: &Engine, bytes: &[u8]) -> Result<Self, Error> {
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::Invalid { message: "it is over 4 GB".into(), offset: u32::MAX.into() });
        }
        let mut decoded = decode::decode(bytes)?;
        let (numbers, lease) = engine.signatures().lease(&decoded.info.types);
        decoded.info.signature_numbers = numbers;
        let code = source::compile(engine, &decoded)?;
        Ok(Self { engine: engine.clone(), info: Arc::new(decoded.info), code, _lease: lease.into() })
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
