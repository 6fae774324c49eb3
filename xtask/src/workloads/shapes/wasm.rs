//! The shapes that Wasm can express. The size of each is linear in `n`.

use std::ops::Range;

use wasm_encoder::BlockType::Empty;

use super::writer::{FIRST, STATE, Writer, at};

/// One block of `n` statements: unrolled hashes and numeric kernels.
pub fn straight(w: &mut Writer, n: u32) {
    w.function_over(8, |w, locals| {
        for _ in 0..n {
            w.step(locals);
        }
    });
}

/// `n` if-else statements in a row: compiled rules, queries and decision lists.
pub fn diamonds(w: &mut Writer, n: u32) {
    w.function_over(8, |w, locals| {
        for _ in 0..n {
            let tested = w.any(locals);
            w.coin(tested).if_(Empty);
            w.step(locals);
            w.code().else_();
            w.step(locals);
            w.code().end();
        }
    });
}

/// `n` checks that share an exit, where 8 locals are live: validators and error propagation.
pub fn checks(w: &mut Writer, n: u32) {
    w.function_over(8, |w, locals| {
        w.code().block(Empty);
        for index in 0..n {
            let updated = w.step(locals);
            w.rarely(updated, index, n).br_if(0);
        }
        w.code().end();
    });
}

/// A dispatch loop with `n` handlers and 30 live locals.
pub fn interpreter(w: &mut Writer, n: u32) {
    w.function_over(30, |w, locals| {
        dispatch(w, n, locals, |w, _| {
            w.step(locals);
            w.step(locals);
        });
    });
}

/// A dispatch loop with `n` states, each of which updates a local of its own: lowered coroutines.
pub fn states(w: &mut Writer, n: u32) {
    w.function_over(n + 1, |w, locals| dispatch(w, n, locals, |w, state| w.update(state + 1, locals)));
}

/// A loop that runs each of `n` cases once, in an order that the parameter decides.
fn dispatch(w: &mut Writer, n: u32, locals: &Range<u32>, mut case: impl FnMut(&mut Writer, u32)) {
    let counter = locals.end;
    w.code().loop_(Empty);
    w.count_up(counter, i64::from(n) + 1).if_(Empty);
    for _ in 0..n {
        w.code().block(Empty);
    }
    w.code().local_get(0).i64_const(32).i64_shr_u().local_get(counter).i64_const(1_000_003).i64_mul();
    w.code().i64_add().i64_const(n.into()).i64_rem_u().i32_wrap_i64().br_table(0..n, n);
    for index in 0..n {
        w.code().end();
        case(w, index);
        w.code().br(n - index);
    }
    w.code().end().end();
}

/// `n` values live at once, each made from the one before and used in reverse: differentiation.
pub fn live(w: &mut Writer, n: u32) {
    w.initialize(1..n + 1);
    w.checksum((1..n + 1).rev());
    w.end_function(n);
}

/// `n` loops in a row, each of 1 to 4 trips: array code and query pipelines.
pub fn loops(w: &mut Writer, n: u32) {
    w.function_over(8, |w, locals| {
        let left = locals.end;
        for _ in 0..n {
            let trips = w.any(locals);
            w.code().local_get(trips).i64_const(3).i64_and().local_set(left).loop_(Empty);
            w.step(locals);
            w.code().local_get(left).i64_const(1).i64_sub().local_tee(left);
            w.code().i64_const(4).i64_lt_u().br_if(0).end();
        }
    });
}

/// `n` calls with 20 values live across them: initializers, and calls into a language's runtime.
pub fn calls(w: &mut Writer, n: u32) {
    let callees = FIRST + 1..FIRST + 17;
    w.function_over(20, |w, locals| {
        for _ in 0..n {
            let (target, callee) = (w.any(locals), w.any(&callees));
            let argument = w.other(locals, target);
            w.code().local_get(target).local_get(argument).call(callee).i64_add().local_set(target);
        }
    });
    for _ in callees {
        w.code().global_get(STATE).local_get(0).i64_xor();
        w.scramble().global_set(STATE).global_get(STATE);
        w.end_function(0);
    }
}

/// `n` tiny functions that call each other as a binary tree: accessors, thunks and bindings.
pub fn functions(w: &mut Writer, n: u32) {
    for index in 0..n {
        w.code().local_get(0).i64_const(index.into()).i64_add();
        w.scramble();
        for child in [2 * index + 1, 2 * index + 2].into_iter().filter(|&child| child < n) {
            w.code().call(FIRST + child);
        }
        w.end_function(0);
    }
}

/// Conditionals, loops and blocks in turn, nested `n` deep: generated parsers and decision trees.
/// Most calls reach the innermost.
pub fn nesting(w: &mut Writer, n: u32) {
    w.function_over(8, |w, locals| {
        for depth in 0..n {
            let updated = w.step(locals);
            match depth % 3 {
                0 => drop(w.rarely(updated, depth, n).i32_eqz().if_(Empty)),
                1 => drop(w.code().loop_(Empty)),
                _ => {
                    w.code().block(Empty);
                    w.rarely(updated, depth, n).br_if(0);
                }
            }
        }
        for depth in (0..n).rev() {
            let updated = w.step(locals);
            if depth % 3 == 1 {
                w.rarely(updated, depth, n).br_if(0);
            }
            w.code().end();
        }
    });
}

/// `n` locals, each assigned under its own condition and all used at the end: option parsers and
/// record decoders.
pub fn conditions(w: &mut Writer, n: u32) {
    for local in 1..n + 1 {
        w.code().local_get(0);
        w.scramble().local_set(0);
        w.coin(0).if_(Empty).local_get(0);
        w.scramble().local_set(local).end();
    }
    w.checksum(1..n + 1);
    w.end_function(n);
}

/// One block of `n` loads and `n` stores through three pointers that may overlap: copies of records,
/// and serializers.
pub fn memory(w: &mut Writer, n: u32) {
    let (values, pointers) = (1..9, 9..12);
    w.function_over(11, |w, _| {
        for pointer in pointers.clone() {
            w.code().local_get(pointer).i64_const(0x3ff8).i64_and().local_set(pointer);
        }
        for _ in 0..n {
            let (value, from, to) = (w.any(&values), w.any(&pointers), w.any(&pointers));
            let [read, written] = [(); 2].map(|()| at(8 * w.rng.u64(..4096)));
            w.code().local_get(to).i32_wrap_i64().local_get(value);
            w.code().local_get(from).i32_wrap_i64().i64_load(read).i64_add();
            w.code().i64_const(7).i64_rotl().local_tee(value).i64_store(written);
        }
    });
}
