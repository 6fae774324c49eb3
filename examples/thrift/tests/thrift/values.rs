//! Values that are built, searched and changed in Rust.

use std::mem::take;

use davit_example_thrift::Value::*;
use davit_example_thrift::{Entry, Flaw};

use super::{codec, flaw, record};

#[test]
fn a_value_must_fit() {
    let codec = codec("struct S { 1: required i8 a 2: list<i32> b 3: map<string, T> c } struct T {}");
    let map = |key, value| record([I8(0), Absent, Map([Entry { key, value }].into())]);
    for (value, place, expected) in [
        (record([Absent, Absent, Absent]), "S.a", Flaw::Missing),
        (record([I16(128), Absent, Absent]), "S.a", Flaw::WrongType),
        (record([I8(0), I64s([1].into()), Absent]), "S.b", Flaw::WrongType),
        (record([I8(0), List([I32(1)].into()), Absent]), "S.b", Flaw::WrongType),
        (map(Binary([0xff].into()), record([])), "S.c", Flaw::WrongType),
        (map(String("k".into()), Absent), "S.c", Flaw::Missing),
        (map(String("k".into()), record([Absent])), "T", Flaw::WrongType),
        (record([I8(0)]), "S", Flaw::WrongType),
        (record([I8(0), Absent, Absent, Absent]), "S", Flaw::WrongType),
        (I8(0), "S", Flaw::WrongType),
    ] {
        let mut bytes = vec![7];
        assert_eq!(flaw(codec.encode(&value, &mut bytes)), (place.into(), expected), "{value:?}");
        assert_eq!(bytes, [7]);
    }
    let error = codec.decode(&[0]).unwrap_err();
    assert_eq!(error.to_string(), "in `S.a`: a required value is missing");
}

#[test]
fn a_map_can_be_searched_and_its_last_entry_for_a_key_wins() {
    let bytes = [13, 0, 1, 3, 3, 0, 0, 0, 3, 5, 1, 0xff, 2, 5, 3, 0];
    let Struct(fields) = codec("struct S { 1: map<i8, i8> m }").decode(&bytes).unwrap() else { panic!() };
    assert_eq!([-1, 0, 5, 6].map(|key| fields[0].get(&I8(key))), [Some(&I8(2)), None, Some(&I8(3)), None]);
    assert!(matches!(&fields[0], Map(entries) if entries.len() == 2));
}

#[test]
fn parts_can_be_moved_out_changed_and_put_back() {
    let codec = codec("struct S { 1: string name 2: list<i16> numbers }");
    let bytes = [11, 0, 1, 0, 0, 0, 1, b'a', 15, 0, 2, 6, 0, 0, 0, 1, 0, 5, 0];
    let Struct(mut fields) = codec.decode(&bytes).unwrap() else { panic!() };
    let places = ["name", "numbers"].map(|field| codec.position("S", field).unwrap());
    let [String(name), I16s(numbers)] = places.map(|place| take(&mut fields[place])) else { panic!() };
    drop(fields);
    let (address, mut numbers) = (numbers.as_ptr(), numbers.into_vec());
    assert_eq!(numbers.as_ptr(), address);
    numbers.push(-2);
    let mut out = Vec::new();
    codec
        .encode(&record([String((name.into_string() + "b").into()), I16s(numbers.into())]), &mut out)
        .unwrap();
    assert_eq!(out, [11, 0, 1, 0, 0, 0, 2, b'a', b'b', 15, 0, 2, 6, 0, 0, 0, 2, 0, 5, 0xff, 0xfe, 0]);
}
