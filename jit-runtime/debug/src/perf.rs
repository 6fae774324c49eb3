//! Writes a *jitdump* file, from which `perf inject --jit` makes a library for each function.
//!
//! The simpler `/tmp/perf-PID.map` does not serve: perf consults it only for anonymous memory, and the code
//! heap maps a file. A jitdump also has each function's bytes and the time at which it was installed, so it
//! can be annotated, and an address that is used again gets the right name. The format is that of
//! `tools/perf/Documentation/jitdump-specification.txt` in Linux.

use crate::symbol;
use davit_frames::{Installed, Listener, Receipt};
use davit_heap::ForkLock;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const MAGIC: u32 = 0x4a69_5444;
const HEADER_BYTES: u32 = 40;
const CODE_LOAD: u32 = 0;
/// The size of such a record without its name and code.
const CODE_LOAD_BYTES: usize = 56;

/// Every file that has been started, by its path, which includes the process id.
static DUMPS: ForkLock<Vec<(PathBuf, Arc<File>)>> = ForkLock::new(Vec::new());
/// Numbers the functions of the process.
static NEXT_INDEX: AtomicU64 = AtomicU64::new(0);

/// Names compiled functions in the profiles of `perf record -k mono`, after `perf inject --jit`.
#[derive(Clone, Debug)]
pub struct Perf {
    folder: PathBuf,
}

impl Perf {
    /// Writes to `jit-PID.dump` in `folder`. Any number of engines may share it, and the child of a fork starts
    /// its own. The file stays open until the process ends, and is the user's to remove.
    pub fn new(folder: impl AsRef<Path>) -> io::Result<Self> {
        let folder = folder.as_ref();
        let perf = Self { folder: folder.canonicalize().map_err(|error| at(folder, error))? };
        perf.file()?;
        Ok(perf)
    }

    /// This process's file.
    pub fn path(&self) -> PathBuf {
        self.folder.join(format!("jit-{}.dump", process::id()))
    }

    fn file(&self) -> io::Result<Arc<File>> {
        let path = self.path();
        DUMPS.with(|dumps| {
            if let Some((_, file)) = dumps.iter().find(|dump| dump.0 == path) {
                return Ok(file.clone());
            }
            let file = Arc::new(start(&path).map_err(|error| at(&path, error))?);
            dumps.push((path, file.clone()));
            Ok(file)
        })
    }
}

impl Listener for Perf {
    fn installed(&self, functions: &[Installed<'_>]) -> io::Result<Receipt> {
        // SAFETY: `gettid` has no requirements.
        let (file, thread, time) = (self.file()?, unsafe { libc::gettid() } as u32, now());
        let mut record = Vec::new();
        for function in functions {
            let (name, address, code) = (symbol(function), function.address() as u64, function.linked);
            let size = (CODE_LOAD_BYTES + name.len() + 1 + code.len()) as u32;
            record.clear();
            record.extend([CODE_LOAD, size].map(u32::to_le_bytes).as_flattened());
            record.extend(time.to_le_bytes());
            record.extend([process::id(), thread].map(u32::to_le_bytes).as_flattened());
            let index = NEXT_INDEX.fetch_add(1, Relaxed);
            record.extend([address, address, code.len() as u64, index].map(u64::to_le_bytes).as_flattened());
            record.extend(name.bytes().chain([0]));
            record.extend(code);
            // One write to a file that is open for appending is never mixed with another thread's.
            (&*file).write_all(&record).map_err(|error| at(&self.path(), error))?;
        }
        // The format has no record for freed code: a later function at the address takes its place.
        Ok(Box::new(()))
    }
}

/// Makes the file with its header, in the place of any that an earlier process with this id left.
fn start(path: &Path) -> io::Result<File> {
    // A link of that name is removed rather than followed. If this fails, so does the next step.
    let _ = fs::remove_file(path);
    let mut file = File::options().read(true).append(true).create_new(true).open(path)?;
    let (version, machine, flags) = (1, u32::from(libc::EM_X86_64), 0);
    file.write_all(
        [MAGIC, version, HEADER_BYTES, machine, 0, process::id()].map(u32::to_le_bytes).as_flattened(),
    )?;
    file.write_all([now(), flags].map(u64::to_le_bytes).as_flattened())?;

    // perf learns of the file from an executable mapping of it, which stays for a perf that attaches later.
    let protection = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: the mapping is new, and nothing uses it.
    match unsafe { libc::mmap(std::ptr::null_mut(), 1, protection, libc::MAP_PRIVATE, file.as_raw_fd(), 0) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        _ => Ok(file),
    }
}

/// Nanoseconds on the clock of `perf record -k mono`.
fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a `timespec`, and Linux always has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

fn at(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write perf's jitdump to {}: {error}", path.display()))
}
