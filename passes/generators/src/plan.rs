//! Checks the shape of a generator, and decides what its frame holds at each yield.
//!
//! A frame holds what is live across the yield, apart from what a resumption has anyway: constants, the
//! context and the holder. It also holds all that the yield's snapshot names, so that it can be decoded by
//! itself. An interior pointer is held as its reference and an offset.

use crate::layout::{Layout, Place, Suspension};
use crate::{FrameSpec, header};
use davit_ir_core::*;
use davit_ir_ssa::{Body, derived_from, live_across, needed};
use std::collections::BTreeSet;

/// One word of a suspended frame, or two for a vector.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub value: Value,
    pub word: usize,
    /// For an interior pointer: the reference from which the word is the offset.
    pub base: Option<Value>,
}

pub(crate) struct Plan<'a> {
    pub func: &'a Function,
    pub spec: &'a FrameSpec,
    /// The operand of the initial yield.
    pub holder: Value,
    /// Each yield with its fields, references first. The initial yield is first, and the rest in flow order.
    pub yields: Vec<(Value, Vec<Field>)>,
    /// The word after the last that can hold a reference.
    pub references_end: usize,
    /// By node: whether it is live across any yield, and whether anything needs it.
    pub crosses: Vec<bool>,
    pub needed: Vec<bool>,
    /// By block: whether its start is reached before the initial yield, and after it.
    pub before: Vec<bool>,
    pub after: Vec<bool>,
    pub layout: Layout,
}

impl<'a> Plan<'a> {
    pub fn new(body: &'a Body, spec: &'a FrameSpec) -> Result<Self, IrError> {
        let (func, flow) = (body.func(), body.flow());
        let (initial, before, after) = regions(func)?;
        let mut plan = Self {
            func,
            spec,
            holder: func[initial].args[0],
            yields: Vec::new(),
            references_end: header::WORDS,
            crosses: vec![false; func.nodes.len()],
            needed: needed(func, flow),
            before,
            after,
            layout: Layout { words: header::WORDS, suspensions: Vec::new() },
        };
        plan.check_spec()?;
        if let Some(&call) = func.order.iter().find(|&&inst| func[inst].op.is_tail_call()) {
            return Err(IrError::new(func, None, Some(call), "a generator cannot make a tail call"));
        }

        let live = live_across(func, flow, Node::is_yield);
        let in_slot = derived_from(func, flow, |node| node.op == Opcode::SlotAddr);
        for &inst in func.order.iter().filter(|&&inst| func[inst].is_yield()) {
            let live = &live[live.partition_point(|entry| entry.0 < inst)].1;
            let held = plan.held(inst, live);
            if let Some(value) = held.iter().find(|v| in_slot[v.index()] && func.ty(**v) == Type::Ptr) {
                let cause = format!("{value} points into a stack slot, and no slot survives a yield");
                return Err(IrError::new(func, None, Some(inst), cause));
            }
            live.iter().chain(&held).for_each(|value| plan.crosses[value.index()] = true);
            let references = held.iter().take_while(|&&value| func.ty(value) == Type::Ref).count();
            plan.references_end = plan.references_end.max(header::WORDS + references);
            let fields = held.into_iter().map(|value| Field { value, word: 0, base: base_of(func, value) });
            plan.yields.push((inst, fields.collect()));
        }
        plan.lay_out();
        if i32::try_from(8 * plan.layout.words as i64 + i64::from(spec.offset.max(0))).is_err() {
            return Err(IrError::new(func, None, None, "its frame ends over 2 GiB into its holder"));
        }
        Ok(plan)
    }

    /// Whether a resumption has `value` without loading it.
    pub fn is_given(&self, value: Value) -> bool {
        match self.func[value].op {
            _ if value == self.holder => true,
            Opcode::Param => value.index() < self.spec.context,
            Opcode::Proj => false,
            op => op == Opcode::FrameSize || op.has(Effects::FLOATS),
        }
    }

    fn check_spec(&self) -> Result<(), IrError> {
        let FrameSpec { context, tag, barrier, .. } = *self.spec;
        let uses_more = |barrier: WriteBarrier| match barrier.test {
            _ if usize::from(barrier.context) > context => true,
            BarrierTest::Flag { base: Base::Param(index), .. }
            | BarrierTest::Card { table: Base::Param(index), .. } => usize::from(index) >= context,
            _ => false,
        };
        let cause = if context > self.func.signature().params.len() {
            "it has fewer parameters than the context"
        } else if barrier.is_some_and(uses_more) {
            "the write barrier uses a parameter that is not part of the context"
        } else if tag.is_some() && self.func.ty(self.holder) != Type::Ref {
            "a holder with a tag must be a ref"
        } else if tag.is_some() && barrier.is_some_and(|barrier| barrier.object_tag != tag) {
            "the write barrier's `object_tag` is not the holder's tag"
        } else if base_of(self.func, self.holder).is_some() {
            "the holder points into an object; yield the reference itself, and state the frame's offset"
        } else {
            return Ok(());
        };
        Err(IrError::new(self.func, None, None, cause))
    }

