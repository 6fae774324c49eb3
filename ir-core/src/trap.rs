//! The reasons for which code stops.

use std::fmt;

/// Why code trapped: one of the constants, or a client's own code from [`TrapCode::user`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TrapCode(pub u16);

impl TrapCode {
    /// Control reached a place that the client ruled out.
    pub const UNREACHABLE: Self = Self(0);
    /// The thread's stack is used up.
    pub const STACK_OVERFLOW: Self = Self(1);
    /// An access marked [`TRAPS`](crate::MemFlags::TRAPS) touched memory that is not accessible.
    pub const MEMORY_FAULT: Self = Self(2);
    /// A division or remainder by zero.
    pub const DIVISION_BY_ZERO: Self = Self(3);
    /// A quotient or a converted float does not fit its type.
    pub const INTEGER_OVERFLOW: Self = Self(4);
    /// A NaN was converted to an integer.
    pub const BAD_CONVERSION: Self = Self(5);

    /// The text-form names of the constants, by code.
    pub const NAMES: [&str; 6] = [
        "unreachable",
        "stack_overflow",
        "memory_fault",
        "division_by_zero",
        "integer_overflow",
        "bad_conversion",
    ];

    const FIRST_USER: u16 = 256;

    /// The client's code number `n`.
    pub const fn user(n: u8) -> Self {
        Self(Self::FIRST_USER + n as u16)
    }

    /// The number given to [`TrapCode::user`], if this is such a code.
    pub fn as_user(self) -> Option<u8> {
        u8::try_from(self.0.checked_sub(Self::FIRST_USER)?).ok()
    }

    /// Whether this is one of the constants or a client's code.
    pub fn is_valid(self) -> bool {
        usize::from(self.0) < Self::NAMES.len() || self.as_user().is_some()
    }
}

impl fmt::Display for TrapCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (Self::NAMES.get(usize::from(self.0)), self.as_user()) {
            (Some(name), _) => f.write_str(name),
            (None, Some(n)) => write!(f, "user{n}"),
            (None, None) => write!(f, "invalid{}", self.0),
        }
    }
}
