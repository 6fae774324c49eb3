//! The results of a suite: for each metric and engine, one value per module.

use super::engine::Engine;

/// A number that reports show and targets bound.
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
    /// The instructions that compiling executes at 10 N, over those at N.
    InstructionGrowth,
    /// The memory that compiling takes at 10 N, over that at N.
    MemoryGrowth,
    /// The resident bytes for each live function.
    FunctionBytes,
    /// The bytes of code and metadata for each guard.
    GuardBytes,
    /// A loop's time with a poll, over its time without.
    PollCost,
    /// The accesses to the stack in one trip of a loop.
    HotSpills,
    /// The time of the Lox interpreter over that of its JIT.
    OverInterpreter,
    /// Node's time over that of the Lox JIT.
    OverNode,
    /// The time of Lua 5.4 over that of the Lox interpreter.
    OverLua,
    /// The `thrift` crate's time to encode a message, over that of the compiled codec.
    EncodeSpeed,
    /// The same for decoding.
    DecodeSpeed,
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
            Self::InstructionGrowth => "growth of instructions",
            Self::MemoryGrowth => "growth of memory",
            Self::FunctionBytes => "bytes a live function",
            Self::GuardBytes => "bytes a guard",
            Self::PollCost => "time with a poll",
            Self::HotSpills => "spills in the loop",
            Self::OverInterpreter => "speed over the interpreter",
            Self::OverNode => "speed over Node",
            Self::OverLua => "interpreter's speed over Lua",
            Self::EncodeSpeed => "encoding speed",
            Self::DecodeSpeed => "decoding speed",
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
    pub value: Option<f64>,
}

impl Figure {
    /// The one of `figures` that is `engine`'s `metric`.
    pub fn find(figures: &[Self], engine: Engine, metric: Metric) -> Option<&Self> {
        figures.iter().find(|figure| figure.engine == engine && figure.metric == metric)
    }

    /// The point for `module`.
    pub fn point(&self, module: &str) -> Option<&Point> {
        self.points.iter().find(|point| point.module == module)
    }

    /// The values, if every module has one.
    pub fn values(&self) -> Option<Vec<f64>> {
        self.points.iter().map(|point| point.value).collect()
    }

    /// The geometric mean of the values, if every module has one.
    pub fn mean(&self) -> Option<f64> {
        let values = self.values()?;
        Some((values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp())
    }
}
