//! The arena that holds one function.
//!
//! Everything is a flat vector, so that a `Function` can be cleared and refilled without allocating.
//! Nothing here checks anything: `davit-ir-ssa` has the builder and the verifier.

use crate::*;
use cranelift_entity::PrimaryMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

/// A block: a slice of [`Function::order`] with its phis first and its terminator last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BlockData {
    /// The index of the first instruction.
    pub start: u32,
    /// The index after the last instruction.
    pub end: u32,
}

impl BlockData {
    /// The block's indices in [`Function::order`].
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The size and alignment of a stack slot, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlotData {
    /// The size.
    pub size: u32,
    /// The alignment: a power of two up to 65,536, or up to 16 for a traced slot.
    pub align: u32,
}

/// Where a switch goes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Switch {
    /// Each successor once, the default first.
    pub targets: Vec<(Block, Hint)>,
    /// Values in strictly ascending unsigned order, each with an index into `targets`.
    pub cases: Vec<(u64, u32)>,
}

impl Switch {
    /// Gathers `cases`, in any order, into the stored form. A block keeps the first hint that it is given.
    pub fn new(default: (Block, Hint), cases: impl IntoIterator<Item = (u64, Block, Hint)>) -> Self {
        let mut targets = indexmap::IndexMap::<_, _, foldhash::fast::FixedState>::from_iter([default]);
        let numbered = cases.into_iter().map(|(value, block, hint)| {
            let entry = targets.entry(block);
            let index = entry.index() as u32;
            let known = entry.or_default();
            *known = if *known == Hint::None { hint } else { *known };
            (value, index)
        });
        let mut cases: Vec<_> = numbered.collect();
        cases.sort_unstable();
        Self { targets: targets.into_iter().collect(), cases }
    }

    /// The block that `value` selects.
    pub fn target_of(&self, value: u64) -> Block {
        let found = self.cases.binary_search_by_key(&value, |case| case.0);
        self.targets[found.map_or(0, |i| self.cases[i].1 as usize)].0
    }
}

/// A function in SSA form. Two blocks are joined by at most one edge.
#[derive(Clone, Debug)]
pub struct Function {
    /// What the function refers to, itself included.
    pub decls: Arc<Declarations>,
    /// Which of the declared functions this is.
    pub id: FuncId,
    /// Every node, the parameters first. A node that is in no block and does not float is dead.
    pub nodes: PrimaryMap<Value, Node>,
    /// The source position of each node.
    pub positions: Vec<SourcePos>,
    /// The operands of the nodes of [`Shape::List`]. See [`Node::pool_range`].
    pub pool: Vec<Value>,
    /// The instructions, block by block.
    pub order: Vec<Value>,
    /// Each block's slice of `order`. A block that is not in `layout` is dead.
    pub blocks: PrimaryMap<Block, BlockData>,
    /// The blocks in source order. The first is the entry, to which no edge leads.
    pub layout: Vec<Block>,
    /// The cases of each switch.
    pub switches: PrimaryMap<SwitchId, Switch>,
    /// The stack slots.
    pub slots: PrimaryMap<Slot, SlotData>,
    /// The slots whose words are all references. They start out null, and every safepoint reports them.
    pub traced_slots: Vec<Slot>,
}

impl Function {
    /// The declared function `id`, with its parameters and no blocks.
    pub fn new(decls: Arc<Declarations>, id: FuncId) -> Self {
        let mut function = Self {
            decls: decls.clone(),
            id,
            nodes: PrimaryMap::new(),
            positions: Vec::new(),
            pool: Vec::new(),
            order: Vec::new(),
            blocks: PrimaryMap::new(),
            layout: Vec::new(),
            switches: PrimaryMap::new(),
            slots: PrimaryMap::new(),
            traced_slots: Vec::new(),
        };
        function.reset(&decls, id);
        function
    }

