//! What leads from an exit into a *continuation*: a function that does the rest of the call.
//!
//! A continuation takes the values of a snapshot as parameters, after the pinned ones, and has the results
//! of the function that exits. A [`Pattern`] says which values those are and rebuilds the others from them.
//! A [`Departure`] generates the *bridge*, which the exit's stub jumps to.
//!
//! The other code that only passes control on is here too: the [`switchboard`] of a replaceable function.

mod pattern;
mod switchboard;
mod transfer;

pub use pattern::{Pattern, Resumed, ResumedFrame, ResumedObject};
pub use switchboard::{Key, switchboard};
pub use transfer::{Departure, continuation_convention};
