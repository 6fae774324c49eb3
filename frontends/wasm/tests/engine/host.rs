//! Host functions, and values that cross the boundary.

use std::panic::{AssertUnwindSafe, catch_unwind};

use davit_wasm::ValType::I32;
use davit_wasm::{Caller, Error, FuncType, Instance, TrapKind, Val};

use crate::World;

/// An instance whose export `f` adds one to what `callback` makes of its argument.
fn calling(callback: impl Fn(&mut Caller, i32) -> Result<Val, Error> + 'static) -> (World, Instance) {
    let mut world = World::new();
    let func = world.store.new_func(FuncType::new([I32], [I32]), move |caller, args, results| {
        callback(caller, args[0].bits() as i32).map(|result| results[0] = result)
    });
    world.imports.define("host", "f", func.unwrap());
    let instance = world.add(
        r#"(import "host" "f" (func $host (param i32) (result i32))) (memory 1) (data (i32.const 0) "\05")
        (func (export "f") (param i32) (result i32) (i32.add (call $host (local.get 0)) (i32.const 1)))"#,
    );
    (world, instance.unwrap())
}

#[test]
fn every_type_crosses_both_ways_with_its_bits() {
    let mut world = World::new();
    let nothing = world.store.new_func(FuncType::new([], []), |_, _, _| Ok(())).unwrap();
    let values = [
        Val::I32(-1),
        Val::I64(i64::MIN),
        Val::F32(f32::from_bits(0xff80_0001)),
        Val::F64(-0.0),
        Val::FuncRef(Some(nothing)),
        Val::FuncRef(None),
        Val::ExternRef(Some(u32::MAX)),
        Val::ExternRef(Some(0)),
    ]
    .repeat(5);
    let types = || values.iter().map(|value| value.ty());
    let echo = world.store.new_func(FuncType::new(types(), types()), |_, args, results| {
        results.copy_from_slice(args);
        Ok(())
    });
    world.imports.define("host", "echo", echo.unwrap());
    let list: String = types().map(|ty| format!(" {ty}")).collect();
    let gets: String = (0..values.len()).map(|index| format!("local.get {index} ")).collect();
    let instance = world.add(&format!(
        r#"(type (func (param{list}) (result{list}))) (import "host" "echo" (func (type 0)))
        (func (export "f") (type 0) {gets} call 0)"#
    ));
    let results = world.store.invoke(instance.unwrap(), "f", &values).unwrap();
    let exactly = |values: &[Val]| Vec::from_iter(values.iter().map(|value| (value.ty(), value.bits())));
    assert_eq!(exactly(&results), exactly(&values));
}

#[test]
fn a_callback_sees_its_importers_memory() {
    let (mut world, instance) = calling(|caller, _| {
        Ok(Val::I32(caller.memory(caller.importer_memory().unwrap()).unwrap()[0].into()))
    });
    assert_eq!(world.int(instance, "f", &[0]), 6);
}

#[test]
fn a_callback_can_call_back_until_the_stack_runs_out() {
    let (mut world, instance) = calling(|caller, depth| match depth {
        0 => Ok(Val::I32(0)),
        _ => {
            let f = caller.exported_func(caller.importer().unwrap(), "f")?;
            Ok(caller.call(f, &[Val::I32(depth - 1)])?[0])
        }
    });
    assert_eq!(world.trap(instance, "f", &[-1]).kind, TrapKind::StackOverflow);
    assert_eq!(world.int(instance, "f", &[20]), 21);
}

#[test]
fn errors_and_panics_come_out_of_the_call_and_leave_the_store_usable() {
    let (mut world, instance) = calling(|_, case| match case {
        0 => Err(Error::Host("refused".into())),
        1 => panic!("in the host"),
        2 => Ok(Val::I64(0)),
        _ => Ok(Val::I32(case)),
    });
    assert!(
        matches!(world.call(instance, "f", &[0]), Err(Error::Host(error)) if error.to_string() == "refused")
    );
    let panic = catch_unwind(AssertUnwindSafe(|| world.call(instance, "f", &[1]))).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"in the host"));
    let error = world.call(instance, "f", &[2]).unwrap_err();
    assert_eq!(error.to_string(), "the host function's results must be (i32), but are (i64)");
    assert_eq!(world.int(instance, "f", &[3]), 4);
}

#[test]
fn the_hosts_mistakes_are_errors() {
    let (mut world, instance) = calling(|_, n| Ok(Val::I32(n)));
    let error = world.call(instance, "f", &[1, 2]).unwrap_err();
    assert_eq!(error.to_string(), "the arguments must be (i32), but are (i32, i32)");
    assert!(matches!(world.call(instance, "g", &[]), Err(Error::Usage(_))));

    let [constant, variable] = [false, true].map(|mutable| world.store.new_global(Val::I32(1), mutable));
    assert!(world.store.set_global(constant, Val::I32(2)).is_err());
    assert!(world.store.set_global(variable, Val::F32(2.0)).is_err());
    world.store.set_global(variable, Val::I32(2)).unwrap();
    assert_eq!([constant, variable].map(|global| world.store.global(global)), [Val::I32(1), Val::I32(2)]);
}

#[test]
fn safe_code_cannot_add_a_pass() {
    use davit_wasm::jit::{Body, OptLevel, Pass};
    use davit_wasm::{Engine, Options};
    struct Idle;
    impl Pass for Idle {
        fn name(&self) -> &'static str {
            "idle"
        }

        fn run(&mut self, _: &mut Body, _: &dyn davit_wasm::jit::Source) {}
    }
    let mut options = Options::default();
    options.pipeline.push(OptLevel::ALL, || Idle);
    assert!(
        matches!(Engine::new(options.clone()), Err(Error::Usage(cause)) if cause.contains("with_passes"))
    );
    // SAFETY: the pass does nothing.
    assert!(unsafe { Engine::with_passes(options) }.is_ok());
}
