//! Modules that must be refused.

use davit_wasm::{Error, Module};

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
        "(func (param v128))",
        "(func (drop (v128.const i64x2 0 0)))",
        "(func return_call 0)",
        "(memory 1) (func (drop (i32.atomic.load (i32.const 0))))",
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

#[test]
fn a_damaged_module_compiles_exactly_when_it_is_valid() {
    let bytes = wat::parse_str(
        r#"(module (import "a" "b" (func (param i32))) (memory 1) (table 1 funcref) (global (mut i32) (i32.const 0))
        (elem (i32.const 0) $f) (data (i32.const 0) "x")
        (func $f (export "f") (param i32) (result i32) (local i64)
            (block (loop (br_table 0 1 (i32.load (global.get 0)))))
            (if (result i32) (local.get 0) (then (call 0 (i32.const 1)) (i32.const 2))
                (else (call_indirect (result i32) (i32.const 0))))))"#,
    )
    .unwrap();
    let features = wasmparser::WasmFeatures::WASM2 - wasmparser::WasmFeatures::SIMD;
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
