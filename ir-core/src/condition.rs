//! What comparisons test.

use crate::Type;
use std::cmp::Ordering;

macro_rules! conditions {
    ($(#[$doc:meta])* $name:ident { $($variant:ident $text:literal $what:literal => $not:ident $swap:ident;)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(u8)]
        pub enum $name { $(#[doc = $what] $variant),* }

        impl $name {
            /// Every condition, in the order of their numbers.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            /// The condition that holds exactly when this one does not.
            #[inline]
            pub const fn negated(self) -> Self {
                match self { $(Self::$variant => Self::$not),* }
            }

            /// The same test with the operands exchanged.
            #[inline]
            pub const fn swapped(self) -> Self {
                match self { $(Self::$variant => Self::$swap),* }
            }
        }
    };
}

conditions! {
    /// A comparison of two integers, pointers or references.
    IntCond {
        Eq  "eq"  "Equal."                     => Ne  Eq;
        Ne  "ne"  "Not equal."                 => Eq  Ne;
        Slt "slt" "Signed less."               => Sge Sgt;
        Sle "sle" "Signed less or equal."      => Sgt Sge;
        Sgt "sgt" "Signed greater."            => Sle Slt;
        Sge "sge" "Signed greater or equal."   => Slt Sle;
        Ult "ult" "Unsigned less."             => Uge Ugt;
        Ule "ule" "Unsigned less or equal."    => Ugt Uge;
        Ugt "ugt" "Unsigned greater."          => Ule Ult;
        Uge "uge" "Unsigned greater or equal." => Ult Ule;
    }
}

conditions! {
    /// A comparison of two floats, which are unordered if either is a NaN.
    FloatCond {
        Eq        "eq"        "Ordered and equal."              => Ne        Eq;
        Ne        "ne"        "Unordered or not equal."         => Eq        Ne;
        Lt        "lt"        "Ordered and less."               => NotLt     Gt;
        Le        "le"        "Ordered and less or equal."      => NotLe     Ge;
        Gt        "gt"        "Ordered and greater."            => NotGt     Lt;
        Ge        "ge"        "Ordered and greater or equal."   => NotGe     Le;
        NotLt     "not_lt"    "Unordered, greater or equal."    => Lt        NotGt;
        NotLe     "not_le"    "Unordered or greater."           => Le        NotGe;
        NotGt     "not_gt"    "Unordered, less or equal."       => Gt        NotLt;
        NotGe     "not_ge"    "Unordered or less."              => Ge        NotLe;
        Ordered   "ordered"   "Neither is a NaN."               => Unordered Ordered;
        Unordered "unordered" "At least one of them is a NaN."  => Ordered   Unordered;
    }
}

impl IntCond {
    /// Whether the condition holds for two constants of type `ty`.
    #[inline]
    pub fn holds(self, ty: Type, a: u64, b: u64) -> bool {
        let (x, y) = (ty.signed(a), ty.signed(b));
        match self {
            Self::Eq => a == b,
            Self::Ne => a != b,
            Self::Slt => x < y,
            Self::Sle => x <= y,
            Self::Sgt => x > y,
            Self::Sge => x >= y,
            Self::Ult => a < b,
            Self::Ule => a <= b,
            Self::Ugt => a > b,
            Self::Uge => a >= b,
        }
    }

    /// Whether the operands are read as signed numbers.
    #[inline]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }
}

impl FloatCond {
    /// Whether the condition holds for operands that compare as `order`.
    pub fn holds(self, order: Option<Ordering>) -> bool {
        match self {
            Self::Eq => order.is_some_and(Ordering::is_eq),
            Self::Lt => order.is_some_and(Ordering::is_lt),
            Self::Le => order.is_some_and(Ordering::is_le),
            Self::Gt => order.is_some_and(Ordering::is_gt),
            Self::Ge => order.is_some_and(Ordering::is_ge),
            Self::Ordered => order.is_some(),
            _ => !self.negated().holds(order),
        }
    }
}