    /// Like [`Function::new`], but keeps the buffers.
    pub fn reset(&mut self, decls: &Arc<Declarations>, id: FuncId) {
        if !Arc::ptr_eq(&self.decls, decls) {
            self.decls = decls.clone();
        }
        self.id = id;
        self.nodes.clear();
        self.positions.clear();
        self.pool.clear();
        self.order.clear();
        self.blocks.clear();
        self.layout.clear();
        self.switches.clear();
        self.slots.clear();
        self.traced_slots.clear();
        let signature = decls.get_signature_of(id);
        for (index, &ty) in signature.iter().flat_map(|s| &s.params).enumerate() {
            self.push(Node::param(ty, index as u32), SourcePos::NONE);
        }
    }

    /// The declared name.
    pub fn name(&self) -> &str {
        self.decls.functions.get(self.id).map_or("?", |decl| &decl.name)
    }

    /// The declared signature; an empty one if the function is not declared.
    #[inline]
    pub fn signature(&self) -> &Signature {
        static NONE: LazyLock<Signature> = LazyLock::new(Signature::default);
        self.decls.get_signature_of(self.id).unwrap_or_else(|| &NONE)
    }

    /// Adds a node to the arena, but to no block.
    #[inline]
    pub fn push(&mut self, node: Node, position: SourcePos) -> Value {
        self.positions.push(position);
        self.nodes.push(node)
    }

    /// Like [`Function::push`], and adds a projection for each result after the first.
    #[inline]
    pub fn push_with_results(&mut self, node: Node, position: SourcePos) -> Value {
        let inst = self.push(node, position);
        for index in 1..self.result_count(&node) {
            self.push(Node::proj(self.later_result(&node, index), inst, index as u32), position);
        }
        inst
    }

    /// Adds a stack slot, which is [traced](Self::traced_slots) if `is_traced`.
    pub fn push_slot(&mut self, data: SlotData, is_traced: bool) -> Slot {
        let slot = self.slots.push(data);
        self.traced_slots.extend(is_traced.then_some(slot));
        slot
    }

    /// The type of result number `index`, at least 1, of `node`.
    #[inline]
    pub fn later_result(&self, node: &Node, index: usize) -> Type {
        match self.call_signature(node) {
            Some(signature) => signature.results[index],
            None if node.op.shape() == Shape::Widening => node.ty,
            None => Type::I32,
        }
    }

    /// The type of `value`.
    #[inline]
    pub fn ty(&self, value: Value) -> Type {
        self.nodes[value].ty
    }

