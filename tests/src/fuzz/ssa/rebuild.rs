//! Makes a program's built form: repeats each plain instruction as a call of the [`Builder`].
//!
//! Accesses to a variable's slot become `get` and `set`, and a branch that falls into a block with no
//! other predecessor becomes a conditional jump, so that the builder reasons across it.

use super::Program;
use davit_ir_core::*;
use davit_jit_runtime::{Builder, Source, SourceError, Variable};
use std::collections::HashMap;
use std::sync::Arc;

impl Source for Program {
    fn declarations(&self) -> &Arc<Declarations> {
        &self.plain.decls
    }

    fn build(&self, id: FuncId, b: &mut Builder) -> Result<(), SourceError> {
        let mut functions = self.plain.functions.iter().zip(&self.variables);
        let (func, slots) = functions.find(|(func, _)| func.id == id).ok_or("the function has no body")?;
        repeat(func, slots, b);
        Ok(())
    }
}

/// Repeats `func` in `b`, with variables for `slots`.
pub fn repeat(func: &Function, slots: &[Slot], b: &mut Builder) {
    let variables = slots.iter().map(|&slot| (slot, None)).collect();
    let blocks = HashMap::from([(func.layout[0], b.current_block())]);
    Copier { func, b, variables, values: HashMap::new(), blocks }.run();
}

struct Copier<'a> {
    func: &'a Function,
    b: &'a mut Builder,
    /// Each is made at its first access, which tells its type.
    variables: HashMap<Slot, Option<Variable>>,
    values: HashMap<Value, Value>,
    blocks: HashMap<Block, Block>,
}

