//! What handles check, and what they keep alive.

use crate::*;
use Type::*;

fn increment(jit: &Jit) -> Func {
    let mut b = build("increment", Signature::new([I64], [I64]), |b, params| {
        let one = b.iconst(I64, 1);
        vec![b.add(params[0], one)]
    });
    jit.compile(&mut b).unwrap()
}

#[test]
fn wrong_types_and_too_few_words_are_errors() {
    let func = increment(&jit());
    // SAFETY: the function only computes.
    let (typed, untyped) = unsafe { (func.typed::<(i32, f64), ()>(), func.call(&mut [])) };
    let message = "`increment` has the signature (i64) -> (i64), but is used as (i32, f64) -> ()";
    assert_eq!(typed.unwrap_err().to_string(), message);
    assert_eq!(untyped.unwrap_err().to_string(), "calling `increment` takes 1 words, but 0 are given");
}

#[test]
fn a_handle_outlives_its_engine_and_moves_between_threads() {
    fn shared<T: Clone + Send + Sync + 'static>(value: T) -> T {
        value
    }
    let func = shared(forward_to(&shared(jit()), CallConv::FAST, &increment(&jit())));
    // SAFETY: the function only computes.
    let typed = shared(unsafe { func.typed::<u64, u64>() }.unwrap());
    drop(func);
    assert_eq!(std::thread::spawn(move || typed.call(1).unwrap()).join().unwrap(), 2);
}

#[test]
fn code_keeps_its_constant_data() {
    let mut b = build("index", Signature::new([I64], [I8]), |b, params| {
        let data = b.declare().constant("table", vec![9; 1 << 20]);
        let table = b.data_addr(data);
        let address = b.ptr_add(table, params[0]);
        vec![b.load(I8, address, 0)]
    });
    let func = jit().compile(&mut b).unwrap();
    let decls = Arc::downgrade(&b.func().decls);
    drop(b);
    assert_eq!((call(&func, &[1000]).unwrap(), decls.strong_count()), (vec![9], 1));
    drop(func);
    assert_eq!(decls.strong_count(), 0);
}

#[test]
fn a_long_chain_of_imports_lives_and_goes_with_its_last_handle() {
    let (jit, token) = (jit(), Arc::new(5));
    let held = token.clone();
    let mut func = host_function(&jit, Signature::new([], [I64]), move |words| {
        words[0] = *held;
        Ok(())
    });
    for _ in 0..5000 {
        func = forward_to(&jit, CallConv::FAST, &func);
    }
    assert_eq!((call(&func, &[]).unwrap(), Arc::strong_count(&token)), (vec![5], 2));
    on_stack(64 << 10, move || drop(func));
    assert_eq!(Arc::strong_count(&token), 1);
}

#[test]
fn imports_are_checked() {
    let jit = jit();
    let link =
        |imports: &Imports| jit.compile_with(&mut forwarder(CallConv::FAST, &Signature::default()), imports);
    let missing = "nothing is supplied for the import `callee`";
    assert_eq!(link(&Imports::new()).unwrap_err().to_string(), missing);
    assert_eq!(call(&link(Imports::new().allow_missing()).unwrap(), &[]).unwrap_err().to_string(), missing);

    let mut imports = Imports::new();
    let wrong = link(imports.func("callee", &increment(&jit))).unwrap_err();
    assert_eq!(wrong.to_string(), "`callee` has the signature (i64) -> (i64), but is used as () -> ()");
    let right = host_function(&jit, Signature::default(), |_| Ok(()));
    assert!(link(imports.func(FuncId::new(1), &right)).is_ok(), "an id takes precedence");
}

#[test]
fn an_import_may_be_gigabytes_away() {
    let callee = increment(&jit());
    // A new engine maps 8 MB, which take no memory until they are written.
    let mut callers = vec![];
    while callers.last().is_none_or(|last: &Func| last.address().abs_diff(callee.address()) < 5 << 29) {
        callers.push(forward_to(&jit(), CallConv::FAST, &callee));
    }
    assert_eq!(call(callers.last().unwrap(), &[1]).unwrap(), [2]);
}

#[test]
fn a_forked_child_runs_traps_and_compiles() {
    let jit = jit();
    let (func, failing) =
        (increment(&jit), host_function(&jit, Signature::default(), |_| Err(Trap::host("no"))));
    let works = |func: &Func| call(func, &[1]).is_ok_and(|results| results == [2]);
    assert!(works(&func));
    let mut status = -1;
    // SAFETY: the child uses only the allocator and the engine, which both prepare for a fork.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            let inherited = works(&func) && call(&failing, &[]).is_err();
            drop(func);
            let new = (0..10_000).all(|_| works(&forward_to(&jit, CallConv::C, &increment(&jit))));
            libc::_exit((!(inherited && new)).into());
        }
        libc::waitpid(pid, &mut status, 0);
    }
    assert!(status == 0 && works(&func));
}
