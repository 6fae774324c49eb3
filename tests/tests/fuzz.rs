//! A short run of each fuzz target on fixed seeds. `cargo xtask fuzz` goes on from here.

use davit_tests::fuzz::{Target, Worker};
use std::process::Command;

fn passes(name: &str, seeds: &[u64]) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fuzz"));
    command.arg("--worker");
    let mut worker = Worker::new(command);
    let outcome = Target::named(name).expect("the target exists").run(&mut worker, seeds.iter().copied());
    assert_eq!(outcome.unwrap_or_else(|error| panic!("{error}")), seeds.len() as u64);
}

#[test]
fn regalloc() {
    passes("regalloc", &Vec::from_iter(0..1000));
}

#[test]
fn ssa() {
    passes("ssa", &Vec::from_iter(0..300));
}

#[test]
fn managed() {
    passes("managed", &Vec::from_iter(0..60));
}

/// A host function fails while the callee has lent out a pinned register whose value a caller's snapshot names:
/// first a value that the caller passed in it, and then the caller's own pinned parameter.
#[test]
fn traps_under_lent_pinned_registers() {
    passes("managed", &[701_166, 904_719]);
}

#[test]
fn wasm() {
    passes("wasm", &Vec::from_iter(0..300));
}

#[test]
fn encoder() {
    passes("encoder", &Vec::from_iter(0..150));
}
