//! A short run of each fuzz target on fixed seeds. `cargo xtask fuzz` goes on from here.

use davit_tests::fuzz::{Target, Worker};
use std::process::Command;

fn passes(name: &str, cases: u64) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_fuzz"));
    command.arg("--worker");
    let mut worker = Worker::new(command);
    let outcome = Target::named(name).expect("the target exists").run(&mut worker, 0..cases);
    assert_eq!(outcome.unwrap_or_else(|error| panic!("{error}")), cases);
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
