//! `run`, `compile` and `wast`, as a user sees them.

mod debugging;
mod machine_ir;
mod views;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A folder to run commands in.
struct Folder(tempfile::TempDir);

#[derive(Debug, PartialEq)]
struct Outcome {
    status: Option<i32>,
    out: String,
    errors: String,
}

impl Folder {
    /// A folder with the project's examples and with `files`.
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for name in ["hello.wat", "gcd.ir"] {
            let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples").join(name);
            std::fs::copy(example, folder.path(name)).unwrap();
        }
        for (name, text) in files {
            std::fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            std::fs::write(folder.path(name), text).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_xtask"));
        command.current_dir(self.0.path()).args(line.split(' ')).stdin(Stdio::null());
        command
    }

    fn run(&self, line: &str) -> Outcome {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { status: output.status.code(), out: text(output.stdout), errors: text(output.stderr) }
    }

    /// The output of a command that must succeed without a complaint.
    #[track_caller]
    fn output(&self, line: &str) -> String {
        let outcome = self.run(line);
        assert!(outcome.status == Some(0) && outcome.errors.is_empty(), "{line}: {outcome:?}");
        outcome.out
    }

    /// Both outputs of another program, which must succeed.
    #[track_caller]
    fn tool<'a>(&self, program: &str, args: impl IntoIterator<Item = &'a str>) -> String {
        let output =
            Command::new(program).current_dir(self.0.path()).args(args).stdin(Stdio::null()).output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
        let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success(), "{program}: {printed}");
        printed
    }

    /// Checks that a command fails with status 1, no output and an error that has each of the `words`.
    #[track_caller]
    fn fails(&self, line: &str, words: &[&str]) {
        let outcome = self.run(line);
        let is_explained = words.iter().all(|word| outcome.errors.contains(word));
        assert!(outcome.status == Some(1) && outcome.out.is_empty() && is_explained, "{line}: {outcome:?}");
    }
}

