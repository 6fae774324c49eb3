//! A client's own instructions and inline assembly.
//!
//! In the IR, one is a call of an import: that gives it a signature, effects, a snapshot and a meaning in the
//! interpreter. [`Target::define`](crate::Target::define) then gives the import's name an [`Instruction`], and
//! its code takes the place of the call. On a target without the definition, the import is called, as
//! it is by any other kind of call.
//!
//! ```
//! use davit_codegen_x64::custom::{Def, Instruction, Use, dynasmrt};
//! use davit_codegen_x64::{CodeGenerator, Cpu, Target};
//! use davit_ir_core::{Signature, Type::I32};
//! use davit_ir_ssa::Builder;
//! use dynasmrt::{DynasmApi, dynasm};
//!
//! let mut target = Target::new(Cpu::V2);
//! let crc32 = Instruction::new(|code| {
//!     let (sum, word) = (code.output(0), code.input(1));
//!     dynasm!(code; .arch x64; crc32 Rd(sum), Rd(word));
//! });
//! target.define("crc32", crc32.inputs([Use::REGISTER; 2]).outputs([Def::Reuse(0)]).pure());
//!
//! let mut b = Builder::new("step", Signature::new([I32; 2], [I32]));
//! let crc32 = b.declare().import("crc32", Signature::new([I32; 2], [I32]));
//! let sum = b.call(crc32, &[b.param(0), b.param(1)]);
//! b.ret(&sum);
//!
//! let mut generator = CodeGenerator::default();
//! generator.lower(&target, b.finish()?)?;
//! generator.allocate(true)?;
//! assert!(generator.emit(false)?.relocs.is_empty());
//! # Ok::<(), davit_codegen_x64::CodegenError>(())
//! ```

mod constraints;
mod emission;

pub(crate) use constraints::Wish;
pub use constraints::{Def, Temp, Use};
use davit_ir_core::CallConv;
use davit_ir_lir::RegSet;
pub use dynasmrt;
pub(crate) use emission::Event;
pub use emission::{Emission, Found};
use std::sync::Arc;

/// Code to put in the place of a call, with what it needs of the register allocator.
///
/// The code may change the flags, [`SCRATCH`](crate::registers::SCRATCH), its outputs, its temporaries and its
/// clobbers. It must not move the stack pointer or write below it, and it must end at its last byte or trap.
#[derive(Clone)]
pub struct Instruction {
    pub(crate) inputs: Vec<Use>,
    pub(crate) temps: Vec<Temp>,
    pub(crate) outputs: Vec<Def>,
    pub(crate) clobbers: RegSet,
    pub(crate) calls: Option<CallConv>,
    pub(crate) commutes: bool,
    pub(crate) is_pure: bool,
    pub(crate) is_at_uses: bool,
    pub(crate) emit: Arc<dyn Fn(&mut Emission) + Send + Sync>,
}

impl Instruction {
    /// An instruction without operands, whose code `emit` writes once they have their places.
    pub fn new(emit: impl Fn(&mut Emission) + Send + Sync + 'static) -> Self {
        Self {
            inputs: Vec::new(),
            temps: Vec::new(),
            outputs: Vec::new(),
            clobbers: RegSet::EMPTY,
            calls: None,
            commutes: false,
            is_pure: false,
            is_at_uses: false,
            emit: Arc::new(emit),
        }
    }

    /// States how each argument is used. The bits above an `i8` or `i16` are garbage, and those above an `i32` in
    /// a register are zero.
    pub fn inputs(self, inputs: impl IntoIterator<Item = Use>) -> Self {
        Self { inputs: inputs.into_iter().collect(), ..self }
    }

    /// Asks for registers of its own, which no input or output shares.
    pub fn temps(self, temps: impl IntoIterator<Item = Temp>) -> Self {
        Self { temps: temps.into_iter().collect(), ..self }
    }

    /// States how each result is defined. The bits above a result do not matter.
    pub fn outputs(self, outputs: impl IntoIterator<Item = Def>) -> Self {
        Self { outputs: outputs.into_iter().collect(), ..self }
    }

    /// States which other registers it destroys, once it has read the inputs that are used at its start. No
    /// output or temporary is put in one, unless it is fixed there.
    pub fn clobbers(self, clobbers: RegSet) -> Self {
        Self { clobbers, ..self }
    }

    /// Lets it [call](Emission::call) functions of the convention `conv`, whose arguments all go in registers.
    /// Such a call may destroy outputs and temporaries, and is a safepoint unless the IR's call says that it does not collect.
    pub fn calls(self, conv: CallConv) -> Self {
        Self { calls: Some(conv), ..self }
    }

    /// Lets its first two inputs be exchanged, to put a constant second or to reuse one that ends here.
    pub fn commutative(self) -> Self {
        Self { commutes: true, ..self }
    }

    /// Lets it be left out if no result is used. Otherwise it is essential.
    pub fn pure(self) -> Self {
        Self { is_pure: true, ..self }
    }

    /// Has its one result, which depends on its inputs alone, computed anew for each use and so never spilled.
    /// Where an input is itself the result of a call, it is computed once, as usual.
    pub fn at_uses(self) -> Self {
        Self { is_at_uses: true, ..self.pure() }
    }
}

impl std::fmt::Debug for Instruction {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Instruction({:?}, {:?}) -> {:?}", self.inputs, self.temps, self.outputs)
    }
}
