//! Batches runs of reference-count decrements in Davit's SSA.
//!
//! A `release` is a subtraction, a branch and a call out of line. Where several follow each other, as at
//! the end of a scope, an array on the stack and one call of the client's own loop take less code.
//!
//! ```
//! use davit_ir_core::{Opcode, RefCount, Signature, Type::*};
//! use davit_ir_ssa::Builder;
//!
//! let mut b = Builder::new("drop_all", Signature::new([Ptr; 4], []));
//! let destructor = b.declare().import("destroy", Signature::new([Ptr], []));
//! b.declare().import("release_all", Signature::new([Ptr, I64], []));
//! let count = RefCount { offset: 0, ty: I32, destructor, effects: Default::default() };
//! (0..4).for_each(|index| b.release(&count, b.param(index)));
//! b.ret(&[]);
//!
//! let body = b.finish()?;
//! davit_pass_refcount::BatchReleases::new("destroy", "release_all").run(body);
//! assert!(body.func().order.iter().all(|&inst| body.func()[inst].op != Opcode::Release));
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

use davit_ir_core::*;
use davit_ir_ssa::Body;
use std::sync::{Arc, Weak};

/// The pass `batch-releases`.
///
/// A run is a series of releases with nothing but pure instructions between them. A release with a
/// `during_call`, or of an interior pointer, is in none.
#[derive(Clone)]
pub struct BatchReleases {
    destructor: String,
    batch: String,
    shortest: usize,
    /// The two functions in the module that was seen last, if it declares them.
    found: (Weak<Declarations>, Option<(FuncId, FuncId)>),
    run: Vec<Value>,
    /// The function's array for pointers, and the one for references.
    slots: [Option<Slot>; 2],
}

davit_pass_support::pass!(BatchReleases, "batch-releases");

impl BatchReleases {
    /// Batches the releases whose destructor is named `destructor` into calls of the function named `batch`.
    ///
    /// That takes a `ptr` to an array of objects and their number as an `i64`, returns nothing, and must
    /// release each in order. An array of references is a root meanwhile. A module that does not declare
    /// such a function is left as it is.
    pub fn new(destructor: impl Into<String>, batch: impl Into<String>) -> Self {
        let (destructor, batch) = (destructor.into(), batch.into());
        Self { destructor, batch, shortest: 4, found: Default::default(), run: Vec::new(), slots: [None; 2] }
    }

    /// Batches runs of at least `releases`, where the default is 4.
    pub fn shortest_run(self, releases: usize) -> Self {
        Self { shortest: releases.max(1), ..self }
    }

    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let Some((destructor, batch)) = self.functions(&body.func().decls) else { return };
        self.slots = [None; 2];
        let mut is_described = false;
        for index in 0..body.func().order.len() {
            let (func, inst) = (body.func(), body.func().order[index]);
            let node = func[inst];
            if func.is_pure(&node) {
                continue;
            }
            let is_interior = |object| {
                func.ty(object) == Type::Ptr
                    && func.observes_address(&Node::unary(Opcode::Bitcast, Type::I64, object))
            };
            if node.op == Opcode::Release
                && node.func() == destructor
                && !is_described
                && !is_interior(node.args[0])
            {
                self.run.push(inst);
            } else if !node.op.has(Effects::DESCRIBES) {
                if self.run.len() >= self.shortest {
                    self.replace_run(body, batch);
                }
                self.run.clear();
            }
            if node.is_essential() {
                is_described = node.op == Opcode::DuringCall;
            }
        }
        body.commit();
    }

    fn functions(&mut self, decls: &Arc<Declarations>) -> Option<(FuncId, FuncId)> {
        if self.found.0.as_ptr() != Arc::as_ptr(decls) {
            let fits = |&batch: &FuncId| {
                let signature = decls.signature_of(batch);
                signature.params[..] == [Type::Ptr, Type::I64] && signature.results.is_empty()
            };
            self.found = (
                Arc::downgrade(decls),
                decls.find(&self.destructor).zip(decls.find(&self.batch).filter(fits)),
            );
        }
        self.found.1
    }

    fn replace_run(&mut self, body: &mut Body, batch: FuncId) {
        let (func, last) = (body.func_mut(), self.run[self.run.len() - 1]);
        let ty = func.ty(func[last].args[0]);
        let slot = *self.slots[usize::from(ty == Type::Ref)]
            .get_or_insert_with(|| func.push_slot(SlotData { size: 0, align: 8 }, ty == Type::Ref));
        let size = &mut func.slots[slot].size;
        *size = (*size).max(8 * self.run.len() as u32);
        let collects = self.run.iter().any(|&release| func[release].is_safepoint());
        let effects = if collects { CallFlags::empty() } else { CallFlags::NO_COLLECT };

        let args = [body.floating(Node::slot_addr(slot)), body.constant(Type::I64, self.run.len() as u64)];
        let store = |index: usize, value| Node::store(Access::of(ty), args[0], 8 * index as i32, value);
        for (index, &release) in self.run.iter().enumerate() {
            body.insert_before(last, store(index, body.func()[release].args[0]));
        }
        let call = body.func_mut().call_node(batch, &args).with_call_effects(effects.into());
        body.insert_before(last, call);
        if ty == Type::Ref {
            let null = body.constant(ty, 0);
            (0..self.run.len()).for_each(|index| _ = body.insert_before(last, store(index, null)));
        }
        self.run.iter().for_each(|&release| body.remove(release));
    }
}
