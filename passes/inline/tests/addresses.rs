//! An address that passes through a call is a plain one, so inlining must not show that it was raw.

use davit_ir_core::{Opcode, text};
use davit_ir_ssa::{Builder, Pass, verify};
use davit_pass_inline::Inline;

const CALLEES: &str = "
    import collect()
    func address_of(r: ref) -> ptr {
        p = bitcast.ptr r
        ret p
    }
    func bits_of(r: ref) -> i64 {
        bits = bitcast.i64 r
        ret bits
    }
    func keep(bits: i64) -> ptr {
        p = bitcast.ptr bits
        call collect()
        ret p
    }";

/// The callees that are left in a function with this `body`, which must still be valid after inlining.
fn calls_left(body: &str) -> Vec<String> {
    let source = format!("{CALLEES}\nfunc caller(r: ref, n: i64) -> ptr {{\n{body}\nret p\n}}");
    let (module, mut builder) = (text::parse_checked(&source, verify).unwrap(), Builder::default());
    builder.adopt(module.functions.last().unwrap());
    let body = builder.finish().unwrap();
    Inline::default().run(body, &module);
    let func = body.func();
    verify(func).unwrap();
    let calls = func.order.iter().map(|&inst| &func[inst]).filter(|node| node.op == Opcode::Call);
    calls.map(|call| func.decls.functions[call.func()].name.clone()).collect()
}

#[test]
fn a_call_that_returns_an_address_stays() {
    assert_eq!(calls_left("p = call address_of(r)\ncall collect()"), ["address_of", "collect"]);
}

#[test]
fn a_call_that_is_given_an_address_stays() {
    assert_eq!(calls_left("bits = bitcast.i64 r\np = call keep(bits)"), ["keep"]);
}

#[test]
fn one_call_is_enough_to_hide_an_address() {
    assert_eq!(calls_left("bits = call bits_of(r)\np = call keep(bits)"), ["bits_of", "collect"]);
}

#[test]
fn other_calls_are_inlined() {
    assert_eq!(calls_left("p = call keep(n)"), ["collect"]);
    assert!(calls_left("bits = call bits_of(r)\np = ptr_add null, bits").is_empty());
}
