//! The files in `tests/scripts`. Each holds programs that `// ---` separates, whose `// >` comments are what
//! they print. A program's lines are counted from its own first one.

use super::*;

#[test]
fn scripts_print_what_their_comments_say() {
    let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts")).unwrap();
    let files: Vec<_> = files.map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    for path in files {
        for source in std::fs::read_to_string(&path).unwrap().split("// ---\n") {
            let comments = source.lines().filter_map(|line| line.split_once("// > "));
            let expected: String = comments.map(|(_, line)| format!("{line}\n")).collect();
            assert_eq!(in_all_modes(&path.display().to_string(), source), expected, "in\n{source}");
        }
    }
}

#[test]
fn limits_are_compile_errors() {
    let list = |count: usize, item: fn(usize) -> String, between| {
        (0..count).map(item).collect::<Vec<_>>().join(between)
    };
    let names = |count| list(count, |i| format!("a{i}"), ",");
    let locals = |count| list(count, |i| format!("var a{i};"), "");
    let uses = list(200, |i| format!("a{i}; b{i};"), "");
    let others = locals(200).replace(" a", " b");
    for (source, message) in [
        (format!("fun f({}) {{}}", names(256)), "at 'a255': Can't have more than 255 parameters."),
        (format!("f({});", names(256)), "at 'a255': Can't have more than 255 arguments."),
        (format!("fun f() {{ {} }}", locals(256)), "at 'a255': Too many local variables in function."),
        (
            format!("fun f() {{ {} fun g() {{ {others} fun h() {{ {uses} }} }} }}", locals(200)),
            "at 'a128': Too many closure variables in function.",
        ),
        (format!("print {}1;", "(".repeat(100_000)), "at '(': Too much nesting."),
        ("{".repeat(100_000), "at '{': Too much nesting."),
        ("fun f() {".repeat(100_000), "at 'fun': Too much nesting."),
    ] {
        assert_eq!(in_all_modes("a limit", &source), format!("[line 1] Error {message}\nexit 65\n"));
    }
    let most =
        format!("fun f({0}) {{ return a254; }} print f({1});", names(255), list(255, |i| i.to_string(), ","));
    assert_eq!(in_all_modes("255 arguments", &most), "254\n");
}

#[test]
fn damaged_programs_give_errors_and_never_a_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    let source =
        include_str!("../scripts/classes.lox").to_string() + include_str!("../scripts/generators.lox");
    let words: Vec<_> = source
        .lines()
        .flat_map(|line| line.split("//").next().unwrap().split_inclusive([' ', '.', '(']))
        .collect();
    let mut rejected = 0;
    for _ in 0..1500 {
        let start = rng.usize(..words.len() - 60);
        let mut damaged = words[start..start + rng.usize(1..60)].to_vec();
        let at = rng.usize(..damaged.len());
        damaged[at] = words[rng.usize(..words.len())];
        rejected += usize::from(davit_lox::compile(&damaged.concat(), &Config::eager()).result.is_err());
    }
    assert!(rejected > 1000);
}
