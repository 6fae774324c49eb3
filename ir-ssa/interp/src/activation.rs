//! The state of one call: its values, its slots and its place in the code.

use crate::Frame;
use crate::memory::{Memory, SlotBytes};
use crate::program::Code;
use davit_ir_core::*;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;

pub(crate) struct Activation<'a> {
    pub func: &'a Function,
    pub code: &'a Code<'a>,
    values: Vec<u64>,
    /// For each interior pointer: the word of the reference that it follows.
    bases: HashMap<Value, u64>,
    pub slots: Vec<SlotBytes>,
    block: Block,
    /// The index in the block of the instruction that is running.
    index: usize,
    /// What the running `yield_from` is to yield next, as opposed to making its first send.
    pub relayed: Option<u64>,
    pub has_exited: bool,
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
        let (bases, block) = (HashMap::new(), func.layout[0]);
        let activation =
            Self { func, code, values, bases, slots, block, index: 0, relayed: None, has_exited: false };
        activation.reset_slots();
        activation
    }

    /// The bytes of a slot that is not traced are not zero, so that a program which relies on that shows it.
    pub fn reset_slots(&self) {
        self.slots.iter().for_each(|slot| slot.fill(0xa5));
        self.func.traced_slots.iter().for_each(|slot| self.slots[slot.index()].fill(0));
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
            Opcode::Embedded => self.func.decls.references[node.reference()].cell.load(Relaxed),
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

    /// Makes the result of the running instruction follow what `source` follows, or is.
    pub fn derive(&mut self, source: Value) {
        self.set_base(self.inst(), self.base(source));
    }

    fn base(&self, value: Value) -> Option<u64> {
        if self.func.ty(value) == Type::Ref { Some(self.get(value)) } else { self.bases.get(&value).copied() }
    }

    fn set_base(&mut self, pointer: Value, base: Option<u64>) {
        match base {
            _ if self.func.ty(pointer) != Type::Ptr => None,
            Some(base) => self.bases.insert(pointer, base),
            None => self.bases.remove(&pointer),
        };
    }

    /// The snapshot of `inst`, with the values of now.
    pub fn decode(&self, inst: Value) -> Deopt {
        self.func.decode(inst, |value| match self.bases.get(&value) {
            Some(&base) => Datum::Interior { base, offset: self.get(value).wrapping_sub(base) },
            None => Datum::Word(self.func.ty(value), self.get(value)),
        })
    }

    /// The frames that describe the running call or yield.
    pub fn described(&self) -> Option<Deopt> {
        let (func, inst) = (self.func, self.inst());
        if func[inst].is_yield() {
            return Some(self.decode(inst));
        }
        let &effect =
            func.insts(self.block)[..self.index].iter().rfind(|&&inst| func[inst].is_essential())?;
        let position = self.frame().position;
        (func[effect].op == Opcode::DuringCall).then(|| Deopt { position, ..self.decode(effect) })
    }

    pub fn visit_roots(&mut self, memory: &Memory, visit: &mut impl FnMut(&mut u64)) {
        if self.has_exited {
            return;
        }
        for &value in self.code.live_across(self.inst()) {
            let bits = &mut self.values[value.index()];
            if let Some(base) = self.bases.get_mut(&value) {
                let offset = bits.wrapping_sub(*base);
                visit(base);
                *bits = base.wrapping_add(offset);
            } else if self.func.ty(value) == Type::Ref {
                visit(bits);
            }
        }
        for slot in &self.func.traced_slots {
            for address in self.slots[slot.index()].addresses().step_by(8) {
                let mut word = memory.load(address as u64, 8);
                visit(&mut word);
                memory.store(address as u64, 8, word);
            }
        }
    }

    /// Takes the edge to `target`, whose phis all read their operands before any of them changes.
    pub fn go_to(&mut self, target: Block) {
        let copies = self.code.copies.get(&(self.block, target)).map_or(&[][..], Vec::as_slice);
        let incoming: Vec<_> =
            copies.iter().map(|&(phi, value)| (phi, self.get(value), self.base(value))).collect();
        for (phi, bits, base) in incoming {
            self.set_base(phi, base);
            self.values[phi.index()] = bits;
        }
        (self.block, self.index) = (target, copies.len());
    }
}
