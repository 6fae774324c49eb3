//! The largest functions that Davit accepts. Anything larger gets an error.

/// The sum of a function's nodes, the operands that they list, and for each block the variables that it uses.
pub const NODES: usize = 1 << 26;
/// Parameters of a signature, and likewise its results.
pub const SIGNATURE_VALUES: usize = 4096;
/// Bytes in all the stack slots of a function.
pub const SLOT_BYTES: u64 = 1 << 30;
