//! Builds a function one instruction at a time, checking, folding and numbering as it goes.
//!
//! Blocks need no sealing. The builder reasons only along a *run*: a block and the anonymous blocks that
//! [`Builder::jump_if`] continues in, to which no other edge can lead. Within a run, variables and equal
//! expressions are looked up at once; what a run reads from elsewhere is settled by [`Builder::finish`].

mod atomics;
mod calls;
mod control;
mod copy;
mod declare;
mod detours;
mod generators;
mod instructions;
mod phi_placement;
mod references;
mod speculation;
mod variables;
mod vectors;

use crate::numbering::ValueTable;
use crate::verify::NO_CALL;
use crate::{Body, fold, pointers, typing, verify};
pub use calls::Results;
use davit_ir_core::*;
pub use declare::Declare;
use std::sync::Arc;
pub use variables::Variable;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BlockState {
    Empty,
    Awaited,
    Started,
    /// Started, and then jumped to.
    Revisited,
    /// Entered by falling out of a conditional jump, and by no other edge.
    Continuation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// Instructions go to the current block.
    InBlock,
    /// The current block has its terminator.
    BetweenBlocks,
    /// The function is complete.
    Finished,
}

/// Builds functions. Reusing one for the next function reuses its memory.
///
/// Fill one block at a time, in any order, and end each with a jump, branch, switch, return, tail call, exit or
/// trap. No method panics on bad IR: the first mistake is remembered, and [`Builder::finish`] reports it.
pub struct Builder {
    body: Body,
    phase: Phase,
    current: Block,
    position: SourcePos,
    error: Option<Box<IrError>>,
    states: Vec<BlockState>,
    /// The first block of the current run, and its first value.
    run: (Block, Value),
    numbers: ValueTable,
    variables: variables::Variables,
    placement: phi_placement::PhiPlacement,
    /// The operands of explicit phis.
    incoming: Vec<(Value, Block, Value)>,
    has_phis: bool,
    has_volatile_pointers: bool,
    homes: Vec<u32>,
    /// The blocks in the order in which they were filled, each with its first value.
    starts: Vec<(Value, Block)>,
    /// The uses of values from other runs, each with its block. No other use can lack its definition.
    distant_uses: Vec<(Value, Block)>,
    /// The number of the variables' events when the current block was started.
    events_before: usize,
    detours: detours::Detours,
    next_exit: ExitId,
    /// The snapshot for the next call.
    during: Option<Value>,
    /// The latest safepoint.
    safepoint: Value,
    /// The plain and the traced slot for vectors, while they are not in use.
    vectors: [Option<Value>; 2],
}

impl Default for Builder {
    /// A builder to be given its function by [`Builder::begin`].
    fn default() -> Self {
        Self::new("", Signature::default())
    }
}

impl Builder {
    /// Starts a function that stands alone, in its entry block.
    pub fn new(name: impl Into<String>, signature: Signature) -> Self {
        let mut decls = Declarations::default();
        let id = decls.function(name, signature);
        let decls = Arc::new(decls);
        let mut builder = Self {
            body: Body::new(Function::new(decls.clone(), id)),
            phase: Phase::Finished,
            current: Block::new(0),
            position: SourcePos::NONE,
            error: None,
            states: Vec::new(),
            run: (Block::new(0), Value::new(0)),
            numbers: ValueTable::default(),
            variables: Default::default(),
            placement: Default::default(),
            incoming: Vec::new(),
            has_phis: false,
            has_volatile_pointers: false,
            homes: Vec::new(),
            starts: Vec::new(),
            distant_uses: Vec::new(),
            events_before: 0,
            detours: Default::default(),
            next_exit: ExitId(0),
            during: None,
            safepoint: Value::new(0),
            vectors: [None; 2],
        };
        builder.begin(&decls, id);
        builder
    }

    /// Discards what was built, and starts the declared function `id` in its entry block.
    pub fn begin(&mut self, decls: &Arc<Declarations>, id: FuncId) {
        self.body.reset(decls, id);
        self.numbers.clear();
        self.variables.clear();
        self.states.clear();
        self.incoming.clear();
        self.starts.clear();
        self.distant_uses.clear();
        self.detours.clear();
        self.has_volatile_pointers = false;
        (self.next_exit, self.during, self.safepoint, self.vectors) =
            (ExitId(0), None, Value::new(0), [None; 2]);
        (self.position, self.has_phis, self.phase) = (SourcePos::NONE, false, Phase::BetweenBlocks);
        self.error = verify::check_declaration(&self.body.func).err().map(Box::new);
        let entry = self.block();
        self.switch_to(entry);
    }

