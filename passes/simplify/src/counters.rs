//! Bounds on the variables that loops count with, found by induction when the walk reaches a header.
//!
//! A test that holds for a variable's first value, and for each next value with which the loop goes
//! round, holds for the variable. One that only grows, and never wraps, is at least its first value.

use crate::facts::{Facts, ZERO};
use davit_ir_core::{IntCond::*, *};
use davit_ir_ssa::Body;
use davit_pass_support::{Cycle, operand_from, test_on_edge};

/// How far from the end of the latch the check of a checked addition is looked for.
const REACH: usize = 16;

/// Notes what holds for the phis of `cycle`.
pub fn learn(body: &mut Body, facts: &mut Facts, cycle: Cycle) {
    let Cycle { entry, header, latch } = cycle;
    let last_test = comparison(body, cycle.last_edge(body));
    let first_test = {
        let (func, flow) = (body.func(), body.flow());
        let leads_round = |&next: &Block| flow.preds(next).len() == 1 && flow.dominates(next, latch);
        let next = func.edges(&func[func.terminator(header)]).take(2).map(|edge| edge.0).find(leads_round);
        next.and_then(|next| comparison(body, (header, next)))
    };
    for index in 0..body.func().phis(header).len() {
        let phi = body.func().insts(header)[index];
        let first = body.resolve(operand_from(body.func(), phi, entry));
        let next = body.resolve(operand_from(body.func(), phi, latch));
        let (func, sum) = (body.func(), body.func()[next]);
        let step = match sum.op {
            Opcode::Add | Opcode::SAddOver if sum.args[0] == phi => func.constant(sum.args[1]),
            _ => None,
        };
        let Some(step) = step.map(|bits| sum.ty.signed(bits)).filter(|&step| step > 0) else { continue };

        let mut bound = about(first_test, phi).map(|test| test.0);
        if let Some((cond, limit)) = about(last_test, next) {
            // The limit must be the same in every iteration, as one that was tested before the loop is.
            let at_first = |&cond: &IntCond| match (func.constant(first), func.constant(limit)) {
                (Some(a), Some(b)) => cond.holds(sum.ty, a, b),
                (_, constant) => {
                    (constant.is_some()
                        || facts.is_tested(body, header, limit) && !func.phis(header).contains(&limit))
                        && facts.decide(body, header, first, cond, limit) == Some(true)
                }
            };
            // Counting by one up to a limit never gets past it.
            let conds = if cond == Ne && step == 1 { [Slt, Ult] } else { [cond; 2] };
            if let Some(cond) = conds.into_iter().find(at_first) {
                facts.relate(func, header, phi, cond, limit);
                bound = Some(cond);
            }
        }
        if step == 1 && bound == Some(Slt) || sum.op == Opcode::SAddOver && is_checked(func, latch, next) {
            let from_zero = func[first].op != Opcode::Const && facts.range(body, header, first).is_natural();
            facts.relate(func, header, phi, Sge, if from_zero { ZERO } else { first });
        }
    }
}

type Comparison = (Value, IntCond, Value);

/// The comparison that holds on an edge.
fn comparison(body: &mut Body, (from, to): (Block, Block)) -> Option<Comparison> {
    let (cond, truth) = test_on_edge(body.func(), from, to)?;
    let node = Some(body.func()[cond]).filter(|node| node.op == Opcode::Icmp)?;
    let cond = if truth { node.int_cond() } else { node.int_cond().negated() };
    Some((body.resolve(node.args[0]), cond, body.resolve(node.args[1])))
}

/// What `comparison` says about `value`, and against what.
fn about(comparison: Option<Comparison>, value: Value) -> Option<(IntCond, Value)> {
    let (x, cond, y) = comparison?;
    if x == value { Some((cond, y)) } else { (y == value).then(|| (cond.swapped(), x)) }
}

/// Whether `block` is left early if the checked addition `sum` overflows.
fn is_checked(func: &Function, block: Block, sum: Value) -> bool {
    func.insts(block).iter().rev().take(REACH).map(|&inst| &func[inst]).any(|node| {
        matches!(node.op, Opcode::GuardZero | Opcode::TrapIf) && node.args[0].index() == sum.index() + 1
    })
}
