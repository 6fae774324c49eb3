//! Turns the recorded reads and writes of variables into SSA form, one variable at a time.
//!
//! Work is driven by reads, so a dead variable costs nothing. Every path from a block's immediate
//! dominator to the block stays within a range of ranks, its *span*. Where the span holds no write, the
//! block sees what its dominator leaves, so a lookup climbs the dominator tree, by jump pointers, to the
//! first block whose span has one. That block gets a phi, whose operands are looked up in turn.
//! A table of variables by blocks would be quadratic; this is logarithmic for each read and operand.
//!
//! SSA form itself can be quadratic. A variable whose phis exceed its share of a budget, which is
//! proportional to the function, lives in a stack slot instead, which for a reference is traced.

use super::variables::{State, Variables};
use crate::flow::jump_target;
use crate::{Body, Flow, pointers, refill};
use davit_ir_core::*;

/// Phi operands that a variable may need for each of its reads and writes, without drawing on the reserve.
const ALLOWANCE: usize = 16;
/// Phi operands in the reserve for each node of the function, and for any function.
const RESERVE: (usize, usize) = (4, 50_000);

/// A block, by rank.
#[derive(Clone, Copy)]
struct Place {
    idom: u32,
    /// The last rank of the span.
    span_end: u32,
    jump: u32,
    /// The greatest `span_end` from here up to just below `jump`.
    jump_span_end: u32,
    depth: u32,
    /// The value at the start of the block, if `known_for` is the current variable.
    known: Value,
    known_for: u32,
    /// The value at its end, if the current variable is `written_for`.
    written: Value,
    written_for: u32,
}

#[derive(Default)]
pub(super) struct PhiPlacement {
    places: Vec<Place>,
    variable: u32,
    /// The current variable's writes, by rank.
    writes: Vec<(u32, Value)>,
    /// All new phis, each with its rank.
    phis: Vec<(u32, Value)>,
    passed: Vec<u32>,
    incoming: Vec<(Block, Value)>,
    /// The steps taken for the current variable.
    work: usize,
    /// The loads and stores of variables in slots, each with the instruction that it precedes.
    accesses: Vec<(Value, Value)>,
    /// Whether the function yields, and whether it has volatile or interior pointers, once that is known.
    obstacles: Option<(bool, bool)>,
}

impl PhiPlacement {
    pub fn run(&mut self, variables: &Variables, body: &mut Body) {
        if variables.states.values().all(|state| variables.chain(state.last_read).next().is_none()) {
            return;
        }
        self.survey(&body.flow);
        self.phis.clear();
        self.obstacles = None;
        let mut reserve = RESERVE.0 * body.func.nodes.len() + RESERVE.1;
        for (variable, state) in variables.states.iter() {
            self.variable = variable.as_u32();
            if variables.chain(state.last_read).next().is_some()
                && !self.resolve(variables, state, body, &mut reserve)
            {
                self.keep_in_slot(variables, state, body);
            }
        }
        self.drop_trivial_phis(body);
        body.new_phis.append(&mut self.phis);
        // A store may be of another variable's load, so the loads go first.
        self.accesses.sort_by_cached_key(|access| u32::from(body.func[access.1].op == Opcode::Store));
        for (anchor, access) in self.accesses.drain(..) {
            body.move_before(anchor, access);
        }
    }

    fn survey(&mut self, flow: &Flow) {
        let root = Place {
            idom: 0,
            span_end: 0,
            jump: 0,
            jump_span_end: 0,
            depth: 0,
            known: Value::MISSING,
            known_for: u32::MAX,
            written: Value::MISSING,
            written_for: u32::MAX,
        };
        refill(&mut self.places, flow.order().len(), root);
        let mut tangle = 0..0;
        for (rank, &block) in flow.order().iter().enumerate().skip(1) {
            let mut span_end = flow.loop_ranks(block).end - 1;
            if flow.is_irreducible() {
                // Cycles that overlap form a tangle, anywhere in which a path may stray.
                if rank >= tangle.end {
                    tangle = rank..rank;
                    while tangle.start <= rank.max(tangle.end.saturating_sub(1)) {
                        let back =
                            flow.preds(flow.order()[tangle.start]).iter().map(|&pred| flow.rank(pred) + 1);
                        tangle = tangle.start + 1..back.fold(tangle.end, usize::max);
                    }
                }
                span_end = span_end.max(tangle.end - 1);
            }
            let span_end = if flow.preds(block).len() > 1 { span_end as u32 } else { 0 };
            let idom = flow.idom(block).map_or(0, |idom| flow.rank(idom) as u32);
            let at = |rank: u32| &self.places[rank as usize];
            let jump = jump_target(idom, |rank| (at(rank).jump, at(rank).depth));
            let skipped =
                if jump == idom { 0 } else { at(idom).jump_span_end.max(at(at(idom).jump).jump_span_end) };
            self.places[rank] = Place {
                idom,
                span_end,
                jump,
                jump_span_end: span_end.max(skipped),
                depth: at(idom).depth + 1,
                ..root
            };
        }
    }

