//! The text form, before and after allocation. What a [`Listing`] prints, [`parse`] reads.
//!
//! ```
//! use davit_ir_lir::*;
//!
//! static OPCODES: [Descriptor; 2] = [
//!     Descriptor::new("one", &[Role::DEF]),
//!     Descriptor::new("return", &[Role::USE]).with(Traits::ENDS),
//! ];
//! let machine = Machine { names: &["a"], allocatable: [RegSet(1), RegSet::EMPTY], callee_saved: RegSet::EMPTY };
//! let module = text::parse("func f() -> i32 {\n one %x:i32\n return %x\n}", &OPCODES, machine.names)?;
//! assert!(module.functions[0].listing(&machine).to_string().contains("return %0"));
//!
//! let error = text::parse("func f() {\n    return %y\n}", &OPCODES, machine.names).unwrap_err();
//! assert_eq!((error.line, error.column), (2, 12));
//! # Ok::<(), text::ParseError>(())
//! ```
//!
//! The parser checks only what it needs in order to make a function. [`Item::locate`] points an error of
//! the [verifier](crate::verify) at its place in the text. `docs/lir.md` gives the grammar.

mod parse;
mod print;

use crate::*;
pub use davit_ir_core::text::ParseError;
pub use print::Listing;
use std::collections::HashMap;

/// The functions and imports of one text. Each is a symbol, numbered by its position unless it states a number.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// The functions that have a body.
    pub functions: Vec<Item>,
    /// The symbols that something else defines.
    pub imports: Vec<Import>,
}

/// An external symbol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    /// Its name.
    pub name: String,
    /// Its number.
    pub symbol: u32,
    /// How it is called.
    pub signature: Signature,
}

/// A function that was read from a text.
#[derive(Clone, Debug)]
pub struct Item {
    /// The function.
    pub func: Function,
    /// Its allocation, if the text gives one.
    pub allocation: Option<Allocation>,
    /// Where each part is in the text.
    offsets: HashMap<Site, usize>,
}

impl Item {
    /// The function, ready to print.
    pub fn listing<'a>(&'a self, machine: &'a Machine) -> Listing<'a> {
        Listing { func: &self.func, machine, allocation: self.allocation.as_ref() }
    }

    /// Runs the verifier that suits the function, allocated or not.
    pub fn verify(&self, machine: &Machine) -> Result<(), VerifyError> {
        if self.allocation.is_some() {
            verify_allocated(&self.func, machine)
        } else {
            verify(&self.func, machine)
        }
    }

    /// Points `error`, which is about this function as it was read, into its `source`.
    pub fn locate(&self, source: &str, error: VerifyError) -> ParseError {
        let around = if let Site::Operand(inst, _) = error.site { Site::Inst(inst) } else { Site::Function };
        let at = [error.site, around, Site::Function].iter().find_map(|site| self.offsets.get(site));
        let fault = davit_ir_core::text::Fault { at: at.copied().unwrap_or(0), cause: error.cause };
        fault.locate(without_mark(source), Some(&self.func.name))
    }
}

/// Reads a text for the target with these `descriptors`, whose registers have these `names`.
///
/// In a function that states no origin, each instruction's origin is its line number.
pub fn parse(
    source: &str,
    descriptors: &'static [Descriptor],
    names: &'static [&'static str],
) -> Result<Module, ParseError> {
    parse::module(without_mark(source), descriptors, names)
}

fn without_mark(source: &str) -> &str {
    source.strip_prefix('\u{feff}').unwrap_or(source)
}

/// The types that a virtual register can have.
const TYPES: [(&str, VRegData); 6] = [
    ("i32", VRegData::new(RegClass::Int, 4, false)),
    ("i64", VRegData::new(RegClass::Int, 8, false)),
    ("ref", VRegData::new(RegClass::Int, 8, true)),
    ("f32", VRegData::new(RegClass::Float, 4, false)),
    ("f64", VRegData::new(RegClass::Float, 8, false)),
    ("v128", VRegData::new(RegClass::Float, 16, false)),
];
