//! Interior, raw and volatile pointers, and what is live across a safepoint.

mod common;

use davit_interp::Interpreter;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, Cfg, Flow, live_across, verify};
use std::collections::BTreeSet;
use std::fmt::Write;

/// A function of random, often irreducible, flow that derives and merges pointers and reports them.
fn random_source(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let count = random.usize(2..7);
    let targets: Vec<_> = (0..count).map(|at| [at + 1, random.usize(1..count)]).collect();
    let mut text = "import collect()\nimport see(ptr)\nimport pick() -> i32\n\
        func f(a: ref, b: ref, raw: ptr, n: i32) {\n"
        .to_owned();
    for (at, &[next, other]) in targets.iter().enumerate() {
        writeln!(text, "b{at}:").unwrap();
        let mut names = vec![format!("p{at}"), format!("q{at}")];
        if at == 0 {
            text += "u = untag b, -8\np0 = ptr_add a, 8\nq0 = ptr_add u, n\nr0 = select n, a, b\n";
        }
        for name in ["p", "q", "r"].into_iter().filter(|_| at > 0) {
            let preds = (0..count).filter(|&pred| targets[pred].contains(&at));
            let incoming: Vec<_> = preds.map(|pred| format!("b{pred}: {name}{pred}_out")).collect();
            writeln!(text, "{name}{at} = phi {}", incoming.join(", ")).unwrap();
        }
        for step in 0..random.usize(..8) {
            let (x, y) = (random.choice(&names).unwrap(), random.choice(&names).unwrap());
            let node = match random.u8(..12) {
                0..3 => format!("ptr_add {x}, {}", random.choice(["n", "16", "-3"]).unwrap()),
                3 => format!("select n, {x}, {y}"),
                4 => format!("select_guard n, {}, {y}", random.choice(["raw", "null", "u"]).unwrap()),
                5..9 => {
                    text += "call collect()\n";
                    continue;
                }
                _ => {
                    writeln!(text, "call see({x}) no_collect").unwrap();
                    continue;
                }
            };
            names.push(format!("t{at}_{step}"));
            writeln!(text, "t{at}_{step} = {node}").unwrap();
        }
        writeln!(text, "r{at}_out = select n, r{at}, a\nw{at} = ptr_add r{at}, 2").unwrap();
        names.push(format!("w{at}"));
        for name in ["p", "q"] {
            writeln!(text, "{name}{at}_out = ptr_add {}, 1", random.choice(&names).unwrap()).unwrap();
        }
        match next == other {
            true => writeln!(text, "jump b{next}"),
            false => writeln!(text, "c{at} = call pick()\nbranch c{at}, b{next}, b{other}"),
        }
        .unwrap();
    }
    text + &format!("b{count}:\ncall see(p{0}_out)\ncall see(q{0}_out)\nret\n}}", count - 1)
}

/// The pointers that `func` reports, while the two objects move by different distances.
fn seen(func: &Function, n: u64) -> Vec<u64> {
    let (mut seen, mut random) = (Vec::new(), fastrand::Rng::with_seed(n));
    let mut interpreter = Interpreter::new([func]).unwrap();
    interpreter.import_with(FuncId::new(0), |context, _| {
        context.visit_roots(|word| *word += (*word >> 40) << 12);
        Ok(vec![])
    });
    interpreter.import(FuncId::new(1), |args| {
        seen.push(args[0]);
        Ok(vec![])
    });
    interpreter.import(FuncId::new(2), move |_| Ok(vec![random.u64(..3)]));
    // SAFETY: the function touches no memory.
    unsafe { interpreter.call(func.id, &[1 << 40, 2 << 40 | 5, 0x7000, n]) }.unwrap();
    drop(interpreter);
    seen
}

#[test]
fn settled_pointers_are_close_to_their_reference_and_mean_the_same() {
    let mut b = Builder::default();
    for seed in 0..400 {
        let before = common::parse(&random_source(seed));
        b.adopt(&before);
        let after = b.finish().unwrap().func();
        assert_eq!(verify(after), Ok(()), "{after}");
        for n in [0, 0xffff_fff0] {
            assert_eq!(seen(&before, n), seen(after, n), "{before}{after}");
        }
        let is_derived = |value: Value| matches!(after[value].op, Opcode::PtrAdd | Opcode::Untag);
        let chain = |value| std::iter::successors(Some(value), |&v| is_derived(v).then(|| after[v].args[0]));
        let is_interior = |value| chain(value).last().is_some_and(|root| after.ty(root) == Type::Ref);
        for &inst in after.order.iter().filter(|&&inst| after.ty(inst) == Type::Ptr) {
            let sums = chain(inst).filter(|&v| after[v].op == Opcode::PtrAdd).count();
            let merges = !is_derived(inst) && after.operands(&after[inst]).iter().any(|&v| is_interior(v));
            assert!(!merges && (sums <= 2 || !is_interior(inst)), "{inst} in {after}");
        }
    }
}

