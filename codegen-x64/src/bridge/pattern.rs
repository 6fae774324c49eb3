//! Divides the values of a snapshot into a continuation's parameters and what it rebuilds from them.

use crate::tables::{DecodedSnapshot, Item};
use cranelift_entity::EntityRef;
use davit_ir_core::{Note, Opcode, RefId, Resume, Type, Value};
use davit_ir_ssa::{Builder, fold};
use indexmap::IndexMap;
use std::ops::DerefMut;

/// The frames that a continuation starts from.
#[derive(Clone, Debug)]
pub struct Pattern {
    snapshot: DecodedSnapshot,
    /// By item.
    parts: Vec<Part>,
    params: Vec<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Part {
    Unused,
    Param(usize),
    Rebuilt,
}

/// The frames of an exit, as values of its continuation.
#[derive(Clone, Debug)]
pub struct Resumed {
    /// The frames, outermost first.
    pub frames: Vec<ResumedFrame>,
    /// The objects that were never allocated, each after those that its fields refer to.
    pub objects: Vec<ResumedObject>,
}

/// One frame of [`Resumed`].
#[derive(Clone, Debug)]
pub struct ResumedFrame {
    /// Where it resumes.
    pub resume: Resume,
    /// Its values, in the order of the snapshot.
    pub values: Vec<Value>,
    /// The note on each value.
    pub notes: Vec<Note>,
}

/// An object of [`Resumed`] that is still not allocated.
#[derive(Clone, Debug)]
pub struct ResumedObject {
    /// The `object` instruction, which only snapshots and other objects may use.
    pub value: Value,
    /// The client's number for its kind.
    pub shape: u32,
    /// Its fields.
    pub fields: Vec<Value>,
    /// The note on each field.
    pub notes: Vec<Note>,
}

/// Whether the item can be passed as a word: an object has none, and a pointer into one must keep its base.
fn is_word(items: &[Item], index: usize) -> bool {
    let base = |&index: &usize| match items[index] {
        Item::Computed(node) if matches!(node.op, Opcode::PtrAdd | Opcode::Untag) => {
            Some(node.args[0].index())
        }
        _ => None,
    };
    let mut bases = std::iter::successors(base(&index), base);
    !matches!(items[index], Item::Object(..)) && !bases.any(|base| items[base].ty() == Type::Ref)
}

impl Pattern {
    /// The parameters are the values that are in registers and slots, so constants stay constants, and two
    /// values in one place are one value.
    pub fn exact(snapshot: DecodedSnapshot) -> Self {
        Self::new(snapshot, false)
    }

    /// Every value of a frame or object is a parameter, so that any exit to the same frames fits.
    pub fn general(snapshot: DecodedSnapshot) -> Self {
        Self::new(snapshot, true)
    }

    fn new(snapshot: DecodedSnapshot, is_general: bool) -> Self {
        let items = &snapshot.items;
        let mut parts = vec![Part::Unused; items.len()];
        snapshot
            .frames
            .iter()
            .flat_map(|frame| &frame.values)
            .for_each(|value| parts[value.0] = Part::Rebuilt);
        // Items refer only to earlier ones. A parameter is known by its place, or else by its item.
        let mut params = IndexMap::<_, _, foldhash::fast::FixedState>::default();
        let mut masks = vec![false; items.len()];
        for (index, item) in items.iter().enumerate().rev() {
            let key = match *item {
                _ if parts[index] == Part::Unused || masks[index] => continue,
                _ if is_general && is_word(items, index) => (0, index),
                Item::Reg(_, reg) => (1, reg.index()),
                Item::Stack(_, distance) => (2, distance as usize),
                Item::Constant(..) | Item::Embedded(_) => continue,
                Item::Computed(node) => {
                    node.inline_operands().iter().for_each(|item| parts[item.index()] = Part::Rebuilt);
                    masks[node.args[1].index()] |= node.op == Opcode::Untag;
                    continue;
                }
                Item::Object(_, ref fields) => {
                    fields.iter().for_each(|field| parts[field.0] = Part::Rebuilt);
                    continue;
                }
            };
            parts[index] = Part::Param(params.insert_full((key, item.ty()), ()).0);
        }
        Self { params: params.keys().map(|key| key.1).collect(), parts, snapshot }
    }

    /// The types of the parameters.
    pub fn params(&self) -> &[Type] {
        &self.params
    }

