//! Writes a program to its file, and reads it from there.

use super::{Program, custom};
use crate::fuzz::{Case, conventions, file};
use anyhow::{Context, Result};
use davit_ir_core::{Slot, text};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Serialize, Deserialize)]
struct Setup {
    calls: Vec<(String, Vec<u64>)>,
    variables: Vec<Vec<u32>>,
    conventions: Vec<conventions::Saved>,
    customs: Vec<custom::Saved>,
    frame_pointers: bool,
    base: u64,
    contents: u64,
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (&Self { frame_pointers, base, contents, .. }, decls) = (self, &self.plain.decls);
        let setup = Setup {
            calls: self
                .calls
                .iter()
                .map(|(id, args)| (decls.functions[*id].name.clone(), args.clone()))
                .collect(),
            variables: self
                .variables
                .iter()
                .map(|slots| slots.iter().map(|slot| slot.as_u32()).collect())
                .collect(),
            conventions: self.conventions.iter().map(Into::into).collect(),
            customs: self.customs.iter().map(Into::into).collect(),
            frame_pointers,
            base,
            contents,
        };
        file::write(f, &self.plain, setup)
    }
}

pub fn read(text: &str) -> Result<Box<dyn Case>> {
    let (module, Setup { calls, variables, conventions, customs, frame_pointers, base, contents }) =
        file::read(text)?;
    let plain = text::parse(module)?;
    let call = |(name, args): (String, _)| {
        let func = plain.functions.iter().find(|func| func.name() == name);
        Ok((func.with_context(|| format!("no function is called `{name}`"))?.id, args))
    };
    Ok(Box::new(Program {
        calls: calls.into_iter().map(call).collect::<Result<_>>()?,
        variables: variables
            .into_iter()
            .map(|slots| slots.into_iter().map(Slot::from_u32).collect())
            .collect(),
        conventions: conventions.into_iter().map(Into::into).collect(),
        customs: customs.into_iter().map(TryInto::try_into).collect::<Result<_>>()?,
        plain,
        frame_pointers,
        base,
        contents,
    }))
}
