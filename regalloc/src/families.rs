//! Groups phis with their arguments into families that share one spill slot.
//!
//! A variable that stays in memory should not be copied from slot to slot at each merge. Values are taken
//! in the order of their definitions, and each joins the family of a neighbour through some phi if no
//! member is live where it is defined; in SSA form that is the whole test for interference.

use crate::liveness::Liveness;
use crate::value::THROUGHOUT;
use davit_ir_lir::{Block, Function, VReg};

/// How many edges of a phi, and how many phis of a chain, are searched for a family.
const REACH: usize = 4;
/// The most members whose ranges may overlap.
const OVERLAP: usize = 8;
const END: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Member {
    vreg: VReg,
    /// Its first use that may lie ahead.
    cursor: u32,
    next: u32,
}

#[derive(Default)]
pub struct Families {
    /// Lists of the members that may still be live. The `stamp` of a family's founder starts its list.
    members: Vec<Member>,
}

impl Families {
    pub fn gather(&mut self, func: &Function, live: &mut Liveness) {
        self.members.clear();
        for index in (0..live.related.len()).rev() {
            let vreg = live.related[index];
            let (mut next, mut found) = (Some(vreg), None);
            for _ in 0..REACH {
                let Some(near) = next.filter(|_| live.values[vreg].bit != THROUGHOUT) else { break };
                found = self.search(func, live, vreg, near);
                next = live.values[near].feeds.expand().filter(|_| found.is_none());
            }
            let family = found.unwrap_or(vreg);
            let value = &mut live.values[vreg];
            value.family = family.into();
            let cursor = value.cursor;
            let next = std::mem::replace(&mut live.values[family].stamp, self.members.len() as u32);
            self.members.push(Member { vreg, cursor, next: if found.is_some() { next } else { END } });
        }
        live.related.iter().for_each(|&vreg| live.values[vreg].stamp = 0);
    }

    /// A family that `vreg` can join: that of `near`, or of one of its arguments.
    fn search(&mut self, func: &Function, live: &mut Liveness, vreg: VReg, near: VReg) -> Option<VReg> {
        let value = &live.values[near];
        if let Some(family) = value.family.expand() {
            return self.admits(func, live, family, vreg).then_some(family);
        }
        if !value.phi {
            return None;
        }
        let block = Block::from_u32(value.block);
        let index = index_of(func.phis(block), near)?;
        let mut refused = None;
        for &edge in func.preds(block).iter().take(REACH) {
            if let Some(family) = live.values[func.args(edge)[index]].family.expand()
                && refused.replace(family) != Some(family)
                && self.admits(func, live, family, vreg)
            {
                return Some(family);
            }
        }
        None
    }

    fn admits(&mut self, func: &Function, live: &mut Liveness, family: VReg, vreg: VReg) -> bool {
        let (new, founder) = (live.values[vreg], &live.values[family]);
        if founder.bit == THROUGHOUT || (founder.class, founder.bytes) != (new.class, new.bytes) {
            return false;
        }
        let block_end = func.blocks[Block::from_u32(new.block)].insts.end;
        let (mut index, mut previous, mut overlapping) = (founder.stamp, END, 0);
        while let Some(member) = self.members.get_mut(index as usize) {
            let (other, next) = (&live.values[member.vreg], member.next);
            if other.end < new.def {
                match self.members.get_mut(previous as usize) {
                    Some(previous) => previous.next = next,
                    None => live.values[family].stamp = next,
                }
            } else {
                while live.uses[member.cursor as usize].position < new.def + u32::from(!new.phi) {
                    member.cursor = live.uses[member.cursor as usize].next;
                }
                overlapping += 1;
                if live.uses[member.cursor as usize].block == new.block
                    || other.def == new.def
                    || overlapping == OVERLAP
                    || live.live_out(new.block, block_end).contains(other) && other.end >= block_end
                {
                    return false;
                }
                previous = index;
            }
            index = next;
        }
        true
    }
}

/// Where `phi` is among `phis`, if they are in ascending order. They mostly have consecutive numbers.
#[inline]
pub fn index_of(phis: &[VReg], phi: VReg) -> Option<usize> {
    let guess = phi.as_u32().wrapping_sub(phis.first()?.as_u32()) as usize;
    if phis.get(guess) == Some(&phi) { Some(guess) } else { phis.binary_search(&phi).ok() }
}
