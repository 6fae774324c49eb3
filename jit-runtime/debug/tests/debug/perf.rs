//! Profiles by perf.

use crate::*;
use davit_debug::Perf;

/// A function that counts down. Its module is so large that its memory can be used again at once.
fn spinner(jit: &Jit, name: &str) -> Func {
    let body = "entry:\n jump again\nagain:\n i = phi entry: n, again: j\n j = sub i, 1\n branch j, again, done\ndone:\n ret j";
    let filler = format!("func filler() {{\n{} ret\n}}", "nop\n".repeat(70_000));
    compile(jit, &format!("func {name}(n: i64) -> i64 {{\n{body}\n}}\n{filler}"), None)
        .funcs()
        .next()
        .unwrap()
}

#[test]
#[ignore = "needs perf"]
fn a_report_names_functions_that_had_the_same_address() {
    let folder = tempfile::tempdir().unwrap();
    let perf = |line: &str| {
        let mut perf = Command::new("perf");
        perf.current_dir(&folder).arg("--buildid-dir").arg(folder.path()).args(line.split(' '));
        perf
    };
    let subject = || {
        let engines = [(); 2].map(|()| Jit::with_options(options(Perf::new(".").unwrap())).unwrap());
        let spin = |jit, name| {
            let func = spinner(jit, name);
            call(&func, &[200_000_000]).unwrap();
            func.address()
        };
        // A trampoline is compiled at its first use, and would come between the two.
        let first = spinner(&engines[0], "first");
        call(&first, &[1]).unwrap();
        assert_eq!(spin(&engines[0], "earlier"), spin(&engines[0], "later"));
        spin(&engines[1], r#""other engine\n""#);
    };
    if watch(&mut perf("record -k mono -e cpu-clock:u -o raw.data --"), subject).is_some() {
        output(&mut perf("inject --jit -i raw.data -o perf.data"));
        let report = output(&mut perf("report --stdio --sort symbol --fields sample,symbol -t ,"));
        for name in ["earlier", "later", r"other engine\n"] {
            let line = report.lines().find(|line| line.contains(&format!("[.] {name}"))).expect(name);
            assert!(line.split(',').next().unwrap().trim().parse::<u32>().unwrap() >= 20, "{line}");
        }
    }
}

#[test]
fn the_child_of_a_fork_has_its_own_file() {
    let subject = || {
        let perf = Perf::new(".").unwrap();
        let jit = Jit::with_options(options(perf.clone())).unwrap();
        let has = |name: &str| String::from_utf8_lossy(&std::fs::read(perf.path()).unwrap()).contains(name);
        let (_func, mut status) = (spinner(&jit, "in_parent"), -1);
        // SAFETY: no other thread is at work, and the child ends without returning.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                spinner(&jit, "in_child");
                libc::_exit((!has("in_child") || has("in_parent")).into());
            }
            libc::waitpid(child, &mut status, 0);
        }
        assert!(status == 0 && has("in_parent") && !has("in_child"));
    };
    // A fork is sound only in a process that runs no other test.
    let folder = tempfile::tempdir().unwrap();
    watch(Command::new("env").current_dir(&folder), subject);
}

#[test]
fn a_missing_folder_is_an_error_that_names_it() {
    let error = Perf::new("/no/such/folder").unwrap_err().to_string();
    assert!(error.starts_with("cannot write perf's jitdump to /no/such/folder: "), "{error}");
}
