//! Compiled code as the real unwinder, gdb and perf see it.

mod gdb;
mod perf;
mod stepping;
mod unwinding;

use davit_jit_runtime::{Type::I64, *};
use std::process::Command;
use std::sync::Arc;

fn options(listener: impl Listener + 'static) -> Options {
    Options {
        listeners: vec![Arc::new(listener)],
        threads: Threads::Count(1),
        verify: true,
        ..Options::default()
    }
}

fn call(func: &Func, args: &[u64]) -> Result<u64, Trap> {
    let mut words = args.to_vec();
    // SAFETY: the tests' functions only compute and call each other.
    unsafe { func.call(&mut words) }.map(|()| words[0])
}

/// A function called `host` of `params` words and one result.
fn host(
    jit: &Jit,
    params: usize,
    function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
) -> Func {
    // SAFETY: the closures stay within the headroom, and give any integer.
    unsafe { jit.host_function("host", Signature::new(vec![I64; params], [I64]), function) }.unwrap()
}

/// Compiles `text`, whose positions are its lines. Its import `callee`, if it has one, is `callee`.
fn compile(jit: &Jit, text: &str, callee: Option<&Func>) -> Module {
    let (module, mut imports) = (ir::text::parse(text).unwrap(), Imports::new());
    callee.into_iter().for_each(|callee| _ = imports.func("callee", callee));
    jit.compile_module_with(&FunctionList::new(module.decls, module.functions), &imports).unwrap()
}

/// Set in the process that a tool is watching.
const WATCHED: &str = "DAVIT_TEST_WATCHED";

/// Has `tool` run the current test again. In that process this runs `subject` and gives `None`.
fn watch(tool: &mut Command, subject: impl FnOnce()) -> Option<String> {
    if std::env::var_os(WATCHED).is_some() {
        subject();
        return None;
    }
    let test = std::thread::current().name().unwrap().to_owned();
    tool.arg(std::env::current_exe().unwrap()).args([&test, "--exact", "--include-ignored"]);
    let printed = output(tool.env(WATCHED, "1"));
    assert!(printed.contains("1 passed"), "{printed}");
    Some(printed)
}

/// Both outputs of a command that must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{command:?}: {printed}");
    printed
}