    /// The values that the frame holds at the yield `inst`: references first, and each kind in ascending order.
    fn held(&self, inst: Value, live: &[Value]) -> Vec<Value> {
        let func = self.func;
        let mut held: BTreeSet<_> = live
            .iter()
            .copied()
            .filter(|&value| func.ty(value) != Type::Void && !self.is_given(value))
            .collect();
        func.decode(inst, |value| {
            held.extend(func.constant(value).is_none().then_some(value));
            Datum::Object(0)
        });
        let bases: Vec<_> = held.iter().filter_map(|&value| base_of(func, value)).collect();
        held.extend(bases);
        let mut held = Vec::from_iter(held);
        held.sort_by_key(|&value| func.ty(value) != Type::Ref);
        held
    }

    /// Gives each field its word, and describes the snapshots in terms of those.
    fn lay_out(&mut self) {
        let func = self.func;
        for (inst, fields) in &mut self.yields {
            let references = fields.partition_point(|field| func.ty(field.value) == Type::Ref);
            let mut next = header::WORDS;
            for (index, field) in fields.iter_mut().enumerate() {
                field.word = if index == references { self.references_end } else { next };
                next = field.word + func.ty(field.value).bytes().div_ceil(8) as usize;
            }
            self.layout.words = self.layout.words.max(self.references_end).max(next);

            let key = |value: Value| (func.ty(value) != Type::Ref, value);
            let field = |value| fields[fields.partition_point(|field| key(field.value) < key(value))];
            let mut places = Vec::new();
            let template = func.decode(*inst, |value| {
                places.push(func.constant(value).map_or_else(
                    || match field(value) {
                        Field { word, base: Some(base), .. } => Place::Interior(field(base).word, word),
                        Field { word, .. } => Place::Word(word),
                    },
                    Place::Constant,
                ));
                Datum::Word(func.ty(value), places.len() as u64 - 1)
            });
            self.layout.suspensions.push(Suspension { references, template, places });
        }
    }
}

/// The reference that the settled `pointer` follows, if it is interior.
fn base_of(func: &Function, pointer: Value) -> Option<Value> {
    let source = |&v: &Value| matches!(func[v].op, Opcode::PtrAdd | Opcode::Untag).then(|| func[v].args[0]);
    std::iter::successors(source(&pointer), source).take(3).find(|&value| func.ty(value) == Type::Ref)
}

/// The initial yield, and by block whether its start is reached before it and after it.
fn regions(func: &Function) -> Result<(Value, Vec<bool>, Vec<bool>), IrError> {
    let first_yield = |block| func.insts(block).iter().copied().find(|&inst| func[inst].is_yield());
    let reach = |mut pending: Vec<Block>, passes: &dyn Fn(Block) -> bool| {
        let mut reached = vec![false; func.blocks.len()];
        while let Some(block) = pending.pop() {
            if !std::mem::replace(&mut reached[block.index()], true) && passes(block) {
                pending.extend(successors(func, block));
            }
        }
        reached
    };
    let placed =
        func.layout.iter().flat_map(|&block| func.insts(block).iter().map(move |&inst| (block, inst)));
    let mut initials = placed.filter(|&(_, inst)| func[inst].op == Opcode::InitialYield);
    let (home, initial) = initials
        .next()
        .ok_or_else(|| IrError::new(func, None, None, "a generator needs an `initial_yield`"))?;
    let before = reach(vec![func.layout[0]], &|block| first_yield(block).is_none());
    let after = reach(successors(func, home).collect(), &|_| true);
    if let Some(again) = initials.next().map(|second| second.1).or(after[home.index()].then_some(initial)) {
        return Err(IrError::new(
            func,
            None,
            Some(again),
            "a generator has one `initial_yield`, which is in no loop",
        ));
    }
    let returns_holder = func.ty(func[initial].args[0]) == func.yielded_type();
    for &block in func.layout.iter().filter(|block| before[block.index()]) {
        let end = first_yield(block).unwrap_or(func.terminator(block));
        if func[end].is_yield() && end != initial {
            return Err(IrError::new(
                func,
                None,
                Some(end),
                "the yield can be reached before the `initial_yield`",
            ));
        } else if func[end].op == Opcode::Return && !returns_holder {
            return Err(IrError::new(
                func,
                None,
                Some(end),
                "a return before the `initial_yield` must have the holder's type",
            ));
        }
    }
    Ok((initial, before, after))
}

pub(crate) fn successors(func: &Function, block: Block) -> impl Iterator<Item = Block> {
    func.edges(&func[func.terminator(block)]).map(|edge| edge.0)
}