    /// Makes the variable's placeholders aliases, with the phis that this takes; or gives up.
    fn resolve(
        &mut self,
        variables: &Variables,
        state: &State,
        body: &mut Body,
        reserve: &mut usize,
    ) -> bool {
        self.writes.clear();
        let reachable = variables.chain(state.last_write).filter(|write| body.flow.is_reachable(write.block));
        self.writes.extend(reachable.map(|write| (body.flow.rank(write.block) as u32, write.value)));
        self.writes.reverse();
        if !self.writes.is_sorted_by_key(|write| write.0) {
            self.writes.sort_unstable();
        }
        for &(rank, value) in &self.writes {
            let place = &mut self.places[rank as usize];
            (place.written, place.written_for) = (value, self.variable);
        }

        let (first_phi, pool_len) = (self.phis.len(), body.func.pool.len());
        let mut allowed = ALLOWANCE * self.writes.len();
        self.work = 0;
        for read in variables.chain(state.last_read) {
            if body.flow.is_reachable(read.block) {
                let value = self.at_start(body, state.ty, body.flow.rank(read.block) as u32);
                body.replace_unplaced(read.value, value);
                allowed += ALLOWANCE;
            }
        }
        let mut next = first_phi;
        while let Some(&(rank, phi)) = self.phis.get(next) {
            let block = body.flow.order()[rank as usize];
            let count = body.flow.preds(block).len();
            self.work += count;
            if self.work > allowed + *reserve && self.allows_slot(&body.func, state.ty) {
                self.phis
                    .drain(first_phi..)
                    .for_each(|(_, phi)| body.func.nodes[phi] = Node::unary(Opcode::Alias, state.ty, phi));
                body.func.pool.truncate(pool_len);
                *reserve = 0;
                return false;
            }
            self.incoming.clear();
            for i in 0..count {
                let pred = body.flow.preds(block)[i];
                let value = self.lookup(body, state.ty, body.flow.rank(pred) as u32, true);
                self.incoming.push((pred, value));
            }
            body.set_incoming(phi, &self.incoming);
            next += 1;
        }
        *reserve = reserve.saturating_sub(self.work.saturating_sub(allowed));
        true
    }

    /// A slot does not survive a yield, and would hide where a pointer comes from.
    #[cold]
    fn allows_slot(&mut self, func: &Function, ty: Type) -> bool {
        let (yields, follows_pointers) = *self.obstacles.get_or_insert_with(|| {
            let volatile = func.nodes.values().any(Node::is_volatile_pointer);
            (func.nodes.values().any(Node::is_yield), volatile || pointers::derives_from_references(func))
        });
        !(yields || ty == Type::Ptr && follows_pointers)
    }

    fn at_start(&mut self, body: &mut Body, ty: Type, rank: u32) -> Value {
        self.lookup(body, ty, rank, false)
    }

    /// The current variable's value at the start or end of the block `rank`.
    fn lookup(&mut self, body: &mut Body, ty: Type, mut rank: u32, mut at_end: bool) -> Value {
        self.passed.clear();
        let mut hops = true;
        let value = loop {
            let mut place = &self.places[rank as usize];
            if at_end && place.written_for == self.variable {
                break place.written;
            } else if place.known_for == self.variable {
                break place.known;
            } else if place.span_end == 0 && rank != 0 && std::mem::take(&mut hops) {
                // Mostly a lone predecessor has the answer, which spares the search.
                (rank, at_end) = (place.idom, true);
                continue;
            }
            let later = self.writes.partition_point(|write| write.0 < rank);
            let next = self.writes.get(later).map_or(u32::MAX, |write| write.0);
            let previous = later.checked_sub(1).map(|i| self.writes[i]);
            let floor = previous.map_or(0, |write| write.0);
            while place.idom > floor && place.span_end < next {
                rank = if place.jump > floor && place.jump_span_end < next { place.jump } else { place.idom };
                place = &self.places[rank as usize];
            }
            if rank == 0 || place.idom == floor && place.span_end < next {
                break previous.map_or_else(|| body.constant(ty, 0), |write| write.1);
            }
            if place.known_for == self.variable {
                break place.known;
            }
            self.passed.push(rank);
            if place.span_end != 0 {
                let phi = body.func.push(Node::unary(Opcode::Phi, ty, Value::new(0)), SourcePos::NONE);
                self.phis.push((rank, phi));
                break phi;
            }
            (rank, at_end) = (place.idom, true);
        };
        self.work += self.passed.len();
        for &rank in &self.passed {
            let place = &mut self.places[rank as usize];
            (place.known, place.known_for) = (value, self.variable);
        }
        value
    }

    /// Replaces phis that have one operand besides themselves. In rank order, one sweep settles all but
    /// those of loops; a few more are enough for code as people write it.
    fn drop_trivial_phis(&mut self, body: &mut Body) {
        self.phis.sort_unstable();
        for _ in 0..3 {
            let before = self.phis.len();
            self.phis.retain(|&(_, phi)| {
                let only = body.sole_operand(phi);
                only.inspect(|&value| body.replace_unplaced(phi, value)).is_none()
            });
            if self.phis.len() == before || !(body.flow.has_loops() || body.flow.is_irreducible()) {
                break;
            }
        }
    }

    fn keep_in_slot(&mut self, variables: &Variables, state: &State, body: &mut Body) {
        let (ty, access) = (state.ty, Access::of(state.ty));
        let slot = body.func.push_slot(SlotData { size: ty.bytes(), align: ty.bytes() }, ty == Type::Ref);
        let address = body.floating(Node::slot_addr(slot));
        if self.writes.first().is_none_or(|write| write.0 != 0) {
            self.writes.push((0, body.constant(ty, 0)));
        }
        for &(rank, value) in &self.writes {
            let store = body.func.push(Node::store(access, address, 0, value), SourcePos::NONE);
            self.accesses.push((body.func.terminator(body.flow.order()[rank as usize]), store));
        }
        for read in variables.chain(state.last_read) {
            if body.flow.is_reachable(read.block) {
                body.set(read.value, Node::load(ty, access, address, 0));
                self.accesses
                    .push((body.func.insts(read.block)[body.func.phis(read.block).len()], read.value));
            }
        }
    }
}
