//! What the JIT does, beyond printing the same as the interpreter.

use super::*;

fn stats(source: &str) -> Stats {
    in_all_modes("the program", source);
    transcript(source, &Config { threshold: Some(20), ..Config::eager() }).1
}

#[test]
fn a_hot_loop_is_entered_and_stays_compiled() {
    let stats =
        stats("fun f() { var s = 0; for (var i = 0; i < 5000; i = i + 1) s = s + i; return s; } print f();");
    assert_eq!((stats.compiled, stats.exits), (1, 0));
}

#[test]
fn generators_run_compiled() {
    let stats = stats(
        "fun count() { var n = 0; while (true) n = n + yield n; }
         fun relay() { yield from count(); }
         fun f(g) { for (var i = 0; i < 3000; i = i + 1) g.send(1); return g.send(0); }
         print f(relay());",
    );
    assert!(stats.compiled >= 3 && stats.exits < 10 && stats.discarded == 0, "{stats:?}");
}

#[test]
fn a_changed_global_invalidates_its_readers_once() {
    let stats = stats(
        "var k = 1; fun get() { return k; }
         fun f() { var s = 0; for (var i = 0; i < 100; i = i + 1) s = s + get(); return s; }
         for (var i = 0; i < 8; i = i + 1) { print f(); k = k + 1; }",
    );
    assert!((1..=2).contains(&stats.discarded), "{stats:?}");
}

#[test]
fn repeated_exits_lead_to_code_that_needs_none() {
    let stats = stats(
        "fun add(a, b) { return a + b; }
         fun f(x) { for (var i = 0; i < 2000; i = i + 1) add(x, x); return add(x, x); }
         print f(1); print f(\"a\");",
    );
    assert!(stats.discarded > 0 && stats.exits < 20, "{stats:?}");
}

#[test]
fn code_without_feedback_is_replaced_once_it_is_hot() {
    let source = "class A { m() { return 1; } } var s = 0;
        fun f(a, n) { for (var i = 0; i < n; i = i + 1) s = s + a.m(); } f(A(), 50); print s;
        for (var i = 0; i < 20; i = i + 1) f(A(), 500); print s;";
    let (printed, stats) = transcript(source, &Config::eager());
    assert_eq!(printed, "50\n10050\n");
    assert!(stats.discarded > 0 && stats.exits < 20, "{stats:?}");
}

#[test]
fn discarded_code_is_freed() {
    let each = |text: &str| (0..150).map(|i| text.replace('#', &i.to_string())).collect::<String>();
    let source = format!(
        "{} fun f() {{ return {} 0; }} fun litter() {{ return \"a\" + \"b\"; }}
         fun heat() {{ for (var i = 0; i < 40; i = i + 1) f(); }} {}",
        each("var g# = 1;"),
        each("g# + ").repeat(4),
        each("heat(); g# = 2; litter();"),
    );
    let stats = transcript(&source, &Config::stress()).1;
    assert!(stats.discarded > 10 && stats.code_in_use < stats.code_bytes / 2, "{stats:?}");
}

#[test]
fn the_stack_overflows_at_the_same_call_in_every_mode() {
    for source in [
        "fun f(n) { if (n > 99990) print n; return 1 + f(n + 1); }\nf(1);",
        "fun f(n) { if (n > 99990) print n; yield from f(n + 1); }\nf(1).next();",
    ] {
        let printed = in_all_modes("recursion", source);
        assert!(printed.contains("99999\n100000\nStack overflow.\n[line 1] in f()\n"), "{printed}");
        assert!(printed.ends_with("[line 1] in f()\n[99937 more]\nexit 70\n"), "{printed}");
    }
}

#[test]
fn large_heaps_and_strings_survive_collections() {
    let source = "class Link { init(next, text) { this.next = next; this.text = text; } }
        var text = \"ab\"; var other = \"a\" + \"b\";
        for (var i = 0; i < 22; i = i + 1) { text = text + text; other = other + other; }
        var first = Link(nil, text); var last = first;
        for (var i = 0; i < 600000; i = i + 1) last = last.next = Link(nil, i);
        var sum = 0;
        for (var link = first.next; link; link = link.next) sum = sum + link.text;
        print sum == 599999 * 300000; print first.text == other;";
    for config in [Config::interpret(), Config::default()] {
        let (printed, stats) = transcript(source, &config);
        assert_eq!((&*printed, stats.collections > 2), ("true\ntrue\n", true));
    }
}

#[test]
fn a_clients_own_pass_or_instruction_is_refused() {
    use davit_jit_runtime::{OptLevel, codegen::custom::Instruction, passes::Sweep};
    let mut configs = [Config::eager(), Config::eager()];
    configs[0].options.pipeline.push(OptLevel::ALL, Sweep::default);
    configs[1].options.target.define("Step", Instruction::new(|_| {}));
    for config in configs {
        let outcome = davit_lox::run("print 1;", &config, &mut Vec::new());
        assert!(matches!(outcome.result, Err(davit_lox::Error::ClientCode)));
    }
}
