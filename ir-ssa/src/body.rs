//! A checked function with its control flow, and the edits that passes make to it.
//!
//! Edits are cheap because they are queued: a replaced node becomes an alias, and a new one is linked to
//! the instruction that it precedes. [`Body::commit`] then rewrites the order and all operands in one walk.

use crate::numbering::ValueTable;
use crate::{Cfg, Flow, refill};
use davit_ir_core::*;
use std::sync::Arc;

const NONE: u32 = u32::MAX;

/// A node's part in the queued insertions.
#[derive(Clone, Copy)]
struct Link {
    /// The last node queued before this one.
    before: u32,
    /// For a queued node: the one queued just earlier at the same place, or itself if there is none.
    earlier: u32,
}

const UNLINKED: Link = Link { before: NONE, earlier: NONE };

/// A function in valid SSA form, with every block reachable and laid out in [`Flow::order`].
pub struct Body {
    pub(crate) func: Function,
    pub(crate) flow: Flow,
    floating: ValueTable,
    /// Empty while nothing is queued.
    links: Vec<Link>,
    /// New blocks, each with the block that it follows in the layout.
    new_blocks: Vec<(Block, Block)>,
    edited: bool,
    edges_changed: bool,
    /// Whether any instruction in a block may have become an alias.
    has_removals: bool,
    /// Whether no edit has been committed since pointers were settled.
    pub(crate) is_settled: bool,
    spare_order: Vec<Value>,
    /// The nodes that have become aliases; `None` if any may have.
    replaced: Option<Vec<Value>>,
    /// By value: what it stands for.
    targets: Vec<Value>,
    /// Phis that are to start the blocks of these ranks, in ascending order.
    pub(crate) new_phis: Vec<(u32, Value)>,
    pending: Vec<(u32, bool)>,
    marks: Vec<u32>,
}

impl Body {
    pub(crate) fn new(func: Function) -> Self {
        Self {
            func,
            flow: Flow::default(),
            floating: ValueTable::default(),
            links: Vec::new(),
            new_blocks: Vec::new(),
            edited: false,
            edges_changed: false,
            has_removals: false,
            is_settled: false,
            spare_order: Vec::new(),
            replaced: None,
            targets: Vec::new(),
            new_phis: Vec::new(),
            pending: Vec::new(),
            marks: Vec::new(),
        }
    }

    pub(crate) fn reset(&mut self, decls: &Arc<Declarations>, id: FuncId) {
        self.func.reset(decls, id);
        self.floating.clear();
        self.links.clear();
        self.new_blocks.clear();
        self.pending.clear();
        self.replaced.get_or_insert_default().clear();
        self.new_phis.clear();
        (self.edited, self.edges_changed, self.has_removals, self.is_settled) = (true, false, false, false);
    }

    /// The function. Until the next commit its blocks lack queued nodes, and operands may be aliases.
    #[inline]
    pub fn func(&self) -> &Function {
        &self.func
    }

    /// The control flow as of the last commit.
    #[inline]
    pub fn flow(&self) -> &Flow {
        &self.flow
    }

    /// The function, for edits that the other methods do not cover. The next commit recomputes everything.
    pub fn func_mut(&mut self) -> &mut Function {
        (self.edited, self.edges_changed, self.has_removals, self.replaced) = (true, true, true, None);
        &mut self.func
    }

    /// The one value for a constant, slot address, data address or embedded reference.
    #[inline]
    pub fn floating(&mut self, node: Node) -> Value {
        self.floating_in_line(node)
    }

    #[inline(always)]
    fn floating_in_line(&mut self, node: Node) -> Value {
        let fresh = self.func.nodes.next_key();
        let value = self.floating.intern(node, fresh);
        if value == fresh { self.func.push(node, SourcePos::NONE) } else { value }
    }

    /// Makes the floating `value` the one for its node, or replaces it with the one that is.
    pub(crate) fn intern(&mut self, value: Value) {
        let known = self.floating.intern(self.func[value], value);
        if known != value {
            self.replace(value, known);
        }
    }

