//! The ways in which each generated program is compiled.

use davit_jit_runtime::{Cpu, OptLevel, Options, Pipeline, Target, Threads};

/// Every optimization level at every CPU level that this machine has, and once the thorough pipeline, with
/// checks on and no threads.
pub(super) fn all() -> impl Iterator<Item = (String, Options)> {
    let cpus = [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Cpu::host() >= Some(cpu));
    let levels = cpus.flat_map(|cpu| OptLevel::ALL.iter().map(move |&level| (cpu, level, false)));
    levels.chain([(Cpu::V2, OptLevel::Full, true)]).map(|(cpu, opt_level, is_thorough)| {
        let (target, threads) = (Target::new(cpu), Threads::Count(1));
        let (pipeline, note) =
            if is_thorough { (Pipeline::thorough(), ", thoroughly") } else { (Pipeline::default(), "") };
        let options = Options { opt_level, target, threads, pipeline, verify: true, ..Options::default() };
        (format!("compiled at {opt_level:?} for {cpu:?}{note}"), options)
    })
}

/// Like [`all`], with checks in the one setting that `seed` picks. They take as long as all else, and what a client
/// runs is compiled without them.
pub(super) fn sampled(seed: u64) -> impl Iterator<Item = (String, Options)> {
    let checked = fastrand::Rng::with_seed(!seed).usize(..all().count());
    all()
        .enumerate()
        .map(move |(index, (name, options))| (name, Options { verify: index == checked, ..options }))
}
