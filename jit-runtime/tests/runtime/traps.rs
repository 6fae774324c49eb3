//! Traps, stack overflow and backtraces.

use crate::*;
use Type::*;
use rayon::prelude::*;

#[test]
fn each_kind_of_trap_has_its_code_and_position() {
    type Body = fn(&mut Builder, Value, Value) -> Value;
    fn access() -> Access {
        Access::of(I64).with(MemFlags::TRAPS)
    }
    let convert: Body = |b, x, _| {
        let float = b.bitcast(F64, x);
        b.ftos(I64, float)
    };
    let load: Body = |b, x, _| {
        let address = b.bitcast(Ptr, x);
        b.load_with(I64, access(), address, 8)
    };
    let store: Body = |b, x, y| {
        let address = b.bitcast(Ptr, x);
        b.store_with(access(), address, 8, y);
        y
    };
    let conditional: Body = |b, x, y| {
        b.trap_if(x, TrapCode::user(9));
        y
    };
    let unconditional: Body = |b, x, y| {
        let go_on = b.block();
        b.jump_if(x, go_on);
        b.trap(TrapCode::UNREACHABLE);
        b.switch_to(go_on);
        y
    };
    let cases: [(Body, [u64; 2], TrapCode); 9] = [
        (Builder::sdiv, [1, 0], TrapCode::DIVISION_BY_ZERO),
        (Builder::urem, [1, 0], TrapCode::DIVISION_BY_ZERO),
        (Builder::sdiv, [1 << 63, !0], TrapCode::INTEGER_OVERFLOW),
        (convert, [f64::NAN.to_bits(), 0], TrapCode::BAD_CONVERSION),
        (convert, [1e30f64.to_bits(), 0], TrapCode::INTEGER_OVERFLOW),
        (load, [0, 0], TrapCode::MEMORY_FAULT),
        (store, [0, 0], TrapCode::MEMORY_FAULT),
        (conditional, [1, 0], TrapCode::user(9)),
        (unconditional, [0, 0], TrapCode::UNREACHABLE),
    ];
    let jit = jit();
    for (body, args, code) in cases {
        let mut b = build("inner", Signature::new([I64, I64], [I64]), |b, params| {
            b.set_position(SourcePos(77));
            vec![body(b, params[0], params[1])]
        });
        let outer = forward_to(&jit, CallConv::FAST, &jit.compile(&mut b).unwrap());
        let trap = call(&outer, &args).unwrap_err();
        assert_eq!((trap.code(), frames(&trap)), (Some(code), vec![("inner", 77), ("forwarder", 5)]));
    }
}

/// Calls itself as often as its first parameter says and then traps, with a slot of `bytes` in each frame
/// and enough parameters for some to be on the stack.
fn recursion(jit: &Jit, bytes: u32) -> Func {
    let mut b = build("recurse", Signature::new([I64; 12], [I64]), |b, params| {
        let (slot, volatile) = (b.stack_slot(bytes, 8), Access::of(I64).with(MemFlags::VOLATILE));
        b.store_with(volatile, slot, 0, params[0]);
        let (zero, one) = (b.iconst(I64, 0), b.iconst(I64, 1));
        let done = b.icmp(IntCond::Eq, params[0], zero);
        b.set_position(SourcePos(1));
        b.trap_if(done, TrapCode::user(0));
        let args = [&[b.sub(params[0], one)], &params[1..]].concat();
        b.set_position(SourcePos(2));
        let result = b.call(b.func().id, &args)[0];
        let kept = b.load_with(I64, volatile, slot, 0);
        let sum = b.add(result, params[11]);
        vec![b.add(sum, kept)]
    });
    jit.compile(&mut b).unwrap()
}

#[test]
fn backtraces_are_capped() {
    let func = recursion(&jit(), 8);
    for depth in [1, Backtrace::LIMIT, Backtrace::LIMIT + 1, 1000] {
        let trap = call(&func, &[depth as u64 - 1; 12]).unwrap_err();
        let mut expected = vec![("recurse", 2); depth.min(Backtrace::LIMIT)];
        expected[0].1 = 1;
        assert_eq!((frames(&trap), trap.backtrace().truncated), (expected, depth > Backtrace::LIMIT));
    }
}

