//! The runtime from a client's side: IR goes in, and real machine code runs.

mod atomics;
mod conventions;
mod handles;
mod host;
mod modules;
mod pipeline;
mod system_v;
mod tail_calls;
mod traps;
mod vectors;

use davit_jit_runtime::*;
use std::sync::Arc;

/// The default options, with every check on.
fn options() -> Options {
    Options { verify: true, ..Options::default() }
}

fn jit() -> Jit {
    Jit::with_options(options()).unwrap()
}

/// A function that returns what `body` makes of its parameters.
fn build(
    name: &str,
    signature: Signature,
    body: impl FnOnce(&mut Builder, &[Value]) -> Vec<Value>,
) -> Builder {
    let count = signature.params.len();
    let mut b = Builder::new(name, signature);
    let params: Vec<_> = (0..count).map(|index| b.param(index)).collect();
    let results = body(&mut b, &params);
    b.ret(&results);
    b
}

/// Compiles the module `source`, in the text form.
fn compile_text(jit: &Jit, source: &str) -> Result<Module, Error> {
    let module = ir::text::parse(source).unwrap();
    jit.compile_module(&FunctionList::new(module.decls, module.functions))
}

/// A function in the convention `conv` that passes its parameters to the import `callee`, at position 5.
fn forwarder(conv: CallConv, callee: &Signature) -> Builder {
    build("forwarder", callee.clone().with_conv(conv), |b, params| {
        let callee = b.declare().import("callee", callee.clone());
        b.set_position(SourcePos(5));
        b.call(callee, params).to_vec()
    })
}

fn forward_to(jit: &Jit, conv: CallConv, callee: &Func) -> Func {
    jit.compile_with(&mut forwarder(conv, callee.signature()), Imports::new().func("callee", callee)).unwrap()
}

fn call(func: &Func, args: &[u64]) -> Result<Vec<u64>, Trap> {
    let mut words = args.to_vec();
    words.resize(args.len().max(func.signature().result_words()), 0);
    // SAFETY: the tests' functions touch only what they are given, or fault where they say so.
    unsafe { func.call(&mut words)? };
    words.truncate(func.signature().result_words());
    Ok(words)
}

fn host_function(
    jit: &Jit,
    signature: Signature,
    function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
) -> Func {
    // SAFETY: the tests' closures need little stack, and nothing is read through their results.
    unsafe { jit.host_function("host", signature, function) }.unwrap()
}

/// The name and position of each frame.
fn frames(trap: &Trap) -> Vec<(&str, u32)> {
    trap.backtrace().frames.iter().map(|frame| (frame.name.as_str(), frame.position.0)).collect()
}

/// Runs `work` on a thread with a stack of `bytes`.
fn on_stack<T: Send>(bytes: usize, work: impl FnOnce() -> T + Send) -> T {
    let thread = std::thread::Builder::new().stack_size(bytes);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).unwrap().join().unwrap())
}

/// A module whose functions are built by a closure.
struct Built<F>(Arc<Declarations>, F);

fn source<F: Fn(FuncId, &mut Builder) -> Result<(), SourceError>>(decls: Declarations, build: F) -> Built<F> {
    Built(Arc::new(decls), build)
}

impl<F: Fn(FuncId, &mut Builder) -> Result<(), SourceError> + Sync> Source for Built<F> {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.0
    }

    fn build(&self, id: FuncId, builder: &mut Builder) -> Result<(), SourceError> {
        self.1(id, builder)
    }

    /// Unrelated to the order of the ids.
    fn size_hint(&self, id: FuncId) -> Option<usize> {
        Some(id.index() * 37 % 101)
    }
}