/// Whether a search from just after `point` finds a needed use of `value` before its definition.
fn is_used_after(func: &Function, needed: &[bool], (block, point): (Block, usize), value: Value) -> bool {
    let (mut pending, mut visited) = (vec![(block, point + 1)], BTreeSet::new());
    while let Some((block, start)) = pending.pop() {
        let insts = &func.insts(block)[start..];
        let uses = |&v: &Value| {
            needed[v.index()] && func[v].op != Opcode::Phi && func.operands(&func[v]).contains(&value)
        };
        if insts.iter().take_while(|&&inst| inst != value).any(uses) {
            return true;
        }
        for (next, _) in func.edges(&func[func.terminator(block)]).filter(|_| !insts.contains(&value)) {
            let mut phis = func.phis(next).iter().filter(|phi| needed[phi.index()]);
            if phis.any(|&phi| func.incoming(&func[phi]).any(|pair| pair == (block, value))) {
                return true;
            }
            pending.extend(visited.insert(next).then_some((next, 0)));
        }
    }
    false
}

#[test]
fn liveness_agrees_with_a_search() {
    for seed in 0..300 {
        let func = common::parse(&random_source(seed));
        let flow = Flow::new(Cfg(&func), func.layout[0]);
        let needed = davit_ir_ssa::needed(&func, &flow);
        let mut expected = Vec::new();
        for &block in &func.layout {
            for (index, &point) in func.insts(block).iter().enumerate().filter(|p| func[*p.1].is_safepoint())
            {
                let values = func.nodes.keys().filter(|&v| v != point && func.constant(v).is_none());
                expected.push((
                    point,
                    values.filter(|&v| is_used_after(&func, &needed, (block, index), v)).collect(),
                ));
            }
        }
        assert_eq!(live_across(&func, &flow, Node::is_safepoint), expected, "{func}");
    }
}

#[test]
fn a_raw_pointer_may_not_cross_a_safepoint() {
    let bits = "w = bitcast.i64 r | m = and w, -8 | p = bitcast.ptr m";
    for (body, fault) in [
        ("p = bitcast.ptr r | call g() | store [p], c | ret", Some("live across a safepoint")),
        ("p = bitcast.ptr r | call g() no_collect | store [p], c | ret", None),
        ("p = bitcast.ptr r | store [p], c | call g() | ret", None),
        (&format!("{bits} | call_if c, g() | store [p], c | ret"), Some("live across a safepoint")),
        ("w = bitcast.i64 r | h = and w, 0xff8 | p = bitcast.ptr h | call g() | store [p], c | ret", None),
        ("p = bitcast.ptr r | jump l | l: store [p], c | call g() | jump l", Some("live across a safepoint")),
        ("jump l | l: p = bitcast.ptr r | jump m | m: store [p], c | call g() | jump l", None),
        ("p = bitcast.ptr r | branch c, x, y | x: call g() | ret | y: store [p], c | ret", None),
        (
            "p = bitcast.ptr r | i = ptr_add r, 8 | s = select c, p, i | call g() | store [s], c | ret",
            Some("live"),
        ),
        ("p = bitcast.ptr r | s = snapshot [0, 0](p) | exit s", Some("kept for an exit")),
    ] {
        let func =
            common::parse(&format!("import g()\nfunc f(r: ref, c: i32) {{\n{}\n}}", body.replace('|', "\n")));
        match (verify(&func), fault) {
            (Err(error), Some(fault)) => assert!(error.cause.contains(fault), "{error}"),
            (outcome, _) => assert_eq!((outcome, fault), (Ok(()), None), "{body}"),
        }
    }
}

#[test]
fn the_bits_of_a_reference_are_read_again_after_a_safepoint() {
    let mut b = Builder::new("f", Signature::new([Type::Ref], []));
    let callee = b.declare().import("g", Signature::default());
    let eight = b.iconst(Type::I64, 8);
    for address in [b.param(0), b.ptr_add(b.param(0), eight)] {
        let first = b.bitcast(Type::I64, address);
        b.call_with(CallFlags::NO_COLLECT, callee, &[]);
        assert_eq!(b.bitcast(Type::I64, address), first);
        b.call(callee, &[]);
        assert_ne!(b.bitcast(Type::I64, address), first);
    }
    let raw = b.bitcast(Type::Ptr, b.param(0));
    b.call(callee, &[]);
    b.store(raw, 0, eight);
    b.ret(&[]);
    assert!(b.finish().err().unwrap().cause.contains("raw pointer"));
}

#[test]
fn volatility_passes_through_phis_selects_and_long_chains() {
    let chain: String = (0..40).map(|i| format!("p{} = ptr_add p{i}, n\n", i + 1)).collect();
    let func = common::parse(&format!(
        "func f(other: ptr, n: i64) {{\nentry: jump head\nhead: p = phi entry: volatile(64), head: p40\n\
         p0 = select n, other, p\n{chain}store [p40], n\nstore [other], n\njump head\n}}"
    ));
    let mut b = Builder::default();
    b.adopt(&func);
    let func = b.finish().unwrap().func();
    let stores = func.order.iter().map(|&inst| func[inst]).filter(|node| node.op == Opcode::Store);
    assert!(stores.map(|node| node.access().has(MemFlags::VOLATILE)).eq([true, false]));
}

#[test]
fn adopting_interns_constants() {
    let mut b = Builder::default();
    b.adopt(&common::parse("func f() -> (i32, i32) {\na = const.i32 7\nret a, 7\n}"));
    let body = b.finish().unwrap();
    assert_eq!(common::listing(body.func()), "ret 7, 7");
    let seven = body.constant(Type::I32, 7);
    assert_eq!(body.func().operands(&body.func()[body.func().order[0]]), [seven; 2]);
}
