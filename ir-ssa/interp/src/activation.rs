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
    /// The upper half of each `v128` that an instruction or the caller has given.
    upper: HashMap<Value, u64>,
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
    size_of::<u64>() * func.nodes.len()
        + func.slots.values().map(|slot| (slot.size + slot.align) as usize).sum::<usize>()
}

/// The low and the high word of `bits`.
pub(crate) fn halves(bits: u128) -> [u64; 2] {
    [bits as u64, (bits >> 64) as u64]
}

impl<'a> Activation<'a> {
    pub fn new(code: &'a Code<'a>, args: &[u64]) -> Self {
        let func = code.func;
        let (values, slots) = (vec![0; func.nodes.len()], func.slots.values().map(SlotBytes::new).collect());
        let (upper, bases, block) = (HashMap::new(), HashMap::new(), func.layout[0]);
        let mut activation = Self {
            func,
            code,
            values,
            upper,
            bases,
            slots,
            block,
            index: 0,
            relayed: None,
            has_exited: false,
        };
        activation.assign((0..func.signature().params.len()).map(Value::new), args);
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

    /// All the bits of `value`, which may be a `v128`.
    pub fn get_wide(&self, value: Value) -> u128 {
        u128::from(self.get(value)) | u128::from(self.upper.get(&value).copied().unwrap_or(0)) << 64
    }

    /// The words that `values` take.
    pub fn words(&self, values: &[Value]) -> Vec<u64> {
        let words = |&value: &Value| {
            halves(self.get_wide(value)).into_iter().take(1 + usize::from(self.func.ty(value) == Type::V128))
        };
        values.iter().flat_map(words).collect()
    }

    /// Gives the running instruction the words of its results, and goes on to the next.
    pub fn finish(&mut self, results: &[u64]) {
        self.assign(self.func.results(self.inst()), results);
        self.index += 1;
    }

    fn assign(&mut self, values: impl Iterator<Item = Value>, words: &[u64]) {
        let mut words = words.iter();
        for value in values {
            let Some(bits) = words.next() else { return };
            self.values[value.index()] = bits & self.func.ty(value).mask();
            if self.func.ty(value) == Type::V128 {
                self.upper.extend(words.next().map(|&bits| (value, bits)));
            }
        }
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
            None if self.func.ty(value) == Type::V128 => Datum::Vector(halves(self.get_wide(value))),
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
            copies.iter().map(|&(phi, value)| (phi, self.get_wide(value), self.base(value))).collect();
        for (phi, bits, base) in incoming {
            self.set_base(phi, base);
            self.assign([phi].into_iter(), &halves(bits));
        }
        (self.block, self.index) = (target, copies.len());
    }
}
