//! What the functions of one module share: signatures, callees and constant data.

use crate::{DataId, EntityRef, FuncId, RefId, SigId, Type};
use cranelift_entity::PrimaryMap;
use indexmap::IndexSet;
use smallvec::SmallVec;
use std::borrow::Cow;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

/// A calling convention, by number. The code generator knows what each one means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallConv(pub u8);

impl CallConv {
    /// Davit's own convention, for calls between compiled functions.
    pub const FAST: Self = Self(0);
    /// The platform's C convention. Numbers above it are the client's.
    pub const C: Self = Self(1);
}

/// The parameters, results and convention of a function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Signature {
    /// The parameters' types.
    pub params: SmallVec<[Type; 16]>,
    /// The results' types.
    pub results: SmallVec<[Type; 16]>,
    /// How they are passed.
    pub conv: CallConv,
    /// Whether the callee is a C function that ends in `...`. The parameters are then those of one call, after
    /// C's promotions.
    pub variadic: bool,
}

impl Signature {
    /// A signature in the [`CallConv::FAST`] convention.
    pub fn new(params: impl IntoIterator<Item = Type>, results: impl IntoIterator<Item = Type>) -> Self {
        Self {
            params: params.into_iter().collect(),
            results: results.into_iter().collect(),
            conv: CallConv::FAST,
            variadic: false,
        }
    }

    /// This signature in another convention.
    pub fn with_conv(self, conv: CallConv) -> Self {
        Self { conv, ..self }
    }

    /// This signature for one call of a [variadic](Self::variadic) function, in the C convention.
    pub fn variadic(self) -> Self {
        Self { conv: CallConv::C, variadic: true, ..self }
    }

    /// How many [words](Type::words) the parameters take.
    #[inline]
    pub fn param_words(&self) -> usize {
        word_count(&self.params)
    }

    /// How many [words](Type::words) the results take.
    #[inline]
    pub fn result_words(&self) -> usize {
        word_count(&self.results)
    }
}

#[inline]
fn word_count(types: &[Type]) -> usize {
    types.len() + types.iter().filter(|&&ty| ty == Type::V128).count()
}

/// Where a function's code comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// The module has its body.
    Local,
    /// Its address is supplied when the module is linked.
    Import,
}

/// A function that code can call or take the address of.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FuncDecl {
    /// The name in errors, backtraces and the text form. Any text will do.
    pub name: String,
    /// Its signature.
    pub sig: SigId,
    /// Where its code comes from.
    pub linkage: Linkage,
}

/// Bytes that never change. A pointer to them is a constant, and loads through it fold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Data {
    /// The name in the text form.
    pub name: String,
    /// The bytes. Compiled code points straight at them, so borrowed ones keep their address.
    pub bytes: Cow<'static, [u8]>,
}

/// A word outside the code that holds a reference, so that a collector can move the object.
pub type RootCell = Arc<AtomicU64>;

/// A reference that code embeds as a constant.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The name in the text form.
    pub name: String,
    /// Code reads the cell at each use. Only a collection may change it.
    pub cell: RootCell,
}

/// The signatures, functions, data and references that a module's functions refer to.
#[derive(Clone, Debug, Default)]
pub struct Declarations {
    signatures: IndexSet<Signature, foldhash::fast::FixedState>,
    /// The functions.
    pub functions: PrimaryMap<FuncId, FuncDecl>,
    /// The constant data.
    pub data: PrimaryMap<DataId, Data>,
    /// The embedded references.
    pub references: PrimaryMap<RefId, Reference>,
    /// What printing one function needs to know of all names, once one has been printed.
    pub(crate) ordinals: OnceLock<crate::text::Ordinals>,
}

impl Declarations {
    /// Interns `signature`: equal signatures get one id.
    pub fn signature(&mut self, signature: Signature) -> SigId {
        SigId::new(self.signatures.insert_full(signature).0)
    }

    /// Declares a function whose body the module has.
    pub fn function(&mut self, name: impl Into<String>, signature: Signature) -> FuncId {
        self.declare(name.into(), signature, Linkage::Local)
    }

    /// Declares a function whose address is supplied at link time.
    pub fn import(&mut self, name: impl Into<String>, signature: Signature) -> FuncId {
        self.declare(name.into(), signature, Linkage::Import)
    }

    /// Declares constant bytes.
    pub fn constant(&mut self, name: impl Into<String>, bytes: impl Into<Cow<'static, [u8]>>) -> DataId {
        self.ordinals.take();
        self.data.push(Data { name: name.into(), bytes: bytes.into() })
    }

    /// Declares a reference to embed.
    pub fn reference(&mut self, name: impl Into<String>, cell: RootCell) -> RefId {
        self.ordinals.take();
        self.references.push(Reference { name: name.into(), cell })
    }

    /// The signature `id`, if there is one.
    #[inline]
    pub fn get_signature(&self, id: SigId) -> Option<&Signature> {
        self.signatures.get_index(id.index())
    }

    /// The signature of the function `id`, if both are declared.
    #[inline]
    pub fn get_signature_of(&self, id: FuncId) -> Option<&Signature> {
        self.get_signature(self.functions.get(id)?.sig)
    }

    /// The signature of the declared function `id`.
    #[inline]
    pub fn signature_of(&self, id: FuncId) -> &Signature {
        &self[self.functions[id].sig]
    }

    /// The first function called `name`.
    pub fn find(&self, name: &str) -> Option<FuncId> {
        self.functions.iter().find(|(_, f)| f.name == name).map(|(id, _)| id)
    }

    fn declare(&mut self, name: String, signature: Signature, linkage: Linkage) -> FuncId {
        let sig = self.signature(signature);
        self.ordinals.take();
        self.functions.push(FuncDecl { name, sig, linkage })
    }
}

impl std::ops::Index<SigId> for Declarations {
    type Output = Signature;

    #[inline]
    fn index(&self, id: SigId) -> &Signature {
        &self.signatures[id.index()]
    }
}
