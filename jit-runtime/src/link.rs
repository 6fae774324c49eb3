//! Hands finished code to the heap, and its frame tables to the registry, and tells the listeners of it.

use crate::unit::{Entry, Role, Unit};
use crate::{Assumption, Error, ExitHandler, Func, Jit, relink};
use davit_codegen_x64::{Code, RelocKind, Symbol};
use davit_frames::{FunctionInfo, Installed, Listener, Pinned, Receipt, Registration, Retired};
use davit_heap::{Allocation, Destination, Fixup, FixupKind, Heap, HeapError, Piece};
use davit_ir_core::{Declarations, FuncId, Function};
use std::ffi::{c_int, c_void};
use std::sync::Arc;

unsafe extern "C" {
    fn memmove(to: *mut c_void, from: *const c_void, bytes: usize) -> *mut c_void;
    fn fmaf(x: f32, y: f32, z: f32) -> f32;
    fn fma(x: f64, y: f64, z: f64) -> f64;
    fn memset(to: *mut c_void, byte: c_int, bytes: usize) -> *mut c_void;
}

/// A function's code, before it has an address.
pub(crate) struct Compiled {
    pub id: FuncId,
    pub name: Box<str>,
    /// Whether backtraces show it.
    pub visible: bool,
    pub code: Code,
    pub pinned: Pinned,
    /// The declarations that the code points into, if they are not its source's.
    pub own_decls: Option<Arc<Declarations>>,
}

impl Compiled {
    pub fn new(func: &Function, code: &Code) -> Self {
        Self { visible: true, ..Self::hidden(func.id, func.name(), code.clone()) }
    }

    pub fn hidden(id: FuncId, name: &str, code: Code) -> Self {
        Self { id, name: name.into(), visible: false, code, pinned: Pinned::default(), own_decls: None }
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
    /// Whatever else the code has the address of.
    pub kept: Vec<Retired>,
    pub assumptions: Vec<Assumption>,
    pub handler: Option<ExitHandler>,
    pub role: Role,
    /// The address of a jump that is to reach the code.
    pub near: Option<usize>,
}

impl Bindings {
    /// For code whose one import, `id`, is `func`.
    pub fn of(id: FuncId, func: &Func) -> Self {
        Self { addresses: vec![(id, func.address())], funcs: vec![func.clone()], ..Self::default() }
    }
}

/// Code that is linked, executable and known to the frame walker.
pub(crate) struct Image {
    // These two are dropped first, so that nothing describes memory that holds other code.
    _receipts: Box<[Receipt]>,
    registration: Registration,
    memory: Allocation,
    pub has_exits: bool,
}

impl Image {
    /// Links `functions`, whose ids ascend, to each other and to `bindings`, which has all the rest.
    pub fn new(
        heap: &Heap,
        listeners: &[Arc<dyn Listener>],
        functions: Vec<Compiled>,
        bindings: &Bindings,
    ) -> Result<Self, Error> {
        let imports = &bindings.addresses;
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
            Symbol::FmaF32 => Destination::Address(fmaf as *const () as usize),
            Symbol::FmaF64 => Destination::Address(fma as *const () as usize),
            Symbol::Exit => Destination::Address(davit_frames::exit_gate()),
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
        let (memory, offsets) = match heap.install_near(bindings.near, pieces.clone()) {
            Err(HeapError::Budget { .. }) => {
                relink::reclaim();
                heap.install_near(bindings.near, pieces)
            }
            outcome => outcome,
        }?;
        let _receipts = announce(listeners, &functions, &memory, &offsets)?;
        let has_exits = functions
            .iter()
            .flat_map(|func| &func.code.frames.managed)
            .any(|tables| !tables.exits.is_empty());

        let describe = |(Compiled { id, name, visible, code, pinned, .. }, &offset)| FunctionInfo {
            offset,
            len: code.bytes.len() as u32,
            id,
            name,
            visible,
            frames: code.frames,
            pinned,
        };
        let mut infos = Vec::with_capacity(functions.len());
        infos.extend(functions.into_iter().zip(&offsets).map(describe));
        // SAFETY: the tables are the code generator's for these very bytes, at the offsets where the heap
        // put them, and the registration is dropped before the memory.
        let registration = unsafe { Registration::new(memory.address(), infos.into()) };
        Ok(Self { _receipts, registration, memory, has_exits })
    }

