//! Giant, deeply nested and oversized input. `docs/limits.md` states what these tests hold Davit to.

mod ir;
mod limits;
mod lox;
mod wasm;

use davit_jit_runtime::{OptLevel, Options, Pipeline, Threads};

/// The length or depth of each input: recursion of this depth would not fit the stack, whatever its frames.
const SIZE: usize = 20_000;

fn on_small_stack<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(256 << 10);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// Each pipeline, on the calling thread. The allocation checker's time is not linear, so it is off.
fn settings() -> [Options; 3] {
    let full = Options { threads: Threads::Count(1), verify: false, ..Options::default() };
    [
        Options { opt_level: OptLevel::O0, ..full.clone() },
        Options { pipeline: Pipeline::thorough(), ..full.clone() },
        full,
    ]
}

/// The text of `part` for each number below `count`.
fn each(count: usize, part: impl Fn(usize) -> String) -> String {
    (0..count).map(part).collect()
}

/// Declares a test for each input, which `$check` is given with the result to expect.
macro_rules! inputs {
    ($check:ident; $($name:ident: $text:expr => $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            $check(&$text, $expected);
        }
    )*};
}
use inputs;
