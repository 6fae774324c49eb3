//! Split generators against unsplit ones, both in the interpreter, with references that keep moving.

use davit_interp::Interpreter;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, verify};
use davit_pass_generators::{FrameSpec, Split, State, header, split};
use std::cell::{Cell, RefCell};
use std::fmt::Write;

const IMPORTS: &str = "import see(i64, ref, ptr)\nimport send(ref, i64, i32) -> (i64, i32)\n";
const RESUMPTIONS: u64 = 12;

/// A generator of random, often irreducible, flow. Every block merges an integer, a reference and a pointer.
fn random_source(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(2..6);
    let targets: Vec<_> = (0..count).map(|at| [at + 1, random.usize(1..count)]).collect();
    let mut text =
        format!("{IMPORTS}func g(context: i64, frame: ptr, r0: ref, other: ref, n0: i64) -> i64 {{\n");
    for (at, &[next, other]) in targets.iter().enumerate() {
        writeln!(text, "b{at}:").unwrap();
        if at == 0 {
            text += "p0 = untag other, -8\nbyte = trunc.i8 n0\nshared = object 4(r0 owned, byte, 1.5:f32)\n\
                outer = snapshot [1, 2](shared, context)\n_, _ = initial_yield frame, outer\n";
        }
        for name in ["n", "r", "p"].into_iter().filter(|_| at > 0) {
            let preds = (0..count).filter(|&pred| targets[pred].contains(&at));
            let incoming: Vec<_> = preds.map(|pred| format!("b{pred}: {name}{pred}_out")).collect();
            writeln!(text, "{name}{at} = phi {}", incoming.join(", ")).unwrap();
        }
        let [mut ints, mut refs, mut pointers] = ["n", "r", "p"].map(|name| vec![format!("{name}{at}")]);
        ints.push("context".into());
        for step in 0..random.usize(..8) {
            let t = format!("t{at}_{step}");
            let [n, m, r, p] =
                [&ints, &ints, &refs, &pointers].map(|names| random.choice(names).unwrap().clone());
            let state = format!("{t}s = snapshot [3, {step}]({m} tag 1, {p}, shared) in outer\n");
            let head =
                ["yield", "yield", &format!("yield_from send({r}),"), &format!("yield_then_from send({r}),")]
                    .map(str::to_owned);
            let (names, line) = match random.usize(..10) {
                kind @ 0..4 => (
                    &mut ints,
                    format!("{state}{t}v, {t}e = {} {n}, {t}s\n{t} = rotl {t}v, {t}e", head[kind]),
                ),
                4 => (&mut refs, format!("{t} = select {n}, {r}, other")),
                5 => (&mut pointers, format!("{t} = ptr_add {}, 8", [p, r][step % 2])),
                6 => (&mut ints, format!("{state}{t}c = and {n}, 31\nguard {t}c, {t}s\n{t} = add {n}, {m}")),
                _ => (&mut ints, format!("call see({n}, {r}, {p})\n{t} = sub {n}, 3")),
            };
            names.push(t);
            writeln!(text, "{line}").unwrap();
        }
        let [n, r, p] = [&ints, &refs, &pointers].map(|names| random.choice(names).unwrap());
        writeln!(text, "n{at}_out = add {n}, 1\nr{at}_out = select 1, {r}, {r}\np{at}_out = ptr_add {p}, 1")
            .unwrap();
        writeln!(text, "c{at} = and n{at}_out, 3\ncall see(n{at}_out, r{at}_out, null)").unwrap();
        match (next == other, random.bool()) {
            (true, _) => writeln!(text, "jump b{next}"),
            (_, true) => writeln!(text, "branch c{at}, b{other}, b{next}"),
            (_, false) => writeln!(text, "switch c{at}, default: b{other}, 1: b{next}, 2: b{next}"),
        }
        .unwrap();
    }
    text + &format!("b{count}:\nret n{}_out\n}}", count - 1)
}

/// Moves the two objects, by different distances.
fn relocate(word: &mut u64) {
    *word += (*word >> 40) << 12;
}

/// What resumption number `index` sends.
fn sent(index: u64) -> (u64, bool) {
    (index.wrapping_mul(0x9e37_79b9), index % 3 == 2)
}

/// Everything that a run can be seen to do. Too long a run ends in a trap.
#[derive(Default)]
struct Log(RefCell<Vec<String>>);

impl Log {
    fn add(&self, event: impl std::fmt::Debug) -> Result<u64, TrapCode> {
        self.0.borrow_mut().push(format!("{event:x?}"));
        Some(self.0.borrow().len() as u64).filter(|&len| len < 100).ok_or(TrapCode::user(0))
    }

