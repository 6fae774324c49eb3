//! Each text is parsed, verified, printed, compiled and dropped on a small stack. `main(1)` must give its result.

use crate::{SIZE as N, each, inputs, on_small_stack, settings};
use davit_ir_core::text;
use davit_jit_runtime::{ExitHandler, FunctionList, Jit, Options, ssa::verify};

fn check(source: &str, expected: usize) {
    let compile = |module: &text::Module, options| {
        // SAFETY: `main` has one integer result.
        let on_exit =
            Some(unsafe { ExitHandler::new(|exit| Ok(vec![exit.to_deopt().values().count() as u64])) });
        let source = FunctionList::new(module.decls.clone(), module.functions.clone());
        Jit::with_options(Options { on_exit, ..options }).unwrap().compile_module(&source).unwrap()
    };
    let compiled = on_small_stack(|| {
        let module = text::parse_checked(source, verify).unwrap_or_else(|error| panic!("{error}"));
        assert!(module.to_string().len() > N);
        settings().map(|options| compile(&module, options))
    });
    for module in &compiled {
        // SAFETY: the functions touch only their own slots.
        let main = unsafe { module.find("main").unwrap().typed::<usize, usize>() }.unwrap();
        assert_eq!(main.call(1).unwrap(), expected);
    }
    on_small_stack(|| drop(compiled));
}

fn main(parts: &[&str]) -> String {
    format!("func main(x0: i64) -> i64 {{\nentry:\n{}\n}}\n", parts.join("\n"))
}

/// `count` steps, each of which makes `next` from `x`. It has `#` for its own number.
fn steps(count: usize, step: &str) -> String {
    each(count, |i| {
        step.replace('#', &i.to_string()).replace("next", &format!("x{}", i + 1)).replace('|', "\n") + "\n"
    })
}

fn chain(step: &str) -> String {
    main(&[&steps(N, step), &format!("ret x{N}")])
}

inputs! {
    check;
    sums: chain("next = add x#, x0") => N + 1;
    constants_that_combine: chain("a# = xor x#, 0 | next = add a#, 1") => N + 1;
    negations: chain("a# = neg x# | next = neg a#") => 1;
    selects: chain("c# = icmp ne x#, 7 | next = select c#, x#, 9") => 1;
    comparisons_of_comparisons: chain("c# = icmp eq x#, 0 | next = zext.i64 c#") => 1;
    diamonds: chain("branch x#, l#, r# | l#: a# = add x#, 1 | jump j# | r#: jump j# | j#: next = phi l#: a#, r#: x#") => N + 1;
    guards: chain("s# = snapshot [0, #](x#) | guard x#, s# | next = add x#, x0") => N + 1;
    memory: chain("p# = slot_addr 8, align 8 | store [p#], x# | next = load.i64 [p#]") => 1;
    checks_with_one_exit: main(&[
        &steps(N, "c# = icmp eq x#, -# | branch c#, out, b# | b#: next = add x#, x0"),
        &format!("ret x{N}\nout: ret 0"),
    ]) => N + 1;
    pointers: main(&[
        "r = box x0, 0, 0\np0 = ptr_add r, 0",
        &each(N, |i| format!("p{} = ptr_add p{i}, x0\n", i + 1)),
        &format!("call idle()\nx = bitcast.i64 p{N}\nret x"),
    ]) + "func idle() {\nret\n}" => N + 1;
    live_values: main(&[
        &each(N, |i| format!("a{i} = xor x0, {}\n", 2 * i)),
        "call idle()",
        &steps(N, "next = add x#, a#"),
        &format!("ret x{N}"),
    ]) + "func idle() {\nnop\nret\n}" => N * N + 1;
    nested_loops: main(&[
        "jump h0",
        &each(N, |i| format!("h{i}: nop\njump h{}\n", i + 1)),
        &format!("h{N}: jump t{N}"),
        &each(N, |i| format!("t{}: branch x0, t{i}, h{i}\n", i + 1)),
        "t0: ret x0",
    ]) => 1;
    irreducible_ladder: main(&[
        &format!("branch x0, b0, b{N}\nb0: jump b1"),
        &each(N - 1, |i| format!("b{}: branch x0, b{}, b{i}\n", i + 1, i + 2)),
        &format!("b{N}: branch x0, out, b{}\nout: ret x0", N - 1),
    ]) => 1;
    more_cases_than_16_bits_count: main(&[
        &format!("switch x0, default: out{}", each(66_000, |i| format!(", {i}: b{i}"))),
        &each(66_000, |i| format!("b{i}: jump out\n")),
        &format!("out: x = phi entry: x0{}\nret x", each(66_000, |i| format!(", b{i}: {}", 3 * i))),
    ]) => 3;
    inlined_frames: main(&[
        "s0 = snapshot [0, 0]()",
        &each(N, |i| format!("s{} = snapshot [0, 0](x0) in s{i}\n", i + 1)),
        &format!("exit s{N}"),
    ]) => N;
    nested_objects: main(&[
        "o0 = object 0()",
        &each(N, |i| format!("o{} = object 0(o{i}, o{i})\n", i + 1)),
        &format!("s = snapshot [0, 0](o{N})\nexit s"),
    ]) => 2 * N + 1;
    the_largest_snapshot: main(&[&format!("s = snapshot [0, 0](x0{})\nexit s", ", x0".repeat(59_999))]) => 60_000;
    the_largest_signature: main(&[&format!("x = call last({}x0)\nret x", "1000, ".repeat(4095))])
        + &format!("func last({}x: i64) -> i64 {{\nret x\n}}", each(4095, |i| format!("p{i}: i64, "))) => 1;
    nested_calls: each(N, |i| format!("func f{}(x: i64) -> i64 {{\ny = call f{i}(x)\nret y\n}}\n", i + 1))
        + "func f0(x: i64) -> i64 {\nret x\n}\n"
        + &main(&[&format!("x = call f{N}(x0)\nret x")]) => 1;
}
