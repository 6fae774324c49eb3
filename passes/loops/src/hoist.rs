//! Moves what is the same in every iteration out of its innermost loop.
//!
//! Only the *spine* is searched: the blocks that every complete iteration passes, up to an unlikely edge.
//! So nothing leaves a cold or conditional block, and each block is searched for one loop alone.
//!
//! - A pure instruction moves if a register is free for it, or if it costs more than a reload.
//! - An instruction that may trap moves only if nothing observable comes before it.
//! - A guard may fail earlier than it was written, since the interpreter then does the work in between.
//!   It takes the snapshot of the loop's first exit, which must come before any effect, with each
//!   variable at its first value.
//! - A load of memory that the loop does not write moves if it is `MOVABLE`, or if the first iteration is
//!   certain to run it. Any guard before it may be what makes it safe, so one that must stay in the loop
//!   is also made once before the loop, on the first iteration's values.

use crate::pressure::{class, spare_registers};
use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};
use davit_pass_support::*;

/// The longest chain of instructions that moves. It bounds the recursion.
const DEEPEST: u8 = 16;
/// The most back edges for which a spine is looked for beyond the header.
const MOST_LATCHES: usize = 8;
/// The most guards that are repeated before a loop.
const MOST_REPEATED: usize = 8;
/// The cost from which a value is better reloaded from the stack than computed again.
const DEARER_THAN_A_RELOAD: u8 = 3;

/// The pass `hoist`.
#[derive(Default)]
pub struct Hoist {
    homes: Homes,
    writes: LoopWrites,
    marks: Vec<Mark>,
    /// The invariant instructions of the current loop.
    invariants: Vec<Value>,
    /// The guards that stay in it, as far as the search has come.
    guards: Vec<Value>,
    operands: Vec<Value>,
}

/// What the search of the loop of `header` has found out about an instruction that can be computed before it.
#[derive(Clone, Copy)]
struct Mark {
    header: Block,
    /// Its value in the first iteration, once that is available before the loop.
    first: Option<Value>,
    is_invariant: bool,
    depth: u8,
    /// Of it and the invariants that it needs.
    cost: u8,
    /// How many of `guards` must have passed.
    guards: u8,
}

pass!(Hoist, "hoist");

impl Hoist {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        if !body.flow().has_loops() {
            return;
        }
        let header = body.flow().order()[0];
        let blank = Mark { header, first: None, is_invariant: false, depth: 0, cost: 0, guards: 0 };
        refill(&mut self.marks, body.func().nodes.len(), blank);
        self.homes.compute(body.func());
        self.writes.clear();
        for rank in 0..body.flow().order().len() {
            let (flow, header) = (body.flow(), body.flow().order()[rank]);
            if flow.loop_header(header) == Some(header)
                && let Some(entry) = entry_of(flow, header)
            {
                self.invariants.clear();
                self.guards.clear();
                let (ranks, progress) = (flow.loop_ranks(header), Progress::Start);
                let written = Classes::default();
                let (anchor, snapshot, spare) = (None, None, None);
                Loop {
                    pass: self,
                    body,
                    header,
                    entry,
                    ranks,
                    progress,
                    written,
                    anchor,
                    snapshot,
                    spare,
                    repeated: 0,
                }
                .run();
            }
        }
        body.commit();
    }
}

/// How much has happened in an iteration that did not move out with the instructions hoisted so far.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Progress {
    /// Nothing that can be observed, and no choice.
    Start,
    /// The first iteration gets here unless one of `guards` fails.
    Certain,
    Uncertain,
}

struct Loop<'a> {
    pass: &'a mut Hoist,
    body: &'a mut Body,
    header: Block,
    entry: Block,
    ranks: std::ops::Range<usize>,
    progress: Progress,
    /// What the iteration has written so far.
    written: Classes,
    /// The end of the preheader, once there is one.
    anchor: Option<Value>,
    /// A snapshot from which the interpreter can run the whole iteration.
    snapshot: Option<Value>,
    spare: Option<[usize; 2]>,
    /// How many of `guards` have been repeated before the loop.
    repeated: usize,
}

