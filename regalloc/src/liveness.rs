//! Uses, loops and liveness, from one backward walk.
//!
//! A loop is the range of blocks that a backward edge spans, widened until loops nest. A value can only be
//! live from its definition to its last use, or to the end of the outermost loop around that use which
//! does not hold the definition. Values whose ranges are disjoint share one bit of the per-block masks,
//! so the masks are as wide as the most values live at once, not as all values. Their width is capped in
//! proportion to the code; a value that gets no bit counts as live throughout its range.

use crate::refill;
use crate::value::{LOCAL, THROUGHOUT, Value, Values};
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
    /// One over the block's frequency; negative if the use passes the value to a phi.
    pub rarity: f32,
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
    open: Vec<(u32, u32)>,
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

/// The values that are live at the start or end of a block.
#[derive(Clone, Copy)]
pub struct LiveSet<'a> {
    mask: &'a [u64],
    position: u32,
    entering: bool,
}

impl LiveSet<'_> {
    /// Whether `value` is among them. It must be within its range in the block, or in a predecessor.
    #[inline(always)]
    pub fn contains(&self, value: &Value) -> bool {
        match self.mask.get(value.bit as usize / 64) {
            Some(word) => word >> (value.bit % 64) & 1 != 0,
            None => {
                value.bit == THROUGHOUT
                    && value.end >= self.position
                    && (!self.entering || value.def < self.position || value.constant)
            }
        }
    }
}

/// The state of the backward walk.
struct Scan<'a> {
    func: &'a Function,
    values: Values<'a>,
    uses: Vec<Use>,
    /// The number of calls passed.
    calls: u32,
    block: u32,
    rarity: f32,
    lists: &'a mut Liveness,
}

