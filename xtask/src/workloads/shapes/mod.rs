//! Generated programs of any size, on which `bench growth` sees how compiling scales.
//!
//! Most are Wasm modules. Those that Wasm cannot express are [routines](super::routine), which are
//! saved in the IR's text form.

mod wasm;
mod writer;

use std::path::PathBuf;

use anyhow::Result;

use self::writer::Writer;
use super::routine::{Kind, rounds};
use super::{output_folder, routine_ssa, scratch_beside};

/// A family of programs, whose size is linear in a number N.
pub struct Shape {
    /// The name in reports.
    pub name: &'static str,
    size: u32,
    /// How it is made.
    pub form: Form,
}

/// What a shape is written in.
#[derive(Clone, Copy)]
pub enum Form {
    /// Wasm, by this function.
    Wasm(fn(&mut Writer, u32)),
    /// Calls of a builder.
    Routine(Kind),
}

/// The `growth` suite.
pub const SHAPES: &[Shape] = &[
    Shape { name: "straight", size: 5000, form: Form::Wasm(wasm::straight) },
    Shape { name: "diamonds", size: 2000, form: Form::Wasm(wasm::diamonds) },
    Shape { name: "checks", size: 2500, form: Form::Wasm(wasm::checks) },
    Shape { name: "interpreter", size: 2000, form: Form::Wasm(wasm::interpreter) },
    Shape { name: "live", size: 4000, form: Form::Wasm(wasm::live) },
    Shape { name: "loops", size: 2000, form: Form::Wasm(wasm::loops) },
    Shape { name: "calls", size: 5000, form: Form::Wasm(wasm::calls) },
    Shape { name: "functions", size: 3000, form: Form::Wasm(wasm::functions) },
    Shape { name: "nesting", size: 1000, form: Form::Wasm(wasm::nesting) },
    Shape { name: "states", size: 1000, form: Form::Wasm(wasm::states) },
    Shape { name: "conditions", size: 1000, form: Form::Wasm(wasm::conditions) },
    Shape { name: "memory", size: 3000, form: Form::Wasm(wasm::memory) },
    Shape { name: "irreducible", size: 1000, form: Form::Routine(Kind::Irreducible) },
    Shape { name: "guards", size: 2000, form: Form::Routine(Kind::Guards) },
];

impl Shape {
    /// N and 10 N.
    pub fn sizes(&self) -> [u32; 2] {
        [self.size, 10 * self.size]
    }

    /// The contents of the shape's file at `size`.
    pub fn generate(&self, size: u32) -> Result<Vec<u8>> {
        Ok(match self.form {
            Form::Wasm(write) => {
                let mut writer = Writer::new();
                write(&mut writer, size);
                writer.finish(rounds(size))
            }
            Form::Routine(kind) => routine_ssa::text(&kind.generate(size, 0))?.into_bytes(),
        })
    }

    /// Writes the shape's file at `size`, and returns its path.
    pub fn save(&self, size: u32) -> Result<PathBuf> {
        let extension = if matches!(self.form, Form::Wasm(_)) { "wasm" } else { "ir" };
        let path = output_folder().join(format!("shapes/{}-{size}.{extension}", self.name));
        let scratch = scratch_beside(&path)?;
        let whole = scratch.path().join("shape");
        fs_err::write(&whole, self.generate(size)?)?;
        fs_err::rename(whole, &path)?;
        Ok(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_are_repeatable_and_linear_in_size() {
        for shape in SHAPES {
            let [small, again, large] = [1000, 1000, 4000].map(|size| shape.generate(size).unwrap());
            assert_eq!(small, again, "{}", shape.name);
            assert!((3..5).contains(&(large.len() / small.len())), "{}", shape.name);
        }
    }
}
