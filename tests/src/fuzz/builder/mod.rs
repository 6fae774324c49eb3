//! The `builder` target: calls of every method of the `Builder`, with arguments that are now and then wrong.
//!
//! Nothing may panic. `finish` must give an error that names the function, or else IR that passes the verifier,
//! reads back and compiles. One builder serves all cases, so that a mistake must leave nothing behind.

mod arguments;
mod methods;

use super::{Case, Choices, accepts, file};
use anyhow::{Context, Result, ensure};
use arguments::Arguments;
use davit_ir_core::Type::*;
use davit_ir_core::*;
use davit_jit_runtime::{Builder, ssa::verify};
use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

struct Script {
    /// One argument in so many is arbitrary.
    care: usize,
    conv: CallConv,
    id: FuncId,
    /// A seed for each step. Its choices wait for its turn, since they depend on what has been built.
    steps: Vec<u64>,
}

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    Box::new(Script {
        care: c.pick(&[1 << 30, 500, 100, 20, 3]),
        conv: c.pick(&[CallConv::FAST, CallConv::C]),
        id: FuncId::new(if c.one_in(200) { c.below(9) } else { 0 }),
        steps: c.parts(c.pick(&[4, 12, 40])).iter().map(Choices::bits).collect(),
    })
}

fn declarations(conv: CallConv) -> Arc<Declarations> {
    let mut decls = Declarations::default();
    decls.function("victim", Signature::new([Ptr, Ref].into_iter().chain(Type::ALL), [Ref]).with_conv(conv));
    decls.import("one", Signature::new([Ref], []));
    decls.import("send", Signature::new([Ref, I32], [Ref, I32]));
    decls.import("vector", Signature::new([Ptr, I64], [Ref]));
    decls.import("native", Signature::new([Ptr, F64], [F32, I8, Ptr]).with_conv(CallConv::C));
    decls.constant("data", vec![0x80; 9]);
    decls.reference("root", RootCell::default());
    Arc::new(decls)
}

impl Script {
    /// Makes the calls, each of which is added to `log` first.
    fn play(&self, b: &mut Builder, log: &RefCell<String>) {
        b.begin(&declarations(self.conv), self.id);
        let mut arguments = Arguments::new(self.care, log);
        for &seed in &self.steps {
            arguments.look(seed, b);
            methods::call(b, &arguments);
        }
        arguments.look(self.steps.last().map_or(0, |seed| !seed), b);
        methods::conclude(b, &arguments);
    }
}

impl Case for Script {
    fn judge(&self) -> Result<()> {
        thread_local! {
            static BUILDER: RefCell<Builder> = RefCell::default();
        }
        let (name, built) = BUILDER.with_borrow_mut(|b| {
            self.play(b, &RefCell::default());
            (b.func().name().to_owned(), b.finish().map(|body| body.func().clone()))
        });
        let func = match built {
            Ok(func) => func,
            Err(error) => {
                ensure!(error.function == name && !error.cause.is_empty(), "the error says little: {error}");
                return Ok(());
            }
        };
        let module = text::Module { decls: func.decls.clone(), functions: vec![func] };
        let printed = module.to_string();
        let check = || {
            verify(&module.functions[0])?;
            text::parse_checked(&printed, verify)?;
            accepts::compile(module)
        };
        check().with_context(|| format!("the builder makes:\n{printed}\n"))
    }
}

impl fmt::Display for Script {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let log = RefCell::default();
        let outcome = catch_unwind(AssertUnwindSafe(|| self.play(&mut Builder::default(), &log)));
        let calls = log.take() + if outcome.is_err() { " panics" } else { "" };
        file::write(f, calls, (self.care, self.conv.0, self.id.as_u32(), &self.steps))
    }
}

/// The calls in the file are for people: they are made anew from the seeds.
pub(super) fn read(text: &str) -> Result<Box<dyn Case>> {
    let (care, conv, id, steps) = file::read(text)?.1;
    Ok(Box::new(Script { care, conv: CallConv(conv), id: FuncId::from_u32(id), steps }))
}
