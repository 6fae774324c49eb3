//! Uses, loops and liveness, from one backward walk.
//!
//! A loop is the range of blocks that a backward edge spans, widened until loops nest. A value can only be
//! live from its definition to its last use, or to the end of the outermost loop around that use which
//! does not hold the definition. Values whose ranges are disjoint share one bit of the per-block masks,
//! so the masks are as wide as the most values live at once, not as all values. Their width is capped in
//! proportion to the code; a value that gets no bit counts as live throughout its range.

use crate::refill;
use crate::value::{LOCAL, THROUGHOUT, Value};
use cranelift_entity::{EntityRef, PrimaryMap};
use davit_ir_lir::*;

pub const NO_BLOCK: u32 = u32::MAX;

#[derive(Clone, Copy)]
pub struct Use {
    pub position: u32,
    pub block: u32,
    /// The value's next use.
    pub next: u32,
    /// This use, or if it only keeps the value, the next one that reads it.
    pub reading: u32,
    /// The number of calls from this position on.
    pub calls: u32,
}

#[derive(Clone, Copy)]
pub struct BlockInfo {
    /// For a loop header, the loop's last block; else [`NO_BLOCK`].
    pub loop_end: u32,
    /// The number of calls after the block.
    pub calls_after: u32,
    /// The first of the bits whose values end in this block.
    expiring: u32,
}

#[derive(Default)]
pub struct Liveness {
    pub values: PrimaryMap<VReg, Value>,
    /// All uses; entry 0 stands for none.
    pub uses: Vec<Use>,
    pub blocks: Vec<BlockInfo>,
    /// Entry `n` is the summed frequency of the last `n` calls.
    pub calls: Vec<f64>,
    /// What any call destroys.
    pub call_clobbers: RegSet,
    /// Phis and their arguments, latest definition first.
    pub related: Vec<VReg>,
    /// Whether some loop can be entered past its header.
    pub irreducible: bool,
    /// The values that outlive their blocks, latest definition first, each with its last block.
    globals: Vec<(VReg, u32)>,
    /// The outermost loops after the current block, latest first.
    loops: Vec<(u32, u32)>,
    words: usize,
    /// For each block: the mask of what is live at its start, then at its end, then of what it defines.
    masks: Vec<u64>,
    /// Links bits in the free list and in the lists of expiring ones.
    next_bit: Vec<u32>,
}

const IN: usize = 0;
const OUT: usize = 1;
const DEFINED: usize = 2;
const NO_BIT: u32 = u32::MAX;

impl Liveness {
    /// Whether `value`, which is live at the end of a predecessor or within its range here, enters `block`.
    #[inline]
    pub fn is_live_in(&self, value: &Value, block: Block, start: u32) -> bool {
        match value.bit {
            LOCAL => false,
            THROUGHOUT => value.end >= start && (value.def < start || value.constant),
            bit => value.block != block.as_u32() && self.test(block.index(), IN, bit),
        }
    }

    /// Whether `value`, which is within its range in `block`, is live after it. `end` is the block's.
    #[inline]
    pub fn is_live_out(&self, value: &Value, block: u32, end: u32) -> bool {
        match value.bit {
            LOCAL => false,
            THROUGHOUT => value.end >= end,
            bit => self.test(block as usize, OUT, bit),
        }
    }

    /// The first use from `cursor` on that reads its value.
    #[inline]
    pub fn reading(&self, cursor: u32) -> &Use {
        &self.uses[self.uses[cursor as usize].reading as usize]
    }

    pub fn compute(&mut self, func: &Function) {
        self.values.clear();
        self.values.extend(func.vregs.values().map(Value::new));
        refill(&mut self.uses, 1, Use { position: u32::MAX, block: NO_BLOCK, next: 0, reading: 0, calls: 0 });
        refill(
            &mut self.blocks,
            func.blocks.len(),
            BlockInfo { loop_end: NO_BLOCK, calls_after: 0, expiring: NO_BIT },
        );
        refill(&mut self.calls, 1, 0.0);
        self.related.clear();
        self.globals.clear();
        self.loops.clear();
        (self.call_clobbers, self.irreducible) = (RegSet::EMPTY, false);
        for block in func.blocks.keys().rev() {
            self.scan(func, block);
        }
        self.assign_bits(func);
        self.solve(func);
    }

