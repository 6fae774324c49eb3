//! The cost of one function among many, on Davit and on `cranelift-jit`, for `latency` and `guards`.

use anyhow::{Context, Result};

use super::Args;
use super::engine::{Engine, Launcher, Peer};
use super::probe::{Footprint, Request, Task};
use super::report::Report;
use super::samples::{Pair, Series, turns};
use crate::workloads::routine::Kind;

/// The samples of one engine on routines of one size, each a mean over many functions.
#[derive(Default)]
pub struct Costs {
    /// Building, compiling and installing.
    pub compile_us: Series,
    /// The machine code.
    pub code_bytes: Series,
    /// See [`Footprint::metadata_bytes`].
    pub metadata_bytes: Series,
    /// See [`Footprint::resident_bytes`].
    pub resident_bytes: Series,
}

/// A row of a table: the size of the routines, and what they cost.
pub type Row = (u32, Pair<Costs>);

/// The launchers for routines.
pub fn launchers(args: &Args, report: &mut Report) -> Result<Vec<Launcher>> {
    Launcher::selected(&[Engine::Davit, Engine::Cranelift], &[Peer::CraneliftJit], args, report)
}

/// Measures routines of `kind` at those of the `sizes` that `args` selects. Each row is named by its size.
pub fn measure(kind: Kind, sizes: &[u32], launchers: &[Launcher], args: &Args) -> Result<Vec<(String, Row)>> {
    let rows = sizes.iter().map(|&size| (size.to_string(), (size, Pair::<Costs>::default())));
    let mut rows: Vec<_> = rows.filter(|(name, _)| args.selects(name)).collect();
    for round in 0..args.rounds.get() {
        for (_, (size, pair)) in &mut rows {
            for (_, launcher) in turns(launchers, round) {
                let command = launcher.probe_command(Request { task: Task::Repeat, kind, size: *size })?;
                let sample = launcher.observe(command, None).with_context(|| launcher.engine.name())?;
                let footprint: Footprint = serde_json::from_slice(&sample.output)?;
                let costs = pair.of(launcher.engine);
                costs.compile_us.push(sample.stats.compile_ms * 1000.0);
                costs.code_bytes.push(sample.stats.code_bytes as f64);
                costs.metadata_bytes.push(footprint.metadata_bytes);
                costs.resident_bytes.push(footprint.resident_bytes);
            }
        }
    }
    Ok(rows)
}

/// Cranelift's time over Davit's.
pub fn compile_speed((_, pair): &Row) -> Option<f64> {
    pair.speed(|costs| &costs.compile_us)
}
