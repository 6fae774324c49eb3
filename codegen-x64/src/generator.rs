//! The three steps from SSA to bytes, over buffers that are kept between functions.

mod by_hand;

use crate::lower::Lowered;
use crate::{Code, CodegenError, Target, emit, lower};
use davit_ir_core::{IrError, Value};
use davit_ir_lir::{Allocation, Analyses, Listing, VReg};
use davit_ir_ssa::Body;
use davit_regalloc::{Allocator, checker};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Progress {
    #[default]
    Nothing,
    Lowered,
    Allocated,
}

/// Generates code for one function after another: call `lower`, `allocate` and `emit`, in that order.
#[derive(Default)]
pub struct CodeGenerator {
    progress: Progress,
    /// Present if the function is not just as lowering made it.
    edited: Option<Box<Analyses>>,
    lowering: lower::Buffers,
    lowered: Lowered,
    allocator: Allocator,
    allocation: Allocation,
    emission: emit::Buffers,
    code: Code,
    annotations: Vec<(u32, String)>,
}

impl CodeGenerator {
    /// Selects instructions for `body`, which must have no edits pending.
    pub fn lower(&mut self, target: &Target, body: &Body) -> Result<(), CodegenError> {
        let (func, lir) = (body.func(), &mut self.lowered.lir);
        func.name().clone_into(&mut lir.name);
        lir.symbol = func.id.as_u32();
        if lir.signature != *func.signature() {
            lir.signature.clone_from(func.signature());
        }
        (self.progress, self.edited) = (Progress::Nothing, None);
        lower::lower(target, body, &mut self.lowering, &mut self.lowered)?;
        self.progress = Progress::Lowered;
        Ok(())
    }

    /// Allocates registers, and with `check`, verifies what lowering made and proves the allocation right.
    ///
    /// # Panics
    /// If no function has just been lowered.
    pub fn allocate(&mut self, check: bool) -> Result<(), CodegenError> {
        assert!(
            std::mem::take(&mut self.progress) == Progress::Lowered,
            "`allocate` follows a successful `lower`"
        );
        if self.edited.is_some() {
            self.settle();
        } else if check {
            let verified = self.verify();
            verified.map_err(|error| self.broken("lowering", error))?;
        }
        let Lowered { lir, machine, .. } = &mut self.lowered;
        let before = check.then(|| lir.clone());
        let allocated = self.allocator.run(machine, lir, &mut self.allocation);
        let outcome = allocated
            .map_err(|error| {
                (format!("source position {}", lir.insts[error.inst()].origin), error.to_string())
            })
            .and_then(|()| {
                let checked =
                    before.map_or(Ok(()), |before| checker::check(machine, &before, lir, &self.allocation));
                checked.map_err(|error| ("after register allocation".into(), error.to_string()))
            });
        outcome.map_err(|(place, cause)| self.error(place, cause))?;
        self.progress = Progress::Allocated;
        Ok(())
    }

    /// Encodes the function. With `annotate`, also records [`CodeGenerator::annotations`].
    ///
    /// # Panics
    /// If no function has been allocated.
    pub fn emit(&mut self, annotate: bool) -> Result<&Code, CodegenError> {
        assert!(self.progress == Progress::Allocated, "`emit` follows a successful `allocate`");
        self.annotations.clear();
        let annotations = annotate.then_some(&mut self.annotations);
        let emitted =
            emit::emit(&self.lowered, &self.allocation, &mut self.emission, &mut self.code, annotations);
        match (emitted, self.emission.failure.take()) {
            (_, Some((position, cause))) => Err(self.error(format!("source position {}", position.0), cause)),
            (Ok(()), _) => Ok(&self.code),
            (Err(cause), _) => Err(self.error("as a whole".into(), cause.into())),
        }
    }

    /// The machine IR as it is now.
    pub fn listing(&self) -> Listing<'_> {
        let allocation = (self.progress == Progress::Allocated).then_some(&self.allocation);
        Listing { func: &self.lowered.lir, machine: &self.lowered.machine, allocation }
    }

    /// The virtual register that lowering gave the SSA `value`; for a constant, one of them.
    pub fn vreg_of(&self, value: Value) -> Option<VReg> {
        self.lowering.vreg_of(value)
    }

    /// The blocks, machine instructions and moves behind the code, each with its offset, in ascending order.
    pub fn annotations(&self) -> &[(u32, String)] {
        &self.annotations
    }

    fn error(&self, place: String, cause: String) -> CodegenError {
        IrError { function: self.lowered.lir.name.clone(), place, cause, value: None }.into()
    }
}
