//! What a managed runtime needs to know about a function's code: its stack maps, exits and patch points.
//!
//! A place in a frame is given as a *distance*: the number of bytes below the word that holds the return address.

mod snapshots;
mod stack_maps;

pub use snapshots::{DecodedFrame, DecodedSnapshot, Item, SnapshotTable};
pub(crate) use snapshots::{HEADER, SnapshotWriter, Token};
pub use stack_maps::{StackMap, StackMaps};

/// The bytes of a `call` or `jmp` with a 32-bit distance.
pub const PATCH_BYTES: u32 = 5;

/// The tables of a function that has references, exits or described calls.
///
/// An exit jumps to its *stub*, a `call` of [`Symbol::Exit`](crate::Symbol::Exit) that never returns. Registers
/// and the frame are then as the exit's snapshot says, and the stack need not be aligned. Each stub lies
/// within an aligned 16 bytes, and each patch point, which is a no-operation, within an aligned 8.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagedTables {
    /// The references at each safepoint, by the offset of its return address.
    pub stack_maps: StackMaps,
    /// The slots that hold references throughout: the distance of each one's first word, and how many it has.
    pub traced_slots: Vec<(u32, u32)>,
    /// The snapshot of each exit. Exits are numbered in the order of their stubs.
    pub exits: SnapshotTable,
    /// The offset of the first stub.
    pub first_stub: u32,
    /// The distance from `rsp` to the return address at every exit, before the stub's call.
    pub exit_depth: u32,
    /// The offset of each patch point, with the exit whose stub it is to jump to.
    pub patch_points: Vec<(u32, u32)>,
    /// The snapshots of the calls that have one. Their registers are as for a [`StackMap`].
    pub calls: SnapshotTable,
    /// The offset of the return address of each of those calls, in ascending order.
    pub call_returns: Vec<u32>,
}

impl ManagedTables {
    /// The offset of the stub of `exit`. Three share each 16 bytes.
    pub fn stub(&self, exit: u32) -> u32 {
        self.first_stub + exit / 3 * 16 + exit % 3 * PATCH_BYTES
    }

    /// The exit whose stub's call has its return address at `offset`.
    pub fn exit_returning_to(&self, offset: u32) -> Option<u32> {
        let within = offset.checked_sub(self.first_stub + PATCH_BYTES)?;
        let exit = within / 16 * 3 + within % 16 / PATCH_BYTES;
        (exit < self.exits.len() && self.stub(exit) + PATCH_BYTES == offset).then_some(exit)
    }

    /// The snapshot of the call whose return address is at `offset`.
    pub fn call_returning_to(&self, offset: u32) -> Option<DecodedSnapshot> {
        self.call_returns.binary_search(&offset).ok().map(|index| self.calls.decode(index as u32))
    }

    /// The bytes that the tables take.
    pub fn size(&self) -> usize {
        let lists = size_of_val(&self.traced_slots[..])
            + size_of_val(&self.patch_points[..])
            + size_of_val(&self.call_returns[..]);
        size_of::<Self>() + lists + self.stack_maps.size() + self.exits.size() + self.calls.size()
    }
}
