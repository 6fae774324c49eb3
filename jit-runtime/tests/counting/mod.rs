//! An allocator that counts, for the tests that look for leaks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// The bytes that the process has allocated and not freed.
pub fn allocated() -> usize {
    ALLOCATED.0.load(SeqCst)
}

/// Counts the bytes that are allocated.
struct Counting(AtomicUsize);

#[global_allocator]
static ALLOCATED: Counting = Counting(AtomicUsize::new(0));

// SAFETY: every request is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(layout.size(), SeqCst);
        // SAFETY: the contract is the caller's.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        self.0.fetch_sub(layout.size(), SeqCst);
        // SAFETY: likewise.
        unsafe { System.dealloc(address, layout) }
    }
}
