//! Linear memory.
//!
//! A load or store needs no check: no 32-bit index plus 32-bit offset leaves the memory's reservation,
//! whose pages beyond the current size fault. Bulk operations are checked first, since they must write
//! nothing if they trap.

use davit_jit_runtime::Type::{F32, F64, I8, I16, I32, I64, Ptr};
use davit_jit_runtime::{Access, IntCond, MemFlags, TrapCode, Type, Value};
use wasmparser::MemArg;

use super::Translator;
use crate::helpers::Helper;
use crate::layout::{self, Region};

/// Each row is an operator, and the arguments for `$method` besides its immediate.
macro_rules! accesses {
    ($method:ident: $($($visit:ident)+ => $args:expr;)*) => {$($(
        #[inline]
        pub(super) fn $visit(&mut self, immediate: MemArg) {
            self.$method(const { $args }, immediate.offset)
        }
    )+)*};
}

pub(super) const fn plain(width: Type) -> Access {
    Region::Heap.access(width).with(MemFlags::TRAPS)
}

const fn signed(width: Type) -> Access {
    plain(width).with(MemFlags::SIGNED)
}

impl Translator<'_> {
    accesses! { load:
        visit_i32_load => (I32, plain(I32));
        visit_i64_load => (I64, plain(I64));
        visit_f32_load => (F32, plain(F32));
        visit_f64_load => (F64, plain(F64));
        visit_i32_load8_s => (I32, signed(I8));
        visit_i32_load8_u => (I32, plain(I8));
        visit_i32_load16_s => (I32, signed(I16));
        visit_i32_load16_u => (I32, plain(I16));
        visit_i64_load8_s => (I64, signed(I8));
        visit_i64_load8_u => (I64, plain(I8));
        visit_i64_load16_s => (I64, signed(I16));
        visit_i64_load16_u => (I64, plain(I16));
        visit_i64_load32_s => (I64, signed(I32));
        visit_i64_load32_u => (I64, plain(I32));
    }

    accesses! { store:
        visit_i32_store8 visit_i64_store8 => plain(I8);
        visit_i32_store16 visit_i64_store16 => plain(I16);
        visit_i32_store visit_f32_store visit_i64_store32 => plain(I32);
        visit_i64_store visit_f64_store => plain(I64);
    }

    pub(super) fn visit_memory_size(&mut self, _memory: u32) {
        let (bytes, shift) = (self.memory_bytes(), self.b.constant(I32, layout::PAGE_BYTES.ilog2().into()));
        let pages = self.b.ushr(bytes, shift);
        self.apply(|b, []| b.trunc(I32, pages));
    }

    pub(super) fn visit_memory_grow(&mut self, _memory: u32) {
        self.call_helper(Helper::MemoryGrow, &[]);
    }

    pub(super) fn visit_memory_init(&mut self, segment: u32, _memory: u32) {
        self.call_helper(Helper::MemoryInit, &[segment]);
    }

    pub(super) fn visit_data_drop(&mut self, segment: u32) {
        self.call_helper(Helper::DataDrop, &[segment]);
    }

    pub(super) fn visit_memory_copy(&mut self, _to_memory: u32, _from_memory: u32) {
        let [to, from, count] = self.operands();
        let (count, size) = (self.b.zext(I64, count), self.memory_bytes());
        let (to, from) = (self.checked_range(to, count, size), self.checked_range(from, count, size));
        self.b.mem_copy(to, from, count);
    }

    pub(super) fn visit_memory_fill(&mut self, _memory: u32) {
        let [to, byte, count] = self.operands();
        let (count, size) = (self.b.zext(I64, count), self.memory_bytes());
        let to = self.checked_range(to, count, size);
        self.b.mem_fill(to, byte, count);
    }

    pub(super) fn load(&mut self, (ty, access): (Type, Access), offset: u64) {
        let index = self.pop();
        let (address, offset) = self.address(index, offset);
        self.apply(|b, []| b.load_with(ty, access, address, offset));
    }

    pub(super) fn store(&mut self, access: Access, offset: u64) {
        let [index, value] = self.operands();
        let (address, offset) = self.address(index, offset);
        self.b.store_with(access, address, offset, value);
    }

    #[inline]
    pub(super) fn address(&mut self, index: Value, offset: u64) -> (Value, i32) {
        let base = self.memory_base();
        let address = self.b.ptr_add(base, index);
        match i32::try_from(offset) {
            Ok(offset) => (address, offset),
            Err(_) => {
                let offset = self.b.constant(I64, offset);
                (self.b.ptr_add(address, offset), 0)
            }
        }
    }

    /// The address of `count` bytes at `index`, after a trap unless they are within `size`.
    fn checked_range(&mut self, index: Value, count: Value, size: Value) -> Value {
        let start = self.b.zext(I64, index);
        let end = self.b.add(start, count);
        let beyond = self.b.icmp(IntCond::Ugt, end, size);
        self.b.trap_if(beyond, TrapCode::MEMORY_FAULT);
        self.address(index, 0).0
    }

    #[inline]
    fn memory_base(&mut self) -> Value {
        match (self.module.info.layout.separate_memory, self.separate_base) {
            (None, _) => self.context,
            (Some(_), Some(base)) => base,
            (Some(field), None) => {
                let base = self.field(Ptr, Region::Fixed, field);
                *self.separate_base.insert(base)
            }
        }
    }

    fn memory_bytes(&mut self) -> Value {
        let base = self.memory_base();
        if self.module.info.memory.is_some_and(|memory| memory.shared) {
            // Another thread may grow it at any time.
            let offset = self.b.iconst(I64, layout::MEMORY_BYTES.into());
            let field = self.b.ptr_add(base, offset);
            return self.b.atomic_load(I64, MemFlags::empty(), field);
        }
        self.b.load_with(I64, Region::Sizes.access(I64).with(MemFlags::MOVABLE), base, layout::MEMORY_BYTES)
    }
}
