//! What the allocator knows of one virtual register. Positions are instruction numbers.

use crate::liveness::{LiveSet, Use};
use cranelift_entity::packed_option::PackedOption;
use davit_ir_lir::{Location, Move, PReg, Place, RegClass, RegSet, VReg, VRegData};

/// The `bit` of a value that does not outlive its block.
pub const LOCAL: u32 = u32::MAX;
/// The `bit` of a value that counts as live from `def` to `end`: a constant, or one that got no bit.
pub const THROUGHOUT: u32 = u32::MAX - 1;

#[derive(Clone, Copy)]
pub struct Value {
    /// Its next use, as an index into the uses; 0 if there is none.
    pub cursor: u32,
    /// The position of its definition; for a phi, that of the block's first instruction.
    pub def: u32,
    /// The last position at which it can be live.
    pub end: u32,
    /// The number of calls from `end` on.
    pub calls_after: u32,
    /// Its index in the liveness masks, [`LOCAL`] or [`THROUGHOUT`].
    pub bit: u32,
    /// The block of its last use, and once its definition has been seen, the block of that.
    pub block: u32,
    /// The position of the latest use that the walk has passed, not counting those that only keep it.
    pub last_use: u32,
    /// The first of the values with which it shares a slot.
    pub family: PackedOption<VReg>,
    /// The phi that it is passed to, or whose argument is computed over it.
    pub feeds: PackedOption<VReg>,
    /// The sum of the frequencies of its uses.
    pub weight: f32,
    /// The sum of the frequencies of the stores at its evictions; infinite once those have lost to one
    /// store after its definition.
    pub store_cost: f32,
    /// A sum that belongs to whichever step has set `stamp`.
    pub tally: f32,
    pub stamp: u32,
    /// Where it is now.
    pub reg: Option<PReg>,
    /// Where it was defined; `None` for a phi in memory.
    pub def_reg: Option<PReg>,
    /// The register that a fixed use wants, or in which others expect it.
    pub home: Option<PReg>,
    pub class: RegClass,
    pub bytes: u8,
    pub constant: bool,

    pub phi: bool,
    /// A phi, or an argument of one.
    pub related: bool,
    /// It needs a slot.
    pub spilled: bool,
}

impl Value {
    pub fn new(data: &VRegData) -> Self {
        Self {
            cursor: 0,
            def: 0,
            end: 0,
            calls_after: 0,
            bit: THROUGHOUT,
            block: 0,
            last_use: 0,
            family: None.into(),
            feeds: None.into(),
            weight: 0.0,
            store_cost: 0.0,
            tally: 0.0,
            stamp: 0,
            reg: None,
            def_reg: None,
            home: None,
            class: data.class,
            bytes: data.bytes,
            constant: data.is_constant(),

            phi: false,
            related: false,
            spilled: false,
        }
    }

    #[inline]
    pub fn is_stored_at_def(&self) -> bool {
        self.store_cost == f32::INFINITY
    }

    /// Moves on to the next of its `uses`.
    #[inline(always)]
    pub fn pass(&mut self, uses: &[Use]) {
        self.cursor = uses[self.cursor as usize].next;
    }

    /// Whether it is needed after the `uses` that have been passed, the last of them in `block`.
    #[inline(always)]
    pub fn lives_on(&self, uses: &[Use], block: u32, live_out: &LiveSet) -> bool {
        uses[self.cursor as usize].block == block || live_out.contains(self)
    }

    /// Where the value, `vreg`, is found when no register has it. Until slots are assigned, a slot
    /// is named by the number of its value.
    #[inline]
    pub fn memory(&self, vreg: VReg) -> Location {
        if self.constant { Location::Constant(vreg) } else { Location::Slot(vreg.as_u32()) }
    }

    /// The place of an operand that finds the value in no register.
    #[inline]
    pub fn absent(&self) -> Place {
        if self.constant { Place::Constant } else { Place::Spilled }
    }

    #[inline]
    pub fn copy(&self, from: Location, to: Location) -> Move {
        Move { from, to, class: self.class, bytes: self.bytes, swap: false }
    }

    /// Adds to the tally of the step `stamp`, and says whether that is its first entry.
    #[inline]
    pub fn count(&mut self, stamp: u32, amount: f32) -> bool {
        let first = std::mem::replace(&mut self.stamp, stamp) != stamp;
        self.tally = if first { amount } else { self.tally + amount };
        first
    }

    #[inline]
    pub fn tally(&self, stamp: u32) -> f32 {
        if self.stamp == stamp { self.tally } else { 0.0 }
    }
}

const _: () = assert!(size_of::<Value>() == 64);

/// How many phis are followed in search of where a value will be expected.
pub const CHAIN: usize = 3;

/// All values, as a bare slice, whose bounds stay in registers in the hot loops.
pub struct Values<'a>(pub &'a mut [Value]);

impl Values<'_> {
    /// The register in which `vreg` will be wanted.
    #[inline]
    pub fn preferred(&self, vreg: VReg) -> RegSet {
        let mut value = &self[vreg];
        for _ in 0..=CHAIN {
            match (value.home, value.feeds.expand()) {
                (Some(reg), _) => return reg.into(),
                (None, Some(phi)) => value = &self[phi],
                (None, None) => break,
            }
        }
        RegSet::EMPTY
    }
}

impl std::ops::Index<VReg> for Values<'_> {
    type Output = Value;

    #[inline(always)]
    fn index(&self, vreg: VReg) -> &Value {
        &self.0[vreg.as_u32() as usize]
    }
}

impl std::ops::IndexMut<VReg> for Values<'_> {
    #[inline(always)]
    fn index_mut(&mut self, vreg: VReg) -> &mut Value {
        &mut self.0[vreg.as_u32() as usize]
    }
}
