//! Registers unwind tables with libgcc, the unwinder of Rust's standard library on GNU/Linux.

use crate::cfi;
use davit_frames::{Installed, Listener, Receipt};
use davit_heap::Held;
use std::io;

unsafe extern "C" {
    fn __register_frame(eh_frame: *const u8);
    fn __deregister_frame(eh_frame: *const u8);
}

/// Lets [`std::backtrace`], a panic's backtrace and anything else that uses the process's own unwinder go on
/// past compiled frames. They show those by address only.
///
/// A panic still does not unwind through compiled code: it is caught at the host function's edge.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unwinder;

impl Listener for Unwinder {
    fn installed(&self, functions: &[Installed<'_>]) -> io::Result<Receipt> {
        let tables = Registered(cfi::eh_frame(functions).map_err(io::Error::other)?);
        // In a section, so that no fork copies libgcc's lock while this thread has it.
        let _section = Held::lock();
        // SAFETY: the tables are well formed, and their buffer stays as it is until they are deregistered.
        unsafe { __register_frame(tables.0.as_ptr()) };
        Ok(Box::new(tables))
    }
}

struct Registered(Vec<u8>);

impl Drop for Registered {
    fn drop(&mut self) {
        let _section = Held::lock();
        // SAFETY: they were registered at this address.
        unsafe { __deregister_frame(self.0.as_ptr()) };
    }
}
