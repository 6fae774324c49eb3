//! Speculates that a sum does not overflow, deoptimizes when it does, and compiles the exit once it is hot.

use davit_jit_runtime::{Type::*, *};

/// The "interpreter": it does the addition in floats, and has a continuation do so from the third time on.
fn resume(exit: &Exit<'_>) -> Result<Vec<u64>, Trap> {
    let [x, y] = [0, 1].map(|index| exit.innermost().value(index).bits() as i32);
    println!("exit number {} with {x} and {y}", exit.count());
    if exit.count() == 2 {
        let (mut f, resumed) = exit.site().continuation();
        let [x, y] = [0, 1].map(|index| f.stof(F64, resumed.frames[0].values[index]));
        let sum = f.fadd(x, y);
        f.ret(&[sum]);
        f.attach().map_err(Trap::host)?;
    }
    Ok(vec![(f64::from(x) + f64::from(y)).to_bits()])
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // SAFETY: the handler needs little stack, and gives the float that callers expect.
    let on_exit = Some(unsafe { ExitHandler::new(resume) });
    let jit = Jit::with_options(Options { on_exit, ..Options::default() })?;

    let mut f = jit.draft("add", Signature::new([I32, I32], [F64]));
    let (x, y) = (f.param(0), f.param(1));
    let before = f.snapshot(Resume { function: 0, position: 0 }, &[x, y]);
    let (sum, _) = f.checked_add(x, y, before, Reason(1));
    let sum = f.stof(F64, sum);
    f.ret(&[sum]);
    let func = f.compile()?;

    // SAFETY: the function touches no memory.
    let add = unsafe { func.typed::<(i32, i32), f64>()? };
    for y in 0..5 {
        assert_eq!(add.call((i32::MAX, y))?, f64::from(i32::MAX) + f64::from(y));
    }
    assert!(func.exits().all(|site| site.count() == 2 && site.is_attached()));
    Ok(())
}
