//! Schemas as text.

use davit_example_thrift::{Codec, Value};
use davit_jit_runtime::Options;

use super::{codec, record};

#[test]
fn a_schema_may_be_saved_in_any_way() {
    let text = "\u{feff}# größe\r\nstruct S {\r\n\t1: required byte a; // struct X\r\n/* é\r\n */ 2: list<i8> b,\r\n}";
    let message = codec(text).decode(&[3, 0, 1, 0xff, 0]).unwrap();
    assert_eq!(message, record([Value::I8(-1), Value::Absent]));
}

#[test]
fn a_bad_schema_is_explained() {
    let deep = format!("struct S {{ 1: {}", "list<".repeat(10_000));
    for (schema, error) in [
        ("", "the schema has no struct `S`"),
        ("enum E {}", "line 1 of the schema: expected `struct`, but found `enum`"),
        ("struct S {\r\n1: T t }", "line 2 of the schema: expected a supported type, but found `T`"),
        (
            "struct S {\n1: i8 a\n",
            "line 2 of the schema: expected `}` or an unused 16-bit field id, but found the end",
        ),
        ("struct S { 1: i8 a 1: i8 b }", "an unused 16-bit field id, but found `1`"),
        ("struct S { 40000: i8 a }", "an unused 16-bit field id, but found `40000`"),
        ("struct S { 1: i8 a 2: i8 a }", "expected a unique name, but found `a`"),
        ("struct S {} struct S {}", "expected a unique name, but found `S`"),
        ("struct S { 1: i8 struct }", "expected a unique name, but found `struct`"),
        ("struct S { 1: map<S, i8> a }", "expected an integer, string or binary key, but found `S`"),
        ("struct S {} /* open", "expected `struct`, but found `/* open`"),
        (&deep, "expected at most 8 nested containers, but found `list`"),
    ] {
        let found = Codec::compile(Options::default(), schema, "S").err().unwrap().to_string();
        assert!(found.ends_with(error), "{found}");
    }
}
