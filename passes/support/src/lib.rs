//! Analyses and edits that several of Davit's SSA passes need, on the public API of `davit-ir-ssa`.
//!
//! ```
//! use davit_ir_core::{Signature, Type};
//! use davit_ir_ssa::Builder;
//! use davit_pass_support::Homes;
//!
//! let mut b = Builder::new("square", Signature::new([Type::I32], [Type::I32]));
//! let (x, mut homes) = (b.param(0), Homes::default());
//! let square = b.mul(x, x);
//! b.ret(&[square]);
//! let body = b.finish()?;
//! homes.compute(body.func());
//! assert_eq!(homes.of(body.func(), square), Some(body.flow().order()[0]));
//! assert_eq!(homes.of(body.func(), x), None);
//! # Ok::<(), davit_ir_core::IrError>(())
//! ```
#![forbid(unsafe_code)]

mod chains;
mod copy;
mod duplicate;
mod edges;
mod effects;
mod homes;

pub use chains::Chains;
pub use copy::copy_before;
pub use duplicate::Duplicator;
pub use edges::{Cycle, entry_of, operand_from, preheader, rename_preds, retarget, test_on_edge};
pub use effects::{Classes, LoopWrites, is_pinned_cast, read_class, written_class};
pub use homes::Homes;

/// Implements [`Pass`](davit_ir_ssa::Pass) under a name, for a type with a method `run(&mut Body)`.
#[macro_export]
macro_rules! pass {
    ($pass:ty, $name:literal) => {
        impl davit_ir_ssa::Pass for $pass {
            fn name(&self) -> &'static str {
                $name
            }

            fn run(&mut self, body: &mut davit_ir_ssa::Body, _: &dyn davit_ir_ssa::Source) {
                <$pass>::run(self, body);
            }
        }
    };
}
