//! C's structs by value and variadic calls, against the system's C compiler and C library.

mod agreement;
mod by_hand;
mod generate;
mod pages;

use davit_jit_runtime::{Cpu, Jit, OptLevel, Options, Target};

/// An engine for every optimization level at every CPU level that this machine has.
fn engines() -> impl Iterator<Item = Jit> {
    let cpus = [Cpu::V2, Cpu::V3].into_iter().filter(|&cpu| Cpu::host() >= Some(cpu));
    cpus.flat_map(|cpu| OptLevel::ALL.iter().map(move |&level| (cpu, level))).map(|(cpu, opt_level)| {
        let options = Options { opt_level, target: Target::new(cpu), verify: true, ..Options::default() };
        Jit::with_options(options).unwrap()
    })
}
