//! Takes the samples: every engine on every module, interleaved, with outputs checked.
//!
//! A round goes through all the modules, and for each job starts the engines back to back,
//! beginning with a different one each round. A slow spell of the machine therefore costs
//! every engine alike, and seldom covers all the samples of one module.
//!
//! To bound the whole, an engine on which no target rests takes part in every third round only, and
//! one that has spent [`PATIENCE_MS`] on compiling a module does not compile it again. Two threads are
//! for Davit, and for one sample of Cranelift.

use anyhow::{Context, Result, ensure};

use super::engine::{Engine, Job, Launcher, Sample};
use super::modules::Module;

const PATIENCE_MS: f64 = 10_000.0;

/// The samples of one quantity.
#[derive(Clone, Default)]
pub struct Series(Vec<f64>);

impl Series {
    /// Adds a sample.
    pub fn push(&mut self, sample: f64) {
        self.0.push(sample);
    }

    /// The sum of the samples.
    pub fn total(&self) -> f64 {
        self.0.iter().sum()
    }

    /// The least sample. The work is deterministic and noise only adds to it, so this is
    /// the steadiest estimate on a busy machine.
    pub fn best(&self) -> Option<f64> {
        self.0.iter().copied().reduce(f64::min)
    }

    /// The median over the best, if there is more than one sample.
    pub fn spread(&self) -> Option<f64> {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        (sorted.len() > 1).then(|| sorted[sorted.len() / 2] / sorted[0])
    }
}

/// What a suite with two engines has measured of each.
#[derive(Default)]
pub struct Pair<T> {
    /// Davit's samples.
    pub davit: T,
    /// Cranelift's samples.
    pub cranelift: T,
}

impl<T> Pair<T> {
    /// The samples of `engine`.
    pub fn of(&mut self, engine: Engine) -> &mut T {
        if engine.is_davit() { &mut self.davit } else { &mut self.cranelift }
    }

    /// Cranelift's best of the `times` over Davit's.
    pub fn speed(&self, times: fn(&T) -> &Series) -> Option<f64> {
        Some(times(&self.cranelift).best()? / times(&self.davit).best()?)
    }
}

/// The launchers and their indexes, in the order of this round.
pub fn turns(launchers: &[Launcher], round: usize) -> impl Iterator<Item = (usize, &Launcher)> {
    launchers.iter().enumerate().cycle().skip(round).take(launchers.len())
}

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
        match job {
            Job::Compile { threads: 1 } => {
                self.compile_ms.push(stats.compile_ms);
                if engine.host().is_none() {
                    self.code_bytes.push(stats.code_bytes as f64);
                    self.peak_rss_bytes.push(stats.peak_rss_bytes as f64);
                }
            }
            Job::Compile { .. } => self.two_threads_ms.push(stats.compile_ms),
            Job::Run { .. } => {
                self.compile_ms.push(stats.compile_ms);
                self.run_ms.push(sample.run_ms()?);
            }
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

/// The output that every run of a module must print, and who says so.
pub struct Reference(Option<(Vec<u8>, String)>);

impl Reference {
    /// A reference that no run has met yet.
    pub fn new(expected: Option<Vec<u8>>) -> Self {
        Self(expected.map(|output| (output, "expected".into())))
    }

    /// Without an expected output, the first run sets it.
    pub fn check(&mut self, engine: &str, output: Vec<u8>) -> Result<()> {
        let (wanted, source) =
            self.0.get_or_insert_with(|| (output.clone(), format!("{engine} first printed")));
        let text = String::from_utf8_lossy;
        ensure!(output == *wanted, "wrong output\n{source}: {:?}\ngot: {:?}", text(wanted), text(&output));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outliers_move_neither_the_best_nor_the_spread() {
        let series = Series(vec![900.0, 5.0, 4.0, 4.5, 800.0]);
        assert_eq!((series.best(), series.spread()), (Some(4.0), Some(1.25)));
        assert_eq!(Series(vec![4.0]).spread(), None);
        assert_eq!(Series::default().best(), None);
    }

    #[test]
    fn slow_compiles_and_unjudged_engines_get_fewer_rounds() {
        let (compile, run) = (Job::Compile { threads: 1 }, Job::Run { args: &[] });
        let rounds = |samples: &Samples, engine, job| {
            (0..5).filter(|&round| samples.wants(engine, job, round)).count()
        };
        let slow = Samples { compile_ms: Series(vec![PATIENCE_MS]), ..Samples::default() };
        assert_eq!(rounds(&Samples::default(), Engine::Cranelift, compile), 5);
        assert_eq!(rounds(&Samples::default(), Engine::Winch, run), 2);
        assert_eq!([compile, run].map(|job| rounds(&slow, Engine::Cranelift, job)), [1, 5]);
    }

    #[test]
    fn an_expected_output_binds_the_first_run_too() {
        let mut reference = Reference::new(Some(b"42\n".into()));
        let error = reference.check("davit", b"41\n".into()).unwrap_err();
        assert_eq!(error.to_string(), "wrong output\nexpected: \"42\\n\"\ngot: \"41\\n\"");
        assert!(reference.check("davit", b"42\n".into()).is_ok());
    }

    #[test]
    fn without_one_the_engines_must_agree() {
        let mut reference = Reference::new(None);
        assert!(reference.check("winch", b"a".into()).is_ok());
        assert!(reference.check("cranelift", b"a".into()).is_ok());
        assert!(
            reference.check("davit", b"b".into()).unwrap_err().to_string().contains("winch first printed")
        );
    }
}
