//! The `managed` target: generated programs of a small managed language, against the reference interpreter.
//!
//! A program is built twice from the same choices. The *subject* is compiled. The *model* is interpreted,
//! and differs only so that it can be the judge: the builder cannot fold its tags, it calls directly what
//! the subject calls through a host function, and its generator is not split.
//!
//! Optimized code may exit earlier than it was written to, and under stress it exits at will. That is right
//! if the model passes the same snapshot, with the same values and after the same effects. So each snapshot
//! has a position of its own and starts with a *time*, which together name one moment of a run. The subject
//! runs first, and the model, which asks at each snapshot, is made to leave at those moments.

mod calls;
mod compiled;
mod control;
mod heap;
mod hosts;
mod interpreted;
mod judge;
mod module;
mod saved;
mod snapshots;
mod statements;
mod world;
mod writer;

use super::{Case, Choices, Input};
use davit_ir_core::{FuncId, IrError, text};
use davit_jit_runtime::Convention;
use hosts::Host;
pub(super) use saved::read;

pub(super) fn generate(c: &Choices) -> Box<dyn Case> {
    let subject = module::generate(c, Form::Subject);
    let model = module::generate(&Choices::new(Input::Record(c.record())), Form::Model);
    Box::new(Pair(subject.and_then(|subject| Ok([subject, model?]))))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    Subject,
    Model,
}

/// Every function takes the control block, an object and a time, and then anything.
struct Program {
    module: text::Module,
    hosts: Vec<(FuncId, Host)>,
    /// Those after the two that every target has.
    conventions: Vec<Convention>,
    frame_pointers: bool,
    batches_releases: bool,
    /// The function to call.
    main: FuncId,
    is_generator: bool,
    /// The seed of the arguments, of the first objects and of what the judge samples.
    seed: u64,
}

/// The subject and the model, unless the builder refuses one.
struct Pair(Result<[Program; 2], IrError>);

impl Case for Pair {
    fn judge(&self) -> anyhow::Result<()> {
        let [subject, model] = self.0.as_ref().map_err(Clone::clone)?;
        judge::judge(subject, model)
    }

    fn size(&self) -> usize {
        self.0.as_ref().map_or(0, |[subject, _]| subject.module.functions.len())
    }
}
