//! What the builder makes of guards, tags, barriers, counts and vectors.

mod common;

use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_ir_ssa::{Builder, verify};

const SMALL: IntTag = IntTag { ty: I64, shift: 1, tag: Tag::low(1, 1) };
const HIGH: IntTag = IntTag { ty: I32, shift: 32, tag: Tag::low(32, 2) };
const QUIET: IntTag = IntTag { ty: I32, shift: 0, tag: Tag::high(16, 0xfff9) };
const PLAIN: FloatTag = FloatTag { offset: 0, limit: 0xfff9 << 48 };
const SHIFTED: FloatTag = FloatTag { offset: 7 << 48, limit: 0xfff9 << 48 };

fn listing(params: &[Type], build: impl FnOnce(&mut Builder, [Value; 3])) -> String {
    let mut b = Builder::new("f", Signature::new(params.iter().copied(), []));
    let params = [0, 1, 2].map(|index| b.param(index));
    build(&mut b, params);
    b.ret(&[]);
    match b.finish() {
        Ok(body) => verify(body.func()).map(|()| common::listing(body.func())).unwrap(),
        Err(error) => error.cause,
    }
}

#[test]
fn guards_fold_and_keep_their_ids() {
    let text = listing(&[I32, Ref], |b, [x, object, _]| {
        let (state, one, zero) = (b.snapshot(Resume::default(), &[x]), b.iconst(I32, 1), b.iconst(I32, 0));
        let ids = [
            b.guard(one, state, Reason(1)),
            b.guard_is(x, zero, state, Reason(2)),
            b.checked_add(one, one, state, Reason(3)).1,
            b.guard_not_zero(x, state, Reason(4)),
            b.guard_not_negative(x, state, Reason(5)),
            b.guard_type(object, 8, one, state, Reason(6)),
            b.checked_mul(x, x, state, Reason(7)).1,
            b.guard(zero, state, Reason(8)),
            b.patch_point(state, Reason(9)),
        ];
        assert!(ids.into_iter().eq((0..9).map(ExitId)));
    });
    let exits: Vec<_> = text.split(" | ").filter(|line| line.contains("reason")).collect();
    assert_eq!(
        exits.join(" | "),
        "guard_zero v0, v2, reason 2, id 1 | guard v0, v2, reason 4, id 3 | guard v5, v2, reason 5 | \
         guard v7, v2, reason 6 | guard_zero v9, v2, reason 7 | guard 0, v2, reason 8 | patch_point v2, reason 9"
    );
}

/// The value of `value`, which is computed from a parameter that is `bits`.
fn evaluate(func: &Function, value: Value, bits: u64) -> u64 {
    let node = &func[value];
    let operand =
        |i: usize| node.inline_operands().get(i).map_or(0, |&operand| evaluate(func, operand, bits));
    match node.op {
        Opcode::Param => bits & node.ty.mask(),
        _ => node
            .as_const()
            .unwrap_or_else(|| eval(node, func.ty(node.args[0]), [0, 1, 2].map(operand)).unwrap()[0]),
    }
}

