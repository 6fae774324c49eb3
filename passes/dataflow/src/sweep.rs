//! Removes stores that nothing can see, and then every instruction that no effect needs.
//!
//! Instruction selection drops unused values by itself, but not phis that feed only each other, such as
//! a counter that is never read. A store is dead if a later one in its block covers it before anything
//! that may read, trap or exit, or if it writes a stack slot whose address is used for nothing but stores.

use davit_ir_core::*;
use davit_ir_ssa::{Body, refill};
use davit_pass_support::{pass, read_class};

/// How many later stores are remembered.
const WINDOW: usize = 16;

/// The pass `sweep`.
#[derive(Default)]
pub struct Sweep {
    /// By slot: whether its contents may be read.
    is_read: Vec<bool>,
    /// The stores that are certain to run before anything reads their bytes, the nearest last.
    later: Vec<Node>,
    is_live: Vec<bool>,
    pending: Vec<Value>,
}

pass!(Sweep, "sweep");

impl Sweep {
    /// Runs the pass on `body`, and commits its edits.
    pub fn run(&mut self, body: &mut Body) {
        let func = body.func();
        self.find_read_slots(func);
        refill(&mut self.is_live, func.nodes.len(), false);
        for &block in &func.layout {
            self.later.clear();
            for &inst in func.insts(block).iter().rev() {
                if !self.is_dead_store(func, &func[inst]) && func[inst].is_essential() {
                    self.mark(inst);
                }
            }
        }
        while let Some(value) = self.pending.pop() {
            func.operands(&func[value]).iter().for_each(|&operand| self.mark(operand));
        }
        for index in 0..body.func().order.len() {
            let inst = body.func().order[index];
            if !self.is_live[inst.index()] {
                body.remove(inst);
            }
        }
        body.commit();
    }

    fn mark(&mut self, value: Value) {
        if !std::mem::replace(&mut self.is_live[value.index()], true) {
            self.pending.push(value);
        }
    }

    fn find_read_slots(&mut self, func: &Function) {
        refill(&mut self.is_read, func.slots.len(), false);
        if func.slots.is_empty() {
            return;
        }
        func.traced_slots.iter().for_each(|slot| self.is_read[slot.index()] = true);
        for node in func.order.iter().map(|&inst| &func[inst]) {
            let others = func.operands(node).iter().skip(usize::from(node.op == Opcode::Store));
            for address in others.map(|&operand| &func[operand]).filter(|node| node.op == Opcode::SlotAddr) {
                self.is_read[address.slot().index()] = true;
            }
        }
    }

    /// Steps back over `node`.
    fn is_dead_store(&mut self, func: &Function, node: &Node) -> bool {
        if let Some(class) = read_class(node) {
            self.later.retain(|store| !store.access().class().may_overlap(class));
            return false;
        }
        if node.op != Opcode::Store {
            return false;
        }
        let end = |store: &Node| i64::from(store.offset()) + i64::from(store.access().bytes());
        let covers = |store: &Node| {
            store.args[0] == node.args[0] && store.offset() <= node.offset() && end(node) <= end(store)
        };
        let address = &func[node.args[0]];
        if address.op == Opcode::SlotAddr && !self.is_read[address.slot().index()]
            || self.later.iter().any(covers)
        {
            return true;
        }
        if self.later.len() == WINDOW {
            self.later.remove(0);
        }
        self.later.push(*node);
        false
    }
}
