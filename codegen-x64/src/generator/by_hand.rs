//! The ways into a [`CodeGenerator`] for machine IR that a client builds, parses or changes.

use super::{CodeGenerator, Progress};
use crate::machine_ir::{check, expand};
use crate::{CodegenError, Op, Target, descriptors};
use davit_ir_core::TrapCode;
use davit_ir_lir::*;
use davit_ir_ssa::Builder;
use davit_regalloc::checker;

impl Target {
    /// The registers that a function in the convention `conv` can use, if the target has that.
    pub fn machine(&self, conv: CallConv) -> Option<Machine> {
        Some(crate::lower::machine(self, self.convention(conv)?))
    }
}

impl CodeGenerator {
    /// Takes `func` in place of what [`CodeGenerator::lower`] would make, after verifying it.
    ///
    /// Its opcodes are [`Op`]s, in the table that [`descriptors`] gives for the target's CPU. Its
    /// signature names its convention, which decides the registers that it can use. The generator adds
    /// the prologue and epilogues.
    pub fn load(&mut self, target: &Target, func: &Function) -> Result<(), VerifyError> {
        self.take(target, func, verify)?;
        (self.progress, self.edited) = (Progress::Lowered, Some(Box::default()));
        Ok(())
    }

    /// Like [`CodeGenerator::load`] and then [`CodeGenerator::allocate`], for a function that comes with
    /// its `allocation`. That is proved right.
    pub fn load_allocated(
        &mut self,
        target: &Target,
        func: &Function,
        allocation: &Allocation,
    ) -> Result<(), VerifyError> {
        self.take(target, func, verify_allocated)?;
        if let Some(inst) = expand::expand(&mut Editor::new(&mut func.clone(), &self.lowered.machine), true) {
            return Site::Inst(inst)
                .fail("this is short for something else, which is only worked out before allocation");
        }
        checker::check(&self.lowered.machine, func, func, allocation).or_else(|error| {
            use checker::Site as At;
            let site = match error.site {
                At::Function => Site::Function,
                At::Operand(_, inst, index) => Site::Operand(inst, index),
                At::Safepoint(_, inst) | At::MoveBefore(_, inst) => Site::Inst(inst),
                At::MoveOn(edge, ..) => Site::Edge(edge),
            };
            site.fail(format!("the allocation is wrong: {error}"))
        })?;
        for (edge, data) in func.edges.iter().filter(|entry| !allocation.on_edge(entry.0).is_empty()) {
            let last = Inst::from_u32(func.blocks[data.from].insts.end - 1);
            Site::Edge(edge)
                .require(check::op_of(func, last) != Op::JumpTo, "a jump to an address has no moves")?;
        }
        expand::survey(&mut self.lowered);
        self.allocation.clone_from(allocation);
        self.progress = Progress::Allocated;
        Ok(())
    }

    /// Runs `pass` on the machine IR. Analyses are kept from one pass to the next. With `check`, the
    /// result is verified.
    ///
    /// # Panics
    /// If no function has just been lowered or loaded.
    pub fn run_pass(&mut self, pass: &mut dyn Pass, check: bool) -> Result<(), CodegenError> {
        assert!(self.progress == Progress::Lowered, "a pass follows a successful `lower` or `load`");
        let analyses = self.edited.get_or_insert_default();
        let mut editor =
            Editor::resume(&mut self.lowered.lir, &self.lowered.machine, std::mem::take(analyses));
        pass.run(&mut editor);
        **analyses = editor.finish();
        let outcome = if check { self.verify() } else { Ok(()) };
        outcome.map_err(|error| {
            self.progress = Progress::Nothing;
            self.broken(&format!("the pass `{}`", pass.name()), error)
        })
    }

    /// Verifies the machine IR as it is now.
    pub fn verify(&self) -> Result<(), VerifyError> {
        let verify = if self.progress == Progress::Allocated { verify_allocated } else { verify };
        verify(&self.lowered.lir, &self.lowered.machine)?;
        check::encodable(&self.lowered)
    }

    /// Readies a function that is not just as lowering made it for allocation.
    #[cold]
    pub(super) fn settle(&mut self) {
        let mut editor = Editor::new(&mut self.lowered.lir, &self.lowered.machine);
        expand::expand(&mut editor, false);
        // The commit also clears the kill flags, for the allocator to set.
        editor.func_mut();
        editor.finish();
        expand::survey(&mut self.lowered);
    }

    /// The error for machine IR that breaks a rule after `step`.
    pub(super) fn broken(&self, step: &str, VerifyError { site, cause }: VerifyError) -> CodegenError {
        let position = match site {
            Site::Inst(inst) | Site::Operand(inst, _) => {
                format!(", source position {}", self.lowered.lir.insts[inst].origin)
            }
            _ => String::new(),
        };
        self.error(format!("after {step}, {site}{position}"), cause)
    }

    fn take(
        &mut self,
        target: &Target,
        func: &Function,
        verify: fn(&Function, &Machine) -> Result<(), VerifyError>,
    ) -> Result<(), VerifyError> {
        // All that follows from the target and the signature is as for a function that does nothing.
        let mut empty = Builder::new(&func.name, func.signature.clone());
        empty.trap(TrapCode::UNREACHABLE);
        let lowered = empty.finish().map_err(CodegenError::from).and_then(|body| self.lower(target, body));
        self.progress = Progress::Nothing;
        lowered.or_else(|error| match error {
            CodegenError::Function(error) => Site::Function.fail(error.cause),
            other => Site::Function.fail(other.to_string()),
        })?;
        let is_ours = std::ptr::eq(func.descriptors, descriptors(target.cpu));
        Site::Function.require(is_ours, "its opcodes are not those of the target's CPU level")?;
        verify(func, &self.lowered.machine)?;
        self.lowered.lir.clone_from(func);
        check::self_contained(
            func,
            target.cpu,
            target.convention(func.signature.conv).expect("lowering has found it"),
        )?;
        check::encodable(&self.lowered)
    }
}
