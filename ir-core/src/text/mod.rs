//! The text form, which round-trips: printing what was parsed from a print gives the same text.
//!
//! ```
//! use davit_ir_core::text;
//!
//! let module = text::parse("
//!     func quarter(x: i32) -> i32 {
//!         q = sdiv x, 4
//!         ret q
//!     }")?;
//! assert_eq!(module.functions[0].name(), "quarter");
//! assert!(module.to_string().contains("v1 = sdiv v0, 4"));
//!
//! let error = text::parse("func f() {\n    ret y\n}").unwrap_err();
//! assert_eq!((error.line, error.column), (2, 9));
//! # Ok::<(), text::ParseError>(())
//! ```
//!
//! Reading has three linear steps: tokens, a flat syntax tree of the whole file, and each function's
//! names and types. The parser checks only what it needs in order to make nodes; the rest is the
//! verifier's job, which [`parse_checked`] takes. `docs/ir.md` gives the grammar.

mod constant;
mod diagnostic;
mod inference;
mod lexer;
mod names;
mod parser;
mod printer;
mod resolver;
mod syntax;
mod vectors;

use crate::{Declarations, EntityRef, FuncId, Function, IrError};
pub use constant::Constant;
pub use diagnostic::{Fault, ParseError, Parsed, fail};
pub use lexer::{Kind, Token, write_name};
pub(crate) use names::Ordinals;
pub use parser::Cursor;
use std::sync::Arc;

/// Functions with the declarations that they share. It prints as a file that [`parse`] reads.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Every function, import and piece of data.
    pub decls: Arc<Declarations>,
    /// The functions that have a body. The parser gives them in the order of their ids.
    pub functions: Vec<Function>,
}

impl Module {
    /// The module `decls`, whose local functions have the bodies `functions`, in any order. Each must share that
    /// very `Arc`.
    pub fn new(decls: Arc<Declarations>, mut functions: Vec<Function>) -> Self {
        functions.sort_by_cached_key(|func| func.id.index());
        Self { decls, functions }
    }

    /// The body of the function `id`, if the module has it.
    pub fn function(&self, id: FuncId) -> Option<&Function> {
        match self.functions.binary_search_by_key(&id, |func| func.id) {
            Ok(index) => Some(&self.functions[index]),
            Err(_) => self.functions.iter().find(|func| func.id == id),
        }
    }
}

/// Reads a module, whose functions may still break the verifier's rules.
///
/// In a function that states no source position, each instruction's position is its line number.
pub fn parse(source: &str) -> Result<Module, ParseError> {
    parse_checked(source, |_| Ok(()))
}

/// Like [`parse`], and runs `check`, usually `davit_ir_ssa::verify`, on each function. Its error is
/// reported at the line of the instruction at fault, with the file's own names for values and blocks.
pub fn parse_checked(
    source: &str,
    mut check: impl FnMut(&Function) -> Result<(), IrError>,
) -> Result<Module, ParseError> {
    let source = source.strip_prefix('\u{feff}').unwrap_or(source);
    let file = parser::parse_file(source)?;
    let decls = Arc::new(file.decls);
    let globals = names::Globals::new(&decls);
    let resolve = |body: &syntax::Body| {
        resolver::resolve(&decls, &globals, body, &mut check)
            .map_err(|fault| fault.locate(source, Some(&decls.functions[body.id].name)))
    };
    let functions = file.bodies.iter().map(resolve).collect::<Result<_, _>>()?;
    Ok(Module { decls: decls.clone(), functions })
}
