//! Writes the subject and the model to their file, and reads them from there.

use super::hosts::Host;
use super::{Pair, Program};
use crate::fuzz::{Case, conventions, file};
use anyhow::{Context, Result};
use davit_ir_core::{AliasClass, CallEffects, CallFlags, FuncId, text};
use serde::{Deserialize, Serialize};
use std::fmt;

const MODEL: &str = ";; the model";

#[derive(Serialize, Deserialize)]
struct Setup {
    hosts: Vec<(u32, SavedHost)>,
    conventions: Vec<conventions::Saved>,
    frame_pointers: bool,
    batches_releases: bool,
    is_generator: bool,
    seed: u64,
}

#[derive(Serialize, Deserialize)]
enum SavedHost {
    Touch {
        flags: u8,
        class: u8,
        may_fail: bool,
        may_invalidate: bool,
    },
    Through(u32),
    #[serde(untagged)]
    Service(String),
}

impl From<Host> for SavedHost {
    fn from(host: Host) -> Self {
        match host {
            Host::Touch { effects, may_fail, may_invalidate } => {
                Self::Touch { flags: effects.flags.bits(), class: effects.class.0, may_fail, may_invalidate }
            }
            Host::Through(id) => Self::Through(id.as_u32()),
            service => Self::Service(file::name(service)),
        }
    }
}

impl SavedHost {
    fn load(self) -> Result<Host> {
        use Host::*;
        match self {
            Self::Touch { flags, class, may_fail, may_invalidate } => {
                let effects =
                    CallEffects { flags: CallFlags::from_bits_retain(flags), class: AliasClass(class) };
                Ok(Touch { effects, may_fail, may_invalidate })
            }
            Self::Through(id) => Ok(Through(FuncId::from_u32(id))),
            Self::Service(name) => {
                let destructors = [true, false].map(|collects| Destroy { collects });
                file::named(
                    [Allocate, IsAlive, Barrier, ReleaseAll, Apply, Send, Probe]
                        .into_iter()
                        .chain(destructors),
                    &name,
                )
            }
        }
    }
}

impl fmt::Display for Pair {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Ok([subject, model]) = &self.0 else { return f.write_str("(the builder refuses the program)") };
        let &Program { frame_pointers, batches_releases, is_generator, seed, .. } = subject;
        let hosts = subject.hosts.iter().map(|&(id, host)| (id.as_u32(), host.into())).collect();
        let conventions = subject.conventions.iter().map(Into::into).collect();
        let setup = Setup { hosts, conventions, frame_pointers, batches_releases, is_generator, seed };
        file::write(f, format_args!("{}\n{MODEL}\n{}", subject.module, model.module), setup)
    }
}

pub fn read(text: &str) -> Result<Box<dyn Case>> {
    let (modules, Setup { hosts, conventions, frame_pointers, batches_releases, is_generator, seed }) =
        file::read(text)?;
    let (subject, model) = modules.split_once(MODEL).context("the file has no model")?;
    let hosts = hosts.into_iter().map(|(id, host)| Ok((FuncId::from_u32(id), host.load()?)));
    let (hosts, conventions): (Vec<_>, Vec<_>) =
        (hosts.collect::<Result<_>>()?, conventions.into_iter().map(Into::into).collect());
    let program = |text| -> Result<_> {
        let (module, hosts, conventions) = (text::parse(text)?, hosts.clone(), conventions.clone());
        let main = module.functions.last().context("a module has no function")?.id;
        Ok(Program { module, hosts, conventions, frame_pointers, batches_releases, main, is_generator, seed })
    };
    Ok(Box::new(Pair(Ok([program(subject)?, program(model)?]))))
}
