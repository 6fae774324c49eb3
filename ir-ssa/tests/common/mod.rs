//! Helpers for tests that start from text.

use davit_ir_core::{Function, text};

/// The first function of `source`, which need not be valid.
pub fn parse(source: &str) -> Function {
    text::parse(source).unwrap_or_else(|error| panic!("{error}")).functions.remove(0)
}

/// The instructions and labels of `func`, without positions, with ` | ` between them.
pub fn listing(func: &Function) -> String {
    let text = func.to_string();
    let lines = text.lines().skip(1).filter(|&line| line != "}");
    lines.map(|line| line.split(" @").next().unwrap().trim()).collect::<Vec<_>>().join(" | ")
}
