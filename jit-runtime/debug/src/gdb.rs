//! gdb's JIT interface: a list of object files in memory, and a function at which gdb keeps a breakpoint.
//!
//! The names and layouts are those of the chapter "JIT Compilation Interface" in gdb's manual. The list is kept
//! whether or not a debugger is there, so one that attaches later, or reads a core dump, finds all the code.

use crate::dwarf::{self, Line, Lines};
use crate::{cfi, elf};
use davit_frames::{Installed, Listener, Receipt};
use davit_heap::Held;
use davit_ir_core::SourcePos;
use std::io;
use std::path::{Path, PathBuf};
use std::ptr::{self, NonNull};
use std::sync::Arc;

/// Shows gdb each function's name and frames, and if it is told what source positions mean, its lines.
///
/// For the sake of breakpoints, an engine with this listener maps its code writable as well as executable.
#[derive(Default)]
pub struct Gdb {
    lines: Option<Box<Lines>>,
}

impl Gdb {
    /// For code whose source positions are the line numbers of `file`.
    pub fn for_file(file: impl Into<PathBuf>) -> Self {
        let file: Arc<Path> = file.into().into();
        Self::with_lines(move |_, position| Some(Line { file: file.clone(), line: position.0, column: 0 }))
    }

    /// For code whose source positions `lines` translates. It is never asked about [`SourcePos::NONE`].
    pub fn with_lines(
        lines: impl Fn(&Installed<'_>, SourcePos) -> Option<Line> + Send + Sync + 'static,
    ) -> Self {
        Self { lines: Some(Box::new(lines)) }
    }
}

impl Listener for Gdb {
    fn installed(&self, functions: &[Installed<'_>]) -> io::Result<Receipt> {
        let mut sections = dwarf::sections(functions, self.lines.as_deref()).map_err(io::Error::other)?;
        sections.push((".eh_frame", cfi::eh_frame(functions).map_err(io::Error::other)?));
        Ok(Box::new(Listed::new(elf::file(functions, sections).map_err(io::Error::other)?)))
    }

    fn needs_breakpoints(&self) -> bool {
        true
    }
}

#[repr(C)]
struct Descriptor {
    version: u32,
    action: Action,
    relevant: *mut Entry,
    first: *mut Entry,
}

#[repr(u32)]
enum Action {
    None,
    Register,
    Unregister,
}

#[repr(C)]
struct Entry {
    next: *mut Entry,
    previous: *mut Entry,
    file: *const u8,
    size: u64,
}

/// This and its entries are touched only in a section.
#[unsafe(no_mangle)]
static mut __jit_debug_descriptor: Descriptor =
    Descriptor { version: 1, action: Action::None, relevant: ptr::null_mut(), first: ptr::null_mut() };

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn __jit_debug_register_code() {
    // Keeps the call, and the stores before it, from being optimized away.
    std::hint::black_box(&raw const __jit_debug_descriptor);
}

/// An object file that is in the list.
struct Listed {
    entry: NonNull<Entry>,
    _file: Vec<u8>,
}

// SAFETY: the entry is touched only in a section, whichever thread that is on.
unsafe impl Send for Listed {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Listed {}

impl Listed {
    fn new(file: Vec<u8>) -> Self {
        let (next, previous) = (ptr::null_mut(), ptr::null_mut());
        let entry = Box::new(Entry { next, previous, file: file.as_ptr(), size: file.len() as u64 });
        let (entry, section) = (NonNull::from(Box::leak(entry)), Held::lock());
        // SAFETY: this is a section, and an entry lives for as long as it is in the list.
        unsafe {
            let next = __jit_debug_descriptor.first;
            (*entry.as_ptr()).next = next;
            if !next.is_null() {
                (*next).previous = entry.as_ptr();
            }
            __jit_debug_descriptor.first = entry.as_ptr();
        }
        notify(&section, Action::Register, entry);
        Self { entry, _file: file }
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        let section = Held::lock();
        // SAFETY: as in `new`. The entry came from a box, and is freed once nothing refers to it.
        unsafe {
            let Entry { next, previous, .. } = self.entry.read();
            if !next.is_null() {
                (*next).previous = previous;
            }
            if previous.is_null() {
                __jit_debug_descriptor.first = next
            } else {
                (*previous).next = next
            }
            notify(&section, Action::Unregister, self.entry);
            drop(Box::from_raw(self.entry.as_ptr()));
        }
    }
}

fn notify(_: &Held, action: Action, entry: NonNull<Entry>) {
    // SAFETY: this is a section.
    unsafe {
        (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (action, entry.as_ptr());
        __jit_debug_register_code();
        (__jit_debug_descriptor.action, __jit_debug_descriptor.relevant) = (Action::None, ptr::null_mut());
    }
}
