//! Puts the bodies of callees in the place of their calls.
//!
//! A block with calls is written anew at the end of the order, in pieces. The callee's entry continues the
//! piece before the call, and the code after the call continues the block of the callee's return, if it has
//! just one and that is its last. So a callee without branches adds no block.

use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};
use davit_pass_support::rename_preds;

/// A call to inline.
#[derive(Clone, Copy)]
pub struct Site {
    pub block: Block,
    /// Its place in the order.
    pub index: usize,
    pub during_call: Option<Value>,
    /// The index of its body.
    pub callee: usize,
}

#[derive(Default)]
pub struct Splicer {
    layout: Vec<Block>,
    /// By block of the caller: the piece that has its terminator.
    last_pieces: Vec<Block>,
    /// What each value and block of the callee has become.
    values: Vec<Value>,
    blocks: Vec<Block>,
    /// The callee's returns, each with the block that it ended.
    returns: Vec<(Block, Node)>,
    incoming: Vec<(Block, Value)>,
}

impl Splicer {
    /// Inlines `sites`, which are in order, and commits.
    pub fn splice_all(&mut self, body: &mut Body, mut sites: &[Site], callees: &[Function]) {
        self.layout.clear();
        self.last_pieces.clear();
        self.last_pieces.extend(body.func().blocks.keys());
        for rank in 0..body.func().layout.len() {
            let block = body.func().layout[rank];
            let here;
            (here, sites) = sites.split_at(sites.iter().take_while(|site| site.block == block).count());
            if here.is_empty() {
                self.layout.push(block);
                continue;
            }
            let mut rest = body.func().blocks[block].range();
            self.open(body.func_mut(), block);
            for site in here {
                body.func_mut().order.extend_from_within(rest.start..site.index);
                rest.start = site.index + 1;
                self.splice(body, site, &callees[site.callee]);
            }
            body.func_mut().order.extend_from_within(rest);
            self.last_pieces[block.index()] = self.close(body.func_mut());
        }
        let func = body.func_mut();
        std::mem::swap(&mut func.layout, &mut self.layout);
        for &block in &self.layout {
            rename_preds(func, block, |pred| self.last_pieces[pred.index()]);
        }
        body.commit();
    }

    /// Makes what is added to the order from now on part of `block`.
    fn open(&mut self, func: &mut Function, block: Block) {
        func.blocks[block].start = func.order.len() as u32;
        self.layout.push(block);
    }

    fn current(&self) -> Block {
        *self.layout.last().expect("a block is open")
    }

    fn close(&mut self, func: &mut Function) -> Block {
        func.blocks[self.current()].end = func.order.len() as u32;
        self.current()
    }

    fn splice(&mut self, body: &mut Body, site: &Site, callee: &Function) {
        let call = body.func().order[site.index];
        let outer = site.during_call.and_then(|inst| body.func()[inst].snapshot());
        self.name_values(body, call, callee);

        let is_return = |&block: &Block| callee[callee.terminator(block)].op == Opcode::Return;
        let falls_out = callee.layout.iter().position(is_return) == Some(callee.layout.len() - 1);
        let (func, entry) = (body.func_mut(), self.current());
        refill(&mut self.blocks, callee.blocks.len(), entry);
        callee.layout[1..]
            .iter()
            .for_each(|block| self.blocks[block.index()] = func.blocks.push(BlockData::default()));
        let after = (!falls_out).then(|| func.blocks.push(BlockData::default()));
        self.returns.clear();
        for (rank, &block) in callee.layout.iter().enumerate() {
            if rank > 0 {
                self.close(func);
                self.open(func, self.blocks[block.index()]);
            }
            self.copy_block(func, callee, block, outer, after);
        }
        if let Some(after) = after {
            self.close(func);
            self.open(func, after);
        }

        let results = func.results(call);
        for (index, result) in results.clone().enumerate() {
            let returned =
                |(block, ret): &(Block, Node)| (*block, self.values[callee.operands(ret)[index].index()]);
            self.incoming.clear();
            self.incoming.extend(self.returns.iter().map(returned));
            let func = body.func_mut();
            let value = if falls_out {
                self.incoming[0].1
            } else {
                let phi = func.phi_node(func.ty(result), &self.incoming);
                append(func, phi, call)
            };
            body.replace(result, value);
        }
        site.during_call
            .into_iter()
            .chain((results.len() == 0).then_some(call))
            .for_each(|inst| body.remove(inst));
    }