    fn scan(&mut self, func: &Function, block: Block) {
        let data = &func.blocks[block];
        let number = block.as_u32();
        self.blocks[block.index()].calls_after = self.calls.len() as u32 - 1;
        for edge in func.succs(block) {
            let to = func.edges[edge].to;
            for (&arg, &phi) in func.args(edge).iter().zip(func.phis(to)) {
                let value = self.used(arg, data.insts.end - 1, number, Some(data.frequency));
                value.related = true;
                if value.feeds.is_none() || data.frequency > value.tally {
                    (value.feeds, value.tally) = (phi.into(), data.frequency);
                }
            }
        }
        for inst in func.insts_of(block).rev() {
            let (position, operands) = (inst.as_u32(), func.operands(inst));
            let descriptor = func.descriptor(inst);
            let is_call = descriptor.has(Traits::CALLS);
            if is_call {
                self.calls.push(self.calls[self.calls.len() - 1] + f64::from(data.frequency));
            }
            let mut result = None;
            for operand in operands {
                let Some(vreg) = operand.vreg() else {
                    if is_call && operand.kind == OperandKind::Clobbers {
                        self.call_clobbers |= RegSet(operand.payload);
                    }
                    continue;
                };
                if operand.has(RegFlags::DEF) {
                    self.defined(func, vreg, position, number);
                    if operand.has(RegFlags::TIED) || descriptor.has(Traits::COPIES) {
                        result = Some(vreg);
                    }
                    continue;
                }
                // What the result is computed over inherits the result's wishes.
                let wishes = result
                    .take()
                    .filter(|_| self.values[vreg].cursor == 0)
                    .map(|r| (self.values[r].home, self.values[r].feeds));
                let value = self.used(
                    vreg,
                    position,
                    number,
                    (!operand.has(RegFlags::KEEP)).then_some(data.frequency),
                );
                if operand.has(RegFlags::FIXED) {
                    value.home = Some(operand.reg());
                } else if let Some(wishes) = wishes {
                    (value.home, value.feeds) = wishes;
                }
            }
        }
        for &phi in func.phis(block).iter().rev() {
            let value = &mut self.values[phi];
            (value.phi, value.related) = (true, true);
            self.defined(func, phi, data.insts.start, number);
        }
        if let Some(&last) = func.preds(block).last()
            && func.edges[last].from >= block
        {
            let mut end = func.edges[last].from.as_u32();
            while let Some(inner) = self.loops.pop_if(|inner| inner.0 <= end) {
                end = end.max(inner.1);
            }
            self.blocks[block.index()].loop_end = end;
            self.loops.push((number, end));
        }
    }

    /// Records a use, which has a frequency if it reads the value.
    #[inline(always)]
    fn used(&mut self, vreg: VReg, position: u32, block: u32, frequency: Option<f32>) -> &mut Value {
        let (value, calls) = (&mut self.values[vreg], self.calls.len() as u32 - 1);
        if value.cursor == 0 {
            (value.end, value.block, value.calls_after) = (position, block, calls);
        }
        value.weight += frequency.unwrap_or(f32::MIN_POSITIVE);
        let next = std::mem::replace(&mut value.cursor, self.uses.len() as u32);
        let reading = if frequency.is_some() { value.cursor } else { self.uses[next as usize].reading };
        self.uses.push(Use { position, block, next, reading, calls });
        value
    }

    #[inline(always)]
    fn defined(&mut self, func: &Function, vreg: VReg, position: u32, block: u32) {
        let value = &mut self.values[vreg];
        let mut last = std::mem::replace(&mut value.block, block);
        (value.def, value.bit) = (position, LOCAL);
        if value.related {
            self.related.push(vreg);
        }
        if value.cursor == 0 {
            value.end = position;
        } else if last != block {
            if let Some(&(_, end)) = self.loops.get(self.loops.partition_point(|l| l.0 > last))
                && end >= last
            {
                last = end;
                value.end = func.blocks[Block::from_u32(end)].insts.end;
                value.calls_after = self.blocks[end as usize].calls_after;
            }
            self.globals.push((vreg, last));
        }
    }

