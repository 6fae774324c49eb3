//! Compiles the rest of a call from an exit, and makes the exit jump there.

use crate::link::{self, Bindings, Compiled};
use crate::relink::Link;
use crate::unit::Role;
use crate::{Draft, Error, ExitSite, Func};
use davit_codegen_x64::bridge::{Departure, Pattern, Resumed};
use davit_codegen_x64::tables::{DecodedSnapshot, Item};
use davit_heap::Held;
use davit_ir_core::{Access, Declarations, MemFlags, Reason, Resume, Signature, Type, Value};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;

/// A continuation that is being built. It is a [`Draft`], whose first parameters are the function's pinned
/// ones, and which returns the function's results.
pub struct ContinuationDraft {
    draft: Draft,
    site: ExitSite,
    pattern: Pattern,
}

/// Code that does the rest of a call from an exit. The exits that it is attached to keep it alive.
#[derive(Clone, Debug)]
pub struct Continuation {
    func: Func,
    pattern: Arc<Pattern>,
    /// What the pattern's embedded references mean.
    origin: Option<Arc<Declarations>>,
}

impl Continuation {
    /// The code, for its own exits and to invalidate it.
    pub fn func(&self) -> &Func {
        &self.func
    }
}

impl ContinuationDraft {
    /// Compiles the continuation on this thread, and [attaches](ExitSite::attach) it to its exit.
    pub fn attach(self) -> Result<Continuation, Error> {
        let Self { mut draft, site, pattern } = self;
        let func = draft.jit.compile_for(draft.jit.0.stubs.target(), &mut draft.builder, &draft.imports)?;
        let continuation =
            Continuation { func, pattern: Arc::new(pattern), origin: site.func.unit.decls.clone() };
        site.attach(&continuation).map(|()| continuation)
    }
}

impl ExitSite {
    /// Starts a continuation for this exit, and gives the exit's frames as values of it. Constants stay
    /// constants, and recovered values and objects are built again, so they are as cheap as they were.
    ///
    /// It has the function's exit handler, and depends on those of its assumptions that still hold. The
    /// function's stack slots are gone when it runs.
    pub fn continuation(&self) -> (ContinuationDraft, Resumed) {
        self.start(Pattern::exact(self.snapshot()))
    }

    /// Like [`ExitSite::continuation`], but takes every value as it comes. It can then be attached to any
    /// exit with the same frames, types and objects, its own included, which makes a loop.
    pub fn general_continuation(&self) -> (ContinuationDraft, Resumed) {
        self.start(Pattern::general(self.snapshot()))
    }

    /// Makes this exit jump to `continuation`, in the place of the handler or of another continuation. When
    /// this returns, every thread does so, until the continuation is invalidated. It is an error if it has
    /// been already, or if it does not fit the exit's frames.
    pub fn attach(&self, continuation: &Continuation) -> Result<(), Error> {
        let (snapshot, unit, target) = (self.snapshot(), &self.func.unit, &continuation.func);
        let same_cell = |theirs, ours| {
            continuation
                .origin
                .as_ref()
                .is_some_and(|decls| Arc::ptr_eq(&decls.references[theirs].cell, unit.cell(ours)))
        };
        let arguments = continuation.pattern.arguments(&snapshot, same_cell).map_err(Error::Misfit)?;
        if !Arc::ptr_eq(&unit.jit.0, &target.unit.jit.0)
            || *target.signature() != self.signature(continuation.pattern.params())
        {
            return Err(Error::Misfit("it is for another engine, convention or list of results"));
        } else if arguments.iter().all(|&item| !matches!(snapshot.items[item], Item::Computed(_))) {
            return self.bridge(&snapshot, &arguments, target);
        }
        let glue = self.glue(snapshot.clone(), &arguments, target)?;
        self.bridge(&snapshot, &glue.1, &glue.0)
    }

    /// Makes this exit go to the handler again.
    pub fn detach(&self) -> Result<(), Error> {
        self.func.unit.relink(self.socket(), None)
    }

    /// Whether it jumps to a continuation.
    pub fn is_attached(&self) -> bool {
        self.func.unit.mutable.with(|mutable| mutable.links.contains_key(&self.socket()))
    }

