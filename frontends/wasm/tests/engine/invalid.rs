//! Modules that must be refused.

use davit_wasm::{Error, Module};
use wasmparser::WasmFeatures as Features;

use crate::{ENGINE, World, compile};

#[test]
fn invalid_and_unsupported_modules_are_refused() {
    for fields in [
        "(func (result i32) i64.const 0)",
        "(func unreachable i64.const 0 i32.eqz drop)",
        "(func br 1)",
        "(func (drop (local.get 0)))",
        "(func (drop (i32.load (i32.const 0))))",
        "(global i32 (i32.const 0)) (func (global.set 0 (i32.const 1)))",
        "(table 1 externref) (func (call_indirect (i32.const 0)))",
        "(func (drop (ref.func 0)))",
        "(memory 65537)",
        "(func (param v128) (drop (i8x16.relaxed_swizzle (local.get 0) (local.get 0))))",
        "(func (param v128) (drop (i32x4.extract_lane 4 (local.get 0))))",
        "(import \"a\" \"b\" (func)) (func return_call 0) (func i32.add)",
        "(memory 1 shared)",
        "(memory 1) (func (drop (i32.atomic.load align=1 (i32.const 0))))",
        "(memory 1) (memory 1)",
        "(memory i64 1)",
        "(global i32 (i32.add (i32.const 1) (i32.const 2)))",
        "(type (struct))",
        "(func (local (ref func)))",
        "(tag)",
    ] {
        assert!(matches!(compile(fields), Err(Error::Invalid { .. })), "{fields}");
    }
}

#[test]
fn the_error_names_the_first_bad_function_and_the_engine_goes_on() {
    let error = compile("(func) (func $first block i32.add end) (func $second i32.add)").err().unwrap();
    assert!(error.to_string().starts_with("invalid module: in function `first`: type mismatch"), "{error}");
    let (mut world, instance) = World::with(r#"(func (export "f") (result i32) i32.const 1)"#);
    assert_eq!(world.int(instance, "f", &[]), 1);
}

/// Checks that `code`, which starts with a thousand operands, is refused before its invalid end is read.
fn is_refused_early(code: String) {
    let (types, zeros) = ("i32 ".repeat(1000), "i32.const 0 ".repeat(1000));
    let fields = format!(
        "(type $same (func (param {types}) (result {types}))) (func $same (type $same) unreachable)
        (func $make (result {types}) {zeros} {code} {} local.get 0)",
        "nop ".repeat(2000)
    );
    let error = compile(&fields).err().unwrap().to_string();
    assert!(error.contains("it has more than"), "{}: {error}", &code[..20]);
}

#[test]
fn small_code_with_millions_of_operands_is_refused_early() {
    is_refused_early("i32.const 0 if (type $same) ".repeat(10_000));
    is_refused_early(format!("unreachable {}", "call $make ".repeat(10_000)));
}

#[test]
#[ignore = "needs 2 GB of memory"]
fn small_code_with_too_much_ir_is_refused_early() {
    const TIMES: usize = 70_000;
    let depths: String = (0..TIMES).map(|depth| format!("{depth} ")).collect();
    is_refused_early("call $same ".repeat(TIMES));
    is_refused_early("i32.const 0 br_if 0 call $same ".repeat(TIMES));
    is_refused_early(format!("{} i32.const 0 br_table {depths}", "block (type $same) ".repeat(TIMES)));
}

#[test]
fn a_damaged_module_compiles_exactly_when_it_is_valid() {
    let bytes = wat::parse_str(
        r#"(module (import "a" "b" (func (param i32))) (memory 1) (table 1 funcref) (global (mut i32) (i32.const 0))
        (elem (i32.const 0) $f) (data (i32.const 0) "x")
        (func $f (export "f") (param i32) (result i32) (local i64)
            (block (loop (br_table 0 1 (i32.load (global.get 0)))))
            (drop (i64x2.splat (i64.atomic.load (i32.const 0))))
            (if (result i32) (local.get 0) (then (call 0 (i32.const 1)) (i32.const 2))
                (else (call_indirect (result i32) (i32.const 0))))))"#,
    )
    .unwrap();
    let features = Features::WASM2 | Features::TAIL_CALL | Features::THREADS | Features::WIDE_ARITHMETIC;
    for index in 0..bytes.len() {
        let flipped =
            (0..8).map(|bit| [&bytes[..index], &[bytes[index] ^ 1 << bit], &bytes[index + 1..]].concat());
        for damaged in flipped.chain([bytes[..index].to_vec()]) {
            let valid = wasmparser::Validator::new_with_features(features).validate_all(&damaged).is_ok();
            match Module::new(&ENGINE, &damaged) {
                Ok(_) => assert!(valid, "{damaged:x?}"),
                Err(error) => {
                    assert!(!valid && matches!(error, Error::Invalid { .. }), "{error}: {damaged:x?}")
                }
            }
        }
    }
}
