//! Checks that a function keeps the rules of the machine IR.
//!
//! Each step may rely on those before it: the tables and blocks, each instruction alone, what holds
//! between neighbours, and last that definitions reach their uses. Whether an allocation is right is for
//! the checker of `davit-regalloc` to say.

mod instruction;
mod neighbours;
mod structure;
mod values;

use crate::{Block, Edge, Function, Inst, Machine};
use std::fmt;

/// A part of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Site {
    /// All of it.
    Function,
    /// A block.
    Block(Block),
    /// An edge.
    Edge(Edge),
    /// An instruction.
    Inst(Inst),
    /// The operand at this index of an instruction.
    Operand(Inst, usize),
}

impl Site {
    /// The error `cause` here.
    pub fn fail<T>(self, cause: impl Into<String>) -> Result<T, VerifyError> {
        Err(VerifyError { site: self, cause: cause.into() })
    }

    /// The error `cause` here, unless `holds`.
    pub fn require(self, holds: bool, cause: &str) -> Result<(), VerifyError> {
        if holds { Ok(()) } else { self.fail(cause) }
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function => f.write_str("as a whole"),
            Self::Block(block) => write!(f, "block {block}"),
            Self::Edge(edge) => write!(f, "edge {edge}"),
            Self::Inst(inst) => write!(f, "instruction {inst}"),
            Self::Operand(inst, index) => write!(f, "instruction {inst}, operand {index}"),
        }
    }
}

/// The first broken rule that the verifier found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{site}: {cause}")]
pub struct VerifyError {
    /// Where.
    pub site: Site,
    /// The rule.
    pub cause: String,
}

type Checked = Result<(), VerifyError>;

struct Verifier<'a> {
    func: &'a Function,
    machine: &'a Machine,
    is_allocated: bool,
}

/// Checks a function that has not been allocated. One that passes can be edited, printed and allocated.
pub fn verify(func: &Function, machine: &Machine) -> Result<(), VerifyError> {
    Verifier { func, machine, is_allocated: false }.run()
}

/// Like [`verify`], for a function whose operands have their places.
pub fn verify_allocated(func: &Function, machine: &Machine) -> Result<(), VerifyError> {
    Verifier { func, machine, is_allocated: true }.run()
}

impl Verifier<'_> {
    fn run(&self) -> Checked {
        self.tables()?;
        self.blocks()?;
        self.func.insts.keys().try_for_each(|inst| self.instruction(inst))?;
        self.func.blocks.keys().try_for_each(|block| self.neighbours(block))?;
        self.values()
    }
}
