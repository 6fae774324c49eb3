//! Fills a generated graph with phis, statements and terminators.
//!
//! Every function ends. A counted loop makes a few trips, and any other backward edge is taken only
//! while a variable has fuel. Values are made visible by mixing them into a checksum, which is stored
//! on the way out; mixing in many there is also what keeps many alive.

use super::arena::CLASSES;
use super::arithmetic::any_type;
use super::writer::{Environment, INTS, Scope, Variable, Writer};
use crate::fuzz::Choices;
use crate::fuzz::graph::{self, Duty, Graph};
use davit_ir_core::Opcode::{Add, And, Mul, Rotl, Xor, ZExt};
use davit_ir_core::*;
use std::collections::HashMap;

const FUEL: u64 = 4;
const TRIPS: usize = 4;
const HINTS: [Hint; 7] =
    [Hint::None, Hint::None, Hint::None, Hint::Likely, Hint::Unlikely, Hint::Weight(0), Hint::Weight(70)];

/// A finished function.
pub struct Written {
    pub func: Function,
    pub variables: Vec<Slot>,
    pub cost: usize,
}

pub fn function(c: &Choices, environment: &Environment, id: FuncId) -> Written {
    let [shape, locals, memory] = c.split();
    let graph = Graph::generate(&shape, c.pick(&[1, 1, 3, 8, 20, 40]));
    let (length, phis) = (c.pick(&[1, 3, 8, 24]), c.pick(&[0, 0, 2, 8]));
    let vectors = c.pick(&[1, 1, 30, 150]);
    let mut w = Writer::new(environment, id);
    let (checksum, fuel) = (w.variable(Type::I64), (!graph.structured).then(|| w.variable(Type::I32)));
    for c in locals.parts(c.pick(&[0, 2, 6, 24])) {
        let local = w.variable(if c.below(200) < vectors { Type::V128 } else { any_type(&c) });
        w.locals.push(local);
        if !c.one_in(4) {
            let value = w.data(&c, local.ty);
            w.set(local, value);
        }
    }
    w.prepare_memory(&memory);
    let preheaders = graph.nodes.iter().enumerate().filter(|(_, node)| node.duty == Duty::Prepare);
    let loops =
        preheaders.map(|(index, node)| (index, Counter::new(&mut w, &node.choices, &graph))).collect();
    let mut filler =
        Filler { w, graph: &graph, checksum, fuel, vectors, loops, scopes: Vec::new(), phis: Vec::new() };
    (0..graph.nodes.len()).for_each(|index| filler.block(index, length, phis));
    filler.complete_phis();
    let Writer { func, variables, cost, .. } = filler.w;
    Written { func, variables, cost }
}

/// The variables and test of a counted loop.
#[derive(Clone, Copy)]
struct Counter {
    count: Variable,
    limit: Variable,
    step: u64,
    /// Any strict comparison fails once the count reaches the limit.
    stay: IntCond,
}

impl Counter {
    /// A stray edge can enter a loop with its count past the limit, so there counts are wide and rise.
    fn new(w: &mut Writer<'_>, c: &Choices, graph: &Graph) -> Self {
        use IntCond::*;
        let (ty, step, stay) = match graph.structured {
            true if c.one_in(3) => (c.pick(&INTS), c.pick(&[!0, !3]), c.pick(&[Ne, Sgt, Ugt])),
            true => (c.pick(&INTS), c.pick(&[1, 1, 4, 7]), c.pick(&[Ne, Slt, Ult])),
            false => (c.pick(&INTS[..2]), c.pick(&[1, 8]), Slt),
        };
        Self { count: w.variable(ty), limit: w.variable(ty), step, stay }
    }
}

struct Filler<'a> {
    w: Writer<'a>,
    graph: &'a Graph,
    checksum: Variable,
    /// Counts the visits to blocks with stray backward edges.
    fuel: Option<Variable>,
    /// The weight of vector operations among statements.
    vectors: usize,
    /// By preheader.
    loops: HashMap<usize, Counter>,
    /// What is available at the end of each block so far.
    scopes: Vec<Scope>,
    phis: Vec<(usize, Value, Choices)>,
}

