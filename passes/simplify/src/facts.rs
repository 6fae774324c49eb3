//! What the branches, traps and guards passed so far say about values.
//!
//! Each value has a list of facts, the newest first, and a fact holds wherever its block dominates.
//! Nothing is undone on leaving a block; a query skips what does not apply, and reads only the newest few.

use crate::bits;
use crate::range::{Range, implied};
use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_ir_ssa::fold::possible_bits;
use davit_pass_support::Chains;

/// How many facts about a value a query reads.
const REACH: usize = 6;
/// Stands for the zero of any type in a relation.
pub const ZERO: Value = Value::MISSING;

/// A list for each value.
#[derive(Default)]
pub struct Facts(Chains<Fact>);

#[derive(Clone, Copy)]
struct Fact {
    block: Block,
    /// How the value relates to `other`; or with `None`, `other` is a `has_tag` that holds for it.
    cond: Option<IntCond>,
    other: Value,
}

impl Facts {
    pub fn reset(&mut self, func: &Function) {
        self.0.reset(func.nodes.len());
    }

    /// Notes that from here in `block` on, `cond` is not zero, or is.
    #[inline]
    pub fn learn(&mut self, func: &Function, block: Block, cond: Value, truth: bool) {
        self.learn_test(func, block, cond, truth);
        let node = &func[cond];
        if node.op == if truth { Opcode::And } else { Opcode::Or } && func.constant(node.args[1]).is_none() {
            node.args[..2].iter().for_each(|&part| self.learn_test(func, block, part, truth));
        }
    }

    #[inline]
    fn learn_test(&mut self, func: &Function, block: Block, cond: Value, truth: bool) {
        let node = &func[cond];
        if node.op == Opcode::Icmp {
            let relation = if truth { node.int_cond() } else { node.int_cond().negated() };
            return self.relate(func, block, node.args[0], relation, node.args[1]);
        }
        self.push(block, cond, Some(if truth { IntCond::Ne } else { IntCond::Eq }), ZERO);
        if node.op == Opcode::HasTag && truth {
            self.push(block, node.args[0], None, cond);
        }
    }

    /// Notes that from here in `block` on, `x cond y` holds.
    #[inline]
    pub fn relate(&mut self, func: &Function, block: Block, x: Value, cond: IntCond, y: Value) {
        // A collector may change the order of two references.
        if func.ty(x) != Type::Ref || matches!(cond, IntCond::Eq | IntCond::Ne) {
            self.push(block, x, Some(cond), y);
            if y != ZERO && func[y].op != Opcode::Const {
                self.push(block, y, Some(cond.swapped()), x);
            }
        }
    }

    #[inline(always)]
    fn push(&mut self, block: Block, value: Value, cond: Option<IntCond>, other: Value) {
        self.0.push(value.index(), Fact { block, cond, other });
    }

    #[inline]
    fn about(&self, body: &Body, here: Block, value: Value) -> impl Iterator<Item = &Fact> {
        self.0.iter(value.index()).take(REACH).filter(move |fact| body.flow().dominates(fact.block, here))
    }

    /// Whether `cond` is not zero, if that is known in `here`.
    #[inline]
    pub fn truth(&self, body: &Body, here: Block, cond: Value) -> Option<bool> {
        let (func, node) = (body.func(), &body.func()[cond]);
        match node.op {
            Opcode::Const => node.as_const().map(|bits| bits != 0),
            Opcode::Icmp => self.decide(body, here, node.args[0], node.int_cond(), node.args[1]),
            Opcode::HasTag => self.decide(body, here, cond, IntCond::Ne, ZERO).or_else(|| {
                let from_fact = |fact: &Fact| {
                    let [_, mask, tag] = func[fact.other].args;
                    bits::tag_answer(func, node, func.constant(mask)?, func.constant(tag)?)
                };
                let mut tags = self.about(body, here, node.args[0]).filter(|fact| fact.cond.is_none());
                tags.find_map(from_fact).or_else(|| bits::tag_of_sources(func, node))
            }),
            _ => self.decide(body, here, cond, IntCond::Ne, ZERO),
        }
    }

    /// Whether `x cond y` holds, if that is known in `here`.
    #[inline(always)]
    pub fn decide(&self, body: &Body, here: Block, x: Value, cond: IntCond, y: Value) -> Option<bool> {
        let is_worthwhile = self.is_tested(body, here, x) || self.is_tested(body, here, y);
        is_worthwhile.then(|| self.reason(body, here, x, cond, y))?
    }

    fn reason(&self, body: &Body, here: Block, x: Value, cond: IntCond, y: Value) -> Option<bool> {
        let ty = body.func().ty(x);
        let has_ranges = ty != Type::Ref || matches!(cond, IntCond::Eq | IntCond::Ne);
        let range =
            |value| if value == ZERO { Range::constant(ty, 0) } else { self.range(body, here, value) };
        let is_natural = |side: usize| has_ranges && range([x, y][side]).is_natural();
        self.about(body, here, x)
            .filter(|fact| fact.other == y)
            .find_map(|fact| implied(fact.cond?, cond, is_natural))
            .or_else(|| has_ranges.then(|| range(x).compare(cond, range(y)))?)
    }

    /// The values that `value` can have in `here`.
    pub fn range(&self, body: &Body, here: Block, value: Value) -> Range {
        let (func, ty) = (body.func(), body.func().ty(value));
        let plain = |value| match if value == ZERO { Some(0) } else { func.constant(value) } {
            Some(bits) => Range::constant(ty, bits),
            None => Range::up_to(ty, possible_bits(func, value)),
        };
        self.about(body, here, value).fold(plain(value), |range, fact| {
            fact.cond.map_or(range, |cond| range.given(cond, plain(fact.other)))
        })
    }

    /// Whether any fact about `value` holds in `here`.
    #[inline(always)]
    pub fn is_tested(&self, body: &Body, here: Block, value: Value) -> bool {
        self.0.find(value.index(), REACH, |fact| body.flow().dominates(fact.block, here)).is_some()
    }
}