    /// Discards what was built, and takes a copy of the complete function `func`, which is verified.
    pub fn adopt(&mut self, func: &Function) {
        self.begin(&func.decls, func.id);
        self.phase = Phase::Finished;
        self.error = verify::verify(func).err().map(Box::new);
        if self.error.is_none() {
            self.body.func_mut().clone_from(func);
            for (value, &node) in &func.nodes {
                self.has_volatile_pointers |= node.is_volatile_pointer();
                if matches!(node.op, Opcode::Const | Opcode::DataAddr | Opcode::SlotAddr | Opcode::Embedded) {
                    self.body.intern(value);
                }
            }
            self.body.commit();
            self.error = self.follow_pointers().err().map(Box::new);
        }
    }

    /// Places the phis for variables, checks what could not be checked earlier, and gives the result.
    pub fn finish(&mut self) -> Result<&mut Body, IrError> {
        if self.phase == Phase::InBlock {
            self.fail("the block does not end in a jump, branch, switch, return or trap");
        }
        if std::mem::replace(&mut self.phase, Phase::Finished) != Phase::Finished && self.error.is_none() {
            self.error = self.complete().err().map(Box::new);
        }
        match &self.error {
            Some(error) => Err(IrError::clone(error)),
            None => Ok(&mut self.body),
        }
    }

    /// The function so far.
    #[inline]
    pub fn func(&self) -> &Function {
        &self.body.func
    }

    /// Gives the instructions that follow a source position.
    #[inline]
    pub fn set_position(&mut self, position: SourcePos) {
        self.position = position;
    }

    /// Parameter number `index`. If there is none, using the result is an error.
    #[inline]
    pub fn param(&self, index: usize) -> Value {
        let func = &self.body.func;
        let exists = index < func.nodes.len() && func[Value::new(index)].op == Opcode::Param;
        if exists { Value::new(index) } else { MISSING }
    }

    /// The type of `value`; void if it is not a value of this function.
    #[inline]
    pub fn type_of(&self, value: Value) -> Type {
        typing::type_of(&self.body.func, value)
    }

    /// Refuses the function if it is already past [`limits::NODES`](crate::limits::NODES), as [`Builder::finish`]
    /// would. A front end in which little source can make much IR calls this as it goes.
    pub fn check_size(&self) -> Result<(), IrError> {
        verify::check_length(self.func(), self.variables.events.len())
    }

    fn complete(&mut self) -> Result<(), IrError> {
        self.check_size()?;
        if let Some(block) = self.states.iter().position(|&state| state == BlockState::Awaited) {
            let cause = "an edge leads to the block, but it was never filled";
            return Err(IrError::new(self.func(), Some(Block::new(block)), None, cause));
        }
        verify::check_sizes(self.func())?;
        if !self.has_phis {
            self.detours.bypass(&mut self.body.func, &self.states);
        }
        self.body.analyse();
        if self.has_phis {
            self.complete_phis()?;
        }
        self.placement.run(&self.variables, &mut self.body);
        self.body.commit();
        let flow = &self.body.flow;
        let is_defined = |&(value, at): &(Value, Block)| {
            let home = self.starts[self.starts.partition_point(|start| start.0 <= value) - 1].1;
            !flow.is_reachable(at) || flow.dominates(home, at)
        };
        if !self.distant_uses.iter().all(is_defined) || self.has_phis {
            verify::check_dominance(&self.body.func, flow, &mut self.homes)?;
        }
        self.follow_pointers()
    }

    fn follow_pointers(&mut self) -> Result<(), IrError> {
        if self.has_volatile_pointers {
            pointers::mark_volatile_accesses(&mut self.body.func, &self.body.flow);
        }
        self.body.settle_pointers()
    }

    fn complete_phis(&mut self) -> Result<(), IrError> {
        self.incoming.sort_by_cached_key(|entry| entry.0.as_u32());
        for entries in self.incoming.chunk_by(|a, b| a.0 == b.0) {
            let incoming: Vec<_> = entries.iter().map(|&(_, block, value)| (block, value)).collect();
            self.body.set_incoming(entries[0].0, &incoming);
        }
        self.body.edges_changed();
        verify::check_phis(&self.body.func, &self.body.flow)
    }

