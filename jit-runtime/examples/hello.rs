//! Builds a function, compiles it and calls it.

use davit_jit_runtime::{Builder, Jit, Signature, Type::I64};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut b = Builder::new("multiply_add", Signature::new([I64, I64, I64], [I64]));
    let product = b.mul(b.param(0), b.param(1));
    let sum = b.add(product, b.param(2));
    b.ret(&[sum]);

    let func = Jit::new()?.compile(&mut b)?;
    // SAFETY: the function touches no memory and calls nothing.
    let multiply_add = unsafe { func.typed::<(i64, i64, i64), i64>()? };
    println!("5 * 8 + 2 = {}", multiply_add.call((5, 8, 2))?);
    Ok(())
}