    /// The bits of `value`, if it is a constant.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        self.nodes[value].as_const()
    }

    /// The instructions of `block`.
    #[inline]
    pub fn insts(&self, block: Block) -> &[Value] {
        &self.order[self.blocks[block].range()]
    }

    /// The phis with which `block` starts.
    #[inline]
    pub fn phis(&self, block: Block) -> &[Value] {
        let insts = self.insts(block);
        &insts[..insts.iter().take_while(|&&v| self.nodes[v].op == Opcode::Phi).count()]
    }

    /// The last instruction of `block`.
    #[inline]
    pub fn terminator(&self, block: Block) -> Value {
        self.order[self.blocks[block].end as usize - 1]
    }

    /// The value operands of `node`.
    #[inline]
    pub fn operands<'a>(&'a self, node: &'a Node) -> &'a [Value] {
        node.list().map_or_else(|| node.inline_operands(), |range| &self.pool[range])
    }

    /// The value operands of `inst`, to change.
    #[inline]
    pub fn operands_mut(&mut self, inst: Value) -> &mut [Value] {
        let node = &mut self.nodes[inst];
        match node.list() {
            Some(range) => &mut self.pool[range],
            None => &mut node.args[..usize::from(node.op.arity())],
        }
    }

    /// The signature that `node` calls; `None` if it is no call or names nothing declared.
    #[inline]
    pub fn call_signature(&self, node: &Node) -> Option<&Signature> {
        match node.op {
            Opcode::Call | Opcode::CallIf | Opcode::Release | Opcode::TailCall => {
                self.decls.get_signature_of(node.func())
            }
            Opcode::CallIndirect | Opcode::CallMethod | Opcode::TailCallIndirect => {
                self.decls.get_signature(node.sig())
            }
            _ => None,
        }
    }

    /// Whether `node` gives the same value wherever its operands are available.
    #[inline]
    pub fn is_pure(&self, node: &Node) -> bool {
        (node.op.effects() - Effects::COMMUTES).is_empty()
            && node.op != Opcode::Phi
            && !self.observes_address(node)
    }

    /// Whether `node` turns a reference, or a pointer into its object, into bits, or bits into a reference.
    /// The bits change when the object moves, so such a node must stay between the same safepoints.
    #[inline]
    pub fn observes_address(&self, node: &Node) -> bool {
        node.op == Opcode::Bitcast && (node.ty == Type::Ref || self.may_move(node.args[0]))
    }

    /// Whether `value` is a reference or derived from one. In doubt, it is taken to be.
    fn may_move(&self, mut value: Value) -> bool {
        for _ in 0..4 {
            match &self[value] {
                node @ Node { op: Opcode::PtrAdd | Opcode::Untag, .. } => value = node.args[0],
                node => {
                    return node.ty == Type::Ref
                        || node.ty == Type::Ptr
                            && matches!(
                                node.op,
                                Opcode::Alias | Opcode::Phi | Opcode::Select | Opcode::SelectGuard
                            );
                }
            }
        }
        true
    }

    /// How many results `node` has.
    #[inline]
    pub fn result_count(&self, node: &Node) -> usize {
        match node.op.shape() {
            Shape::Flagged | Shape::Carrying | Shape::Widening => 2,
            _ if node.op.has(Effects::CALLS) => self.call_signature(node).map_or(0, |sig| sig.results.len()),
            _ if node.is_yield() => 2,
            _ => usize::from(node.ty != Type::Void),
        }
    }

    /// The results of `inst`: itself, then its projections, which have the next ids.
    #[inline]
    pub fn results(&self, inst: Value) -> impl ExactSizeIterator<Item = Value> + Clone + use<> {
        (inst.0..inst.0 + self.result_count(&self.nodes[inst]) as u32).map(Value)
    }

    /// The edges that leave the terminator `node`.
    #[inline]
    pub fn edges(&self, node: &Node) -> impl Iterator<Item = (Block, Hint)> + Clone + use<'_> {
        let (inline, listed) = match node.op {
            Opcode::Jump => (1, &[][..]),
            Opcode::Branch => (2, &[][..]),
            Opcode::Switch => (0, &self.switches[node.cases()].targets[..]),
            _ => (0, &[][..]),
        };
        let pair = [(node.target(0), node.hint()), (node.target(1), node.hint().opposite())];
        pair.into_iter().take(inline).chain(listed.iter().copied())
    }

    /// Each predecessor of the phi `node` with its operand, in no particular order.
    #[inline]
    pub fn incoming(&self, node: &Node) -> impl ExactSizeIterator<Item = (Block, Value)> + Clone + use<'_> {
        let (start, len) = (node.args[0].index(), node.args[1].index());
        let (values, blocks) = self.pool[start..start + 2 * len].split_at(len);
        blocks.iter().zip(values).map(|(block, &value)| (Block(block.0), value))
    }

    /// The predecessor to which operand number `index` of the phi `node` belongs.
    #[inline]
    pub fn incoming_block(&self, node: &Node, index: usize) -> Block {
        Block(self.pool[node.args[0].index() + node.args[1].index() + index].0)
    }

    /// Keeps the operands of `phi` for which `keep` names a predecessor, which may be another one.
    pub fn remap_incoming(&mut self, phi: Value, mut keep: impl FnMut(Block) -> Option<Block>) {
        let node = &mut self.nodes[phi];
        let (start, len) = (node.args[0].index(), node.args[1].index());
        let list = &mut self.pool[start..start + 2 * len];
        let mut kept = 0;
        for i in 0..len {
            if let Some(block) = keep(Block(list[len + i].0)) {
                (list[kept], list[len + kept]) = (list[i], Value(block.0));
                kept += 1;
            }
        }
        list.copy_within(len..len + kept, kept);
        node.args[1] = Value::new(kept);
    }

    /// For the `call_method` `node`: the offset of the table pointer in the receiver, and of the entry
    /// in the table.
    pub fn method_offsets(&self, node: &Node) -> (i32, i32) {
        let end = node.args[0].index() + node.args[1].index();
        (self.pool[end].0 as i32, self.pool[end + 1].0 as i32)
    }

    /// The bytes from `address + offset` on, if that points into constant data.
    pub fn constant_bytes(&self, address: Value, offset: i32) -> Option<&[u8]> {
        let node = &self.nodes[address];
        let (base, extra) = match node.op {
            Opcode::PtrAdd => (&self.nodes[node.args[0]], self.constant(node.args[1])? as i64),
            _ => (node, 0),
        };
        let data = (base.op == Opcode::DataAddr).then(|| &self.decls.data[base.data()])?;
        data.bytes.get(usize::try_from(extra.checked_add(offset.into())?).ok()?..)
    }
}

