//! The error for IR that breaks a rule.

use crate::{Block, EntityRef, Function, SourcePos, Value};

/// What is wrong with a function, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("in function `{function}`, {place}: {cause}")]
pub struct IrError {
    /// The function's name.
    pub function: String,
    /// The block, instruction and source position, as far as they are known.
    pub place: String,
    /// The rule that is broken.
    pub cause: String,
    /// The instruction at fault, by which the text parser's tables give a line.
    pub value: Option<Value>,
}

impl IrError {
    /// An error at `inst` of `block`, as far as those are known.
    #[cold]
    pub fn new(func: &Function, block: Option<Block>, inst: Option<Value>, cause: impl Into<String>) -> Self {
        let mut parts: Vec<_> = block.iter().map(|b| format!("block {b}")).collect();
        parts.extend(inst.map(|v| format!("instruction {v}")));
        let position = inst.and_then(|v| func.positions.get(v.index())).filter(|&&p| p != SourcePos::NONE);
        parts.extend(position.map(|p| format!("source position {}", p.0)));
        let place = if parts.is_empty() { "as a whole".into() } else { parts.join(", ") };
        Self { function: func.name().into(), place, cause: cause.into(), value: inst }
    }
}
