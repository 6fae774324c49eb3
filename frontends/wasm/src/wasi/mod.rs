//! WASI preview 1 for command-line programs: a system with standard streams and no files.
//!
//! [`CALLS`] has a row for every function of the interface, so any program links. Those that need a file
//! system or a network answer with an error number.

mod guest;
mod process;
mod streams;
mod time;

use std::cell::RefCell;
use std::io::{self, IsTerminal, Read, Write};
use std::rc::Rc;

use self::guest::{Answer, CHUNK, Errno, Guest};
use self::streams::{Channel, Stream};
use crate::{Error, FuncType, Imports, Store, Val, ValType};

/// What a WASI program sees of the world.
///
/// ```
/// use davit_wasm::{Engine, Error, Imports, Module, Store, Wasi};
///
/// let engine = Engine::new(Default::default())?;
/// let module = Module::new(&engine, &wat::parse_str(r#"(module
///     (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
///     (func (export "_start") (call $exit (i32.const 3))))"#)?)?;
///
/// let (mut store, mut imports) = (Store::new(&engine), Imports::default());
/// Wasi::default().args(["program", "--flag"]).inherit_streams().define(&mut store, &mut imports)?;
/// let instance = store.instantiate(&module, &imports)?;
/// assert!(matches!(store.invoke(instance, "_start", &[]), Err(Error::Exit(3))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Wasi {
    args: Vec<Vec<u8>>,
    environment: Vec<Vec<u8>>,
    /// By file descriptor; `None` once closed.
    streams: [Option<Stream>; 3],
}

impl Default for Wasi {
    /// No arguments, no environment, empty input, and output that is discarded.
    fn default() -> Self {
        let unset = Self { args: Vec::new(), environment: Vec::new(), streams: [None, None, None] };
        unset.stdin(io::empty()).stdout(io::sink()).stderr(io::sink())
    }
}

impl Wasi {
    /// Adds arguments. By convention the first is the program's name.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Adds an environment variable.
    pub fn env(mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        self.environment.push([name.as_ref(), b"=", value.as_ref()].concat());
        self
    }

    /// Sets standard input.
    pub fn stdin(self, input: impl Read + 'static) -> Self {
        self.stream(0, Channel::Input(Box::new(input)), false)
    }

    /// Sets standard output. It is flushed after each write.
    pub fn stdout(self, output: impl Write + 'static) -> Self {
        self.stream(1, Channel::Output(Box::new(output)), false)
    }

    /// Sets standard error. It is flushed after each write.
    pub fn stderr(self, output: impl Write + 'static) -> Self {
        self.stream(2, Channel::Output(Box::new(output)), false)
    }

    /// Gives the program this process's three streams, and tells it which of them are terminals.
    pub fn inherit_streams(self) -> Self {
        self.stream(0, Channel::Input(Box::new(io::stdin())), io::stdin().is_terminal())
            .stream(1, Channel::Output(Box::new(io::stdout())), io::stdout().is_terminal())
            .stream(2, Channel::Output(Box::new(io::stderr())), io::stderr().is_terminal())
    }

    /// Makes the functions of `wasi_snapshot_preview1` in `store`, and adds them to `imports`.
    /// A call of `proc_exit` ends the program with [`Error::Exit`].
    pub fn define(self, store: &mut Store, imports: &mut Imports) -> Result<(), Error> {
        let system = Rc::new(RefCell::new(self));
        for &(name, params, call) in CALLS {
            let params =
                params.bytes().map(|letter| if letter == b'L' { ValType::I64 } else { ValType::I32 });
            let system = system.clone();
            let func =
                store.new_func(FuncType::new(params, [ValType::I32]), move |caller, args, results| {
                    let mut guest = Guest::new(caller, args);
                    let Errno(errno) =
                        call(&mut system.borrow_mut(), &mut guest).err().unwrap_or(Errno::SUCCESS);
                    results[0] = Val::I32(errno.into());
                    Ok(())
                })?;
            imports.define(MODULE, name, func);
        }
        let exit = store.new_func(FuncType::new([ValType::I32], []), |_, args, _| {
            Err(Error::Exit(args[0].bits() as u32))
        })?;
        imports.define(MODULE, "proc_exit", exit);
        Ok(())
    }

