//! A memory that threads share, and waiting on its addresses.
//!
//! Code on other threads may change any byte at any time, so the host never gets a slice of it. Every access
//! from Rust is an atomic one to an aligned 8-byte word, since Rust forbids races of mixed sizes.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU64, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use parking_lot_core::{DEFAULT_PARK_TOKEN, DEFAULT_UNPARK_TOKEN, FilterOp, ParkResult};

use super::mapping::Mapping;
use super::memory::{atomic_span, span_within};
use crate::error::{Error, TrapKind};
use crate::types::Limits;

/// A `shared` memory. Clones are the same memory, any thread may use one, and the last to go frees it.
///
/// Each thread has a [`Store`](crate::Store) of its own, and adds the memory to it:
///
/// ```
/// use davit_wasm::{Engine, Error, Imports, Module, SharedMemory, Store};
///
/// let engine = Engine::new(Default::default())?;
/// let module = Module::new(&engine, &wat::parse_str(r#"(module
///     (import "env" "memory" (memory 1 1 shared))
///     (func (export "count") (drop (i32.atomic.rmw.add (i32.const 0) (i32.const 1)))))"#)?)?;
///
/// let memory = SharedMemory::new(1, 1)?;
/// let count = || -> Result<_, Error> {
///     let (mut store, mut imports) = (Store::new(&engine), Imports::default());
///     imports.define("env", "memory", store.add_shared_memory(&memory));
///     let instance = store.instantiate(&module, &imports)?;
///     store.invoke(instance, "count", &[])
/// };
/// std::thread::scope(|scope| scope.spawn(count).join().unwrap().and(count()))?;
///
/// let mut total = [0; 4];
/// memory.read(0, &mut total)?;
/// assert_eq!(u32::from_le_bytes(total), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SharedMemory(Arc<Shared>);

struct Shared {
    mapping: Mapping,
    /// The minimum is the current size. Growing holds the lock.
    limits: Mutex<Limits>,
}

// SAFETY: the mapping belongs to no thread. Its one field, the size, and its bytes are touched only atomically.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

/// How a wait has ended. The numbers are the results of `memory.atomic.wait32` and `wait64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// The address was notified.
    Woken = 0,
    /// Memory did not hold the expected value, so the thread did not sleep.
    NotEqual = 1,
    /// The time ran out.
    TimedOut = 2,
}

impl SharedMemory {
    /// A memory of `pages` of zeros, which may grow to `max_pages`.
    pub fn new(pages: u32, max_pages: u32) -> Result<Self, Error> {
        let mapping = Mapping::for_memory_alone()?;
        let limits = mapping.start_memory(Limits { min: pages, max: Some(max_pages) })?;
        Ok(Self(Arc::new(Shared { mapping, limits: limits.into() })))
    }

    /// Its current size as the minimum, and its maximum.
    pub fn limits(&self) -> Limits {
        *self.lock_limits()
    }

    /// Adds `delta` pages and gives the old size, unless that exceeds the maximum or the system's means.
    pub fn grow(&self, delta: u32) -> Option<u32> {
        self.0.mapping.grow_memory(&mut self.lock_limits(), delta)
    }

    /// Copies the bytes at `address` to `buffer`. Those within one aligned 8-byte word are read atomically.
    pub fn read(&self, address: usize, buffer: &mut [u8]) -> Result<(), TrapKind> {
        let span = span_within(self.0.mapping.memory_bytes(), address, buffer.len())?;
        for (word, part, done) in self.words(span) {
            buffer[done..][..part.len()].copy_from_slice(&word.load(SeqCst).to_le_bytes()[part]);
        }
        Ok(())
    }

    /// Copies `bytes` to `address`. Those within one aligned 8-byte word are written atomically.
    pub fn write(&self, address: usize, bytes: &[u8]) -> Result<(), TrapKind> {
        let span = span_within(self.0.mapping.memory_bytes(), address, bytes.len())?;
        fence(SeqCst);
        for (word, part, done) in self.words(span) {
            let merged = |old: u64| {
                let mut new = old.to_le_bytes();
                new[part.clone()].copy_from_slice(&bytes[done..][..part.len()]);
                u64::from_le_bytes(new)
            };
            match part.len() {
                8 => word.store(merged(0), Relaxed),
                _ => _ = word.update(Relaxed, Relaxed, merged),
            }
        }
        fence(SeqCst);
        Ok(())
    }

    /// `memory.atomic.wait32`: sleeps until `address` is notified, if it holds `expected`.
    pub fn wait32(
        &self,
        address: usize,
        expected: u32,
        timeout: Option<Duration>,
    ) -> Result<Waited, TrapKind> {
        self.wait(address, &expected.to_le_bytes(), timeout)
    }

    /// `memory.atomic.wait64`.
    pub fn wait64(
        &self,
        address: usize,
        expected: u64,
        timeout: Option<Duration>,
    ) -> Result<Waited, TrapKind> {
        self.wait(address, &expected.to_le_bytes(), timeout)
    }

    /// `memory.atomic.notify`: wakes up to `count` of the threads that wait on `address`, oldest first, and
    /// gives their number.
    pub fn notify(&self, address: usize, count: u32) -> Result<u32, TrapKind> {
        atomic_span(self.0.mapping.memory_bytes(), address, 4)?;
        let mut woken = 0;
        let choose = |_| {
            let verdict = if woken < count { FilterOp::Unpark } else { FilterOp::Stop };
            woken += u32::from(woken < count);
            verdict
        };
        // SAFETY: the key is an address in our own mapping, and the closures neither panic nor park.
        unsafe { parking_lot_core::unpark_filter(self.key(address), choose, |_| DEFAULT_UNPARK_TOKEN) };
        Ok(woken)
    }

    /// The comparison holds the lock that notifying takes, so no notification falls between it and the sleep.
    pub(super) fn wait(
        &self,
        address: usize,
        expected: &[u8],
        timeout: Option<Duration>,
    ) -> Result<Waited, TrapKind> {
        let span = atomic_span(self.0.mapping.memory_bytes(), address, expected.len())?;
        let holds =
            || self.words(span).all(|(word, part, _)| word.load(SeqCst).to_le_bytes()[part] == *expected);
        let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        // SAFETY: as in `notify`.
        let outcome = unsafe {
            parking_lot_core::park(self.key(address), holds, || {}, |_, _| {}, DEFAULT_PARK_TOKEN, deadline)
        };
        Ok(match outcome {
            ParkResult::Unparked(_) => Waited::Woken,
            ParkResult::Invalid => Waited::NotEqual,
            ParkResult::TimedOut => Waited::TimedOut,
        })
    }

    pub(super) fn mapping(&self) -> &Mapping {
        &self.0.mapping
    }

    fn key(&self, address: usize) -> usize {
        self.0.mapping.base().addr() + address
    }

    /// Each word that the checked `span` touches, which of its bytes, and how many of the span come before.
    fn words(&self, span: Range<usize>) -> impl Iterator<Item = (&AtomicU64, Range<usize>, usize)> {
        (span.start & !7..span.end).step_by(8).map(move |at| {
            let (start, end) = (span.start.max(at), span.end.min(at + 8));
            // SAFETY: the word is aligned and within the memory, which never shrinks while `self` lives.
            let word = unsafe { AtomicU64::from_ptr(self.0.mapping.base().add(at).cast()) };
            (word, start - at..end - at, start - span.start)
        })
    }

    /// No panic can leave the limits inconsistent, so poisoning is ignored.
    fn lock_limits(&self) -> MutexGuard<'_, Limits> {
        self.0.limits.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
