//! `run` under gdb and perf, in each language.

use crate::Folder;

const XTASK: &str = env!("CARGO_BIN_EXE_xtask");

/// In each, `count_down` counts down on line 5, and `outer` calls it on line 11.
const IR: &str = "func count_down(n: i32) -> i32 {\nentry: jump again
again:
    i = phi entry: n, again: j
    j = sub i, 1
    branch j, again, done
done: ret j
}

func outer() -> i32 {
    y = call count_down(300000000)
    ret y
}
func main() -> i32 {\n y = call outer()\n ret y\n}";

const WAT: &str = "(module
  (func $count_down (param $n i32)
    (loop $again
      (local.set $n (i32.sub (local.get $n) (i32.const 1)))
      (br_if $again (local.get $n))))




  (func $outer (export \"main\")
    (call $count_down (i32.const 300000000))))";

const LOX: &str = "fun count_down(n) {
  var sum = 0;
  while (n > 0) {
    sum = sum + n;
    n = n - 1;
  }
  return sum;
}

fun outer(f) {
  return f(50000000) + 1;
}
// No call has a known callee, which would be inlined.
class Box {}
var box = Box();
box.outer = outer;
box.outer(count_down);";

const RUNS: [&str; 4] = ["p.ir", "p.wat", "dos.wat", "p.lox --eager"];

fn folder() -> Folder {
    let dos = format!("\u{feff}{}", WAT.replace('\n', "\r\n"));
    Folder::with(&[("p.ir", IR), ("p.wat", WAT), ("dos.wat", &dos), ("p.lox", LOX)])
}

/// What gdb prints for `commands` when it runs `run` with `args`.
fn gdb(folder: &Folder, args: &str, commands: &[&str]) -> String {
    let commands = ["set breakpoint pending on"].iter().chain(commands).flat_map(|command| ["-ex", command]);
    let program = ["--args", XTASK, "run"].into_iter().chain(args.split(' '));
    folder.tool("gdb", ["-nx", "-batch"].into_iter().chain(commands).chain(program))
}

#[test]
fn the_flags_change_no_result() {
    let folder = Folder::with(&[("p.lox", "fun f() { return 7; } print f();")]);
    for (run, expected) in
        [("gcd.ir", "21\n"), ("hello.wat", "Hello from Davit\n"), ("p.lox --stress", "7\n")]
    {
        assert_eq!(folder.output(&format!("run {run} --gdb --perf --unwind --frame-pointers")), expected);
    }
}

#[test]
fn damaged_dwarf_is_an_error_only_for_gdb() {
    let folder = Folder::with(&[]);
    let module = r#"(module (func (export "main")) (@custom ".debug_info" "\ff\ff\ff"))"#;
    std::fs::write(folder.path("bad.wasm"), wat::parse_str(module).unwrap()).unwrap();
    folder.output("run bad.wasm");
    folder.fails("run bad.wasm --gdb", &["cannot read the lines of bad.wasm"]);
}

#[test]
#[ignore = "needs gdb"]
fn gdb_stops_at_a_line_and_shows_the_callers() {
    let folder = folder();
    for run in RUNS {
        let file = run.split(' ').next().unwrap();
        let printed = gdb(
            &folder,
            &format!("{run} --gdb"),
            &["tbreak count_down", "run", &format!("break {file}:5"), "continue", "bt"],
        );
        let has_frame = |name, line| {
            let (name, place) = (format!(" {name} () at "), format!("{file}:{line}"));
            printed
                .lines()
                .any(|frame| frame.starts_with('#') && frame.contains(&name) && frame.ends_with(&place))
        };
        let reaches_start = printed.contains(" in main (") || printed.contains("start_thread");
        assert!(has_frame("count_down", 5) && has_frame("outer", 11) && reaches_start, "{printed}");
    }
}

#[test]
#[ignore = "needs gdb"]
fn gdb_shows_variables_in_registers_and_in_a_callers_frame() {
    let text = "func inner(i64) -> i64 {
            entry def %n:i64@rdi
            .debug n = %n
            add.64 %next, %n, 1
            .debug next = %next
            ret %next@rax
        }
        func outer(i64, f64) -> (i64, f64) {
            entry def %n:i64@rdi, def %x:f64@xmm0
            .debug kept = %n
            .debug spilled = %x
            .debug fixed = -3
            call.64 &inner, 0, %n@rdi, def %y:i64@rax
            add.64 %sum, %n, %y
            ret %sum@rax, %x@xmm0
        }";
    let commands = ["break v.lir:6", "run", "print next", "up", "info locals"];
    let printed = gdb(&Folder::with(&[("v.lir", text)]), "v.lir --gdb --invoke outer -- 41 2.5", &commands);
    for expected in ["$1 = 42", "kept = 41\n", "spilled = 2.5\n", "fixed = -3\n"] {
        assert!(printed.contains(expected), "{expected}: {printed}");
    }
}

#[test]
#[ignore = "needs gdb"]
fn the_unwinder_knows_compiled_code_on_request() {
    let lookup = "print (long)_Unwind_Find_FDE($pc, $sp - 512) != 0";
    for (flags, expected) in [("--gdb", "$1 = 0"), ("--gdb --unwind", "$1 = 1")] {
        let printed = gdb(&folder(), &format!("p.wat {flags}"), &["break p.wat:5", "run", lookup]);
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
#[ignore = "needs perf"]
fn perf_names_the_hot_function_and_its_caller() {
    let folder = folder();
    let perf =
        |line: &str| folder.tool("perf", ["--buildid-dir", "cache"].into_iter().chain(line.split(' ')));
    for run in RUNS {
        let record = "--buildid-dir cache record -k mono -e cpu-clock:u -g -o raw.data".split(' ');
        let args = run.split(' ').chain(["--perf", "--frame-pointers"]);
        folder.tool("perf", record.chain([XTASK, "run"]).chain(args));
        perf("inject --jit -i raw.data -o perf.data");
        let report = perf("report --stdio --no-children --sort symbol -q");
        let hottest = report.split("\n\n").next().unwrap();
        // Lox makes this call through Rust, where the chain of frame pointers may end.
        let caller = if run.contains(".lox") { "trampoline" } else { "outer" };
        assert!(hottest.contains("[.] count_down") && hottest.contains(caller), "{run}: {report}");
    }
}
