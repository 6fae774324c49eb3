//! Gives chosen edges their own copy of the block that they enter, and restores SSA form.
//!
//! Every other block that uses a value of a copied block lies under one of that block's children in the
//! dominator tree, and control still enters that subtree only at the child. So a phi at each child that
//! needs one is all the repair there is, and no dominance frontier is needed. A value that cannot or
//! should not pass through a phi, such as a snapshot, an address or a comparison, is computed again there.
//!
//! Requires: no copied block is the immediate dominator of another, whose new phis would need copies too.

use crate::copy::unshared;
use crate::{Homes, copy_before, operand_from, retarget};
use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};

/// The most instructions, phis included, in a block that is copied. It also bounds the recursion.
const MOST_INSTRUCTIONS: usize = 48;
/// The most children in the dominator tree that it may have.
const MOST_CHILDREN: u32 = 8;
const NONE: u32 = u32::MAX;

/// Collects edges, and then copies their blocks all at once, in time linear in the function.
#[derive(Default)]
pub struct Duplicator {
    /// Empty until a block is asked about.
    blocks: Vec<BlockInfo>,
    /// The copies of one block are adjacent.
    copies: Vec<Duplicate>,
    homes: Homes,
    /// By value: its first entry in `stand_ins`.
    first_stand_in: Vec<u32>,
    stand_ins: Vec<StandIn>,
    /// By value of a copied block: its place among that block's results.
    places: Vec<u32>,
    /// The results of each copy, in order.
    results: Vec<Value>,
    incoming: Vec<(Block, Value)>,
    operands: Vec<Value>,
}

#[derive(Clone, Copy, Default)]
struct BlockInfo {
    /// Its range of `copies`.
    copies: (u32, u32),
    children: u32,
    first_child: Option<Block>,
    next_sibling: Option<Block>,
    follows_a_copy: bool,
}

#[derive(Clone, Copy)]
struct Duplicate {
    pred: Block,
    original: Block,
    outcome: Option<Block>,
    block: Block,
    first_result: usize,
}

/// What stands for `original` from the start of `child` on.
#[derive(Clone, Copy)]
struct StandIn {
    original: Value,
    child: Block,
    value: Value,
    next: u32,
}

impl Duplicator {
    /// Whether `block` can be copied: a short one with a jump or branch. Ask about blocks in flow order.
    pub fn can_copy(&mut self, body: &Body, block: Block) -> bool {
        let (func, flow) = (body.func(), body.flow());
        let is_copyable = |&inst: &Value| match func[inst].op {
            Opcode::Store | Opcode::CallIf | Opcode::KeepAlive => true,
            Opcode::Jump | Opcode::Branch => true,
            op => !op.has(Effects::WRITES | Effects::ENDS),
        };
        if func.insts(block).len() > MOST_INSTRUCTIONS || !func.insts(block).iter().all(is_copyable) {
            return false;
        }
        if self.blocks.is_empty() {
            self.blocks.resize(func.blocks.len(), BlockInfo::default());
            for (child, parent) in flow.order().iter().filter_map(|&b| Some((b, flow.idom(b)?))) {
                let info = &mut self.blocks[parent.index()];
                info.children += 1;
                self.blocks[child.index()].next_sibling = info.first_child.replace(child);
            }
        }
        self.blocks[block.index()].children <= MOST_CHILDREN
            && flow.idom(block).is_some_and(|parent| self.copies_of(parent).is_empty())
    }

    /// Asks for a copy of `block`, which [`Duplicator::can_copy`] has just accepted, for the edge from
    /// `pred`. If an `outcome` is given, the copy jumps straight to that successor.
    pub fn request(&mut self, pred: Block, block: Block, outcome: Option<Block>) {
        let (range, index) = (&mut self.blocks[block.index()].copies, self.copies.len() as u32);
        *range = (if range.0 == range.1 { index } else { range.0 }, index + 1);
        self.copies.push(Duplicate { pred, original: block, outcome, block, first_result: 0 });
    }

    /// Makes the copies, each laid out after its predecessor, and leaves them to be committed. `body` must
    /// have no queued edits. Call this even if nothing was requested, to be ready for the next function.
    pub fn finish(&mut self, body: &mut Body) {
        if !self.copies.is_empty() {
            self.homes.compute(body.func());
            refill(&mut self.first_stand_in, body.func().nodes.len(), NONE);
            self.places.resize(body.func().nodes.len(), 0);
            self.redirect_uses(body);
            self.place_stand_ins(body);
            (0..self.copies.len()).for_each(|index| self.copy_block(body, index));
            self.extend_phis(body);
            self.copies
                .iter()
                .for_each(|copy| retarget(body.func_mut(), copy.pred, copy.original, copy.block));
        }
        self.blocks.clear();
        self.copies.clear();
        self.stand_ins.clear();
        self.results.clear();
    }

    #[inline]
    fn copies_of(&self, block: Block) -> &[Duplicate] {
        let (start, end) = self.blocks[block.index()].copies;
        &self.copies[start as usize..end as usize]
    }

    fn redirect_uses(&mut self, body: &mut Body) {
        // The blocks before the first copied one can see its values only through the phis of a loop.
        let first = body.flow().rank(self.copies[0].original);
        for rank in 0..body.flow().order().len() {
            let block = body.flow().order()[rank];
            for index in body.func().blocks[block].range() {
                let inst = body.func().order[index];
                let node = body.func()[inst];
                if node.op != Opcode::Phi && rank < first {
                    break;
                }
                for slot in 0..body.func().operands(&node).len() {
                    let func = body.func();
                    let old = func.operands(&node)[slot];
                    if let Some(home) = self.copied_home(func, old) {
                        let pred = (node.op == Opcode::Phi).then(|| func.incoming_block(&node, slot));
                        let new = self.stand_in(body, old, home, pred.unwrap_or(block));
                        body.func_mut().operands_mut(inst)[slot] = new;
                    }
                }
            }
        }
    }

