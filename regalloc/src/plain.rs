//! Places the operands of the usual instruction, in one look at each.
//!
//! That instruction has no fixed, late, early or kept operand, defines at most its first, and finds all
//! that it reads in registers. Any other goes on to `constrained`, with its uses already passed.

use crate::walk::Walk;
use davit_ir_lir::*;

const UNUSUAL: RegFlags = RegFlags::FIXED.union(RegFlags::LATE).union(RegFlags::EARLY).union(RegFlags::KEEP);

impl Walk<'_> {
    #[inline(always)]
    pub fn instruction(&mut self, position: u32, data: &InstData) {
        self.position = position;
        let (range, traits) = (data.operands(), self.func.descriptors[usize::from(data.opcode)].traits);
        if traits.contains(Traits::KEEPS) {
            return self.keep_all(range);
        }
        let (mut seen, mut defs, mut in_memory) = (RegFlags::empty(), 0, false);
        let (mut read, mut ending, mut missing) = (RegSet::EMPTY, RegSet::EMPTY, false);
        for operand in &mut self.operands[range.clone()] {
            let Some(vreg) = operand.vreg() else {
                in_memory |= operand.kind.is_memory();
                missing |= operand.kind == OperandKind::Clobbers;
                continue;
            };
            seen |= operand.flags;
            if operand.has(RegFlags::DEF) {
                defs += 1;
                continue;
            }
            let value = &mut self.values[vreg];
            value.pass(self.uses);
            if operand.has(RegFlags::KEEP) {
                continue;
            }
            value.last_use = position;
            match value.reg {
                Some(reg) if !operand.has(RegFlags::FIXED) => {
                    operand.set_place(Place::Reg(reg));
                    read |= reg;
                    if !value.lives_on(self.uses, self.block, &self.live_out) {
                        operand.flags |= RegFlags::KILL;
                        ending |= reg;
                    }
                }
                _ => missing = true,
            }
        }
        if missing
            || seen.intersects(UNUSUAL)
            || traits.intersects(Traits::CALLS | Traits::SAFEPOINT | Traits::SAVES)
        {
            return self.constrained(data, traits, seen, !missing && read.is_empty() && defs == 0);
        }
        if defs == 0 {
            return self.release_all(ending);
        }
        let (def, is_tied) = (self.operands[range.start], seen.contains(RegFlags::TIED));
        let source = self.operands[range.clone()].get(1).copied().filter(|source| source.vreg().is_some());
        if defs > 1
            || !def.has(RegFlags::DEF)
            || is_tied && source.is_none_or(|source| !source.has(RegFlags::TIED))
        {
            return self.constrained(data, traits, seen, false);
        }

        let result = VReg::from_u32(def.payload);
        let reg = match source {
            Some(source) if is_tied => {
                let reg = if traits.contains(Traits::COMMUTES) {
                    self.commute_in_registers(range.start, ending)
                } else {
                    source.reg()
                };
                self.tie(
                    result,
                    range.start + 1,
                    reg,
                    traits.contains(Traits::UNTIES) && !in_memory,
                    read,
                    ending,
                )
            }
            _ => {
                self.release_all(ending);
                let near =
                    if traits.contains(Traits::COPIES) && source.is_some() { ending } else { RegSet::EMPTY };
                self.pick(result, RegSet(u32::MAX), near)
            }
        };
        if !self.define(range.start, result, reg) {
            self.release(reg);
        }
    }

    /// Places the operands of an instruction that only keeps values.
    fn keep_all(&mut self, range: std::ops::Range<usize>) {
        let mut ending = RegSet::EMPTY;
        self.record.kept.push(Span::new(range.clone()));
        for operand in &mut self.operands[range] {
            let Some(vreg) = operand.vreg() else { continue };
            let value = &mut self.values[vreg];
            value.pass(self.uses);
            operand.set_place(value.reg.map_or(value.absent(), Place::Reg));
            if !value.lives_on(self.uses, self.block, &self.live_out) {
                operand.flags |= RegFlags::KILL;
                ending |= value.reg.map_or(RegSet::EMPTY, RegSet::from);
            }
        }
        self.release_all(ending);
    }

    /// Puts first whichever of operands 1 and 2 is better to overwrite, and gives its register.
    #[inline(always)]
    fn commute_in_registers(&mut self, first: usize, ending: RegSet) -> PReg {
        let [def, left, right] = &mut self.operands[first..first + 3] else {
            unreachable!("the range has three")
        };
        let (result, x) = (VReg::from_u32(def.payload), left.reg());
        if right.vreg().is_none() || !ending.contains(right.reg()) {
            return x;
        }
        let y = right.reg();
        if ending.contains(x) && !self.values.preferred(result).contains(y) {
            return x;
        }
        let (left_role, right_role) = (left.flags - RegFlags::KILL, right.flags - RegFlags::KILL);
        std::mem::swap(left, right);
        (left.flags, right.flags) =
            (left.flags & RegFlags::KILL | left_role, right.flags & RegFlags::KILL | right_role);
        y
    }

    /// Frees the register for `result`, which is written over operand `source`, now in `reg`; and the `ending` ones.
    #[inline(always)]
    fn tie(
        &mut self,
        result: VReg,
        source: usize,
        reg: PReg,
        unties: bool,
        read: RegSet,
        ending: RegSet,
    ) -> PReg {
        let others = self.bank(result) - read;
        let to = if ending.contains(reg) {
            // An instruction with three addresses can just as well write where its result is wanted.
            let wanted = if unties {
                self.values.preferred(result) & (others - self.table.occupied)
            } else {
                RegSet::EMPTY
            };
            wanted.first().filter(|_| self.crossing(result) == 0.0).unwrap_or(reg)
        } else if unties {
            self.release_all(ending);
            return self.pick(result, RegSet(u32::MAX), RegSet::EMPTY);
        } else {
            self.spare_or_overwrite(result, source, others, false, false)
        };
        self.release_all(ending);
        to
    }
}
