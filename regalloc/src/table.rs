//! What each register holds at one point.

use davit_ir_lir::{PReg, RegSet, VReg};

#[derive(Clone, Copy)]
pub struct Table {
    /// Meaningless for a register that is not occupied.
    pub holders: [VReg; PReg::COUNT],
    pub occupied: RegSet,
    /// The occupied registers whose values may not be in their slots as well.
    pub dirty: RegSet,
}

impl Table {
    pub fn empty() -> Self {
        Self { holders: [VReg::from_u32(0); PReg::COUNT], occupied: RegSet::EMPTY, dirty: RegSet::EMPTY }
    }

    #[inline]
    pub fn find(&self, vreg: VReg) -> Option<PReg> {
        self.occupied.iter().find(|&reg| self[reg] == vreg)
    }

    #[inline]
    pub fn vacate(&mut self, regs: impl Into<RegSet> + Copy) {
        self.occupied -= regs;
        self.dirty -= regs;
    }
}

impl std::ops::Index<PReg> for Table {
    type Output = VReg;

    #[inline]
    fn index(&self, reg: PReg) -> &VReg {
        &self.holders[reg.index()]
    }
}
