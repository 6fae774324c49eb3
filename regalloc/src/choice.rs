//! The allocator's judgement: which register a value gets, and which value gives one up.

use crate::liveness::Use;
use crate::value::{CHAIN, Value};
use crate::walk::Walk;
use davit_ir_lir::*;

/// The distance to the next use of a value that the current loop does not use.
pub const IDLE: f32 = 1e9;
/// The frequency of spills and reloads that is worth saving and restoring one more register.
const WORTH_SAVING: f32 = 0.9;
/// Past a use that is rarer than this, relative to the current block, the next one is looked at too.
const SOMEWHAT_RARE: f32 = 2.5;
/// Calls that are rarer than this, relative to the current block, do not affect a choice.
const RARE_CALLS: f32 = 0.2;
impl Walk<'_> {
    /// The summed frequency of the calls from here up to the point that `calls_after` calls follow.
    #[inline]
    pub fn calls_until(&self, calls_after: u32) -> f32 {
        if calls_after >= self.calls_ahead {
            return 0.0;
        }
        (self.live.calls[self.calls_ahead as usize] - self.live.calls[calls_after as usize]) as f32
    }

    /// The summed frequency of the calls that `vreg` may still live across.
    #[inline]
    pub fn crossing(&self, vreg: VReg) -> f32 {
        self.calls_until(self.values[vreg].calls_after)
    }

    /// Frees one of `allowed` for `vreg`; one of `near` if nothing speaks against it.
    #[inline]
    pub fn pick(&mut self, vreg: VReg, allowed: RegSet, near: RegSet) -> PReg {
        let allowed = allowed & self.bank(vreg);
        self.pick_free(vreg, allowed, near).unwrap_or_else(|| self.make_room(allowed))
    }

    /// Like [`Walk::pick`], but gives up rather than evict a value that the current loop uses.
    #[inline]
    pub fn pick_free(&mut self, vreg: VReg, allowed: RegSet, near: RegSet) -> Option<PReg> {
        let (free, preferred) = (allowed - self.table.occupied, self.values.preferred(vreg));
        let crossing = self.crossing(vreg);
        if crossing > RARE_CALLS * self.frequency
            && let Some(reg) = self.pick_safe(vreg, allowed, preferred | near, crossing)
        {
            return Some(reg);
        }
        let paid = free - (self.machine.callee_saved - self.written);
        let plain = (paid - self.safe - self.expected).or_else(paid - self.expected).or_else(paid);
        let choice = (free & preferred).or_else((free & near) - self.expected).or_else(plain);
        choice.first().or_else(|| free.first().filter(|_| self.frequency > RARE_CALLS))
    }

    /// A register of `allowed` that calls leave alone, if `vreg` deserves one.
    pub fn pick_safe(&mut self, vreg: VReg, allowed: RegSet, liked: RegSet, crossing: f32) -> Option<PReg> {
        let (safe, value) = (allowed & self.safe, &self.values[vreg]);
        if value.constant {
            return None;
        }
        let mut free = safe - self.table.occupied;
        if crossing.min(value.weight) + crossing.min(self.frequency) < WORTH_SAVING {
            free -= self.machine.callee_saved - self.written;
        }
        let paid = free & self.written;
        if let Some(reg) =
            (free & liked).or_else(paid - self.expected).or_else(free - self.expected).or_else(free).first()
        {
            return Some(reg);
        }
        if self.record.loops.is_empty() {
            return None;
        }
        let (distance, reg) = self.farthest(safe & self.table.occupied)?;
        (distance >= IDLE && self.distance(vreg) < IDLE).then(|| self.evict(reg)).map(|()| reg)
    }

    #[cold]
    fn make_room(&mut self, allowed: RegSet) -> PReg {
        match (self.farthest(allowed & self.table.occupied), (allowed - self.table.occupied).first()) {
            (Some((_, reg)), _) => {
                self.evict(reg);
                reg
            }
            (None, Some(reg)) => reg,
            (None, None) => {
                self.failed.push(Inst::from_u32(self.position));
                (self.table.occupied & PReg(0)).iter().for_each(|reg| self.release(reg));
                PReg(0)
            }
        }
    }

    /// The one of the occupied registers `among` whose value is needed last.
    pub fn farthest(&self, among: RegSet) -> Option<(f32, PReg)> {
        let (mut most, mut best) = (-1.0, None);
        let end = self.record.loops.last().map_or(u32::MAX, |around| around.end);
        for reg in among.iter() {
            let value = &self.values[self.table[reg]];
            let next = self.live.reading(value.cursor);
            // Mostly the value is next read in this loop, and about as often as we are here.
            let rarity = self.frequency * next.rarity;
            let is_simple =
                (next.position < end) & (rarity > 0.0) & (rarity <= SOMEWHAT_RARE) & !value.constant;
            let distance = if is_simple {
                (next.position - self.position + 1) as f32 * rarity.max(1.0)
            } else {
                self.distance(self.table[reg])
            };
            let distance = distance * [1.5, 1.0][usize::from(self.table.dirty.contains(reg))];
            if distance > most {
                (most, best) = (distance, Some(reg));
            }
        }
        best.map(|reg| (most, reg))
    }

    /// How far off the next use of `vreg` is, in instructions, stretched if that use is rarely reached.
    pub fn distance(&self, vreg: VReg) -> f32 {
        let value = &self.values[vreg];
        let (start, end) = self.record.loops.last().map_or((0, u32::MAX), |l| (l.start, l.end));
        if self.live.reading(value.cursor).rarity < 0.0 && !self.next_real_use(value).1 {
            return IDLE / 16.0;
        }
        let (mut best, mut cursor) = (f32::MAX, value.cursor);
        for _ in 0..3 {
            let next = self.live.reading(cursor);
            if next.position >= end {
                if value.def < start && value.last_use >= start {
                    best = best.min((end - self.position + (value.last_use - start) / 2 + 1) as f32);
                } else if cursor == value.cursor {
                    return IDLE + 64.0 * (next.position - self.position) as f32;
                }
                break;
            }
            let rarity = self.frequency * next.rarity.abs();
            best = best.min((next.position - self.position + 1) as f32 * rarity.clamp(1.0, 1000.0));
            if rarity <= SOMEWHAT_RARE {
                break;
            }
            cursor = next.next;
        }
        best.min(IDLE / 16.0) * if value.constant { 4.0 } else { 1.0 }
    }

    /// The next use of `value`, or of the phis that it only passes through; and false if that use is to
    /// pass it to a phi of its family that is in memory.
    fn next_real_use<'v>(&'v self, mut value: &'v Value) -> (&'v Use, bool) {
        let mut next = self.live.reading(value.cursor);
        for _ in 0..CHAIN {
            let Some(phi) = value.feeds.expand().filter(|_| next.rarity < 0.0) else { break };
            let phi = &self.values[phi];
            if phi.def <= self.position {
                return (next, phi.def_reg.is_some() || phi.family != value.family);
            }
            (value, next) = (phi, self.live.reading(phi.cursor));
        }
        (next, true)
    }

    /// The chance that `vreg`, if it is in a register now, is read from there before a call takes it away.
    pub fn chance_of_use(&self, vreg: VReg, survives_calls: bool) -> f32 {
        let value = &self.values[vreg];
        let (next, is_wanted) = self.next_real_use(value);
        if !is_wanted {
            return 0.0;
        }
        let (calls_after, chance) = match self.record.loops.last() {
            Some(around) if next.position >= around.end => {
                (around.calls_after, if self.is_resident(vreg) { 1.0 } else { 0.0 })
            }
            _ if next.position == u32::MAX => return 0.0,
            _ => (next.calls, (self.frequency * next.rarity.abs()).recip().min(1.0)),
        };
        if survives_calls {
            chance
        } else {
            chance * (1.0 - self.calls_until(calls_after) / self.frequency).max(0.0)
        }
    }
}
