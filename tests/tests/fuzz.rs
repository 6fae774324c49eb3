//! A short run of each fuzz target on fixed seeds. `cargo xtask fuzz` goes on from here.

use davit_tests::fuzz::{Target, Worker};

fn passes(name: &str, cases: u64) {
    let (target, worker) =
        (Target::named(name).expect("the target exists"), Worker::new(env!("CARGO_BIN_EXE_fuzz")));
    let tally =
        target.run(&mut [worker], 0, |tally| tally.cases == cases).unwrap_or_else(|error| panic!("{error}"));
    assert!(tally.units > cases / 2, "{tally:?}");
}

#[test]
fn regalloc() {
    passes("regalloc", 1000);
}

#[test]
fn ssa() {
    passes("ssa", 300);
}

#[test]
fn managed() {
    passes("managed", 60);
}

#[test]
fn wasm() {
    passes("wasm", 300);
}

#[test]
fn encoder() {
    passes("encoder", 150);
}

#[test]
fn fold() {
    passes("fold", 4000);
}

#[test]
fn text() {
    passes("text", 2000);
}

#[test]
fn builder() {
    passes("builder", 5000);
}

#[test]
#[ignore = "needs csmith and clang-19 with wasi-libc"]
fn csmith() {
    passes("csmith", 8);
}
