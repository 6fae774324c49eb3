//! Dropping a store gives back all that it holds. This test has a process to itself, as it reads the
//! process's size.

use std::rc::Rc;

use davit_wasm::jit::Threads;
use davit_wasm::{Engine, FuncType, Imports, Limits, Module, Options, Store};

fn address_space_bytes() -> u64 {
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
    sizes.split(' ').next().unwrap().parse::<u64>().unwrap() * 4096
}

#[test]
fn a_dropped_store_leaves_no_mapping_and_no_callback() {
    let engine = Engine::new(Options { threads: Threads::Count(1), ..Options::default() }).unwrap();
    let [owner, borrower] = [
        r#"(module (import "host" "f" (func)) (memory 1) (table (export "table") 1 funcref)
            (global (mut i32) (i32.const 0)) (start 0))"#,
        r#"(module (import "host" "memory" (memory 1)) (import "owner" "table" (table 1 funcref))
            (func $trap unreachable) (elem (i32.const 0) $trap) (start $trap))"#,
    ]
    .map(|text| wat::parse_str(text).unwrap());
    let token = Rc::new(());
    let cycle = || {
        let (mut store, mut imports, held) = (Store::new(&engine), Imports::default(), token.clone());
        let callback = store.new_func(FuncType::new([], []), move |_, _, _| {
            assert_eq!(Rc::strong_count(&held), 2);
            Ok(())
        });
        imports.define("host", "f", callback.unwrap());
        imports.define("host", "memory", store.new_memory(Limits { min: 1, max: None }).unwrap());
        let instance = store.instantiate(&Module::new(&engine, &owner).unwrap(), &imports).unwrap();
        imports.define_instance("owner", &store, instance);
        assert!(store.instantiate(&Module::new(&engine, &borrower).unwrap(), &imports).is_err());
    };

    cycle();
    let before = address_space_bytes();
    (0..1000).for_each(|_| cycle());
    // One page lost in each cycle would be four times this.
    assert!(address_space_bytes() < before + (1 << 20));
    assert_eq!(Rc::strong_count(&token), 1);
}
