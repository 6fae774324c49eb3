//! Shared memories, with an instance on each of several threads.

use std::thread::{scope, yield_now};
use std::time::{Duration, Instant};

use davit_wasm::{Error, Extern, Instance, Module, SharedMemory, TrapKind, Val, Waited};

use crate::{World, compile};

const THREADS: usize = 4;

/// A module with the `fields` that imports a memory of at most 100 pages.
fn sharer(fields: &str) -> Module {
    compile(&format!(r#"(import "env" "memory" (memory 1 100 shared)) {fields}"#)).unwrap()
}

fn join(module: &Module, memory: &SharedMemory) -> (World, Instance) {
    let mut world = World::new();
    world.imports.define("env", "memory", world.store.add_shared_memory(memory));
    let instance = world.store.instantiate(module, &world.imports).unwrap();
    (world, instance)
}

/// Runs `body` `rounds` times on each thread, whose number is `$id`, and gives the memory.
fn hammer(rounds: i32, body: &str) -> SharedMemory {
    let module = sharer(&format!(
        r#"(func (export "run") (param $id i32) (param $left i32) (local $old i64)
            (loop $round {body} (br_if $round (local.tee $left (i32.sub (local.get $left) (i32.const 1))))))"#
    ));
    let (memory, start) = (SharedMemory::new(1, 100).unwrap(), std::sync::Barrier::new(THREADS));
    scope(|scope| {
        for id in 0..THREADS as i32 {
            let (module, memory, start) = (&module, &memory, &start);
            scope.spawn(move || {
                let (mut world, instance) = join(module, memory);
                start.wait();
                world.call(instance, "run", &[id, rounds]).unwrap();
            });
        }
    });
    memory
}

fn word(memory: &SharedMemory, address: usize) -> u64 {
    let mut bytes = [0; 8];
    memory.read(address, &mut bytes).unwrap();
    u64::from_le_bytes(bytes)
}

#[test]
fn no_update_is_lost() {
    const ROUNDS: u64 = 300_001;
    let memory = hammer(
        ROUNDS as i32,
        "(drop (i64.atomic.rmw.add (i32.const 0) (i64.const 0x1_0000_0001)))
        (drop (i32.atomic.rmw.sub (i32.const 8) (i32.const 1)))
        (drop (i32.atomic.rmw16.add_u (i32.const 16) (i32.const 1)))
        (drop (i64.atomic.rmw8.add_u (i32.const 18) (i64.const 1)))
        (loop $retry
            (local.set $old (i64.atomic.load (i32.const 24)))
            (br_if $retry (i64.ne (local.get $old)
                (i64.atomic.rmw.cmpxchg (i32.const 24) (local.get $old) (i64.add (local.get $old) (i64.const 1))))))
        ;; Each thread has one bit of a word, and must find it as it left it.
        (local.set $old (i64.shl (i64.const 1) (i64.extend_i32_u (local.get $id))))
        (i64.and (local.get $old) (i64.atomic.rmw.or (i32.const 32) (local.get $old)))
        (i64.and (local.get $old) (i64.xor (i64.const -1)
            (i64.atomic.rmw.and (i32.const 32) (i64.xor (i64.const -1) (local.get $old)))))
        (if (i64.ne (i64.or) (i64.const 0)) (then unreachable))
        (drop (i64.atomic.rmw.xor (i32.const 40) (local.get $old)))",
    );
    let total = ROUNDS * THREADS as u64;
    let expected =
        [total << 32 | total, (1 << 32) - total, (total % 256) << 16 | (total % 65_536), total, 0, 0b1111];
    assert_eq!([0, 8, 16, 24, 32, 40].map(|address| word(&memory, address)), expected);
}

#[test]
fn a_lock_of_wait_and_notify_protects_plain_accesses() {
    let memory = hammer(
        100_000,
        "(if (i32.atomic.rmw.cmpxchg (i32.const 0) (i32.const 0) (i32.const 1)) (then
            (loop $contended (if (i32.atomic.rmw.xchg (i32.const 0) (i32.const 2)) (then
                (drop (memory.atomic.wait32 (i32.const 0) (i32.const 2) (i64.const -1)))
                (br $contended))))))
        (i64.store (i32.const 8) (i64.add (i64.load (i32.const 8)) (i64.const 1)))
        (if (i32.eq (i32.atomic.rmw.xchg (i32.const 0) (i32.const 0)) (i32.const 2))
            (then (drop (memory.atomic.notify (i32.const 0) (i32.const 1)))))",
    );
    assert_eq!([word(&memory, 0), word(&memory, 8)], [0, 100_000 * THREADS as u64]);
}

#[test]
fn each_thread_that_grows_gets_pages_of_its_own() {
    let memory = hammer(
        20,
        "(drop (i64.atomic.rmw.add (i32.mul (memory.grow (i32.const 1)) (i32.const 65536)) (i64.const 1)))",
    );
    assert_eq!(memory.limits().min, 81);
    assert!((1..81).all(|page| word(&memory, page << 16) == 1));
    assert_eq!([memory.grow(20), memory.grow(19)], [None, Some(81)]);
}

#[test]
fn a_loop_sees_what_another_thread_does() {
    let module = sharer(
        r#"(func (export "run") (result i32)
            (i32.atomic.store (i32.const 0) (i32.const 1))
            (loop (br_if 0 (i32.eq (memory.size) (i32.const 1))))
            (loop (br_if 0 (i32.eqz (i32.atomic.load8_u (i32.const 65536)))))
            (memory.copy (i32.const 0) (i32.const 65536) (i32.const 4))
            (i32.load (i32.const 0)))"#,
    );
    let memory = SharedMemory::new(1, 2).unwrap();
    scope(|scope| {
        let spinner = scope.spawn(|| {
            let (mut world, instance) = join(&module, &memory);
            world.int(instance, "run", &[])
        });
        while word(&memory, 0) == 0 && !spinner.is_finished() {
            yield_now();
        }
        memory.grow(1).unwrap();
        memory.write(65536, &[1, 2]).unwrap();
        assert_eq!(spinner.join().unwrap(), 0x201);
    });
}

