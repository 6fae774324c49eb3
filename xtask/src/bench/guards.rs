//! The `guards` suite: what guards cost to compile and to keep, and what a poll costs a loop.

use anyhow::{Context, Result};
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, Register};

use super::Args;
use super::engine::Launcher;
use super::figure::{Figure, Metric};
use super::probe::{Request, Task};
use super::repeat::{self, Costs, Row};
use super::report::{Column, Report};
use super::samples::{Pair, Reference, Series, turns};
use crate::workloads::routine::{Kind, rounds};

/// The trips of the loop in one call.
const TRIPS: u32 = 10_000;

const TIMES: &[Column<Row>] = &[
    Column::new("davit", 2, |(count, pair)| each(&pair.davit.compile_us, *count)),
    Column::new("cranelift", 1, |(count, pair)| each(&pair.cranelift.compile_us, *count)),
    Column::new("ratio", 1, repeat::compile_speed).judged(Metric::CompileSpeed),
];

const SIZES: &[Column<Row>] = &[
    Column::new("davit's code", 1, |(count, pair)| each(&pair.davit.code_bytes, *count)),
    Column::new("its metadata", 1, |(count, pair)| each(&pair.davit.metadata_bytes, *count)),
    Column::new("both", 1, |(count, pair): &Row| all_bytes(&pair.davit, *count)).judged(Metric::GuardBytes),
    Column::new("cranelift", 1, |(count, pair)| all_bytes(&pair.cranelift, *count)),
];

const POLLS: &[Column<Pair<Loop>>] = &[
    Column::new("davit", 2, |pair| trip_ns(&pair.davit.plain_ms)),
    Column::new("polled", 2, |pair| trip_ns(&pair.davit.polled_ms)),
    Column::new("ratio", 3, |pair: &Pair<Loop>| pair.davit.slowdown()).judged(Metric::PollCost),
    Column::new("spills", 0, |pair: &Pair<Loop>| pair.davit.spills).judged(Metric::HotSpills),
    Column::new("cranelift", 2, |pair| trip_ns(&pair.cranelift.plain_ms)),
    Column::new("polled", 2, |pair| trip_ns(&pair.cranelift.polled_ms)),
    Column::new("ratio", 3, |pair| pair.cranelift.slowdown()),
    Column::new("spills", 0, |pair| pair.cranelift.spills),
];

/// Measures functions of 50, 500 and 5,000 guards, and the loop with and without its poll.
pub fn run(args: &Args, report: &mut Report) -> Result<Vec<Figure>> {
    let launchers = repeat::launchers(args, report)?;
    let rows = repeat::measure(Kind::Guards, &[50, 500, 5000], &launchers, args)?;
    let mut figures =
        report.columns("Time to build, compile and install (µs a guard)", "guards", &rows, TIMES)?;
    figures.extend(report.columns("Code and metadata (bytes a guard)", "guards", &rows, SIZES)?);
    if args.selects("poll") {
        let title = "A loop with 8 live references, without and with a poll (ns a trip)";
        figures.extend(report.columns(title, "loop", &[("poll".into(), loops(&launchers, args)?)], POLLS)?);
    }
    Ok(figures)
}

fn each(series: &Series, count: u32) -> Option<f64> {
    Some(series.best()? / f64::from(count))
}

fn all_bytes(costs: &Costs, count: u32) -> Option<f64> {
    Some(each(&costs.code_bytes, count)? + each(&costs.metadata_bytes, count)?)
}

/// The samples of one engine on the loop.
#[derive(Default)]
struct Loop {
    plain_ms: Series,
    polled_ms: Series,
    /// The accesses to the stack in each trip of the loop with the poll.
    spills: Option<f64>,
}

impl Loop {
    fn slowdown(&self) -> Option<f64> {
        Some(self.polled_ms.best()? / self.plain_ms.best()?)
    }
}

fn trip_ns(series: &Series) -> Option<f64> {
    Some(each(series, TRIPS)? * 1e6 / rounds(TRIPS) as f64)
}

fn loops(launchers: &[Launcher], args: &Args) -> Result<Pair<Loop>> {
    let probe = |launcher: &Launcher, task, kind| {
        let command = launcher.probe_command(Request { task, kind, size: TRIPS })?;
        launcher.observe(command, None).with_context(|| launcher.engine.name())
    };
    let (mut pair, mut reference) = (Pair::<Loop>::default(), Reference::new(None));
    for launcher in launchers {
        let code = probe(launcher, Task::Compile, Kind::PolledWalk)?.output;
        pair.of(launcher.engine).spills = Some(hot_spills(&code).context("the code has no loop")? as f64);
    }
    for round in 0..args.rounds.get() {
        for (_, launcher) in turns(launchers, round) {
            let Loop { plain_ms, polled_ms, .. } = pair.of(launcher.engine);
            for (kind, series) in [(Kind::Walk, plain_ms), (Kind::PolledWalk, polled_ms)] {
                let sample = probe(launcher, Task::Run, kind)?;
                series.push(sample.run_ms()?);
                reference.check(&launcher.engine.name(), sample.output)?;
            }
        }
    }
    Ok(pair)
}

/// Counts the instructions that touch the stack in the loop that the first backward branch closes.
/// Both compilers put cold code after that, and address their slots from `rsp`.
fn hot_spills(code: &[u8]) -> Option<usize> {
    let instructions: Vec<_> = Decoder::new(64, code, DecoderOptions::NONE).into_iter().collect();
    let goes_back = |inst: &&Instruction| {
        inst.mnemonic() != Mnemonic::Call && (1..=inst.ip()).contains(&inst.near_branch_target())
    };
    let last = instructions.iter().find(goes_back)?;
    let body = instructions.iter().filter(|inst| (last.near_branch_target()..last.ip()).contains(&inst.ip()));
    let on_stack = |inst: &&Instruction| {
        inst.memory_base() == Register::RSP || matches!(inst.mnemonic(), Mnemonic::Push | Mnemonic::Pop)
    };
    Some(body.filter(on_stack).count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_loops_own_accesses_to_the_stack_count() {
        let (push, store, load, ret) =
            (&[0x53][..], &[0x48, 0x89, 0x04, 0x24][..], &[0x48, 0x8b, 0x00][..], &[0xc3][..]);
        let jump_back = |bytes: u8| [0x75, (bytes + 2).wrapping_neg()];
        assert_eq!(hot_spills(&[push, store, load, &jump_back(3), ret, store].concat()), Some(0));
        assert_eq!(hot_spills(&[push, store, load, &jump_back(7), ret, store].concat()), Some(1));
        assert_eq!(hot_spills(&[push, store, ret].concat()), None);
    }
}