    fn assign_bits(&mut self, func: &Function) {
        let most = 64 * (2 * func.insts.len() / func.blocks.len()).max(8);
        let (mut free, mut swept) = (NO_BIT, 0);
        self.next_bit.clear();
        for &(vreg, last) in self.globals.iter().rev() {
            let value = &mut self.values[vreg];
            while swept < value.block as usize {
                let mut bit = self.blocks[swept].expiring;
                while bit != NO_BIT {
                    let next = std::mem::replace(&mut self.next_bit[bit as usize], free);
                    (free, bit) = (bit, next);
                }
                swept += 1;
            }
            // A safepoint must know exactly which references are live.
            if free == NO_BIT && (self.next_bit.len() < most || value.traced) {
                free = self.next_bit.len() as u32;
                self.next_bit.push(NO_BIT);
            }
            value.bit = THROUGHOUT;
            if free != NO_BIT {
                value.bit = free;
                let expiring = std::mem::replace(&mut self.blocks[last as usize].expiring, free);
                free = std::mem::replace(&mut self.next_bit[free as usize], expiring);
            }
        }
        self.words = self.next_bit.len().div_ceil(64);
    }

    fn solve(&mut self, func: &Function) {
        let words = self.words;
        refill(&mut self.masks, 3 * words * func.blocks.len(), 0);
        let at = |block: u32, mask: usize| (3 * block as usize + mask) * words;
        for &(vreg, _) in &self.globals {
            let Value { bit, block, mut cursor, .. } = self.values[vreg];
            if bit == THROUGHOUT {
                continue;
            }
            let (word, flag) = (bit as usize / 64, 1 << (bit % 64));
            self.masks[at(block, DEFINED) + word] |= flag;
            while cursor != 0 {
                let used = &self.uses[cursor as usize];
                if used.block != block {
                    self.masks[at(used.block, IN) + word] |= flag;
                }
                cursor = used.next;
            }
        }
        self.sweep(func);
        if self.loops.is_empty() {
            return;
        }

        // What enters a loop's header is live throughout the loop, if it has no other entry.
        self.loops.clear();
        for block in func.blocks.keys() {
            let number = block.as_u32();
            while self.loops.pop_if(|l| l.1 < number).is_some() {}
            if let Some(&(header, _)) = self.loops.last() {
                self.irreducible |= func.edges[func.preds(block)[0]].from.as_u32() < header;
            }
            if self.blocks[block.index()].loop_end != NO_BLOCK {
                self.loops.push((number, self.blocks[block.index()].loop_end));
            }
        }
        if self.irreducible {
            while self.sweep(func) {}
            return;
        }
        self.loops.clear();
        for number in 0..func.blocks.len() as u32 {
            while self.loops.pop_if(|l| l.1 < number).is_some() {}
            if let Some(&(header, _)) = self.loops.last() {
                self.merge(at(number, IN), at(header, IN));
            }
            if self.blocks[number as usize].loop_end != NO_BLOCK {
                self.loops.push((number, self.blocks[number as usize].loop_end));
            }
            if let Some(&(header, _)) = self.loops.last() {
                self.merge(at(number, OUT), at(header, IN));
            }
        }
    }

    /// Carries liveness backwards through every block once, and says whether anything changed.
    fn sweep(&mut self, func: &Function) -> bool {
        let (words, mut changed) = (self.words, false);
        for block in func.blocks.keys().rev() {
            let base = 3 * words * block.index();
            for word in 0..words {
                let out = func
                    .succs(block)
                    .fold(0, |out, edge| out | self.masks[3 * words * func.edges[edge].to.index() + word]);
                changed |= std::mem::replace(&mut self.masks[base + OUT * words + word], out) != out;
                self.masks[base + word] |= out & !self.masks[base + DEFINED * words + word];
            }
        }
        changed
    }

    #[inline]
    fn merge(&mut self, into: usize, from: usize) {
        for word in 0..self.words {
            self.masks[into + word] |= self.masks[from + word];
        }
    }

    #[inline]
    fn test(&self, block: usize, mask: usize, bit: u32) -> bool {
        self.masks[(3 * block + mask) * self.words + bit as usize / 64] >> (bit % 64) & 1 != 0
    }
}
