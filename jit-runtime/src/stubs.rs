//! The adapters between Rust and any signature in any convention.
//!
//! Rust sees values only as an array of words. A *trampoline* loads arguments from such an array, calls
//! a function and stores its results; a *host stub* does the reverse around a closure. Both are built as
//! IR and compiled, so the code generator remains the only place that knows where a convention puts a
//! value. No pass runs on them, and observers, timings and backtraces leave them out.

use crate::link::{Bindings, Compiled, Image};
use crate::worker::Worker;
use crate::{Error, Options, Trap};
use davit_codegen_x64::bridge::continuation_convention;
use davit_codegen_x64::{Convention, Target};
use davit_frames::{HostFunction, Listener, World};
use davit_heap::{ForkLock, Heap};
use davit_ir_core::{CallConv, Declarations, Signature, Type, Value};
use davit_ir_ssa::Builder;
use std::collections::HashMap;
use std::sync::Arc;

/// The length of the array for a call with `signature`, whose results start at the word `first_result`.
#[inline]
pub(crate) fn words(signature: &Signature, first_result: usize) -> usize {
    signature.param_words().max(first_result + signature.result_words())
}

/// Compiles adapters, and keeps one trampoline for each signature.
pub(crate) struct Stubs {
    /// The client's target, with the conventions of `boundary` and of continuations added.
    target: Target,
    /// For each convention, that of its continuations.
    continuation_convs: Vec<CallConv>,
    /// What both of the assembly routines use: two pointers in System V's registers, with no stack probe.
    boundary: Signature,
    verify: bool,
    listeners: Vec<Arc<dyn Listener>>,
    trampolines: ForkLock<HashMap<Signature, Image>>,
    safepoint: ForkLock<Option<Service>>,
}

/// A host function of the engine's own. Code keeps it alive by keeping the engine alive.
pub(crate) struct Service {
    image: Image,
    _host: Box<HostFunction>,
}

impl Service {
    pub fn address(&self) -> usize {
        self.image.address(0)
    }
}

impl Stubs {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let mut target = options.target.clone();
        let conv = target.add_convention(Convention { headroom: 0, ..Convention::system_v() })?;
        let boundary = Signature::new([Type::Ptr; 2], []).with_conv(conv);
        let mut continuation_convs = Vec::new();
        while let Some(next) =
            u8::try_from(continuation_convs.len()).ok().and_then(|n| target.convention(CallConv(n)))
        {
            continuation_convs.push(target.add_convention(continuation_convention(next))?);
        }
        let (trampolines, safepoint) = Default::default();
        let (verify, listeners) = (options.verify, options.listeners.clone());
        Ok(Self { target, continuation_convs, boundary, verify, listeners, trampolines, safepoint })
    }

    pub fn continuation_conv(&self, conv: CallConv) -> CallConv {
        self.continuation_convs[usize::from(conv.0)]
    }

    /// The address of the function that polls call, which holds for as long as `self` lives.
    pub fn safepoint(&self, heap: &Heap, world: &World, options: &Options) -> Result<usize, Error> {
        if let Some(address) = self.safepoint.with(|known| known.as_ref().map(Service::address)) {
            return Ok(address);
        }
        let world = world.clone();
        let wait = move |_: &mut [u64]| {
            world.safepoint();
            Ok(())
        };
        // If another thread was first, this is dropped, which must not happen under the lock.
        let mut service = Some(self.service(heap, Signature::default(), options, wait)?);
        Ok(self
            .safepoint
            .with(|known| known.get_or_insert_with(|| service.take().expect("taken once")).address()))
    }

    pub fn service(
        &self,
        heap: &Heap,
        signature: Signature,
        options: &Options,
        function: impl Fn(&mut [u64]) -> Result<(), Trap> + Send + Sync + 'static,
    ) -> Result<Service, Error> {
        let host = Box::new(HostFunction::new(words(&signature, 0), options.host_headroom, function));
        let (stub, _) = self.host("service", signature, 0, &host)?;
        Ok(Service {
            image: Image::new(heap, &self.listeners, vec![stub], &Bindings::default())?,
            _host: host,
        })
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The address of the trampoline for `signature`, which holds for as long as `self` lives.
    pub fn trampoline(&self, heap: &Heap, signature: &Signature) -> Result<usize, Error> {
        if let Some(address) = self.trampolines.with(|known| Some(known.get(signature)?.address(0))) {
            return Ok(address);
        }
        let mut b = Builder::new("trampoline", self.boundary.clone());
        let (callee, array, sig) = (b.param(0), b.param(1), b.declare().signature(signature.clone()));
        let args = load_words(&mut b, array, 0, &signature.params);
        let results = b.call_indirect(sig, callee, &args);
        store_words(&mut b, array, &results);
        b.ret(&[]);

        // If another thread was first, this image is dropped, which must not happen under the lock.
        let mut image =
            Some(Image::new(heap, &self.listeners, vec![self.compile(&mut b)?], &Bindings::default())?);
        Ok(self.trampolines.with(|known| {
            known.entry(signature.clone()).or_insert_with(|| image.take().expect("taken once")).address(0)
        }))
    }

    /// A function with `signature` that calls `host`, which must outlive it and stay where it is.
    /// The results are taken from the word `first_result` on.
    pub fn host(
        &self,
        name: &str,
        signature: Signature,
        first_result: usize,
        host: &HostFunction,
    ) -> Result<(Compiled, Arc<Declarations>), Error> {
        let mut b = Builder::new(name, signature.clone());
        let mut args: Vec<_> = (0..signature.params.len()).map(|index| b.param(index)).collect();
        let words = words(&signature, first_result);
        args.resize(args.len() + words - signature.param_words(), b.iconst(Type::I64, 0));
        let array = b.stack_slot(8 * words.max(1) as u32, 8);
        store_words(&mut b, array, &args);
        let (sig, record) = (b.declare().signature(self.boundary.clone()), b.pointer(host.address()));
        b.call_native(sig, HostFunction::gate(), &[record, array]);
        let results = load_words(&mut b, array, first_result, &signature.results);
        b.ret(&results);
        Ok((self.compile(&mut b)?, b.func().decls.clone()))
    }

    pub fn compile(&self, builder: &mut Builder) -> Result<Compiled, Error> {
        let body = builder.finish()?;
        Worker::with_cached(|Worker { generator, .. }| {
            generator.lower(&self.target, body)?;
            generator.allocate(self.verify)?;
            Ok(Compiled::hidden(body.func().id, body.func().name(), generator.emit(false)?.clone()))
        })
    }
}

/// Loads each value at its own width, so that the rest of its word cannot reach a register.
fn load_words(b: &mut Builder, array: Value, first: usize, types: &[Type]) -> Vec<Value> {
    let mut offset = 8 * first as i32;
    types.iter().map(|&ty| b.load(ty, array, advance(&mut offset, ty))).collect()
}

/// Gives `offset`, and moves it past the words of a `ty`.
fn advance(offset: &mut i32, ty: Type) -> i32 {
    std::mem::replace(offset, *offset + ty.bytes().max(8) as i32)
}

/// Stores each value as whole words, extended with zeros.
fn store_words(b: &mut Builder, array: Value, values: &[Value]) {
    let mut offset = 0;
    for &value in values {
        let bits = if b.type_of(value) == Type::F32 { b.bitcast(Type::I32, value) } else { value };
        let word = if b.type_of(bits).bytes() < 8 { b.zext(Type::I64, bits) } else { bits };
        b.store(array, advance(&mut offset, b.type_of(word)), word);
    }
}
