//! The adapters between Rust and any signature in any convention.
//!
//! Rust sees values only as an array of words. A *trampoline* loads arguments from such an array, calls
//! a function and stores its results; a *host stub* does the reverse around a closure. Both are built as
//! IR and compiled, so the code generator remains the only place that knows where a convention puts a
//! value. No pass runs on them, and observers, timings and backtraces leave them out.

use crate::link::{Compiled, Image};
use crate::worker::Worker;
use crate::{Error, Options};
use davit_codegen_x64::{Convention, Target};
use davit_frames::HostFunction;
use davit_heap::{ForkLock, Heap};
use davit_ir_core::{Declarations, Signature, Type, Value};
use davit_ir_ssa::Builder;
use std::collections::HashMap;
use std::sync::Arc;

/// The length of the array for a call with `signature`.
pub(crate) fn words(signature: &Signature) -> usize {
    signature.params.len().max(signature.results.len())
}

/// Compiles adapters, and keeps one trampoline for each signature.
pub(crate) struct Stubs {
    /// The client's target, with the convention of `boundary` added.
    target: Target,
    /// What both of the assembly routines use: two pointers in System V's registers, with no stack probe.
    boundary: Signature,
    verify: bool,
    trampolines: ForkLock<HashMap<Signature, Image>>,
}

impl Stubs {
    pub fn new(options: &Options) -> Result<Self, Error> {
        let mut target = options.target.clone();
        let conv = target.add_convention(Convention { headroom: 0, ..Convention::system_v() })?;
        let boundary = Signature::new([Type::Ptr; 2], []).with_conv(conv);
        Ok(Self { target, boundary, verify: options.verify, trampolines: ForkLock::default() })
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
        let args = load_words(&mut b, array, &signature.params);
        let results = b.call_indirect(sig, callee, &args);
        store_words(&mut b, array, &results);
        b.ret(&[]);

        // If another thread was first, this image is dropped, which must not happen under the lock.
        let mut image = Some(Image::new(heap, vec![self.compile(&mut b)?], &[])?);
        Ok(self.trampolines.with(|known| {
            known.entry(signature.clone()).or_insert_with(|| image.take().expect("taken once")).address(0)
        }))
    }

    /// A function with `signature` that calls `host`, which must outlive it and stay where it is.
    pub fn host(
        &self,
        name: &str,
        signature: Signature,
        host: &HostFunction,
    ) -> Result<(Compiled, Arc<Declarations>), Error> {
        let mut b = Builder::new(name, signature.clone());
        let mut args: Vec<_> = (0..signature.params.len()).map(|index| b.param(index)).collect();
        args.resize(words(&signature), b.iconst(Type::I64, 0));
        let array = b.stack_slot(8 * args.len().max(1) as u32, 8);
        store_words(&mut b, array, &args);
        let (sig, record) = (b.declare().signature(self.boundary.clone()), b.pointer(host.address()));
        b.call_native(sig, HostFunction::gate(), &[record, array]);
        let results = load_words(&mut b, array, &signature.results);
        b.ret(&results);
        Ok((self.compile(&mut b)?, b.func().decls.clone()))
    }

    fn compile(&self, builder: &mut Builder) -> Result<Compiled, Error> {
        let body = builder.finish()?;
        Worker::with_cached(|Worker { generator, .. }| {
            generator.lower(&self.target, body)?;
            generator.allocate(self.verify)?;
            Ok(Compiled { visible: false, ..Compiled::new(body.func(), generator.emit(false)?) })
        })
    }
}

/// Loads each value at its own width, so that the rest of its word cannot reach a register.
fn load_words(b: &mut Builder, array: Value, types: &[Type]) -> Vec<Value> {
    types.iter().zip((0..).step_by(8)).map(|(&ty, offset)| b.load(ty, array, offset)).collect()
}

/// Stores each value as a whole word, extended with zeros.
fn store_words(b: &mut Builder, array: Value, values: &[Value]) {
    for (&value, offset) in values.iter().zip((0..).step_by(8)) {
        let bits = if b.type_of(value) == Type::F32 { b.bitcast(Type::I32, value) } else { value };
        let word = if b.type_of(bits).bytes() < 8 { b.zext(Type::I64, bits) } else { bits };
        b.store(array, offset, word);
    }
}
