//! Machine IR that does not come straight from lowering: what a client has built, parsed or changed.
//!
//! Lowering makes only what the emitter can encode, and is trusted. Anything else is held to the `rules`
//! of its opcodes by the verifier, and to the rest of what x86-64 demands by `check`. Before allocation,
//! `expand` rewrites the operands that no instruction can encode. So the emitter has no cases for them.

pub mod check;
pub mod expand;
pub mod rules;
