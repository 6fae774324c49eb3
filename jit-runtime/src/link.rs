//! Hands finished code to the heap, and its frame tables to the registry.

use crate::engine::Runtime;
use crate::handles::{Entry, Unit};
use crate::{Error, Func, Module};
use davit_codegen_x64::{Code, RelocKind, Symbol};
use davit_frames::{FunctionInfo, HostFunction, Registration};
use davit_heap::{Allocation, Destination, Fixup, FixupKind, Heap, Piece};
use davit_ir_core::{Declarations, FuncId, Function};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

unsafe extern "C" {
    fn memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn memset(to: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
}

/// A function's code, before it has an address.
pub(crate) struct Compiled {
    pub id: FuncId,
    pub name: Box<str>,
    /// Whether backtraces show it.
    pub visible: bool,
    pub code: Code,
}

impl Compiled {
    pub fn new(func: &Function, code: &Code) -> Self {
        Self { id: func.id, name: func.name().into(), visible: true, code: code.clone() }
    }

    /// The declared functions that the code refers to, with repeats.
    pub fn callees(&self) -> impl Iterator<Item = FuncId> {
        self.code.relocs.iter().filter_map(|reloc| match reloc.symbol {
            Symbol::Function(id) => Some(id),
            _ => None,
        })
    }
}

/// What code refers to outside itself.
#[derive(Default)]
pub(crate) struct Bindings {
    /// The address of each import, by ascending id.
    pub addresses: Vec<(FuncId, usize)>,
    /// The owners of those addresses.
    pub funcs: Vec<Func>,
    /// The closure that a host function's stub calls.
    pub _host: Option<Arc<HostFunction>>,
}

/// Code that is linked, executable and known to the frame walker.
pub(crate) struct Image {
    // Dropped first, so that the registry never describes memory that holds other code.
    registration: Registration,
    memory: Allocation,
}

impl Image {
    /// Links `functions`, whose ids ascend, to each other and to `imports`, which has all the rest.
    pub fn new(heap: &Heap, functions: Vec<Compiled>, imports: &[(FuncId, usize)]) -> Result<Self, Error> {
        let first = functions.first().map_or(0, |func| func.id.as_u32());
        let index_of = |id: FuncId| {
            // Local functions mostly have consecutive ids.
            let guess = id.as_u32().wrapping_sub(first) as usize;
            match functions.get(guess) {
                Some(func) if func.id == id => Ok(guess),
                _ => functions.binary_search_by_key(&id, |func| func.id),
            }
        };
        let destination = |symbol| match symbol {
            Symbol::MemMove => Destination::Address(memmove as *const () as usize),
            Symbol::MemSet => Destination::Address(memset as *const () as usize),
            Symbol::Exit => Destination::Address(std::process::abort as *const () as usize),
            Symbol::Function(id) => index_of(id).map(Destination::Piece).unwrap_or_else(|_| {
                let import = imports.binary_search_by_key(&id, |import| import.0);
                Destination::Address(imports[import.expect("every callee is local or bound")].1)
            }),
        };
        let pieces = functions.iter().map(|Compiled { code, .. }| Piece {
            bytes: &code.bytes,
            align: code.align,
            fixups: code.relocs.iter().map(|reloc| Fixup {
                offset: reloc.offset,
                kind: match reloc.kind {
                    RelocKind::Call => FixupKind::Call,
                    RelocKind::Absolute => FixupKind::Absolute,
                },
                to: destination(reloc.symbol),
            }),
        });
        let (memory, offsets) = heap.install(pieces)?;

        let describe = |(Compiled { id, name, visible, code }, &offset)| FunctionInfo {
            offset,
            len: code.bytes.len() as u32,
            id,
            name,
            visible,
            frames: code.frames,
        };
        let mut infos = Vec::with_capacity(functions.len());
        infos.extend(functions.into_iter().zip(&offsets).map(describe));
        // SAFETY: the tables are the code generator's for these very bytes, at the offsets where the heap
        // put them, and the registration is dropped before the memory.
        let registration = unsafe { Registration::new(memory.address(), infos.into()) };
        Ok(Self { registration, memory })
    }

    #[inline]
    pub fn functions(&self) -> &[FunctionInfo] {
        self.registration.functions()
    }

    #[inline]
    pub fn address(&self, index: usize) -> usize {
        self.memory.address() + self.functions()[index].offset as usize
    }

    pub fn bytes(&self) -> &[u8] {
        self.memory.bytes()
    }
}

/// Links `functions` of `decls`, whose ids ascend, and makes the owner of the result.
pub(crate) fn module(
    runtime: &Arc<Runtime>,
    decls: &Arc<Declarations>,
    functions: Vec<Compiled>,
    bindings: Bindings,
) -> Result<Module, Error> {
    let entry =
        |func: &Compiled| Entry { signature: decls.signature_of(func.id).clone(), trampoline: 0.into() };
    Ok(Module(Arc::new(Unit {
        entries: functions.iter().map(entry).collect(),
        image: Image::new(&runtime.heap, functions, &bindings.addresses)?,
        bindings,
        _data: (!decls.data.is_empty()).then(|| decls.clone()),
        runtime: runtime.clone(),
    })))
}
