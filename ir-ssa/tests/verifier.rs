//! Each rule of the verifier gives an error with the function, the place and the cause.

use davit_ir_core::*;
use davit_ir_ssa::{Builder, verify};

const PRELUDE: &str = "import g(i32) -> i32\nfunc f(b: i8, i: i32, x: f64, p: ptr) {\n";

/// Checks that the line of `insts` that starts with `!` is refused for `cause`. `|` separates lines.
fn refused(insts: &str, cause: &str) {
    let line = PRELUDE.lines().count() + insts.split('|').position(|line| line.contains('!')).unwrap() + 1;
    let source = format!("{PRELUDE}{}\n}}", insts.replace('|', "\n").replace('!', ""));
    let error = text::parse_checked(&source, verify).unwrap_err();
    assert_eq!((error.function.as_deref(), error.line), (Some("f"), line), "{error}");
    assert!(error.cause.contains(cause), "{error}");
    let error = verify(&text::parse(&source).unwrap().functions[0]).unwrap_err();
    assert!(error.place.ends_with(&format!("source position {line}")), "{error}");
}

#[test]
fn types() {
    for (inst, cause) in [
        ("r = neg x", "`neg` needs an integer, but has (f64)"),
        ("r = fneg i", "needs a float"),
        ("r = add i, b", "needs two integers of one type, but has (i32, i8)"),
        ("r, c = uadd_over p, p", "needs two integers of one type"),
        ("r = fadd x, 1:f32", "needs two floats of one type"),
        ("r = shl i, x", "an integer count"),
        ("r = zext.i64 x", "does not convert between such types"),
        ("r = sext.i32 i", "wider than its operand, but has (i32) and gives i32"),
        ("r = trunc.i64 i", "narrower than its operand"),
        ("r = bitcast.f64 i", "another type of the same size"),
        ("r = icmp eq x, x", "two integers, pointers or references"),
        ("r = fcmp eq i, i", "two floats of one type"),
        ("r = select x, i, i", "an integer and two values of one type"),
        ("r = select_guard i, x, x", "does not take floats"),
        ("r = ptr_add p, b", "an i64 or i32"),
        ("r = func_addr.i64 g", "gives a ptr"),
        ("r = load.i32 [i]", "a ptr or ref as its address"),
        ("r = load.f64 [p], bytes 4", "the access's size"),
        ("store [p], b, bytes 2", "the access's size"),
        ("r = store.i32 [p], i", "has no result"),
        ("r = nop.i32", "has no result"),
        ("mem_copy p, p, i", "two ptrs and an i64"),
        ("mem_fill p, x, 1", "a ptr, an integer and an i64"),
        ("r = call g(b)", "match the callee's signature, but has (i8) for (i32)"),
        ("r = call.i8 g(i)", "the wrong result type"),
        ("call_indirect i() as ()", "needs a ptr to call"),
        ("call_method [0, 0](i) as (i32)", "its first argument"),
        ("trap_if p, unreachable", "an integer condition"),
        ("branch x, next, next | next:", "an integer condition"),
        ("branch i, next, next | next:", "two different blocks"),
        ("switch p, default: next | next:", "needs an integer"),
        ("switch b, default: next, -1: next, 255: next | next:", "two cases for one value"),
        ("switch b, default: next, _: next | next:", "each block once"),
        ("ret i | next:", "values that match the signature, but has (i32) for ()"),
    ] {
        refused(&format!("!{inst} | ret"), cause);
    }
}

#[test]
fn blocks_phis_and_dominance() {
    for (insts, cause) in [
        ("!nop", "does not end in a jump"),
        ("!ret | nop", "instructions follow the end"),
        ("top: !jump top", "`top` is the entry block"),
        ("!r = phi.i32 | ret", "a phi must be at the start"),
        ("a: jump z | z: nop | !r = phi a: i | ret", "a phi must be at the start"),
        ("a: jump z | z: !r = phi.i8 a: i | ret", "operands of its own type"),
        ("a: jump z | z: !r = phi a: i, a: i | ret", "names `a` twice"),
        ("a: jump z | z: !r = phi a: i, z: i | ret", "`z` is not a predecessor"),
        ("a: jump z | z: !r = phi a: i | jump z", "no operand for the predecessor `z`"),
        ("!r = neg s | s = neg i | ret", "it uses `s` (`neg`), which is not defined on every path"),
        ("!r = neg.i8 r | ret", "it uses `r`"),
        ("!r = neg missing:i8 | ret", "not defined on every path"),
        ("branch i, y, z | y: _, c = uadd_over i, i | jump z | z: !r = neg c | ret", "it uses `c`"),
        ("a: branch i, y, z | y: s = neg i | jump z | z: !r = phi a: s, y: s | ret", "it uses `s`"),
        ("jump z | y: s = neg i | jump z | z: !r = neg s | ret", "it uses `s`"),
    ] {
        refused(insts, cause);
    }
}

