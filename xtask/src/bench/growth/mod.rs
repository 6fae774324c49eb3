//! The `growth` suite: how the cost of compiling each shape rises from N to 10 N.
//!
//! Instructions and memory are counted beyond those of the same shape at size 1, since the fixed cost of a
//! process would flatter their growth. Times against Cranelift are taken one process at a time; the
//! rest, which takes long or is not judged, is shared among the cores afterwards.

pub mod tools;

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::Args;
use super::child::{self, CutOff};
use super::engine::{Engine, Job, Launcher, Peer};
use super::figure::{Figure, Metric};
use super::probe::{Request, Task};
use super::report::{Column, Report};
use super::samples::{Pair, Reference, Series, turns};
use crate::stats::millis;
use crate::workloads::{Form, SHAPES, Shape};

/// A compiler that has taken this long is stopped, and counts as having finished.
const CUT_OFF: Duration = Duration::from_secs(30);
/// Once an engine has compiled a program for this long in all, it gets no further rounds.
const PATIENCE_MS: f64 = 1000.0;

const COSTS: &[Column<Row>] = &[
    Column::new("N", 0, |row| Some(row.size.into())),
    Column::new("instructions (M)", 1, |row| Some(row.instructions?[0] / 1e6)),
    Column::new("growth", 2, |row: &Row| growth(row.instructions?)).judged(Metric::InstructionGrowth),
    Column::new("memory (MiB)", 1, |row| Some(row.memory?[0] / f64::from(1 << 20))),
    Column::new("growth", 2, |row: &Row| growth(row.memory?)).judged(Metric::MemoryGrowth),
];

const COMPILE_TIMES: &[Column<Row>] = &[
    Column::new("davit, N", 1, |row| row.small.davit.compile_ms.best()),
    Column::new("cranelift, N", 1, |row| row.small.cranelift.compile_ms.best()),
    Column::new("davit, 10 N", 1, |row| row.large.davit.compile_ms.best()),
    Column::new("cranelift, 10 N", 1, |row| row.large.cranelift.compile_ms.best()),
    Column::new("ratio", 2, |row: &Row| row.large.speed(|times| &times.compile_ms))
        .judged(Metric::CompileSpeed),
];

const RUN_TIMES: &[Column<Row>] = &[
    Column::new("davit", 1, |row| row.small.davit.run_ms.best()),
    Column::new("cranelift", 1, |row| row.small.cranelift.run_ms.best()),
    Column::new("ratio", 2, |row: &Row| row.small.speed(|times| &times.run_ms)).judged(Metric::CodeSpeed),
];

/// Everything measured of one shape.
struct Row {
    size: u32,
    small: Pair<Times>,
    large: Pair<Times>,
    /// Davit's at N and 10 N.
    instructions: Option<[f64; 2]>,
    /// Likewise, in bytes.
    memory: Option<[f64; 2]>,
}

#[derive(Default)]
struct Times {
    compile_ms: Series,
    run_ms: Series,
}

/// A shape at one size.
struct Subject {
    form: Form,
    size: u32,
    path: PathBuf,
}

/// Measures the shapes.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    let shapes: Vec<_> = SHAPES.iter().filter(|shape| args.selects(shape.name)).collect();
    let peer = |shape: &&Shape| match shape.form {
        Form::Wasm(_) => Peer::Wasmtime,
        Form::Routine(_) => Peer::CraneliftJit,
    };
    let mut peers: Vec<_> = shapes.iter().map(peer).collect();
    peers.dedup();
    let launchers = Launcher::selected(&[Engine::Davit, Engine::Cranelift], &peers, args, report)?;
    if launchers.is_empty() {
        return Ok(Vec::new());
    }

    let (mut rows, mut subjects) = (Vec::new(), Vec::new());
    for shape in shapes {
        eprintln!("timing {}", shape.name);
        let [size, tenfold] = shape.sizes();
        let subject = |size| shape.save(size).map(|path| Subject { form: shape.form, size, path });
        let [_, small, large] = subjects.push_mut([subject(1)?, subject(size)?, subject(tenfold)?]);
        let (small, large) = (small.times(&launchers, args, report)?, large.times(&launchers, args, report)?);
        rows.push((shape.name.to_owned(), Row { size, small, large, instructions: None, memory: None }));
    }
    let tools = match launchers.iter().find(|launcher| launcher.engine == Engine::Davit) {
        Some(davit) if !rows.is_empty() => Some(count(davit, &mut rows, &subjects, report)?),
        _ => None,
    };

    let mut figures =
        report.columns("Davit's cost of compiling at N, and its growth to 10 N", "shape", &rows, COSTS)?;
    figures.extend(report.columns("Compile time (ms), and speed at 10 N", "shape", &rows, COMPILE_TIMES)?);
    figures.extend(report.columns("Run time at N (ms), and speed", "shape", &rows, RUN_TIMES)?);
    if let Some(tools) = tools {
        report.table("The tools' time at 10 N (ms), and its growth from N", tools::table(tools))?;
    }
    Ok(figures)
}

