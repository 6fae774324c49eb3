//! Gives one instruction's operands their places.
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
}

impl Walk<'_> {
    #[inline]
    pub fn instruction(&mut self, inst: Inst) {
        self.position = inst.as_u32();
        let (range, traits) = (self.func.insts[inst].operands(), self.func.descriptor(inst).traits);
        let (mut seen, mut common, mut defs) = (RegFlags::empty(), RegFlags::KEEP, 0..0);
        for (index, operand) in range.clone().zip(&self.func.operands[range.clone()]) {
            if operand.kind == OperandKind::Virtual {
                seen |= operand.flags;
                common &= operand.flags;
                if operand.has(RegFlags::DEF) {
                    defs = if defs.end == 0 { index } else { defs.start }..index + 1;
                } else {
                    let value = &mut self.live.values[VReg::from_u32(operand.payload)];
                    value.cursor = self.live.uses[value.cursor as usize].next;
                    if !operand.has(RegFlags::KEEP) {
                        value.last_use = self.position;
                    }
                }
            } else if operand.kind == OperandKind::Clobbers {
                seen |= RegFlags::FIXED;
            }
        }
        if common.contains(RegFlags::KEEP)
            && !seen.contains(RegFlags::FIXED)
            && !traits.contains(Traits::CALLS)
        {
            return self.finish(inst, traits, seen);
        }
        if traits.contains(Traits::COMMUTES) {
            self.commute(range.start);
        }
        let mut claims = Claims::default();
        if seen.intersects(RegFlags::FIXED | RegFlags::KEEP | RegFlags::LATE) {
            claims = self.place_fixed(range.clone(), traits.contains(Traits::CALLS));
        }
        self.calls_ahead -= u32::from(traits.contains(Traits::CALLS));
        let in_memory = self.place_uses(range.clone(), &mut claims);

        if seen.intersects(RegFlags::TIED | RegFlags::EARLY) {
            self.place_early_defs(
                range.clone(),
                defs.clone(),
                traits.contains(Traits::UNTIES) && !in_memory,
                &mut claims,
            );
        }
        if seen.contains(RegFlags::KEEP) {
            // A kept value outlasts the definitions, though one of them may still evict it.
            let kept = self.func.operands[range.clone()].iter().filter(|operand| operand.has(RegFlags::KEEP));
            claims.ending -=
                kept.filter_map(|operand| self.live.values[operand.vreg()?].reg).collect::<RegSet>();
        }
        for reg in (((claims.ending - claims.late) | claims.destroyed) & self.occupied).iter() {
            self.release(reg);
        }
        let near = match traits.contains(Traits::COPIES).then(|| self.func.operands[range.start + 1]) {
            Some(source) if source.kind == OperandKind::Virtual && source.has(RegFlags::KILL) => {
                claims.ending
            }
            _ => RegSet::EMPTY,
        };
        let mut dead = RegSet::EMPTY;
        for index in defs.clone() {
            let operand = self.func.operands[index];
            let Some(vreg) = operand.vreg().filter(|_| operand.has(RegFlags::DEF)) else { continue };
            let reg = match operand.place() {
                Place::Reg(reg) => reg,
                _ => self.pick(vreg, ALL - claims.late, near),
            };
            claims.late |= reg;
            self.hold(vreg, reg, true);
            self.func.operands[index].set_place(Place::Reg(reg));
            let value = &mut self.live.values[vreg];
            value.def_reg = Some(reg);
            if value.traced {
                self.record.safepoints.trace(vreg);
            }
            if value.cursor == 0 {
                self.func.operands[index].flags |= RegFlags::DEAD;
                dead |= reg;
            } else if value.related {
                self.expect_relatives_in(vreg, reg);
            }
        }
        dead.iter().for_each(|reg| self.release(reg));
        self.finish(inst, traits, seen);
    }

    #[inline(always)]
    fn finish(&mut self, inst: Inst, traits: Traits, seen: RegFlags) {
        let has_late_uses = seen.intersects(RegFlags::FIXED | RegFlags::KEEP | RegFlags::LATE);
        let ending = if has_late_uses {
            self.finish_late_uses(self.func.insts[inst].operands())
        } else {
            RegSet::EMPTY
        };
        if traits.intersects(Traits::SAFEPOINT | Traits::SAVES) {
            self.safepoint(inst, traits.contains(Traits::SAVES));
        }
        ending.iter().for_each(|reg| self.release(reg));
    }

    /// Makes the other arguments of the phi that `vreg` feeds head for `reg` too.
    pub fn expect_relatives_in(&mut self, vreg: VReg, reg: PReg) {
        if let Some(phi) = self.live.values[vreg].feeds.expand()
            && self.preferred(phi).is_empty()
        {
            self.live.values[phi].home = Some(reg);
        }
    }

    /// Puts first whichever of two operands is cheaper to overwrite.
    #[inline]
    fn commute(&mut self, first: usize) {
        let [def, left, right] = self.func.operands[first..first + 3] else { return };
        let (Some(def), Some(x), Some(y)) = (def.vreg(), left.vreg(), right.vreg()) else { return };
        let cost = |vreg| match self.live.values[vreg].reg {
            None => 2,
            Some(_) if self.lives_on(vreg) => 3,
            Some(reg) => u8::from(!self.preferred(def).contains(reg)),
        };
        // Those of a crowded instruction have been placed for the values that they are.
        let settled = || left.has(RegFlags::FIXED) && right.has(RegFlags::FIXED | RegFlags::KEEP);
        if cost(y) < cost(x) && !settled() {
            self.func.operands[first + 1].payload = right.payload;
            self.func.operands[first + 2].payload = left.payload;
        }
    }

    /// Moves aside what is in the way of fixed operands and clobbers, and fills the fixed uses.
    fn place_fixed(&mut self, range: Range<usize>, is_call: bool) -> Claims {
        let mut claims = Claims::default();
        // By present register: values in place for a fixed use, wanted by a free one, and wanted late.
        let (mut in_place, mut wanted, mut wanted_late) = (RegSet::EMPTY, RegSet::EMPTY, RegSet::EMPTY);
        let mut passed = RegSet::EMPTY;
        self.record.loads.clear();
        for index in range {
            let operand = self.func.operands[index];
            let Some(vreg) = operand.vreg() else {
                if operand.kind == OperandKind::Clobbers {
                    claims.destroyed |= RegSet(operand.payload);
                }
                continue;
            };
            let value = &self.live.values[vreg];
            let present = value.reg.map_or(RegSet::EMPTY, RegSet::from);
            if !operand.has(RegFlags::FIXED) {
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
        }
        claims.early = claims.fixed;
        self.written |= claims.fixed;

        let mut surviving = wanted_late | (self.occupied - passed - wanted);
        surviving |= ((passed | wanted) - wanted_late)
            .iter()
            .filter(|reg| self.lives_on(self.holders[reg.index()]))
            .collect::<RegSet>();
        (passed - surviving - wanted).iter().for_each(|reg| self.release(reg));
        let displaced = self.occupied & ((claims.fixed - in_place) | (claims.destroyed & surviving));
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
            *entry = (if used.contains(reg) { 0.0 } else { self.distance(self.holders[reg.index()]) }, reg);
        }
        order.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut off_limits = claims.fixed | displaced | used;
        for &mut (distance, reg) in order {
            let vreg = self.holders[reg.index()];
            let allowed = self.bank(vreg)
                - off_limits
                - if surviving.contains(reg) { claims.destroyed } else { RegSet::EMPTY };
            let mut refuge = if is_call && surviving.contains(reg) {
                self.pick_safe(vreg, allowed, self.preferred(vreg), self.crossing(vreg))
                    .filter(|_| distance < IDLE)
            } else {
                self.pick_free(vreg, allowed, RegSet::EMPTY)
            };
            if refuge.is_none()
                && !self.live.values[vreg].constant
                && let Some((other, victim)) = self.farthest(allowed & self.occupied)
                && other > (distance + 4.0) * if is_call { 8.0 } else { 1.5 }
            {
                self.evict(victim);
                refuge = Some(victim);
            }
            match refuge {
                Some(to) => {
                    let dirty = self.dirty.contains(reg);
                    self.record
                        .sequencer
                        .add(self.live.values[vreg].copy(Location::Reg(reg), Location::Reg(to)));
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
            let operand = self.func.operands[index];
            in_memory |= operand.kind == OperandKind::Address;
            if let Some(vreg) = operand.vreg().filter(|_| !operand.has(OTHERS)) {
                match self.live.values[vreg].reg {
                    Some(reg) => self.read(index, vreg, reg, claims),
                    None => missing = true,
                }
            }
        }
        if !missing {
            return in_memory;
        }
        for optional in [false, true] {
            for index in range.clone() {
                let operand = self.func.operands[index];
                let pending = operand.place() == Place::Unassigned
                    && !operand.has(OTHERS)
                    && operand.has(RegFlags::ANY) == optional;
                let Some(vreg) = operand.vreg().filter(|_| pending) else { continue };
                let reg =
                    self.live.values[vreg].reg.or_else(|| self.load(range.clone(), operand, vreg, claims));
                match reg {
                    Some(reg) => self.read(index, vreg, reg, claims),
                    None => {
                        self.func.operands[index].set_place(self.live.values[vreg].absent());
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
        let operand = &mut self.func.operands[index];
        operand.set_place(Place::Reg(reg));
        claims.shared |= claims.early & reg;
        claims.early |= reg;
        if operand.has(RegFlags::LATE) {
            claims.late |= reg;
        }
        if ends {
            operand.flags |= RegFlags::KILL;
            claims.ending |= reg;
        }
    }

    /// Loads `vreg` for `operand`, unless that can read memory and a register would not pay.
    fn load(&mut self, range: Range<usize>, operand: Operand, vreg: VReg, claims: &Claims) -> Option<PReg> {
        let is_late = |other: &Operand| other.vreg() == Some(vreg) && other.has(RegFlags::LATE);
        let barred = !claims.destroyed.is_empty() && self.func.operands[range].iter().any(is_late);
        let allowed = self.bank(vreg) - claims.early - if barred { claims.destroyed } else { RegSet::EMPTY };
        let value = &self.live.values[vreg];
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
        let value = &self.live.values[vreg];
        self.emit(value.copy(value.memory(vreg), Location::Reg(reg)));
        self.hold(vreg, reg, false);
        Some(reg)
    }

    fn is_worth_keeping(&self, vreg: VReg) -> bool {
        self.lives_on(vreg) && self.distance(vreg) < 24.0 && self.chance_of_use(vreg, false) > 0.4
    }

    /// Chooses the registers of tied and early definitions. They are not held until the uses are released.
    #[inline]
    fn place_early_defs(
        &mut self,
        range: Range<usize>,
        defs: Range<usize>,
        unties: bool,
        claims: &mut Claims,
    ) {
        let mut uses = range.clone();
        for index in defs {
            let def = self.func.operands[index];
            let Some(vreg) = def.vreg().filter(|_| def.has(RegFlags::DEF) && !def.has(RegFlags::FIXED))
            else {
                continue;
            };
            let reg = if def.has(RegFlags::TIED) {
                let is_tied_use = |op: Operand| {
                    op.kind == OperandKind::Virtual
                        && op.flags & (RegFlags::TIED | RegFlags::DEF) == RegFlags::TIED
                };
                match uses.find(|&i| is_tied_use(self.func.operands[i])) {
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
            self.func.operands[index].set_place(Place::Reg(reg));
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
        let (result, operand) = (VReg::from_u32(def.payload), self.func.operands[source]);
        let (vreg, reg) = (VReg::from_u32(operand.payload), operand.reg());
        let barred = claims.late
            | claims.destroyed
            | claims.fixed
            | if def.has(RegFlags::EARLY) { claims.shared } else { RegSet::EMPTY };
        let kept = |other: &Operand| other.has(RegFlags::KEEP) && other.vreg() == Some(vreg);
        let ends = claims.ending.contains(reg) && !self.func.operands[range].iter().any(kept);
        let others = self.bank(result) - claims.early - claims.destroyed;
        let preferred = self.preferred(result);
        if !barred.contains(reg) {
            let better =
                unties && !(preferred & (others - self.occupied)).is_empty() && self.crossing(result) == 0.0;
            if ends && !better {
                claims.ending -= reg;
                self.release(reg);
                return reg;
            }
            // Overwrite the value if it is the one that a copy would evict, or if it is in its slot and not
            // wanted soon.
            let crowded = (others - self.occupied).is_empty();
            let expendable =
                !self.dirty.contains(reg)
                    && !unties
                    && self.record.moves.last().is_some_and(|last| {
                        last.0.as_u32() == self.position && last.1.to == Location::Reg(reg)
                    });
            if !ends
                && (expendable && !self.is_worth_keeping(vreg)
                    || crowded && self.farthest(others | reg).is_some_and(|far| far.1 == reg))
            {
                claims.ending -= reg;
                self.evict(reg);
                return reg;
            }
        }
        let to = self.pick(result, others, RegSet::EMPTY);
        if !unties {
            self.emit(self.live.values[vreg].copy(Location::Reg(reg), Location::Reg(to)));
            self.func.operands[source].set_place(Place::Reg(to));
        }
        to
    }

    /// Records where kept values ended up, and gives the registers of those that were needed just until now.
    fn finish_late_uses(&mut self, range: Range<usize>) -> RegSet {
        let mut ending = RegSet::EMPTY;
        for index in range {
            let operand = self.func.operands[index];
            let Some(vreg) = operand.vreg().filter(|_| !operand.has(RegFlags::DEF)) else { continue };
            let value = &self.live.values[vreg];
            if operand.has(RegFlags::KEEP) {
                self.func.operands[index].set_place(value.reg.map_or(value.absent(), Place::Reg));
                if !self.record.loops.is_empty() {
                    self.record.kept.push(index as u32);
                }
            }
            if !self.lives_on(vreg) {
                self.func.operands[index].flags |= RegFlags::KILL;
                ending |= value.reg.map_or(RegSet::EMPTY, RegSet::from);
            }
        }
        ending
    }
}
