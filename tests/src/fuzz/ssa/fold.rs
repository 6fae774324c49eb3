//! The `fold` target: short runs of arithmetic, interpreted before and after folding.
//!
//! The builder's rules and those of the pass `simplify` are tried on every value of an 8-bit first parameter,
//! seldom of the second too, and on the edges of wider ones.
//! Nothing is compiled, so that a case can afford so many calls. The rules that are known
//! by name have their patterns in `ir-ssa/tests/folding.rs`; this finds what they do to each other.

use super::rebuild;
use super::writer::{Environment, INTS, Writer, constant_bits};
use crate::fuzz::{Case, Choices, file};
use anyhow::{Context, Result, bail, ensure};
use davit_interp::{Interpreter, Stop};
use davit_ir_core::text::Constant;
use davit_ir_core::*;
use davit_jit_runtime::{Builder, passes::Simplify, ssa::verify};
use std::fmt;
use std::sync::Arc;

struct Run {
    func: Function,
    /// For each parameter.
    values: [Vec<u64>; 2],
}

pub fn generate(c: &Choices) -> Box<dyn Case> {
    let ty = if c.one_in(2) { c.pick(&INTS) } else { Type::I8 };
    let edges = |count| (0..count).map(|_| constant_bits(c, ty)).collect();
    let values = match ty {
        Type::I8 => [(0..256).collect(), if c.one_in(200) { (0..256).collect() } else { edges(2) }],
        _ => [edges(60), edges(3)],
    };
    let mut decls = Declarations::default();
    let id = decls.function("f", Signature::new([ty; 2], [Type::I64]));
    let environment = Environment {
        decls: Arc::new(decls),
        memory: None,
        callees: Vec::new(),
        conventions: Vec::new(),
        risky: true,
    };
    let mut w = Writer::new(&environment, id);
    w.scope.data = vec![Value::new(1), Value::new(0)];
    for c in c.parts(c.pick(&[1, 2, 5])) {
        let value = match c.weighted(&[
            (8, 0),
            (2, 1),
            (2, 2),
            (1, 3),
            (1, 4),
            (1, 5),
            (2, 6),
            (2, 7),
            (1, 8),
            (1, 9),
            (3, 10),
        ]) {
            0 => w.integer(&c, ty, 3),
            1 => w.condition(&c),
            2 => w.choice(&c),
            3 => w.conversion(&c),
            4 => w.flagged(&c),
            5 => w.float(&c),
            6 => w.tagging(&c),
            7 => w.vector(&c, 2),
            8 => w.carries(&c),
            9 => w.widening(&c),
            _ => {
                // What follows knows that the condition is false.
                let cond = w.condition(&c);
                w.emit(Node::trap_if(cond, TrapCode::UNREACHABLE));
                continue;
            }
        };
        w.offer(value);
    }
    let last = w.scope.data[w.scope.data.len() - 1];
    let result = w.cast(last, Type::I64, Opcode::ZExt);
    let end = w.func.return_node(&[result]);
    w.emit(end);
    let mut func = w.func;
    func.layout.push(func.blocks.push(BlockData { start: 0, end: func.order.len() as u32 }));
    Box::new(Run { func, values })
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        file::write(f, &self.func, &self.values)
    }
}

pub fn read(text: &str) -> Result<Box<dyn Case>> {
    let (module, values) = file::read(text)?;
    let func = text::parse(module)?.functions.pop().context("the file has no function")?;
    Ok(Box::new(Run { func, values }))
}

impl Case for Run {
    fn judge(&self) -> Result<()> {
        let (expected, mut b) = (self.outcomes(&self.func)?, Builder::default());
        b.begin(&self.func.decls, self.func.id);
        rebuild::repeat(&self.func, &[], &mut b);
        let built = b.finish()?.func().clone();
        self.compare(&built, &expected, "the builder")?;
        b.adopt(&self.func);
        let body = b.finish()?;
        Simplify::default().run(body);
        body.commit();
        verify(body.func())?;
        if body.func().to_string() == built.to_string() {
            return Ok(());
        }
        self.compare(body.func(), &expected, "`simplify`")
    }
}

type Outcome = Result<u64, TrapCode>;

impl Run {
    fn arguments(&self) -> impl Iterator<Item = [u64; 2]> {
        self.values[0].iter().flat_map(|&x| self.values[1].iter().map(move |&y| [x, y]))
    }

    fn outcomes(&self, func: &Function) -> Result<Vec<Outcome>> {
        let mut interpreter = Interpreter::new([func])?;
        // SAFETY: the function touches no memory.
        let call = |args: [u64; 2]| match unsafe { interpreter.call(func.id, &args) } {
            Ok(results) => Ok(Ok(results[0])),
            Err(Stop::Trap(trap)) => Ok(Err(trap.code)),
            Err(other) => bail!(other),
        };
        self.arguments().map(call).collect()
    }

    /// The error ends with the line that makes a file test of the case.
    fn compare(&self, folded: &Function, expected: &[Outcome], who: &str) -> Result<()> {
        let show = |outcome: &Outcome| match *outcome {
            Ok(bits) => Constant { ty: Type::I64, bits }.to_string(),
            Err(code) => format!("trap {code}"),
        };
        for ((args, found), expected) in self.arguments().zip(self.outcomes(folded)?).zip(expected) {
            let [x, y] = args.map(|bits| Constant { ty: self.func.signature().params[0], bits });
            ensure!(
                found == *expected,
                "{who} makes this, which gives {}:\n{folded}; run: f({x}, {y}) == {}",
                show(&found),
                show(expected)
            );
        }
        Ok(())
    }
}
