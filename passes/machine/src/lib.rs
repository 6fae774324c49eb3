//! Dead code and common subexpressions for Davit's machine IR, on any instruction set.
//!
//! These are for clients that write machine IR themselves: what is lowered from optimized SSA has little
//! left for them. They know an opcode by its row's [`Rules`](davit_ir_lir::Rules), and leave one without
//! rules alone.
//!
//! ```
//! use davit_ir_lir::*;
//! use davit_pass_machine::{CommonSubexpressions, DeadCode};
//!
//! static OPCODES: [Descriptor; 2] = [
//!     Descriptor::new("const", &[Role::DEF]).with_rules(&Rules::new(&[Accepts::INT, Accepts::IMMEDIATE], &[8])),
//!     Descriptor::new("return", &[]).with(Traits::ENDS),
//! ];
//! let machine = Machine { names: &["a"], allocatable: [RegSet(1), RegSet::EMPTY], callee_saved: RegSet::EMPTY };
//! let source = "func f() {\n const.64 %a, 1\n const.64 %b, 1\n const.64 %c, 2\n return %a, %b\n}";
//! let mut func = text::parse(source, &OPCODES, machine.names)?.functions.remove(0).func;
//!
//! let mut editor = Editor::new(&mut func, &machine);
//! for pass in [&mut CommonSubexpressions as &mut dyn Pass, &mut DeadCode] {
//!     pass.run(&mut editor);
//!     editor.commit();
//! }
//! assert_eq!(func.insts.len(), 2);
//! # Ok::<(), text::ParseError>(())
//! ```
#![forbid(unsafe_code)]

mod common;
mod dead;

pub use common::CommonSubexpressions;
pub use dead::DeadCode;
