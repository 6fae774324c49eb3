//! The text form: what it accepts, that it round-trips, and how it refuses.

use davit_ir_core::text::{Constant, Module, parse};
use davit_ir_core::*;
use std::sync::Arc;

/// Every form, as the printer writes it.
const CANONICAL: &str = r#"data table = "a\x00\"\\\xff"
data "" = ""
import "two words"(ptr, f32) -> (i32, f64) conv c
import twin()
declare twin() conv 7

func forms(v0: i32, v1: ptr, v2: f64) -> (i32, ref) {
    slot0 = slot_addr 24, align 8
b0:
    v3 = add v0, -1
    v4 = sub.i64 0x100000000, 2
    v5 = shl v4, 3:i8
    v6, v7 = sadd_over v3, 1
    v8 = icmp ult 1:i16, 2
    v9 = fcmp not_lt -0.0, v2
    v10 = select v8, nan(0x1), v2
    v11 = stof.f32 7:i8
    v12 = fpromote v11
    v13 = ptr_add &table, 4:i32
    v14 = load.i32 [slot0 - 8], bytes 1, signed, traps, class 3
    store [volatile(0x1000) + 4], -inf:f32, volatile
    mem_fill v1, 0, 16
    mem_copy v1, &"", 0
    v15, v16 = call "two words"(null, 1e-7)
    call twin#1()
    v17 = func_addr twin#0
    v18 = call_indirect v17(1) as (i8) -> i16
    call_method [0, -16](v1) as (ptr) conv c
    trap_if v7, user9
    nop
    breakpoint
    branch v9, b1 unlikely, b2
b1:
    switch v0, default: b2 likely, 1: b3, -1: b2 likely, _: b4
b2:
    v19 = phi.i32 b0: v0, b1: 5, b2: v19
    jump b2
b3:
    trap unreachable
b4:
    ret missing, null
}
"#;

fn reprint(source: &str) -> String {
    parse(source).unwrap_or_else(|error| panic!("{error}")).to_string()
}

#[test]
fn canonical_text_prints_as_it_is() {
    assert_eq!(reprint(CANONICAL), CANONICAL);
}

#[test]
fn encodings_of_one_text_agree() {
    let clean = "; größe ✓\nfunc größe(α: i32) -> i32 {\n    β = add α, 1 ; 一\n    ret β\n}\n";
    let variants = |text: &str| {
        let unterminated = text.trim_end().to_owned();
        [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace(' ', "\t"), unterminated]
    };
    for variant in variants(clean) {
        assert_eq!(reprint(&variant), reprint(clean));
    }
    for broken in ["func f() {\n    jump\n}\n", "func f( {\n", "func f() {\n    nop\n"] {
        for variant in variants(broken) {
            assert_eq!(parse(&variant).unwrap_err().to_string(), parse(broken).unwrap_err().to_string());
        }
    }
}

#[test]
fn names_may_be_used_before_their_definition() {
    let source = "func f(n: i16) {
        start: jump head
        tail:  twice = add next, next
               next = add i, 1
               jump head
        head:  i = phi tail: twice, start: n
               jump tail }";
    let func = &parse(source).unwrap().functions[0];
    let results = func.order.iter().filter(|&&inst| !func[inst].op.has(Effects::ENDS));
    assert_eq!(results.map(|&inst| func.ty(inst)).collect::<Vec<_>>(), [Type::I16; 3]);
}

#[test]
fn a_long_chain_of_forward_references_needs_no_stack() {
    let chain: String = (0..100_000).map(|i| format!("x{i} = neg x{}\n", i + 1)).collect();
    let module = parse(&format!("func f(x100000: i8) {{\n{chain}ret\n}}")).unwrap();
    assert_eq!(module.functions[0].ty(Value::from_u32(1)), Type::I8);
}

#[test]
fn named_constants_and_typed_data_print_inline() {
    let source = "data d = 1, 2:i16, 1.0:f32, \"\\n\"
        func f() -> (i8, ptr) { c = const 255:i8 @0
        p = data_addr d
        ret c, p }";
    let expected =
        "data d = \"\\x01\\x02\\x00\\x00\\x00\\x80?\\x0a\"\n\nfunc f() -> (i8, ptr) {\n    ret -1, &d\n}\n";
    assert_eq!(reprint(source), expected);
}

#[test]
fn positions_are_lines_unless_some_are_given() {
    let positions = |source: &str| {
        let once = reprint(source);
        assert_eq!(reprint(&once), once);
        let func = &parse(source).unwrap().functions[0];
        func.order.iter().map(|inst| func.positions[inst.index()].0).collect::<Vec<_>>()
    };
    assert_eq!(positions("\nfunc f() {\n nop\n\n ret\n}"), [3, 5]);
    assert_eq!(positions("\nfunc f() {\n nop\n\n ret @70\n}"), [0, 70]);
}

