//! WASI's calls, made by a module that only forwards them.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::SystemTime;

use davit_wasm::{Error, Extern, Instance, Memory, Val, ValType, Wasi};

use crate::World;

const BADF: i32 = 8;
const FAULT: i32 = 21;
const INVAL: i32 = 28;
const PIPE: i32 = 64;
const SPIPE: i32 = 70;
/// The size of the program's memory.
const END: i64 = 65536;

const CALLS: [(&str, &str); 16] = [
    ("args_get", "i32 i32"),
    ("args_sizes_get", "i32 i32"),
    ("environ_get", "i32 i32"),
    ("environ_sizes_get", "i32 i32"),
    ("fd_read", "i32 i32 i32 i32"),
    ("fd_write", "i32 i32 i32 i32"),
    ("fd_close", "i32"),
    ("fd_renumber", "i32 i32"),
    ("fd_seek", "i32 i64 i32 i32"),
    ("fd_fdstat_get", "i32 i32"),
    ("fd_prestat_get", "i32 i32"),
    ("path_open", "i32 i32 i32 i32 i32 i64 i64 i32 i32"),
    ("clock_time_get", "i32 i64 i32"),
    ("poll_oneoff", "i32 i32 i32 i32"),
    ("random_get", "i32 i32"),
    ("sched_yield", ""),
];

struct Program {
    world: World,
    instance: Instance,
    memory: Memory,
}

impl Program {
    fn new(wasi: Wasi) -> Self {
        Self::with_memory(wasi, "1")
    }

