//! Errors that point into a text.

use std::fmt;

/// The most characters that are shown on each side of the caret.
const CONTEXT: usize = 100;

/// What is wrong with a text, and where. It prints with the source line and a caret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The name of the function that the error is in, if any.
    pub function: Option<String>,
    /// The line, from 1.
    pub line: usize,
    /// The column in characters, from 1.
    pub column: usize,
    /// What is wrong.
    pub cause: String,
    /// The text of the line.
    pub source_line: String,
}

impl std::error::Error for ParseError {}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(function) = &self.function {
            write!(f, "in function `{function}`, ")?;
        }
        writeln!(f, "line {}, column {}: {}", self.line, self.column, self.cause)?;
        f.write_str(&self.excerpt())
    }
}

impl ParseError {
    /// An error at the byte offset `at` of `source`, which is the boundary of a character.
    pub fn new(source: &str, at: usize, cause: impl Into<String>) -> Self {
        let before = &source[..at];
        let start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Self {
            function: None,
            line: before.matches('\n').count() + 1,
            column: before[start..].chars().count() + 1,
            cause: cause.into(),
            source_line: source[start..].lines().next().unwrap_or("").into(),
        }
    }

    /// Two lines: the numbered source line, or the part of it around the error, and a caret under the error.
    pub fn excerpt(&self) -> String {
        let before = self.column.saturating_sub(1);
        let hidden = before.saturating_sub(CONTEXT);
        let shown = self.source_line.chars().skip(hidden).take(2 * CONTEXT);
        let shown: String = shown.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let number = self.line.to_string();
        format!("{number} | {shown}\n{} | {}^", " ".repeat(number.len()), " ".repeat(before - hidden))
    }
}

/// An error at a byte offset.
pub struct Fault {
    /// The offset.
    pub at: usize,
    /// What is wrong.
    pub cause: String,
}

/// What a step of a parser gives.
pub type Parsed<T> = Result<T, Fault>;

/// The error `cause` at the offset `at`.
pub fn fail<T>(at: usize, cause: impl Into<String>) -> Parsed<T> {
    Err(Fault { at, cause: cause.into() })
}

impl Fault {
    /// This error with its line of `source`.
    pub fn locate(self, source: &str, function: Option<&str>) -> ParseError {
        ParseError { function: function.map(Into::into), ..ParseError::new(source, self.at, self.cause) }
    }
}
