//! Places the operands of any instruction, whatever they demand.
//!
//! In order: fixed registers are cleared and filled by one parallel move; other uses are found or loaded;
//! tied and early definitions get registers apart from every use; values that end here are released; and
//! the remaining definitions take what is free. All moves go before the instruction.

use crate::choice::IDLE;
use crate::walk::Walk;
use davit_ir_lir::*;
use std::ops::Range;

const ALL: RegSet = RegSet(u32::MAX);

/// The registers that the instruction has claimed so far.
#[derive(Clone, Copy, Default)]
struct Claims {
    /// Read or written at the first moment.
    early: RegSet,
    /// Needed at the second moment, by a late use or a definition.
    late: RegSet,
    /// Named by fixed uses and fixed early definitions.
    fixed: RegSet,
    /// Clobbered, or named by fixed definitions.
    destroyed: RegSet,
    /// Read by more than one operand.
    shared: RegSet,
    /// Read for the last time.
    ending: RegSet,
    /// Whether any use is neither fixed nor kept, or any operand is in memory.
    has_free_uses: bool,
}

impl Walk<'_> {
    /// Its uses have been passed, and `seen` is the union of its operands' flags.
    #[inline(never)]
    pub fn constrained(&mut self, data: &InstData, traits: Traits, seen: RegFlags, only_keeps: bool) {
        let (range, is_call) = (data.operands(), traits.contains(Traits::CALLS));
        if only_keeps && !is_call {
            return self.finish(range, traits, true);
        }
        if traits.contains(Traits::COMMUTES) {
            self.commute(range.start);
        }
        let has_late_uses = seen.intersects(RegFlags::KEEP | RegFlags::LATE);
        let clobbers = |operand: &Operand| operand.kind == OperandKind::Clobbers;
        let has_fixed = has_late_uses
            || seen.contains(RegFlags::FIXED)
            || self.operands[range.clone()].iter().any(clobbers);
        let mut claims = if has_fixed {
            self.place_fixed(range.clone(), is_call)
        } else {
            Claims { has_free_uses: true, ..Claims::default() }
        };
        self.calls_ahead -= u32::from(is_call);
        let in_memory = claims.has_free_uses && self.place_uses(range.clone(), &mut claims);

        if seen.intersects(RegFlags::TIED | RegFlags::EARLY) {
            self.place_early_defs(range.clone(), traits.contains(Traits::UNTIES) && !in_memory, &mut claims);
        }
        if seen.contains(RegFlags::KEEP) {
            // A kept value outlasts the definitions, though one of them may still evict it.
            let kept = self.operands[range.clone()].iter().filter(|operand| operand.has(RegFlags::KEEP));
            claims.ending -= kept.filter_map(|operand| self.values[operand.vreg()?].reg).collect::<RegSet>();
        }
        self.release_all(((claims.ending - claims.late) | claims.destroyed) & self.table.occupied);
        let is_copy = traits.contains(Traits::COPIES) && self.operands[range.start + 1].vreg().is_some();
        let (near, mut dead) = (if is_copy { claims.ending } else { RegSet::EMPTY }, RegSet::EMPTY);
        for index in range.clone().filter(|_| seen.contains(RegFlags::DEF)) {
            let operand = self.operands[index];
            let Some(vreg) = operand.vreg().filter(|_| operand.has(RegFlags::DEF)) else { continue };
            let reg = match operand.place() {
                Place::Reg(reg) => reg,
                _ => self.pick(vreg, ALL - claims.late, near),
            };
            claims.late |= reg;
            if !self.define(index, vreg, reg) {
                dead |= reg;
            }
        }
        self.release_all(dead);
        self.finish(range, traits, has_late_uses);
    }

    #[inline(always)]
    fn finish(&mut self, range: Range<usize>, traits: Traits, has_late_uses: bool) {
        let ending = if has_late_uses { self.finish_late_uses(range) } else { RegSet::EMPTY };
        if traits.contains(Traits::SAVES) || self.has_traced && traits.contains(Traits::SAFEPOINT) {
            self.safepoint(Inst::from_u32(self.position), traits.contains(Traits::SAVES));
        }
        self.release_all(ending);
    }

    /// Puts first whichever of two operands is cheaper to overwrite.
    #[inline]
    fn commute(&mut self, first: usize) {
        let [def, left, right] = self.operands[first..first + 3] else { return };
        let (Some(def), Some(x), Some(y)) = (def.vreg(), left.vreg(), right.vreg()) else { return };
        let cost = |vreg| match self.values[vreg].reg {
            None => 2,
            Some(_) if self.lives_on(vreg) => 3,
            Some(reg) => u8::from(!self.values.preferred(def).contains(reg)),
        };
        // Those of a crowded instruction have been placed for the values that they are.
        let settled = || left.has(RegFlags::FIXED) && right.has(RegFlags::FIXED | RegFlags::KEEP);
        if cost(y) < cost(x) && !settled() {
            self.operands[first + 1].payload = right.payload;
            self.operands[first + 2].payload = left.payload;
        }
    }

    /// Moves aside what is in the way of fixed operands and clobbers, and fills the fixed uses.
    fn place_fixed(&mut self, range: Range<usize>, is_call: bool) -> Claims {
        let mut claims = Claims::default();
        // By present register: values in place for a fixed use, wanted by a free one, and wanted late.
        let (mut in_place, mut wanted, mut wanted_late) = (RegSet::EMPTY, RegSet::EMPTY, RegSet::EMPTY);
        let (mut passed, mut ended) = (RegSet::EMPTY, RegSet::EMPTY);
        self.record.loads.clear();
        for index in range {
            let operand = self.operands[index];
            let Some(vreg) = operand.vreg() else {
                if operand.kind == OperandKind::Clobbers {
                    claims.destroyed |= RegSet(operand.payload);
                }
                claims.has_free_uses |= operand.kind.is_memory();
                continue;
            };
            let value = &self.values[vreg];
            let present = value.reg.map_or(RegSet::EMPTY, RegSet::from);
            if !operand.has(RegFlags::FIXED) {
                claims.has_free_uses |= !operand.has(RegFlags::DEF | RegFlags::KEEP);
                *(if operand.has(RegFlags::LATE | RegFlags::KEEP) {
                    &mut wanted_late
                } else {
                    &mut wanted
                }) |= present;
                continue;
            }
            let reg = operand.reg();
            if operand.has(RegFlags::DEF | RegFlags::LATE) {
                claims.late |= reg;
            }
            if operand.has(RegFlags::DEF) {
                claims.destroyed |= reg;
            } else if present.contains(reg) {
                in_place |= reg;
            } else if !claims.fixed.contains(reg) {
                match value.reg {
                    Some(from) => {
                        self.record.sequencer.add(value.copy(Location::Reg(from), Location::Reg(reg)))
                    }
                    None => self.record.loads.push(value.copy(value.memory(vreg), Location::Reg(reg))),
                }
            }
            if !operand.has(RegFlags::DEF) || operand.has(RegFlags::EARLY) {
                claims.fixed |= reg;
            }
            passed |= present;
            if !operand.has(RegFlags::DEF) && !self.lives_on(vreg) {
                self.operands[index].flags |= RegFlags::KILL;
                ended |= present;
            }
        }
        claims.early = claims.fixed;
        self.written |= claims.fixed;

        ended |= wanted.iter().filter(|&reg| !self.lives_on(self.table[reg])).collect::<RegSet>();
        let surviving = wanted_late | (self.table.occupied - ended);
        self.release_all(passed - surviving - wanted);
        let displaced = self.table.occupied & ((claims.fixed - in_place) | (claims.destroyed & surviving));
        if !displaced.is_empty() {
            self.move_aside(displaced, surviving, is_call, &claims, wanted | wanted_late);
        }
        let (inst, moves) = (Inst::from_u32(self.position), &mut self.record.moves);
        self.record
            .sequencer
            .drain(|| unreachable!("only registers are sequenced here"), |copy| moves.push((inst, copy)));
        moves.extend(self.record.loads.iter().map(|&load| (inst, load)));
        claims
    }

    /// Finds other registers for the values in `displaced`, those needed soonest first, or evicts them.
    fn move_aside(
        &mut self,
        displaced: RegSet,
        surviving: RegSet,
        is_call: bool,
        claims: &Claims,
        used: RegSet,
    ) {
        let mut order = [(0.0, PReg(0)); PReg::COUNT];
        let order = &mut order[..displaced.len()];
        for (entry, reg) in order.iter_mut().zip(displaced.iter()) {
            *entry = (if used.contains(reg) { 0.0 } else { self.distance(self.table[reg]) }, reg);
        }
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut off_limits = claims.fixed | displaced | used;
        for &mut (distance, reg) in order {
            let vreg = self.table[reg];
            let allowed = self.bank(vreg)
                - off_limits
                - if surviving.contains(reg) { claims.destroyed } else { RegSet::EMPTY };
            let mut refuge = if is_call && surviving.contains(reg) {
                self.pick_safe(vreg, allowed, self.values.preferred(vreg), self.crossing(vreg))
                    .filter(|_| distance < IDLE)
            } else {
                self.pick_free(vreg, allowed, RegSet::EMPTY)
            };
            if refuge.is_none()
                && !self.values[vreg].constant
                && let Some((other, victim)) = self.farthest(allowed & self.table.occupied)
                && other > (distance + 4.0) * if is_call { 8.0 } else { 1.5 }
            {
                self.evict(victim);
                refuge = Some(victim);
            }
            match refuge {
                Some(to) => {
                    let dirty = self.table.dirty.contains(reg);
                    self.record.sequencer.add(self.values[vreg].copy(Location::Reg(reg), Location::Reg(to)));
                    self.release(reg);
                    self.hold(vreg, to, dirty);
                    off_limits |= to;
                }
                None => self.evict(reg),
            }
        }
    }

    /// Places the uses that are neither fixed nor merely kept, and says whether any operand is in memory.
    #[inline]
    fn place_uses(&mut self, range: Range<usize>, claims: &mut Claims) -> bool {
        const OTHERS: RegFlags = RegFlags::DEF.union(RegFlags::FIXED).union(RegFlags::KEEP);
        let (mut missing, mut in_memory) = (false, false);
        for index in range.clone() {
            let operand = self.operands[index];
            in_memory |= operand.kind.is_memory();
            if let Some(vreg) = operand.vreg().filter(|_| !operand.has(OTHERS)) {
                match self.values[vreg].reg {
                    Some(reg) => self.read(index, vreg, reg, claims),
                    None => {
                        self.operands[index].set_place(Place::Unassigned);
                        self.operands[index].flags -= RegFlags::KILL;
                        missing = true;
                    }
                }
            }
        }
        if !missing {
            return in_memory;
        }
        for optional in [false, true] {
            for index in range.clone() {
                let operand = self.operands[index];
                let pending = operand.place() == Place::Unassigned
                    && !operand.has(OTHERS)
                    && operand.has(RegFlags::ANY) == optional;
                let Some(vreg) = operand.vreg().filter(|_| pending) else { continue };
                let reg = self.values[vreg].reg.or_else(|| self.load(range.clone(), operand, vreg, claims));
                match reg {
                    Some(reg) => self.read(index, vreg, reg, claims),
                    None => {
                        self.operands[index].set_place(self.values[vreg].absent());
                        in_memory = true;
                    }
                }
            }
        }
        in_memory
    }

    #[inline(always)]
    fn read(&mut self, index: usize, vreg: VReg, reg: PReg, claims: &mut Claims) {
        let ends = !self.lives_on(vreg);
        let operand = &mut self.operands[index];
        operand.set_place(Place::Reg(reg));
        claims.shared |= claims.early & reg;
        claims.early |= reg;
        if operand.has(RegFlags::LATE) {
            claims.late |= reg;
        }
        operand.flags.set(RegFlags::KILL, ends);
        if ends {
            claims.ending |= reg;
        }
    }

    /// Loads `vreg` for `operand`, unless that can read memory and a register would not pay.
    fn load(&mut self, range: Range<usize>, operand: Operand, vreg: VReg, claims: &Claims) -> Option<PReg> {
        let is_late = |other: &Operand| other.vreg() == Some(vreg) && other.has(RegFlags::LATE);
        let barred = !claims.destroyed.is_empty() && self.operands[range].iter().any(is_late);
        let allowed = self.bank(vreg) - claims.early - if barred { claims.destroyed } else { RegSet::EMPTY };
        let value = &self.values[vreg];
        // A slot holds only the value's own bytes, which a register extends with zeros.
        let too_narrow = value.bytes < self.func.insts[Inst::from_u32(self.position)].size;
        let reg = if !operand.has(RegFlags::ANY) || too_narrow {
            self.pick(vreg, allowed, RegSet::EMPTY)
        } else if value.constant && value.class == RegClass::Int
            || self.is_worth_keeping(vreg) && claims.destroyed.is_empty()
        {
            self.pick_free(vreg, allowed, RegSet::EMPTY)?
        } else {
            return None;
        };
        let value = &self.values[vreg];
        self.emit(value.copy(value.memory(vreg), Location::Reg(reg)));
        self.hold(vreg, reg, false);
        Some(reg)
    }

    fn is_worth_keeping(&self, vreg: VReg) -> bool {
        self.lives_on(vreg) && self.distance(vreg) < 24.0 && self.chance_of_use(vreg, false) > 0.4
    }

    /// Chooses the registers of tied and early definitions. They are not held until the uses are released.
    #[inline]
    fn place_early_defs(&mut self, range: Range<usize>, unties: bool, claims: &mut Claims) {
        let mut uses = range.clone();
        for index in range.clone() {
            let def = self.operands[index];
            let Some(vreg) = def.vreg().filter(|_| def.has(RegFlags::DEF) && !def.has(RegFlags::FIXED))
            else {
                continue;
            };
            let reg = if def.has(RegFlags::TIED) {
                let is_tied_use = |op: Operand| {
                    op.kind == OperandKind::Virtual
                        && op.flags & (RegFlags::TIED | RegFlags::DEF) == RegFlags::TIED
                };
                match uses.find(|&i| is_tied_use(self.operands[i])) {
                    Some(source) => self.place_tie(range.clone(), def, source, unties, claims),
                    None => self.pick(vreg, ALL - claims.early - claims.late, RegSet::EMPTY),
                }
            } else if def.has(RegFlags::EARLY) {
                self.pick(vreg, ALL - claims.early - claims.destroyed, RegSet::EMPTY)
            } else {
                continue;
            };
            claims.early |= reg;
            claims.late |= reg;
            self.operands[index].set_place(Place::Reg(reg));
        }
    }

    /// The free register for the tied definition `def`, in which the operand `source` now is.
    #[inline]
    fn place_tie(
        &mut self,
        range: Range<usize>,
        def: Operand,
        source: usize,
        unties: bool,
        claims: &mut Claims,
    ) -> PReg {
        let (result, operand) = (VReg::from_u32(def.payload), self.operands[source]);
        let (vreg, reg) = (VReg::from_u32(operand.payload), operand.reg());
        let barred = claims.late
            | claims.destroyed
            | claims.fixed
            | if def.has(RegFlags::EARLY) { claims.shared } else { RegSet::EMPTY };
        let kept = |other: &Operand| other.has(RegFlags::KEEP) && other.vreg() == Some(vreg);
        let ends = claims.ending.contains(reg) && !self.operands[range].iter().any(kept);
        let others = self.bank(result) - claims.early - claims.destroyed;
        let preferred = self.values.preferred(result);
        if !barred.contains(reg) {
            let better = unties
                && !(preferred & (others - self.table.occupied)).is_empty()
                && self.crossing(result) == 0.0;
            if ends && !better {
                claims.ending -= reg;
                self.release(reg);
                return reg;
            }
            if !ends {
                let is_load =
                    |last: &(Inst, Move)| last.0.as_u32() == self.position && last.1.to == Location::Reg(reg);
                let just_loaded =
                    !self.table.dirty.contains(reg) && self.record.moves.last().is_some_and(is_load);
                let to = self.spare_or_overwrite(result, source, others, unties, just_loaded);
                claims.ending -= to;
                return to;
            }
        }
        self.copy_aside(result, source, others, unties)
    }

    /// Frees a register for `result`, which is tied to the operand `source`, whose value lives on. That is
    /// overwritten if a copy would evict it anyway, or if it has just been loaded and is not wanted soon.
    pub fn spare_or_overwrite(
        &mut self,
        result: VReg,
        source: usize,
        others: RegSet,
        unties: bool,
        just_loaded: bool,
    ) -> PReg {
        let (reg, crowded) = (self.operands[source].reg(), (others - self.table.occupied).is_empty());
        if just_loaded && !unties && !self.is_worth_keeping(self.table[reg])
            || crowded && self.farthest(others | reg).is_some_and(|far| far.1 == reg)
        {
            self.evict(reg);
            return reg;
        }
        self.copy_aside(result, source, others, unties)
    }

    #[inline]
    fn copy_aside(&mut self, result: VReg, source: usize, others: RegSet, unties: bool) -> PReg {
        let (operand, to) = (self.operands[source], self.pick(result, others, RegSet::EMPTY));
        if !unties {
            self.emit(
                self.values[VReg::from_u32(operand.payload)]
                    .copy(Location::Reg(operand.reg()), Location::Reg(to)),
            );
            self.operands[source].set_place(Place::Reg(to));
        }
        to
    }

    /// Records where kept values ended up, and gives the registers of those that were needed just until now.
    fn finish_late_uses(&mut self, range: Range<usize>) -> RegSet {
        self.record.kept.push(Span::new(range.clone()));
        let mut ending = RegSet::EMPTY;
        for index in range {
            let operand = self.operands[index];
            let Some(vreg) = operand.vreg().filter(|_| !operand.has(RegFlags::DEF)) else { continue };
            let value = &self.values[vreg];
            if operand.has(RegFlags::KEEP) {
                self.operands[index].set_place(value.reg.map_or(value.absent(), Place::Reg));
            }
            if !self.lives_on(vreg) {
                self.operands[index].flags |= RegFlags::KILL;
                ending |= value.reg.map_or(RegSet::EMPTY, RegSet::from);
            }
        }
        ending
    }
}
