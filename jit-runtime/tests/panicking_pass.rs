//! A pass that panics costs nothing but its own compilation. Alone here, since it counts the process's memory.

mod counting;

use davit_jit_runtime::*;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// Panics, with edits queued and a buffer filled, on the functions called `cursed`.
#[derive(Default)]
struct Superstitious(Vec<u8>);

impl Pass for Superstitious {
    fn name(&self) -> &'static str {
        "superstitious"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        if body.func().name() == "cursed" {
            body.remove(body.func().order[0]);
            self.fail();
        }
    }
}

impl lir::Pass for Superstitious {
    fn name(&self) -> &'static str {
        "superstitious"
    }

    fn run(&mut self, editor: &mut lir::Editor<'_>) {
        if editor.func().name == "cursed" {
            editor.remove(lir::Inst::from_u32(0));
            self.fail();
        }
    }
}

impl Superstitious {
    fn fail(&mut self) {
        assert!(self.0.is_empty(), "an instance that panicked is used again");
        self.0.resize(10_000, 0);
        resume_unwind(Box::new("cursed"));
    }
}

fn module(last: &str) -> FunctionList {
    let function = |name: &str| format!("func {name}(x: i64) -> i64 {{\n y = mul x, x\n ret y\n}}\n");
    let module = ir::text::parse(&["a", "b", "c", last].map(function).concat()).unwrap();
    FunctionList::new(module.decls, module.functions)
}

#[test]
fn it_leaves_the_engine_usable_and_leaks_nothing() {
    for (threads, is_lir) in [(1, false), (2, false), (1, true), (2, true)] {
        let mut options =
            Options { threads: Threads::Count(threads), time_stages: true, ..Options::default() };
        match is_lir {
            false => options.pipeline.push::<_, Body>(OptLevel::ALL, Superstitious::default),
            true => options.pipeline.push::<_, lir::Function>(OptLevel::ALL, Superstitious::default),
        }
        let (jit, cursed, sound) = (Jit::with_options(options).unwrap(), module("cursed"), module("d"));
        let round = || {
            let mut alone = Builder::new("cursed", Signature::default());
            alone.ret(&[]);
            let panics = [
                catch_unwind(AssertUnwindSafe(|| jit.compile_module(&cursed))).err(),
                catch_unwind(AssertUnwindSafe(|| jit.compile(&mut alone))).err(),
            ];
            panics.into_iter().for_each(|panic| assert_eq!(panic.unwrap().downcast_ref(), Some(&"cursed")));
            let func = jit.compile_module(&sound).unwrap().find("d").unwrap();
            // SAFETY: the function only multiplies.
            assert_eq!(unsafe { func.typed::<u64, u64>() }.unwrap().call(7).unwrap(), 49);
        };
        (0..30).for_each(|_| round());
        let (bytes, code) = (counting::allocated(), jit.code_in_use());
        (0..300).for_each(|_| round());
        // The pool's queues keep a few blocks, which come and go.
        assert!(counting::allocated() < bytes + 8000, "{bytes} bytes became {}", counting::allocated());
        assert_eq!(jit.code_in_use(), code);
    }
}