const FUNCTIONS: &str = r#"(module
  (import "wasi_snapshot_preview1" "args_sizes_get" (func $args (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "environ_sizes_get" (func $environment (param i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory 1)
  (func (export "reverse") (param i32 i64 f32 f64 externref) (result externref f64 f32 i64 i32)
    local.get 4 local.get 3 local.get 2 local.get 1 local.get 0)
  (func $peek (export "peek") (param i32) (result i32) (i32.load (local.get 0)))
  (func (export "exit") (param i32) (call $exit (local.get 0)))
  ;; Exits with ten for each argument and one for each variable.
  (func (export "_start")
    (drop (call $args (i32.const 0) (i32.const 8)))
    (drop (call $environment (i32.const 4) (i32.const 8)))
    (call $exit (i32.add (i32.mul (call $peek (i32.const 0)) (i32.const 10)) (call $peek (i32.const 4))))))"#;

#[test]
fn the_examples_run_in_every_form_and_setting() {
    let folder = Folder::with(&[]);
    std::fs::write(folder.path("hello.wasm"), wat::parse_file(folder.path("hello.wat")).unwrap()).unwrap();
    for name in ["hello.wat", "gcd.ir"] {
        let text = std::fs::read_to_string(folder.path(name)).unwrap();
        std::fs::write(
            folder.path(&format!("dos-{name}")),
            format!("\u{feff}{}", text.replace('\n', "\r\n")),
        )
        .unwrap();
    }
    for flags in ["--verify", "-O0 --cpu v2 --threads 1", "--threads 3"] {
        for file in ["hello.wat", "dos-hello.wat", "hello.wasm"] {
            assert_eq!(folder.output(&format!("run {file} {flags}")), "Hello from Davit\n");
        }
        assert_eq!(folder.output(&format!("run gcd.ir {flags}")), "21\n");
        assert_eq!(folder.output(&format!("run dos-gcd.ir {flags} --invoke gcd -- 48 0xb4")), "12\n");
    }
}

#[test]
fn line_ends_and_the_case_of_an_extension_change_nothing() {
    let script = "// two lines\nprint \"a\nb\";\n";
    let (dos, mac) = (script.replace('\n', "\r\n"), script.replace('\n', "\r"));
    let folder = Folder::with(&[("DOS.LOX", &dos), ("mac.lox", &mac)]);
    assert_eq!(folder.output("run DOS.LOX"), "a\nb\n");
    assert_eq!(folder.output("run mac.lox"), "a\nb\n");
}

#[test]
fn arguments_and_results_have_one_notation() {
    let out = Folder::with(&[("f.wat", FUNCTIONS)])
        .output("run f.wat --invoke reverse -- 0xffffffff -5 -nan(0x1) 2 null");
    assert_eq!(out, "null\n2.0\n-nan(0x1)\n-5\n-1\n");
    let swap = "func main(x: v128, n: i8) -> (i8, v128) {\n    ret n, x\n}\n";
    let out = Folder::with(&[("f.ir", swap)]).output("run f.ir -- 0x70000000000000000000000000000001 -3");
    assert_eq!(out, "-3\n0x70000000000000000000000000000001\n");
}

#[test]
fn a_programs_status_is_the_commands() {
    let folder = Folder::with(&[("f.wat", FUNCTIONS)]);
    for (rest, status) in
        [("--env A=1 -- x --y", 31), ("--invoke exit -- 0", 0), ("--invoke exit -- 256", 255)]
    {
        let quiet = Outcome { status: Some(status), out: String::new(), errors: String::new() };
        assert_eq!(folder.run(&format!("run f.wat {rest}")), quiet);
    }
}

#[test]
fn traps_and_mistakes_are_explained() {
    let folder = Folder::with(&[
        ("f.wat", FUNCTIONS),
        ("needy.wat", r#"(module (import "a" "b" (func)) (func (export "main")))"#),
        ("empty.wat", "(module)"),
        ("typo.wat", "(module\n  (func i32.konst))"),
        ("invalid.wat", "(module\r\n  (func $f (; é ;) nop\r\n    nop i32.add))"),
        ("short.wasm", "\0asm"),
        ("trap.ir", "func main(x: i32) -> i32 {\n    y = udiv 1, x\n    ret y\n}"),
        ("typo.ir", "func main() {\n    ret y\n}"),
    ]);
    folder
        .fails("run f.wat --invoke peek -- 65536", &["trap: out of bounds memory access\n   0: peek at 0x"]);
    folder.fails("run trap.ir -- 0", &["division_by_zero", "0: main at 2"]);
    folder.fails("run f.wat --invoke peek", &["`peek` takes 1 argument after `--`, but got 0"]);
    folder.fails("run f.wat --invoke peek -- 1.5", &["`1.5` is not a constant of type i32"]);
    folder.fails("run f.wat --invoke poke", &["no function `poke`"]);
    folder.fails("run gcd.ir --invoke lcm", &["no function `lcm`"]);
    folder.fails("run needy.wat", &["`a` `b`: unknown import"]);
    folder.fails("run empty.wat", &["--invoke"]);
    folder.fails("compile typo.wat", &["typo.wat:2:9", "^"]);
    folder.fails("compile typo.ir", &["typo.ir", "line 2", "^"]);
    folder.fails("compile invalid.wat", &["invalid.wat:3:9", "function `f`", "type mismatch", "^"]);
    folder.fails("compile short.wasm", &["invalid module"]);
    folder.fails("compile absent.wasm", &["absent.wasm"]);
    folder.fails("compile notes.txt", &["not a .wasm, .wat, .ir, .lir or .lox file"]);
    folder.fails("compile gcd.ir --threads 0", &["--threads"]);
    folder.fails("compile gcd.ir --emit tea", &["no stage `tea`", "regalloc"]);
    folder.fails("compile gcd.ir --emit bin,asm", &["`bin`"]);
    folder.fails("compile gcd.ir --function lcm -o out", &["no function `lcm`"]);
    assert!(!folder.path("out").exists());
    assert_eq!(folder.output("compile needy.wat"), "");
}

#[test]
fn statistics_are_one_line_of_json() {
    let folder = Folder::with(&[]);
    for (line, has_run) in [("run hello.wat --stats", true), ("compile gcd.ir --stats", false)] {
        let errors = folder.run(line).errors;
        let stats: serde_json::Value = serde_json::from_str(&errors).unwrap();
        assert_eq!((errors.lines().count(), stats["run_ms"].is_number()), (1, has_run));
        assert!(stats["compile_ms"].is_number() && stats["stages"]["allocate"].is_number(), "{stats}");
        assert!(
            stats["code_bytes"].as_u64() > Some(0) && stats["peak_rss_bytes"].as_u64() > Some(0),
            "{stats}"
        );
    }
}

#[test]
fn every_stage_is_shown_in_order() {
    let out = Folder::with(&[]).output("compile gcd.ir --emit all --function gcd");
    let stages: Vec<_> =
        out.lines().filter_map(|line| line.strip_prefix("; ")?.strip_suffix(": gcd")).collect();
    assert!(
        stages.len() > 5 && stages[0] == "ssa" && stages.ends_with(&["opt", "lir", "regalloc", "asm"]),
        "{out}"
    );
    assert!(!out.contains("main"), "{out}");
}

#[test]
fn assembly_names_callees_and_traps() {
    let out = Folder::with(&[("f.wat", FUNCTIONS)]).output("compile f.wat -O0 --emit asm");
    assert!(out.contains("call peek") && out.contains("; trap memory_fault, at "), "{out}");
}

#[test]
fn emitted_ssa_can_be_compiled_again() {
    let folder = Folder::with(&[("f.wat", FUNCTIONS)]);
    folder.output("compile gcd.ir --emit opt -o again.ir");
    assert_eq!(folder.output("run again.ir"), "21\n");
    folder.output("compile f.wat --emit ssa -o f.ir");
    assert!(folder.output("compile f.ir --function peek").contains("trap memory_fault"));
}

#[test]
fn the_binary_has_the_bytes_of_the_listing() {
    let folder = Folder::with(&[]);
    folder.output("compile gcd.ir --function gcd -o gcd.bin");
    let bytes: String =
        std::fs::read(folder.path("gcd.bin")).unwrap().iter().map(|byte| format!("{byte:02x}")).collect();
    let listing = folder.output("compile gcd.ir --function gcd");
    let listed = listing
        .lines()
        .filter(|line| !line.starts_with(';'))
        .filter_map(|line| line.split_whitespace().nth(1));
    assert!(!bytes.is_empty());
    assert_eq!(listed.collect::<String>(), bytes);
}

#[test]
fn a_closed_pipe_is_no_crash() {
    let folder = Folder::with(&[("bad.wast", "(assert_invalid (module) \"x\")")]);
    for (line, status) in
        [("compile gcd.ir --emit all", 0), ("run gcd.ir", 0), ("run hello.wat", 0), ("wast bad.wast", 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(status), Vec::new()), "{line}");
    }
}

const SCRIPT_MODULE: &str = r#"(module (import "spectest" "global_i32" (global i32)) (export "g" (global 0))
  (func (export "id") (param f32) (result f32) local.get 0) (func (export "stop") unreachable))
"#;

#[test]
fn true_assertions_are_counted_across_a_folder() {
    let assertions = r#"
        (assert_return (get "g") (i32.const 666))
        (assert_return (invoke "id" (f32.const -nan)) (f32.const nan:canonical))
        (assert_trap (invoke "stop") "unreachable")
        (register "m")
        (assert_unlinkable (module (import "m" "id" (func))) "incompatible import type")
        (assert_invalid (module (func i32.add)) "type mismatch")
        (assert_malformed (module quote "(func") "unexpected end")"#;
    let script = format!("{SCRIPT_MODULE}{assertions}");
    let dos = format!("\u{feff}{}", script.replace('\n', "\r\n"));
    let folder = Folder::with(&[("s/a.wast", &script), ("s/deep/b.wast", &dos), ("s/notes.txt", "(")]);
    assert_eq!(folder.output("wast s"), "12 passed, 0 failed\n");
    assert_eq!(folder.output("wast s/a.wast -O0 --cpu v2"), "6 passed, 0 failed\n");
}

#[test]
fn every_false_assertion_fails_at_its_line() {
    let failures = [
        r#"(assert_return (invoke "id" (f32.const 0)) (f32.const -0))"#,
        r#"(assert_return (invoke "id" (f32.const 0)))"#,
        r#"(assert_return (invoke "id" (f32.const nan:0x400001)) (f32.const nan:canonical))"#,
        r#"(assert_return (invoke "id" (f32.const nan:0x1)) (f32.const nan:arithmetic))"#,
        r#"(assert_return (invoke "stop"))"#,
        r#"(assert_trap (invoke "stop") "integer overflow")"#,
        r#"(assert_trap (invoke "id" (f32.const 0)) "unreachable")"#,
        r#"(assert_exhaustion (invoke "stop") "call stack exhausted")"#,
        r#"(assert_invalid (module) "type mismatch")"#,
        r#"(assert_malformed (module quote "(func)") "unexpected end")"#,
        r#"(assert_unlinkable (module (import "m" "id" (func))) "incompatible import type")"#,
        r#"(assert_exception (invoke "stop"))"#,
        r#"(invoke "stop")"#,
        r#"(module (func i32.add))"#,
        r#"(assert_trap (invoke "stop") "unreachable")"#,
    ];
    let folder =
        Folder::with(&[("a.wast", &(SCRIPT_MODULE.to_owned() + &failures.join("\n"))), ("b.wast", "(")]);
    let Outcome { status, out, .. } = folder.run("wast a.wast b.wast");
    assert!(
        status == Some(1) && out.ends_with(&format!("\n0 passed, {} failed\n", failures.len() + 1)),
        "{out}"
    );
    assert!((3..3 + failures.len()).all(|line| out.contains(&format!("a.wast:{line}: "))), "{out}");
    folder.fails("wast absent", &["absent"]);
}

#[test]
fn lox_scripts_run_in_each_mode_and_end_with_loxs_statuses() {
    let folder = Folder::with(&[
        ("good.lox", "fun twice(x) { return 2 * x; } print twice(21);"),
        ("late.lox", "print 1;\nnil();"),
        ("early.lox", "print 1;\nprint;"),
    ]);
    for mode in ["", " --interpret", " --eager", " --stress"] {
        assert_eq!(folder.output(&format!("run good.lox{mode}")), "42\n");
        let errors = "Can only call functions and classes.\n[line 2] in script\n".into();
        assert_eq!(
            folder.run(&format!("run late.lox{mode}")),
            Outcome { status: Some(70), out: "1\n".into(), errors }
        );
    }
    let errors = "[line 2] Error at ';': Expect expression.\n".into();
    assert_eq!(folder.run("run early.lox"), Outcome { status: Some(65), out: String::new(), errors });
    assert!(folder.output("compile good.lox --function twice").contains("sd "));
    folder.fails("run gcd.ir --eager", &[".lox"]);
    folder.fails("run good.lox --invoke twice", &["--invoke"]);
}
