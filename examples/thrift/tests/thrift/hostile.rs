//! Messages that lie, and what refusing them costs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use davit_example_thrift::{Codec, Error, MAX_DEPTH, Value};
use rustix::mm::{self, MapFlags, MprotectFlags, ProtFlags};

use super::{codec, record};

thread_local! {
    /// The bytes that this thread has allocated, and those that it has freed.
    static TOTALS: [Cell<usize>; 2] = const { [Cell::new(0), Cell::new(0)] };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        TOTALS.with(|totals| totals[0].update(|total| total + layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        TOTALS.with(|totals| totals[1].update(|total| total + layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(address, layout) }
    }
}

/// Lends `work` a copy of `bytes` after which any read faults.
pub fn at_a_pages_end<T>(bytes: &[u8], work: impl FnOnce(&[u8]) -> T) -> T {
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

/// Checks that `bytes` are refused with `error`, after allocating in proportion to their length and keeping nothing.
#[track_caller]
fn refuses(codec: &Codec, bytes: &[u8], error: Error) {
    assert_eq!(codec.decode(bytes).unwrap_err().to_string(), error.to_string());
    TOTALS.with(|totals| totals.iter().for_each(|total| total.set(0)));
    drop(at_a_pages_end(bytes, |bytes| codec.decode(bytes)));
    let [allocated, freed] = TOTALS.with(|totals| totals.each_ref().map(Cell::get));
    assert_eq!(allocated, freed);
    assert!(allocated < 50_000 + 4 * bytes.len(), "{allocated} bytes were allocated");
}

#[test]
fn lengths_past_the_input_are_refused_before_allocating() {
    let known = codec("struct S { 1: string a 2: binary b 3: list<S> c 4: map<i8, i64> d 5: list<bool> e }");
    let heads: [&[u8]; 5] = [&[11, 0, 1], &[11, 0, 2], &[15, 0, 3, 12], &[13, 0, 4, 3, 10], &[15, 0, 5, 2]];
    for codec in [known, codec("struct S {}")] {
        for head in heads {
            for len in [100, 1 << 24, i32::MAX, i32::MIN, -1] {
                refuses(&codec, &[head, &len.to_be_bytes(), &[0; 50]].concat(), Error::Truncated);
            }
        }
        refuses(&codec, &[15, 0, 9, 1, 0x7f, 0xff, 0xff, 0xff, 0], Error::UnknownType(1));
    }
}

#[test]
fn nesting_stops_at_the_limit() {
    let nested = |depth: u32| [[12, 0, 1].repeat(depth as usize - 1), vec![0; depth as usize]].concat();
    let recursive = codec("struct S { 1: S next }");
    for codec in [&recursive, &codec("struct S {}")] {
        codec.decode(&nested(MAX_DEPTH)).unwrap();
        refuses(codec, &nested(MAX_DEPTH + 1), Error::TooDeep);
        refuses(codec, &nested(1_000_000), Error::TooDeep);
        refuses(codec, &[vec![15, 0, 9], [15, 0, 0, 0, 1].repeat(1_000_000)].concat(), Error::TooDeep);
    }
    let deepest = recursive.decode(&nested(MAX_DEPTH)).unwrap().view().to_value();
    recursive.message(&deepest).unwrap();
    assert!(matches!(recursive.message(&record([("next", deepest)])), Err(Error::TooDeep)));
}

#[test]
fn a_message_past_the_limit_is_refused() {
    let count = 1usize << 27;
    let mut bytes = vec![0; 9 + count];
    bytes[..4].copy_from_slice(&[15, 0, 1, 2]);
    bytes[4..8].copy_from_slice(&(count as u32).to_be_bytes());
    assert!(matches!(codec("struct S { 1: list<bool> bits }").decode(&bytes), Err(Error::TooLarge)));
}

#[test]
fn each_flaw_is_named() {
    let codec = codec("struct S { 1: list<T> ts } struct T { 1: required i8 a 2: required string b }");
    let with = |fields: &[u8]| [&[15, 0, 1, 12, 0, 0, 0, 1], fields, &[0, 0]].concat();
    refuses(&codec, &with(&[3, 0, 1, 7]), Error::Missing("T.b".into()));
    refuses(&codec, &with(&[2, 0, 1, 1, 11, 0, 2, 0, 0, 0, 0]), Error::Missing("T.a".into()));
    refuses(&codec, &[15, 0, 1, 3, 0, 0, 0, 1, 0, 0], Error::WrongElements);
    refuses(&codec, &[0, 0, 0], Error::Trailing(2));
    for flaw in [&b"\xff"[..], b"\xc3", b"\xc0\x80", b"\xed\xa0\x80"] {
        for (before, after) in (0..80).flat_map(|before| [(before, 0), (before, 9), (before, 70)]) {
            let text = [&vec![b'a'; before], flaw, &vec![b'a'; after]].concat();
            let fields = [&[3, 0, 1, 7, 11, 0, 2, 0, 0, 0, text.len() as u8], &text[..]].concat();
            refuses(&codec, &with(&fields), Error::NotUtf8);
        }
    }
}

#[test]
fn sets_and_uuids_are_skipped() {
    let bytes = [&[14, 0, 2, 16, 0, 0, 0, 2][..], &[9; 32], &[2, 0, 1, 5, 0]].concat();
    let message = codec("struct S { 1: bool b }").decode(&bytes).unwrap();
    assert_eq!(message.view().to_value(), record([("b", Value::Bool(true))]));
}

#[test]
fn a_message_may_grow_far_past_its_bytes() {
    let codec = codec("struct S { 1: list<S> items 2: string name 3: i8 a 4: i8 b }");
    let item = |n: usize| {
        if n.is_multiple_of(50) { record([("name", Value::String(n.to_string()))]) } else { record([]) }
    };
    let (value, mut bytes) = (record([("items", Value::List((0..30_000).map(item).collect()))]), vec![1]);
    codec.message(&value).unwrap().encode(&mut bytes);
    assert_eq!(codec.decode(&bytes[1..]).unwrap().view().to_value(), value);
}
