//! Fills a generated graph with statements and terminators.
//!
//! Every function ends. A counted loop makes a few trips, and any other backward edge is taken only early
//! in a call. Every block that has a backward edge advances the time.

use super::calls::TRIP_BITS;
use super::heap::DATA;
use super::statements::SLOT_WORDS;
use super::writer::{Callee, Environment, Kind, Writer};
use crate::fuzz::Choices;
use crate::fuzz::graph::{Duty, Graph, Node};
use davit_ir_core::Type::*;
use davit_ir_core::{Block, Hint, IntCond, Value};
use davit_jit_runtime::{Builder, Variable};

/// How many trips into a call stray backward edges are still taken.
const FUEL: i64 = 5;

pub fn function(
    c: &Choices,
    b: &mut Builder,
    environment: Environment<'_>,
    own: &Callee,
    positions: &mut u16,
) {
    let [shape, locals, prologue] = c.split();
    let graph = Graph::generate(&shape, c.pick(&[1, 1, 4, 8, 20]));
    let (length, calm, time) = (c.pick(&[1, 3, 6, 12]), c.pick(&[1, 1, 2, 10]), b.variable(I64));
    let slot = (!environment.is_generator && c.one_in(3)).then(|| b.traced_slot(SLOT_WORDS));
    b.set(time, b.param(2));
    let mut w = Writer {
        b,
        environment,
        variables: Vec::new(),
        time,
        positions,
        resumable: None,
        shared: None,
        slot,
    };
    for (index, &kind) in (3..).zip(&own.params) {
        let param = w.b.param(index);
        declare(&mut w, kind, param);
    }
    for c in locals.parts(c.pick(&[2, 6, 12, 30])) {
        let kind = Kind::any(&c);
        let value = w.compute(&c, kind);
        declare(&mut w, kind, value);
    }
    if prologue.one_in(2) {
        w.share(&prologue);
    }
    if environment.is_generator {
        w.suspend(&prologue, true);
    }

    let blocks: Vec<_> = graph.nodes.iter().map(|_| w.b.block()).collect();
    let counters: Vec<_> = graph.nodes.iter().map(|_| w.b.variable(I32)).collect();
    w.b.jump(blocks[0]);
    for (index, node) in graph.nodes.iter().enumerate() {
        let [body, end] = node.choices.split();
        w.b.switch_to(blocks[index]);
        w.resumable = None;
        body.parts(length).iter().for_each(|c| w.statement(c, calm));
        match node.succs.is_empty() {
            true => leave(&mut w, &end, own),
            false => go_on(&mut w, &end, (index, node), &blocks, &counters),
        }
    }
}

fn declare(w: &mut Writer<'_>, kind: Kind, value: Value) {
    let variable = w.b.variable(kind.ty());
    w.b.set(variable, value);
    w.variables.push((kind, variable));
}

fn go_on(
    w: &mut Writer<'_>,
    c: &Choices,
    (index, node): (usize, &Node),
    blocks: &[Block],
    counters: &[Variable],
) {
    let (succs, hint) = (&node.succs, c.pick(&[Hint::None, Hint::None, Hint::Likely, Hint::Unlikely]));
    let goes_back = succs.iter().any(|&succ| succ <= index);
    if goes_back {
        let (now, one) = (w.b.get(w.time), w.int(1));
        let later = w.b.add(now, one);
        w.b.set(w.time, later);
    }
    let zero = w.b.iconst(I32, 0);
    match node.duty {
        Duty::Test(preheader) => {
            let [one, trips] = [1, c.pick(&[2, 3, 4])].map(|number| w.b.iconst(I32, number));
            let count = w.b.get(counters[preheader]);
            let count = w.b.add(count, one);
            w.b.set(counters[preheader], count);
            let stays = w.b.icmp(IntCond::Slt, count, trips);
            return w.b.branch_hinted(stays, blocks[succs[0]], blocks[succs[1]], hint);
        }
        Duty::Prepare => w.b.set(counters[index], zero),
        Duty::None => {}
    }
    match succs[..] {
        [only] => w.b.jump(blocks[only]),
        [yes, no] if !goes_back => {
            let condition = w.condition(c);
            w.b.branch_hinted(condition, blocks[yes], blocks[no], hint);
        }
        _ => {
            let (number, count) = (w.value(c, Kind::Plain(I64)), w.int(succs.len() as i64));
            let mut case = w.b.urem(number, count);
            if goes_back {
                let onward = succs.iter().position(|&succ| succ > index).expect("a choice has a later block");
                let [mask, fuel, onward] =
                    [(1 << TRIP_BITS) - 1, FUEL, onward as i64].map(|number| w.int(number));
                let now = w.b.get(w.time);
                let trips = w.b.and(now, mask);
                let is_early = w.b.icmp(IntCond::Ult, trips, fuel);
                case = w.b.select(is_early, case, onward);
            }
            let cases = (0..).zip(succs).skip(1).map(|(case, &succ)| (case, blocks[succ], Hint::None));
            w.b.switch(case, (blocks[succs[0]], hint), cases);
        }
    }
}

fn leave(w: &mut Writer<'_>, c: &Choices, own: &Callee) {
    if c.one_in(5) {
        let (snapshot, reason) = w.exit_snapshot(c);
        w.b.exit(snapshot, reason);
        return;
    } else if c.one_in(2) {
        show_variables(w, c);
    }
    let results: Vec<_> = own.results.iter().map(|&kind| w.value(c, kind)).collect();
    w.b.ret(&results);
}

/// Makes every variable count, which also keeps them all alive.
fn show_variables(w: &mut Writer<'_>, c: &Choices) {
    let (control, mut references) = (w.b.param(0), Vec::new());
    let (mut sum, turn) = (w.b.load(I64, control, DATA[0]), w.int(7));
    for (kind, variable) in w.variables.clone() {
        let value = w.b.get(variable);
        let bits = match kind.ty() {
            Ref => {
                references.push(value);
                continue;
            }
            Ptr => w.b.load(I64, value, 0),
            V128 => {
                let [low, high] = [0, 1].map(|half| w.b.vextract(I64, half, value));
                w.b.sub(high, low)
            }
            F64 => w.b.bitcast(I64, value),
            F32 => w.b.bitcast(I32, value),
            _ => value,
        };
        let bits = if w.b.type_of(bits) == I64 { bits } else { w.b.zext(I64, bits) };
        let turned = w.b.rotl(sum, turn);
        sum = w.b.xor(turned, bits);
    }
    w.b.store(control, DATA[0], sum);
    w.apply(c, &references);
}
