//! The ways in which each generated program is compiled.

use davit_jit_runtime::{Cpu, OptLevel, Options, Target, Threads};

/// Every optimization level at every CPU level that this machine has, with checks on and no threads.
pub(super) fn all() -> impl Iterator<Item = (String, Options)> {
    let cpus = [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Cpu::host() >= Some(cpu));
    cpus.flat_map(|cpu| OptLevel::ALL.iter().map(move |&level| (cpu, level))).map(|(cpu, opt_level)| {
        let (target, threads) = (Target::new(cpu), Threads::Count(1));
        let options = Options { opt_level, target, threads, verify: true, ..Options::default() };
        (format!("compiled at {opt_level:?} for {cpu:?}"), options)
    })
}