    #[inline]
    fn copied_home(&self, func: &Function, value: Value) -> Option<Block> {
        self.homes.of(func, value).filter(|&home| !self.copies_of(home).is_empty())
    }

    /// What stands for `original`, a value of the copied block `home`, in the block `user`.
    fn stand_in(&mut self, body: &mut Body, original: Value, home: Block, user: Block) -> Value {
        use Opcode::*;
        let next_sibling = |child: &Block| self.blocks[child.index()].next_sibling;
        let mut children = std::iter::successors(self.blocks[home.index()].first_child, next_sibling);
        let Some(child) = children.find(|&child| body.flow().dominates(child, user)) else { return original };
        let mut link = self.first_stand_in[original.index()];
        while let Some(known) = self.stand_ins.get(link as usize) {
            if known.child == child {
                return known.value;
            }
            link = known.next;
        }
        let func = body.func_mut();
        let (node, position) = (func[original], func.positions[original.index()]);
        let repeats = matches!(node.op, Snapshot | Object | PtrAdd | Untag | Icmp | HasTag);
        let node = if repeats { unshared(func, node) } else { func.phi_node(node.ty, &[]) };
        let value = func.push(node, position);
        for slot in 0..func.operands(&node).len() {
            let operand = body.func().operands(&node)[slot];
            if let Some(home) = self.copied_home(body.func(), operand) {
                body.func_mut().operands_mut(value)[slot] = self.stand_in(body, operand, home, child);
            }
        }
        let next = std::mem::replace(&mut self.first_stand_in[original.index()], self.stand_ins.len() as u32);
        self.stand_ins.push(StandIn { original, child, value, next });
        value
    }

    /// Gives the new phis their operands, which may call for more of them, and queues all the stand-ins.
    fn place_stand_ins(&mut self, body: &mut Body) {
        let mut done = 0;
        while let Some(&StandIn { original, child, value, .. }) = self.stand_ins.get(done) {
            done += 1;
            if body.func()[value].op != Opcode::Phi {
                continue;
            }
            let home = body.flow().idom(child).expect("a child has a parent");
            self.incoming.clear();
            for index in 0..body.flow().preds(child).len() {
                let pred = body.flow().preds(child)[index];
                let operand = self.stand_in(body, original, home, pred);
                self.incoming.push((pred, operand));
            }
            body.set_incoming(value, &self.incoming);
            body.move_before(body.func().insts(child)[0], value);
        }
        for &StandIn { child, value, .. } in &self.stand_ins {
            let func = body.func();
            if func[value].op != Opcode::Phi {
                body.move_before(func.insts(child)[func.phis(child).len()], value);
            }
        }
    }

    fn copy_block(&mut self, body: &mut Body, index: usize) {
        let Duplicate { pred, original, outcome, .. } = self.copies[index];
        let (func, first_result) = (body.func(), self.results.len());
        let mut last = outcome.map_or(func[func.terminator(original)], Node::jump);
        let range = func.blocks[original].range();
        let block = body.add_block(pred, last);
        let (copy, end) =
            (Duplicate { block, first_result, ..self.copies[index] }, body.func().terminator(block));
        self.copies[index] = copy;
        for place in range.start..range.end - 1 {
            let (func, inst) = (body.func(), body.func().order[place]);
            let new = if func[inst].op == Opcode::Phi {
                operand_from(func, inst, pred)
            } else {
                let mut operands = std::mem::take(&mut self.operands);
                operands.clear();
                operands.extend(func.operands(&func[inst]).iter().map(|&v| self.in_copy(func, &copy, v)));
                let new = copy_before(body, end, inst, &operands);
                self.operands = operands;
                new
            };
            for result in 0..body.func().result_count(&body.func()[inst]).max(1) {
                self.places[inst.index() + result] = (self.results.len() - first_result) as u32;
                self.results.push(Value::new(new.index() + result));
            }
        }
        if last.op == Opcode::Branch {
            last.args[0] = self.in_copy(body.func(), &copy, last.args[0]);
            body.set(end, last);
        }
        for (successor, _) in body.func().edges(&last) {
            self.blocks[successor.index()].follows_a_copy = true;
        }
    }

    /// What `value`, as seen in the original block, is in `copy`.
    fn in_copy(&self, func: &Function, copy: &Duplicate, value: Value) -> Value {
        if self.homes.of(func, value) == Some(copy.original) {
            self.results[copy.first_result + self.places[value.index()] as usize]
        } else {
            value
        }
    }

    /// Gives each phi an operand for the copies of its predecessors. The commit drops any without an edge.
    fn extend_phis(&mut self, body: &mut Body) {
        let (func, follows) = (body.func(), |block: Block| self.blocks[block.index()].follows_a_copy);
        let old = func.layout.iter().filter(|&&block| follows(block)).flat_map(|&block| func.phis(block));
        let new = self.stand_ins.iter().filter(|s| follows(s.child) && func[s.value].op == Opcode::Phi);
        self.operands.clear();
        self.operands.extend(old.copied().chain(new.map(|stand_in| stand_in.value)));
        let mut incoming = std::mem::take(&mut self.incoming);
        for &phi in &self.operands {
            let func = body.func();
            incoming.clear();
            for (pred, value) in func.incoming(&func[phi]) {
                incoming.push((pred, value));
                incoming.extend(self.copies_of(pred).iter().map(|c| (c.block, self.in_copy(func, c, value))));
            }
            body.set_incoming(phi, &incoming);
        }
        self.incoming = incoming;
    }
}