    fn with_memory(wasi: Wasi, ty: &str) -> Self {
        let mut world = World::new();
        wasi.define(&mut world.store, &mut world.imports).unwrap();
        let forward = |(name, params)| {
            format!(
                r#"(func (export "{name}") (import "wasi_snapshot_preview1" "{name}") (param {params}) (result i32))"#
            )
        };
        let instance = world
            .add(&(CALLS.map(forward).concat() + &format!(r#"(memory (export "memory") {ty})"#)))
            .unwrap();
        let memory = world.store.export(instance, "memory").and_then(Extern::memory).unwrap();
        Self { world, instance, memory }
    }

    /// Gives the error number.
    fn call(&mut self, name: &str, args: &[i64]) -> i32 {
        let func = self.world.store.exported_func(self.instance, name).unwrap();
        let typed =
            |(&ty, &arg): (_, &i64)| if ty == ValType::I64 { Val::I64(arg) } else { Val::I32(arg as i32) };
        let args: Vec<_> = self.world.store.func_type(func).params().iter().zip(args).map(typed).collect();
        self.world.store.call(func, &args).unwrap()[0].bits() as i32
    }

    fn bytes(&mut self, address: usize, count: usize) -> &mut [u8] {
        &mut self.world.store.memory_mut(self.memory).unwrap()[address..][..count]
    }

    fn words<const N: usize>(&mut self, address: usize) -> [u32; N] {
        std::array::from_fn(|index| {
            u32::from_le_bytes(self.bytes(address + 4 * index, 4).try_into().unwrap())
        })
    }

    fn set_words<const N: usize>(&mut self, address: usize, words: [u32; N]) {
        self.bytes(address, 4 * N).copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
    }
}

#[derive(Clone, Default)]
struct Captured(Rc<RefCell<Vec<u8>>>);

impl Write for Captured {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn arguments_and_environment() {
    let mut program = Program::new(Wasi::default().args(["go", "", "é"]).env("A", "b=c"));
    assert_eq!([program.call("args_sizes_get", &[0, 4]), program.call("args_get", &[8, 100])], [0, 0]);
    assert_eq!(program.words(0), [3, 7, 100, 103, 104]);
    assert_eq!(program.bytes(100, 7), "go\0\0é\0".as_bytes());
    assert_eq!([program.call("environ_sizes_get", &[0, 4]), program.call("environ_get", &[8, 100])], [0, 0]);
    assert_eq!(program.words(0), [1, 6, 100]);
    assert_eq!(program.bytes(100, 6), b"A=b=c\0");
}

#[test]
fn input_is_read_to_its_end_and_output_is_gathered() {
    let (out, errors) = (Captured::default(), Captured::default());
    let mut program =
        Program::new(Wasi::default().stdin(&b"hello"[..]).stdout(out.clone()).stderr(errors.clone()));
    program.set_words(0, [0, 0, 100, 8]);
    for count in [5, 0] {
        assert_eq!((program.call("fd_read", &[0, 0, 2, 50]), program.words(50)), (0, [count]));
    }
    program.set_words(0, [103, 2, 100, 3]);
    assert_eq!((program.call("fd_write", &[1, 0, 2, 50]), program.words(50)), (0, [5]));
    assert_eq!([program.call("fd_renumber", &[2, 1]), program.call("fd_write", &[1, 0, 1, 50])], [0, 0]);
    assert_eq!([out.0.take(), errors.0.take()], [&b"lohel"[..], b"lo"]);
}

#[test]
fn addresses_outside_memory_fault_and_write_nothing() {
    let out = Captured::default();
    let mut program = Program::new(Wasi::default().args(["name"]).stdout(out.clone()));
    program.set_words(0, [0, 1, u32::MAX, 2]);
    for (name, args) in [
        ("fd_write", &[1, 0, 2, 50][..]),
        ("fd_write", &[1, 0, 1, END - 3]),
        ("fd_write", &[1, END - 4, -1, 50]),
        ("fd_read", &[0, 8, 1, 50]),
        ("fd_fdstat_get", &[1, END - 23]),
        ("args_get", &[100, END - 4]),
        ("args_sizes_get", &[-1, 100]),
        ("clock_time_get", &[0, 0, END - 7]),
        ("random_get", &[1, -1]),
        ("poll_oneoff", &[0, 100, -1, 50]),
    ] {
        assert_eq!(program.call(name, args), FAULT, "{name} {args:?}");
    }
    assert!(out.0.take().is_empty());
}

#[test]
fn there_are_three_streams_and_no_files() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    let mut program = Program::new(Wasi::default().stdout(writer));
    program.set_words(0, [0, 1]);
    for (name, args, errno) in [
        ("fd_fdstat_get", &[2, 100][..], 0),
        ("fd_fdstat_get", &[3, 100], BADF),
        ("fd_prestat_get", &[3, 100], BADF),
        ("path_open", &[3; 9], BADF),
        ("fd_seek", &[1, 0, 0, 100], SPIPE),
        ("fd_write", &[0, 0, 1, 100], BADF),
        ("fd_read", &[1, 0, 1, 100], BADF),
        ("fd_write", &[1, 0, 1, 100], PIPE),
        ("fd_close", &[1], 0),
        ("fd_close", &[1], BADF),
        ("sched_yield", &[], 0),
    ] {
        assert_eq!(program.call(name, args), errno, "{name} {args:?}");
    }
}

#[test]
fn clocks_and_random_bytes() {
    let mut program = Program::new(Wasi::default());
    assert_eq!(
        [program.call("clock_time_get", &[0, 0, 0]), program.call("clock_time_get", &[4, 0, 0])],
        [0, INVAL]
    );
    let seconds = u64::from_le_bytes(program.bytes(0, 8).try_into().unwrap()) / 1_000_000_000;
    assert!(seconds.abs_diff(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()) < 24 * 3600);
    assert_eq!(program.call("random_get", &[100, 64]), 0);
    assert_ne!(program.words::<8>(100), program.words::<8>(132));
    assert_eq!(program.words(164), [0]);
}

#[test]
fn polling_reports_the_earliest_clock() {
    let mut program = Program::new(Wasi::default());
    // User data, kind, clock and nanoseconds: the first is due in centuries.
    program.set_words(0, [1, 0, 0, 0, 1, 0, 0, u32::MAX]);
    program.set_words(48, [2, 0, 0, 0, 1, 0, 1000, 0]);
    assert_eq!(program.call("poll_oneoff", &[0, 200, 2, 300]), 0);
    assert_eq!((program.words(300), program.words(200)), ([1], [2, 0, 0]));
    assert_eq!(program.call("poll_oneoff", &[0, 200, 0, 300]), INVAL);
}

#[test]
fn exit_ends_the_call_with_its_status() {
    let mut world = Program::new(Wasi::default()).world;
    let instance = world.add(
        r#"(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
        (func (export "_start") (call $exit (i32.const 42)) unreachable)"#,
    );
    assert!(matches!(world.call(instance.unwrap(), "_start", &[]), Err(Error::Exit(42))));
}

#[test]
fn long_buffers_work_in_a_private_or_shared_memory() {
    const LENGTH: usize = 150_001;
    for ty in ["3", "3 3 shared"] {
        let out = Captured::default();
        let mut program = Program::with_memory(Wasi::default().stdin(&b"typed"[..]).stdout(out.clone()), ty);
        let buffer = [21, LENGTH as u32].map(u32::to_le_bytes);
        program.world.store.write_memory(program.memory, 0, buffer.as_flattened()).unwrap();
        assert_eq!(program.call("random_get", &[21, LENGTH as i64]), 0);
        assert_eq!([program.call("fd_read", &[0, 0, 1, 8]), program.call("fd_write", &[1, 0, 1, 8])], [0, 0]);
        assert_eq!(program.call("random_get", &[3 * END - 1, 2]), FAULT);

        let mut held = vec![0; LENGTH + 8];
        program.world.store.read_memory(program.memory, 21, &mut held).unwrap();
        let (filled, beyond) = held.split_at(LENGTH);
        assert!(*out.0.borrow() == filled && filled.starts_with(b"typed") && beyond == [0; 8]);
        assert!(filled.windows(16).all(|bytes| bytes != [0; 16]));
    }
}