#[test]
fn constants_are_exact() {
    let mut random = fastrand::Rng::with_seed(1);
    for ty in Type::ALL {
        let edges = [0, 1, ty.sign_bit(), ty.mask(), ty.mask() >> 1, 0x7ff0 << 48, 0x7f80_0001];
        for bits in edges.into_iter().chain((0..5000).map(|_| random.u64(..) >> random.u32(..3))) {
            let constant = Constant { ty, bits: bits & ty.mask() };
            assert_eq!(Constant::parse(ty, &constant.to_string()), Ok(constant));
        }
    }
    for (ty, text) in [(Type::I8, "256"), (Type::I8, "-129"), (Type::F32, "1e39"), (Type::F32, "nan(0)")] {
        assert!(Constant::parse(ty, text).is_err(), "{text}");
    }
}

#[test]
fn any_text_is_a_name() {
    let names = ["", "", "f", "f", "null", "func", "1", "a\nb\r\"\\;", "\u{feff}", "é ü", "x#1"];
    let mut decls = Declarations::default();
    let ids = names.map(|name| decls.import(name, Signature::default()));
    let id = decls.function("", Signature::default());
    let mut func = Function::new(Arc::new(decls), id);
    for callee in ids {
        let call = func.call_node(callee, &[]);
        let call = func.push(call, SourcePos::NONE);
        func.order.push(call);
    }
    func.layout.push(func.blocks.push(BlockData { start: 0, end: names.len() as u32 }));
    let module = parse(&Module { decls: func.decls.clone(), functions: vec![func] }.to_string()).unwrap();
    let func = &module.functions[0];
    assert_eq!(func.order.iter().map(|&call| func[call].func()).collect::<Vec<_>>(), ids);
    assert_eq!(ids.map(|id| &*module.decls.functions[id].name), names);
}

#[test]
fn aliases_print_as_what_they_stand_for() {
    let source = "func f(x: i32) -> (i32, i32) {\na = neg x\nb = not a\nc = clz b\nd = ctz c\nret b, d @0\n}";
    let mut func = parse(source).unwrap().functions.remove(0);
    for (alias, original) in [(1, 0), (2, 1), (3, 4), (4, 3)] {
        func.nodes[Value::from_u32(alias)] = Node::unary(Opcode::Alias, Type::I32, Value::from_u32(original));
    }
    assert_eq!(func.to_string(), "func f(v0: i32) -> (i32, i32) {\n    ret v0, missing\n}\n");
}

#[test]
fn errors_name_the_function_the_place_and_the_cause() {
    for (line, column, cause) in [
        ("y = frob x", 5, "expected an opcode, but found `frob`"),
        ("y = add x", 10, "expected `,`, but found the end of the line"),
        ("y = add x, z", 12, "the value `z` is not defined"),
        ("x = add x, 1", 1, "the value `x` is defined twice"),
        ("y = add x, 256", 12, "`256` is not a constant of type i8"),
        ("y = add 1, 2", 5, "as in `add.i32`"),
        ("y = neg y", 5, "as in `neg.i32`"),
        ("y = zext x", 5, "as in `zext.i32`"),
        ("y = zext.i32 1", 14, "as in `0:i32`"),
        ("y = sadd_over x, x", 5, "has 2 results, but names 1"),
        ("y = icmp lt x, x", 10, "expected a condition (eq, ne, slt"),
        ("y = load.i8 [null], quick", 21, "a memory flag"),
        ("y = load.i8 [null + 2147483648]", 21, "32-bit offset"),
        ("null = neg x", 1, "needs quotes"),
        ("y = proj x", 5, "never written"),
        ("jump away", 6, "the block `away` is not defined"),
        ("branch x, a likely, b likely", 21, "the same hint"),
        ("a: b:", 1, "the block `a` has no instructions"),
        ("call g()", 6, "no function is called `g`"),
        ("call f#1(x)", 6, "from `#0` to `#0`"),
        ("call \"\\q\"()", 7, "the escapes are"),
        ("call \"\\xff\"()", 6, "UTF-8"),
        ("call \"f()", 6, "not closed"),
        ("trap user256", 6, "a trap code"),
        ("é = neg ?", 9, "the character `?`"),
    ] {
        let error = parse(&format!("func f(x: i8) {{\n{line}\nret\n}}")).unwrap_err();
        assert_eq!((error.function.as_deref(), error.line, error.column), (Some("f"), 2, column), "{error}");
        assert!(error.cause.contains(cause), "{error}");
    }
    let error = parse("func f() {\n\tret y\n}").unwrap_err().to_string();
    assert_eq!(
        error,
        "in function `f`, line 2, column 6: the value `y` is not defined\n2 |  ret y\n  |      ^"
    );
}

#[test]
fn mangled_text_is_refused_or_round_trips() {
    let mut random = fastrand::Rng::with_seed(2);
    let pieces: Vec<_> = CANONICAL.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let mut accepted = 0;
    for _ in 0..10_000 {
        let mut mangled = pieces.clone();
        for _ in 0..random.usize(1..3) {
            let other = pieces[random.usize(..pieces.len())];
            mangled[random.usize(..pieces.len())] = ["", "é", other, other][random.usize(..4)];
        }
        match parse(&mangled.concat()) {
            Ok(module) => {
                let text = module.to_string();
                assert_eq!(reprint(&text), text);
                accepted += 1;
            }
            Err(error) => assert!(error.to_string().ends_with('^')),
        }
    }
    assert!(accepted > 100);
}
