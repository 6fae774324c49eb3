//! The walk, and what it does with each kind of instruction.

use crate::bits;
use crate::counters;
use crate::facts::Facts;
use crate::memory::{Held, Memory};
use crate::numbering::Numbering;
use davit_ir_core::*;
use davit_ir_ssa::Body;
use davit_ir_ssa::fold::{self, Context};
use davit_pass_support::{Cycle, entry_of, is_pinned_cast, test_on_edge, written_class};

/// The pass `simplify`.
#[derive(Default)]
pub struct Simplify {
    numbers: Numbering,
    facts: Facts,
    memory: Memory,
    /// By block: whether no edge leads there any more. Empty until a branch is folded.
    dead: Vec<bool>,
}

davit_pass_support::pass!(Simplify, "simplify");

impl Simplify {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        self.numbers.reset(body.func());
        self.dead.clear();
        self.facts.reset(body.func());
        self.memory.reset(body.func());
        let block = body.flow().order()[0];
        let mut walk = Walk { pass: self, body, block, inst: Value::MISSING, during_call: None };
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
    /// The `during_call` that describes the next call.
    during_call: Option<Value>,
}

impl Walk<'_> {
    fn visit(&mut self, block: Block) {
        self.block = block;
        if !self.pass.dead.is_empty() && self.is_cut_off() {
            self.pass.dead[block.index()] = true;
            self.pass.memory.write(AliasClass::ANY, None);
        } else {
            self.enter();
            for index in self.func().blocks[block].range() {
                let inst = self.func().order[index];
                self.inst = inst;
                if let Some(value) = self.instruction(inst) {
                    self.body.replace(inst, value);
                }
            }
        }
        self.pass.memory.leave(block);
    }

    fn is_cut_off(&self) -> bool {
        let flow = self.body.flow();
        flow.preds(self.block).iter().all(|&pred| !self.is_live(pred) || flow.dominates(self.block, pred))
    }

    /// Whether the edge from `pred` to this block is still there.
    fn is_live(&self, pred: Block) -> bool {
        let last = &self.func()[self.func().terminator(pred)];
        !self.pass.dead[pred.index()] && (last.op != Opcode::Jump || last.target(0) == self.block)
    }

    fn enter(&mut self) {
        let (block, flow) = (self.block, self.body.flow());
        self.pass.memory.enter(flow, block);
        let entry = match *flow.preds(block) {
            [pred] => Some(pred),
            _ if flow.loop_header(block) == Some(block) => entry_of(flow, block),
            _ => return,
        };
        if let Some((cond, truth)) = entry.and_then(|entry| test_on_edge(self.func(), entry, block)) {
            self.learn(cond, truth);
        }
        if let Some(cycle) = Cycle::at(self.body.flow(), block) {
            counters::learn(self.body, &mut self.pass.facts, cycle);
        }
    }

    /// Simplifies `inst`, and gives the value that is to replace it, if any. Itself means that it goes.
    #[inline]
    fn instruction(&mut self, inst: Value) -> Option<Value> {
        use Opcode::*;
        match self.func()[inst].op {
            Jump => return None,
            Phi => return self.phi(inst),
            _ => {}
        }
        let original = self.body.resolve_operands(inst);
        let mut node = original;
        match node.op {
            Load | Store => {
                let folded = fold::access(self, &mut node);
                self.move_into_offset(&mut node);
                if let Some(value) = folded.or_else(|| self.access(&node)) {
                    return Some(value);
                }
            }
            Branch => {
                fold::branch_condition(self.func(), &mut node);
                if let Some(truth) = self.truth(node.args[0]) {
                    node = self.jump(node.target(usize::from(!truth)));
                }
            }
            Switch => {
                let value = self.pass.facts.range(self.body, self.block, node.args[0]).as_constant()?;
                node = self.jump(self.func().switches[node.cases()].target_of(value));
            }
            TrapIf | Guard | GuardZero => {
                if node.op != TrapIf && fold::guard(self.func(), &mut node) == Some(true) {
                    return Some(inst);
                }
                let passes = node.op == Guard;
                if self.truth(node.args[0]) == Some(passes) {
                    return Some(inst);
                }
                self.learn(node.args[0], passes);
            }
            DuringCall => self.during_call = Some(inst),
            CallIf if self.truth(self.func().operands(&node)[0]) == Some(false) => {
                self.during_call.take().into_iter().for_each(|description| self.body.remove(description));
                return Some(inst);
            }
            op if !(op.effects() - Effects::COMMUTES - Effects::TRAPS).is_empty() => {
                if let Some(class) = written_class(&node) {
                    self.pass.memory.write(class, None);
                }
                self.during_call.take_if(|_| op.has(Effects::CALLS));
            }
            op if op.gives_two() => {
                if let Some((value, flag)) = self.flagged(&mut node) {
                    self.body.replace(second(inst), flag);
                    return Some(value);
                }
            }
            _ => {
                let folded = fold::fold(self, &mut node).or_else(|| self.refine(&mut node));
                if let Some(value) = folded.or_else(|| self.number(node, inst)) {
                    return Some(value);
                }
            }
        }
        if node != original {
            self.body.set(inst, node);
        }
        None
    }

    #[inline]
    fn phi(&mut self, phi: Value) -> Option<Value> {
        if !self.pass.dead.is_empty() {
            let func = self.func();
            let mut live = func.incoming(&func[phi]).filter(|&(pred, v)| v != phi && self.is_live(pred));
            let sole = live.next().filter(move |first| live.all(|entry| entry.1 == first.1));
            if let Some((_, value)) = sole {
                return Some(self.body.resolve(value));
            }
        }
        self.body.sole_operand(phi)
    }

    /// The jump that a branch or switch becomes.
    fn jump(&mut self, target: Block) -> Node {
        self.pass.dead.resize(self.body.func().blocks.len(), false);
        Node::jump(target)
    }

    /// The rewrites that look further than folding does.
    #[inline]
    fn refine(&mut self, node: &mut Node) -> Option<Value> {
        let [x, y, z] = node.args;
        match node.op {
            Opcode::Select => self.truth(x).map(|truth| if truth { y } else { z }),
            Opcode::And if self.func()[x].op == Opcode::Phi => {
                let mask = self.func().constant(y)?;
                (bits::possible(self.func(), x) & !mask == 0).then_some(x)
            }
            Opcode::SExt => {
                let inner = self.func()[x];
                let wide = inner.args[0];
                if inner.op == Opcode::Trunc && self.func().ty(wide) == node.ty {
                    return bits::fits_signed(self.func(), wide, inner.ty).then_some(wide);
                }
                // Extending 32 bits with zeros takes no instruction.
                if inner.ty == Type::I32 && bits::possible(self.func(), x) < inner.ty.sign_bit() {
                    node.op = Opcode::ZExt;
                }
                None
            }
            _ => None,
        }
    }

    fn flagged(&mut self, node: &mut Node) -> Option<(Value, Value)> {
        if let Some(results) = fold::flagged(self, node) {
            return Some(results);
        }
        let [x, y] = [0, 1].map(|i| self.pass.facts.range(self.body, self.block, node.args[i]));
        if let Some(op) = x.exact_operation(node.op, y) {
            return Some((self.compute(Node { op, ..*node }), self.constant(Type::I32, 0)));
        }
        self.number(*node, self.inst).map(|value| (value, second(value)))
    }

    /// A value that is here equal to `node`; if there is none, `fresh` is noted as one.
    #[inline(always)]
    fn number(&mut self, node: Node, fresh: Value) -> Option<Value> {
        // Comparisons and indexed addresses become part of each user, so sharing them would gain nothing.
        if node.op == Opcode::Icmp || is_indexed(self.func(), &node) || is_pinned_cast(self.func(), &node) {
            return None;
        }
        self.pass.numbers.find_or_record(self.body, self.block, node, fresh)
    }

    #[inline(always)]
    fn access(&mut self, node: &Node) -> Option<Value> {
        let access = node.access();
        if access.has(MemFlags::VOLATILE) {
            self.pass.memory.write(access.class(), None);
            return None;
        }
        if node.op == Opcode::Store {
            return self.pass.memory.store(self.body, self.block, self.inst, node).then_some(self.inst);
        }
        let held = self.pass.memory.load(self.body, self.block, self.inst, node)?;
        self.reinterpret(held, node)
    }

    /// Moves a constant from a 32-bit index into the offset, if the sum is known not to wrap.
    #[inline]
    fn move_into_offset(&mut self, node: &mut Node) -> Option<()> {
        let func = self.body.func();
        let address = Some(func[node.args[0]]).filter(|address| address.op == Opcode::PtrAdd)?;
        let sum = Some(func[address.args[1]]).filter(|sum| sum.op == Opcode::Add && sum.ty == Type::I32)?;
        let (index, bytes) = (sum.args[0], func.constant(sum.args[1])?);
        let offset = node.offset().checked_add(i32::try_from(bytes).ok()?)?;
        let facts = &self.pass.facts;
        if facts.is_tested(self.body, self.block, index)
            && facts.range(self.body, self.block, index).most() + bytes <= Type::I32.mask()
        {
            let address = self.compute(Node::binary(Opcode::PtrAdd, Type::Ptr, address.args[0], index));
            *node = node.at(address, offset);
        }
        Some(())
    }

    /// What `load` gives where memory holds the low bytes of a known value.
    fn reinterpret(&mut self, held: Held, load: &Node) -> Option<Value> {
        let (value, access) = (self.body.resolve(held.value), load.access());
        let (from, to, signed) = (self.func().ty(value), load.ty, access.has(MemFlags::SIGNED));
        let is_whole = access.bytes() == to.bytes();
        // Forwarding could make a raw pointer into an object live across a safepoint.
        if from == Type::Ptr && held.signed.is_none() && may_be_raw(self.func(), value) {
            return None;
        }
        if from == to && (is_whole || held.signed == Some(signed)) {
            return Some(value);
        }
        if !from.is_int() || !to.is_int() {
            let converts = is_whole
                && from.bytes() == to.bytes()
                && [from, to].iter().all(|ty| ty.is_int() || ty.is_float());
            return converts.then(|| self.compute(Node::unary(Opcode::Bitcast, to, value)));
        }
        if from == to && !signed {
            let mask = self.constant(to, access.extend(to, u64::MAX));
            return Some(self.compute(Node::binary(Opcode::And, to, value, mask)));
        }
        let narrow = Type::int_of(access.bytes());
        let low =
            if from == narrow { value } else { self.compute(Node::unary(Opcode::Trunc, narrow, value)) };
        let extend = if signed { Opcode::SExt } else { Opcode::ZExt };
        Some(if is_whole { low } else { self.compute(Node::unary(extend, to, low)) })
    }

    #[inline]
    fn learn(&mut self, cond: Value, truth: bool) {
        self.pass.facts.learn(self.body.func(), self.block, cond, truth);
    }

    #[inline]
    fn truth(&self, cond: Value) -> Option<bool> {
        self.pass.facts.truth(self.body, self.block, cond)
    }
}

/// Whether `node` adds a 32-bit variable to an address.
#[inline(always)]
fn is_indexed(func: &Function, node: &Node) -> bool {
    node.op == Opcode::PtrAdd && {
        let index = &func[node.args[1]];
        index.ty == Type::I32 && index.op != Opcode::Const
    }
}

/// Whether the `ptr` `value` may have been made of an integer. In doubt, it is taken to be.
fn may_be_raw(func: &Function, value: Value) -> bool {
    use Opcode::*;
    let base = if func[value].op == PtrAdd { func[value].args[0] } else { value };
    func.ty(base) == Type::Ptr && matches!(func[base].op, Bitcast | PtrAdd | Phi | Select | SelectGuard)
}

/// The second result of `inst`.
fn second(inst: Value) -> Value {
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
            .unwrap_or_else(|| self.body.insert_before(self.inst, node))
    }
}
