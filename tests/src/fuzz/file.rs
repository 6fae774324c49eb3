//! The form of a case's file: its program as text, and then one comment with the rest of it as JSON.

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fmt::{self, Debug, Display};

/// Starts a comment in IR, in machine IR and in Wasm's text form.
const SETUP: &str = "\n;; setup: ";

pub fn write(f: &mut fmt::Formatter<'_>, program: impl Display, setup: impl Serialize) -> fmt::Result {
    writeln!(f, "{program}{SETUP}{}", serde_json::to_string(&setup).map_err(|_| fmt::Error)?)
}

/// The program and the setup.
pub fn read<T: DeserializeOwned>(text: &str) -> Result<(&str, T)> {
    let (program, setup) = text.rsplit_once(SETUP).context("the file does not end with `;; setup:`")?;
    Ok((program, serde_json::from_str(setup).context("cannot read the setup")?))
}

/// How a setup refers to a value of one of Davit's small types.
pub fn name(value: impl Debug) -> String {
    format!("{value:?}")
}

/// The one of `values` that has the [`name`] `wanted`.
pub fn named<T: Debug>(values: impl IntoIterator<Item = T>, wanted: &str) -> Result<T> {
    values.into_iter().find(|value| name(value) == wanted).with_context(|| format!("`{wanted}` is unknown"))
}
