//! Memory that is seen twice: writable at one address and executable at another.
//!
//! Both views map one `memfd`, so installing code takes no system call and never stops a thread that
//! runs other code on the same page. Such a mapping stays shared across `fork`. Just before one, every
//! mapping is therefore copied to a new file, which the child maps in its place. A mapping that cannot
//! be copied is *frozen* in both processes: its code stays valid, since neither puts more there,
//! and either one makes the copy after all before it patches anything.

use crate::lock::{ForkLock, Held};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const PAGE: usize = 4096;
const EXECUTABLE: i32 = libc::PROT_READ | libc::PROT_EXEC;
const WRITABLE: i32 = libc::PROT_READ | libc::PROT_WRITE;

/// How far a jump with a 32-bit distance is sure to reach.
const REACH: usize = crate::MAX_BYTES as usize;

/// Whether a jump at `near` reaches all the `len` bytes at `address`.
pub(crate) fn is_near(address: usize, len: usize, near: usize) -> bool {
    address.abs_diff(near).max((address + len).abs_diff(near)) < REACH
}

/// Every mapping of the process, by executable address.
static ALL: ForkLock<BTreeMap<usize, Arc<Views>>> = ForkLock::new(BTreeMap::new());

/// Owns both views. Making and dropping one are sections of the [`ForkLock`].
pub(crate) struct Mapping(Arc<Views>);

struct Views {
    executable: View,
    writable: View,
    /// No byte from this offset on has been handed out.
    used: AtomicUsize,
    frozen: AtomicBool,
}

impl Mapping {
    /// At least `len` bytes, which take no memory until they are written, and the file behind them.
    /// They lie within [`REACH`] of the address `near`, if there is one.
    pub fn new(len: usize, near: Option<usize>, takes_breakpoints: bool) -> io::Result<(Self, File)> {
        let len = len.next_multiple_of(PAGE);
        let file = memory_file(len)?;
        let protection = if takes_breakpoints { EXECUTABLE | WRITABLE } else { EXECUTABLE };
        let executable = match near {
            Some(near) => View::near(near, &file, len, protection)?,
            None => View::new(0, &file, len, protection)?,
        };
        let writable = View::new(0, &file, len, WRITABLE)?;
        let views = Arc::new(Views { executable, writable, used: 0.into(), frozen: false.into() });
        ALL.with(|all| all.insert(views.executable.address, views.clone()));
        Ok((Self(views), file))
    }

    /// Where the first byte is executed.
    pub fn address(&self) -> usize {
        self.0.executable.address
    }

    /// Where the first byte is written.
    pub fn writable_address(&self) -> usize {
        self.0.writable.address
    }

    /// Whether another process shares the memory, so that none of it may be handed out.
    pub fn is_frozen(&self) -> bool {
        self.0.frozen.load(Relaxed)
    }

    /// Notes that a child needs the bytes before `end`.
    pub fn mark_used(&self, end: usize) {
        if end > self.0.used.load(Relaxed) {
            self.0.used.store(end, Relaxed);
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        ALL.with(|all| all.remove(&self.address()));
    }
}

/// A private copy of each mapping, for the child of a fork.
pub(crate) struct Copies(Vec<(Arc<Views>, File)>);

impl Copies {
    pub fn make(held: &mut Held) -> Self {
        let copy = |views: &Arc<Views>| {
            let file = views.copy().inspect_err(|_| views.frozen.store(true, Relaxed));
            Some((views.clone(), file.ok()?))
        };
        Self(ALL.get(held).values().filter_map(copy).collect())
    }

    /// Puts each copy in the place of its original.
    pub fn adopt(self) {
        for (views, file) in self.0 {
            views.switch_to(&file);
        }
    }
}

/// The address at which to write the code at `address`, during this section, without another process seeing it.
pub(crate) fn writable_alias(held: &Held, address: usize) -> io::Result<usize> {
    let (base, views) = ALL.read(held).range(..=address).next_back().expect("allocations have mappings");
    if views.frozen.load(Relaxed) {
        views.switch_to(&views.copy()?);
    }
    Ok(views.writable.address + (address - base))
}

impl Views {
    /// Maps `file`, a copy, in the place of the original.
    fn switch_to(&self, file: &File) {
        for view in [&self.executable, &self.writable] {
            // SAFETY: the range is this view's own, and the file has the same bytes where they matter.
            if unsafe { map(view.address, libc::MAP_FIXED, file, view.len, view.protection) }.is_err() {
                // The code may be gone, or another process's to overwrite, and no caller can be told.
                std::process::abort();
            }
        }
        self.frozen.store(false, Relaxed);
    }

    fn copy(&self) -> io::Result<File> {
        let file = memory_file(self.executable.len)?;
        let (mut done, used) = (0, self.used.load(Relaxed));
        while done < used {
            // SAFETY: the range is mapped. Another thread may be writing its new allocation there, which
            // is why the kernel reads it through a raw pointer; the child never sees that allocation.
            let written =
                unsafe { libc::write(file.as_raw_fd(), (self.executable.address + done) as _, used - done) };
            done += usize::try_from(written).map_err(|_| io::Error::last_os_error())?;
        }
        Ok(file)
    }
}

struct View {
    address: usize,
    len: usize,
    protection: i32,
}

impl View {
    /// The kernel takes the address `hint` if the range is free, and otherwise one of its own choice.
    fn new(hint: usize, file: &File, len: usize, protection: i32) -> io::Result<Self> {
        // SAFETY: without `MAP_FIXED`, nothing is replaced.
        Ok(Self { address: unsafe { map(hint, 0, file, len, protection)? }, len, protection })
    }

    /// Tries addresses on both sides of `near`, ever farther from it.
    fn near(near: usize, file: &File, len: usize, protection: i32) -> io::Result<Self> {
        let distances = (0..REACH).step_by(len.max(4 << 20));
        for hint in distances.flat_map(|distance| [near.saturating_sub(distance), near + distance]) {
            let view = Self::new(hint / PAGE * PAGE, file, len, protection)?;
            if is_near(view.address, len, near) {
                return Ok(view);
            }
        }
        Err(io::Error::new(io::ErrorKind::OutOfMemory, "no address is free within 2 GB of the code to patch"))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        // SAFETY: the range is this view's own, and every allocation in it has been dropped.
        unsafe { libc::munmap(self.address as _, self.len) };
    }
}

fn memory_file(len: usize) -> io::Result<File> {
    // SAFETY: the name is a C string.
    let fd = unsafe { libc::memfd_create(c"davit-code".as_ptr(), libc::MFD_CLOEXEC) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and nothing else owns it.
    let file = unsafe { File::from_raw_fd(fd) };
    file.set_len(len as u64)?;
    Ok(file)
}

/// Maps the start of `file`, shared.
///
/// # Safety
///
/// With `MAP_FIXED` among the `flags`, whatever is mapped `at` the address is replaced.
unsafe fn map(at: usize, flags: i32, file: &File, len: usize, protection: i32) -> io::Result<usize> {
    let flags = flags | libc::MAP_SHARED;
    // SAFETY: the caller may replace the range, and the kernel checks the rest.
    match unsafe { libc::mmap(at as _, len, protection, flags, file.as_raw_fd(), 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        address => Ok(address as usize),
    }
}

/// Makes every thread of the process discard instructions that it has already fetched, as the processor
/// manuals require before code is replaced by another core, and pass a full memory barrier. False if the
/// kernel cannot.
pub fn synchronize_cores() -> bool {
    // SAFETY: `membarrier` touches no memory of ours.
    let membarrier = |command: i32| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 };
    membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE)
        || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE)
            && membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE)
}
