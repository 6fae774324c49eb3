//! Host functions: errors, panics and calls back into compiled code.

use crate::*;
use Type::*;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

fn unary() -> Signature {
    Signature::new([I64], [I64])
}

#[test]
fn typed_closures_take_and_give_rust_values() {
    let jit = jit();
    let split = |(x, scale): (f64, i8)| Ok(((x * f64::from(scale)) as i32, x.fract() as f32));
    // SAFETY: the closure only computes.
    let host = unsafe { jit.typed_host_function("split", CallConv::FAST, split) }.unwrap();
    // SAFETY: the function only calls the closure.
    let func = unsafe { forward_to(&jit, CallConv::FAST, &host).typed::<(f64, i8), (i32, f32)>() }.unwrap();
    assert_eq!(func.call((2.5, -2)).unwrap(), (-5, 0.5));
}

#[test]
fn errors_and_codes_reach_the_caller_with_a_backtrace() {
    let jit = jit();
    let host = host_function(&jit, unary(), |words| match words[0] {
        0 => Err(TrapCode::user(4).into()),
        1 => Err(Trap::host(std::fmt::Error)),
        _ => Ok(()),
    });
    let func = forward_to(&jit, CallConv::FAST, &host);
    let [code, error] = [0, 1].map(|arg| call(&func, &[arg]).unwrap_err());
    assert_eq!(format!("{code:#}"), "trap: user4\n   0: forwarder at 5");
    assert_eq!((error.downcast_ref(), frames(&error)), (Some(&std::fmt::Error), vec![("forwarder", 5)]));
    assert_eq!(call(&func, &[2]).unwrap(), [2]);
}

/// Calls a host function that counts down by calling it again, and at zero runs `bottom`. Every Rust
/// frame on the way holds a clone of the returned counter.
fn ping_pong(bottom: impl Fn() -> Result<(), Trap> + Send + Sync + 'static) -> (Func, Arc<AtomicU64>) {
    let (jit, entries, func) = (jit(), Arc::new(AtomicU64::new(0)), Arc::new(OnceLock::new()));
    let (counter, again) = (entries.clone(), func.clone());
    let host = host_function(&jit, unary(), move |words| {
        let held = counter.clone();
        held.fetch_add(1, Relaxed);
        match words[0] {
            0 => bottom(),
            left => call(again.get().unwrap(), &[left - 1]).map(|result| words[0] = result[0] + 2),
        }
    });
    (func.get_or_init(|| forward_to(&jit, CallConv::FAST, &host)).clone(), entries)
}

#[test]
fn host_functions_call_back() {
    assert_eq!(call(&ping_pong(|| Ok(())).0, &[10]).unwrap(), [20]);
}

#[test]
fn a_backtrace_crosses_host_frames() {
    let mut b = Builder::new("stop", Signature::default());
    b.set_position(SourcePos(9));
    b.trap(TrapCode::UNREACHABLE);
    let stop = jit().compile(&mut b).unwrap();
    let trap = call(&ping_pong(move || call(&stop, &[]).map(drop)).0, &[1]).unwrap_err();
    assert_eq!(frames(&trap), [("stop", 9), ("forwarder", 5), ("forwarder", 5)]);
}

#[test]
fn a_host_function_can_handle_a_nested_trap() {
    let (inner, _) = ping_pong(|| Err(TrapCode::UNREACHABLE.into()));
    let (outer, _) = ping_pong(move || call(&inner, &[2]).map(drop).or(Ok(())));
    assert_eq!(call(&outer, &[3]).unwrap(), [6]);
}

#[test]
fn a_panic_reaches_the_caller_through_every_rust_frame() {
    let (func, entries) = ping_pong(|| std::panic::panic_any(42));
    for round in 1..=2 {
        let payload = catch_unwind(AssertUnwindSafe(|| call(&func, &[3]))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&42));
        assert_eq!((entries.load(Relaxed), Arc::strong_count(&entries)), (4 * round, 2));
    }
}

#[test]
fn endless_reentry_is_an_overflow() {
    let (func, entries) = ping_pong(|| Ok(()));
    let trap = on_stack(512 << 10, || call(&func, &[!0]).unwrap_err());
    assert_eq!((trap.code(), trap.backtrace().truncated), (Some(TrapCode::STACK_OVERFLOW), true));
    assert_eq!(Arc::strong_count(&entries), 2);
}

#[test]
fn a_host_function_can_compile() {
    let jit = jit();
    let inner = jit.clone();
    let host = host_function(&jit, unary(), move |words| {
        let mut b = build("constant", Signature::new([], [I64]), |b, _| vec![b.constant(I64, words[0] + 1)]);
        words[0] = call(&inner.compile(&mut b).map_err(Trap::host)?, &[])?[0];
        Ok(())
    });
    assert_eq!(call(&host, &[6]).unwrap(), [7]);
}
