//! Imports and exports between instances.

use davit_wasm::{
    Engine, Error, Extern, Imports, Instance, Limits, Options, Store, TableType, TrapKind, Val, ValType,
};

use crate::{World, compile};

/// A world in which `lib` can be imported from.
fn with_library() -> (World, Instance) {
    let (mut world, library) = World::with(
        r#"(memory (export "memory") 1 4) (data (i32.const 0) "\07")
        (table (export "table") 1 funcref) (elem (i32.const 0) $peek)
        (global $count (export "count") (mut i32) (i32.const 10))
        (global (export "eight") i32 (i32.const 8))
        (func $peek (export "peek") (result i32) (i32.load8_u (i32.const 0)))
        (func (export "size") (result i32) (memory.size))
        (func (export "reference") (result funcref) (ref.func $peek))
        (func (export "dispatch") (param i32) (result i32) (call_indirect (result i32) (local.get 0)))"#,
    );
    world.imports.define_instance("lib", &world.store, library);
    (world, library)
}

#[test]
fn a_callee_uses_its_own_memory_however_it_is_reached() {
    let peek = r#"(import "lib" "peek" (func $peek (result i32)))"#;
    let indirect = "(call_indirect (result i32) (i32.const 0))";
    let routes = [
        (peek.to_owned(), "(call $peek)".to_owned()),
        (r#"(import "lib" "table" (table 1 funcref))"#.into(), indirect.into()),
        (format!("{peek} (table funcref (elem $peek))"), indirect.into()),
        (
            format!(r#"{peek} (table 1 1 funcref) (export "peek" (func $peek))"#),
            format!("(table.set (i32.const 0) (ref.func $peek)) {indirect}"),
        ),
        (
            format!("{peek} (table 1 1 funcref) (global funcref (ref.func $peek))"),
            format!("(table.set (i32.const 0) (global.get 0)) {indirect}"),
        ),
        (
            r#"(import "lib" "reference" (func $reference (result funcref))) (table 1 1 funcref)"#.into(),
            format!("(table.set (i32.const 0) (call $reference)) {indirect}"),
        ),
    ];
    for (fields, call) in routes {
        let (mut world, _) = with_library();
        let user = world.add(&format!(
            r#"{fields} (memory 1) (data (i32.const 0) "\64")
            (func (export "f") (result i32) {call} (i32.load8_u (i32.const 0)) i32.add)"#
        ));
        assert_eq!(world.int(user.unwrap(), "f", &[]), 107, "{fields}");
    }
}

#[test]
fn an_imported_memory_is_shared_and_grows_for_both() {
    let (mut world, library) = with_library();
    let user = world.add(
        r#"(import "lib" "memory" (memory 1)) (func (export "f") (result i32)
            (i32.store8 (i32.const 0) (i32.const 9))
            (drop (memory.grow (i32.const 2)))
            (memory.fill (i32.const 131072) (i32.const 1) (i32.const 65536))
            (memory.size))"#,
    );
    assert_eq!(world.int(user.unwrap(), "f", &[]), 3);
    assert_eq!([world.int(library, "peek", &[]), world.int(library, "size", &[])], [9, 3]);
}

#[test]
fn an_imported_table_grows_for_both() {
    let (mut world, library) = with_library();
    let user = world.add(
        r#"(import "lib" "table" (table 1 funcref)) (func $five (export "five") (result i32) i32.const 5)
        (func (export "grow") (result i32) (table.grow (ref.func $five) (i32.const 1000)))"#,
    );
    assert_eq!(world.trap(library, "dispatch", &[1000]).kind, TrapKind::UndefinedElement);
    let user = user.unwrap();
    assert_eq!(world.int(user, "grow", &[]), 1);
    assert_eq!([0, 1000].map(|index| world.int(library, "dispatch", &[index])), [7, 5]);
    let table = world.store.export(library, "table").and_then(Extern::table).unwrap();
    let five = world.store.exported_func(user, "five").ok();
    assert_eq!(
        [1000, 1001].map(|index| world.store.table_element(table, index)),
        [Some(Val::FuncRef(five)), None]
    );
}

#[test]
fn two_imports_of_one_global_are_one_variable() {
    let (mut world, library) = with_library();
    let user = world.add(
        r#"(import "lib" "count" (global $a (mut i32))) (import "lib" "count" (global $b (mut i32)))
        (import "lib" "eight" (global $eight i32)) (global $copy i32 (global.get $eight))
        (func (export "f") (result i32)
            (global.set $a (i32.add (global.get $b) (global.get $copy))) (global.get $b))"#,
    );
    assert_eq!(world.int(user.unwrap(), "f", &[]), 18);
    let count = world.store.export(library, "count").and_then(Extern::global).unwrap();
    assert_eq!(world.store.global(count), Val::I32(18));
}

#[test]
fn what_a_failed_instance_put_in_a_table_stays_callable() {
    let (mut world, library) = with_library();
    let failed = world.add(
        r#"(import "lib" "table" (table 1 funcref)) (memory 1) (data (i32.const 0) "\2a")
        (func $f (result i32) (i32.load (i32.const 0))) (elem (i32.const 0) $f)
        (func $start unreachable) (start $start)"#,
    );
    assert!(matches!(failed, Err(Error::Trap(_))));
    assert_eq!(world.int(library, "dispatch", &[0]), 42);
}

#[test]
fn a_link_error_says_what_was_wanted_and_found() {
    for (import, reason) in [
        (r#""absent" (func)"#, "`absent`: unknown import"),
        (r#""peek" (func (param i64))"#, "wanted func (i64) -> (), found func () -> (i32)"),
        (r#""memory" (memory 2)"#, "wanted memory 2, found memory 1 4"),
        (r#""memory" (memory 1 3)"#, "wanted memory 1 3, found memory 1 4"),
        (r#""table" (table 1 1 funcref)"#, "wanted table 1 1 funcref, found table 1 funcref"),
        (r#""table" (table 1 externref)"#, "wanted table 1 externref, found table 1 funcref"),
        (r#""count" (global i32)"#, "wanted global i32, found global mut i32"),
    ] {
        let error = with_library().0.add(&format!(r#"(import "lib" {import})"#)).unwrap_err();
        assert!(matches!(error, Error::Link { .. }) && error.to_string().ends_with(reason), "{error}");
    }
}

#[test]
fn an_oversized_table_is_an_error() {
    assert!(matches!(World::new().add("(table 10000001 funcref)"), Err(Error::Resources(_))));
}

#[test]
fn the_host_cannot_make_a_table_or_memory_of_an_invalid_type() {
    let (mut store, limits) = (World::new().store, Limits { min: 2, max: Some(1) });
    let backwards = "the size 2 is above the maximum of 1";
    assert_eq!(store.new_memory(limits).unwrap_err().to_string(), backwards);
    let mut refusal =
        |element, limits| store.new_table(TableType { element, limits }).unwrap_err().to_string();
    assert_eq!(refusal(ValType::FuncRef, limits), backwards);
    assert!(refusal(ValType::I32, Limits { min: 1, max: None }).ends_with("not values of type i32"));
}

#[test]
fn a_module_needs_a_store_of_its_own_engine() {
    let mut store = Store::new(&Engine::new(Options::default()).unwrap());
    assert!(matches!(store.instantiate(&compile("").unwrap(), &Imports::default()), Err(Error::Usage(_))));
}

#[test]
#[should_panic = "the handle belongs to another store"]
fn an_import_must_come_from_the_same_store() {
    let mut world = World { imports: with_library().0.imports, ..World::new() };
    let _ = world.add(r#"(import "lib" "peek" (func (result i32)))"#);
}
