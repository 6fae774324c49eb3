//! Counts, and the layout that comes of them.

use davit_example_block_counters::{Count, Profile, Weigh};
use davit_jit_runtime::ir::text;
use davit_jit_runtime::{Builder, EntityRef, FunctionList, Jit, OptLevel, Options, Pass, TypedFunc, ssa};

/// Each arm's constant shows where the arm lies in the machine code.
const ARMS: [u32; 3] = [0x1111_1111, 0x2222_2222, 0x3333_3333];

const BRANCHES: &str = "
func f(x: i32, y: i32) -> i32 {
    branch x, more, zero
zero:
    a = xor y, 0x1111_1111
    ret a
more:
    is_one = icmp eq x, 1
    branch is_one, one, other
one:
    b = xor y, 0x2222_2222
    ret b
other:
    c = xor y, 0x3333_3333
    ret c
}";

const SWITCH: &str = "
func f(x: i32, y: i32) -> i32 {
    switch x, default: other, 0: zero, 1: one
zero:
    a = xor y, 0x1111_1111
    ret a
one:
    b = xor y, 0x2222_2222
    ret b
other:
    c = xor y, 0x3333_3333
    ret c
}";

/// The edge that skips `odd` has no counter of its own.
const LOOP: &str = "
func f(n: i32, mask: i32) -> i32 {
entry:
    jump head
head:
    i = phi entry: n, next: less
    sum = phi entry: n, next: new
    bit = and i, mask
    branch bit, odd, next
odd:
    mixed = xor sum, 0x1111_1111
    jump next
next:
    new = phi head: sum, odd: mixed
    less = sub i, 1
    branch less, head, done
done:
    result = xor new, 0x2222_2222
    ret result
}";

type Func = TypedFunc<(u32, u32), u32>;

fn compile(source: &str, opt_level: OptLevel, pass: impl Pass + Clone + Sync + 'static) -> Func {
    let mut options = Options { opt_level, ..Options::default() };
    options.pipeline.insert_after("build", OptLevel::ALL, move || pass.clone()).unwrap();
    let text::Module { decls, functions } = text::parse(source).unwrap();
    let module = Jit::with_options(options).unwrap().compile_module(&FunctionList::new(decls, functions));
    // SAFETY: the function touches only its counters, which the engine's pipeline keeps alive.
    unsafe { module.unwrap().find("f").unwrap().typed().unwrap() }
}

/// Profiles `calls`, and compiles again. Both versions must give the same results.
fn train(source: &str, level: OptLevel, calls: &[(u32, u32)]) -> (Profile, Func) {
    let profile = Profile::default();
    let counting = compile(source, level, Count(profile.clone()));
    let results: Vec<_> = calls.iter().map(|&args| counting.call(args).unwrap()).collect();
    let tuned = compile(source, level, Weigh(profile.clone()));
    assert_eq!(calls.iter().map(|&args| tuned.call(args).unwrap()).collect::<Vec<_>>(), results);
    (profile, tuned)
}

fn place(func: &Func, arm: u32) -> usize {
    func.func().code().windows(4).position(|bytes| bytes == arm.to_le_bytes()).unwrap()
}

#[test]
fn counts_are_exact() {
    for &level in OptLevel::ALL {
        let (profile, _) = train(LOOP, level, &[(100, 1), (8, 3)]);
        let func = &text::parse(LOOP).unwrap().functions[0];
        let counts = profile.counts(func).unwrap();
        let in_source_order: Vec<_> =
            func.layout.iter().map(|block| counts[block.as_u32() as usize]).collect();
        assert_eq!(in_source_order, [2, 108, 56, 108, 2]);
    }
}

#[test]
fn frequencies_follow_the_counts() {
    let (profile, _) = train(LOOP, OptLevel::Full, &[(100, 3), (100, 0)]);
    let (module, mut b) = (text::parse(LOOP).unwrap(), Builder::default());
    b.adopt(&module.functions[0]);
    let (body, mut frequencies) = (b.finish().unwrap(), ssa::Frequencies::default());
    Weigh(profile.clone()).run(body, &module);
    frequencies.compute(body.func(), body.flow());
    let (counts, [head, side]) =
        (profile.counts(body.func()).unwrap(), [1, 2].map(|rank| body.func().layout[rank]));
    let measured = counts[side.index()] as f32 / counts[head.index()] as f32;
    assert!(
        (frequencies.of(side) / frequencies.of(head) - measured).abs() < 0.011 && measured < 0.4,
        "{measured}"
    );
    assert!(text::parse(&body.func().to_string()).unwrap().to_string().contains(" weight "));
}

#[test]
fn the_hot_arm_comes_first() {
    for (source, &level) in
        [BRANCHES, SWITCH].into_iter().flat_map(|s| OptLevel::ALL.iter().map(move |l| (s, l)))
    {
        for hot in 0..3 {
            let calls: Vec<_> = [hot; 200].into_iter().chain(0..3).zip(0..).collect();
            let (_, tuned) = train(source, level, &calls);
            assert_eq!((0..3).min_by_key(|&arm| place(&tuned, ARMS[arm as usize])), Some(hot), "{source}");
        }
    }
}

#[test]
fn only_a_rare_block_leaves_its_loop() {
    for &level in OptLevel::ALL {
        let is_after_the_exit = |calls| {
            let (_, tuned) = train(LOOP, level, calls);
            place(&tuned, ARMS[0]) > place(&tuned, ARMS[1])
        };
        assert!(is_after_the_exit(&[(1025, 1024), (1, 0)]));
        assert!(!is_after_the_exit(&[(10, 1)]));
    }
}

#[test]
fn code_that_never_ran_is_left_alone() {
    let plain = compile(BRANCHES, OptLevel::Full, Weigh(Profile::default()));
    assert_eq!(train(BRANCHES, OptLevel::Full, &[]).1.func().code(), plain.func().code());
}
