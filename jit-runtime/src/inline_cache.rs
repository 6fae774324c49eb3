//! A cache of one number, and the code that looks it up and refills it.

use crate::Draft;
use davit_ir_core::{Access, Hint, IntCond, MemFlags, Type, Value};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// An inline cache for a number: a 32-bit key, such as a shape, with a 32-bit value, such as an offset.
/// Both are in one word, so every thread sees them change together. Clones are the same cache.
#[derive(Clone, Debug)]
pub struct InlineCache(Arc<AtomicU64>);

impl Default for InlineCache {
    fn default() -> Self {
        Self(Arc::new(AtomicU64::new(Self::EMPTY.into())))
    }
}

impl InlineCache {
    /// The key of an empty cache, which must never be looked up.
    pub const EMPTY: u32 = u32::MAX;

    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// The key and the value, unless it is empty.
    pub fn get(&self) -> Option<(u32, u32)> {
        let word = self.0.load(Ordering::Acquire);
        (word as u32 != Self::EMPTY).then_some((word as u32, (word >> 32) as u32))
    }

    /// Fills it, for every lookup that starts after this, on any thread.
    pub fn set(&self, key: u32, value: u32) {
        self.0.store(u64::from(value) << 32 | u64::from(key), Ordering::SeqCst);
    }

    /// Empties it.
    pub fn clear(&self) {
        self.set(Self::EMPTY, 0);
    }
}

impl Draft {
    /// The `i32` that `cache` holds for the `i32` `key`. If it holds another key, the code that `miss` builds
    /// runs instead, out of line, and its result is put in the cache.
    pub fn cached(
        &mut self,
        cache: &InlineCache,
        key: Value,
        miss: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        self.imports.keep(cache.0.clone());
        let b = &mut self.builder;
        let (address, half) = (b.pointer(cache.0.as_ptr() as usize), b.iconst(Type::I32, 32));
        let access = Access::of(Type::I64).with(MemFlags::VOLATILE);
        let (result, done, word) =
            (b.variable(Type::I32), b.block(), b.load_with(Type::I64, access, address, 0));
        let (known, high) = (b.trunc(Type::I32, word), b.ushr(word, half));
        let (hit, value) = (b.icmp(IntCond::Eq, known, key), b.trunc(Type::I32, high));
        b.set(result, value);
        b.jump_when(hit, true, done, Hint::Likely);

        let value = miss(self);
        let b = &mut self.builder;
        b.set(result, value);
        let (low, high) = (b.zext(Type::I64, key), b.zext(Type::I64, value));
        let high = b.shl(high, half);
        let word = b.or(high, low);
        b.store_with(access, address, 0, word);
        b.jump(done);
        b.switch_to(done);
        b.get(result)
    }
}
