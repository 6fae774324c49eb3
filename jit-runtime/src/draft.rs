//! A function that is being built, together with all that it will be linked to.

use crate::{Assumption, Error, ExitHandler, Func, Imports, Jit};
use davit_ir_core::{FuncId, RefId, RootCell, Signature, Value};
use davit_ir_ssa::{Builder, Results};
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

/// A [`Builder`] that takes handles: it declares and imports what the code uses, and keeps that alive.
/// It can be sent to another thread, at any stage.
pub struct Draft {
    pub(crate) jit: Jit,
    pub(crate) builder: Builder,
    pub(crate) imports: Imports,
    /// What has been declared, by address.
    functions: HashMap<usize, FuncId>,
    references: HashMap<usize, RefId>,
    poll: Option<FuncId>,
}

impl Jit {
    /// Starts a function that stands alone, in its entry block.
    pub fn draft(&self, name: impl Into<String>, signature: Signature) -> Draft {
        let (builder, imports) = (Builder::new(name, signature), Imports::new());
        Draft {
            jit: self.clone(),
            builder,
            imports,
            functions: HashMap::new(),
            references: HashMap::new(),
            poll: None,
        }
    }
}

impl Draft {
    /// Declares and supplies `func`, once however often it is asked for.
    pub fn import(&mut self, func: &Func) -> FuncId {
        *self.functions.entry(func.address()).or_insert_with(|| {
            let id = self.builder.declare().import(func.name(), func.signature().clone());
            self.imports.func(id, func);
            id
        })
    }

    /// Calls `func`, which may do anything. For a call with promises, use the id from [`Draft::import`].
    pub fn call_func(&mut self, func: &Func, args: &[Value]) -> Results {
        let id = self.import(func);
        self.builder.call(id, args)
    }

    /// The reference in `cell`, which comes from [`Jit::root`], as a constant.
    pub fn embed(&mut self, cell: &RootCell) -> Value {
        let name = self.references.len();
        let known = self.references.entry(cell.as_ptr() as usize);
        let id = *known.or_insert_with(|| self.builder.declare().reference(format!("r{name}"), cell.clone()));
        self.builder.embedded(id)
    }

    /// Makes the code depend on `assumption`. If that breaks before the code is installed, compiling fails.
    pub fn assume(&mut self, assumption: &Assumption) {
        self.imports.assume(assumption);
    }

    /// Gives the exits a handler other than the engine's.
    pub fn on_exit(&mut self, handler: ExitHandler) {
        self.imports.on_exit(handler);
    }

    /// A poll at which the thread waits while another has [stopped the world](Jit::stop_the_world).
    pub fn safepoint(&mut self) {
        let handler = *self.poll.get_or_insert_with(|| {
            let id = self.builder.declare().import("safepoint", Signature::default());
            self.imports.safepoint(id);
            id
        });
        let flag = self.builder.pointer(self.jit.safepoint_flag());
        self.builder.poll(flag, 0, handler, &[]);
    }

    /// What the code will be linked to, for what the other methods do not cover.
    pub fn imports(&mut self) -> &mut Imports {
        &mut self.imports
    }

    /// Finishes, compiles and installs the function, on this thread.
    pub fn compile(mut self) -> Result<Func, Error> {
        self.jit.compile_with(&mut self.builder, &self.imports)
    }
}

impl Deref for Draft {
    type Target = Builder;

    #[inline]
    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Draft {
    #[inline]
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
