//! Compares the engines on a list of Wasm modules: what to do with each module, and how
//! samples become figures.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fs_err as fs;
use wasmparser::{ExternalKind, Parser, Payload};

use super::Args;
use super::engine::{Engine, Job, Launcher, Peer};
use super::figure::{Figure, Metric, Point};
use super::measure::{Samples, measure};
use super::report::{self, Report};
use super::samples::Series;

/// Modules of this size and up are also compiled on two threads. In a smaller one, a few
/// big functions decide the speed-up.
const TWO_THREAD_BYTES: usize = 512 * 1024;

/// A module and what to measure on it.
pub struct Module {
    /// The file's name without `.wasm`.
    pub name: String,
    /// The file.
    pub path: PathBuf,
    /// What each engine does in each round.
    pub jobs: Vec<Job<'static>>,
    /// What a run must print, if that is known.
    pub expected: Option<Vec<u8>>,
}

impl Module {
    /// Inspects the module at `path`, and looks in `expected_folder` for its output.
    pub fn open(path: PathBuf, expected_folder: &Path, quick: bool) -> Result<Self> {
        let name = name_of(&path);
        let bytes = fs::read(&path)?;
        let (args, suffix) = if quick { (&["1"][..], "quick.expected") } else { (&[][..], "expected") };
        let mut jobs = vec![Job::Compile { threads: 1 }];
        if bytes.len() >= TWO_THREAD_BYTES {
            jobs.push(Job::Compile { threads: 2 });
        }
        if is_wasi_command(&bytes).with_context(|| format!("cannot parse {}", path.display()))? {
            jobs.push(Job::Run { args });
        }
        let expected = expected_folder.join(format!("{name}.{suffix}"));
        let expected = expected.is_file().then(|| fs::read(expected)).transpose()?;
        Ok(Self { name, path, jobs, expected })
    }
}

/// The name by which reports and `--only` know the module at `path`.
pub fn name_of(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether the module exports `_start` and imports nothing but WASI.
fn is_wasi_command(bytes: &[u8]) -> Result<bool> {
    let (mut starts, mut only_wasi) = (false, true);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload? {
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    only_wasi &= import?.module == "wasi_snapshot_preview1";
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    starts |= export.name == "_start" && export.kind == ExternalKind::Func;
                }
            }
            _ => {}
        }
    }
    Ok(starts && only_wasi)
}

/// One table of the report.
struct Quantity {
    title: &'static str,
    metric: Metric,
    series: fn(&Samples) -> &Series,
    /// The table's unit, in the unit of the series.
    unit: f64,
    /// The metric, from an engine's own samples and Cranelift's.
    ratio: fn(&Samples, Option<&Samples>) -> Option<f64>,
}

const QUANTITIES: &[Quantity] = &[
    Quantity {
        title: "Compile time on one thread (ms), and speed relative to Cranelift",
        metric: Metric::CompileSpeed,
        series: |samples| &samples.compile_ms,
        unit: 1.0,
        ratio: |own, cranelift| Some(cranelift?.compile_ms.best()? / own.compile_ms.best()?),
    },
    Quantity {
        title: "Run time (ms), and speed relative to Cranelift",
        metric: Metric::CodeSpeed,
        series: |samples| &samples.run_ms,
        unit: 1.0,
        ratio: |own, cranelift| Some(cranelift?.run_ms.best()? / own.run_ms.best()?),
    },
    Quantity {
        title: "Code size (KiB), and size relative to Cranelift",
        metric: Metric::CodeSize,
        series: |samples| &samples.code_bytes,
        unit: 1024.0,
        ratio: |own, cranelift| Some(own.code_bytes.best()? / cranelift?.code_bytes.best()?),
    },
    Quantity {
        title: "Peak memory while compiling on one thread (MiB), and relative to Cranelift",
        metric: Metric::PeakMemory,
        series: |samples| &samples.peak_rss_bytes,
        unit: 1024.0 * 1024.0,
        ratio: |own, cranelift| Some(own.peak_rss_bytes.best()? / cranelift?.peak_rss_bytes.best()?),
    },
    Quantity {
        title: "Compile time on two threads (ms), and speed-up over one",
        metric: Metric::TwoThreads,
        series: |samples| &samples.two_threads_ms,
        unit: 1.0,
        ratio: |own, _| Some(own.compile_ms.best()? / own.two_threads_ms.best()?),
    },
];

/// Measures `modules` on the `offered` engines, reports a table per quantity, and returns the figures.
pub fn compare(
    modules: &[Module],
    offered: &[Engine],
    args: &Args,
    report: &mut Report,
) -> Result<Vec<Figure>> {
    if modules.is_empty() {
        return Ok(Vec::new());
    }
    let launchers = Launcher::selected(offered, &[Peer::Wasmtime], args, report)?;
    let samples = measure(modules, &launchers, args.rounds.get())?;
    let engines: Vec<_> = launchers.iter().map(|launcher| launcher.engine).collect();

    report.note(format!("Best of at most {}.{}", args.rounds, noise(&samples).unwrap_or_default()))?;
    let mut all = Vec::new();
    for quantity in QUANTITIES {
        let figures = quantity.figures(modules, &engines, &samples);
        if !figures.is_empty() {
            report.table(quantity.title, report::figures(&figures))?;
        }
        all.extend(figures);
    }
    Ok(all)
}

impl Quantity {
    /// A figure per engine, or none if no module has this quantity.
    fn figures(&self, modules: &[Module], engines: &[Engine], samples: &[Vec<Samples>]) -> Vec<Figure> {
        let cranelift = engines.iter().position(|&engine| engine == Engine::Cranelift);
        let figures = engines.iter().enumerate().map(|(index, &engine)| {
            let points = modules.iter().zip(samples).filter_map(|(module, samples)| {
                let own = &samples[index];
                let amount = (self.series)(own).best()? / self.unit;
                let value = (self.ratio)(own, cranelift.map(|index| &samples[index]));
                Some(Point { module: module.name.clone(), amount, value })
            });
            Figure { metric: self.metric, engine, points: points.collect() }
        });
        figures.filter(|figure| !figure.points.is_empty()).collect()
    }
}

/// A sentence on how busy the machine was, if any time has several samples.
fn noise(samples: &[Vec<Samples>]) -> Option<String> {
    let times = samples.iter().flatten().flat_map(|s| [&s.compile_ms, &s.two_threads_ms, &s.run_ms]);
    let percents: Vec<_> = times.filter_map(Series::spread).map(|spread| (spread - 1.0) * 100.0).collect();
    let worst = percents.iter().copied().reduce(f64::max)?;
    let mean = percents.iter().sum::<f64>() / percents.len() as f64;
    Some(format!(" Median times exceed the best by {mean:.1}% on average, and by {worst:.1}% at most."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wasi_commands_are_run() {
        let is_command =
            |fields: &str| is_wasi_command(&wat::parse_str(format!("(module {fields})")).unwrap());
        let start = r#"(func (export "_start"))"#;
        let exit = r#"(import "wasi_snapshot_preview1" "proc_exit" (func (param i32)))"#;
        assert!(is_command(start).unwrap());
        assert!(is_command(&format!("{exit} {start}")).unwrap());
        assert!(!is_command(&format!(r#"(import "env" "f" (func)) {exit} {start}"#)).unwrap());
        assert!(!is_command(r#"(func (export "main"))"#).unwrap());
        assert!(!is_command(r#"(memory (export "_start") 1)"#).unwrap());
        assert!(is_wasi_command(b"not a module").is_err());
    }
}
