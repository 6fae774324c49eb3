//! Compiles a global as a constant, in the background, and deoptimizes the frame whose call changes it.

use davit_jit_runtime::{Type::*, *};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

static SCALE: AtomicI64 = AtomicI64::new(10);
static SCALE_IS_UNCHANGED: LazyLock<Assumption> = LazyLock::new(Assumption::new);

/// The program is `step(n) * SCALE`, and a step with a negative number changes the scale.
fn step(n: i64) -> Result<i64, Trap> {
    if n < 0 {
        SCALE_IS_UNCHANGED.invalidate().map_err(Trap::host)?;
        SCALE.store(100, SeqCst);
    }
    Ok(n + 1)
}

/// What the interpreter does after the step.
fn rest(stepped: i64) -> i64 {
    stepped * SCALE.load(SeqCst)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let jit = Jit::new()?;
    // SAFETY: these need little stack, and give the integer that their callers expect.
    let (host_step, interpreted, resume) = unsafe {
        (
            jit.typed_host_function("step", CallConv::FAST, step)?,
            jit.typed_host_function("program", CallConv::FAST, |n: i64| step(n).map(rest))?,
            ExitHandler::new(|exit| Ok(vec![rest(exit.innermost().value(0).bits() as i64) as u64])),
        )
    };
    let program = jit.replaceable(&interpreted)?;

    let mut f = jit.draft("program", program.func().signature().clone());
    f.on_exit(resume);
    f.assume(&SCALE_IS_UNCHANGED);
    let (n, scale) = (f.param(0), f.iconst(I64, SCALE.load(SeqCst)));
    let stepped = f.call_func(&host_step, &[n])[0];
    let after = f.snapshot(Resume { function: 0, position: 1 }, &[stepped]);
    f.patch_point(after, Reason(0));
    let product = f.mul(stepped, scale);
    f.ret(&[product]);
    let slot = program.clone();
    jit.spawn(move |_| slot.set(&f.compile()?)).wait()?;

    // SAFETY: the code only calls the host function.
    let run = unsafe { program.func().typed::<i64, i64>()? };
    for (n, expected) in [(1, 20), (-3, -200), (1, 200)] {
        let tier = if program.is_replaced() { "compiled" } else { "interpreted" };
        assert_eq!(run.call(n)?, expected);
        println!("program({n}) starts {tier} and gives {expected}");
    }
    Ok(())
}