    /// Records the first mistake, and gives a value whose use is harmless from then on.
    #[cold]
    fn fail(&mut self, cause: impl Into<String>) -> Value {
        if self.error.is_none() {
            let func = &self.body.func;
            let mut error = IrError::new(func, Some(self.current), None, cause);
            let start = func.blocks.get(self.current).map_or(0, |block| block.start as usize);
            error.place += &format!(", after {} instructions", func.order.len().saturating_sub(start));
            if self.position != SourcePos::NONE {
                error.place += &format!(", source position {}", self.position.0);
            }
            self.error = Some(Box::new(error));
        }
        MISSING
    }

    /// Whether `node` is well typed and has a block to go to; if not, records why.
    #[inline(always)]
    fn admits(&mut self, node: &Node) -> bool {
        match typing::check(&self.body.func, node) {
            Ok(()) if self.phase == Phase::InBlock => {
                match node.list() {
                    Some(list) => list.for_each(|index| self.note_use(self.body.func.pool[index])),
                    None => node.inline_operands().iter().for_each(|&operand| self.note_use(operand)),
                }
                true
            }
            // With a copy, the caller's node can stay in registers, and what it knows of the opcode is kept.
            checked => self.reject(*node, checked.err()),
        }
    }

    #[inline(always)]
    fn note_use(&mut self, value: Value) {
        use Opcode::*;
        if (value < self.run.1)
            & !matches!(self.body.func[value].op, Const | Param | DataAddr | SlotAddr | Embedded)
        {
            self.distant_uses.push((value, self.current));
        }
    }

    #[cold]
    fn reject(&mut self, node: Node, rule: Option<&str>) -> bool {
        if self.error.is_none() {
            let outside =
                || format!("`{}` follows the end of the block; switch to another one first", node.op.name());
            self.fail(rule.map_or_else(outside, |rule| typing::explain(&self.body.func, &node, rule)));
        }
        false
    }

    /// Checks, folds, numbers and appends a node with one result and no effect but a trap.
    #[inline(always)]
    fn compute(&mut self, node: Node) -> Value {
        if self.admits(&node) { fold::Context::compute(self, node) } else { MISSING }
    }

    /// Like [`Builder::compute`], with one copy of the checks for all the rare opcodes.
    #[inline(never)]
    fn compute_seldom(&mut self, node: Node) -> Value {
        self.compute(node)
    }

    /// Like [`Builder::compute`], with all the rules in line, for the few opcodes that make up most code.
    #[inline(always)]
    fn compute_often(&mut self, node: Node) -> Value {
        if self.admits(&node) { self.fold_and_number(node) } else { MISSING }
    }

    #[inline(always)]
    fn fold_and_number(&mut self, mut node: Node) -> Value {
        if let Some(value) = fold::fold(self, &mut node) {
            return value;
        }
        let (fresh, mut first) = (self.body.func.nodes.next_key(), self.run.1);
        if first < self.safepoint && self.body.func.observes_address(&node) {
            first = self.safepoint;
        }
        self.numbers.find_or_record(node, fresh, |known| known >= first).unwrap_or_else(|| self.append(node))
    }

    /// Checks and appends a node as it is.
    #[inline(never)]
    fn perform(&mut self, node: Node) -> Value {
        self.perform_often(node)
    }

    /// Like [`Builder::perform`], with the checks in line.
    #[inline(always)]
    fn perform_often(&mut self, node: Node) -> Value {
        if !self.admits(&node) {
            return MISSING;
        }
        let inst = self.body.func.push_with_results(node, self.position);
        self.body.func.order.push(inst);
        inst
    }

    #[inline(always)]
    fn append(&mut self, node: Node) -> Value {
        let inst = self.body.func.push(node, self.position);
        self.body.func.order.push(inst);
        inst
    }
}

/// What a method gives after a mistake: no value of any function.
const MISSING: Value = Value::MISSING;

impl fold::Context for Builder {
    #[inline]
    fn func(&self) -> &Function {
        &self.body.func
    }

    #[inline]
    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.body.constant(ty, bits)
    }

    fn compute(&mut self, node: Node) -> Value {
        self.fold_and_number(node)
    }
}
