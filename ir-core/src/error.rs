//! The error for IR that breaks a rule.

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
    pub value: Option<crate::Value>,
}
