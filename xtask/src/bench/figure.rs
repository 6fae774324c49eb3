//! The results of a suite: for each metric and engine, one ratio per module.

use super::engine::Engine;

/// A ratio that reports show and targets bound.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Metric {
    /// Cranelift's compile time over the engine's, on one thread.
    CompileSpeed,
    /// Cranelift's run time over the engine's.
    CodeSpeed,
    /// The engine's bytes of machine code over Cranelift's.
    CodeSize,
    /// The engine's peak memory while compiling on one thread, over Cranelift's.
    PeakMemory,
    /// The engine's compile time on one thread over its own on two.
    TwoThreads,
}

impl Metric {
    /// The name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::CompileSpeed => "compile speed",
            Self::CodeSpeed => "code speed",
            Self::CodeSize => "code size",
            Self::PeakMemory => "peak memory",
            Self::TwoThreads => "two-thread speed-up",
        }
    }
}

/// One metric of one engine across a suite: two columns of a report.
#[derive(Debug)]
pub struct Figure {
    /// What was measured.
    pub metric: Metric,
    /// Whose it is.
    pub engine: Engine,
    /// One for each module that the metric applies to; never empty.
    pub points: Vec<Point>,
}

/// One metric of one engine on one module.
#[derive(Debug)]
pub struct Point {
    /// The module's name.
    pub module: String,
    /// The time or size itself, in the unit of its table.
    pub amount: f64,
    /// The metric, unless its yardstick was not in the run.
    pub ratio: Option<f64>,
}

impl Figure {
    /// The point for `module`.
    pub fn point(&self, module: &str) -> Option<&Point> {
        self.points.iter().find(|point| point.module == module)
    }

    /// The ratios, if every module has one.
    pub fn ratios(&self) -> Option<Vec<f64>> {
        self.points.iter().map(|point| point.ratio).collect()
    }

    /// The geometric mean of the ratios, if every module has one.
    pub fn mean(&self) -> Option<f64> {
        let ratios = self.ratios()?;
        Some((ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp())
    }
}
