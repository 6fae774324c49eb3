//! Builds a list in compiled code, under a collector that moves every object.

use davit_jit_runtime::{Type::*, *};
use davit_semispace::{Heap, field};
use std::sync::LazyLock;

static HEAP: LazyLock<Heap> = LazyLock::new(|| Heap::new(256));

/// Makes a cell whose one field is the argument, and some garbage.
fn cons(call: &HostCall<'_>) -> Result<(), Trap> {
    if HEAP.allocate(0, 50).is_none() || HEAP.used() > 250 {
        let world = call.jit().stop_the_world();
        // SAFETY: the collector only moves objects, and this call is a safepoint.
        HEAP.collect(|visit| unsafe { world.visit_roots(visit) }.expect("no foreign code is running"));
    }
    let cell = HEAP.allocate(0, 1).ok_or_else(|| Trap::host("out of memory"))?;
    HEAP.set(cell, 0, call.arg(0));
    call.set_result(0, cell);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let jit = Jit::new()?;
    // SAFETY: the function needs little stack, and gives an object.
    let cons = unsafe { jit.managed_host_function("cons", Signature::new([Ref], [Ref]), cons)? };
    let end = jit.root(HEAP.allocate(0, 0).ok_or("out of memory")?);

    // Puts 40 cells before the embedded end, and tells whether the first of them still points there.
    let mut f = jit.draft("build", Signature::new([], [I32]));
    let end = f.embed(&end);
    let first = f.call_func(&cons, &[end])[0];
    (1..40).fold(first, |list, _| f.call_func(&cons, &[list])[0]);
    let next = f.load(Ref, first, field(0));
    let same = f.icmp(IntCond::Eq, next, end);
    f.ret(&[same]);

    // SAFETY: the function reads a field of an object that has one.
    let build = unsafe { f.compile()?.typed::<(), i32>()? };
    assert!(build.call(())? == 1 && HEAP.collections() > 0);
    println!("the list survived {} collections", HEAP.collections());
    Ok(())
}
