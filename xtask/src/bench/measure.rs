//! Takes the samples: every engine on every module, interleaved, with outputs checked.
//!
//! A round goes through all the modules, and for each job starts the engines back to back,
//! beginning with a different one each round. A slow spell of the machine therefore costs
//! every engine alike, and seldom covers all the samples of one module.
//!
//! To bound the whole, an engine on which no target rests takes part in every third round only, and
//! one that has spent [`PATIENCE_MS`] on compiling a module does not compile it again. Two threads are
//! for Davit, and for one sample of Cranelift.

use anyhow::{Context, Result};

use super::engine::{Engine, Job, Launcher, Sample};
use super::modules::Module;
use super::samples::{Reference, Series, turns};

const PATIENCE_MS: f64 = 40_000.0;

/// Everything measured of one engine on one module.
#[derive(Clone, Default)]
pub struct Samples {
    /// Compile time on one thread.
    pub compile_ms: Series,
    /// Compile time on two threads.
    pub two_threads_ms: Series,
    /// Run time.
    pub run_ms: Series,
    /// Size of the machine code.
    pub code_bytes: Series,
    /// Peak memory of a process that compiles on one thread and does not run the module.
    pub peak_rss_bytes: Series,
    /// The engine cannot compile the module, so there are no samples.
    refused: bool,
}

impl Samples {
    /// Whether `engine`, whose samples these are, is to do `job` in this round.
    fn wants(&self, engine: Engine, job: Job, round: usize) -> bool {
        let worthwhile = match job {
            Job::Compile { threads: 1 } => round == 0 || self.compile_ms.total() < PATIENCE_MS,
            Job::Compile { .. } => engine == Engine::Davit || engine == Engine::Cranelift && round == 0,
            Job::Run { .. } => true,
        };
        worthwhile && !self.refused && (engine.is_judged() || round.is_multiple_of(3))
    }

    fn record(&mut self, engine: Engine, job: Job, sample: &Sample) -> Result<()> {
        let stats = &sample.stats;
        // Wasmer compiles a module once, and repeats that time.
        let is_repeated = engine == Engine::Llvm && self.compile_ms.best().is_some();
        if !is_repeated && matches!(job, Job::Compile { threads: 1 } | Job::Run { .. }) {
            self.compile_ms.push(stats.compile_ms);
        }
        match job {
            Job::Compile { threads: 1 } => {
                if engine.host().is_none() {
                    self.code_bytes.push(stats.code_bytes as f64);
                    self.peak_rss_bytes.push(stats.peak_rss_bytes as f64);
                }
            }
            Job::Compile { .. } => self.two_threads_ms.push(stats.compile_ms),
            Job::Run { .. } => self.run_ms.push(sample.run_ms()?),
        }
        Ok(())
    }
}

/// Returns the samples by module and then by launcher, or the first failure or wrong output.
pub fn measure(modules: &[Module], launchers: &[Launcher], rounds: usize) -> Result<Vec<Vec<Samples>>> {
    let mut samples = vec![vec![Samples::default(); launchers.len()]; modules.len()];
    let mut references: Vec<_> =
        modules.iter().map(|module| Reference::new(module.expected.clone())).collect();
    for round in 0..rounds {
        eprintln!("round {} of {rounds}", round + 1);
        for ((module, samples), reference) in modules.iter().zip(&mut samples).zip(&mut references) {
            for &job in &module.jobs {
                for (index, launcher) in turns(launchers, round) {
                    if samples[index].wants(launcher.engine, job, round) {
                        take_sample(launcher, module, job, &mut samples[index], reference)
                            .with_context(|| format!("{} on {}", launcher.engine.name(), module.name))?;
                    }
                }
            }
        }
    }
    Ok(samples)
}

fn take_sample(
    launcher: &Launcher,
    module: &Module,
    job: Job,
    samples: &mut Samples,
    reference: &mut Reference,
) -> Result<()> {
    let Launcher { engine, .. } = *launcher;
    let sample = match launcher.sample(&module.path, job) {
        // Winch lacks parts of Wasm 2.0, such as `externref`.
        Err(error) if !engine.is_judged() && samples.compile_ms.best().is_none() => {
            eprintln!("warning: {} cannot compile {}: {error:#}", engine.name(), module.name);
            samples.refused = true;
            return Ok(());
        }
        sample => sample?,
    };
    samples.record(engine, job, &sample)?;
    match job {
        Job::Compile { .. } => Ok(()),
        Job::Run { .. } => reference.check(&engine.name(), sample.output),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_compiles_and_unjudged_engines_get_fewer_rounds() {
        let (compile, run) = (Job::Compile { threads: 1 }, Job::Run { args: &[] });
        let rounds = |samples: &Samples, engine, job| {
            (0..5).filter(|&round| samples.wants(engine, job, round)).count()
        };
        let mut slow = Samples::default();
        slow.compile_ms.push(PATIENCE_MS);
        assert_eq!(rounds(&Samples::default(), Engine::Cranelift, compile), 5);
        assert_eq!(rounds(&Samples::default(), Engine::Winch, run), 2);
        assert_eq!([compile, run].map(|job| rounds(&slow, Engine::Cranelift, job)), [1, 5]);
    }
}
