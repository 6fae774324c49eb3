//! `cranelift-jit` behind the probes with which `cargo xtask bench` measures Davit's builder.

mod emitter;
#[path = "../../../../xtask/src/bench/probe.rs"]
mod probe;
#[path = "../../../../xtask/src/stats.rs"]
mod stats;
#[path = "../../../../xtask/src/workloads"]
mod workloads {
    pub mod routine;
}

use std::borrow::Cow;

use anyhow::Result;
use clap::Parser;
use cranelift_codegen::Context;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, UserStackMap};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{FuncId, Linkage, Module, default_libcall_names};

use crate::emitter::Translator;
use crate::probe::{Compiler, Request};
use crate::workloads::routine::{Memory, Routine, count_poll, exit_result};

const FLAGS: &[(&str, &str)] =
    &[("opt_level", "speed"), ("enable_verifier", "false"), ("unwind_info", "false")];

/// Takes one sample of cranelift-jit on a routine.
#[derive(Parser)]
struct Command {
    #[command(flatten)]
    request: Request,
}

fn main() -> Result<()> {
    Command::parse().request.serve(&mut Cranelift::new()?)
}

/// A module, and the contexts that are used again for each function.
struct Cranelift {
    module: JITModule,
    context: Context,
    builder_context: FunctionBuilderContext,
    handlers: Handlers,
}

/// The imports that compiled code calls.
#[derive(Clone, Copy)]
struct Handlers {
    exit: FuncId,
    poll: FuncId,
}

/// An installed function, which lives as long as the process.
struct Code {
    bytes: &'static [u8],
    /// The module does not keep these, so a client with a collector must.
    _stack_maps: Box<[(u32, u32, UserStackMap)]>,
}

impl Cranelift {
    fn new() -> Result<Self> {
        let mut builder = JITBuilder::with_flags(FLAGS, default_libcall_names())?;
        builder.symbol("exit", exit as *const u8).symbol("poll", count_poll as *const u8);
        let mut module = JITModule::new(builder);
        let mut import = |name, params, returns| {
            let mut signature = module.make_signature();
            signature.params.resize(params, AbiParam::new(I64));
            signature.returns.resize(returns, AbiParam::new(I64));
            anyhow::Ok(module.declare_function(name, Linkage::Import, &signature)?)
        };
        let handlers = Handlers { exit: import("exit", 3, 1)?, poll: import("poll", 1, 0)? };
        Ok(Self {
            context: module.make_context(),
            module,
            builder_context: FunctionBuilderContext::new(),
            handlers,
        })
    }
}

/// What an exit calls.
///
/// # Safety
///
/// `values` must point to `count` words.
unsafe extern "C" fn exit(position: u64, values: *const u64, count: usize) -> u64 {
    // SAFETY: the contract is the caller's.
    exit_result(position as u32, unsafe { std::slice::from_raw_parts(values, count) }.iter().copied())
}

impl Compiler for Cranelift {
    type Code = Code;

    fn compile(&mut self, routine: &Routine) -> Result<Code> {
        let Self { module, context, builder_context, handlers } = self;
        module.clear_context(context);
        context.func.signature.params.extend([AbiParam::new(I64); 2]);
        context.func.signature.returns.push(AbiParam::new(I64));
        let id = module.declare_anonymous_function(&context.func.signature)?;

        let builder = FunctionBuilder::new(&mut context.func, builder_context);
        let mut translator = Translator::new(builder, module, *handlers);
        routine.translate(&mut translator);
        translator.finish();
        module.define_function(id, context)?;
        module.finalize_definitions()?;

        let buffer = &context.compiled_code().expect("the function was just compiled").buffer;
        // SAFETY: the module copied this many bytes there, and never frees them unless it is told to.
        let bytes =
            unsafe { std::slice::from_raw_parts(module.get_finalized_function(id), buffer.data().len()) };
        Ok(Code { bytes, _stack_maps: buffer.user_stack_maps().into() })
    }

    fn bytes(code: &Code) -> Cow<'_, [u8]> {
        code.bytes.into()
    }

    fn call(&self, code: &Code, input: u64, memory: &mut Memory) -> Result<u64> {
        type Entry = extern "C" fn(u64, *mut u64) -> u64;
        // SAFETY: the code was compiled with this signature, and a generated routine touches only its memory.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code.bytes.as_ptr()) };
        Ok(entry(input, memory.pointer()))
    }
}
