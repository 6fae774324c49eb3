//! Orders the blocks, and emits the jumps and moves between them.

use super::{Emitter, trap_site};
use crate::encode::{Cond, Form, Label};
use crate::opcodes::{OPS, Op, Test};
use cranelift_entity::EntityRef;
use davit_ir_lir::*;
use davit_ir_ssa::refill;

/// Returns that are rarer than this share an epilogue.
const RARE_RETURN: f32 = 0.2;

/// Edges that are rarer than this, relative to their source, are kept out of the way.
const RARE_EDGE: f32 = 0.01;
/// The most instructions that are copied to the end of one block.
const COPY_BUDGET: usize = 12;

/// Blocks have the first labels.
fn label_of(block: Block) -> Label {
    Label::new(block.index())
}

impl Emitter<'_> {
    pub fn blocks(&mut self) {
        self.order_blocks();
        self.prologue();
        for index in 0..self.b.order.len() {
            let (block, next) = (self.b.order[index], self.b.order.get(index + 1).copied());
            self.align_loop(block);
            self.b.asm.bind(label_of(block));
            self.note(|_| format!("{block}:"));
            self.copy_budget = COPY_BUDGET;
            let mut pending = Some(block);
            while let Some(block) = pending {
                pending = self.block(block, next);
            }
        }
    }

    /// Emits the code of `block`, and gives the block of which a copy is to follow, if any.
    #[inline(always)]
    fn block(&mut self, block: Block, next: Option<Block>) -> Option<Block> {
        let (func, span) = (self.func, self.func.blocks[block].insts);
        let mut moves = &self.allocation.moves[self.b.first_moves[block.index()] as usize..];
        self.zero_flag = None;
        self.reach(Point::Block(block));
        for (position, data) in (span.start..).zip(&func.insts.as_values_slice()[span.range()]) {
            let inst = Inst::from_u32(position);
            while let [(at, copy), rest @ ..] = moves
                && *at == inst
            {
                self.reach(Point::Move(*copy));
                self.copy(*copy, func.descriptor(inst).flags.reads());
                moves = rest;
            }
            self.reach(Point::Inst(inst));
            if position + 1 != span.end {
                self.instruction(inst, data);
            }
        }
        self.terminator(block, Inst::from_u32(span.end - 1), next)
    }

    fn order_blocks(&mut self) {
        let (func, allocation) = (self.func, self.allocation);
        self.b.forwards.clear();
        self.b.forwards.extend(func.blocks.keys());
        refill(&mut self.b.first_moves, func.blocks.len() + 1, allocation.moves.len() as u32);
        let mut moves = &allocation.moves[..];
        for (block, data) in func.blocks.iter().rev() {
            self.b.asm.label();
            while let [rest @ .., last] = moves
                && last.0.as_u32() >= data.insts.start
            {
                moves = rest;
            }
            self.b.first_moves[block.index()] = moves.len() as u32;
            let has_moves = self.b.first_moves[block.index() + 1] as usize != moves.len();
            let edge = Edge::from_u32(data.succs.start);
            if data.insts.len() == 1
                && func.insts[Inst::from_u32(data.insts.start)].opcode == Op::Jump as u16
                && !has_moves
                && allocation.on_edge(edge).is_empty()
            {
                // A header that is reached backwards has not been looked at, so it must have code of its own.
                let to = func.edges[edge].to;
                if to > block || func.blocks[to].insts.len() > 1 {
                    self.b.forwards[block.index()] = self.b.forwards[to.index()];
                }
            }
        }
        self.b.order.clear();
        for cold in [false, true] {
            let kept = func
                .blocks
                .iter()
                .filter(|(block, data)| data.cold == cold && self.b.forwards[block.index()] == *block);
            self.b.order.extend(kept.map(|entry| entry.0));
        }
    }

    fn align_loop(&mut self, block: Block) {
        let data = &self.func.blocks[block];
        if let Some(&edge) = self.func.preds(block).last()
            && self.func.edges[edge].from >= block
            && !data.cold
            && data.frequency >= 4.0
        {
            self.b.asm.align(16, 7);
        }
    }

    fn destination(&self, edge: Edge) -> Block {
        self.b.forwards[self.func.edges[edge].to.index()]
    }

    /// Where to jump in order to take `edge`.
    #[inline(always)]
    pub fn edge_label(&mut self, edge: Edge) -> Label {
        if self.allocation.on_edge(edge).is_empty() {
            return label_of(self.destination(edge));
        }
        let label = self.b.asm.label();
        self.b.stubs.push((label, edge));
        label
    }

    fn terminator(&mut self, block: Block, inst: Inst, next: Option<Block>) -> Option<Block> {
        let (data, first) = (&self.func.insts[inst], Edge::from_u32(self.func.blocks[block].succs.start));
        match OPS[usize::from(data.opcode)].0 {
            Op::Jump => return self.take(first, next),
            Op::Branch => {
                let (test, second) = (Test::from_variant(data.variant), Edge::new(first.index() + 1));
                let (test, jumped, fallen) =
                    if self.cost_of_jumping(first, next) > self.cost_of_jumping(second, next) {
                        (test.negated(), second, first)
                    } else {
                        (test, first, second)
                    };
                let label = self.edge_label(jumped);
                self.jump_if(test, label);
                return self.take(fallen, next);
            }
            Op::JumpTo => self.by_hand(Op::JumpTo, self.func.operands(inst)),
            Op::Exit => {
                let stub = self.exit(inst);
                self.b.asm.jump(None, stub);
            }
            Op::Switch => self.switch(block, inst),
            Op::TailCall => self.tail_call(self.func.operands(inst)),
            Op::Ret => self.epilogue(self.func.blocks[block].frequency < RARE_RETURN),
            _ => {
                self.may_trap(data);
                self.b.asm.plain(Form::Ud2, 8, 0);
            }
        }
        self.fill_gap(next);
        None
    }

    /// How much is lost if `edge` is the one that the conditional jump takes.
    fn cost_of_jumping(&self, edge: Edge, next: Option<Block>) -> u8 {
        let EdgeData { from, to, .. } = self.func.edges[edge];
        let has_moves = !self.allocation.on_edge(edge).is_empty();
        match () {
            _ if self.func.edges[edge].frequency < RARE_EDGE * self.func.blocks[from].frequency => 0,
            _ if to <= from && has_moves => 5,
            _ if Some(self.destination(edge)) == next => 4,
            _ if has_moves => 3,
            _ => 1 + u8::from(to > from),
        }
    }

    /// Takes `edge` unconditionally, by falling through, by a jump, or by the copy of the block that it gives.
    #[inline(always)]
    fn take(&mut self, edge: Edge, next: Option<Block>) -> Option<Block> {
        self.edge_moves(edge);
        let to = self.destination(edge);
        if Some(to) == next {
            return None;
        }
        if let Some(cost) = self.cost_of_copy(edge, to).filter(|&cost| cost <= self.copy_budget) {
            self.copy_budget -= cost;
            self.note(|_| format!("{to}, copied:"));
            return Some(to);
        }
        self.b.asm.jump(None, label_of(to));
        self.fill_gap(next);
        None
    }

    /// The number of instructions in `block`, if a copy of it would spare a loop's `edge` its jump: the block
    /// dispatches through a table, or leads straight to one that does.
    fn cost_of_copy(&self, edge: Edge, block: Block) -> Option<usize> {
        let (func, data) = (self.func, &self.func.blocks[block]);
        let last = |block: Block| &func.insts[Inst::from_u32(func.blocks[block].insts.end - 1)];
        let cost = data.insts.len()
            + (self.b.first_moves[block.index() + 1] - self.b.first_moves[block.index()]) as usize;
        if cost > COPY_BUDGET
            || data.frequency < 4.0
            || func.blocks[func.edges[edge].from].cold
            || !self.lowered.snapshots.is_empty()
        {
            return None;
        }
        let dispatches = |block| {
            last(block).opcode == Op::Switch as u16
                && self.is_one_table(func.operands[last(block).first as usize + 1])
        };
        let onward = Edge::from_u32(data.succs.start);
        match OPS[usize::from(last(block).opcode)].0 {
            Op::Switch => dispatches(block).then_some(cost),
            Op::Jump => {
                dispatches(self.destination(onward)).then(|| cost + self.allocation.on_edge(onward).len())
            }
            _ => None,
        }
    }

    #[inline(always)]
    fn edge_moves(&mut self, edge: Edge) {
        self.reach(Point::Edge(edge));
        for &copy in self.allocation.on_edge(edge) {
            self.reach(Point::Move(copy));
            self.copy(copy, false);
        }
    }

    /// Emits the waiting edges where nothing falls through. One that leads to `next` goes last.
    fn fill_gap(&mut self, next: Option<Block>) {
        let mut stubs = std::mem::take(&mut self.b.stubs);
        let last = stubs
            .iter()
            .rposition(|stub| Some(self.destination(stub.1)) == next)
            .map(|index| stubs.remove(index));
        for (label, edge) in stubs.drain(..) {
            self.b.asm.bind(label);
            self.edge_moves(edge);
            self.b.asm.jump(None, label_of(self.destination(edge)));
        }
        if let Some((label, edge)) = last {
            self.b.asm.bind(label);
            self.edge_moves(edge);
        }
        self.b.stubs = stubs;
    }

    pub fn jump_if(&mut self, test: Test, target: Label) {
        let asm = &mut self.b.asm;
        match test {
            Test::Simple(cond) => asm.jump(cond, target),
            Test::FloatEqual(false) => {
                [Cond::Ne, Cond::P].into_iter().for_each(|cond| asm.jump(cond, target))
            }
            Test::FloatEqual(true) => {
                let unordered = asm.label();
                asm.jump(Cond::P, unordered);
                asm.jump(Cond::E, target);
                asm.bind(unordered);
            }
        }
    }

    pub fn trap_if(&mut self, inst: &InstData) {
        let label = self.b.asm.label();
        self.b.traps.push((label, trap_site(inst, 0), self.depth));
        self.jump_if(Test::from_variant(inst.variant), label);
    }
}
