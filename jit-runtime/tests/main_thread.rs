//! Stack overflow on the main thread, whose stack grows on demand. The test harness never uses that thread.

use davit_jit_runtime::{Builder, CallConv, Imports, Jit, Signature, TrapCode, Type};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // An unlimited stack would take all the memory there is before it overflowed.
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the calls touch only the limits that they are given.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_STACK, &mut limit), 0);
        limit.rlim_cur = limit.rlim_cur.min(8 << 20);
        assert_eq!(libc::setrlimit(libc::RLIMIT_STACK, &limit), 0);
    }

    let jit = Jit::new()?;
    let hungry = |()| {
        std::hint::black_box(&mut [1u8; 24 << 10]);
        Ok(())
    };
    // SAFETY: the closure's frame fits the headroom.
    let host = unsafe { jit.typed_host_function("hungry", CallConv::FAST, hungry)? };
    for (bytes, calls_host) in [(8, false), (1000, true), (3 << 20, false), (64 << 20, true)] {
        let mut b = Builder::new("recurse", Signature::new([Type::Ptr], []));
        let (slot, callee) = (b.stack_slot(bytes, 8), b.declare().import("hungry", Signature::default()));
        if calls_host {
            b.call(callee, &[]);
        }
        b.call(b.func().id, &[slot]);
        b.ret(&[]);
        let func = jit.compile_with(&mut b, Imports::new().func("hungry", &host))?;
        // SAFETY: the function touches no memory.
        let trap = unsafe { func.call(&mut [0]) }.unwrap_err();
        assert_eq!(trap.code(), Some(TrapCode::STACK_OVERFLOW));
    }
    Ok(())
}
