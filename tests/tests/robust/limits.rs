//! What is past a limit is refused with an error that names it, and the engine goes on.

use crate::settings;
use davit_jit_runtime::Type::*;
use davit_jit_runtime::*;

fn refusal(build: impl Fn(&mut Builder, Value)) -> String {
    let errors = settings().map(|options| {
        let (jit, mut b) =
            (Jit::with_options(options).unwrap(), Builder::new("f", Signature::new([I64], [])));
        let x = b.param(0);
        build(&mut b, x);
        b.ret(&[]);
        let error = jit.compile_with(&mut b, Imports::new().allow_missing()).unwrap_err().to_string();
        b.begin(&b.func().decls.clone(), FuncId::new(0));
        b.ret(&[]);
        jit.compile(&mut b).unwrap();
        error
    });
    assert!(errors.iter().all(|error| *error == errors[0]), "{errors:?}");
    errors[0].clone()
}

#[test]
fn signatures() {
    let error = refusal(|b, x| {
        let callee = b.declare().import("wide", Signature::new([I64; 4097], []));
        b.call(callee, &[x; 4097]);
    });
    assert!(error.contains("has a signature of over 4096 parameters or results"), "{error}");
}

#[test]
fn stack_slots() {
    let error = refusal(|b, _| (0..1 << 12).for_each(|_| _ = b.stack_slot(1 << 20, 1)));
    assert!(error.ends_with("its stack slots take more than 1073741824 bytes"), "{error}");
}

#[test]
fn one_snapshot() {
    let error = refusal(|b, x| {
        let snapshot = b.snapshot(Resume::default(), &vec![x; 70_000]);
        b.guard(x, snapshot, Reason(0));
    });
    assert!(error.ends_with("its snapshot has over 60000 values"), "{error}");
}

/// The input is small, but each exit describes all of its snapshot.
#[test]
fn all_snapshots() {
    let error = refusal(|b, x| {
        let snapshot = b.snapshot(Resume::default(), &vec![x; 50_000]);
        (0..100_000).for_each(|_| _ = b.patch_point(snapshot, Reason(0)));
    });
    assert!(error.ends_with("the snapshots of all exits and calls have over 16777216 values"), "{error}");
}

/// The input is small, but each call reports every reference.
#[test]
fn all_stack_maps() {
    let error = refusal(|b, x| {
        let (callee, base) = (b.declare().import("collect", Signature::default()), b.bitcast(Ptr, x));
        let references: Vec<_> = (0..10_000).map(|index| b.load(Ref, base, 8 * index)).collect();
        (0..10_000).for_each(|_| _ = b.call(callee, &[]));
        references.into_iter().for_each(|reference| b.keep_alive(reference));
    });
    assert!(error.ends_with("the stack maps of all safepoints have over 67108864 references"), "{error}");
}

#[test]
fn values_and_operands() {
    let mut b = Builder::new("f", Signature::new([I64], []));
    let (callee, args) = (b.declare().import("wide", Signature::new([I64; 4096], [])), [b.param(0); 4096]);
    let calls =
        (0..1 << 15).take_while(|_| b.call(callee, &args).is_empty() && b.check_size().is_ok()).count();
    b.ret(&[]);
    let error = b.finish().err().unwrap();
    assert_eq!(
        (calls, &*error.cause),
        ((1 << 26) / 4097, "it has more than 67108864 values, listed operands and assignments")
    );
}

#[test]
#[ignore = "takes 2 GB of memory"]
fn code() {
    use codegen::custom::Instruction;

    let mut options = Options::default();
    options.target.define("padding", Instruction::new(|code| code.extend(&vec![0x90; (1 << 30) + 1])));
    let (jit, mut b) = (Jit::with_options(options).unwrap(), Builder::new("f", Signature::default()));
    let padding = b.declare().import("padding", Signature::default());
    (0..100).for_each(|_| _ = b.call(padding, &[]));
    b.ret(&[]);
    let error = jit.compile(&mut b).unwrap_err().to_string();
    assert!(error.ends_with("its code is over 1 GB"), "{error}");
}