    fn interpreter<'a>(&'a self, functions: &[&'a Function]) -> Interpreter<'a> {
        let mut interpreter = Interpreter::new(functions.iter().copied()).unwrap();
        interpreter.import_with(FuncId::new(0), |context, args| {
            context.visit_roots(relocate);
            self.add(args).map(|_| vec![])
        });
        interpreter.import_with(FuncId::new(1), |context, args| {
            context.visit_roots(relocate);
            self.add((args, context.described())).map(|len| vec![7 * len, u64::from(len % 3 == 0)])
        });
        interpreter.on_exit(|exit| self.add(&exit.deopt).and(Err(TrapCode::user(1))));
        interpreter
    }
}

fn arguments(frame: u64) -> [u64; 5] {
    [77, frame, 1 << 40, 2 << 40 | 3, 0x1234]
}

fn run_unsplit(func: &Function) -> Vec<String> {
    let (log, count) = (Log::default(), Cell::new(0));
    let mut interpreter = log.interpreter(&[func]);
    interpreter.on_yield(|context, value| {
        context.visit_roots(relocate);
        log.add((value, &context.described()[0]))?;
        let index = count.replace(count.get() + 1);
        if index < RESUMPTIONS { Ok(sent(index)) } else { Err(TrapCode::user(2)) }
    });
    // SAFETY: the function touches no memory.
    if let Ok(results) = unsafe { interpreter.call(func.id, &arguments(0)) } {
        _ = log.add(results[0]);
    }
    log.0.take()
}

fn run_split(Split { start, resume, attach, layout }: &Split) -> Vec<String> {
    let (log, mut frame) = (Log::default(), vec![0; layout.words()]);
    let mut interpreter = log.interpreter(&[start, resume]);
    interpreter.import(*attach, |_| Ok(vec![]));
    let address = |frame: &mut Vec<u64>| frame.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the functions touch only the frame, which has the size that they need.
    let mut call = |id, args: &[u64]| unsafe { interpreter.call(id, args) };
    let (mut value, first) = (0, address(&mut frame));
    assert_eq!(call(start.id, &arguments(first)), Ok(vec![first]));
    for index in 0.. {
        frame = frame.clone();
        layout.roots(&mut frame).iter_mut().for_each(relocate);
        if log.add((value, layout.decode(&frame).unwrap())).is_err() || index == RESUMPTIONS {
            break;
        }
        let args = [77, address(&mut frame), sent(index).0, sent(index).1.into()];
        let (state, refusal) = match call(resume.id, &args).as_deref() {
            Ok(&[yielded, 0]) => {
                value = yielded;
                continue;
            }
            Ok(results) => {
                assert_eq!(results[1], Status::Returned as u64);
                _ = log.add(results[0]);
                (State::Finished, Status::Finished)
            }
            Err(stop) => {
                assert!(stop.trap_code().is_some(), "{stop}");
                (State::Running, Status::Running)
            }
        };
        assert_eq!(call(resume.id, &args), Ok(vec![0, refusal as u64]));
        assert_eq!((State::from_word(frame[header::STATE]), layout.roots(&mut frame).len()), (state, 0));
        break;
    }
    log.0.take()
}

#[test]
fn a_split_generator_does_what_the_whole_one_does() {
    let mut events = 0;
    for seed in 0..500 {
        let module =
            text::parse_checked(&random_source(seed), verify).unwrap_or_else(|error| panic!("{error}"));
        let printed = module.to_string();
        assert_eq!(text::parse(&printed).unwrap().to_string(), printed);
        let func = &module.functions[0];
        let parts = split(func, &FrameSpec { context: 1, ..FrameSpec::default() }).unwrap();
        let expected = run_unsplit(func);
        assert_eq!(run_split(&parts), expected, "{func}{}", parts.resume);
        events += expected.len();
    }
    assert!(events > 5000, "{events}");
}

fn split_text(body: &str, spec: FrameSpec) -> Result<Split, IrError> {
    let body = body.replace('|', "\n");
    let source = format!(
        "import slow(ref)\nimport log(ref, ref, ptr)\n\
         func g(holder: ref, a: ref, b: ref, n: i64) -> i64 {{\ns = snapshot [0, 0]()\n{body}\n}}"
    );
    split(&text::parse(&source).unwrap().functions[0], &spec)
}

#[test]
fn a_frame_holds_only_what_is_live() {
    let body = "_, _ = initial_yield holder, s | keep_alive a | m = add n, 1 | _, _ = yield m, s | keep_alive b | \
        keep_alive holder | size = frame_size | _, _ = yield size, s | ret 0";
    let Split { layout, resume, .. } = split_text(body, FrameSpec::default()).unwrap();
    assert_eq!(layout.words(), header::WORDS + 3);
    assert_eq!([2, 3, 4].map(|state| layout.roots(&mut [state; 6]).len()), [2, 1, 0]);
    assert!(resume.to_string().contains("ret 48, 0"), "{resume}");
}

#[test]
fn stores_into_the_holder_take_the_barrier() {
    let calls = |callee, before| {
        let test = BarrierTest::Flag { base: Base::Object, offset: 0, mask: 1, when_set: true };
        let barrier = Some(WriteBarrier { before, ..WriteBarrier::new(test, Some(FuncId::new(callee))) });
        let body = "_, _ = initial_yield holder, s | keep_alive a | keep_alive b | ret n";
        let parts = split_text(body, FrameSpec { offset: 8, barrier, ..FrameSpec::default() }).unwrap();
        [parts.start, parts.resume].map(|func| func.to_string().matches("call_if").count())
    };
    assert_eq!([calls(0, false), calls(1, false), calls(1, true)], [[1, 0], [2, 0], [2, 2]]);
}

#[test]
fn a_misshapen_generator_is_refused() {
    let begin = "_, _ = initial_yield holder, s";
    for (body, cause) in [
        ("ret n".to_owned(), "needs an `initial_yield`"),
        (format!("{begin} | {begin} | ret n"), "has one `initial_yield`"),
        (format!("jump l | l: {begin} | jump l"), "in no loop"),
        (format!("_, _ = yield n, s | {begin} | ret n"), "reached before"),
        (format!("branch n, x, y | x: ret n | y: {begin} | ret n"), "the holder's type"),
        (
            format!("t = slot_addr 8, align 8 | p = ptr_add t, n | {begin} | store [p], n | ret n"),
            "no slot survives",
        ),
        (format!("p = bitcast.ptr a | {begin} | store [p], n | ret n"), "raw pointer"),
        ("p = ptr_add holder, 8 | _, _ = initial_yield p, s | ret n".into(), "points into an object"),
        (format!("{begin} | _, _ = yield a, s | ret n"), "the function's result type"),
        (
            format!("{begin} | _, _ = yield_from slow(), n, s | ret n"),
            "takes the arguments, a value and an i32",
        ),
    ] {
        let error = split_text(&body, FrameSpec::default()).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
    let barrier = WriteBarrier { context: 1, ..WriteBarrier::new(BarrierTest::Always, Some(FuncId::new(0))) };
    for (spec, cause) in [
        (FrameSpec { context: 5, ..FrameSpec::default() }, "fewer parameters"),
        (FrameSpec { barrier: Some(barrier), ..FrameSpec::default() }, "not part of the context"),
        (
            FrameSpec { context: 1, tag: Some(Tag::low(1, 1)), barrier: Some(barrier), offset: 0 },
            "`object_tag`",
        ),
        (FrameSpec { offset: i32::MAX, ..FrameSpec::default() }, "over 2 GiB"),
    ] {
        assert!(split_text(&format!("{begin} | ret n"), spec).unwrap_err().cause.contains(cause));
    }
}

#[test]
fn the_builder_makes_each_kind_of_yield() {
    let mut b = Builder::new("g", Signature::new([Type::Ptr], [Type::I64]));
    let send = b.declare().import("send", FrameSpec::resume_signature(&[], Type::Ptr, Type::I64));
    let (state, size, frame) = (b.snapshot(Resume::default(), &[]), b.frame_size(), b.param(0));
    b.initial_yield(frame, state);
    let (first, _) = b.yield_value(size, state);
    let (second, _) = b.yield_from(send, &[frame], first, state);
    let (third, _) = b.yield_then_from(send, &[frame], second, state);
    b.ret(&[third]);
    assert_eq!(
        b.finish().unwrap().func().to_string(),
        "func g(v0: ptr) -> i64 {
    v1 = snapshot [0, 0]()
    v2 = frame_size
    v3, v4 = initial_yield v0, v1
    v5, v6 = yield v2, v1
    v7, v8 = yield_from send(v0), v5, v1
    v9, v10 = yield_then_from send(v0), v7, v1
    ret v9
}
"
    );
}

#[test]
fn the_manuals_example_splits() {
    let (_, example) = include_str!("../../../docs/generators.md").split_once("```text\n").unwrap();
    let module = text::parse(example.split_once("```").unwrap().0).unwrap();
    let parts = split(&module.functions[0], &FrameSpec::default()).unwrap();
    assert_eq!(parts.layout.words(), header::WORDS + 1);
}
