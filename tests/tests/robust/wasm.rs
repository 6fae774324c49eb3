//! Each function is validated and compiled on a small stack, and must give its result for 1.

use crate::{SIZE as N, each, inputs, on_small_stack, settings};
use davit_wasm::{Engine, Imports, Module, Store, Val};

fn check(body: &str, expected: usize) {
    let bytes = wat::parse_str(format!(r#"(func (export "f") (param i32) (result i32) {body})"#)).unwrap();
    for options in settings() {
        let engine = Engine::new(options).unwrap();
        let (module, mut store) =
            (on_small_stack(|| Module::new(&engine, &bytes).unwrap()), Store::new(&engine));
        let instance = store.instantiate(&module, &Imports::default()).unwrap();
        assert_eq!(store.invoke(instance, "f", &[Val::I32(1)]).unwrap(), [Val::I32(expected as i32)]);
    }
}

fn nest(open: &str, middle: &str, close: &str) -> String {
    format!("{} {middle} {} local.get 0", open.repeat(N), close.repeat(N))
}

const COUNT: &str = " local.get 0 i32.const 1 i32.add local.set 0 ";

inputs! {
    check;
    blocks: nest("block local.get 0 i32.eqz br_if 0 ", "", &format!("{COUNT} end ")) => N + 1;
    conditions: nest(&format!("local.get 0 if {COUNT}"), "", "else i32.const 7 local.set 0 end ") => N + 1;
    loops: nest(&format!("loop {COUNT}"), "", "local.get 0 i32.eqz br_if 0 end ") => N + 1;
    dead_code: nest("block br 0 ", "", "end ") => 1;
    operands: nest("local.get 0 ", "", "i32.add ").replacen("", "local.get 0 ", 1) + " i32.mul" => N + 1;
    table: nest("block ", &format!("local.get 0 br_table {}", each(N, |i| format!("{i} "))), &format!("end {COUNT}")) => N;
    locals: format!("(local {})", "i32 ".repeat(N))
        + &each(N, |i| format!("local.get {i} if local.get {i} local.set {} end ", i + 1))
        + &format!("local.get {N}") => 1;
}
