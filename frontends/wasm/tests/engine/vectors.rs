//! Vectors where they meet the host, globals and the end of memory.

use davit_wasm::{Extern, FuncType, TrapKind, Val};

use crate::World;

fn vector(seed: u8) -> Val {
    Val::V128(u128::from_le_bytes(std::array::from_fn(|index| seed.wrapping_add(13 * index as u8))))
}

#[test]
fn many_vectors_among_scalars_pass_to_and_from_the_host() {
    let args: Vec<_> = (0..12).flat_map(|n| [vector(n), Val::I32(n.into()), Val::F64(n.into())]).collect();
    let reversed: Vec<_> = args.iter().rev().copied().collect();
    let ty = FuncType::new(args.iter().map(|arg| arg.ty()), reversed.iter().map(|result| result.ty()));
    let mut world = World::new();
    let reverse = world.store.new_func(ty, |_, args, results| {
        results.iter_mut().zip(args.iter().rev()).for_each(|(result, &arg)| *result = arg);
        Ok(())
    });
    world.imports.define("host", "reverse", reverse.unwrap());
    let ty = format!("(param {}) (result {})", "v128 i32 f64 ".repeat(12), "f64 i32 v128 ".repeat(12));
    let gets: String = (0..args.len()).map(|index| format!("local.get {index} ")).collect();
    for call in ["call", "return_call"] {
        let fields =
            format!(r#"(import "host" "reverse" (func {ty})) (func (export "f") {ty} {gets} {call} 0)"#);
        let instance = world.add(&fields).unwrap();
        assert_eq!(world.store.invoke(instance, "f", &args).unwrap(), reversed);
    }
}

#[test]
fn every_kind_of_global_holds_a_whole_vector() {
    let mut world = World::new();
    let (fixed, varying) =
        (world.store.new_global(vector(1), false), world.store.new_global(vector(2), true));
    world.imports.define("host", "fixed", fixed).define("host", "varying", varying);
    let instance = world
        .add(
            r#"(import "host" "fixed" (global v128)) (import "host" "varying" (global (mut v128)))
            (global (export "own") (mut v128) (global.get 0)) (global (mut i32) (i32.const 7))
            (global v128 (v128.const i64x2 1 2))
            (func (export "swap") (result v128 i32 v128)
                global.get 1 global.get 2 global.set 1 global.set 2 global.get 0 global.get 3 global.get 4)"#,
        )
        .unwrap();
    let own = world.store.export(instance, "own").and_then(Extern::global).unwrap();
    world.store.set_global(varying, vector(3)).unwrap();
    assert_eq!(world.call(instance, "swap", &[]).unwrap(), [vector(1), Val::I32(7), Val::V128(2 << 64 | 1)]);
    assert_eq!([world.store.global(own), world.store.global(varying)], [vector(3), vector(1)]);
}

#[test]
fn an_access_reaches_the_last_byte_of_memory_and_no_further() {
    let mut accesses = vec![(16, "v128.load".to_owned()), (16, "local.get 1 v128.store local.get 1".into())];
    accesses.extend(
        ["8x8_s", "8x8_u", "16x4_s", "32x2_u", "64_zero"].map(|name| (8, format!("v128.load{name}"))),
    );
    accesses.push((4, "v128.load32_zero".into()));
    for (bytes, bits) in [(1, 8), (2, 16), (4, 32), (8, 64)] {
        accesses.push((bytes, format!("v128.load{bits}_splat")));
        accesses.push((bytes, format!("local.get 1 v128.load{bits}_lane 1")));
        accesses.push((bytes, format!("local.get 1 v128.store{bits}_lane 1 local.get 1")));
    }
    for (bytes, access) in accesses {
        // The second form invites the back end to fold the load, and the third to drop it.
        for user in ["", "local.get 1 i32x4.add", "drop local.get 1"] {
            let (mut world, instance) = World::with(&format!(
                r#"(memory (export "memory") 1)
                (func (export "f") (param i32 v128) (result v128) local.get 0 {access} {user})"#
            ));
            let memory = world.store.export(instance, "memory").and_then(Extern::memory).unwrap();
            let beyond = world.store.invoke(instance, "f", &[Val::I32(65_537 - bytes), vector(1)]);
            let expected = TrapKind::MemoryOutOfBounds;
            assert!(
                matches!(beyond, Err(davit_wasm::Error::Trap(trap)) if trap.kind == expected),
                "{access} {user}"
            );
            assert!(world.store.memory(memory).unwrap().ends_with(&[0; 16]), "{access} wrote a part");
            world.store.invoke(instance, "f", &[Val::I32(65_536 - bytes), vector(1)]).expect(&access);
        }
    }
}
