//! Typed indices into the arenas of a function and of its declarations.

use cranelift_entity::entity_impl;

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub(crate) u32);
        entity_impl!($name, $prefix);
    )*};
}

entities! {
    /// A node, and the first result that it computes.
    Value "v";
    /// A basic block.
    Block "b";
    /// A piece of the function's stack frame.
    Slot "slot";
    /// The cases of one switch.
    SwitchId "switch";
    /// A declared signature.
    SigId "sig";
    /// A declared function.
    FuncId "fn";
    /// Declared constant bytes.
    DataId "data";
    /// A declared reference.
    RefId "ref";
}

/// A place in the client's source, which backtraces and errors report. Its meaning is the client's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourcePos(pub u32);

impl SourcePos {
    /// The position of code that was given none.
    pub const NONE: Self = Self(0);
}

impl Value {
    /// An index that no function has.
    pub const MISSING: Self = Self(u32::MAX - 1);
}