    fn stream(mut self, descriptor: usize, channel: Channel, is_terminal: bool) -> Self {
        self.streams[descriptor] = Some(Stream { channel, is_terminal });
        self
    }
}

const MODULE: &str = "wasi_snapshot_preview1";

type Call = fn(&mut Wasi, &mut Guest) -> Answer;

const NOT_SEEKABLE: Call = |wasi, guest| streams::refuse(wasi, guest, Errno::SPIPE);
const NOT_A_FILE: Call = |wasi, guest| streams::refuse(wasi, guest, Errno::NOTSUP);
const NOT_A_DIRECTORY: Call = |wasi, guest| streams::refuse(wasi, guest, Errno::NOTDIR);
const NOT_A_SOCKET: Call = |wasi, guest| streams::refuse(wasi, guest, Errno::NOTSOCK);
/// A C library asks for preopened directories until it gets this answer.
const NO_SUCH_DIRECTORY: Call = |_, _| Err(Errno::BADF);

/// Each function that returns an error number: its name, its parameters (`i` for `i32` and `L` for `i64`),
/// and what it does.
const CALLS: &[(&str, &str, Call)] = &[
    ("args_get", "ii", |wasi, guest| process::strings(&wasi.args, guest)),
    ("args_sizes_get", "ii", |wasi, guest| process::string_sizes(&wasi.args, guest)),
    ("environ_get", "ii", |wasi, guest| process::strings(&wasi.environment, guest)),
    ("environ_sizes_get", "ii", |wasi, guest| process::string_sizes(&wasi.environment, guest)),
    ("random_get", "ii", process::random),
    ("sched_yield", "", process::yield_now),
    ("proc_raise", "i", |_, _| Err(Errno::NOTSUP)),
    ("clock_res_get", "ii", time::resolution),
    ("clock_time_get", "iLi", time::now),
    ("poll_oneoff", "iiii", time::poll),
    ("fd_read", "iiii", streams::read),
    ("fd_write", "iiii", streams::write),
    ("fd_close", "i", streams::close),
    ("fd_renumber", "ii", streams::renumber),
    ("fd_fdstat_get", "ii", streams::status),
    ("fd_filestat_get", "ii", streams::file_status),
    ("fd_seek", "iLii", NOT_SEEKABLE),
    ("fd_tell", "ii", NOT_SEEKABLE),
    ("fd_pread", "iiiLi", NOT_SEEKABLE),
    ("fd_pwrite", "iiiLi", NOT_SEEKABLE),
    ("fd_advise", "iLLi", NOT_SEEKABLE),
    ("fd_allocate", "iLL", NOT_SEEKABLE),
    ("fd_sync", "i", NOT_A_FILE),
    ("fd_datasync", "i", NOT_A_FILE),
    ("fd_fdstat_set_flags", "ii", NOT_A_FILE),
    ("fd_fdstat_set_rights", "iLL", NOT_A_FILE),
    ("fd_filestat_set_size", "iL", NOT_A_FILE),
    ("fd_filestat_set_times", "iLLi", NOT_A_FILE),
    ("fd_prestat_get", "ii", NO_SUCH_DIRECTORY),
    ("fd_prestat_dir_name", "iii", NO_SUCH_DIRECTORY),
    ("fd_readdir", "iiiLi", NOT_A_DIRECTORY),
    ("path_create_directory", "iii", NOT_A_DIRECTORY),
    ("path_filestat_get", "iiiii", NOT_A_DIRECTORY),
    ("path_filestat_set_times", "iiiiLLi", NOT_A_DIRECTORY),
    ("path_link", "iiiiiii", NOT_A_DIRECTORY),
    ("path_open", "iiiiiLLii", NOT_A_DIRECTORY),
    ("path_readlink", "iiiiii", NOT_A_DIRECTORY),
    ("path_remove_directory", "iii", NOT_A_DIRECTORY),
    ("path_rename", "iiiiii", NOT_A_DIRECTORY),
    ("path_symlink", "iiiii", NO_SUCH_DIRECTORY),
    ("path_unlink_file", "iii", NOT_A_DIRECTORY),
    ("sock_accept", "iii", NOT_A_SOCKET),
    ("sock_recv", "iiiiii", NOT_A_SOCKET),
    ("sock_send", "iiiii", NOT_A_SOCKET),
    ("sock_shutdown", "ii", NOT_A_SOCKET),
];
