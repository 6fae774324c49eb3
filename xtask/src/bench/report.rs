//! Figures and verdicts as Markdown tables, which read well in a terminal and paste into
//! the docs.

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use super::engine::Engine;
use super::figure::{Figure, Metric};
use super::targets::{Target, Verdict};

/// One metric: a row per module, and for each engine its amounts and its ratios. A mean
/// that lacks some modules says so.
pub fn figures(figures: &[Figure]) -> Table {
    let fullest = figures.iter().map(|figure| &figure.points[..]).max_by_key(|points| points.len());
    let modules: Vec<_> = fullest.unwrap_or_default().iter().map(|point| point.module.as_str()).collect();
    let mut header = vec!["module"];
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
            header.push("ratio");
            means.push(number(mean, 3));
        }
        for (module, row) in modules.iter().zip(&mut rows) {
            let point = figure.point(module);
            row.push(number(point.map(|point| point.amount), 1));
            if mean.is_some() {
                row.push(number(point.and_then(|point| point.ratio), 2));
            }
        }
    }
    if header.contains(&"ratio") && rows.len() > 1 {
        rows.push(means);
    }
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(header).add_rows(rows);
    table.column_iter_mut().skip(1).for_each(|column| column.set_cell_alignment(CellAlignment::Right));
    table
}

/// A row per target.
pub fn verdicts(verdicts: &[Verdict]) -> Table {
    let mut table = Table::new();
    table.load_preset(ASCII_MARKDOWN).set_header(["suite", "figure", "of", "target", "measured", "result"]);
    for verdict in verdicts {
        let Target { suite, metric, scope, bound } = verdict.target;
        let result = if verdict.met() { "met" } else { "MISSED" };
        table.add_row([
            suite,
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
    use super::super::figure::Point;
    use super::*;

    #[test]
    fn the_yardstick_has_no_ratios_and_gaps_are_shown() {
        let figure = |engine, points: &[(&str, f64, f64)]| {
            let point = |&(module, amount, ratio): &(&str, _, _)| Point {
                module: module.into(),
                amount,
                ratio: Some(ratio),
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
