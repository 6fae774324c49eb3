//! The WASI preview 1 calls of a command-line program that uses no file system.
//!
//! `wasmtime-wasi` would bring an async runtime and the component model for a dozen calls.
//! The standard streams are the only descriptors, the environment is empty, and any other
//! import traps when called. A pointer outside the memory traps too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Instant, SystemTime};

use wasmtime::{Caller, Engine, Extern, Linker, Module, Result, Store, format_err};

const MODULE: &str = "wasi_snapshot_preview1";

const SUCCESS: u32 = 0;
const BADF: u32 = 8;
const INVAL: u32 = 28;
const SPIPE: u32 = 70;

const STDIN: u32 = 0;
const STDOUT: u32 = 1;
const STDERR: u32 = 2;

/// A store and its WASI imports, ready to run one command.
pub struct Host {
    linker: Linker<State>,
    store: Store<State>,
}

struct State {
    /// Each with its closing NUL.
    args: Vec<String>,
    epoch: Instant,
    exit_status: Option<u8>,
}

type Cx<'a> = Caller<'a, State>;

impl Host {
    /// `args` starts with the program's name.
    pub fn new(engine: &Engine, args: impl Iterator<Item = String>) -> Result<Self> {
        let mut linker = Linker::new(engine);
        linker
            .func_wrap(MODULE, "args_sizes_get", args_sizes_get)?
            .func_wrap(MODULE, "args_get", args_get)?
            .func_wrap(MODULE, "environ_sizes_get", environ_sizes_get)?
            .func_wrap(MODULE, "environ_get", |_: u32, _: u32| SUCCESS)?
            .func_wrap(MODULE, "clock_time_get", clock_time_get)?
            .func_wrap(MODULE, "random_get", random_get)?
            .func_wrap(MODULE, "fd_close", |fd: u32| if fd <= STDERR { SUCCESS } else { BADF })?
            .func_wrap(MODULE, "fd_seek", fd_seek)?
            .func_wrap(MODULE, "fd_prestat_get", |_: u32, _: u32| BADF)?
            .func_wrap(MODULE, "fd_fdstat_get", fd_fdstat_get)?
            .func_wrap(MODULE, "fd_read", fd_read)?
            .func_wrap(MODULE, "fd_write", fd_write)?
            .func_wrap(MODULE, "proc_exit", proc_exit)?;
        let args = args.map(|arg| arg + "\0").collect();
        let store = Store::new(engine, State { args, epoch: Instant::now(), exit_status: None });
        Ok(Self { linker, store })
    }

    /// Instantiates `module`, calls its `_start` and returns the exit status.
    pub fn run(mut self, module: &Module) -> Result<u8> {
        self.linker.define_unknown_imports_as_traps(module)?;
        let instance = self.linker.instantiate(&mut self.store, module)?;
        let start = instance.get_typed_func::<(), ()>(&mut self.store, "_start")?;
        let outcome = start.call(&mut self.store, ());
        io::stdout().flush()?;
        match self.store.data().exit_status {
            Some(status) => Ok(status),
            None => outcome.map(|()| 0),
        }
    }
}

/// The caller's linear memory, with checked access.
struct Guest<'a>(&'a mut [u8]);

impl<'a> Guest<'a> {
    fn of(cx: &'a mut Cx) -> Result<(Self, &'a mut State)> {
        let memory = cx.get_export("memory").and_then(Extern::into_memory);
        let memory = memory.ok_or_else(|| format_err!("the module exports no `memory`"))?;
        let (bytes, state) = memory.data_and_store_mut(cx);
        Ok((Self(bytes), state))
    }

    fn bytes(&mut self, at: usize, len: usize) -> Result<&mut [u8]> {
        self.0.get_mut(at..at + len).ok_or_else(|| format_err!("{len} bytes at {at:#x} are out of bounds"))
    }

    fn write(&mut self, at: usize, bytes: &[u8]) -> Result<()> {
        self.bytes(at, bytes.len())?.copy_from_slice(bytes);
        Ok(())
    }

    fn read_size(&mut self, at: usize) -> Result<usize> {
        Ok(u32::from_le_bytes(self.bytes(at, 4)?.try_into()?) as usize)
    }

    fn write_size(&mut self, at: usize, size: usize) -> Result<()> {
        self.write(at, &u32::try_from(size)?.to_le_bytes())
    }

    /// The buffer that entry `index` of the `iovec` array at `array` describes.
    fn buffer(&mut self, array: u32, index: u32) -> Result<&mut [u8]> {
        let entry = array as usize + 8 * index as usize;
        let (at, len) = (self.read_size(entry)?, self.read_size(entry + 4)?);
        self.bytes(at, len)
    }
}

