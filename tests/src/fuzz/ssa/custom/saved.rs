//! Keeps a custom instruction in a case's file.

use super::{Custom, FIXABLE, Input, WISHES};
use crate::fuzz::file::{name, named};
use davit_ir_core::Type;
use davit_ir_lir::RegSet;
use davit_jit_runtime::codegen::custom::{Def, Temp, Use};
use davit_jit_runtime::codegen::encode::Cond;
use serde::{Deserialize, Serialize};

/// A [`Custom`] in a case's file.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    name: String,
    inputs: Vec<(String, String, bool, i32)>,
    temp: Option<String>,
    outputs: Vec<(String, String)>,
    clobbers: u32,
    commutes: bool,
    purity: usize,
}

impl From<&Custom> for Saved {
    fn from(custom: &Custom) -> Self {
        let input = |input: &Input| (name(input.ty), name(input.wish), input.is_at_start, input.weight);
        Self {
            name: custom.name.clone(),
            inputs: custom.inputs.iter().map(input).collect(),
            temp: custom.temp.map(name),
            outputs: custom.outputs.iter().map(|(ty, def)| (name(ty), name(def))).collect(),
            clobbers: custom.clobbers.0,
            commutes: custom.commutes,
            purity: custom.purity,
        }
    }
}

impl TryFrom<Saved> for Custom {
    type Error = anyhow::Error;

    fn try_from(
        Saved { name, inputs, temp, outputs, clobbers, commutes, purity }: Saved,
    ) -> anyhow::Result<Self> {
        let input = |(ty, wish, is_at_start, weight): (String, String, _, _)| {
            let wish = named(WISHES.into_iter().chain(FIXABLE.map(Use::fixed)), &wish)?;
            Ok(Input { ty: named(Type::ALL, &ty)?, wish, is_at_start, weight })
        };
        let output = |(ty, def): (String, String)| {
            let pairs = FIXABLE.into_iter().flat_map(|low| FIXABLE.map(|high| Def::Pair(low, high)));
            let others = [Def::Free, Def::Condition(Cond::B), Def::Rename(0)];
            let defs = pairs.chain(FIXABLE.map(Def::Fixed)).chain((0..3).map(Def::Reuse)).chain(others);
            Ok((named(Type::ALL, &ty)?, named(defs, &def)?))
        };
        let temps = [Temp::General, Temp::Float, Temp::CopyOf(0)].into_iter().chain(FIXABLE.map(Temp::Fixed));
        Ok(Self {
            name,
            inputs: inputs.into_iter().map(input).collect::<anyhow::Result<_>>()?,
            temp: temp.map(|temp| named(temps, &temp)).transpose()?,
            outputs: outputs.into_iter().map(output).collect::<anyhow::Result<_>>()?,
            clobbers: RegSet(clobbers),
            commutes,
            purity,
        })
    }
}