    /// Gives every value of the callee its counterpart. Instructions get their nodes later.
    fn name_values(&mut self, body: &mut Body, call: Value, callee: &Function) {
        let func = body.func_mut();
        let (first_slot, position) = (func.slots.len(), func.positions[call.index()]);
        callee.slots.values().for_each(|&slot| _ = func.slots.push(slot));
        refill(&mut self.values, callee.nodes.len(), Value::MISSING);
        for &inst in &callee.order {
            let first = func.push(Node::nullary(Opcode::Nop), position);
            self.values[inst.index()] = first;
            for (index, result) in callee.results(inst).enumerate().skip(1) {
                self.values[result.index()] =
                    func.push(Node::proj(callee.ty(result), first, index as u32), position);
            }
        }
        for (value, node) in callee.nodes.iter() {
            self.values[value.index()] = match node.op {
                Opcode::Param => body.func().operands(&body.func()[call])[node.index()],
                Opcode::SlotAddr => {
                    body.floating(Node::slot_addr(Slot::new(first_slot + node.slot().index())))
                }
                Opcode::Const | Opcode::DataAddr | Opcode::Embedded => body.floating(*node),
                _ => continue,
            };
        }
    }

    fn copy_block(
        &mut self,
        func: &mut Function,
        callee: &Function,
        block: Block,
        outer: Option<Value>,
        after: Option<Block>,
    ) {
        let mut is_described = false;
        for &inst in callee.insts(block) {
            let (node, copy) = (&callee[inst], self.values[inst.index()]);
            if node.op == Opcode::Return {
                self.returns.push((self.current(), *node));
                let Some(after) = after else { return };
                func.nodes[copy] = Node::jump(after);
            } else {
                func.nodes[copy] = self.translate(func, callee, node, outer);
            }
            if let Some(outer) = outer.filter(|_| node.op.has(Effects::CALLS) && !is_described) {
                append(func, Node::unary(Opcode::DuringCall, Type::Void, outer), copy);
            }
            if node.is_essential() {
                is_described = node.op == Opcode::DuringCall;
            }
            func.order.push(copy);
        }
    }

    /// `node` of the callee in the caller's terms.
    fn translate(
        &mut self,
        func: &mut Function,
        callee: &Function,
        node: &Node,
        outer: Option<Value>,
    ) -> Node {
        let value = |value: Value| self.values[value.index()];
        let block = |block: Block| self.blocks[block.index()];
        match node.op {
            Opcode::Phi => {
                self.incoming.clear();
                self.incoming.extend(callee.incoming(node).map(|entry| (block(entry.0), value(entry.1))));
                func.phi_node(node.ty, &self.incoming)
            }
            Opcode::Snapshot => {
                let values = callee.noted_values(node).map(|(noted, note)| (value(noted), note));
                func.snapshot_node(
                    callee.caller_snapshot(node).map(value).or(outer),
                    callee.resume(node),
                    values,
                )
            }
            Opcode::Jump => Node::jump(block(node.target(0))),
            Opcode::Branch => {
                Node::branch(value(node.args[0]), block(node.target(0)), block(node.target(1)), node.hint())
            }
            Opcode::Switch => {
                let mut cases = callee.switches[node.cases()].clone();
                cases.targets.iter_mut().for_each(|edge| edge.0 = block(edge.0));
                Node::switch(value(node.args[0]), func.switches.push(cases))
            }
            _ => func.copy_node(callee, *node, callee.operands(node).iter().copied().map(value)),
        }
    }
}

/// Adds `node` to the open block, with the source position of `like`.
fn append(func: &mut Function, node: Node, like: Value) -> Value {
    let inst = func.push(node, func.positions[like.index()]);
    func.order.push(inst);
    inst
}