    /// Builds the frames from the parameters of `b`, of which ours start at `first`. Also gives the value of
    /// each item that a frame needs.
    pub fn rebuild<B: DerefMut<Target = Builder>>(
        &self,
        b: &mut B,
        first: usize,
        mut embedded: impl FnMut(&mut B, RefId) -> Value,
    ) -> (Resumed, Vec<Value>) {
        let (mut values, mut objects) = (Vec::<Value>::with_capacity(self.parts.len()), Vec::new());
        let split = |values: &[Value], list: &[(usize, Note)]| -> (Vec<_>, Vec<_>) {
            list.iter().map(|&(item, note)| (values[item], note)).unzip()
        };
        for (item, part) in self.snapshot.items.iter().zip(&self.parts) {
            let value = match (*part, item) {
                (Part::Param(index), _) => b.param(first + index),
                (Part::Unused, _) | (_, Item::Reg(..) | Item::Stack(..)) => Value::MISSING,
                (_, &Item::Constant(ty, bits)) => b.constant(ty, bits),
                (_, &Item::Embedded(id)) => embedded(b, id),
                (_, &Item::Computed(mut node)) => {
                    let count = node.inline_operands().len();
                    node.args[..count].iter_mut().for_each(|operand| *operand = values[operand.index()]);
                    fold::Context::compute(&mut **b, node)
                }
                (_, &Item::Object(shape, ref fields)) => {
                    let value =
                        b.object_noted(shape, fields.iter().map(|&(item, note)| (values[item], note)));
                    let (fields, notes) = split(&values, fields);
                    objects.push(ResumedObject { value, shape, fields, notes });
                    value
                }
            };
            values.push(value);
        }
        let frames = self.snapshot.frames.iter().map(|frame| {
            let (values, notes) = split(&values, &frame.values);
            ResumedFrame { resume: frame.resume, values, notes }
        });
        (Resumed { frames: frames.collect(), objects }, values)
    }

    /// The item of `other` to pass for each parameter, or why its frames do not fit. `same` tells whether
    /// an embedded reference of ours is one of theirs.
    pub fn arguments(
        &self,
        other: &DecodedSnapshot,
        same: impl Fn(RefId, RefId) -> bool,
    ) -> Result<Vec<usize>, &'static str> {
        let pair = |pending: &mut Vec<_>, ours: &[(usize, Note)], theirs: &[(usize, Note)]| {
            pending.extend(ours.iter().zip(theirs).map(|(ours, theirs)| (ours.0, theirs.0)));
            let agree = ours.iter().map(|value| value.1).eq(theirs.iter().map(|value| value.1));
            agree.then_some(()).ok_or("the values differ in number or in their notes")
        };
        if !self
            .snapshot
            .frames
            .iter()
            .map(|frame| frame.resume)
            .eq(other.frames.iter().map(|frame| frame.resume))
        {
            return Err("the frames resume at other places");
        }
        let mut pending = Vec::new();
        for (ours, theirs) in self.snapshot.frames.iter().zip(&other.frames) {
            pair(&mut pending, &ours.values, &theirs.values)?;
        }
        let mut arguments = vec![None; self.params.len()];
        let (mut our_partners, mut their_partners) =
            (vec![None; self.parts.len()], vec![None; other.items.len()]);
        while let Some((ours, theirs)) = pending.pop() {
            let fits = match (self.parts[ours], &self.snapshot.items[ours], &other.items[theirs]) {
                (_, a, b) if a.ty() != b.ty() => return Err("a value has another type"),
                (Part::Param(index), _, item) => {
                    is_word(&other.items, theirs)
                        && other.items[*arguments[index].get_or_insert(theirs)] == *item
                }
                (_, Item::Constant(_, a), Item::Constant(_, b)) => a == b,
                (_, &Item::Embedded(a), &Item::Embedded(b)) => same(a, b),
                (_, Item::Computed(a), Item::Computed(b)) => {
                    let operands = a.inline_operands().iter().zip(b.inline_operands());
                    pending.extend(operands.map(|(a, b)| (a.index(), b.index())));
                    (a.op, a.aux) == (b.op, b.aux)
                }
                (_, Item::Object(a, our_fields), Item::Object(b, their_fields)) => {
                    match (our_partners[ours].replace(theirs), their_partners[theirs].replace(ours)) {
                        (None, None) => pair(&mut pending, our_fields, their_fields).map(|()| a == b)?,
                        known => known == (Some(theirs), Some(ours)),
                    }
                }
                _ => false,
            };
            if !fits {
                return Err("a constant, recovered value or object that the continuation relies on differs");
            }
        }
        Ok(arguments.into_iter().map(|item| item.expect("a frame needs each parameter")).collect())
    }
}
