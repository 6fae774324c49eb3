//! The threads proposal: one row for each atomic operator.
//!
//! An access checks its alignment, and is then bounded by the guard pages like any other. It works on a
//! memory that is not shared too.

use davit_jit_runtime::Opcode::{AtomicAdd, AtomicAnd, AtomicOr, AtomicSub, AtomicSwap, AtomicXor};
use davit_jit_runtime::Type::{I8, I16, I32, I64};
use davit_jit_runtime::{MemFlags, Opcode, Type, Value};
use wasmparser::{MemArg, Ordering};

use super::Translator;
use crate::error::TrapKind;
use crate::helpers::Helper;

impl Translator<'_> {
    operators! { atomic_load(at: MemArg):
        visit_i32_atomic_load8_u => (I32, I8);
        visit_i32_atomic_load16_u => (I32, I16);
        visit_i32_atomic_load => (I32, I32);
        visit_i64_atomic_load8_u => (I64, I8);
        visit_i64_atomic_load16_u => (I64, I16);
        visit_i64_atomic_load32_u => (I64, I32);
        visit_i64_atomic_load => (I64, I64);
    }

    operators! { atomic_store(at: MemArg):
        visit_i32_atomic_store8 visit_i64_atomic_store8 => (I8);
        visit_i32_atomic_store16 visit_i64_atomic_store16 => (I16);
        visit_i32_atomic_store visit_i64_atomic_store32 => (I32);
        visit_i64_atomic_store => (I64);
    }

    operators! { atomic_update(at: MemArg):
        visit_i32_atomic_rmw8_add_u visit_i64_atomic_rmw8_add_u => (AtomicAdd, I8);
        visit_i32_atomic_rmw16_add_u visit_i64_atomic_rmw16_add_u => (AtomicAdd, I16);
        visit_i32_atomic_rmw_add visit_i64_atomic_rmw32_add_u => (AtomicAdd, I32);
        visit_i64_atomic_rmw_add => (AtomicAdd, I64);
        visit_i32_atomic_rmw8_sub_u visit_i64_atomic_rmw8_sub_u => (AtomicSub, I8);
        visit_i32_atomic_rmw16_sub_u visit_i64_atomic_rmw16_sub_u => (AtomicSub, I16);
        visit_i32_atomic_rmw_sub visit_i64_atomic_rmw32_sub_u => (AtomicSub, I32);
        visit_i64_atomic_rmw_sub => (AtomicSub, I64);
        visit_i32_atomic_rmw8_and_u visit_i64_atomic_rmw8_and_u => (AtomicAnd, I8);
        visit_i32_atomic_rmw16_and_u visit_i64_atomic_rmw16_and_u => (AtomicAnd, I16);
        visit_i32_atomic_rmw_and visit_i64_atomic_rmw32_and_u => (AtomicAnd, I32);
        visit_i64_atomic_rmw_and => (AtomicAnd, I64);
        visit_i32_atomic_rmw8_or_u visit_i64_atomic_rmw8_or_u => (AtomicOr, I8);
        visit_i32_atomic_rmw16_or_u visit_i64_atomic_rmw16_or_u => (AtomicOr, I16);
        visit_i32_atomic_rmw_or visit_i64_atomic_rmw32_or_u => (AtomicOr, I32);
        visit_i64_atomic_rmw_or => (AtomicOr, I64);
        visit_i32_atomic_rmw8_xor_u visit_i64_atomic_rmw8_xor_u => (AtomicXor, I8);
        visit_i32_atomic_rmw16_xor_u visit_i64_atomic_rmw16_xor_u => (AtomicXor, I16);
        visit_i32_atomic_rmw_xor visit_i64_atomic_rmw32_xor_u => (AtomicXor, I32);
        visit_i64_atomic_rmw_xor => (AtomicXor, I64);
        visit_i32_atomic_rmw8_xchg_u visit_i64_atomic_rmw8_xchg_u => (AtomicSwap, I8);
        visit_i32_atomic_rmw16_xchg_u visit_i64_atomic_rmw16_xchg_u => (AtomicSwap, I16);
        visit_i32_atomic_rmw_xchg visit_i64_atomic_rmw32_xchg_u => (AtomicSwap, I32);
        visit_i64_atomic_rmw_xchg => (AtomicSwap, I64);
    }

    operators! { compare_exchange(at: MemArg):
        visit_i32_atomic_rmw8_cmpxchg_u visit_i64_atomic_rmw8_cmpxchg_u => (I8);
        visit_i32_atomic_rmw16_cmpxchg_u visit_i64_atomic_rmw16_cmpxchg_u => (I16);
        visit_i32_atomic_rmw_cmpxchg visit_i64_atomic_rmw32_cmpxchg_u => (I32);
        visit_i64_atomic_rmw_cmpxchg => (I64);
    }

    operators! { wait(at: MemArg):
        visit_memory_atomic_wait32 => (I32);
        visit_memory_atomic_wait64 => (I64);
    }

    pub(super) fn visit_memory_atomic_notify(&mut self, at: MemArg) {
        self.call_helper(Helper::Notify, &[at.offset as u32]);
    }

    #[inline(never)]
    pub(super) fn visit_atomic_fence(&mut self, _ordering: Ordering) {
        self.b.fence();
    }

    #[inline(never)]
    fn atomic_load(&mut self, at: MemArg, ty: Type, width: Type) {
        let address = self.pop_aligned(at, width);
        let value = self.b.atomic_load(width, MemFlags::TRAPS, address);
        self.push_as(ty, value);
    }

    #[inline(never)]
    fn atomic_store(&mut self, at: MemArg, width: Type) {
        let (value, address) = (self.pop_as(width), self.pop_aligned(at, width));
        self.b.atomic_store(MemFlags::TRAPS, address, value);
    }

    #[inline(never)]
    fn atomic_update(&mut self, at: MemArg, op: Opcode, width: Type) {
        let (ty, value, address) = (self.top_type(), self.pop_as(width), self.pop_aligned(at, width));
        let old = self.b.atomic_update(op, MemFlags::TRAPS, address, value);
        self.push_as(ty, old);
    }

    #[inline(never)]
    fn compare_exchange(&mut self, at: MemArg, width: Type) {
        let (ty, new, expected) = (self.top_type(), self.pop_as(width), self.pop_as(width));
        let address = self.pop_aligned(at, width);
        let old = self.b.atomic_cas(MemFlags::TRAPS, address, expected, new);
        self.push_as(ty, old);
    }

    #[inline(never)]
    fn wait(&mut self, at: MemArg, width: Type) {
        let [expected, timeout] = self.operands();
        self.push_as(I64, expected);
        self.push(timeout);
        self.call_helper(Helper::Wait, &[width.bytes(), at.offset as u32]);
    }

    /// Pops an index, and gives the address of an access of `width`, after a trap unless it is aligned.
    fn pop_aligned(&mut self, at: MemArg, width: Type) -> Value {
        let (index, mask) = (self.pop(), u64::from(width.bytes() - 1));
        let (low_offset, mask) = (self.b.constant(I32, at.offset & mask), self.b.constant(I32, mask));
        let sum = self.b.add(index, low_offset);
        let misalignment = self.b.and(sum, mask);
        self.b.trap_if(misalignment, TrapKind::UnalignedAtomic.code());
        let (address, offset) = (self.address(index, 0).0, self.b.constant(I64, at.offset));
        self.b.ptr_add(address, offset)
    }

    fn top_type(&self) -> Type {
        self.b.type_of(*self.work.stack.last().expect("valid code has its operands"))
    }
}