#[test]
fn tags_fold_only_where_that_is_exact() {
    let words = [0, 1, 5, 1 << 31, 1 << 62, 1 << 63, 0x7ff8 << 48, 0xfff8 << 48, 0xfff9 << 48, !0, !0 >> 1];
    let all_ints = [SMALL, HIGH, QUIET];
    for source in 0..5 {
        let ty = all_ints.get(source).map_or(F64, |ints| ints.ty);
        let floats = [PLAIN, SHIFTED][source % 2];
        let mut b = Builder::new("f", Signature::new([ty], []));
        let boxed = match all_ints.get(source) {
            Some(&ints) => b.box_int(ints, b.param(0)),
            None => b.box_float(floats, b.param(0)),
        };
        let tests = all_ints.map(|ints| (b.has_tag(ints, boxed), b.unbox_int(ints, boxed)));
        let float_tests =
            [PLAIN, SHIFTED].map(|floats| (b.is_float(floats, boxed), b.unbox_float(floats, boxed)));
        for bits in words {
            let word =
                all_ints.get(source).map_or(floats.boxed(f64::from_bits(bits)), |i| i.boxed(bits as i64));
            let value = |value| evaluate(b.func(), value, bits);
            for (ints, (test, unboxed)) in all_ints.into_iter().zip(tests) {
                assert_eq!(
                    (value(test) != 0, ints.ty.signed(value(unboxed))),
                    (ints.tag.matches(word), ints.unboxed(word))
                );
            }
            for (floats, (test, unboxed)) in [PLAIN, SHIFTED].into_iter().zip(float_tests) {
                assert_eq!(
                    (value(test) != 0).then(|| value(unboxed)),
                    floats.unboxed(word).map(f64::to_bits)
                );
            }
        }
    }
}

#[test]
fn tags_fold_against_each_other() {
    listing(&[I32, F64, Ref], |b, [int, float, word]| {
        let (no, yes, five) = (b.iconst(I32, 0), b.iconst(I32, 1), b.iconst(I64, 5));
        let (quiet, real) = (b.box_int(QUIET, int), b.box_float(PLAIN, float));
        assert_eq!(
            [b.unbox_int(QUIET, quiet), b.has_tag(QUIET, quiet), b.is_float(PLAIN, quiet)],
            [int, yes, no]
        );
        assert_eq!([b.has_tag(QUIET, real), b.is_float(PLAIN, real)], [no, yes]);
        assert_eq!(b.box_int(SMALL, five), b.constant(Ref, 11));

        let (again, sum) = (b.unbox_float(PLAIN, real), b.fadd(float, float));
        assert_ne!(again, float, "boxing changes some NaNs");
        assert_eq!([b.fadd(again, again), b.box_float(PLAIN, again)], [sum, real]);
        let boxed = b.box_float(PLAIN, sum);
        assert_eq!(b.unbox_float(PLAIN, boxed), sum);

        let small = b.unbox_int(SMALL, word);
        let boxed = b.box_int(SMALL, small);
        assert_ne!(boxed, word, "the word may have had another tag");
        assert_eq!(b.unbox_int(SMALL, boxed), small);
    });
}

#[test]
fn barriers_surround_their_store() {
    let store = |params: &[Type], change: fn(WriteBarrier) -> WriteBarrier| {
        listing(&[Ptr, Ref, Ref], |b, [_, object, value]| {
            let slow = b.declare().import("slow", Signature::new(params.iter().copied(), []));
            let test = BarrierTest::Flag { base: Base::Object, offset: 1, mask: 4, when_set: true };
            let barrier = change(WriteBarrier::new(test, Some(slow)));
            b.store_ref(&barrier, object, 16, value);
            if barrier.only.is_some() {
                let small = b.constant(Ref, 1);
                b.store_ref(&barrier, object, 24, small);
            }
        })
    };
    assert_eq!(
        store(&[Ref], |barrier| barrier),
        "store [v1 + 16], v2 | v3 = load.i8 [v1 + 1] | v4 = and v3, 4 | v5 = icmp ne v4, 0 | \
         call_if v5, slow(v1) no_collect writes_class | ret"
    );
    assert_eq!(
        store(&[Ptr, Ref, Ref, Ptr], |barrier| {
            WriteBarrier {
                test: BarrierTest::Always,
                context: 1,
                before: true,
                only: Some(Tag::low(1, 0)),
                ..barrier
            }
        }),
        "v3 = has_tag v2, 1, 0 | v4 = ptr_add v1, 16 | call_if v3, slow(v0, v1, v2, v4) no_collect writes_class | \
         store [v1 + 16], v2 | store [v1 + 24], 0x1:ref | ret"
    );
    assert_eq!(
        store(&[], |_| WriteBarrier::new(
            BarrierTest::Card { table: Base::Param(0), offset: 8, shift: 9, dirty: 1 },
            None
        )),
        "store [v1 + 16], v2 | v3 = ptr_add v1, 16 | v4 = bitcast.i64 v3 | v5 = ushr v4, 9:i8 | v6 = ptr_add v0, v5 | \
         store [v6 + 8], 1:i8 | ret"
    );
    assert!(
        store(&[], |barrier| WriteBarrier { call: None, ..barrier }).contains("needs a function to call")
    );
}

