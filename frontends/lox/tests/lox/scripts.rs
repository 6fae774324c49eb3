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
fn a_script_runs_the_same_however_it_was_saved() {
    let clean = "// größe ✓\nvar größe = \"α\nβ\";\nprint größe;\nprint -größe;\n";
    let expected = "α\nβ\nOperand must be a number.\n[line 5] in script\nexit 70\n";
    let saved = [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), clean.replace(' ', "\t")];
    for source in saved.iter().map(String::as_str).chain([clean, clean.trim_end()]) {
        assert_eq!(transcript(source, &Config::interpret()).0, expected);
    }
}

#[test]
fn mistakes_can_show_their_line_with_a_caret() {
    let error = |source| davit_lox::compile(source, &Config::interpret()).result.unwrap_err();
    let expected = [
        "[line 1] Error: Unexpected character.",
        "1 | print é ✓;",
        "  |         ^",
        "[line 2] Error at end: Expect ';' after value.",
        "2 |  print 1",
        "  |         ^",
    ];
    assert_eq!(format!("{:#}", error("print é ✓;\r\n\tprint 1")), expected.join("\n"));
    assert_eq!(error(&"print;".repeat(100_000)).to_string().lines().count(), 100);
}

#[test]
fn running_out_of_memory_is_an_error() {
    let list = "class Node {} var list; while (true) { var node = Node(); node.next = list; list = node; }";
    let closures = "fun wrap(f) { fun g() { f(); } return g; } var f; while (true) f = wrap(f);";
    let string = "var s = \"x\"; while (true) s = s + s;";
    let garbage = "class Node {} for (var i = 0; i < 1000000; i = i + 1) Node(); print 1;";
    for mode in [Config::interpret(), early()] {
        let config = Config { heap_limit: 4 << 20, ..mode };
        for source in [list, closures, string] {
            assert_eq!(transcript(source, &config).0, "Out of memory.\nexit 70\n", "{source}");
        }
        assert_eq!(transcript(garbage, &config).0, "1\n");
    }
}
