//! Figures and verdicts as Markdown tables, which read well in a terminal and paste into
//! the docs.

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Table};

use super::engine::Engine;
use super::figure::{Figure, Metric};
use super::targets::{Target, Verdict};

/// One metric: a row per module, and for each engine its amounts and its ratios.
pub fn figures(figures: &[Figure]) -> Table {
    let modules: Vec<_> =
        figures.iter().take(1).flat_map(|first| &first.points).map(|p| p.module.as_str()).collect();
    let mut header = vec!["module"];
    let mut rows: Vec<_> = modules.iter().map(|&module| vec![module.to_owned()]).collect();
    let mut means = vec!["geometric mean".to_owned()];
    for figure in figures {
        let is_yardstick = figure.engine == Engine::Cranelift && figure.metric != Metric::TwoThreads;
        let mean = figure.mean().filter(|_| !is_yardstick);
        header.push(figure.engine.name());
        means.push(String::new());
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
    fn the_yardstick_has_no_ratio_column() {
        let figure = |engine, points: [(f64, f64); 2]| {
            let point = |(module, (amount, ratio)): (&str, _)| Point {
                module: module.into(),
                amount,
                ratio: Some(ratio),
            };
            let points = ["lua", "zlib"].into_iter().zip(points).map(point).collect();
            Figure { metric: Metric::CompileSpeed, engine, points }
        };
        let davit = figure(Engine::Davit, [(5.0, 4.0), (1.0, 9.0)]);
        let cranelift = figure(Engine::Cranelift, [(20.0, 1.0), (9.0, 1.0)]);
        let expected = "\
| module         | davit | ratio | cranelift |
|----------------|-------|-------|-----------|
| lua            |   5.0 |  4.00 |      20.0 |
| zlib           |   1.0 |  9.00 |       9.0 |
| geometric mean |       | 6.000 |           |";
        assert_eq!(figures(&[davit, cranelift]).to_string(), expected);
    }
}
