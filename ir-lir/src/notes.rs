//! What few instructions have, which is kept beside them so that the others pay nothing for it.

use crate::{Function, Inst, Operand, RegFlags, VReg};
use davit_ir_core::AliasClass;
use std::collections::HashSet;
use std::ops::Range;

bitflags::bitflags! {
    /// Marks on an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Marks: u8 {
        /// It is in a *bundle* with the instruction before it: nothing is ever put between the two.
        const BUNDLED = 1;
        /// It builds part of the frame.
        const FRAME_SETUP = 1 << 1;
        /// It removes part of the frame.
        const FRAME_TEARDOWN = 1 << 2;
    }
}

bitflags::bitflags! {
    /// Promises and demands that come with a memory access.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct AccessFlags: u8 {
        /// It happens exactly as written, and no other access moves across it.
        const VOLATILE = 1;
        /// The bytes do not change while the function runs.
        const INVARIANT = 1 << 1;
        /// The bytes will not be wanted again soon, so the target may keep them out of its caches.
        const NON_TEMPORAL = 1 << 2;
    }
}

/// The memory that an instruction touches. Without such a description, an access counts as volatile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// How many bytes.
    pub bytes: u8,
    /// A power of two of which the address is a multiple.
    pub align: u8,
    /// Its region.
    pub class: AliasClass,
    /// What else is known.
    pub flags: AccessFlags,
}

impl Access {
    /// A plain access to `bytes` bytes anywhere.
    pub const fn new(bytes: u8) -> Self {
        Self { bytes, align: 1, class: AliasClass::ANY, flags: AccessFlags::empty() }
    }

    /// This access with `flags` added.
    pub const fn with(self, flags: AccessFlags) -> Self {
        Self { flags: self.flags.union(flags), ..self }
    }
}

/// The entry of one instruction in [`Function::notes`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Notes {
    /// Its marks.
    pub marks: Marks,
    /// The memory that it touches.
    pub access: Option<Access>,
    /// The debug values that take effect just before it: each a [variable](crate::OperandKind::Variable),
    /// and a [debug](RegFlags::DEBUG) register, an immediate or [`Operand::NONE`].
    pub debug: Vec<[Operand; 2]>,
}

impl Function {
    /// The marks on `inst`.
    pub fn marks(&self, inst: Inst) -> Marks {
        self.notes.get(&inst).map_or(Marks::empty(), |notes| notes.marks)
    }

    /// The description of the memory that `inst` touches.
    pub fn access(&self, inst: Inst) -> Option<Access> {
        self.notes.get(&inst)?.access
    }

    /// The debug values just before `inst`. See [`Notes::debug`].
    pub fn debug_values(&self, inst: Inst) -> &[[Operand; 2]] {
        self.notes.get(&inst).map_or(&[], |notes| &notes.debug)
    }

    /// Whether `inst` is in a bundle with another instruction.
    pub fn is_bundled(&self, inst: Inst) -> bool {
        (self.marks(inst) | self.marks(Inst::from_u32(inst.as_u32() + 1))).contains(Marks::BUNDLED)
    }

    /// The instruction numbers of the bundle that `first` opens; just its own if it opens none.
    pub fn bundle(&self, first: Inst) -> Range<u32> {
        let mut end = first.as_u32() + 1;
        while self.marks(Inst::from_u32(end)).contains(Marks::BUNDLED) {
            end += 1;
        }
        first.as_u32()..end
    }

    /// Derives the [internal](RegFlags::INTERNAL) flags from the bundles.
    pub fn link_bundles(&mut self) {
        let mut defined = HashSet::<VReg>::new();
        for inst in self.insts.keys() {
            if !defined.is_empty() && !self.marks(inst).contains(Marks::BUNDLED) {
                defined = HashSet::new();
            }
            for operand in &mut self.operands[self.insts[inst].operands()] {
                let is_internal = operand.used().is_some_and(|vreg| defined.contains(&vreg));
                operand.flags.set(RegFlags::INTERNAL, is_internal);
            }
            if self.is_bundled(inst) {
                defined.extend(self.defs(inst));
            }
        }
    }
}