/// Fills in Davit's instructions and memory, and returns the rows of the tools' table.
fn count(
    davit: &Launcher,
    rows: &mut [(String, Row)],
    subjects: &[[Subject; 3]],
    report: &mut Report,
) -> Result<Vec<Vec<String>>> {
    let has_valgrind = child::version("valgrind").is_some();
    if !has_valgrind {
        report.note("Instructions are not counted, as `valgrind` is missing: on Debian, run `apt-get install valgrind`.")?;
    }
    let count_one = |((name, row), subjects): (&mut (String, Row), &[Subject; 3])| {
        eprintln!("counting {name}");
        row.memory = Some(beyond_least(subjects, |subject| subject.peak_bytes(davit))?);
        row.instructions = has_valgrind
            .then(|| beyond_least(subjects, |subject| subject.instructions(davit)))
            .transpose()?;
        tools::row(name, davit, &subjects[1], &subjects[2]).with_context(|| format!("the tools on {name}"))
    };
    rows.par_iter_mut().zip(subjects).with_max_len(1).map(count_one).collect()
}

fn beyond_least(
    [least, small, large]: &[Subject; 3],
    cost: impl Fn(&Subject) -> Result<f64>,
) -> Result<[f64; 2]> {
    let fixed = cost(least)?;
    Ok([cost(small)? - fixed, cost(large)? - fixed])
}

fn growth([small, large]: [f64; 2]) -> Option<f64> {
    (small > 0.0).then(|| large / small)
}

impl Subject {
    fn command(&self, launcher: &Launcher, runs: bool) -> Result<Command> {
        let (job, task) = if runs {
            (Job::Run { args: &[] }, Task::Run)
        } else {
            (Job::Compile { threads: 1 }, Task::Compile)
        };
        match self.form {
            Form::Wasm(_) => launcher.module_command(&self.path, job),
            Form::Routine(kind) => launcher.probe_command(Request { task, kind, size: self.size }),
        }
    }

    /// Compiles and runs it on each engine, all of which must print the same.
    fn times(&self, launchers: &[Launcher], args: &Args, report: &mut Report) -> Result<Pair<Times>> {
        let (mut pair, mut reference) = (Pair::<Times>::default(), Reference::new(None));
        let file = self.path.file_name().unwrap_or_default().display();
        for (_, launcher) in (0..args.rounds.get()).flat_map(|round| turns(launchers, round)) {
            let (times, name) = (pair.of(launcher.engine), launcher.engine.name());
            if times.compile_ms.total() >= PATIENCE_MS {
                continue;
            }
            match launcher.observe(self.command(launcher, true)?, Some(CUT_OFF)) {
                Err(error) if error.is::<CutOff>() && launcher.engine == Engine::Cranelift => {
                    report.note(format!("On {file}, {name} was {error}."))?;
                    times.compile_ms.push(millis(CUT_OFF));
                }
                sample => sample
                    .and_then(|sample| {
                        times.compile_ms.push(sample.stats.compile_ms);
                        times.run_ms.push(sample.run_ms()?);
                        reference.check(&name, sample.output)
                    })
                    .with_context(|| format!("{name} on {file}"))?,
            }
        }
        Ok(pair)
    }

    fn peak_bytes(&self, davit: &Launcher) -> Result<f64> {
        let mut peaks = [0; 3];
        for peak in &mut peaks {
            *peak = davit.observe(self.command(davit, false)?, None)?.stats.peak_rss_bytes;
        }
        // The kernel maps the executable in runs of pages, so the peak strays both ways.
        peaks.sort_unstable();
        Ok(peaks[1] as f64)
    }

    fn instructions(&self, davit: &Launcher) -> Result<f64> {
        let (compile, profile) = (self.command(davit, false)?, tempfile::NamedTempFile::new()?);
        let mut valgrind = Command::new("valgrind");
        valgrind
            .args(["--tool=cachegrind", "--cache-sim=no"])
            .arg(format!("--cachegrind-out-file={}", profile.path().display()));
        child::run(valgrind.arg(compile.get_program()).args(compile.get_args()), None)?;
        let profile = fs_err::read_to_string(profile.path())?;
        let count = profile.lines().find_map(|line| line.strip_prefix("summary:")?.trim().parse().ok());
        count.context("cachegrind's profile has no summary")
    }
}
