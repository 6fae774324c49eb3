//! The `latency` suite: one small function at a time, through the builder.

use anyhow::Result;

use super::Args;
use super::figure::{Figure, Metric};
use super::repeat::{self, Row};
use super::report::{Column, Report};
use crate::workloads::routine::Kind;

const COLUMNS: &[Column<Row>] = &[
    Column::new("davit (µs)", 2, |(_, pair)| pair.davit.compile_us.best()),
    Column::new("cranelift (µs)", 1, |(_, pair)| pair.cranelift.compile_us.best()),
    Column::new("ratio", 2, repeat::compile_speed).judged(Metric::CompileSpeed),
    Column::new("davit (bytes)", 0, |(_, pair): &Row| pair.davit.resident_bytes.best())
        .judged(Metric::FunctionBytes),
    Column::new("cranelift (bytes)", 0, |(_, pair)| pair.cranelift.resident_bytes.best()),
];

/// Measures functions of 10 and of 200 instructions.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    let rows = repeat::measure(Kind::Mixed, &[10, 200], &repeat::launchers(args, report)?, args)?;
    let title = "Time to build, compile and install a function, and memory for each live one";
    report.columns(title, "instructions", &rows, COLUMNS)
}