#[test]
fn vectors_share_a_traced_slot_and_leave_it_clear() {
    let text = listing(&[Ref, Ref], |b, [x, y, _]| {
        let callee = b.declare().import("g", Signature::new([Ptr, I64], []));
        b.call_vector(callee, &[], &[x]);
        let state = b.snapshot(Resume::default(), &[]);
        b.during_call(state);
        b.call_vector(callee, &[], &[y, x]);
    });
    assert_eq!(
        text,
        "slot0 = slot_addr 16, align 8, traced | store [slot0], v0 | call g(slot0, 1) | store [slot0], null:ref | \
         v2 = snapshot [0, 0]() | store [slot0], v1 | store [slot0 + 8], v0 | during_call v2 | call g(slot0, 2) | \
         store [slot0], null:ref | store [slot0 + 8], null:ref | ret"
    );
}

#[test]
fn counts_and_polls() {
    let text = listing(&[Ref, Ptr], |b, [object, flag, _]| {
        let destructor = b.declare().import("free", Signature::new([Ref], []));
        let count = RefCount { offset: -4, ty: I32, destructor, effects: CallEffects::default() };
        b.retain(&count, object);
        b.poll(flag, 3, destructor, &[object]);
        let (state, never) = (b.snapshot(Resume::default(), &[]), b.iconst(I32, 0));
        b.during_call(state);
        b.call_if(never, destructor, &[object]);
        b.release(&count, object);
    });
    assert_eq!(
        text,
        "v2 = load.i32 [v0 - 4] | v3 = add v2, 1 | store [v0 - 4], v3 | v4 = load.i8 [v1 + 3], volatile | \
         call_if v4, free(v0) | v5 = snapshot [0, 0]() | release [v0 - 4], bytes 4, free | ret"
    );
}

#[test]
fn mistakes_are_named() {
    type Mistake = fn(&mut Builder, Value, Value);
    let mistakes: [(Mistake, &str); 8] = [
        (|b, _, state| b.during_call(state), "not followed by a call"),
        (|b, x, _| _ = b.guard(x, x, Reason(0)), "needs a snapshot"),
        (|b, _, state| _ = b.snapshot(Resume::default(), &[state]), "needs values or objects"),
        (|b, x, state| _ = b.select(x, state, state), "two values of one type"),
        (|b, x, _| _ = b.box_int(SMALL, x), "the tag is for i64"),
        (|b, x, state| b.with_vector(&[x, state], |_, _, _| ()), "must have one type"),
        (|b, x, state| _ = b.yield_value(x, state), "a function with one result"),
        (
            |b, _, state| {
                let variable = b.variable(Ref);
                b.set(variable, state)
            },
            "is given void",
        ),
    ];
    for (mistake, cause) in mistakes {
        let text = listing(&[I32], |b, [x, ..]| {
            let state = b.snapshot(Resume::default(), &[x]);
            mistake(b, x, state);
        });
        assert!(text.contains(cause), "{text}");
    }
    for (body, cause) in [
        ("s = snapshot [0, 0]()\nduring_call s\nstore [p], p\ncall f(p)", "not followed by a call"),
        ("t = slot_addr 12, align 8, traced", "not made of aligned 8-byte words"),
        ("e: s = snapshot [0, 0]()\njump n\nn: m = phi.ref e: s", "operands of its own type"),
    ] {
        let error = verify(&common::parse(&format!("func f(p: ptr) {{\n{body}\nret\n}}"))).unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}