impl Filler<'_> {
    fn block(&mut self, index: usize, length: usize, phis: usize) {
        let node = &self.graph.nodes[index];
        let [phi_list, body, end] = node.choices.split();
        let start = self.w.func.blocks.last().map_or(0, |(_, last)| last.end);
        self.w.weight = TRIPS.pow(node.depth) * if self.graph.structured { 1 } else { FUEL as usize };
        if index != 0 {
            self.w.scope = self.scopes[node.dominator].clone();
        }
        let inherited = self.w.scope.data.len();
        for c in phi_list.parts(if index == 0 { 0 } else { phis }) {
            let phi = self.w.func.phi_node(any_type(&c), &[]);
            let phi = self.w.emit(phi);
            self.w.offer(phi);
            self.phis.push((index, phi, c));
        }
        if let Some(counter) = self.loops.get(&index.wrapping_sub(1)) {
            let count = self.w.get(counter.count);
            self.w.offer(count);
        }
        body.parts(if node.choices.one_in(3) { 1 } else { length }).iter().for_each(|c| self.statement(c));
        let fresh = self.w.scope.data[inherited..].to_vec();
        self.observe(&end, fresh, if node.succs.is_empty() { 1 } else { 3 });
        if node.duty == Duty::Prepare {
            self.start_count(&end, self.loops[&index]);
        }
        let terminator = self.terminator(&end, index, node, inherited);
        self.w.emit(terminator);
        let block = self.w.func.blocks.push(BlockData { start, end: self.w.func.order.len() as u32 });
        self.w.func.layout.push(block);
        self.scopes.push(std::mem::take(&mut self.w.scope));
    }

    fn statement(&mut self, c: &Choices) {
        type Statement = fn(&mut Writer<'_>, &Choices);
        fn offer<'a>(w: &mut Writer<'a>, c: &Choices, make: fn(&mut Writer<'a>, &Choices) -> Value) {
            let value = make(w, c);
            w.offer(value);
        }
        let statements: [(usize, Statement); _] = [
            (24, |w, c| offer(w, c, |w, c| w.integer(c, c.pick(&INTS), 3))),
            (6, |w, c| offer(w, c, Writer::float)),
            (8, |w, c| offer(w, c, Writer::conversion)),
            (3, |w, c| offer(w, c, Writer::condition)),
            (3, |w, c| offer(w, c, Writer::flagged)),
            (6, |w, c| offer(w, c, Writer::choice)),
            (2, |w, c| offer(w, c, Writer::repetition)),
            (2, |w, c| offer(w, c, Writer::tagging)),
            (10, |w, c| offer(w, c, |w, c| w.load(c, any_type(c)))),
            (self.vectors, |w, c| offer(w, c, |w, c| w.vector(c, 2))),
            (2, |w, c| offer(w, c, Writer::carries)),
            (2, |w, c| offer(w, c, Writer::widening)),
            (3, |w, c| w.atomic(c)),
            (9, |w, c| w.store(c)),
            (4, |w, c| w.update(c)),
            (2, |w, c| w.copy_or_fill(c)),
            (1, |w, c| w.move_cursor(c)),
            (6, |w, c| w.call(c)),
            (8, read_local),
            (10, write_local),
            (2, rarity),
        ];
        c.weighted(&statements)(&mut self.w, c);
    }

    /// Mixes about one in `rarity` of `values` into the checksum.
    fn observe(&mut self, c: &Choices, values: Vec<Value>, rarity: usize) {
        for value in values.into_iter().filter(|_| c.one_in(rarity)) {
            let (old, bits) = (self.w.get(self.checksum), self.w.cast(value, Type::I64, ZExt));
            let turned = self.w.with(Rotl, old, 7);
            let new = self.w.binary(Xor, turned, bits);
            self.w.set(self.checksum, new);
        }
    }

    fn start_count(&mut self, c: &Choices, counter: Counter) {
        let (w, ty) = (&mut self.w, counter.count.ty);
        let start =
            if self.graph.structured && c.one_in(2) { w.data_or_constant(c, ty) } else { w.constant(ty, 0) };
        let trips = if c.one_in(2) {
            let x = w.data(c, ty);
            let masked = w.with(And, x, TRIPS as u64 - 1);
            w.with(Add, masked, 1)
        } else {
            w.constant(ty, 1 + c.below(TRIPS) as u64)
        };
        let distance = w.with(Mul, trips, counter.step);
        let limit = w.binary(Add, start, distance);
        w.set(counter.count, start);
        w.set(counter.limit, limit);
    }

    fn terminator(&mut self, c: &Choices, index: usize, node: &graph::Node, inherited: usize) -> Node {
        let mut succs: Vec<_> = node.succs.iter().map(|&succ| Block::new(succ)).collect();
        if let Duty::Test(preheader) = node.duty {
            let (w, counter) = (&mut self.w, self.loops[&preheader]);
            let (old, limit) = (w.get(counter.count), w.get(counter.limit));
            let new = w.with(Add, old, counter.step);
            w.set(counter.count, new);
            let stay = w.emit(Node::icmp(counter.stay, if c.one_in(3) { old } else { new }, limit));
            return Node::branch(stay, succs[0], succs[1], c.pick(&HINTS));
        }
        // The last successor is a later block, and is the one to take without fuel.
        succs.sort();
        let fuelled = self.fuel.filter(|_| succs.len() > 1 && succs[0].index() <= index).map(|fuel| {
            let used = self.w.get(fuel);
            let more = self.w.with(Add, used, 1);
            self.w.set(fuel, more);
            self.w.compare_with(IntCond::Ult, used, FUEL)
        });
        match succs[..] {
            [] => self.exit(c, inherited),
            [only] => Node::jump(only),
            [yes, no] if !c.one_in(8) => {
                let cond = self.w.condition(c);
                let zero = self.w.constant(self.w.func.ty(cond), 0);
                let cond = fuelled.map_or(cond, |fuelled| self.w.select(fuelled, cond, zero));
                Node::branch(cond, yes, no, c.pick(&HINTS))
            }
            [ref others @ .., default] => self.switch(c, others, default, fuelled),
        }
    }

    /// Case values are `first + n * stride`, and the operand is usually computed likewise so as to hit them.
    fn switch(&mut self, c: &Choices, others: &[Block], default: Block, fuelled: Option<Value>) -> Node {
        let (w, ty) = (&mut self.w, c.pick(&INTS));
        // An odd stride gives different values at any width.
        let (first, stride) =
            (c.pick(&[0, 0, 1, !2, c.boundary()]), c.pick(&[1, 1, 1, 3, 101, c.boundary() | 1]));
        let value = |n: usize| first.wrapping_add(stride.wrapping_mul(n as u64)) & ty.mask();
        let count = others.len() + c.pick(&[0, 0, 3, 20]);
        let targets =
            (0..count).map(|n| others.get(n).copied().unwrap_or_else(|| c.pick(&[c.pick(others), default])));
        let cases: Vec<_> = targets.enumerate().map(|(n, block)| (value(n), block, c.pick(&HINTS))).collect();

        let mut operand = w.data(c, ty);
        if !c.one_in(4) {
            operand = w.with(And, operand, (count as u64 + 1).next_power_of_two() - 1);
            operand = w.with(Mul, operand, stride);
            operand = w.with(Add, operand, first);
        }
        if let Some(fuelled) = fuelled {
            let no_case = w.constant(ty, value(count));
            operand = w.select(fuelled, operand, no_case);
        }
        Node::switch(operand, w.func.switches.push(Switch::new((default, c.pick(&HINTS)), cases)))
    }

    fn exit(&mut self, c: &Choices, inherited: usize) -> Node {
        let mut values = self.w.scope.data[..inherited].to_vec();
        for local in self.w.locals.clone() {
            values.push(self.w.get(local));
        }
        self.observe(c, values, c.pick(&[1, 2, 8]));
        let w = &mut self.w;
        // Callers and callees all add to the one word.
        let (access, offset) = (Access::of(Type::I64), CLASSES[0] + 128);
        let (total, own) = (w.emit(Node::load(Type::I64, access, w.base(), offset)), w.get(self.checksum));
        let total = w.binary(Add, total, own);
        w.emit(Node::store(access, w.base(), offset, total));
        if w.dares(c) {
            return Node::trap(trap_code(c));
        }
        if let Some(call) = c.one_in(2).then(|| w.tail_call(c)).flatten() {
            return call;
        }
        let results = w.func.signature().results.clone();
        let results: Vec<_> = results.into_iter().map(|ty| w.data(c, ty)).collect();
        w.func.return_node(&results)
    }

    fn complete_phis(&mut self) {
        for (block, phi, c) in &self.phis {
            let (w, mut incoming) = (&mut self.w, Vec::new());
            let ty = w.func.ty(*phi);
            for (pred, _) in
                self.graph.nodes.iter().enumerate().filter(|(_, node)| node.succs.contains(block))
            {
                w.scope = self.scopes[pred].clone();
                incoming.push((Block::new(pred), w.existing(c, ty)));
            }
            w.func.nodes[*phi] = w.func.phi_node(ty, &incoming);
        }
    }
}