    /// That of a continuation with `params` besides the pinned ones.
    fn signature(&self, params: &[Type]) -> Signature {
        let (own, pinned) = (self.func.signature(), self.func.convention().pinned.len());
        let conv = self.func.unit.jit.0.stubs.continuation_conv(own.conv);
        Signature::new(own.params[..pinned].iter().chain(params).copied(), own.results.iter().copied())
            .with_conv(conv)
    }

    /// A function that starts with the frames of `pattern`, and the value of each item.
    fn rebuild(&self, pattern: &Pattern) -> (Draft, Resumed, Vec<Value>) {
        let unit = &self.func.unit;
        let mut draft = unit.jit.draft(self.func.name(), self.signature(pattern.params()));
        let first = self.func.convention().pinned.len();
        let (resumed, values) = pattern.rebuild(&mut draft, first, |draft, id| draft.embed(unit.cell(id)));
        (draft, resumed, values)
    }

    fn start(&self, pattern: Pattern) -> (ContinuationDraft, Resumed) {
        let (mut draft, resumed, _) = self.rebuild(&pattern);
        draft.imports.inherit(&self.func.unit, &Held::lock());
        (ContinuationDraft { draft, site: self.clone(), pattern }, resumed)
    }

    /// A continuation that computes the `arguments` for `target`, which a bridge cannot, and goes on there.
    /// Also gives its own arguments.
    fn glue(
        &self,
        snapshot: DecodedSnapshot,
        arguments: &[usize],
        target: &Func,
    ) -> Result<(Func, Vec<usize>), Error> {
        let pattern = Pattern::exact(snapshot.clone());
        let (mut b, _, values) = self.rebuild(&pattern);
        let (values, scratch): (Vec<_>, _) =
            (arguments.iter().map(|&item| values[item]).collect(), b.stack_slot(Type::V128.bytes(), 8));
        // A value that only a snapshot uses would not be computed.
        for &value in &values {
            let access = Access::of(b.type_of(value)).with(MemFlags::VOLATILE);
            b.store_with(access, scratch, 0, value);
        }
        let onward = b.snapshot(Resume::default(), &values);
        b.exit(onward, Reason::default());

        let jit = &self.func.unit.jit;
        let (code, bindings) =
            (jit.0.stubs.compile(&mut b)?, Bindings { role: Role::Glue, ..Bindings::default() });
        let func = Func { unit: link::unit(jit, &b.func().decls, vec![code], bindings)?, index: 0 };
        let site = ExitSite { func, number: 0 };
        let onward = site.snapshot();
        site.bridge(
            &onward,
            &onward.frames[0].values.iter().map(|value| value.0).collect::<Vec<_>>(),
            target,
        )?;
        Ok((site.func, pattern.arguments(&snapshot, |a, b| a == b).map_err(Error::Misfit)?))
    }

    /// Attaches `target`, whose `arguments` are items of `snapshot` that need no computing.
    fn bridge(&self, snapshot: &DecodedSnapshot, arguments: &[usize], target: &Func) -> Result<(), Error> {
        let (func, unit) = (&self.func, &self.func.unit);
        let mut decls = Declarations::default();
        let id = decls.function("bridge", func.signature().clone());
        let callee = decls.import(target.name(), target.signature().clone());
        let departure = Departure {
            cpu: unit.jit.target().cpu,
            signature: func.signature(),
            convention: func.convention(),
            frames: &func.info().frames,
            snapshot,
            cell: &|id| unit.cell(id).as_ptr() as usize,
        };
        let code = Compiled::hidden(id, "bridge", departure.bridge(callee, target.signature(), arguments));
        let near = unit.image.memory().address() + unit.image.stub(func.index, self.number);
        let bindings = Bindings { near: Some(near), ..Bindings::of(callee, target) };
        let bridge = Func { unit: link::unit(&unit.jit, &Arc::new(decls), vec![code], bindings)?, index: 0 };
        unit.relink(self.socket(), Some(Link::new(target, 0, Some(bridge))))
    }
}

impl Deref for ContinuationDraft {
    type Target = Draft;

    fn deref(&self) -> &Draft {
        &self.draft
    }
}

impl DerefMut for ContinuationDraft {
    fn deref_mut(&mut self) -> &mut Draft {
        &mut self.draft
    }
}
