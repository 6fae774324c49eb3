//! Messages that lie, and what refusing them costs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use davit_example_thrift::{Codec, Error, Flaw, MAX_DEPTH, MAX_VALUES, Value};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::{codec, flaw, record};

thread_local! {
    /// The bytes that this thread has allocated, and those that it has freed.
    static TOTALS: [Cell<usize>; 2] = const { [Cell::new(0), Cell::new(0)] };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Follows each allocation, and must still be there when that is freed. It also checks the size that is freed.
const FENCE: [u8; 32] = [0xa5; 32];

fn fenced(layout: Layout) -> Layout {
    Layout::from_size_align(layout.size() + FENCE.len(), layout.align()).unwrap()
}

unsafe fn counted(layout: Layout, alloc: unsafe fn(&System, Layout) -> *mut u8) -> *mut u8 {
    TOTALS.with(|totals| totals[0].update(|total| total + layout.size()));
    // SAFETY: the caller's promise, and there is room for the fence.
    unsafe {
        let address = alloc(&System, fenced(layout));
        if !address.is_null() {
            address.add(layout.size()).cast::<[u8; 32]>().write(FENCE);
        }
        address
    }
}

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { counted(layout, System::alloc) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe { counted(layout, System::alloc_zeroed) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        TOTALS.with(|totals| totals[1].update(|total| total + layout.size()));
        // SAFETY: the caller's promise.
        unsafe {
            if address.add(layout.size()).cast::<[u8; 32]>().read() != FENCE {
                std::process::abort();
            }
            System.dealloc(address, fenced(layout));
        }
    }
}

/// Lends `work` a copy of `bytes` after which any read faults.
fn at_a_pages_end<T>(bytes: &[u8], work: impl FnOnce(&[u8]) -> T) -> T {
    let room = bytes.len().next_multiple_of(4096);
    // SAFETY: every address is inside the new mapping, and the copy is not used after it is unmapped.
    unsafe {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        let start = mm::mmap_anonymous(std::ptr::null_mut(), room + 4096, access, MapFlags::PRIVATE).unwrap();
        mm::mprotect(start.add(room), 4096, MprotectFlags::empty()).unwrap();
        let copy = std::slice::from_raw_parts_mut(start.add(room - bytes.len()).cast(), bytes.len());
        copy.copy_from_slice(bytes);
        let result = work(copy);
        mm::munmap(start, room + 4096).unwrap();
        result
    }
}

/// Decodes `bytes`, and checks that nothing leaks. Gives the flaw, if it has one, and the bytes allocated.
#[track_caller]
pub fn watched(codec: &Codec, bytes: &[u8]) -> (Result<(), Option<Flaw>>, usize) {
    TOTALS.with(|totals| totals.iter().for_each(|total| total.set(0)));
    let result = at_a_pages_end(bytes, |bytes| codec.decode(bytes)).map(drop);
    let result =
        result.map_err(|error| if let Error::Message { flaw, .. } = error { Some(flaw) } else { None });
    let [allocated, freed] = TOTALS.with(|totals| totals.each_ref().map(Cell::get));
    assert_eq!(allocated, freed);
    (result, allocated)
}

/// Checks that `bytes` are refused for `flaw`, after allocating little and keeping nothing.
#[track_caller]
fn refuses(codec: &Codec, bytes: &[u8], flaw: Flaw) {
    let (result, allocated) = watched(codec, bytes);
    assert_eq!(result, Err(Some(flaw)));
    assert!(allocated < 50_000, "{allocated} bytes were allocated");
}

#[test]
fn lengths_past_the_input_are_refused_before_allocating() {
    let known = codec("struct S { 1: string a 2: binary b 3: list<S> c 4: map<i8, i64> d 5: list<bool> e }");
    let heads: [&[u8]; 5] = [&[11, 0, 1], &[11, 0, 2], &[15, 0, 3, 12], &[13, 0, 4, 3, 10], &[15, 0, 5, 2]];
    for codec in [known, codec("struct S {}")] {
        for head in heads {
            for len in [100, 1 << 24, i32::MAX, i32::MIN, -1] {
                let flaw = if len < 0 { Flaw::Length } else { Flaw::Truncated };
                refuses(&codec, &[head, &len.to_be_bytes(), &[0; 50]].concat(), flaw);
            }
        }
        refuses(&codec, &[15, 0, 9, 1, 0x7f, 0xff, 0xff, 0xff, 0], Flaw::UnknownType);
    }
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth: usize| [[12, 0, 1].repeat(depth - 1), vec![0; depth]].concat();
    let recursive = codec("struct S { 1: S next }");
    for codec in [&recursive, &codec("struct S {}")] {
        codec.decode(&nested(MAX_DEPTH)).unwrap();
        refuses(codec, &nested(MAX_DEPTH + 1), Flaw::TooDeep);
        refuses(codec, &nested(1_000_000), Flaw::TooDeep);
        refuses(codec, &[vec![15, 0, 9], [15, 0, 0, 0, 1].repeat(1_000_000)].concat(), Flaw::TooDeep);
    }
    let deepest = recursive.decode(&nested(MAX_DEPTH)).unwrap();
    recursive.encode(&deepest, &mut Vec::new()).unwrap();
    assert_eq!(flaw(recursive.encode(&record([deepest]), &mut Vec::new())).1, Flaw::TooDeep);
}

#[test]
fn nested_counts_cannot_claim_the_same_bytes() {
    let head = [&[15, 0, 1, 12][..], &1000u32.to_be_bytes()].concat();
    refuses(
        &codec("struct S { 1: list<S> items }"),
        &[head.repeat(60), vec![0; 1000]].concat(),
        Flaw::Truncated,
    );
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let mut bytes = vec![0; 9 + MAX_VALUES];
    bytes[..4].copy_from_slice(&[15, 0, 1, 12]);
    bytes[4..8].copy_from_slice(&(MAX_VALUES as u32).to_be_bytes());
    refuses(&codec("struct S { 1: list<S> items }"), &bytes, Flaw::TooLarge);
}

#[test]
fn a_length_that_the_protocol_cannot_hold_is_refused() {
    // Nothing touches these pages.
    let value = record([Value::Binary(vec![0; 1 << 31].into())]);
    let result = codec("struct S { 1: binary b }").encode(&value, &mut Vec::new());
    assert_eq!(flaw(result), ("S.b".into(), Flaw::Length));
}

#[test]
fn each_flaw_is_named() {
    let codec = codec("struct S { 1: list<T> ts } struct T { 1: required i8 a 2: required string b }");
    let with = |fields: &[u8]| [&[15, 0, 1, 12, 0, 0, 0, 1], fields, &[0, 0]].concat();
    for (bytes, place, expected) in [
        (with(&[3, 0, 1, 7]), "T.b", Flaw::Missing),
        (with(&[2, 0, 1, 1, 11, 0, 2, 0, 0, 0, 0]), "T.a", Flaw::Missing),
        (with(&[11, 0, 2, 0, 0, 0, 1, 0xff]), "T.b", Flaw::NotUtf8),
        (with(&[1, 0, 9, 0]), "T", Flaw::UnknownType),
        (vec![15, 0, 1, 3, 0, 0, 0, 1, 0, 0], "S.ts", Flaw::WrongType),
    ] {
        refuses(&codec, &bytes, expected);
        assert_eq!(flaw(codec.decode(&bytes)), (place.into(), expected));
    }
    assert!(matches!(codec.decode(&[0, 0, 0]), Err(Error::Trailing(2))));
    for flaw in [&b"\xff"[..], b"\xc3", b"\xc0\x80", b"\xed\xa0\x80"] {
        for (before, after) in (0..80).flat_map(|before| [0, 3, 9, 20, 40, 70].map(|after| (before, after))) {
            let text = [&vec![b'a'; before], flaw, &vec![b'a'; after]].concat();
            let fields = [&[3, 0, 1, 7, 11, 0, 2, 0, 0, 0, text.len() as u8], &text[..]].concat();
            refuses(&codec, &with(&fields), Flaw::NotUtf8);
        }
    }
}

#[test]
fn sets_and_uuids_are_skipped() {
    let bytes = [&[14, 0, 2, 16, 0, 0, 0, 2][..], &[9; 32], &[2, 0, 1, 5, 0]].concat();
    let message = codec("struct S { 1: bool b }").decode(&bytes).unwrap();
    assert_eq!(message, record([Value::Bool(true)]));
}

#[test]
fn a_message_may_grow_far_past_its_bytes() {
    let codec = codec("struct S { 1: list<S> items 2: string name 3: i8 a 4: i8 b }");
    let item = |items, name| record([items, name, Value::Absent, Value::Absent]);
    let name =
        |n: usize| if n.is_multiple_of(50) { Value::String(n.to_string().into()) } else { Value::Absent };
    let items = Vec::from_iter((0..30_000).map(|n| item(Value::Absent, name(n))));
    let (value, mut bytes) = (item(Value::List(items.into()), Value::Absent), vec![1]);
    codec.encode(&value, &mut bytes).unwrap();
    assert_eq!(codec.decode(&bytes[1..]).unwrap(), value);
}
