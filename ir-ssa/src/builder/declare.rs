//! Declarations that a function which stands alone adds as it is built.

use super::Builder;
use davit_ir_core::*;
use std::sync::Arc;

impl Builder {
    /// The declarations, to add callees, signatures, data and references to a function that stands alone.
    /// A module's functions must use only what their [`Source`](crate::Source) declares.
    pub fn declare(&mut self) -> Declare<'_> {
        Declare(Arc::make_mut(&mut self.body.func.decls))
    }
}

/// Adds to the declarations of a function that stands alone.
pub struct Declare<'a>(&'a mut Declarations);

impl Declare<'_> {
    /// See [`Declarations::signature`].
    pub fn signature(self, signature: Signature) -> SigId {
        self.0.signature(signature)
    }

    /// See [`Declarations::import`].
    pub fn import(self, name: impl Into<String>, signature: Signature) -> FuncId {
        self.0.import(name, signature)
    }

    /// See [`Declarations::reference`].
    pub fn reference(self, name: impl Into<String>, cell: RootCell) -> RefId {
        self.0.reference(name, cell)
    }

    /// See [`Declarations::constant`].
    pub fn constant(
        self,
        name: impl Into<String>,
        bytes: impl Into<std::borrow::Cow<'static, [u8]>>,
    ) -> DataId {
        self.0.constant(name, bytes)
    }
}
