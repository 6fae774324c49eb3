//! Tail calls: the stack that they take, and the context that they leave behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use davit_wasm::jit::{Body, Stage};
use davit_wasm::{Engine, FuncType, Module, Options, TrapKind, Val, ValType};

use crate::World;

const CALLS: i32 = 100_000_000;

/// Runs `test` with too little stack for one byte in a hundred calls.
fn on_small_stack(test: fn()) {
    std::thread::Builder::new().stack_size(512 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_hundred_million_within_a_module_with_more_arguments_than_the_caller_had() {
    on_small_stack(|| {
        let (many, filling) = ("i64 v128 ".repeat(12), "(i64.const 3) (v128.const i64x2 4 5) ".repeat(12));
        let (mut world, instance) = World::with(&format!(
            r#"(table funcref (elem $few))
            (func $few (export "count") (param i32 i32) (result i32)
                (if (i32.eqz (local.get 0)) (then (return (local.get 1))))
                (return_call $many {filling} (i32.sub (local.get 0) (i32.const 2)) (local.get 1)))
            (func $many (param {many} i32 i32) (result i32)
                (return_call_indirect (param i32 i32) (result i32)
                    (local.get 24)
                    (i32.add (local.get 25) (i32.sub (i32x4.extract_lane 2 (local.get 23)) (i32.wrap_i64 (local.get 22))))
                    (i32.const 0)))"#
        ));
        assert_eq!(world.int(instance, "count", &[CALLS, 0]), CALLS);
    });
}

#[test]
fn a_hundred_million_between_two_instances() {
    on_small_stack(|| {
        // Each counts its turns in its own memory.
        let turn = "(i32.store (i32.const 0) (i32.add (i32.load (i32.const 0)) (i32.const 1)))
            (if (i32.eqz (local.get 0)) (then (return))) (i32.sub (local.get 0) (i32.const 1))";
        let turns = r#"(memory 1) (func (export "turns") (result i32) (i32.load (i32.const 0)))"#;
        let (mut world, ping) = World::with(&format!(
            r#"{turns} (table (export "table") 1 funcref)
            (func (export "ping") (param i32) {turn} (return_call_indirect (param i32) (i32.const 0)))"#
        ));
        world.imports.define_instance("ping", &world.store, ping);
        let pong = world.add(&format!(
            r#"(import "ping" "ping" (func $ping (param i32))) (import "ping" "table" (table 1 funcref)) {turns}
            (elem (i32.const 0) $pong) (func $pong (param i32) {turn} (return_call $ping))"#
        ));
        world.call(ping, "ping", &[CALLS]).unwrap();
        let counted = [ping, pong.unwrap()].map(|instance| world.int(instance, "turns", &[]));
        assert_eq!(counted, [CALLS / 2 + 1, CALLS / 2]);
    });
}

#[test]
fn every_caller_has_its_own_memory_again_afterwards() {
    let mut world = World::new();
    let one = world.store.new_func(FuncType::new([], [ValType::I32]), |_, _, results| {
        results[0] = Val::I32(1);
        Ok(())
    });
    world.imports.define("host", "one", one.unwrap());
    let peek = r#"(func (export "peek") (result i32) (i32.load8_u (i32.const 0)))"#;
    let library = world.add(&format!(r#"(memory 1) (data (i32.const 0) "\01") {peek}"#)).unwrap();
    world.imports.define_instance("lib", &world.store, library);
    let caller = |byte: &str, call: &str| {
        format!(
            r#"(memory 1) (data (i32.const 0) "\{byte}")
            (func (export "sum") (result i32) (i32.add {call} (i32.load8_u (i32.const 0))))"#
        )
    };
    for import in [r#""lib" "peek""#, r#""host" "one""#] {
        for leave in ["(return_call $away)", "(return_call_indirect (result i32) (i32.const 0))"] {
            let fields = format!(
                r#"(import {import} (func $away (result i32))) (table funcref (elem $away)) {}
                (func $hop (export "hop") (result i32) (return_call $leave)) (func $leave (result i32) {leave})"#,
                caller("20", "(call $hop)")
            );
            let leaver = world.add(&fields).unwrap();
            assert_eq!([world.int(leaver, "hop", &[]), world.int(leaver, "sum", &[])], [1, 0x21]);

            // This module makes no tail call, and so has the plain convention.
            world.imports.define_instance("leaver", &world.store, leaver);
            let import = r#"(import "leaver" "hop" (func $hop (result i32)))"#;
            let plain = world.add(&format!("{import} {}", caller("40", "(call $hop)"))).unwrap();
            assert_eq!(world.int(plain, "sum", &[]), 0x41);
        }
    }
}

#[test]
fn a_backtrace_has_no_frame_for_a_function_that_has_left() {
    let (mut world, instance) = World::with(
        r#"(table funcref (elem $fails)) (func $fails unreachable)
        (func $leaves (export "leaves") (param i32) (return_call_indirect (local.get 0)))"#,
    );
    for (index, kind, name) in
        [(0, TrapKind::Unreachable, "fails"), (1, TrapKind::UndefinedElement, "leaves")]
    {
        let trap = world.trap(instance, "leaves", &[index]);
        let names: Vec<_> = trap.backtrace.frames.iter().map(|frame| frame.name.as_str()).collect();
        assert_eq!((trap.kind, names), (kind, vec![name]));
    }
}

#[test]
fn only_a_module_that_can_leave_repins_and_an_observer_sees_it_once() {
    let seen = Arc::new(AtomicUsize::new(0));
    let counter = seen.clone();
    let observer = move |body: &Body, stage: Stage| {
        counter.fetch_add((body.func().name() == "first" && matches!(stage, Stage::Built)).into(), Relaxed);
    };
    let engine = Engine::new(Options { observer: Some(Arc::new(observer)), ..Options::default() }).unwrap();
    for (table, body, repins) in [
        ("", "(return_call $first)", false),
        ("", "(return_call_indirect (i32.const 0))", false),
        ("", "unreachable (return_call $import)", false),
        ("", "(return_call $import)", true),
        (r#"(export "table")"#, "(return_call_indirect (i32.const 0))", true),
    ] {
        let text = format!(
            r#"(module (import "a" "b" (func $import)) (table {table} 1 funcref) (func $first) (func {body}))"#
        );
        let module = Module::new(&engine, &wat::parse_str(&text).unwrap()).unwrap();
        let conv = module.code().funcs().next().unwrap().signature().conv;
        assert_eq!(engine.jit().target().convention(conv).unwrap().repins, repins, "{text}");
        assert_eq!(seen.swap(0, Relaxed), 1);
    }
}
