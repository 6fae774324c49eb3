//! Schemas, and values that are checked against them.

use davit_example_thrift::{Codec, Value};
use davit_jit_runtime::Jit;

use super::{codec, record};

#[test]
fn a_schema_may_be_saved_in_any_way() {
    let text = "\u{feff}# größe\r\nstruct S {\r\n\t1: required byte a; // struct X\r\n/* é\r\n */ 2: list<i8> b,\r\n}";
    let message = codec(text).decode(&[3, 0, 1, 0xff, 0]).unwrap();
    assert_eq!(message.view().to_value(), record([("a", Value::Int(-1))]));
}

#[test]
fn a_bad_schema_is_explained() {
    let jit = Jit::new().unwrap();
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
        let found = Codec::compile(&jit, schema, "S").err().unwrap().to_string();
        assert!(found.ends_with(error), "{found}");
    }
}

#[test]
fn a_value_must_fit() {
    let codec = codec("struct S { 1: required i8 a }");
    for (value, error) in [
        (record([]), "the required field `S.a` is missing"),
        (record([("a", Value::Int(128))]), "expected an i8"),
        (record([("a", Value::Bool(true))]), "expected an i8"),
        (record([("a", Value::Int(-128)), ("b", Value::Int(0))]), "`S` has no field `b`"),
        (Value::Int(0), "expected a struct"),
    ] {
        let found = codec.message(&value).unwrap_err().to_string();
        assert!(found.ends_with(error), "{found}");
    }
}

#[test]
fn a_map_can_be_searched_and_its_last_entry_for_a_key_wins() {
    let bytes = [13, 0, 1, 3, 3, 0, 0, 0, 3, 5, 1, 0xff, 2, 5, 3, 0];
    let message = codec("struct S { 1: map<i8, i8> m }").decode(&bytes).unwrap();
    let map = message.view().field("m").unwrap();
    let get = |wanted| map.find(|key| key.as_int().cmp(&Some(wanted)))?.as_int();
    assert_eq!([-1, 0, 5].map(get), [Some(2), None, Some(3)]);
    assert_eq!((map.entries().unwrap().len(), map.as_str()), (2, None));
}