impl Loop<'_> {
    fn run(&mut self) {
        let mut rank = self.ranks.start;
        while rank < self.ranks.end {
            let flow = self.body.flow();
            let block = flow.order()[rank];
            rank += 1;
            if flow.loop_header(block) != Some(self.header) {
                (rank, self.progress) = (flow.loop_ranks(block).end, Progress::Uncertain);
            } else if block != self.header && !self.is_on_spine(block) {
                self.pass_over(block);
            } else if self.is_unlikely(block) {
                break;
            } else {
                self.body.func().blocks[block]
                    .range()
                    .for_each(|index| self.visit(self.body.func().order[index]));
            }
        }
        // Users come first, and take their operands along at no further cost in registers.
        while let Some(inst) = self.pass.invariants.pop() {
            let mark = self.pass.marks[inst.index()];
            if mark.first.is_none() && (mark.cost >= DEARER_THAN_A_RELOAD || self.take_register(inst)) {
                self.first_value(inst);
            }
        }
    }

    fn is_on_spine(&self, block: Block) -> bool {
        let flow = self.body.flow();
        let preds = flow.preds(self.header);
        preds.len() <= MOST_LATCHES + 1
            && preds.iter().all(|&pred| pred == self.entry || flow.dominates(block, pred))
    }

    fn is_unlikely(&self, block: Block) -> bool {
        let func = self.body.func();
        let &[pred] = self.body.flow().preds(block) else { return false };
        func.edges(&func[func.terminator(pred)]).any(|edge| edge == (block, Hint::Unlikely))
    }

    fn pass_over(&mut self, block: Block) {
        let range = self.body.func().blocks[block].range();
        for index in range {
            if self.progress == Progress::Uncertain {
                break;
            }
            let node = self.body.func()[self.body.func().order[index]];
            self.stays(&node);
        }
    }

    /// Notes that `node` stays in the loop.
    #[inline]
    fn stays(&mut self, node: &Node) {
        if self.progress == Progress::Uncertain || node.op == Opcode::Jump && self.progress == Progress::Start
        {
            return;
        }
        let flow = self.body.flow();
        let leaves = |(target, _): (Block, Hint)| {
            !flow.is_reachable(target) || !self.ranks.contains(&flow.rank(target))
        };
        if node.effects().contains(Effects::TRAPS)
            || node.op.has(Effects::ENDS)
                && (flow.is_irreducible() || self.body.func().edges(node).any(leaves))
        {
            self.progress = Progress::Uncertain;
        } else if node.is_essential() {
            self.progress = Progress::Certain;
            self.written.add_writes(node);
        }
    }

    #[inline]
    fn visit(&mut self, inst: Value) {
        let node = self.body.func()[inst];
        match node.op {
            Opcode::Phi if self.pass.homes.of(self.body.func(), inst) == Some(self.header) => {
                let first = Some(operand_from(self.body.func(), inst, self.entry));
                self.pass.marks[inst.index()] = Mark { first, is_invariant: false, ..self.outside() };
            }
            Opcode::Phi => {}
            Opcode::Guard | Opcode::GuardZero | Opcode::PatchPoint => self.exit(inst, &node),
            Opcode::Load => self.load(inst, &node),
            Opcode::Bitcast if is_pinned_cast(self.body.func(), &node) => {}
            op if op.has(Effects::DESCRIBES) || self.body.func().is_pure(&node) => {
                if let Some(mark) = self.combine(&node) {
                    self.accept(inst, mark);
                }
            }
            op if op.effects() == Effects::TRAPS && self.progress == Progress::Start => {
                match self.combine(&node) {
                    Some(mark) if mark.is_invariant => self.hoist_now(inst, mark),
                    _ => self.stays(&node),
                }
            }
            _ => self.stays(&node),
        }
    }

    fn exit(&mut self, inst: Value, node: &Node) {
        if self.progress == Progress::Start && self.snapshot.is_none() {
            self.snapshot = node.snapshot().filter(|&snapshot| self.mark(snapshot).is_some());
        }
        let cond = (node.op != Opcode::PatchPoint).then(|| self.mark(node.args[0])).flatten();
        match cond.filter(|_| self.snapshot.is_some()) {
            Some(mark) if mark.is_invariant => {
                let (guard, anchor) = (self.first_guard(node), self.anchor());
                self.body.set(inst, guard);
                self.body.move_before(anchor, inst);
            }
            Some(_) if self.progress != Progress::Uncertain && self.pass.guards.len() < MOST_REPEATED => {
                self.progress = Progress::Certain;
                self.pass.guards.push(inst);
            }
            _ => self.progress = Progress::Uncertain,
        }
    }

    fn load(&mut self, inst: Value, node: &Node) {
        let access = node.access();
        let latest = match () {
            _ if access.has(MemFlags::TRAPS) => Progress::Start,
            _ if access.has(MemFlags::MOVABLE) => Progress::Uncertain,
            _ => Progress::Certain,
        };
        let is_safe = self.progress <= latest && !access.has(MemFlags::VOLATILE);
        let Some(mut mark) = is_safe.then(|| self.combine(node)).flatten() else { return self.stays(node) };
        let is_fixed = access.has(MemFlags::INVARIANT);
        mark.is_invariant = mark.is_invariant
            && (is_fixed || !self.pass.writes.of(self.body, self.header).may_overlap(access.class()));
        mark.guards = if latest == Progress::Certain { self.pass.guards.len() as u8 } else { 0 };
        if access.has(MemFlags::TRAPS) {
            if mark.is_invariant && self.take_register(inst) {
                self.hoist_now(inst, mark)
            } else {
                self.stays(node)
            }
        } else if mark.is_invariant
            || self.progress != Progress::Uncertain && !self.written.may_overlap(access.class())
        {
            self.accept(inst, mark);
        }
    }

    fn outside(&self) -> Mark {
        Mark { header: self.header, first: None, is_invariant: true, depth: 0, cost: 0, guards: 0 }
    }

    #[inline]
    fn is_outside(&self, value: Value) -> bool {
        let home = self.pass.homes.of(self.body.func(), value);
        home.is_none_or(|home| self.body.flow().rank(home) < self.ranks.start)
    }

    /// What is known of `value`, if it can be computed before the loop.
    #[inline]
    fn mark(&self, value: Value) -> Option<Mark> {
        if self.is_outside(value) {
            return Some(self.outside());
        }
        Some(self.pass.marks[self.definition(value).index()]).filter(|mark| mark.header == self.header)
    }

    #[inline]
    fn definition(&self, value: Value) -> Value {
        let node = &self.body.func()[value];
        if node.op == Opcode::Proj { node.args[0] } else { value }
    }

    /// The mark that its operands give `node`.
    #[inline]
    fn combine(&self, node: &Node) -> Option<Mark> {
        let mut all = Mark { cost: cost(node), ..self.outside() };
        for &operand in self.body.func().operands(node) {
            let mark = self.mark(operand).filter(|mark| mark.depth < DEEPEST)?;
            all.is_invariant &= mark.is_invariant;
            all.depth = all.depth.max(mark.depth + 1);
            all.cost = all.cost.saturating_add(mark.cost);
        }
        Some(all)
    }

    #[inline]
    fn accept(&mut self, inst: Value, mark: Mark) {
        self.pass.marks[inst.index()] = mark;
        if mark.is_invariant && cost(&self.body.func()[inst]) != 0 {
            self.pass.invariants.push(inst);
        }
    }

    fn hoist_now(&mut self, inst: Value, mark: Mark) {
        self.pass.marks[inst.index()] = mark;
        self.first_value(inst);
    }

    fn take_register(&mut self, value: Value) -> bool {
        let is_outside = |value| self.is_outside(value);
        let mut spare = self.spare.unwrap_or_else(|| spare_registers(self.body, self.header, is_outside));
        let count = &mut spare[class(self.body.func().ty(value))];
        let is_free = std::mem::replace(count, count.saturating_sub(1)) > 0;
        self.spare = Some(spare);
        is_free
    }

    fn anchor(&mut self) -> Value {
        *self.anchor.get_or_insert_with(|| {
            let block = preheader(self.body, self.entry, self.header);
            self.body.func().terminator(block)
        })
    }

    /// `guard` as it is made before the loop.
    fn first_guard(&mut self, guard: &Node) -> Node {
        let cond = self.first_value(guard.args[0]);
        let snapshot = self.first_value(self.snapshot.expect("guards are only collected with a snapshot"));
        Node::guard(guard.op, cond, snapshot, guard.reason(), guard.exit_id())
    }

    /// Makes the first iteration's `value`, which has a mark, available before the loop: by moving it if
    /// it is invariant, and else by a copy.
    fn first_value(&mut self, value: Value) -> Value {
        if self.is_outside(value) {
            return value;
        }
        let inst = self.definition(value);
        let first = self.pass.marks[inst.index()].first.unwrap_or_else(|| self.place(inst));
        Value::new(first.index() + value.index() - inst.index())
    }

    fn place(&mut self, inst: Value) -> Value {
        let (mark, anchor) = (self.pass.marks[inst.index()], self.anchor());
        while self.repeated < usize::from(mark.guards) {
            let original = self.pass.guards[self.repeated];
            let guard = self.first_guard(&self.body.func()[original].clone());
            copy_before(self.body, anchor, original, guard.inline_operands());
            self.repeated += 1;
        }
        // Repeating a guard may have needed this very instruction's operands, but never the instruction.
        let (node, start) = (self.body.func()[inst], self.pass.operands.len());
        for slot in 0..self.body.func().operands(&node).len() {
            let operand = self.first_value(self.body.func().operands(&node)[slot]);
            self.pass.operands.push(operand);
        }
        let first = if mark.is_invariant {
            self.body.move_before(anchor, inst);
            self.pass.homes.set(inst, self.entry);
            inst
        } else {
            copy_before(self.body, anchor, inst, &self.pass.operands[start..])
        };
        self.pass.operands.truncate(start);
        self.pass.marks[inst.index()].first = Some(first);
        first
    }
}

/// Roughly the cycles that `node` takes. Those that become part of their user, or no code at all, take none.
#[inline]
fn cost(node: &Node) -> u8 {
    use Opcode::*;
    match node.op {
        Icmp | Fcmp | HasTag | IsFloat | PtrAdd | Untag | ZExt | Trunc | Snapshot | Object | FuncAddr => 0,
        Mul | SMulHigh | UMulHigh | SToF | UToF | FToSSat | FToUSat | FPromote | FDemote => {
            DEARER_THAN_A_RELOAD
        }
        _ if node.ty.is_float() && node.op != Load => DEARER_THAN_A_RELOAD,
        _ => 1,
    }
}
