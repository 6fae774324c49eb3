//! The `thrift` suite: the codec that `examples/thrift` compiles, against the Apache `thrift` crate.
//!
//! That crate's example `compare` holds both sides, checks that they agree and times them in turn.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::Args;
use super::engine::Engine;
use super::figure::{Figure, Metric};
use super::report::{self, Column, Report};
use super::samples::Series;
use crate::tool::{CARGO, checkout};

/// A line of `compare`: the bytes of a message, and four times in nanoseconds.
type Row = [Option<f64>; 5];

const COLUMNS: &[Column<Row>] = &[
    Column::new("bytes", 0, |row| row[0]),
    Column::new("davit encode", 0, |row| row[1]),
    Column::new("thrift encode", 0, |row| row[2]),
    Column::new("ratio", 2, |row: &Row| Some(row[2]? / row[1]?)).judged(Metric::EncodeSpeed),
    Column::new("davit decode", 0, |row| row[3]),
    Column::new("thrift decode", 0, |row| row[4]),
    Column::new("ratio", 2, |row: &Row| Some(row[4]? / row[3]?)).judged(Metric::DecodeSpeed),
];

const COMMAND: &str =
    "run --quiet --profile=whole-program --package=davit-example-thrift --example=compare --";

/// Measures every shape of message, in a fresh process for each round.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    if !args.selects_engine(Engine::Davit) {
        return Ok(Vec::new());
    }
    let mut samples = BTreeMap::<String, [Series; 5]>::new();
    for _ in 0..args.rounds.get() {
        let output = CARGO.run(checkout(), |cargo| {
            cargo.args(COMMAND.split(' ')).args(&args.only).args(args.davit_flags(args.level.as_deref()))
        })?;
        for line in String::from_utf8(output)?.lines() {
            let (name, row) = parse(line).with_context(|| format!("cannot read `{line}`"))?;
            samples
                .entry(name.into())
                .or_default()
                .iter_mut()
                .zip(row)
                .for_each(|(series, n)| series.push(n));
        }
    }
    let mut rows: Vec<_> =
        samples.into_iter().map(|(name, row)| (name, row.map(|series| series.best()))).collect();
    rows.sort_by_key(|(_, row)| row[0].map(|bytes| bytes as u64));
    report::add_mean(&mut rows);
    report.columns(
        "Time for a message (ns), and speed relative to the `thrift` crate",
        "shape",
        &rows,
        COLUMNS,
    )
}

fn parse(line: &str) -> Result<(&str, [f64; 5])> {
    let (name, numbers) = line.split_once(' ').context("it has no numbers")?;
    let numbers = numbers.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok((name, numbers.as_slice().try_into()?))
}
