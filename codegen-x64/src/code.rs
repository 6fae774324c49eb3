//! Finished machine code, with what a runtime needs to link it and to walk its frames.

use crate::registers::RBP;
use crate::tables::ManagedTables;
use davit_ir_core::{FuncId, SourcePos, TrapCode};
use davit_ir_lir::{PReg, RegSet, VariableRange};

/// One function's machine code. It may be placed at any address with the stated alignment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Code {
    /// The instructions, entered at offset 0, and then their tables and constants.
    pub bytes: Vec<u8>,
    /// How many of the bytes are instructions.
    pub text_len: u32,
    /// The alignment that the first byte needs: a power of two up to 64.
    pub align: u32,
    /// The places to fill in with addresses.
    pub relocs: Vec<Reloc>,
    /// The shape of the frame, and the places that trap or call.
    pub frames: FrameTable,
    /// With [`Target::debug_info`](crate::Target::debug_info): each offset at which the source position
    /// changes, in ascending order.
    pub positions: Vec<(u32, SourcePos)>,
    /// The offsets, in ascending order, at which `frames` does not hold because the return address is being
    /// moved. Nothing there faults or calls, so they matter only to debuggers.
    pub unsettled: Vec<std::ops::Range<u32>>,
    /// Where the variables of debug values are. A slot is given by its distance below the return address.
    pub variables: Vec<VariableRange>,
    /// The name of each variable.
    pub variable_names: Vec<String>,
}

/// Something outside the function that its code refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    /// A declared function.
    Function(FuncId),
    /// C's `memmove`.
    MemMove,
    /// C's `memset`.
    MemSet,
    /// C's `fmaf`, for a processor without the instruction.
    FmaF32,
    /// C's `fma`, likewise.
    FmaF64,
    /// The runtime's gate for exits: see [`ManagedTables`].
    Exit,
}

/// How an address is written into code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RelocKind {
    /// Four bytes: the distance from their end to the symbol, or to a jump to it that changes no register.
    Call,
    /// Eight bytes: the symbol's address.
    Absolute,
}

/// A place to fill in with an address. It holds zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reloc {
    /// The offset of its first byte.
    pub offset: u32,
    /// How to write the address.
    pub kind: RelocKind,
    /// Whose address.
    pub symbol: Symbol,
}

/// An instruction that may trap, or a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// The offset of a trapping instruction's first byte, or of a call's last.
    pub offset: u32,
    /// Where it came from.
    pub position: SourcePos,
    /// What a fault here means; `None` for a call.
    pub trap: Option<TrapCode>,
}

/// Tables by code offset, with which frames are walked without frame pointers.
///
/// With the instruction at `offset` next to run, the return address is at `rsp + depth(offset)`.
/// The caller resumes there with `rsp` just above that word and `popped` more bytes.
/// Any access to the stack may overflow it; those are not sites.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FrameTable {
    /// Each offset at which the depth changes, in ascending order, with the new depth. It starts as 0.
    /// Epilogues, which neither fault nor call, are left out unless the target asks for debug information.
    /// A saved register is in its place whenever the depth reaches that.
    pub steps: Vec<(u32, u32)>,
    /// The sites, in ascending order.
    pub sites: Vec<Site>,
    /// The bytes of stack arguments that the function pops when it returns.
    pub popped: u32,
    /// The registers that the function saves for its caller, besides a frame pointer.
    pub saved: RegSet,
    /// Whether it keeps a frame pointer.
    pub frame_pointer: bool,
    /// Its stack maps and snapshots, if it has any.
    pub managed: Option<Box<ManagedTables>>,
}

impl FrameTable {
    /// The distance from `rsp` to the return address when the instruction at `offset` is next to run.
    pub fn depth(&self, offset: u32) -> u32 {
        self.steps[..self.steps.partition_point(|step| step.0 <= offset)].last().map_or(0, |step| step.1)
    }

    /// The caller's registers that the frame holds at its calls and exits, each with its distance in bytes
    /// below the return address.
    pub fn saved_registers(&self) -> impl Iterator<Item = (PReg, u32)> + use<> {
        self.frame_pointer.then_some(RBP).into_iter().chain(self.saved.iter()).zip((8..).step_by(8))
    }

    /// A table with only what it takes to remove the frame: the saved registers and the bytes to pop.
    pub fn for_epilogue(&self) -> Self {
        Self { popped: self.popped, saved: self.saved, frame_pointer: self.frame_pointer, ..Self::default() }
    }

    /// The site at `offset`: that of a faulting instruction, or one less than a return address.
    pub fn site(&self, offset: u32) -> Option<&Site> {
        self.sites.binary_search_by_key(&offset, |site| site.offset).ok().map(|index| &self.sites[index])
    }
}
