//! Registers, sets of them, and the description of a machine's.

use cranelift_entity::entity_impl;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Sub, SubAssign};

/// A virtual register.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct VReg(u32);
entity_impl!(VReg, "%");

/// A physical register, numbered from 0 to 31 across all classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PReg(pub u8);

impl PReg {
    /// How many there can be.
    pub const COUNT: usize = 32;

    /// The number, as an index below [`PReg::COUNT`].
    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }
}

/// A bank of interchangeable registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum RegClass {
    /// Integers and addresses.
    Int,
    /// Floats and vectors.
    Float,
}

/// A set of physical registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegSet(pub u32);

impl RegSet {
    /// No register.
    pub const EMPTY: Self = Self(0);

    /// Every register.
    pub const ALL: Self = Self(u32::MAX);

    /// The set of `regs`.
    pub const fn of(regs: &[PReg]) -> Self {
        let (mut bits, mut i) = (0, 0);
        while i < regs.len() {
            bits |= 1 << regs[i].index();
            i += 1;
        }
        Self(bits)
    }

    /// Whether `reg` is a member.
    #[inline]
    pub const fn contains(self, reg: PReg) -> bool {
        self.0 >> reg.index() & 1 != 0
    }

    /// Whether there is no member.
    #[inline]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The number of members.
    #[inline]
    pub const fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    /// The member with the lowest number.
    #[inline]
    pub const fn first(self) -> Option<PReg> {
        if self.0 == 0 { None } else { Some(PReg(self.0.trailing_zeros() as u8)) }
    }

    /// The member with the highest number.
    #[inline]
    pub const fn last(self) -> Option<PReg> {
        if self.0 == 0 { None } else { Some(PReg(self.0.ilog2() as u8)) }
    }

    /// This set, or `other` if it is empty.
    #[inline]
    pub const fn or_else(self, other: Self) -> Self {
        if self.0 == 0 { other } else { self }
    }

    /// The members, in ascending order.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = PReg> + Clone {
        std::iter::from_fn(move || self.first().inspect(|_| self.0 &= self.0 - 1))
    }
}

impl From<PReg> for RegSet {
    #[inline]
    fn from(reg: PReg) -> Self {
        Self(1 << reg.index())
    }
}

impl FromIterator<PReg> for RegSet {
    fn from_iter<I: IntoIterator<Item = PReg>>(regs: I) -> Self {
        regs.into_iter().fold(Self::EMPTY, |set, reg| set | reg)
    }
}

macro_rules! set_operators {
    ($($op:ident $method:ident $assign:ident $assign_method:ident |$a:ident, $b:ident| $bits:expr;)*) => {$(
        impl<T: Into<RegSet>> $op<T> for RegSet {
            type Output = Self;

            #[inline]
            fn $method(self, other: T) -> Self {
                let ($a, $b) = (self.0, other.into().0);
                Self($bits)
            }
        }

        impl<T: Into<RegSet>> $assign<T> for RegSet {
            #[inline]
            fn $assign_method(&mut self, other: T) {
                *self = self.$method(other);
            }
        }
    )*};
}

set_operators! {
    BitOr bitor BitOrAssign bitor_assign |a, b| a | b;
    BitAnd bitand BitAndAssign bitand_assign |a, b| a & b;
    Sub sub SubAssign sub_assign |a, b| a & !b;
}

/// The registers that one function may use.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The name of each register.
    pub names: &'static [&'static str],
    /// The registers of each [`RegClass`] that can be allocated. Lower numbers are taken first.
    pub allocatable: [RegSet; 2],
    /// Those that the function must save and restore if it writes them.
    pub callee_saved: RegSet,
}

impl Machine {
    /// The allocatable registers of both classes.
    #[inline]
    pub fn all_allocatable(&self) -> RegSet {
        self.allocatable[0] | self.allocatable[1]
    }
}