impl Copier<'_> {
    fn run(mut self) {
        let func = self.func;
        let mut open = true;
        for &block in &func.layout {
            if !open {
                let copy = self.block(block);
                self.b.switch_to(copy);
            }
            let (&last, body) = func.insts(block).split_last().expect("a block has a terminator");
            for &inst in body {
                let results = self.instruction(&func[inst]);
                self.values.extend(func.results(inst).zip(results));
            }
            open = self.terminator(block, &func[last]);
        }
        for &phi in func.layout.iter().flat_map(|&block| func.phis(block)) {
            for (from, value) in func.incoming(&func[phi]) {
                let (from, value) = (self.block(from), self.value(value));
                self.b.add_incoming(self.values[&phi], from, value);
            }
        }
    }

    fn block(&mut self, block: Block) -> Block {
        *self.blocks.entry(block).or_insert_with(|| self.b.block())
    }

    fn value(&mut self, value: Value) -> Value {
        let (node, b) = (&self.func[value], &mut *self.b);
        *self.values.entry(value).or_insert_with(|| match (node.op, node.as_const()) {
            (_, Some(address)) if node.is_volatile_pointer() => b.volatile_pointer(address as usize),
            (_, Some(bits)) => b.constant(node.ty, bits),
            (Opcode::Param, _) => b.param(node.index()),
            (Opcode::DataAddr, _) => b.data_addr(node.data()),
            _ => {
                let slot = self.func.slots[node.slot()];
                b.stack_slot(slot.size, slot.align)
            }
        })
    }

    /// The results of `node`, if it accesses a variable.
    fn variable_access(&mut self, node: &Node) -> Option<Vec<Value>> {
        let address = &self.func[*node.inline_operands().first()?];
        let slot = (address.op == Opcode::SlotAddr).then(|| address.slot())?;
        let entry = self.variables.get_mut(&slot)?;
        match node.op {
            Opcode::Load => {
                let variable = *entry.get_or_insert_with(|| self.b.variable(node.ty));
                return Some(vec![self.b.get(variable)]);
            }
            Opcode::Store => {
                let variable = *entry.get_or_insert_with(|| self.b.variable(self.func.ty(node.args[1])));
                let value = self.value(node.args[1]);
                self.b.set(variable, value);
            }
            // The fill with zeros: a variable starts so.
            _ => {}
        }
        Some(Vec::new())
    }

    fn operands(&mut self, node: &Node) -> Vec<Value> {
        self.func.operands(node).iter().map(|&operand| self.value(operand)).collect()
    }

    fn instruction(&mut self, node: &Node) -> Vec<Value> {
        use Opcode::*;
        if node.op == Phi {
            return vec![self.b.phi(node.ty)];
        } else if let Some(results) = self.variable_access(node) {
            return results;
        }
        let (x, b) = (self.operands(node), &mut *self.b);
        let result = match (node.op, node.op.shape()) {
            (op, Shape::Unary(_)) => b.unary(op, x[0]),
            (op, Shape::Binary(_) | Shape::Shift) => b.binary(op, x[0], x[1]),
            (op, Shape::Convert(..)) => b.convert(op, node.ty, x[0]),
            (op, Shape::Flagged) => return <[_; 2]>::from(b.flagged(op, x[0], x[1])).to_vec(),
            (op, Shape::Widening) => return <[_; 2]>::from(b.widening(op, x[0], x[1])).to_vec(),
            (op, Shape::Carrying) => return <[_; 2]>::from(b.carrying(op, x[0], x[1], x[2])).to_vec(),
            (Fma, _) => b.fma(x[0], x[1], x[2]),
            (VExtract, _) => b.vextract(node.lane(), node.detail(), x[0]),
            (VInsert, _) => b.vinsert(node.detail(), x[0], x[1]),
            (VIcmp, _) => b.vicmp(IntCond::ALL[usize::from(node.detail())], node.lane(), x[0], x[1]),
            (VFcmp, _) => b.vfcmp(FloatCond::ALL[usize::from(node.detail())], node.lane(), x[0], x[1]),
            (op, Shape::Vector(..)) => b.vector(op, node.lane(), &x),
            (AtomicLoad, _) => b.atomic_load(node.ty, node.access().flags(), x[0]),
            (AtomicCas, _) => b.atomic_cas(node.access().flags(), x[0], x[1], x[2]),
            (op, Shape::Atomic(_)) if op != AtomicStore => {
                b.atomic_update(op, node.access().flags(), x[0], x[1])
            }
            (op, Shape::Tagging(_)) => {
                let [second, third] =
                    [1, 2].map(|i| x.get(i).and_then(|&x| b.func().constant(x)).unwrap_or(0));
                let ints = |ty| IntTag { ty, shift: second as u8, tag: Tag { mask: 0, bits: third } };
                let floats = FloatTag { offset: second, limit: third };
                match op {
                    Box => b.box_int(ints(b.type_of(x[0])), x[0]),
                    Unbox => b.unbox_int(ints(node.ty), x[0]),
                    HasTag => b.has_tag(Tag { mask: second, bits: third }, x[0]),
                    BoxFloat => b.box_float(floats, x[0]),
                    UnboxFloat => b.unbox_float(floats, x[0]),
                    IsFloat => b.is_float(floats, x[0]),
                    _ => b.untag(Tag { mask: !second, bits: 0 }, x[0]),
                }
            }
            (Icmp, _) => b.icmp(node.int_cond(), x[0], x[1]),
            (Fcmp, _) => b.fcmp(node.float_cond(), x[0], x[1]),
            (Select, _) => b.select(x[0], x[1], x[2]),
            (SelectGuard, _) => b.select_guard(x[0], x[1], x[2]),
            (PtrAdd, _) => b.ptr_add(x[0], x[1]),
            (FuncAddr, _) => b.func_addr(node.func()),
            (Load, _) => b.load_with(node.ty, node.access(), x[0], node.offset()),
            (Call, _) => return b.call_with(node.call_effects(), node.func(), &x).to_vec(),
            (CallIndirect, _) => {
                return b.call_indirect_with(node.call_effects(), node.sig(), x[0], &x[1..]).to_vec();
            }
            (CallMethod, _) => {
                let (table, entry) = self.func.method_offsets(node);
                return b.call_method_with(node.call_effects(), node.sig(), table, entry, &x).to_vec();
            }
            (op, _) => {
                match op {
                    Store => b.store_with(node.access(), x[0], node.offset(), x[1]),
                    MemCopy => b.mem_copy(x[0], x[1], x[2]),
                    MemFill => b.mem_fill(x[0], x[1], x[2]),
                    TrapIf => b.trap_if(x[0], node.trap_code()),
                    AtomicStore => b.atomic_store(node.access().flags(), x[0], x[1]),
                    Fence => b.fence(),
                    Nop => b.nop(),
                    _ => panic!("`{}` is generated, but cannot be rebuilt", op.name()),
                }
                return Vec::new();
            }
        };
        vec![result]
    }

    /// Ends `block`, and tells whether the builder is already in the next one.
    fn terminator(&mut self, block: Block, node: &Node) -> bool {
        let (func, x) = (self.func, self.operands(node));
        let next = Block::new(block.index() + 1);
        if node.op == Opcode::Branch && self.continues(block, next) {
            let when = node.target(0) != next;
            let (target, hint) = func.edges(node).find(|edge| edge.0 != next).expect("the targets differ");
            let target = self.block(target);
            self.b.jump_when(x[0], when, target, hint);
            self.blocks.insert(next, self.b.current_block());
            return true;
        }
        let edges: Vec<_> = func.edges(node).map(|(target, hint)| (self.block(target), hint)).collect();
        match node.op {
            Opcode::Jump => self.b.jump(edges[0].0),
            Opcode::Branch => self.b.branch_hinted(x[0], edges[0].0, edges[1].0, node.hint()),
            Opcode::Switch => {
                let cases = func.switches[node.cases()].cases.iter();
                let cases = cases.map(|&(value, index)| (value, edges[index as usize]));
                self.b.switch(x[0], edges[0], cases.map(|(value, (target, hint))| (value, target, hint)));
            }
            Opcode::Trap => self.b.trap(node.trap_code()),
            Opcode::TailCall => self.b.tail_call(node.func(), &x),
            Opcode::TailCallIndirect => self.b.tail_call_indirect(node.sig(), x[0], &x[1..]),
            _ => self.b.ret(&x),
        }
        false
    }

    /// Whether `block` is the one predecessor of `next`.
    fn continues(&self, block: Block, next: Block) -> bool {
        let func = self.func;
        let leads_there = |&from: &Block| func.edges(&func[func.terminator(from)]).any(|edge| edge.0 == next);
        func.layout.iter().copied().filter(leads_there).eq([block])
    }
}
