//! Compiles a generator of Fibonacci numbers, resumes it, moves it, and hands it back to an interpreter.

use davit_generators::{Frame, FrameSpec, Generator};
use davit_jit_runtime::Type::{I64, Ptr};
use davit_jit_runtime::ir::Resume;
use davit_jit_runtime::{Builder, Imports, Jit, Signature};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut b = Builder::new("fibonacci", Signature::new([Ptr], [I64]));
    let (low, high, head, stop) = (b.variable(I64), b.variable(I64), b.block(), b.block());
    let unstarted = b.snapshot(Resume { function: 0, position: 0 }, &[]);
    b.initial_yield(b.param(0), unstarted);
    let one = b.iconst(I64, 1);
    b.set(high, one);
    b.jump(head);

    b.switch_to(head);
    let (x, y) = (b.get(low), b.get(high));
    let in_loop = b.snapshot(Resume { function: 0, position: 1 }, &[x, y]);
    let (sent, is_error) = b.yield_value(x, in_loop);
    b.jump_if(is_error, stop);
    let sum = b.add(x, y);
    b.set(low, y);
    b.set(high, sum);
    b.jump(head);

    b.switch_to(stop);
    b.ret(&[sent]);
    let fibonacci = Generator::compile(&Jit::new()?, &mut b, &FrameSpec::default(), &Imports::new())?;

    let mut memory = vec![0; fibonacci.frame_words()];
    // SAFETY: the code touches only its frame, which is zeroed and large enough. One copy is in use at a time.
    unsafe {
        fibonacci.start().call(&mut [memory.as_mut_ptr() as u64])?;
        drop(fibonacci); // The frame keeps its code alive.
        for _ in 0..8 {
            memory = memory.clone();
            let frame = memory.as_mut_ptr();
            println!("{:?}", Frame::at(frame).resume(&[frame as u64], Ok(0))?);
        }
        println!("{:?}", Frame::at(memory.as_mut_ptr()).deoptimize()?.frames);
    }
    Ok(())
}
