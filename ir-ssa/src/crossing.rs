//! Which values are live across certain instructions, the *points*: safepoints, or yields.
//!
//! Number the instructions in flow order. A definition dominates its uses, so a path to a use avoids the
//! definition exactly if it stays among later instructions. A use is therefore reached from a point without
//! passing the definition if some path to it from a point has all its numbers above the definition's: a
//! widest-path problem, which one run of Dijkstra's algorithm solves for all values at once. Only the values
//! that do cross a point then have their live ranges walked.

use crate::{Flow, needed};
use davit_ir_core::*;
use std::collections::BinaryHeap;

/// A value that is live across a point, and the instruction and block at which it is needed afterwards.
/// For the operand of a phi, those are the end of the predecessor.
#[derive(Clone, Copy)]
pub(crate) struct Crossing {
    pub value: Value,
    pub block: Block,
    pub user: Value,
}

/// The number of each instruction in flow order, from 1, which its results share. What floats has 0.
fn numbers(func: &Function, flow: &Flow) -> Vec<u32> {
    let mut numbers = vec![0; func.nodes.len()];
    for (number, &inst) in (1..).zip(flow.order().iter().flat_map(|&block| func.insts(block))) {
        func.results(inst).chain([inst]).for_each(|value| numbers[value.index()] = number);
    }
    numbers
}

/// Each use by a `needed` instruction of a value that has crossed a point. The snapshot of a call or yield,
/// and the arguments that a `yield_from` sends again and again, count as crossing it.
pub(crate) fn crossings(
    func: &Function,
    flow: &Flow,
    is_point: impl Fn(&Node) -> bool,
    needed: impl Fn(Value) -> bool,
) -> Vec<Crossing> {
    let numbers = numbers(func, flow);
    let number = |value: Value| numbers[value.index()];
    let last_point = |block| func.insts(block).iter().rfind(|&&inst| is_point(&func[inst]));
    let mut heap: BinaryHeap<_> =
        flow.order().iter().filter_map(|&block| Some((number(*last_point(block)?), block))).collect();
    // The widths at the start and the end of each block.
    let mut widths = vec![(0, 0); func.blocks.len()];
    while let Some((width, block)) = heap.pop() {
        if widths[block.index()].1 == 0 {
            widths[block.index()].1 = width;
            for (next, _) in func.edges(&func[func.terminator(block)]) {
                let width = width.min(number(func.insts(next)[0]));
                if width > widths[next.index()].0 {
                    widths[next.index()].0 = width;
                    heap.push((width, next));
                }
            }
        }
    }

    let mut found = Vec::new();
    for &block in flow.order() {
        let (mut width, mut during) = (widths[block.index()].0, None);
        for &user in func.insts(block) {
            let node = &func[user];
            if node.op == Opcode::Phi {
                for (from, value) in func.incoming(node).filter(|_| needed(user)) {
                    if widths[from.index()].1 > number(value) {
                        found.push(Crossing { value, block: from, user: func.terminator(from) });
                    }
                }
                continue;
            }
            let crossed = func.operands(node).iter().filter(|&&value| width > number(value) && needed(user));
            found.extend(crossed.map(|&value| Crossing { value, block, user }));
            let described = during.take_if(|_| node.is_essential());
            if node.op == Opcode::DuringCall {
                during = node.snapshot();
            } else if is_point(node) {
                width = number(user);
                let after = func.order
                    [func.blocks[block].start as usize + (width + 1 - number(func.insts(block)[0])) as usize];
                let kept = described.into_iter().chain(func.snapshot_of(node));
                let kept = kept.chain(func.send_arguments(node).iter().copied());
                found.extend(kept.map(|value| Crossing { value, block, user: after }));
            }
        }
    }
    found
}

/// For each instruction of `func` that `is_point` accepts, in ascending order: the values that are defined
/// before it and needed after it, in ascending order, without constants. No terminator may be a point.
///
/// A snapshot or object is listed along with all that it refers to. The cost is that of walking the live
/// ranges of the values that are listed.
pub fn live_across(
    func: &Function,
    flow: &Flow,
    is_point: impl Fn(&Node) -> bool,
) -> Vec<(Value, Vec<Value>)> {
    let (numbers, needed) = (numbers(func, flow), needed(func, flow));
    let mut uses = crossings(func, flow, &is_point, |inst| needed[inst.index()]);
    uses.retain(|used| numbers[used.value.index()] != 0 || func[used.value].op == Opcode::Param);
    uses.sort_by_cached_key(|used| used.value.as_u32());

    let mut points = Vec::new();
    let mut ranges = vec![0..0; func.blocks.len()];
    for &block in flow.order() {
        let start = points.len();
        points.extend(func.insts(block).iter().filter(|&&v| is_point(&func[v])).map(|&v| (v, Vec::new())));
        ranges[block.index()] = start..points.len();
    }
    // For each block: the value that was last found live in it, and up to which number.
    let mut reached = vec![(Value::MISSING, 0); func.blocks.len()];
    let mut pending = Vec::new();
    for Crossing { value, block, user } in uses {
        let defined = numbers[value.index()];
        pending.push((block, numbers[user.index()]));
        while let Some((block, until)) = pending.pop() {
            let entry = &mut reached[block.index()];
            let known = (entry.0 == value).then_some(entry.1);
            *entry = (value, until.max(known.unwrap_or(0)));
            let (here, from) = (&mut points[ranges[block.index()].clone()], known.unwrap_or(defined + 1));
            let first = here.partition_point(|point| numbers[point.0.index()] < from);
            let crossed = here[first..].iter_mut().take_while(|point| numbers[point.0.index()] < until);
            crossed.for_each(|point| point.1.push(value));
            if known.is_none() && defined < numbers[func.insts(block)[0].index()] {
                pending.extend(flow.preds(block).iter().map(|&pred| (pred, u32::MAX)));
            }
        }
    }

    let mut listed_for = vec![Value::MISSING; func.nodes.len()];
    for (point, live) in &mut points {
        live.iter().for_each(|value| listed_for[value.index()] = *point);
        let mut next = 0;
        while let Some(node) = live.get(next).map(|&value| &func[value]) {
            for &part in func.operands(node).iter().filter(|_| node.op.has(Effects::DESCRIBES)) {
                let is_constant = numbers[part.index()] == 0 && func[part].op != Opcode::Param;
                if !is_constant && std::mem::replace(&mut listed_for[part.index()], *point) != *point {
                    live.push(part);
                }
            }
            next += 1;
        }
        live.sort_by_cached_key(|value| value.as_u32());
    }
    points.sort_by_cached_key(|point| point.0.as_u32());
    points
}