fn args_sizes_get(mut cx: Cx, count_out: u32, size_out: u32) -> Result<u32> {
    let (mut guest, state) = Guest::of(&mut cx)?;
    guest.write_size(count_out as usize, state.args.len())?;
    guest.write_size(size_out as usize, state.args.iter().map(String::len).sum())?;
    Ok(SUCCESS)
}

fn args_get(mut cx: Cx, pointers: u32, text: u32) -> Result<u32> {
    let (mut guest, state) = Guest::of(&mut cx)?;
    let mut at = text as usize;
    for (index, arg) in state.args.iter().enumerate() {
        guest.write_size(pointers as usize + 4 * index, at)?;
        guest.write(at, arg.as_bytes())?;
        at += arg.len();
    }
    Ok(SUCCESS)
}

fn environ_sizes_get(mut cx: Cx, count_out: u32, size_out: u32) -> Result<u32> {
    let (mut guest, _) = Guest::of(&mut cx)?;
    guest.write_size(count_out as usize, 0)?;
    guest.write_size(size_out as usize, 0)?;
    Ok(SUCCESS)
}

fn clock_time_get(mut cx: Cx, clock: u32, _precision: u64, time_out: u32) -> Result<u32> {
    const REALTIME: u32 = 0;
    const MONOTONIC: u32 = 1;
    let (mut guest, state) = Guest::of(&mut cx)?;
    let time = match clock {
        REALTIME => SystemTime::UNIX_EPOCH.elapsed()?,
        MONOTONIC => state.epoch.elapsed(),
        _ => return Ok(INVAL),
    };
    guest.write(time_out as usize, &u64::try_from(time.as_nanos())?.to_le_bytes())?;
    Ok(SUCCESS)
}

fn random_get(mut cx: Cx, at: u32, len: u32) -> Result<u32> {
    let (mut guest, _) = Guest::of(&mut cx)?;
    File::open("/dev/urandom")?.read_exact(guest.bytes(at as usize, len as usize)?)?;
    Ok(SUCCESS)
}

fn fd_seek(fd: u32, _offset: i64, _whence: u32, _position_out: u32) -> u32 {
    if fd <= STDERR { SPIPE } else { BADF }
}

fn fd_fdstat_get(mut cx: Cx, fd: u32, stat_out: u32) -> Result<u32> {
    const RIGHT_TO_READ: u64 = 1 << 1;
    const RIGHT_TO_WRITE: u64 = 1 << 6;
    let rights = match fd {
        STDIN => RIGHT_TO_READ,
        STDOUT | STDERR => RIGHT_TO_WRITE,
        _ => return Ok(BADF),
    };
    // An unknown file type and no flags, as for a pipe; then the base and inherited rights.
    let stat = [0, rights, 0].map(u64::to_le_bytes);
    Guest::of(&mut cx)?.0.write(stat_out as usize, stat.as_flattened())?;
    Ok(SUCCESS)
}

fn fd_read(mut cx: Cx, fd: u32, buffers: u32, count: u32, read_out: u32) -> Result<u32> {
    if fd != STDIN {
        return Ok(BADF);
    }
    let (mut guest, _) = Guest::of(&mut cx)?;
    let mut read = 0;
    // A short read is allowed, and a second one could block with data already in hand.
    for index in 0..count {
        let buffer = guest.buffer(buffers, index)?;
        if !buffer.is_empty() {
            read = io::stdin().read(buffer)?;
            break;
        }
    }
    guest.write_size(read_out as usize, read)?;
    Ok(SUCCESS)
}

fn fd_write(mut cx: Cx, fd: u32, buffers: u32, count: u32, written_out: u32) -> Result<u32> {
    let stream: &mut dyn Write = match fd {
        STDOUT => &mut io::stdout(),
        STDERR => &mut io::stderr(),
        _ => return Ok(BADF),
    };
    let (mut guest, _) = Guest::of(&mut cx)?;
    let mut written = 0;
    for index in 0..count {
        let buffer = guest.buffer(buffers, index)?;
        stream.write_all(buffer)?;
        written += buffer.len();
    }
    guest.write_size(written_out as usize, written)?;
    Ok(SUCCESS)
}

/// Leaves the guest by an error, which [`Host::run`] tells from a trap by the recorded status.
fn proc_exit(mut cx: Cx, status: u32) -> Result<()> {
    // Unix keeps the low byte of an exit status.
    cx.data_mut().exit_status = Some(status as u8);
    Err(format_err!("the program exited"))
}
