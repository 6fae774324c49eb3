//! Figures and verdicts as Markdown tables, which read well in a terminal and paste into
//! the docs.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use super::engine::Engine;
use super::figure::{Figure, Metric, Point};
use super::targets::{Target, Verdict};

/// What `bench` has printed.
#[derive(Default)]
pub struct Report {
    /// The Markdown so far.
    pub text: String,
    /// A heading that is printed once there is something under it.
    heading: Option<String>,
}

/// A column of a table whose rows are `R`s.
pub struct Column<R> {
    header: &'static str,
    decimals: usize,
    cell: fn(&R) -> Option<f64>,
    metric: Option<Metric>,
}

impl<R> Column<R> {
    /// A column of numbers with so many decimals.
    pub const fn new(header: &'static str, decimals: usize, cell: fn(&R) -> Option<f64>) -> Self {
        Self { header, decimals, cell, metric: None }
    }

    /// The same column, as Davit's figure for `metric`.
    pub const fn judged(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }
}

impl Report {
    /// Starts a section.
    pub fn heading(&mut self, title: &str) {
        self.heading = Some(format!("## {title}\n\n"));
    }

    /// Prints a paragraph.
    pub fn note(&mut self, paragraph: impl Display) -> Result<()> {
        let text = format!("{}{paragraph}\n\n", self.heading.take().unwrap_or_default());
        self.text.push_str(&text);
        Ok(io::stdout().write_all(text.as_bytes())?)
    }

    /// Prints a table under its title.
    pub fn table(&mut self, title: &str, table: Table) -> Result<()> {
        self.note(title)?;
        self.note(table)
    }

    /// Prints a table of named `rows`, with `corner` above the names, and returns its judged columns.
    /// A table without a number is left out.
    pub fn columns<R>(
        &mut self,
        title: &str,
        corner: &str,
        rows: &[(String, R)],
        columns: &[Column<R>],
    ) -> Result<Vec<Figure>> {
        if !rows.iter().any(|(_, row)| columns.iter().any(|column| (column.cell)(row).is_some())) {
            return Ok(Vec::new());
        }
        let header = [corner].into_iter().chain(columns.iter().map(|column| column.header));
        let cells = |(name, row): &(String, R)| {
            let numbers = columns.iter().map(|column| number((column.cell)(row), column.decimals));
            [name.clone()].into_iter().chain(numbers).collect()
        };
        self.table(title, numeric_table(header, rows.iter().map(cells).collect()))?;

        let figure = |column: &Column<R>| {
            let point = |(name, row): &(String, R)| {
                let value = (column.cell)(row);
                Point { module: name.clone(), amount: value.unwrap_or(f64::NAN), value }
            };
            Some(Figure {
                metric: column.metric?,
                engine: Engine::Davit,
                points: rows.iter().map(point).collect(),
            })
        };
        Ok(columns.iter().filter_map(figure).collect())
    }
}

/// Appends the geometric mean of `rows` as a row, which leaves that mean as it is.
pub fn add_mean<const N: usize>(rows: &mut Vec<(String, [Option<f64>; N])>) {
    if !rows.is_empty() {
        let logs = |column: usize| rows.iter().map(|(_, row)| Some(row[column]?.ln())).sum::<Option<f64>>();
        let means = std::array::from_fn(|column| Some((logs(column)? / rows.len() as f64).exp()));
        rows.push(("geometric mean".into(), means));
    }
}

/// A table whose columns after the first hold numbers.
pub fn numeric_table(header: impl IntoIterator<Item: Display>, rows: Vec<Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

/// One metric: a row per module, and for each engine its amounts and its ratios. A mean
/// that lacks some modules says so.
pub fn figures(figures: &[Figure]) -> Table {
    let fullest = figures.iter().map(|figure| &figure.points[..]).max_by_key(|points| points.len());
    let modules: Vec<_> = fullest.unwrap_or_default().iter().map(|point| point.module.as_str()).collect();
    let mut header = vec!["module".to_owned()];
    let mut rows: Vec<_> = modules.iter().map(|&module| vec![module.to_owned()]).collect();
    let mut means = vec!["geometric mean".to_owned()];
    for figure in figures {
        let is_yardstick = figure.engine == Engine::Cranelift && figure.metric != Metric::TwoThreads;
        let mean = figure.mean().filter(|_| !is_yardstick);
        header.push(figure.engine.name());
        let count = figure.points.len();
        means.push(if count < modules.len() {
            format!("({count} of {})", modules.len())
        } else {
            String::new()
        });
        if mean.is_some() {
            header.push("ratio".into());
            means.push(number(mean, 3));
        }
        for (module, row) in modules.iter().zip(&mut rows) {
            let point = figure.point(module);
            row.push(number(point.map(|point| point.amount), 1));
            if mean.is_some() {
                row.push(number(point.and_then(|point| point.value), 2));
            }
        }
    }
    if header.iter().any(|cell| cell == "ratio") && rows.len() > 1 {
        rows.push(means);
    }
    numeric_table(header, rows)
}

/// A row per target.
pub fn verdicts(verdicts: &[Verdict]) -> Table {
    let mut table = Table::new();
    table
        .load_preset(ASCII_MARKDOWN)
        .set_header(["suite", "engine", "figure", "of", "target", "measured", "result"]);
    for verdict in verdicts {
        let Target { suite, engine, metric, scope, bound } = verdict.target;
        let result = if verdict.met() { "met" } else { "MISSED" };
        table.add_row([
            suite,
            engine.name().as_str(),
            metric.name(),
            &scope.to_string(),
            &bound.to_string(),
            &number(verdict.value, 3),
            result,
        ]);
    }
    table
}

fn number(value: Option<f64>, decimals: usize) -> String {
    value.map_or_else(|| "-".into(), |value| format!("{value:.decimals$}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_yardstick_has_no_ratios_and_gaps_are_shown() {
        let figure = |engine, points: &[(&str, f64, f64)]| {
            let point = |&(module, amount, ratio): &(&str, _, _)| Point {
                module: module.into(),
                amount,
                value: Some(ratio),
            };
            Figure { metric: Metric::CompileSpeed, engine, points: points.iter().map(point).collect() }
        };
        let davit = figure(Engine::Davit, &[("lua", 5.0, 4.0), ("zlib", 1.0, 9.0)]);
        let cranelift = figure(Engine::Cranelift, &[("lua", 20.0, 1.0), ("zlib", 9.0, 1.0)]);
        let winch = figure(Engine::Winch, &[("zlib", 3.0, 3.0)]);
        let expected = "\
| module         | davit | ratio | cranelift |    winch | ratio |
|----------------|-------|-------|-----------|----------|-------|
| lua            |   5.0 |  4.00 |      20.0 |        - |     - |
| zlib           |   1.0 |  9.00 |       9.0 |      3.0 |  3.00 |
| geometric mean |       | 6.000 |           | (1 of 2) | 3.000 |";
        assert_eq!(figures(&[davit, cranelift, winch]).to_string(), expected);
    }
}