#[test]
fn overflow_is_a_trap_with_frames_of_any_size() {
    let jit = jit();
    for bytes in [8, 1000, 4000, 4096, 5000, 20_000, 100_000, 64 << 20] {
        let func = recursion(&jit, bytes);
        for stack in [256 << 10, 260 << 10, 1 << 20] {
            let trap = on_stack(stack, || call(&func, &[!0; 12]).unwrap_err());
            assert_eq!(trap.code(), Some(TrapCode::STACK_OVERFLOW), "frames of {bytes} bytes");
            assert_eq!(frames(&trap)[0].0, "recurse");
        }
    }
}

#[test]
fn rayon_threads_overflow_again_and_again() {
    let func = recursion(&jit(), 8);
    let codes: Vec<_> = (0..16).into_par_iter().map(|_| call(&func, &[!0; 12]).unwrap_err().code()).collect();
    assert_eq!(codes, [Some(TrapCode::STACK_OVERFLOW); 16]);
}

/// Uses 24 KB of stack.
#[inline(never)]
extern "C" fn hungry() {
    std::hint::black_box(&mut [1u8; 24 << 10]);
}

#[test]
fn the_stack_never_overflows_inside_a_host_or_native_call() {
    let jit = jit();
    let signature = Signature::new([], []).with_conv(CallConv::C);
    let host = host_function(&jit, signature.clone(), |_| {
        hungry();
        Ok(())
    });
    let (mut through_gate, mut direct) = (Imports::new(), Imports::new());
    through_gate.func("callee", &host);
    // SAFETY: the signature is the function's, whose frame fits the headroom of the C convention.
    unsafe { direct.address("callee", hungry as *const () as usize) };

    for imports in [through_gate, direct] {
        for bytes in [8, 70_000] {
            let mut b = build("recurse", Signature::new([], []), |b, _| {
                let (slot, zero) = (b.stack_slot(bytes, 8), b.iconst(I64, 0));
                b.store_with(Access::of(I64).with(MemFlags::VOLATILE), slot, 0, zero);
                let callee = b.declare().import("callee", signature.clone());
                b.call(callee, &[]);
                b.call(b.func().id, &[]);
                b.call(callee, &[]).to_vec()
            });
            let func = jit.compile_with(&mut b, &imports).unwrap();
            let trap = on_stack(256 << 10, || call(&func, &[]).unwrap_err());
            assert_eq!((trap.code(), frames(&trap)[0].0), (Some(TrapCode::STACK_OVERFLOW), "recurse"));
        }
    }
}

#[test]
fn a_host_call_can_be_the_first_to_reach_the_end_of_the_stack() {
    let jit = jit();
    let host = host_function(&jit, Signature::new([], []), |_| Ok(()));
    // Descends without calling the host, then calls it once at the bottom.
    let mut b = build("descend", Signature::new([I64], []), |b, params| {
        let (callee, bottom) = (b.declare().import("callee", Signature::new([], [])), b.block());
        b.jump_unless(params[0], bottom);
        let one = b.iconst(I64, 1);
        let fewer = b.sub(params[0], one);
        b.call(b.func().id, &[fewer]);
        b.nop();
        b.ret(&[]);
        b.switch_to(bottom);
        b.call(callee, &[]);
        b.trap(TrapCode::user(0));
        let unreached = b.block();
        b.switch_to(unreached);
        vec![]
    });
    let func = jit.compile_with(&mut b, Imports::new().func("callee", &host)).unwrap();
    let mut codes: Vec<_> = on_stack(128 << 10, || {
        (0..20_000).step_by(7).map(|n| call(&func, &[n]).unwrap_err().code()).collect()
    });
    codes.dedup();
    assert_eq!(codes, [Some(TrapCode::user(0)), Some(TrapCode::STACK_OVERFLOW)]);
}