const VALID: &str = "data d = \"four\"
    func f(i: i32, p: ptr) -> i32 {
        s = slot_addr 8, align 8
    a:  n, c = sadd_over i, 1
        l = load.i32 [&d]
        k = call_method [0, 8](p, l) as (ptr, i32) -> i32
        e = icmp slt k, n
        trap_if e, user1
        branch c, y, z
    y:  store [s], n
        m = call f(n, p)
        switch m, default: z, 1: y
    z:  r = phi a: n, y: 0
        ret r
    u:  w = neg.i32 w
        jump u
    }";

fn valid() -> Function {
    text::parse_checked(VALID, verify).unwrap().functions.remove(0)
}

fn first(func: &mut Function, op: Opcode) -> &mut Node {
    func.nodes.values_mut().find(|node| node.op == op).unwrap()
}

#[test]
fn what_no_text_can_say() {
    use Opcode::*;
    type Damage = fn(&mut Function);
    const FAR: Value = Value::MISSING;
    let cases: [(Damage, &str); 22] = [
        (|f| f.slots[Slot::new(0)].align = 3, "the alignment of slot0"),
        (|f| f.slots[Slot::new(0)].size = u32::MAX, "its stack slots take more than"),
        (|f| f.positions.clear(), "positions or parameters are missing"),
        (|f| f.pool.clear(), "not where they belong"),
        (|f| *first(f, Param) = Node::constant(Type::I32, 0), "not where they belong"),
        (|f| first(f, Param).ty = Type::I8, "is not in the signature"),
        (|f| first(f, Const).args[1] = FAR, "must fit its type"),
        (|f| first(f, Proj).ty = Type::I8, "has the wrong type"),
        (|f| *first(f, Proj) = Node::constant(Type::I32, 0), "its later results are missing"),
        (|f| first(f, SAddOver).op = Add, "a result that does not exist"),
        (|f| first(f, DataAddr).args[2] = FAR, "data that is not declared"),
        (|f| first(f, SlotAddr).args[2] = FAR, "a slot that does not exist"),
        (|f| first(f, Call).args[2] = FAR, "is not declared"),
        (|f| first(f, TrapIf).aux = 99, "a known trap code"),
        (|f| first(f, Jump).args[1] = FAR, "a block that does not exist"),
        (|f| first(f, Switch).args[2] = FAR, "has no cases"),
        (|f| f.switches[SwitchId::new(0)].cases[0].0 = 1 << 32, "a case that does not fit"),
        (|f| f.layout.clear(), "it has no blocks"),
        (|f| f.layout.push(Block::new(1)), "laid out twice"),
        (|f| _ = f.layout.remove(2), "no edge may lead to it"),
        (|f| f.order[0] = FAR, "there is no such node"),
        (|f| f.order[1] = f.order[0], "is in two places"),
    ];
    for (damage, cause) in cases {
        let mut func = valid();
        damage(&mut func);
        let error = verify(&func).unwrap_err();
        assert!(error.function == "f" && !error.place.is_empty() && error.cause.contains(cause), "{error}");
    }
}

/// Whatever damage the verifier lets through must be harmless to the builder and the text form.
#[test]
fn random_damage_never_panics() {
    let (original, mut builder, mut accepted) = (valid(), Builder::default(), 0);
    for seed in 0..60_000 {
        let (mut func, mut random) = (original.clone(), fastrand::Rng::with_seed(seed));
        for _ in 0..random.usize(1..4) {
            let number = if random.u8(..10) == 0 { u32::MAX - 1 } else { random.u32(..24) };
            let (value, block) = (Value::from_u32(number), Block::new(random.usize(..4)));
            let node = &mut func.nodes[Value::new(random.usize(..original.nodes.len()))];
            match random.u8(..9) {
                0 => node.op = *random.choice(Opcode::ALL).unwrap(),
                1 => node.ty = *Type::ALL.get(random.usize(..9)).unwrap_or(&Type::Void),
                2 => node.aux = random.u16(..) >> random.u32(..16),
                3 | 4 => node.args[random.usize(..3)] = value,
                5 => func.pool[random.usize(..original.pool.len())] = value,
                6 => func.order[random.usize(..original.order.len())] = value,
                7 => func.blocks[block].end = number,
                _ => func.layout[block.index()] = Block::from_u32(number),
            }
        }
        builder.adopt(&func);
        if let Ok(body) = builder.finish() {
            accepted += 1;
            assert_eq!(verify(body.func()), Ok(()), "seed {seed}");
            let text = text::Module { decls: func.decls.clone(), functions: vec![func] }.to_string();
            let reread =
                text::parse_checked(&text, verify).unwrap_or_else(|e| panic!("seed {seed}: {e}\n{text}"));
            assert_eq!(reread.to_string(), text, "seed {seed}");
        }
    }
    assert!(accepted > 1000);
}
