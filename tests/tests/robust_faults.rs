//! A failure leaves the engine usable and leaks nothing. This test has a process to itself, since it counts the
//! process's memory and lowers its limits. A panicking pass has its test in `jit-runtime`.

use cap::Cap;
use davit_jit_runtime::{ir::text, *};
use davit_wasm as wasm;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::alloc::System;
use std::fs;

#[global_allocator]
static ALLOCATOR: Cap<System> = Cap::new(System, usize::MAX);

/// Compiles `text` after a function that is sound, and calls that.
fn compile(jit: &Jit, text: &str) -> Result<u32, Error> {
    let module = text::parse(&format!("func f() -> i32 {{\nret 7\n}}\n{text}")).unwrap();
    let module = jit.compile_module(&FunctionList::new(module.decls, module.functions))?;
    // SAFETY: the function touches no memory.
    Ok(unsafe { module.find("f").unwrap().typed::<(), u32>() }?.call(()).unwrap())
}

fn address_space() -> u64 {
    fs::read_to_string("/proc/self/statm").unwrap().split(' ').next().unwrap().parse::<u64>().unwrap() * 4096
}

/// Runs `work` with no file descriptor to spare, and then with too little address space for `mmap`.
fn starved(work: impl Fn()) {
    for (resource, most) in [(Resource::Nofile, 0), (Resource::As, address_space() + (1 << 20))] {
        let old = getrlimit(resource);
        setrlimit(resource, Rlimit { current: Some(most), ..old }).unwrap();
        work();
        setrlimit(resource, old).unwrap();
    }
}

fn fail_in_every_way(jit: &Jit, engine: &wasm::Engine) {
    for (text, cause) in [
        ("func g() {\nret 1:i8\n}", "match the signature"),
        ("declare g()", "has no body"),
        ("import g()", "`g`"),
        ("func g() conv 99 {\nret\n}", "convention"),
        (&format!("func g() {{\n{}ret\n}}", "nop\n".repeat(5000)), "budget"),
    ] {
        let error = compile(jit, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(compile(jit, "").unwrap(), 7);

    // A new engine has no memory for code yet.
    let fresh = Jit::with_options(Options { threads: Threads::Count(1), ..Options::default() }).unwrap();
    starved(|| assert!(matches!(compile(&fresh, ""), Err(Error::Heap(HeapError::System(_))))));
    assert_eq!(compile(&fresh, "").unwrap(), 7);

    assert!(wasm::Module::new(engine, &wat::parse_str("(func) (func i32.add)").unwrap()).is_err());
    let module = wasm::Module::new(engine, &wat::parse_str("(memory 1) (func)").unwrap()).unwrap();
    let instantiate = || wasm::Store::new(engine).instantiate(&module, &wasm::Imports::default());
    starved(|| assert_eq!(instantiate().is_ok(), getrlimit(Resource::Nofile).current == Some(0)));
    instantiate().unwrap();
}

#[test]
fn failures_leave_nothing_behind() {
    let options = Options { threads: Threads::Count(2), code_budget: Some(4096), ..Options::default() };
    let engine = wasm::Engine::new(options.clone()).unwrap();
    let jit = Jit::with_options(options).unwrap();
    let held_after = |rounds| {
        (0..rounds).for_each(|_| fail_in_every_way(&jit, &engine));
        let mappings = fs::read_to_string("/proc/self/maps").unwrap().matches("davit-code").count();
        let files = fs::read_dir("/proc/self/fd").unwrap().count();
        (
            [jit.code_in_use(), engine.jit().code_in_use(), mappings, files],
            ALLOCATOR.allocated(),
            address_space(),
        )
    };
    let (early, late) = (held_after(10), held_after(100));
    assert_eq!(late.0, early.0);
    // The heap keeps a list of freed ranges, which grows until it is a batch.
    assert!(late.1 < early.1 + (8 << 10) && late.2 < early.2 + (1 << 20), "{early:?}, then {late:?}");
}
