//! The state of one call: its values, its slots and its place in the code.

use crate::Frame;
use crate::memory::SlotBytes;
use crate::program::Code;
use davit_ir_core::*;

pub(crate) struct Activation<'a> {
    pub func: &'a Function,
    code: &'a Code<'a>,
    values: Vec<u64>,
    pub slots: Vec<SlotBytes>,
    block: Block,
    /// The index in the block of the instruction that is running.
    index: usize,
}

/// About how much memory a call of `func` takes.
pub(crate) fn footprint(func: &Function) -> usize {
    size_of::<u64>() * func.nodes.len() + func.slots.values().map(|slot| slot.size as usize).sum::<usize>()
}

impl<'a> Activation<'a> {
    pub fn new(code: &'a Code<'a>, args: &[u64]) -> Self {
        let func = code.func;
        let mut values = vec![0; func.nodes.len()];
        values[..args.len()].copy_from_slice(args);
        let slots = func.slots.values().map(|slot| SlotBytes::new(slot.size as usize)).collect();
        Self { func, code, values, slots, block: func.layout[0], index: 0 }
    }

    pub fn inst(&self) -> Value {
        self.func.insts(self.block)[self.index]
    }

    pub fn frame(&self) -> Frame {
        Frame { function: self.func.id, position: self.func.positions[self.inst().index()] }
    }

    pub fn get(&self, value: Value) -> u64 {
        let node = &self.func[value];
        match node.op {
            Opcode::DataAddr => self.func.decls.data[node.data()].bytes.as_ptr().expose_provenance() as u64,
            Opcode::SlotAddr => self.slots[node.slot().index()].addresses().start as u64,
            _ => node.as_const().unwrap_or(self.values[value.index()]),
        }
    }

    pub fn operands(&self, node: &Node) -> Vec<u64> {
        self.func.operands(node).iter().map(|&value| self.get(value)).collect()
    }

    /// Gives the running instruction its results, and goes on to the next.
    pub fn finish(&mut self, results: &[u64]) {
        for (value, &bits) in self.func.results(self.inst()).zip(results) {
            self.values[value.index()] = bits & self.func.ty(value).mask();
        }
        self.index += 1;
    }

    /// Takes the edge to `target`, whose phis all read their operands before any of them changes.
    pub fn go_to(&mut self, target: Block) {
        let copies = self.code.copies.get(&(self.block, target)).map_or(&[][..], Vec::as_slice);
        let incoming: Vec<_> = copies.iter().map(|&(phi, value)| (phi, self.get(value))).collect();
        for (phi, bits) in incoming {
            self.values[phi.index()] = bits;
        }
        (self.block, self.index) = (target, copies.len());
    }
}