const WAITING: &str = r#"
    (func (export "wait") (param i32 i32 i32) (result i32)
        (memory.atomic.wait64 offset=8 (local.get 0) (i64.extend_i32_u (local.get 1)) (i64.extend_i32_s (local.get 2))))
    (func (export "notify") (param i32 i32) (result i32) (memory.atomic.notify offset=8 (local.get 0) (local.get 1)))"#;

#[test]
fn notify_wakes_as_many_as_it_is_told_on_its_own_address() {
    let (module, memory) = (sharer(WAITING), SharedMemory::new(1, 1).unwrap());
    let (mut world, instance) = join(&module, &memory);
    scope(|scope| {
        let host = scope.spawn(|| memory.wait32(8, 0, None).unwrap() as i32);
        let sleepers = [(); THREADS].map(|()| {
            scope.spawn(|| {
                let (mut world, instance) = join(&module, &memory);
                world.int(instance, "wait", &[0, 0, -1])
            })
        });
        let mut woken = 0;
        while woken < 1 + THREADS as i32 {
            std::thread::sleep(Duration::from_millis(10));
            let counts = [[4, -1], [0, 0], [0, 2]].map(|args| world.int(instance, "notify", &args));
            assert!(matches!(counts, [0, 0, 0..=2]), "{counts:?}");
            woken += counts[2];
        }
        assert_eq!(memory.notify(8, u32::MAX), Ok(0));
        assert!(sleepers.into_iter().chain([host]).all(|thread| thread.join().unwrap() == 0));
    });
}

#[test]
fn a_wait_compares_times_out_and_checks_its_address() {
    let memory = SharedMemory::new(1, 1).unwrap();
    let (mut world, instance) = join(&sharer(WAITING), &memory);
    memory.write(12, &[1]).unwrap();
    assert_eq!(world.int(instance, "wait", &[0, 0, -1]), 1);
    assert_eq!(memory.wait32(8, 0, Some(Duration::ZERO)), Ok(Waited::TimedOut));
    assert_eq!(memory.wait64(8, 0, Some(Duration::MAX)), Ok(Waited::NotEqual));
    let start = Instant::now();
    assert_eq!(world.int(instance, "wait", &[8, 0, 20_000_000]), 2);
    assert!(start.elapsed() >= Duration::from_millis(20));

    let private = world.add(&format!("(memory 1) {WAITING}")).unwrap();
    assert_eq!(world.trap(private, "wait", &[0, 0, 0]).kind, TrapKind::UnsharedWait);
    assert_eq!(world.int(private, "notify", &[0, 1]), 0);
    let beyond = TrapKind::MemoryOutOfBounds;
    for instance in [instance, private] {
        for (index, kind) in [(2, TrapKind::UnalignedAtomic), (65_528, beyond), (-8, beyond)] {
            assert_eq!(world.trap(instance, "wait", &[index, 0, 0]).kind, kind);
            assert_eq!(world.trap(instance, "notify", &[index, 0]).kind, kind);
        }
    }
}

#[test]
fn an_offset_counts_for_alignment_and_does_not_wrap() {
    let (mut world, instance) = World::with(
        r#"(memory 1) (func (export "near") (param i32) (result i32) (i32.atomic.load offset=3 (local.get 0)))
        (func (export "far") (param i32) (result i32) (i32.atomic.rmw.or offset=0xfffffffc (local.get 0) (i32.const 0)))"#,
    );
    assert_eq!(world.int(instance, "near", &[65_529]), 0);
    assert_eq!(world.trap(instance, "near", &[0]).kind, TrapKind::UnalignedAtomic);
    for (name, index) in [("near", 65_533), ("near", -3), ("far", 4), ("far", -4)] {
        assert_eq!(world.trap(instance, name, &[index]).kind, TrapKind::MemoryOutOfBounds);
    }
}

#[test]
fn a_shared_memory_outlives_its_store_and_is_never_lent() {
    let (mut world, instance) =
        World::with(r#"(memory (export "memory") 1 2 shared) (data (i32.const 5) "across three words")"#);
    let handle = world.store.export(instance, "memory").and_then(Extern::memory).unwrap();
    assert!(world.store.memory(handle).is_none() && world.store.memory_mut(handle).is_none());
    world.store.write_memory(handle, 12, b"T").unwrap();
    world.imports.define("env", "memory", handle);
    assert!(matches!(world.add(r#"(import "env" "memory" (memory 1 2))"#), Err(Error::Link { .. })));
    let size = world
        .add(r#"(import "env" "memory" (memory 1 2 shared)) (func (export "f") (result i32) memory.size)"#);
    assert_eq!(world.call(size.unwrap(), "f", &[]).unwrap(), [Val::I32(1)]);

    let memory = world.store.shared_memory(handle).unwrap().clone();
    drop(world);
    let mut bytes = [1; 20];
    memory.read(4, &mut bytes).unwrap();
    assert_eq!(&bytes, b"\0across Three words\0");
    for address in [65_517, usize::MAX] {
        assert_eq!(memory.write(address, &bytes), Err(TrapKind::MemoryOutOfBounds));
        assert_eq!(memory.read(address, &mut bytes), Err(TrapKind::MemoryOutOfBounds));
    }
    assert_eq!((word(&memory, 65_520), memory.write(65_536, &[])), (0, Ok(())));
    assert!(matches!(SharedMemory::new(2, 1), Err(Error::Usage(_))));
}
