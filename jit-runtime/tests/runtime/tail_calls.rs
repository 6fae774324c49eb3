//! What the file tests cannot show of tail calls: their stack, their pinned registers, and their refusals.

use crate::*;
use registers::{R14, RBX};

#[test]
fn a_hundred_million_run_in_constant_stack() {
    let source = "
        func even(n: i64) -> i32 {
            branch n, more, done
        more:
            less = sub n, 1
            callee = func_addr odd
            tail_call_indirect callee(0, 0, 0, 0, 0, 0, 0, 0, 0, less) as (i8, i8, i8, i8, i8, i8, i8, i8, i8, i64) -> i32
        done:
            ret 1
        }
        func odd(_: i8, _: i8, _: i8, _: i8, _: i8, _: i8, _: i8, _: i8, _: i8, n: i64) -> i32 {
            branch n, more, done
        more:
            less = sub n, 1
            tail_call even(less)
        done:
            ret 0
        }";
    let even = compile_text(&jit(), source).unwrap().find("even").unwrap();
    assert_eq!(on_stack(128 << 10, || call(&even, &[100_000_001]).unwrap()), [0]);
}

/// An engine whose convention 2 is `convention`.
fn jit_with(convention: Convention) -> Jit {
    let mut options = options();
    options.target.add_convention(convention).unwrap();
    Jit::with_options(options).unwrap()
}

const REPINNING: &str = "
    func outer(context: i64) -> (i64, i64) conv 2 {
        theirs = call middle(context)
        ret theirs, context
    }
    func middle(context: i64) -> i64 conv 2 {
        other = add context, 10
        tail_call inner(other)
    }
    func inner(context: i64) -> i64 conv 2 {
        ret context
    }";

#[test]
fn a_caller_gets_its_pinned_registers_back_in_a_convention_that_repins() {
    // The second still lists the register as preserved.
    for pinned in
        [Convention::fast().with_pinned(&[R14]), Convention { pinned: vec![R14], ..Convention::fast() }]
    {
        let module = compile_text(&jit_with(Convention { repins: true, ..pinned }), REPINNING).unwrap();
        assert_eq!(call(&module.find("outer").unwrap(), &[1]).unwrap(), [11, 1]);
    }
}

#[test]
fn what_cannot_be_a_tail_call_is_refused() {
    let in_preserved = Convention { params: [vec![RBX], vec![]], ..Convention::fast() };
    let wider = "func g(_: i64, _: i64, _: i64, _: i64, _: i64, _: i64, _: i64) conv c { ret }\nfunc f() conv c {\ntail_call g(1, 2, 3, 4, 5, 6, 7)\n}";
    for (convention, source, cause) in [
        (Convention::fast().with_pinned(&[R14]), REPINNING, "unless the convention repins"),
        (in_preserved, REPINNING, "cannot change a preserved register"),
        (Convention::fast(), wider, "must fit its stack arguments in ours"),
        (
            Convention::fast(),
            "func g() conv c { ret }\nfunc f() {\ntail_call g()\n}",
            "results and convention",
        ),
    ] {
        let error = compile_text(&jit_with(convention), source).map(drop).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
