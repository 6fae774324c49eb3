//! Folding, value numbering and load forwarding for Davit's SSA, in one walk.
//!
//! Blocks are visited with dominators first. Each instruction is folded again now that its operands are
//! known across blocks, and gives way to an equal one that dominates it. A load is numbered together with
//! the version of the memory that it reads, which a store passes its value on under. A condition that a
//! dominating branch or trap has settled is not tested again.
//!
//! ```
//! use davit_ir_core::{Signature, Type};
//! use davit_ir_ssa::Builder;
//!
//! let mut b = Builder::new("echo", Signature::new([Type::Ptr, Type::I32], [Type::I32]));
//! b.store(b.param(0), 8, b.param(1));
//! let loaded = b.load(Type::I32, b.param(0), 8);
//! b.ret(&[loaded]);
//! let body = b.finish()?;
//! davit_pass_simplify::Simplify::default().simplify(body);
//! assert_eq!(body.func().order.len(), 2); // the store and the return
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod versions;

use davit_ir_core::*;
use davit_ir_ssa::fold::{self, Context};
use davit_ir_ssa::{Body, Pass, Source, ValueTable, refill};
use versions::Versions;

/// The pass.
#[derive(Default)]
pub struct Simplify {
    numbers: ValueTable,
    /// By value: the block of its instruction, once that has been passed.
    homes: Vec<u32>,
    /// By value: a block from which on it is known to be zero or not, times two, plus 1 if it is not.
    facts: Vec<u32>,
    /// By block: the memory that it leaves.
    memory: Vec<Versions>,
}

const UNKNOWN: u32 = u32::MAX;

impl Pass for Simplify {
    fn name(&self) -> &'static str {
        "simplify"
    }

    fn run(&mut self, body: &mut Body, _: &dyn Source) {
        self.simplify(body);
    }
}

impl Simplify {
    /// Runs the pass on `body`, and commits its edits.
    pub fn simplify(&mut self, body: &mut Body) {
        self.numbers.clear();
        refill(&mut self.homes, body.func().nodes.len(), UNKNOWN);
        refill(&mut self.facts, body.func().nodes.len(), UNKNOWN);
        refill(&mut self.memory, body.func().blocks.len(), Versions::default());
        let entry = body.flow().order()[0];
        let mut walk = Walk {
            pass: self,
            block: entry,
            inst: Value::MISSING,
            memory: Versions::default(),
            clock: 0,
            body,
        };
        for rank in 0..walk.body.flow().order().len() {
            walk.visit(walk.body.flow().order()[rank]);
        }
        body.commit();
    }
}

struct Walk<'a> {
    pass: &'a mut Simplify,
    body: &'a mut Body,
    block: Block,
    inst: Value,
    memory: Versions,
    /// The latest version of any memory.
    clock: u32,
}

