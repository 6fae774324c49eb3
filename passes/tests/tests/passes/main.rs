//! Runs the passes on the files in `cases`, and on generated loops.
//!
//! In a file, `; has: load 1, guard 0` after a function counts its instructions once the passes have run,
//! and `; loops: ...` counts those inside loops. Every function with such a line must also behave as before.

mod generated;
mod judge;

use davit_ir_core::{Function, Opcode, text};
use davit_ir_ssa::{Cfg, Flow, Pass, verify};
use davit_pass_branches::{IfConvert, Merge, Thread};
use davit_pass_dataflow::{Propagate, Sweep};
use davit_pass_inline::Inline;
use davit_pass_loops::{Hoist, Induction, Rotate, Unroll};
use davit_pass_refcount::BatchReleases;
use davit_pass_simplify::Simplify;

macro_rules! cases {
    ($($file:ident: $($pass:expr),+;)*) => {$(
        #[test]
        fn $file() {
            check(include_str!(concat!("../../cases/", stringify!($file), ".ir")), &mut [$(&mut $pass),+]);
        }
    )*};
}

cases! {
    batch_releases: BatchReleases::new("destroy", "release_all").shortest_run(3);
    call_effects: Simplify::default();
    guards: Simplify::default();
    hoist: Hoist::default();
    hoist_guards: Hoist::default();
    if_convert: IfConvert::default();
    induction: Induction::default();
    inline: Inline::default();
    merge: Merge::default();
    propagate: Propagate::default();
    rotate: Rotate::default();
    sweep: Sweep::default();
    thread: Thread::default();
    unroll: Unroll::default();
    while_loop: Rotate::default(), Simplify::default(), Hoist::default();
}

fn check(source: &str, passes: &mut [&mut dyn Pass]) {
    let module = text::parse_checked(source, verify).unwrap_or_else(|error| panic!("{error}"));
    let optimized = judge::optimize(&module, passes);
    let (mut functions, mut checked) = (0, 0);
    for line in source.lines() {
        functions += usize::from(line.starts_with("func "));
        let Some((kind @ ("; has" | "; loops"), counts)) = line.split_once(": ") else { continue };
        let func = &optimized[functions - 1];
        for (name, wanted) in counts.split(", ").map(|count| count.split_once(' ').unwrap()) {
            let op = *Opcode::ALL.iter().find(|op| op.name() == name).unwrap();
            assert_eq!(
                count(func, op, kind == "; loops").to_string(),
                wanted,
                "`{name}` for `{line}` in\n{func}"
            );
        }
        if std::mem::replace(&mut checked, functions) != functions {
            judge::compare(&module.functions, &optimized, func.id);
        }
    }
    assert_ne!(checked, 0, "the file checks nothing");
}

fn count(func: &Function, op: Opcode, only_in_loops: bool) -> usize {
    let flow = Flow::new(Cfg(func), func.layout[0]);
    let blocks = func.layout.iter().filter(|&&block| !only_in_loops || flow.loop_depth(block) > 0);
    blocks.flat_map(|&block| func.insts(block)).filter(|&&inst| func[inst].op == op).count()
}

#[test]
fn an_inlined_exit_has_the_callers_frame_outermost() {
    let source = "
        func inner(x: i64) {
            middle = snapshot [1, 3]()
            s = snapshot [2, 4](x) in middle
            guard x, s
            ret
        }
        func outer(x: i64, y: i64) {
            s = snapshot [0, 2](y)
            during_call s
            call inner(x)
            ret
        }";
    let functions = judge::optimize(&text::parse(source).unwrap(), &mut [&mut Inline::default()]);
    // SAFETY: the functions touch no memory.
    let stop = unsafe { davit_interp::Interpreter::new(&functions).unwrap().call(functions[1].id, &[0, 9]) };
    let Err(davit_interp::Stop::Exit(deopt)) = stop else { panic!("no exit: {stop:?}") };
    assert_eq!(Vec::from_iter(deopt.frames.iter().map(|frame| frame.resume.position)), [2, 3, 4]);
    assert_eq!(Vec::from_iter(deopt.values().filter_map(|value| value.0.bits())), [9, 0]);
}
