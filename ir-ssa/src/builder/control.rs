//! The builder's blocks, terminators and explicit phis.

use super::{BlockState, Builder, Phase};
use crate::{Cfg, fold};
use davit_ir_core::*;
use petgraph::visit::IntoNeighbors;

impl Builder {
    /// A new, empty block.
    #[inline]
    pub fn block(&mut self) -> Block {
        self.states.push(BlockState::Empty);
        self.body.func.blocks.push(BlockData::default())
    }

    /// The block being filled.
    pub fn current_block(&self) -> Block {
        self.current
    }

    /// Starts to fill the empty `block`. The previous one must have ended.
    #[inline]
    pub fn switch_to(&mut self, block: Block) {
        if self.phase != Phase::BetweenBlocks {
            self.fail(format!(
                "switching to {block} leaves this block without a jump, branch, switch, return or trap"
            ));
        } else if let Some(BlockState::Empty | BlockState::Awaited) = self.states.get(block.index()) {
            self.enter(block, BlockState::Started);
            self.run = (block, self.body.func.nodes.next_key());
            self.numbers.retire();
        } else {
            self.fail(format!("{block} is already filled, or is no block of this function"));
        }
    }

    /// Ends the block by going to `target`.
    #[inline]
    pub fn jump(&mut self, target: Block) {
        let is_empty = self.starts.last().is_some_and(|start| start.0 == self.func().nodes.next_key());
        if is_empty && self.events_before == self.variables.events.len() {
            self.detours.add(self.current, target);
        }
        self.end(Node::jump(target));
    }

    /// Ends the block by going to `yes` if the integer `cond` is not zero, else to `no`.
    pub fn branch(&mut self, cond: Value, yes: Block, no: Block) {
        self.branch_hinted(cond, yes, no, Hint::None);
    }

    /// Like [`Builder::branch`], with a `hint` for the edge to `yes`.
    #[inline]
    pub fn branch_hinted(&mut self, cond: Value, yes: Block, no: Block, hint: Hint) {
        if yes == no && self.type_of(cond).is_int() {
            return self.jump(yes);
        }
        let mut node = Node::branch(cond, yes, no, hint);
        if self.type_of(cond).is_int() {
            fold::branch_condition(self.func(), &mut node);
        }
        self.end(node);
    }

    /// Goes to `target` if `cond` is not zero, and otherwise on with the next instruction.
    #[inline]
    pub fn jump_if(&mut self, cond: Value, target: Block) {
        self.jump_when(cond, true, target, Hint::None);
    }

    /// Goes to `target` if `cond` is zero, and otherwise on with the next instruction.
    #[inline]
    pub fn jump_unless(&mut self, cond: Value, target: Block) {
        self.jump_when(cond, false, target, Hint::None);
    }

    /// Goes to `target`, by an edge with `hint`, if `cond` is as true as `when`; otherwise on in a new
    /// block, to which no other edge may lead.
    pub fn jump_when(&mut self, cond: Value, when: bool, target: Block, hint: Hint) {
        let next = self.block();
        match when {
            _ if target == next => drop(self.fail(format!("{target} is no block of this function"))),
            true => self.branch_hinted(cond, target, next, hint),
            false => self.branch_hinted(cond, next, target, hint.opposite()),
        }
        if self.phase == Phase::BetweenBlocks {
            self.enter(next, BlockState::Continuation);
        }
    }

    /// Ends the block by going to the case that equals the integer `value`, or to `default`.
    pub fn switch(
        &mut self,
        value: Value,
        default: (Block, Hint),
        cases: impl IntoIterator<Item = (u64, Block, Hint)>,
    ) {
        let cases = self.body.func.switches.push(Switch::new(default, cases));
        self.end(Node::switch(value, cases));
    }

    /// Ends the block by returning `values`.
    pub fn ret(&mut self, values: &[Value]) {
        if self.error.is_none() {
            let node = self.body.func.return_node(values);
            self.end(node);
        }
    }

    /// Ends the block with a [`Opcode::TailCall`].
    pub fn tail_call(&mut self, callee: FuncId, args: &[Value]) {
        if self.error.is_none() {
            let call = self.body.func.call_node(callee, args);
            self.end(Function::tail_call_node(call));
        }
    }

    /// Ends the block with a [`Opcode::TailCallIndirect`] of the pointer `callee`, which must have the signature `sig`.
    pub fn tail_call_indirect(&mut self, sig: SigId, callee: Value, args: &[Value]) {
        if self.error.is_none() {
            let call = self.body.func.call_indirect_node(sig, callee, args);
            self.end(Function::tail_call_node(call));
        }
    }

    /// Ends the block with a trap.
    pub fn trap(&mut self, code: TrapCode) {
        self.end(Node::trap(code));
    }

    /// A phi at the start of the current block. Give it an operand for each predecessor with
    /// [`Builder::add_incoming`], or use variables and write no phis at all.
    pub fn phi(&mut self, ty: Type) -> Value {
        let func = &self.body.func;
        let at_start = func.order.len() == func.blocks[self.current].start as usize
            || func.order.last().is_some_and(|&last| func[last].op == Opcode::Phi);
        if !at_start || self.current.index() == 0 {
            return self.fail("a phi must be at the start of a block other than the entry");
        }
        self.has_phis = true;
        let node = self.body.func.phi_node(ty, &[]);
        self.perform(node)
    }

    /// Makes `phi` take `value` when control comes from the block `from`.
    pub fn add_incoming(&mut self, phi: Value, from: Block, value: Value) {
        match self.func().nodes.get(phi) {
            Some(node) if node.op == Opcode::Phi && node.ty == self.type_of(value) => {
                self.incoming.push((phi, from, value))
            }
            _ => drop(self.fail(format!("{phi} is not a phi of type {}", self.type_of(value)))),
        }
    }

    #[inline]
    fn enter(&mut self, block: Block, state: BlockState) {
        let func = &mut self.body.func;
        func.blocks[block].start = func.order.len() as u32;
        func.layout.push(block);
        self.starts.push((func.nodes.next_key(), block));
        self.events_before = self.variables.events.len();
        self.states[block.index()] = state;
        (self.current, self.phase) = (block, Phase::InBlock);
    }

    #[inline(always)]
    pub(super) fn end(&mut self, node: Node) {
        if self.during.is_some() {
            self.fail(super::NO_CALL);
        }
        if !self.admits(&node) {
            return;
        }
        self.append(node);
        self.body.func.blocks[self.current].end = self.body.func.order.len() as u32;
        let mut barred = None;
        for target in Cfg(&self.body.func).neighbors(self.current) {
            let state = &mut self.states[target.index()];
            match *state {
                BlockState::Empty | BlockState::Awaited => *state = BlockState::Awaited,
                BlockState::Started | BlockState::Revisited if target.index() != 0 => {
                    *state = BlockState::Revisited
                }
                _ => barred = Some(target),
            }
        }
        if let Some(target) = barred {
            self.fail(format!(
                "{target} is the entry block or continues a conditional jump, so no edge may lead to it"
            ));
        }
        self.phase = Phase::BetweenBlocks;
    }
}
