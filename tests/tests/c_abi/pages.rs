//! Memory in which touching a byte outside a value is noticed.

use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

const PAGE: usize = 4096;

/// What the bytes around a value hold.
const CANARY: u8 = 0xa5;

/// A page between two inaccessible ones. It lasts as long as the process.
pub struct Page(*mut u8);

impl Page {
    pub fn new() -> Self {
        // SAFETY: the kernel chooses the address, and the page that is opened is part of the new mapping.
        unsafe {
            let start =
                mm::mmap_anonymous(std::ptr::null_mut(), 3 * PAGE, ProtFlags::empty(), MapFlags::PRIVATE);
            let page = start.unwrap().byte_add(PAGE);
            mm::mprotect(page, PAGE, MprotectFlags::READ | MprotectFlags::WRITE).unwrap();
            Self(page.cast())
        }
    }

    /// Clears the page, and gives `size` bytes at its end or its start.
    pub fn place(&mut self, size: usize, at_end: bool) -> &mut [u8] {
        self.split(0, false).1.fill(CANARY);
        self.split(size, at_end).0
    }

    /// The bytes that [`Page::place`] gave, if no others have changed.
    pub fn inspect(&mut self, size: usize, at_end: bool) -> Option<&[u8]> {
        let (value, rest) = self.split(size, at_end);
        rest.iter().all(|&byte| byte == CANARY).then_some(value)
    }

    fn split(&mut self, size: usize, at_end: bool) -> (&mut [u8], &mut [u8]) {
        // SAFETY: the page is accessible, and ours.
        let bytes = unsafe { std::slice::from_raw_parts_mut(self.0, PAGE) };
        let (low, high) = bytes.split_at_mut(if at_end { PAGE - size } else { size });
        if at_end { (high, low) } else { (low, high) }
    }
}