impl Liveness {
    /// What is live as control enters `block`, whose first instruction is at `start`.
    #[inline]
    pub fn live_in(&self, block: u32, start: u32) -> LiveSet<'_> {
        LiveSet {
            mask: &self.masks[3 * self.words * block as usize..][..self.words],
            position: start,
            entering: true,
        }
    }

    /// What is live after `block`, whose instructions end at `end`.
    #[inline]
    pub fn live_out(&self, block: u32, end: u32) -> LiveSet<'_> {
        LiveSet {
            mask: &self.masks[(3 * block as usize + OUT) * self.words..][..self.words],
            position: end,
            entering: false,
        }
    }

    /// The first use from `cursor` on that reads its value.
    #[inline]
    pub fn reading(&self, cursor: u32) -> &Use {
        &self.uses[self.uses[cursor as usize].reading as usize]
    }

    pub fn compute(&mut self, func: &Function) {
        let (mut values, mut uses) = (std::mem::take(&mut self.values), std::mem::take(&mut self.uses));
        values.clear();
        values.extend(func.vregs.values().map(Value::new));
        refill(
            &mut uses,
            1,
            Use { position: u32::MAX, block: NO_BLOCK, next: 0, reading: 0, calls: 0, rarity: 1.0 },
        );
        uses.reserve(func.operands.len() + func.phi_args.len());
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
        let slice = Values(values.values_mut().into_slice());
        let mut scan = Scan { func, values: slice, uses, calls: 0, block: 0, rarity: 1.0, lists: self };
        func.blocks.iter().rev().for_each(|(block, data)| scan.block(block, data));
        let uses = scan.uses;
        (self.values, self.uses) = (values, uses);
        self.assign_bits(func);
        self.solve(func);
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
            if free == NO_BIT && (self.next_bit.len() < most || func.vregs[vreg].traced) {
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

    /// Starts the masks with what each block defines and uses.
    fn seed(&mut self, func: &Function) {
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
    }

    fn solve(&mut self, func: &Function) {
        let words = self.words;
        let at = |block: u32, mask: usize| (3 * block as usize + mask) * words;
        self.seed(func);
        self.sweep(func);

        // What enters a loop's header is live throughout the loop, if it has no other entry.
        let (mut open, outermost) = (std::mem::take(&mut self.open), std::mem::take(&mut self.loops));
        for number in outermost.iter().flat_map(|&(header, end)| header..=end) {
            while open.pop_if(|around| !(around.0..=around.1).contains(&number)).is_some() {}
            if let Some(&(header, _)) = open.last() {
                let first_edge = func.preds[func.blocks[Block::from_u32(number)].preds.start as usize];
                self.irreducible |= func.edges[first_edge].from.as_u32() < header;
                self.merge(at(number, IN), at(header, IN));
            }
            if self.blocks[number as usize].loop_end != NO_BLOCK {
                open.push((number, self.blocks[number as usize].loop_end));
            }
            self.merge(at(number, OUT), at(open[open.len() - 1].0, IN));
        }
        open.clear();
        (self.open, self.loops) = (open, outermost);
        if self.irreducible {
            self.seed(func);
            while self.sweep(func) {}
        }
    }

    /// Carries liveness backwards through every block once, and says whether anything changed.
    fn sweep(&mut self, func: &Function) -> bool {
        let (words, masks, mut changed) = (self.words, &mut self.masks[..], false);
        for (number, block) in func.blocks.as_values_slice().iter().enumerate().rev() {
            let edges = &func.edges.as_values_slice()[block.succs.range()];
            for word in 0..words {
                let out = edges.iter().fold(0, |out, edge| out | masks[3 * words * edge.to.index() + word]);
                let own = &mut masks[3 * words * number + word..=(3 * number + DEFINED) * words + word];
                changed |= std::mem::replace(&mut own[OUT * words], out) != out;
                own[IN] |= out & !own[DEFINED * words];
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
}

impl Scan<'_> {
    #[inline(always)]
    fn block(&mut self, block: Block, data: &BlockData) {
        let func = self.func;
        (self.block, self.rarity) = (block.as_u32(), data.frequency.recip());
        self.lists.blocks[block.index()].calls_after = self.calls;
        for edge in &func.edges.as_values_slice()[data.succs.range()] {
            let phis = func.phis(edge.to);
            for (&arg, &phi) in func.phi_args[edge.args as usize..].iter().zip(phis) {
                let value = self.used(arg, data.insts.end - 1, data.frequency, -self.rarity, true);
                value.related = true;
                if value.feeds.is_none() || data.frequency > value.tally {
                    (value.feeds, value.tally) = (phi.into(), data.frequency);
                }
            }
        }
        let mut position = data.insts.end;
        for inst in func.insts.as_values_slice()[data.insts.range()].iter().rev() {
            position -= 1;
            self.instruction(position, inst, data.frequency);
        }
        for &phi in func.phis[data.phis.range()].iter().rev() {
            let value = &mut self.values[phi];
            (value.phi, value.related) = (true, true);
            self.defined(phi, data.insts.start);
        }
        if let Some(&last) = func.preds[data.preds.range()].last()
            && func.edges[last].from >= block
        {
            let mut end = func.edges[last].from.as_u32();
            while let Some(inner) = self.lists.loops.pop_if(|inner| inner.0 <= end) {
                end = end.max(inner.1);
            }
            self.lists.blocks[block.index()].loop_end = end;
            self.lists.loops.push((self.block, end));
        }
    }

    #[inline(always)]
    fn instruction(&mut self, position: u32, inst: &InstData, frequency: f32) {
        let (operands, traits) =
            (&self.func.operands[inst.operands()], self.func.descriptors[usize::from(inst.opcode)].traits);
        if traits.contains(Traits::CALLS) {
            self.lists.calls.push(self.lists.calls[self.calls as usize] + f64::from(frequency));
            self.calls += 1;
            let sets = operands.iter().filter(|operand| operand.kind == OperandKind::Clobbers);
            sets.for_each(|set| self.lists.call_clobbers |= RegSet(set.payload));
        }
        // What a result is computed over inherits the result's wishes.
        let (vregs, mut wishes) = (&self.func.vregs, None);
        for operand in operands {
            let Some(vreg) = operand.vreg() else { continue };
            if operand.has(RegFlags::DEF) {
                let value = self.defined(vreg, position);
                wishes = (operand.has(RegFlags::TIED) || traits.contains(Traits::COPIES)).then_some((
                    vreg,
                    value.home,
                    value.feeds,
                ));
                continue;
            }
            let (is_last, inherited) = (self.values[vreg].cursor == 0, wishes.take());
            let value = self.used(vreg, position, frequency, self.rarity, !operand.has(RegFlags::KEEP));
            if operand.has(RegFlags::FIXED) {
                value.home = Some(operand.reg());
            } else if let (true, Some((result, home, feeds))) = (is_last, inherited)
                && vregs[result].class == vregs[vreg].class
            {
                (value.home, value.feeds) = (home, feeds);
            }
        }
    }

    #[inline(always)]
    fn used(&mut self, vreg: VReg, position: u32, frequency: f32, rarity: f32, reads: bool) -> &mut Value {
        let (value, block, calls) = (&mut self.values[vreg], self.block, self.calls);
        if value.cursor == 0 {
            (value.end, value.block, value.calls_after) = (position, block, calls);
        }
        let index = self.uses.len() as u32;
        value.weight += if reads { frequency } else { f32::MIN_POSITIVE };
        let next = std::mem::replace(&mut value.cursor, index);
        let reading = if reads { index } else { self.uses[next as usize].reading };
        self.uses.push(Use { position, block, next, reading, calls, rarity });
        value
    }

    #[inline(always)]
    fn defined(&mut self, vreg: VReg, position: u32) -> &Value {
        let (value, lists) = (&mut self.values[vreg], &mut *self.lists);
        let mut last = std::mem::replace(&mut value.block, self.block);
        (value.def, value.bit) = (position, LOCAL);
        if value.related {
            lists.related.push(vreg);
        }
        if value.cursor == 0 {
            value.end = position;
        } else if last != self.block {
            if let Some(&(_, end)) = lists.loops.get(lists.loops.partition_point(|l| l.0 > last))
                && end >= last
            {
                last = end;
                value.end = self.func.blocks[Block::from_u32(end)].insts.end;
                value.calls_after = lists.blocks[end as usize].calls_after;
            }
            lists.globals.push((vreg, last));
        }
        value
    }
}