    /// The constant of type `ty` with the low bits of `bits`.
    #[inline(never)]
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        // A node that is written in pieces and read back as words stalls the processor.
        self.floating_in_line(Node::constant(ty, bits))
    }

    /// Makes `inst` compute `node`, which must have the same results.
    #[inline]
    pub fn set(&mut self, inst: Value, node: Node) {
        self.edited = true;
        self.has_removals |= node.op == Opcode::Alias;
        let old = std::mem::replace(&mut self.func.nodes[inst], node);
        if node.op.has(Effects::ENDS) {
            let targets = |n: &Node| (n.op, n.args[1].min(n.args[2]), n.args[1].max(n.args[2]));
            self.edges_changed |= targets(&old) != targets(&node);
        }
    }

    /// Makes every user of `old` use `new`, and removes `old`. Replace an instruction's later
    /// results along with its first.
    #[inline]
    pub fn replace(&mut self, old: Value, new: Value) {
        self.has_removals = true;
        self.replace_unplaced(old, new);
    }

    /// Like [`Body::replace`], for a node that is in no block.
    #[inline]
    pub(crate) fn replace_unplaced(&mut self, old: Value, new: Value) {
        self.edited = true;
        self.func.nodes[old] = Node::unary(Opcode::Alias, self.func.ty(old), new);
        self.replaced.iter_mut().for_each(|replaced| replaced.push(old));
    }

    /// Removes `inst`, whose results nothing that stays may use.
    #[inline]
    pub fn remove(&mut self, inst: Value) {
        self.replace(inst, inst);
    }

    /// The value that `value` stands for after the replacements so far.
    #[inline]
    pub fn resolve(&mut self, value: Value) -> Value {
        if self.func[value].op == Opcode::Alias { self.follow(value) } else { value }
    }

    /// Brings the operands of `inst` up to date with the replacements so far, and returns its node.
    #[inline]
    pub fn resolve_operands(&mut self, inst: Value) -> Node {
        let mut node = self.func[inst];
        if let Some(list) = node.list() {
            for i in list {
                self.func.pool[i] = self.resolve(self.func.pool[i]);
            }
        } else {
            for i in 0..node.inline_operands().len() {
                if self.func[node.args[i]].op == Opcode::Alias {
                    node.args[i] = self.follow(node.args[i]);
                    self.func.nodes[inst] = node;
                }
            }
        }
        node
    }

    /// The one value besides itself that `phi` can take, if there is only one.
    pub fn sole_operand(&mut self, phi: Value) -> Option<Value> {
        let mut sole = None;
        for i in self.func[phi].list()? {
            let value = self.resolve(self.func.pool[i]);
            if value != phi && sole.replace(value).is_some_and(|other| other != value) {
                return None;
            }
        }
        sole
    }

    /// Queues `node` just before `anchor`, after anything already queued there.
    pub fn insert_before(&mut self, anchor: Value, node: Node) -> Value {
        let inst = self.func.push_with_results(node, self.func.positions[anchor.index()]);
        self.move_before(anchor, inst);
        inst
    }

    /// Queues `inst` to stand just before `anchor`. A node moves at most once between commits.
    pub fn move_before(&mut self, anchor: Value, inst: Value) {
        self.edited = true;
        self.links.resize(self.func.nodes.len(), UNLINKED);
        let earlier = std::mem::replace(&mut self.links[anchor.index()].before, inst.as_u32());
        self.links[inst.index()].earlier = if earlier == NONE { inst.as_u32() } else { earlier };
    }

    /// Queues a phi for `block`. Do so before queueing anything else at the start of that block.
    pub fn insert_phi(&mut self, block: Block, ty: Type, incoming: &[(Block, Value)]) -> Value {
        let node = self.func.phi_node(ty, incoming);
        self.insert_before(self.func.insts(block)[0], node)
    }

    /// Replaces the operands of `phi`. Those for blocks that stop being predecessors go by themselves.
    pub fn set_incoming(&mut self, phi: Value, incoming: &[(Block, Value)]) {
        let node = self.func.phi_node(self.func.ty(phi), incoming);
        self.set(phi, node);
    }

    /// Adds a block that holds only `terminator`, to be laid out after the existing block `after`.
    pub fn add_block(&mut self, after: Block, terminator: Node) -> Block {
        let func = self.func_mut();
        let inst = func.push(terminator, func.positions[func.terminator(after).index()]);
        func.order.push(inst);
        let end = func.order.len() as u32;
        let block = func.blocks.push(BlockData { start: end - 1, end });
        self.new_blocks.push((after, block));
        block
    }

    /// Applies the queued edits, drops unreachable blocks, and brings the flow up to date.
    pub fn commit(&mut self) {
        if std::mem::take(&mut self.edges_changed) {
            self.analyse();
            self.place_nodes();
            self.prune_phis();
        }
        if std::mem::take(&mut self.edited) {
            self.is_settled = false;
            self.place_nodes();
            self.resolve_all();
        }
    }

    /// Recomputes the flow, and lays the blocks out in its order.
    pub(crate) fn analyse(&mut self) {
        self.new_blocks.sort_by_cached_key(|added| added.0.as_u32());
        let added = &self.new_blocks;
        let layout = &self.func.layout;
        if added.is_empty() {
            self.flow.compute(Cfg(&self.func), layout[0], layout.iter().copied());
        } else {
            let with_followers = layout.iter().flat_map(|&block| {
                let followers = &added[added.partition_point(|a| a.0 < block)..];
                [block].into_iter().chain(followers.iter().take_while(move |a| a.0 == block).map(|a| a.1))
            });
            self.flow.compute(Cfg(&self.func), layout[0], with_followers);
        }
        self.new_blocks.clear();
        self.func.layout.clear();
        self.func.layout.extend_from_slice(self.flow.order());
    }

    #[inline]
    fn follow(&mut self, mut value: Value) -> Value {
        loop {
            let Node { op, args: [next, ..], .. } = self.func[value];
            if op != Opcode::Alias || next == value {
                return value;
            }
            if self.func[next].op == Opcode::Alias {
                self.func.nodes[value].args[0] = self.func[next].args[0];
            }
            value = next;
        }
    }

    /// Rewrites the order without removed nodes and with queued ones.
    fn place_nodes(&mut self) {
        let old = std::mem::replace(&mut self.func.order, std::mem::take(&mut self.spare_order));
        let Function { order, nodes, blocks, layout, .. } = &mut self.func;
        let mut phis = &self.new_phis[..];
        order.clear();
        for (rank, &block) in layout.iter().enumerate() {
            let (start, mut insts) = (order.len() as u32, &old[blocks[block].range()]);
            while let [(at, phi), rest @ ..] = phis
                && *at as usize == rank
            {
                order.push(*phi);
                phis = rest;
            }
            if self.links.is_empty()
                && (!self.has_removals || insts.iter().all(|&inst| nodes[inst].op != Opcode::Alias))
            {
                order.extend(std::mem::take(&mut insts));
            }
            for &inst in insts {
                match self.links.get(inst.index()) {
                    None | Some(Link { before: NONE, earlier: NONE }) => {
                        if nodes[inst].op != Opcode::Alias {
                            order.push(inst);
                        }
                    }
                    Some(Link { earlier: NONE, .. }) => {
                        self.pending.push((inst.as_u32(), false));
                        while let Some((node, expanded)) = self.pending.pop() {
                            let mut queued = self.links[node as usize].before;
                            if expanded || queued == NONE {
                                let node = Value::from_u32(node);
                                order.extend((nodes[node].op != Opcode::Alias).then_some(node));
                                continue;
                            }
                            self.pending.extend([(node, true), (queued, false)]);
                            while self.links[queued as usize].earlier != queued {
                                queued = self.links[queued as usize].earlier;
                                self.pending.push((queued, false));
                            }
                        }
                    }
                    Some(_) => {}
                }
            }
            blocks[block] = BlockData { start, end: order.len() as u32 };
        }
        self.links.clear();
        self.new_phis.clear();
        (self.spare_order, self.has_removals) = (old, false);
    }

    /// Makes every operand what it stands for. A table does that without a branch for each.
    fn resolve_all(&mut self) {
        let all_aliases = || {
            self.func.nodes.iter().filter(|entry| entry.1.op == Opcode::Alias).map(|entry| entry.0).collect()
        };
        let (mut replaced, mut targets) =
            (self.replaced.take().unwrap_or_else(all_aliases), std::mem::take(&mut self.targets));
        if !replaced.is_empty() {
            targets.clear();
            targets.extend((0..self.func.nodes.len() as u32).map(Value::from_bits));
            replaced.drain(..).for_each(|alias| targets[alias.index()] = self.resolve(alias));
            let Function { order, nodes, pool, .. } = &mut self.func;
            let (nodes, targets) = (nodes.values_mut().into_slice(), &targets[..]);
            for inst in order.iter() {
                let node = &mut nodes[inst.index()];
                let target = |operand: Value| targets[operand.index()];
                if !node.map_operands(target) {
                    let list = node.list().map_or(&mut node.args[..], |list| &mut pool[list]);
                    list.iter_mut().for_each(|operand| *operand = target(*operand));
                }
            }
        }
        (self.replaced, self.targets) = (Some(replaced), targets);
    }

    /// Drops phi operands whose edge is gone, and phis that are left with one.
    fn prune_phis(&mut self) {
        refill(&mut self.marks, self.func.blocks.len(), NONE);
        for rank in 0..self.func.layout.len() {
            let block = self.func.layout[rank];
            let count = self.func.phis(block).len();
            if count > 0 {
                self.flow.preds(block).iter().for_each(|pred| self.marks[pred.index()] = rank as u32);
            }
            for i in 0..count {
                let phi = self.func.insts(block)[i];
                self.func
                    .remap_incoming(phi, |pred| (self.marks[pred.index()] == rank as u32).then_some(pred));
                if let &[only] = self.func.operands(&self.func[phi]) {
                    self.replace(phi, only);
                }
            }
        }
    }

    /// Makes the next commit drop the phi operands of unreachable blocks.
    pub(crate) fn edges_changed(&mut self) {
        self.edges_changed = true;
    }
}
