//! The rare operators, for which compiled code calls a method of the store.
//!
//! A helper's parameters are the instance's number, the operator's immediates, and then its operands.

use davit_jit_runtime::{self as jit, CallConv, Jit, Trap};

use crate::store::with_active;

macro_rules! helpers {
    ($($name:ident $text:literal $method:ident($($param:ident: $ty:ty),*);)*) => {
        #[derive(Clone, Copy)]
        pub(crate) enum Helper { $($name),* }

        impl Helper {
            /// Every helper, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The function that compiled code calls.
            pub fn compile(self, jit: &Jit) -> Result<jit::Func, jit::Error> {
                match self {$(
                    Self::$name => {
                        let call = |(instance, $($param),*): (u32, $($ty),*)| {
                            // SAFETY: only compiled code calls this closure, and it is entered by its store.
                            let outcome = unsafe { with_active(|store| store.$method(instance as usize, $($param),*)) };
                            outcome.map_err(|kind| Trap::from(kind.code()))
                        };
                        // SAFETY: the methods give sizes and valid references, and use little stack.
                        unsafe { jit.typed_host_function($text, CallConv::FAST, call) }
                    }
                )*}
            }
        }
    };
}

helpers! {
    MemoryGrow "memory.grow" memory_grow(delta: u32);
    MemoryInit "memory.init" memory_init(segment: u32, to: u32, from: u32, count: u32);
    DataDrop   "data.drop"   data_drop(segment: u32);
    RefFunc    "ref.func"    ref_func(function: u32);
    TableGrow  "table.grow"  table_grow(table: u32, reference: u64, delta: u32);
    TableFill  "table.fill"  table_fill(table: u32, to: u32, reference: u64, count: u32);
    TableCopy  "table.copy"  table_copy(to_table: u32, from_table: u32, to: u32, from: u32, count: u32);
    TableInit  "table.init"  table_init(table: u32, segment: u32, to: u32, from: u32, count: u32);
    ElemDrop   "elem.drop"   elem_drop(segment: u32);
    Wait       "memory.atomic.wait" wait(width: u32, offset: u32, index: u32, expected: u64, nanoseconds: i64);
    Notify     "memory.atomic.notify" notify(offset: u32, index: u32, count: u32);
}
