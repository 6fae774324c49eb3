//! The line that `--stats` prints, and that `bench` reads back from every engine.
//!
//! `tests/peers` compiles this same file, so Davit and its peers cannot disagree on the
//! format or on how memory is read. It may use only `anyhow`, `serde` and `serde_json`.

use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

/// What one `run` or `compile` cost.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Stats {
    /// From bytes in memory to callable code. Reading the file and creating the engine
    /// and its threads are excluded.
    pub compile_ms: f64,
    /// Instantiating and running the entry point; absent after `compile`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_ms: Option<f64>,
    /// The functions' machine code with their constants and jump tables, without
    /// metadata or padding.
    pub code_bytes: u64,
    /// The process's peak resident memory. [`Stats::print`] fills it in.
    pub peak_rss_bytes: u64,
    /// Milliseconds per stage, in pipeline order. Only Davit reports them.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub stages: serde_json::Map<String, serde_json::Value>,
}

impl Stats {
    /// Reads the peak memory so far, and prints one JSON line on standard error.
    pub fn print(mut self) -> Result<()> {
        self.peak_rss_bytes = peak_rss_bytes()?;
        eprintln!("{}", serde_json::to_string(&self)?);
        Ok(())
    }
}

/// A duration in the unit of [`Stats`].
pub fn millis(duration: Duration) -> f64 {
    duration.as_nanos() as f64 / 1e6
}

/// `VmHWM` starts afresh at `exec`, whereas `getrusage` inherits the parent's peak.
fn peak_rss_bytes() -> Result<u64> {
    let status = std::fs::read_to_string("/proc/self/status").context("cannot read /proc/self/status")?;
    let kibibytes = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse::<u64>().ok())
        .context("/proc/self/status has no VmHWM line")?;
    Ok(kibibytes * 1024)
}
