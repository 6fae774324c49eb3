//! Exits, invalidation and roots.

use davit_interp::{Interpreter, Stop};
use davit_ir_core::*;
use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

fn call(interpreter: &mut Interpreter, module: &text::Module, args: &[u64]) -> Result<Vec<u64>, Stop> {
    // SAFETY: these functions touch only their own slots.
    unsafe { interpreter.call(module.decls.find("f").unwrap(), args) }
}

#[test]
fn an_exit_hands_over_frames_and_returns_the_handlers_result() {
    let module = text::parse(
        "func inner(x: i32, r: ref) -> i32 {
            field = ptr_add r, 24
            leaf = object 1(r owned)
            pair = object 2(leaf, leaf tag 3)
            outer = snapshot [7, 8](pair)
            state = snapshot [9, 10](x, field, leaf) in outer
            guard x, state, reason 5, id 6
            ret x
        }
        func f(x: i32, r: ref) -> i32 {
            y = call inner(x, r)
            z = add y, 1
            ret z
        }",
    )
    .unwrap();
    let (plain, owned) = (Note::default(), Note { owned: true, tag: 0 });
    let expected = |base| Deopt {
        id: ExitId(6),
        reason: Reason(5),
        position: SourcePos(7),
        frames: vec![
            ExitFrame {
                resume: Resume { function: 7, position: 8 },
                values: vec![(Datum::Object(1), plain)],
            },
            ExitFrame {
                resume: Resume { function: 9, position: 10 },
                values: [Datum::Word(Type::I32, 0), Datum::Interior { base, offset: 24 }, Datum::Object(0)]
                    .map(|datum| (datum, plain))
                    .into(),
            },
        ],
        objects: vec![
            VirtualObject { shape: 1, fields: vec![(Datum::Word(Type::Ref, base), owned)] },
            VirtualObject {
                shape: 2,
                fields: vec![(Datum::Object(0), plain), (Datum::Object(0), Note { tag: 3, ..plain })],
            },
        ],
    };
    let mut interpreter = Interpreter::new(&module.functions).unwrap();
    assert_eq!(call(&mut interpreter, &module, &[0, 64]), Err(Stop::Exit(expected(64).into())));
    interpreter.on_exit(|exit| {
        exit.visit_roots(|word| *word += 64);
        Ok(vec![if exit.deopt == expected(128) { 40 } else { 50 }])
    });
    assert_eq!([0, 2].map(|x| call(&mut interpreter, &module, &[x, 64])), [Ok(vec![41]), Ok(vec![3])]);
    interpreter.force_exits(|_, id| id == ExitId(6));
    assert_eq!(call(&mut interpreter, &module, &[2, 64]), Ok(vec![51]));
}

#[test]
fn invalidation_reaches_a_call_that_is_under_way() {
    let module = text::parse(
        "import g(i32) -> i32
        func f(x: i32) -> i32 {
            before = snapshot [0, 1](x)
            during_call before
            y = call g(x)
            after = snapshot [0, 2](y)
            patch_point after
            ret y
        }",
    )
    .unwrap();
    let mut interpreter = Interpreter::new(&module.functions).unwrap();
    interpreter.import_with(FuncId::new(0), |context, args| {
        assert_eq!(context.described()[0].frames[0].values[0].0.bits(), Some(args[0]));
        if args[0] == 2 {
            context.invalidate(FuncId::new(1));
        }
        Ok(vec![10 * args[0]])
    });
    interpreter.on_exit(|exit| Ok(vec![exit.deopt.frames[0].values[0].0.bits().unwrap() + 1]));
    assert_eq!([1, 2, 3].map(|x| call(&mut interpreter, &module, &[x]).unwrap()[0]), [10, 21, 31]);
}

#[test]
fn a_collection_sees_exactly_the_live_roots() {
    let source = "reference global
        import collect()
        func f(dead: ref, used: ref, kept: ref, described: ref, stored: ref, base: ref) -> (ref, ref, ptr, ref) {
            slot = slot_addr 16, align 8, traced
            store [slot + 8], stored
            inside = untag base, -2
            state = snapshot [0, 0](described)
            call collect()
            keep_alive kept
            patch_point state
            again = load.ref [slot + 8]
            ret used, again, inside, $global
        }";
    let run = |source: &str| {
        let (module, seen) = (text::parse(source).unwrap(), RefCell::new(Vec::new()));
        module.decls.references[RefId::new(0)].cell.store(70, Relaxed);
        let mut interpreter = Interpreter::new(&module.functions).unwrap();
        interpreter.import_with(FuncId::new(0), |context, _| {
            context.visit_roots(|word| seen.borrow_mut().push(std::mem::replace(word, *word + 100)));
            Ok(vec![])
        });
        (call(&mut interpreter, &module, &[10, 20, 30, 40, 50, 61]), seen.take())
    };
    assert_eq!(run(source), (Ok(vec![120, 150, 160, 170]), vec![20, 30, 40, 61, 0, 50, 70]));
    let broken = run(&source.replace("call collect()", "call collect() no_collect")).0;
    assert!(broken.unwrap_err().to_string().contains("promises not to collect"));
}

#[test]
fn a_load_that_nothing_needs_does_not_read_through_its_stale_address() {
    let source = "import collect()
        func f(moved: ref) -> i32 {
            call collect()
            _ = load.ref [moved]
            ret 7
        }";
    let module = text::parse(source).unwrap();
    let mut interpreter = Interpreter::new(&module.functions).unwrap();
    interpreter.import(FuncId::new(0), |_| Ok(vec![]));
    assert_eq!(call(&mut interpreter, &module, &[8]), Ok(vec![7]));
}