fn read_local(w: &mut Writer<'_>, c: &Choices) {
    if let Some(local) = c.any(w.locals.iter().copied()) {
        let value = w.get(local);
        w.offer(value);
    }
}

fn write_local(w: &mut Writer<'_>, c: &Choices) {
    if let Some(local) = c.any(w.locals.iter().copied()) {
        let mut value = w.data_or_constant(c, local.ty);
        if local.ty.is_int() && c.one_in(2) {
            let old = w.get(local);
            value = w.binary(c.pick(&[Add, Xor, Mul]), old, value);
        }
        w.set(local, value);
    }
}

/// A `nop`, a sum with a pointer that is mere data, or a `trap_if` that seldom fires.
fn rarity(w: &mut Writer<'_>, c: &Choices) {
    match c.below(4) {
        0 => drop(w.emit(Node::nullary(Opcode::Nop))),
        1 => {
            let base = w.data(c, c.pick(&[Type::Ptr, Type::Ref]));
            let bytes = w.data_or_constant(c, c.pick(&INTS[..2]));
            let sum = w.emit(Node::binary(Opcode::PtrAdd, Type::Ptr, base, bytes));
            w.offer(sum);
        }
        _ => {
            let x = w.data(c, Type::I64);
            let cond = if w.dares(c) { w.condition(c) } else { w.compare_with(IntCond::Eq, x, 0x5eed_f00d) };
            w.emit(Node::trap_if(cond, trap_code(c)));
        }
    }
}

fn trap_code(c: &Choices) -> TrapCode {
    c.pick(&[TrapCode::UNREACHABLE, TrapCode::user(0), TrapCode::user(1), TrapCode::user(255)])
}
