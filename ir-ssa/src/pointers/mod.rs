//! Follows pointers back to where they come from.
//!
//! A `ptr` that `ptr_add` or `untag` derives from a `ref` is *interior*: it follows its object when that
//! moves, because the code generator computes it anew from the reference at each use. [`settle`] gives every
//! interior pointer the short form that this takes. A `ptr` that `bitcast` makes of the bits of a reference is
//! *raw*: nothing updates it, so it must not cross a safepoint. Volatility spreads along the same edges.

mod settle;

use crate::crossing::crossings;
use crate::{Body, Flow, fold};
use davit_ir_core::*;

/// Where a value comes from. Later variants absorb earlier ones.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Unknown,
    /// A `ptr` that has nothing to do with any reference.
    Plain,
    /// Always this `ref` or `untag`, plus an offset.
    Anchor(Value),
    /// Interior on some path, with no one anchor.
    Several,
    Raw,
}

impl Origin {
    fn join(self, other: Self) -> Self {
        match (self.min(other), self.max(other)) {
            (low, high @ Self::Anchor(_)) if low != Self::Unknown && low != high => Self::Several,
            (_, high) => high,
        }
    }

    fn is_interior(self) -> bool {
        matches!(self, Self::Anchor(_) | Self::Several)
    }
}

impl Body {
    /// Rewrites long chains, phis and selects of pointers into objects as a reference plus an offset, which
    /// is the form that the code generator needs. Fails if a raw pointer into an object crosses a safepoint.
    ///
    /// The builder does this. Do it again after the last pass, once its edits are committed.
    pub fn settle_pointers(&mut self) -> Result<(), IrError> {
        if !self.is_settled && derives_from_references(&self.func) {
            let origins = origins(&self.func, &self.flow);
            check_raw(&self.func, &self.flow, &origins)?;
            settle::settle(self, &origins);
        }
        self.is_settled = true;
        Ok(())
    }
}

/// Checks that no raw pointer into an object crosses a safepoint.
pub(crate) fn check(func: &Function, flow: &Flow) -> Result<(), IrError> {
    if derives_from_references(func) { check_raw(func, flow, &origins(func, flow)) } else { Ok(()) }
}

/// Whether any node makes a pointer or bits of a reference.
pub(crate) fn derives_from_references(func: &Function) -> bool {
    func.nodes.values().fold(false, |found, node| found | (node.ty == Type::Ref))
        && func.nodes.values().any(|node| {
            matches!(node.op, Opcode::PtrAdd | Opcode::Untag | Opcode::Bitcast)
                && crate::typing::type_of(func, node.args[0]) == Type::Ref
        })
}

/// Makes every access volatile whose address may come from a volatile pointer.
#[cold]
pub(crate) fn mark_volatile_accesses(func: &mut Function, flow: &Flow) {
    let volatile = derived_from(func, flow, Node::is_volatile_pointer);
    for &inst in &func.order {
        let node = &mut func.nodes[inst];
        if matches!(node.op, Opcode::Load | Opcode::Store) && volatile[node.args[0].index()] {
            *node = node.with_access(node.access().with(MemFlags::VOLATILE));
        }
    }
}

/// For each node: whether its value may be an address that is computed from one that `is_source` accepts.
pub fn derived_from(func: &Function, flow: &Flow, is_source: impl Fn(&Node) -> bool) -> Vec<bool> {
    let mut derived: Vec<_> = func.nodes.values().map(is_source).collect();
    spread(func, flow, &mut derived, false, |_, _, known, given| known | given);
    derived
}

/// The operands whose address the result of `node` may carry on.
fn carried<'a>(func: &'a Function, node: &'a Node) -> &'a [Value] {
    use Opcode::*;
    match node.op {
        _ if !matches!(node.ty, Type::Ptr | Type::I64) => &[],
        PtrAdd | Bitcast | Sub => &node.args[..1],
        Select | SelectGuard => &node.args[1..],
        Phi | Add | And | Or | Xor => func.operands(node),
        _ => &[],
    }
}

/// Carries `facts` from operands to results until nothing changes. `join` takes a result, an operand, and the
/// facts of the two, and must be monotone.
fn spread<T: Copy + PartialEq>(
    func: &Function,
    flow: &Flow,
    facts: &mut [T],
    nothing: T,
    join: impl Fn(Value, Value, T, T) -> T,
) {
    let insts = flow.order().iter().flat_map(|&block| func.insts(block));
    let mut edges: Vec<_> =
        insts.flat_map(|&user| carried(func, &func[user]).iter().map(move |&from| (from, user))).collect();
    edges.sort_by_cached_key(|edge| edge.0.as_u32());
    let mut pending: Vec<_> = func.nodes.keys().filter(|value| facts[value.index()] != nothing).collect();
    while let Some(from) = pending.pop() {
        let users = edges[edges.partition_point(|edge| edge.0 < from)..].iter();
        for &(_, user) in users.take_while(|edge| edge.0 == from) {
            let joined = join(user, from, facts[user.index()], facts[from.index()]);
            if std::mem::replace(&mut facts[user.index()], joined) != joined {
                pending.push(user);
            }
        }
    }
}

fn origins(func: &Function, flow: &Flow) -> Vec<Origin> {
    use Opcode::*;
    let seed = |(value, node): (Value, &Node)| match (node.ty, node.op) {
        (Type::Ref, _) | (_, Untag) => Origin::Anchor(value),
        (_, PtrAdd | Phi | Select | SelectGuard) => Origin::Unknown,
        (Type::Ptr, _) => Origin::Plain,
        _ => Origin::Unknown,
    };
    let mut origins: Vec<_> = func.nodes.iter().map(seed).collect();
    spread(func, flow, &mut origins, Origin::Unknown, |user, from, known, given| match func[user].op {
        // A constant reference does not move, and a few bits of an address, such as a hash, are none.
        Bitcast if given > Origin::Plain && func.constant(from).is_none() => Origin::Raw,
        Bitcast => known,
        And if fold::possible_bits(func, user) >> 32 == 0 => known,
        _ => known.join(given),
    });
    origins
}

fn check_raw(func: &Function, flow: &Flow, origins: &[Origin]) -> Result<(), IrError> {
    let is_raw = |value: Value| origins[value.index()] == Origin::Raw && func.ty(value) == Type::Ptr;
    if !func.nodes.keys().any(is_raw) {
        return Ok(());
    }
    let fail = |block, user, value: Value, fault| {
        let cause = format!(
            "{value} is a raw pointer made from the bits of a reference, and {fault}, where the object may \
             move; derive it with `ptr_add` or `untag` instead of `bitcast`"
        );
        Err(IrError::new(func, Some(block), Some(user), cause))
    };
    let needed = crate::needed(func, flow);
    for &block in flow.order() {
        for &inst in func.insts(block).iter().filter(|&&inst| func[inst].op.has(Effects::DESCRIBES)) {
            if let Some(&value) = func.operands(&func[inst]).iter().find(|&&value| is_raw(value)) {
                return fail(block, inst, value, "is kept for an exit");
            }
        }
    }
    let crossings = crossings(func, flow, Node::is_safepoint, |inst| needed[inst.index()]);
    match crossings.iter().find(|crossing| is_raw(crossing.value)) {
        Some(crossing) => fail(crossing.block, crossing.user, crossing.value, "is live across a safepoint"),
        None => Ok(()),
    }
}