    #[inline]
    pub fn functions(&self) -> &[FunctionInfo] {
        self.registration.functions()
    }

    #[inline]
    pub fn address(&self, index: usize) -> usize {
        self.memory.address() + self.functions()[index].offset as usize
    }

    pub fn memory(&self) -> &Allocation {
        &self.memory
    }

    /// The offset in memory of the stub of `exit` in the function at `index`.
    pub fn stub(&self, index: usize, exit: u32) -> usize {
        let info = &self.functions()[index];
        (info.offset + info.frames.managed.as_ref().expect("the function has exits").stub(exit)) as usize
    }

    /// The offset in memory of each patch point, and of its stub.
    pub fn patch_points(&self) -> impl Iterator<Item = (usize, usize)> {
        self.functions().iter().enumerate().flat_map(move |(index, info)| {
            let points = info.frames.managed.iter().flat_map(|tables| &tables.patch_points);
            points.map(move |&(offset, exit)| ((info.offset + offset) as usize, self.stub(index, exit)))
        })
    }
}

/// Tells `listeners` of `functions`, which have just been put at `offsets` in `memory`.
fn announce(
    listeners: &[Arc<dyn Listener>],
    functions: &[Compiled],
    memory: &Allocation,
    offsets: &[u32],
) -> Result<Box<[Receipt]>, Error> {
    if listeners.is_empty() || functions.is_empty() {
        return Ok(Box::default());
    }
    let installed = functions.iter().zip(offsets).map(|(Compiled { id, name, code, .. }, &offset)| {
        let address = (memory.address() + offset as usize) as *const u8;
        // SAFETY: the heap put the function there, and nothing can patch it before it has a handle.
        let linked = unsafe { std::slice::from_raw_parts(address, code.bytes.len()) };
        Installed { id: *id, name, linked, code }
    });
    let installed: Vec<_> = installed.collect();
    listeners.iter().map(|listener| listener.installed(&installed).map_err(Error::Listener)).collect()
}

/// Links `functions` of `decls`, whose ids ascend, and makes the owner of the result.
pub(crate) fn unit(
    jit: &Jit,
    decls: &Arc<Declarations>,
    mut functions: Vec<Compiled>,
    mut bindings: Bindings,
) -> Result<Arc<Unit>, Error> {
    let runtime = &jit.0;
    let entry = |func: &mut Compiled| {
        let signature = decls.signature_of(func.id).clone();
        func.pinned =
            Pinned::new(&signature, runtime.stubs.target().convention(signature.conv).expect("it has code"));
        bindings.kept.extend(func.own_decls.take().map(|decls| decls as Retired));
        Entry { signature, trampoline: 0.into() }
    };
    let unit = Arc::new(Unit {
        entries: functions.iter_mut().map(entry).collect(),
        image: Image::new(&runtime.heap, &jit.options().listeners, functions, &bindings)?,
        bindings,
        decls: (!decls.data.is_empty() || !decls.references.is_empty()).then(|| decls.clone()),
        mutable: Default::default(),
        jit: jit.clone(),
    });
    let weak = Arc::downgrade(&unit);
    // SAFETY: the unit has the signatures and the declarations that the code was generated from.
    unsafe { unit.image.registration.set_owner(weak.clone(), runtime.world.id()) };
    decls.references.values().for_each(|reference| runtime.world.add_root(&reference.cell));
    let holds = unit.bindings.assumptions.iter().all(|assumption| assumption.watch(weak.clone()));
    if holds { Ok(unit) } else { Err(Error::Invalidated) }
}
