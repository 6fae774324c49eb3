//! The `lox` suite: the same programs in Lox, compiled and interpreted, in JavaScript and in Lua.
//!
//! Times are by the wall clock, from the source text to the program's end, so compiling counts and starting the
//! process does not. Lua has no such clock, so the time of a process that does nothing is subtracted.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::engine::Engine;
use super::figure::{Figure, Metric};
use super::report::{self, Column, Report};
use super::samples::{Series, turns};
use super::{Args, child, folder, modules};
use crate::tool::checkout;

const ENGINES: [&str; 5] = ["davit", "interpreter", "node", "lua5.4", "luajit"];
/// The engines before this one are ours.
const FIRST_PEER: usize = 2;

/// The best time of each engine.
type Row = [Option<f64>; ENGINES.len()];

const COLUMNS: &[Column<Row>] = &[
    Column::new("davit", 1, |row| row[0]),
    Column::new("interpreter", 1, |row| row[1]),
    Column::new("node", 1, |row| row[2]),
    Column::new("lua 5.4", 1, |row| row[3]),
    Column::new("luajit", 1, |row| row[4]),
    Column::new("over interpreter", 2, |row: &Row| Some(row[1]? / row[0]?)).judged(Metric::OverInterpreter),
    Column::new("over node", 2, |row: &Row| Some(row[2]? / row[0]?)).judged(Metric::OverNode),
    Column::new("over luajit", 2, |row| Some(row[4]? / row[0]?)),
    Column::new("interpreter over lua", 2, |row: &Row| Some(row[3]? / row[1]?)).judged(Metric::OverLua),
];

/// Runs the file that is its argument, and prints the milliseconds that it took on standard error.
const TIME_JS: &str = "const text = fs.readFileSync(process.argv[1], 'utf8'); process.stdout.write('');
    const start = performance.now(); new Function(text)(); console.error(performance.now() - start);";

/// Measures every program in `tests/lox-benchmarks`.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    if !args.selects_engine(Engine::Davit) {
        return Ok(Vec::new());
    }
    let is_installed = |engine: &str| Command::new(engine).args(["-e", ""]).output().is_ok();
    let (engines, missing): (Vec<_>, Vec<_>) =
        (0..ENGINES.len()).partition(|&engine| engine < FIRST_PEER || is_installed(ENGINES[engine]));
    for engine in missing {
        report.note(format!("`{}` is not installed, and is left out.", ENGINES[engine]))?;
    }
    let mut rows = Vec::new();
    for path in folder::files(&checkout().join("tests/lox-benchmarks"), "lox")? {
        let name = modules::name_of(&path);
        if !args.selects(&name) {
            continue;
        }
        let (mut times, mut expected) = (<[Series; ENGINES.len()]>::default(), None);
        for (_, &engine) in (0..args.rounds.get()).flat_map(|round| turns(&engines, round)) {
            let (ms, output) = sample(ENGINES[engine], &path, args).with_context(|| name.clone())?;
            let expected = expected.get_or_insert_with(|| output.clone());
            ensure!(
                agree(expected, &output),
                "{name}: {} prints\n{output}instead of\n{expected}",
                ENGINES[engine]
            );
            times[engine].push(ms);
        }
        rows.push((name, times.map(|series| series.best())));
    }
    report::add_mean(&mut rows);
    report.columns("Time with compiling (ms), and relative speed", "program", &rows, COLUMNS)
}

/// The time and the output of one run.
fn sample(engine: &str, program: &Path, args: &Args) -> Result<(f64, String)> {
    let (ms, finished) = if ENGINES[..FIRST_PEER].contains(&engine) {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["run", "--stats"])
            .arg(program)
            .args((engine == "interpreter").then_some("--interpret"));
        command.args(args.davit_flags(args.level.as_deref()));
        let finished = child::run(&mut command, None)?;
        (finished.stats()?.run_ms, finished)
    } else if engine == "node" {
        let finished =
            child::run(Command::new(engine).args(["-e", TIME_JS]).arg(program.with_extension("js")), None)?;
        (finished.errors.trim().parse().ok(), finished)
    } else {
        let idle = child::run(Command::new(engine).args(["-e", ""]), None)?;
        let finished = child::run(Command::new(engine).arg(program.with_extension("lua")), None)?;
        (Some(finished.wall_ms - idle.wall_ms), finished)
    };
    Ok((ms.with_context(|| format!("{engine} printed no time"))?, String::from_utf8(finished.output)?))
}

/// Whether two outputs are the same numbers, to the 14 digits that Lua prints.
fn agree(a: &str, b: &str) -> bool {
    let close = |(a, b): (&str, &str)| {
        a.parse::<f64>()
            .ok()
            .zip(b.parse::<f64>().ok())
            .is_some_and(|(a, b)| (a - b).abs() <= 1e-13 * a.abs())
    };
    !a.is_empty() && a.lines().count() == b.lines().count() && a.lines().zip(b.lines()).all(close)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_agree_to_14_digits() {
        assert!(agree("0.3333333333333333\n18\n", "0.33333333333333\n18.0\n"));
        assert!(!agree("5702887\n", "5702888\n") && !agree("1\n", "1\n2\n") && !agree("nil\n", "nil\n"));
        assert!(!agree("", ""));
    }
}
