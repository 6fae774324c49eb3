//! Compiling a source's functions in parallel.

use crate::*;
use Type::*;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

fn with_threads(threads: Threads) -> Jit {
    Jit::with_options(Options { threads, ..options() }).unwrap()
}

fn declarations(count: usize) -> Declarations {
    let mut decls = Declarations::default();
    for index in 0..count {
        decls.function(format!("f{index}"), Signature::new([I64], [I64]));
    }
    decls
}

/// Mixes its parameter for a number of rounds that depends on `id`, and passes it to the previous function.
fn link_of_chain(id: FuncId, b: &mut Builder) -> Result<(), SourceError> {
    let mut x = b.param(0);
    for round in 0..id.index() % 50 {
        let count = b.iconst(I64, round as i64 + 1);
        let rotated = b.rotl(x, count);
        let product = b.mul(x, rotated);
        x = b.add(product, count);
    }
    let result = if id.index() == 0 { x } else { b.call(FuncId::new(id.index() - 1), &[x])[0] };
    b.ret(&[result]);
    Ok(())
}

fn chain_result(count: usize, x: u64) -> u64 {
    let rounds = (0..count).rev().flat_map(|index| 1..=index as u32 % 50);
    rounds.fold(x, |x, count| x.wrapping_mul(x.rotate_left(count)).wrapping_add(count.into()))
}

#[test]
fn any_number_of_threads_gives_the_same_bytes() {
    let source = source(declarations(600), link_of_chain);
    let images = [1, 2, 5].map(|count| {
        let module = with_threads(Threads::Count(count)).compile_module(&source).unwrap();
        let (first, last) = (module.func(FuncId::new(0)).unwrap(), module.find("f599").unwrap());
        assert_eq!(call(&last, &[3]).unwrap(), [chain_result(600, 3)]);
        assert_eq!(module.code_bytes(), module.funcs().map(|func| func.code().len()).sum());
        module
            .funcs()
            .map(|func| (func.address() - first.address(), func.code().to_vec()))
            .collect::<Vec<_>>()
    });
    assert!(images[0] == images[1] && images[0] == images[2]);
}

#[test]
fn functions_are_built_on_the_chosen_threads() {
    let builders = |jit: Jit| {
        let names = Mutex::new(BTreeSet::new());
        let source = source(declarations(50), |id, b| {
            names.lock().unwrap().insert(std::thread::current().name().map(String::from));
            link_of_chain(id, b)
        });
        jit.compile_module(&source).unwrap();
        Vec::from_iter(names.into_inner().unwrap().into_iter().map(Option::unwrap))
    };
    let pool = Arc::new(
        rayon::ThreadPoolBuilder::new().num_threads(3).thread_name(|_| "ours".into()).build().unwrap(),
    );
    assert_eq!(builders(with_threads(Threads::Pool(pool.clone()))), ["ours"]);
    assert_eq!(pool.install(|| builders(jit())), ["ours"]);
    assert_eq!(builders(with_threads(Threads::Count(1))), [std::thread::current().name().unwrap()]);
    assert!(builders(with_threads(Threads::Count(2))).iter().all(|name| name.starts_with("davit-")));
}

#[test]
fn the_lowest_failure_is_reported() {
    let source = source(declarations(200), |id, b| match id.index() {
        41 => Err("refused".into()),
        42.. => Ok(()),
        _ => link_of_chain(id, b),
    });
    for count in [1, 2, 4] {
        let error = with_threads(Threads::Count(count)).compile_module(&source).unwrap_err();
        assert_eq!(error.to_string(), "in function `f41`: refused");
    }
}

#[test]
fn a_source_must_build_what_it_is_asked_for() {
    let mistakes: [fn(&mut Builder); 3] = [
        |b| b.begin(&b.func().decls.clone(), FuncId::new(1)),
        |b| b.begin(&Arc::new(declarations(2)), FuncId::new(0)),
        |b| _ = b.declare().import("extra", Signature::default()),
    ];
    for mistake in mistakes {
        let source = source(declarations(2), |_, b| {
            mistake(b);
            b.ret(&[b.param(0)]);
            Ok(())
        });
        assert!(matches!(jit().compile_module(&source), Err(Error::WrongFunction(name)) if name == "f0"));
    }
}

#[test]
fn a_panicking_source_leaves_the_engine_usable() {
    for count in [1, 2] {
        let jit = with_threads(Threads::Count(count));
        let bad =
            source(
                declarations(20),
                |id, b| if id.index() == 7 { panic!("seven") } else { link_of_chain(id, b) },
            );
        let payload = catch_unwind(AssertUnwindSafe(|| jit.compile_module(&bad))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"seven"));
        let module = jit.compile_module(&source(declarations(20), link_of_chain)).unwrap();
        assert_eq!(call(&module.find("f19").unwrap(), &[3]).unwrap(), [chain_result(20, 3)]);
    }
}

#[test]
fn imports_can_stand_between_local_functions() {
    let (jit, mut decls) = (jit(), declarations(1));
    let import = decls.import("double", Signature::new([I64], [I64]));
    let last = decls.function("last", Signature::new([I64], [I64, Ptr]));
    let source = source(decls, |id, b| {
        if id == last {
            let results = [b.call(FuncId::new(0), &[b.param(0)])[0], b.func_addr(last)];
            b.ret(&results);
        } else {
            let results = b.call(import, &[b.param(0)]);
            b.ret(&results);
        }
        Ok(())
    });
    assert!(matches!(jit.compile_module(&source), Err(Error::MissingImport(name)) if name == "double"));

    // SAFETY: the closure only computes.
    let double = unsafe { jit.typed_host_function("double", CallConv::FAST, |x: u64| Ok(2 * x)) }.unwrap();
    let module = jit.compile_module_with(&source, Imports::new().func(import, &double)).unwrap();
    assert_eq!(call(&module.func(last).unwrap(), &[4]).unwrap(), [8, module.address(last).unwrap() as u64]);
    assert!(module.func(import).is_none());
}

#[test]
fn a_module_can_be_empty() {
    let module = jit().compile_module(&source(declarations(0), link_of_chain)).unwrap();
    assert_eq!((module.funcs().len(), module.code_bytes()), (0, 0));
}

#[test]
fn complete_functions_are_a_source() {
    let decls = Arc::new(declarations(3));
    let complete = |index| {
        let mut b = Builder::default();
        b.begin(&decls, FuncId::new(index));
        link_of_chain(FuncId::new(index), &mut b).unwrap();
        b.finish().unwrap().func().clone()
    };
    let compile = |ids: &[usize]| {
        jit().compile_module(&FunctionList::new(decls.clone(), ids.iter().copied().map(complete).collect()))
    };
    assert_eq!(call(&compile(&[2, 0, 1]).unwrap().find("f2").unwrap(), &[3]).unwrap(), [chain_result(3, 3)]);
    assert_eq!(
        compile(&[2, 0]).unwrap_err().to_string(),
        "in function `f1`: it is declared, but has no body"
    );
}
