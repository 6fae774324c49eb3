//! Removes or cheapens a variable that only counts a loop's iterations.
//!
//! Such a counter is compared for equality with an invariant limit. If another variable moves by the same
//! step, up or down, that one is compared with its own last value instead. Otherwise the counter starts
//! at its distance from the limit and ends at zero, which the addition's own flags report. Both rewrites
//! hold modulo the width, so nothing need be known about overflow.

use davit_ir_core::*;
use davit_ir_ssa::fold::{self, Context};
use davit_ir_ssa::{Body, refill};
use davit_pass_support::{Cycle, Homes, operand_from, pass, preheader, test_on_edge};

/// The pass `induction`.
#[derive(Default)]
pub struct Induction {
    counters: Vec<Counter>,
    homes: Homes,
    uses: Vec<u32>,
}

/// A phi of a header to which each iteration adds a constant.
#[derive(Clone, Copy)]
struct Variable {
    phi: Value,
    next: Value,
    step: u64,
}

#[derive(Clone, Copy)]
struct Counter {
    cycle: Cycle,
    variable: Variable,
    /// The comparison of `next` with `limit`, and the block whose branch tests it.
    test: Value,
    tester: Block,
    limit: Value,
}

pass!(Induction, "induction");

impl Induction {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let (func, flow) = (body.func(), body.flow());
        if !flow.has_loops() {
            return;
        }
        self.counters.clear();
        self.counters.extend(flow.order().iter().filter_map(|&block| counter(body, Cycle::at(flow, block)?)));
        if self.counters.is_empty() {
            return;
        }
        self.homes.compute(func);
        refill(&mut self.uses, func.nodes.len(), 0);
        for &inst in &func.order {
            func.operands(&func[inst]).iter().for_each(|operand| self.uses[operand.index()] += 1);
        }
        for index in 0..self.counters.len() {
            let counter @ Counter { cycle, variable, test, limit, .. } = self.counters[index];
            let home = self.homes.of(body.func(), limit);
            if [variable.phi, variable.next, test].map(|value| self.uses[value.index()]) == [1, 2, 1]
                && home.is_none_or(|home| body.flow().rank(home) < body.flow().rank(cycle.header))
            {
                self.rewrite(body, counter);
            }
        }
        body.commit();
    }

    fn rewrite(&self, body: &mut Body, Counter { cycle, variable: counter, test, tester, limit }: Counter) {
        let (func, ty) = (body.func(), body.func().ty(counter.phi));
        let is_ready =
            |value| self.homes.of(func, value).is_some_and(|home| body.flow().dominates(home, tester));
        let other =
            func.phis(cycle.header).iter().filter_map(|&phi| variable(func, cycle, phi)).find(|other| {
                other.phi != counter.phi
                    && func.ty(other.phi) == ty
                    && [counter.step, counter.step.wrapping_neg() & ty.mask()].contains(&other.step)
                    && is_ready(other.next)
            });
        let (cond, branch) = (func[test].int_cond(), func.terminator(tester));
        let [first, others_first] =
            [counter, other.unwrap_or(counter)].map(|v| operand_from(func, v.phi, cycle.entry));
        let block = preheader(body, cycle.entry, cycle.header);
        let mut before = Before { anchor: body.func().terminator(block), body };
        let distance = before.compute(Node::binary(Opcode::Sub, ty, first, limit));
        let mut node = before.func()[branch];
        if let Some(other) = other {
            let op = if other.step == counter.step { Opcode::Sub } else { Opcode::Add };
            let last = before.compute(Node::binary(op, ty, others_first, distance));
            node.args[0] = body.insert_before(branch, Node::icmp(cond, other.next, last));
            [counter.phi, counter.next].into_iter().for_each(|value| body.remove(value));
        } else {
            body.set_incoming(counter.phi, &[(block, distance), (cycle.latch, counter.next)]);
            node.args[0] = counter.next;
            if cond == IntCond::Eq {
                node = Node::branch(counter.next, node.target(1), node.target(0), node.hint().opposite());
            }
        }
        body.remove(test);
        body.set(branch, node);
    }
}

fn variable(func: &Function, cycle: Cycle, phi: Value) -> Option<Variable> {
    let next = operand_from(func, phi, cycle.latch);
    let sum = Some(&func[next]).filter(|sum| sum.op == Opcode::Add && sum.args[0] == phi)?;
    Some(Variable { phi, next, step: func.constant(sum.args[1])? })
}

/// The variable whose next value the last test of `cycle` compares for equality.
fn counter(body: &Body, cycle: Cycle) -> Option<Counter> {
    let (func, (tester, target)) = (body.func(), cycle.last_edge(body));
    let (test, _) = test_on_edge(func, tester, target)?;
    let node = &func[test];
    if node.op != Opcode::Icmp || !matches!(node.int_cond(), IntCond::Eq | IntCond::Ne) {
        return None;
    }
    let variables = func.phis(cycle.header).iter().filter_map(|&phi| variable(func, cycle, phi));
    variables
        .filter_map(|variable| {
            let side = node.args[..2].iter().position(|&operand| operand == variable.next)?;
            Some(Counter { cycle, variable, test, tester, limit: node.args[1 - side] })
        })
        .next()
}

/// Computes values just before an instruction.
struct Before<'a> {
    body: &'a mut Body,
    anchor: Value,
}

impl Context for Before<'_> {
    fn func(&self) -> &Function {
        self.body.func()
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.body.constant(ty, bits)
    }

    fn compute(&mut self, mut node: Node) -> Value {
        fold::fold(self, &mut node).unwrap_or_else(|| self.body.insert_before(self.anchor, node))
    }
}
