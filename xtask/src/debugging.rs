//! The flags with which `run` shows its code to other tools.

use std::sync::Arc;

use anyhow::Result;
use davit_debug::{Gdb, Perf, Unwinder};
use davit_jit_runtime::Options;

use crate::program::Input;
use crate::source_map::SourceMap;

/// Which tools are told of compiled code.
#[derive(clap::Args)]
pub struct Debugging {
    /// Give gdb the names, frames and source lines of compiled code
    #[arg(long)]
    gdb: bool,
    /// Write jit-PID.dump in the current folder, for `perf inject --jit`
    #[arg(long)]
    perf: bool,
    /// Let Rust's backtraces go on past compiled frames
    #[arg(long)]
    unwind: bool,
}

impl Debugging {
    /// The engine's options for `input`.
    pub fn options(&self, input: &Input) -> Result<Options> {
        let mut options = input.settings.options();
        if self.gdb {
            let map = SourceMap::of(input)?;
            options.listeners.push(Arc::new(Gdb::with_lines(move |_, position| map.line(position))));
        }
        if self.perf {
            options.listeners.push(Arc::new(Perf::new(".")?));
        }
        if self.unwind {
            options.listeners.push(Arc::new(Unwinder));
        }
        Ok(options)
    }
}