/// Constructors for the nodes that keep their operands in the pool.
impl Function {
    /// A phi.
    pub fn phi_node(&mut self, ty: Type, incoming: &[(Block, Value)]) -> Node {
        let node = self.list_node(Opcode::Phi, 0, incoming.iter().map(|pair| pair.1));
        self.pool.extend(incoming.iter().map(|pair| Value(pair.0.0)));
        Node { ty, ..node }
    }

    /// A direct call.
    #[inline]
    pub fn call_node(&mut self, callee: FuncId, args: &[Value]) -> Node {
        self.list_node(Opcode::Call, callee.0, args.iter().copied())
    }

    /// A call that is made if `cond` is not zero.
    pub fn call_if_node(&mut self, cond: Value, callee: FuncId, args: &[Value]) -> Node {
        self.list_node(Opcode::CallIf, callee.0, [cond].into_iter().chain(args.iter().copied()))
    }

    /// A call through the pointer `callee`.
    pub fn call_indirect_node(&mut self, sig: SigId, callee: Value, args: &[Value]) -> Node {
        self.list_node(Opcode::CallIndirect, sig.0, [callee].into_iter().chain(args.iter().copied()))
    }

    /// A call of the pointer at `entry` in the table whose address is at `table` in `args[0]`.
    pub fn call_method_node(&mut self, sig: SigId, (table, entry): (i32, i32), args: &[Value]) -> Node {
        let node = self.list_node(Opcode::CallMethod, sig.0, args.iter().copied());
        self.pool.extend([Value(table as u32), Value(entry as u32)]);
        node
    }

    /// The tail call that does what `call`, a `call` or `call_indirect`, and a return of its results would.
    pub fn tail_call_node(call: Node) -> Node {
        let op = if call.op == Opcode::Call { Opcode::TailCall } else { Opcode::TailCallIndirect };
        Node { op, ty: Type::Void, aux: 0, ..call }
    }

    /// `node` of `source` with as many other `operands`. The blocks, cases and slot that it names stay the same.
    #[inline]
    pub fn copy_node(
        &mut self,
        source: &Self,
        mut node: Node,
        operands: impl Iterator<Item = Value>,
    ) -> Node {
        let places = match node.pool_range() {
            Some(range) => {
                let start = self.pool.len();
                self.pool.extend_from_slice(&source.pool[range]);
                node.args[0] = Value::new(start);
                &mut self.pool[start..]
            }
            None => &mut node.args[..],
        };
        places.iter_mut().zip(operands).for_each(|(place, operand)| *place = operand);
        node
    }

    /// A return.
    pub fn return_node(&mut self, values: &[Value]) -> Node {
        self.list_node(Opcode::Return, 0, values.iter().copied())
    }

    #[inline]
    pub(crate) fn list_node(
        &mut self,
        op: Opcode,
        extra: u32,
        operands: impl Iterator<Item = Value>,
    ) -> Node {
        let start = self.pool.len();
        self.pool.extend(operands);
        let node = Node::raw(op, Type::Void, 0, [start as u32, (self.pool.len() - start) as u32, extra]);
        let first = self.call_signature(&node).and_then(|sig| sig.results.first());
        Node { ty: first.copied().unwrap_or_default(), ..node }
    }
}

impl std::ops::Index<Value> for Function {
    type Output = Node;

    #[inline]
    fn index(&self, value: Value) -> &Node {
        &self.nodes[value]
    }
}
