//! Each script is compiled to machine code and run from a small stack. Its nesting is just within the limit.

use crate::{SIZE as N, each, inputs, on_small_stack};
use davit_lox::Config;

fn check(body: &str, expected: usize) {
    let (mut config, mut output) = (Config::eager(), Vec::new());
    config.options.verify = false;
    let source = format!("fun f(x) {{ {body} }} print f(1);");
    let outcome = on_small_stack(|| davit_lox::run(&source, &config, &mut output));
    outcome.result.unwrap();
    assert!(outcome.stats.refusals.is_empty() && outcome.stats.compiled > 0);
    assert_eq!(String::from_utf8(output).unwrap(), format!("{expected}\n"));
}

const DEPTH: usize = 990;

inputs! {
    check;
    parentheses: format!("return {}x{};", "(x - ".repeat(DEPTH), ")".repeat(DEPTH)) => 1;
    conditions: format!("{} return x;", "if (x > 0) ".repeat(DEPTH)) => 1;
    loops: format!("{} x = x + 1; return x;", "while (x < 2) ".repeat(DEPTH)) => 2;
    functions: format!("{} return x; {}", "fun g() {".repeat(DEPTH), "} return g();".repeat(DEPTH)) => 1;
    operators: format!("return x{};", " * x".repeat(N)) => 1;
    alternatives: format!("return {}x;", "x > 1 or ".repeat(N)) => 1;
    statements: each(N, |i| format!("if (x > {i}) x = x - -1;")) + "return x;" => N + 1;
}

/// A search of all earlier locals for each would take a minute.
#[test]
fn too_many_locals() {
    let names = each(10 * N, |i| format!(", a{i}"));
    for source in [format!("{{ var x{}; }}", names.replace(',', "; var")), format!("fun f(x{names}) {{}}")] {
        let error = davit_lox::compile(&source, &Config::eager()).result.unwrap_err().to_string();
        assert!(
            error.contains("Too many local variables") || error.contains("more than 255 parameters"),
            "{error}"
        );
    }
}
