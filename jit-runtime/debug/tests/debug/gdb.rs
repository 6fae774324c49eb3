//! Sessions of gdb.

use crate::*;
use davit_debug::Gdb;

const PROGRAM: &str = "import callee(i64) -> i64
func inner(x: i64, a: i64, b: i64, c: i64, d: i64, e: i64, f: i64, g: i64, h: i64, i: i64) -> i64 {
    square = mul x, i
    y = call callee(square)
    z = add y, h
    ret z
}
func outer(x: i64) -> i64 {
    y = call inner(x, x, x, x, x, x, x, x, x, x)
    z = mul y, x
    ret z
}";

/// What gdb prints for `commands`, in a folder with [`PROGRAM`], when it runs `subject`.
fn session(commands: &[&str], subject: impl FnOnce(&Jit)) -> Option<String> {
    let (folder, mut gdb) = (tempfile::tempdir().unwrap(), Command::new("gdb"));
    std::fs::write(folder.path().join("program.ir"), PROGRAM).unwrap();
    gdb.current_dir(&folder).args(["-nx", "-batch", "-ex", "set breakpoint pending on"]);
    gdb.args(commands.iter().flat_map(|command| ["-ex", command])).arg("--args");
    watch(&mut gdb, || subject(&Jit::with_options(options(Gdb::for_file("program.ir"))).unwrap()))
}

#[track_caller]
fn assert_in_order(printed: &str, parts: &[&str]) {
    parts.iter().fold(printed, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` where expected in:\n{printed}")).1
    });
}

/// A place for a breakpoint.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn pause_here() {
    std::hint::black_box(pause_here as *const ());
}

#[test]
#[ignore = "needs gdb"]
fn breakpoints_steps_and_backtraces_have_names_and_lines() {
    let commands =
        ["break program.ir:3", "break pause_here", "run", "next", "continue", "bt", "delete", "continue"];
    let Some(printed) = session(&commands, |jit| {
        let callee = host(jit, 1, |_| {
            pause_here();
            Ok(())
        });
        assert_eq!(call(&compile(jit, PROGRAM, Some(&callee)).find("outer").unwrap(), &[3]).unwrap(), 36);
    }) else {
        return;
    };
    assert_in_order(&printed, &["inner () at program.ir:3", "square = mul x, i", "y = call callee(square)"]);
    let frames = ["pause_here", "in host ()", "in inner () at program.ir:4", "in outer () at program.ir:9"];
    assert_in_order(&printed, &frames);
    assert_in_order(&printed, &["in outer ()", "in trampoline ()", "gates::entry", "names_and_lines"]);
}

#[test]
#[ignore = "needs gdb"]
fn any_name_is_text_and_freed_code_is_forgotten() {
    let list = "info functions odd_";
    let commands = ["break pause_here", "run", list, "continue", "echo freed\\n", list, "continue"];
    let Some(printed) = session(&commands, |jit| {
        let names = ["odd_first", "odd_\0\x1b[2J\n", "odd_ é <&> %s", "odd_last", ""];
        let mut funcs = Vec::from(names.map(|name| {
            let mut f = jit.draft(name, Signature::default());
            f.ret(&[]);
            f.compile().unwrap()
        }));
        pause_here();
        funcs.retain(|func| func.name() == "odd_last");
        pause_here();
    }) else {
        return;
    };
    let (before, after) = printed.split_once("freed\n").unwrap();
    for name in ["odd_first", r"odd_\u{0}\u{1b}[2J\n", "<&> %s"] {
        assert!(before.contains(name) && !after.contains(name), "{name}: {printed}");
    }
    assert!(after.contains("odd_last") && !printed.contains('\x1b'), "{printed}");
}
