//! Replaces an instruction while other threads may be executing it.
//!
//! The instruction lies within an aligned 16 bytes, which are replaced by one atomic store, so a core
//! fetches either the old instruction or the new one. The store is made in a section of the lock, so a
//! `fork` copies the code either before it or after it.

use crate::mapping::writable_alias;
use crate::{Allocation, HeapError, Held};
use std::arch::asm;

/// The bytes of an instruction that can be replaced.
pub type Instruction = [u8; 5];

impl Allocation {
    /// The jump from `offset` to the address `to`.
    pub fn jump(&self, offset: usize, to: usize) -> Result<Instruction, HeapError> {
        let distance =
            i32::try_from(to.wrapping_sub(self.address() + offset + size_of::<Instruction>()) as isize);
        let [a, b, c, d] =
            distance.map_err(|_| HeapError::BadPatch("the target is over 2 GB away"))?.to_le_bytes();
        Ok([0xe9, a, b, c, d])
    }

    /// Replaces the instruction at `offset` with `new`, and gives the old one. Other threads may run that
    /// until [`synchronize_cores`](crate::synchronize_cores) has been called.
    ///
    /// # Safety
    ///
    /// The five bytes must be one instruction, and `new` must be right for any thread that meets it.
    /// No result of [`Allocation::bytes`] may be in use. The CPU must be of level x86-64-v2 or higher.
    pub unsafe fn patch(
        &self,
        held: &Held,
        offset: usize,
        mut new: Instruction,
    ) -> Result<Instruction, HeapError> {
        let within = offset % 16;
        if offset >= self.size() || within + new.len() > 16 {
            return Err(HeapError::BadPatch("the instruction is not within an aligned 16 bytes of the code"));
        }
        let block = writable_alias(held, self.address() + offset - within)? as *mut u128;
        // SAFETY: allocations consist of whole aligned blocks, and only the holder of the lock writes to
        // code, so the exchange succeeds. The caller vouches for the CPU and for the instruction.
        unsafe {
            let mut bytes = block.read().to_le_bytes();
            bytes[within..][..new.len()].swap_with_slice(&mut new);
            store(block, u128::from_le_bytes(bytes));
        }
        Ok(new)
    }
}

/// The intrinsic would need `libatomic` unless the whole program were built for x86-64-v2.
///
/// # Safety
///
/// `block` must be aligned and writable, and no other thread may write to it.
unsafe fn store(block: *mut u128, new: u128) {
    // SAFETY: the caller's promise. `rbx`, which cannot be an operand, is restored.
    unsafe {
        let old = block.read();
        asm!(
            "xchg rsi, rbx",
            "lock cmpxchg16b [rdi]",
            "mov rbx, rsi",
            in("rdi") block,
            inout("rsi") new as u64 => _,
            in("rcx") (new >> 64) as u64,
            inout("rax") old as u64 => _,
            inout("rdx") (old >> 64) as u64 => _,
            options(nostack),
        );
    }
}
