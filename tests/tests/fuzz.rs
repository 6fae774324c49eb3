//! A short run of each fuzz target on fixed seeds, and on its files in `fuzz-cases`. `cargo xtask fuzz` goes on from here.

use davit_tests::fuzz::{Choices, Input, Target, Worker};

fn passes(name: &str, cases: u64) {
    let target = Target::named(name).expect("the target exists");
    let mut workers = [Worker::new(env!("CARGO_BIN_EXE_fuzz"))];
    let tally =
        target.run(&mut workers, 0, |tally| tally.cases == cases).unwrap_or_else(|error| panic!("{error}"));
    assert!(tally.units > cases / 2, "{tally:?}");

    let mut replay = |file: String| target.replay(&mut workers[0], file);
    for entry in std::fs::read_dir(target.folder()).into_iter().flatten() {
        let path = entry.unwrap().path();
        replay(std::fs::read_to_string(&path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    }
    // Any case could become such a file, and must hold however that is saved.
    for seed in 0..(cases / 4).min(50) {
        let file = (target.generate)(&Choices::new(Input::Seed(seed))).to_string();
        let reread = (target.read)(&file).unwrap_or_else(|error| panic!("{file}\n{error}")).to_string();
        assert_eq!(reread.lines().last(), file.lines().last());
        assert_eq!(reread.lines().count(), file.lines().count(), "{file}\nreads back as\n{reread}");
        replay(format!("\u{feff}{}", file.replace('\n', "\r\n")))
            .unwrap_or_else(|error| panic!("{file}\n{error}"));
    }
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
