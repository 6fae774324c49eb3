//! Each kind of trap, the bounds at which it starts, and backtraces.

use davit_wasm::TrapKind::*;
use davit_wasm::{Error, Extern, Module};

use crate::{ENGINE, World};

#[test]
fn each_fault_has_its_kind() {
    let cases = [
        ("unreachable", Unreachable),
        ("(drop (i32.rem_u (i32.const 1) (local.get 0)))", DivisionByZero),
        ("(drop (i32.div_s (i32.const 0x80000000) (i32.const -1)))", IntegerOverflow),
        ("(drop (i32.trunc_f32_u (f32.const -1)))", IntegerOverflow),
        ("(drop (i64.trunc_f64_s (f64.const nan)))", BadConversion),
        ("(drop (i32.load (i32.const 65533)))", MemoryOutOfBounds),
        ("(i64.store offset=0xffffffff (i32.const -1) (i64.const 0))", MemoryOutOfBounds),
        ("(memory.init $bytes (i32.const 0) (i32.const 1) (i32.const 2))", MemoryOutOfBounds),
        (
            "(data.drop $bytes) (memory.init $bytes (i32.const 0) (i32.const 0) (i32.const 1))",
            MemoryOutOfBounds,
        ),
        ("(drop (table.get (i32.const 2)))", TableOutOfBounds),
        ("(table.set (i32.const 2) (ref.null func))", TableOutOfBounds),
        ("(table.copy (i32.const 1) (i32.const 0) (i32.const 2))", TableOutOfBounds),
        ("(call_indirect (i32.const 2))", UndefinedElement),
        ("(call_indirect (i32.const -1))", UndefinedElement),
        ("(call_indirect (i32.const 1))", UninitializedElement),
        ("(call_indirect (local.get 0))", SignatureMismatch),
        ("(call $f (local.get 0)) (call $f (local.get 0))", StackOverflow),
    ];
    for (body, kind) in cases {
        let (mut world, instance) = World::with(&format!(
            r#"(memory 1) (data $bytes "ab") (table 2 funcref) (elem (i32.const 0) $f)
            (func $f (export "f") (param i32) {body})"#
        ));
        assert_eq!(world.trap(instance, "f", &[0]).kind, kind, "{body}");
    }
}

#[test]
fn growing_moves_the_bound() {
    let (mut world, instance) = World::with(
        r#"(memory 1 2)
        (func (export "load") (param i32) (result i32) (i32.load (local.get 0)))
        (func (export "grow") (param i32) (result i32) (memory.grow (local.get 0)))"#,
    );
    assert_eq!(world.int(instance, "load", &[65532]), 0);
    assert_eq!(world.trap(instance, "load", &[65533]).kind, MemoryOutOfBounds);
    assert_eq!([2, -1, 1, 1].map(|delta| world.int(instance, "grow", &[delta])), [-1, -1, 1, -1]);
    assert_eq!(world.int(instance, "load", &[131068]), 0);
    for beyond in [131069, i32::MIN, -16, -8] {
        assert_eq!(world.trap(instance, "load", &[beyond]).kind, MemoryOutOfBounds);
    }
}

#[test]
fn a_bulk_operation_that_traps_writes_nothing() {
    let (mut world, instance) = World::with(
        r#"(memory (export "memory") 1) (data (i32.const 0) "abc")
        (func (export "copy") (param i32 i32 i32) (memory.copy (local.get 0) (local.get 1) (local.get 2)))
        (func (export "fill") (param i32 i32 i32) (memory.fill (local.get 0) (local.get 1) (local.get 2)))"#,
    );
    let memory = world.store.export(instance, "memory").and_then(Extern::memory).unwrap();
    let before = world.store.memory(memory).unwrap().to_vec();
    for (name, args) in
        [("copy", [65534, 0, 3]), ("copy", [0, 65534, 3]), ("fill", [1, 7, -1]), ("fill", [65537, 7, 0])]
    {
        assert_eq!(world.trap(instance, name, &args).kind, MemoryOutOfBounds);
    }
    assert!(world.store.memory(memory).unwrap() == before);
    world.call(instance, "copy", &[65533, 0, 3]).unwrap();
    assert!(world.store.memory(memory).unwrap().ends_with(b"abc"));
}

#[test]
fn a_backtrace_has_names_and_the_offsets_of_instructions() {
    const CALL_INDIRECT: u8 = 0x11;
    const DIVIDE: u8 = 0x6d;
    let bytes = wat::parse_str(
        r#"(module (table (export "table") 2 funcref) (elem (i32.const 0) $divide 1)
        (func $divide (param i32) (result i32) (i32.div_s (i32.const 1) (local.get 0)))
        (func (param i32) (result i32) (call_indirect (param i32) (result i32) (local.get 0) (i32.const 0)))
        (func (export "outer") (result i32) (call_indirect (param i32) (result i32) (i32.const 0) (i32.const 1))))"#,
    )
    .unwrap();
    let mut world = World::new();
    let instance = world.store.instantiate(&Module::new(&ENGINE, &bytes).unwrap(), &world.imports).unwrap();
    let trap = world.trap(instance, "outer", &[]);
    let frames = trap.backtrace.frames.iter().map(|frame| (&*frame.name, bytes[frame.position.0 as usize]));
    assert_eq!(
        Vec::from_iter(frames),
        [("divide", DIVIDE), ("func1", CALL_INDIRECT), ("outer", CALL_INDIRECT)]
    );
    assert!(trap.to_string().starts_with("trap: integer divide by zero\n   0: divide at 0x"), "{trap}");
}

#[test]
fn instantiation_traps_too() {
    let cases = [
        ("(memory 1) (data (i32.const 65536) \"a\")", MemoryOutOfBounds),
        ("(table 1 funcref) (func $f) (elem (i32.const 1) $f)", TableOutOfBounds),
        ("(func $f unreachable) (start $f)", Unreachable),
    ];
    for (fields, kind) in cases {
        assert!(matches!(World::new().add(fields), Err(Error::Trap(trap)) if trap.kind == kind), "{fields}");
    }
}