impl Walk<'_> {
    fn visit(&mut self, block: Block) {
        self.enter(block);
        for index in self.func().blocks[block].range() {
            let inst = self.func().order[index];
            (self.inst, self.pass.homes[inst.index()]) = (inst, block.as_u32());
            if let Some(value) = self.instruction(inst) {
                self.body.replace(inst, value);
            }
        }
        self.pass.memory[block.index()] = self.memory;
    }

    fn enter(&mut self, block: Block) {
        self.block = block;
        let flow = self.body.flow();
        match *flow.preds(block) {
            [] => {}
            [pred] => {
                self.memory = self.pass.memory[pred.index()];
                let branch = self.func()[self.func().terminator(pred)];
                if branch.op == Opcode::Branch {
                    self.learn(branch.args[0], branch.target(0) == block);
                }
            }
            ref preds => {
                self.clock += 1;
                let left = |pred: &Block| {
                    if flow.rank(*pred) < flow.rank(block) {
                        self.pass.memory[pred.index()]
                    } else {
                        Versions::all(self.clock)
                    }
                };
                self.memory = preds[1..]
                    .iter()
                    .fold(left(&preds[0]), |memory, pred| memory.meet(left(pred), self.clock));
            }
        }
    }

    /// Simplifies `inst`, and gives the value that is to replace it, if any.
    #[inline]
    fn instruction(&mut self, inst: Value) -> Option<Value> {
        let original = self.body.resolve_operands(inst);
        let mut node = original;
        match node.op {
            Opcode::Phi => return self.body.sole_operand(inst),
            Opcode::Load | Opcode::Store => {
                if let Some(value) = fold::access(self, &mut node).or_else(|| self.access(inst, &node)) {
                    return Some(value);
                }
            }
            Opcode::Branch => {
                fold::branch_condition(self.func(), &mut node);
                if let Some(truth) = self.truth(node.args[0]) {
                    node = Node::jump(node.target(usize::from(!truth)));
                }
            }
            Opcode::Switch => {
                node = Node::jump(
                    self.func().switches[node.cases()].target_of(self.func().constant(node.args[0])?),
                );
            }
            Opcode::TrapIf if self.truth(node.args[0]) == Some(false) => return Some(inst),
            Opcode::TrapIf => self.learn(node.args[0], false),
            op if op.has(Effects::WRITES | Effects::ENDS) => {
                self.clobber(AliasClass::ANY, op.has(Effects::WRITES))
            }
            op if op.shape() == Shape::Flagged => {
                if let Some((value, flag)) =
                    fold::flagged(self, &mut node).or_else(|| self.number(node, inst).map(|v| (v, next(v))))
                {
                    self.body.replace(next(inst), flag);
                    return Some(value);
                }
            }
            op => {
                if let Some(truth) = (op == Opcode::Select).then(|| self.truth(node.args[0])).flatten() {
                    return Some(node.args[2 - usize::from(truth)]);
                }
                if let Some(value) = fold::fold(self, &mut node).or_else(|| self.number(node, inst)) {
                    return Some(value);
                }
            }
        }
        if node != original {
            self.body.set(inst, node);
        }
        None
    }

    /// A value that is here equal to `node`; if there is none, `fresh` is noted as one.
    #[inline]
    fn number(&mut self, node: Node, fresh: Value) -> Option<Value> {
        let (homes, flow, here) = (&self.pass.homes, self.body.flow(), self.block);
        self.pass
            .numbers
            .find_or_record(node, fresh, |known| flow.dominates(Block::from_u32(homes[known.index()]), here))
    }

    /// Numbers a load or store. A load is found as an earlier load, or as the store whose value it reads.
    #[inline]
    fn access(&mut self, inst: Value, node: &Node) -> Option<Value> {
        let access = node.access();
        let (is_store, volatile) = (node.op == Opcode::Store, access.has(MemFlags::VOLATILE));
        self.clobber(access.class(), is_store || volatile);
        let ty = if is_store { self.func().ty(node.args[1]) } else { node.ty };
        if volatile || is_store && access.bytes() != ty.bytes() {
            return None;
        }
        let version = if access.has(MemFlags::INVARIANT) && !is_store {
            UNKNOWN
        } else {
            self.memory.of(access.class())
        };
        let mut key =
            Node::load(ty, access.without(MemFlags::TRAPS | MemFlags::MOVABLE), node.args[0], node.offset());
        key.args[1] = Value::from_bits(version);
        let earlier = self.number(key, inst).filter(|_| !is_store)?;
        Some(if self.func()[earlier].op == Opcode::Store { self.func()[earlier].args[1] } else { earlier })
    }

    #[inline]
    fn clobber(&mut self, class: AliasClass, really: bool) {
        if really {
            self.clock += 1;
            self.memory.write(class, self.clock);
        }
    }

    fn learn(&mut self, cond: Value, truth: bool) {
        if let Some(fact) = self.pass.facts.get_mut(cond.index()) {
            *fact = 2 * self.block.as_u32() + u32::from(truth);
        }
    }

    /// Whether `cond` is not zero, if that is known here.
    fn truth(&self, cond: Value) -> Option<bool> {
        self.func().constant(cond).map(|bits| bits != 0).or_else(|| {
            let fact = *self.pass.facts.get(cond.index()).filter(|&&fact| fact != UNKNOWN)?;
            self.body.flow().dominates(Block::from_u32(fact / 2), self.block).then_some(fact % 2 == 1)
        })
    }
}

/// The second result of `inst`.
fn next(inst: Value) -> Value {
    Value::new(inst.index() + 1)
}

impl Context for Walk<'_> {
    #[inline]
    fn func(&self) -> &Function {
        self.body.func()
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.body.constant(ty, bits)
    }

    fn compute(&mut self, mut node: Node) -> Value {
        fold::fold(self, &mut node)
            .or_else(|| self.number(node, self.func().nodes.next_key()))
            .unwrap_or_else(|| {
                let inst = self.body.insert_before(self.inst, node);
                self.pass.homes.resize(inst.index() + 1, self.block.as_u32());
                inst
            })
    }
}
