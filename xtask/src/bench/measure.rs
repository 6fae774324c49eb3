//! Takes the samples: every engine on every module, interleaved, with outputs checked.
//!
//! A round goes through all the modules, and for each job starts the engines back to back,
//! beginning with a different one each round. A slow spell of the machine therefore costs
//! every engine alike, and seldom covers all the samples of one module.

use anyhow::{Context, Result, ensure};

use super::engine::{Engine, Job, Launcher, Sample};
use super::modules::Module;

/// The samples of one quantity.
#[derive(Clone, Default)]
pub struct Series(Vec<f64>);

impl Series {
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
    fn record(&mut self, job: Job, Sample { stats, .. }: &Sample) -> Result<()> {
        match job {
            Job::Compile { threads: 1 } => {
                self.compile_ms.0.push(stats.compile_ms);
                self.code_bytes.0.push(stats.code_bytes as f64);
                self.peak_rss_bytes.0.push(stats.peak_rss_bytes as f64);
            }
            Job::Compile { .. } => self.two_threads_ms.0.push(stats.compile_ms),
            Job::Run { .. } => {
                self.compile_ms.0.push(stats.compile_ms);
                self.run_ms.0.push(stats.run_ms.context("the statistics lack `run_ms`")?);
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
                for index in (round..round + launchers.len()).map(|turn| turn % launchers.len()) {
                    let launcher = &launchers[index];
                    take_sample(launcher, module, job, &mut samples[index], reference)
                        .with_context(|| format!("{} on {}", launcher.engine.name(), module.name))?;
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
    if samples.refused {
        return Ok(());
    }
    let sample = match launcher.sample(&module.path, job) {
        // Winch lacks parts of Wasm 2.0, such as `externref`, and no target rests on it.
        Err(error) if launcher.engine == Engine::Winch && samples.compile_ms.best().is_none() => {
            eprintln!("warning: winch cannot compile {}: {error:#}", module.name);
            samples.refused = true;
            return Ok(());
        }
        sample => sample?,
    };
    samples.record(job, &sample)?;
    match job {
        Job::Compile { .. } => Ok(()),
        Job::Run { .. } => reference.check(launcher.engine.name(), sample.output),
    }
}

/// The output that every run of a module must print, and who says so.
struct Reference(Option<(Vec<u8>, String)>);

impl Reference {
    fn new(expected: Option<Vec<u8>>) -> Self {
        Self(expected.map(|output| (output, "expected".into())))
    }

    /// Without an expected output, the first run sets it.
    fn check(&mut self, engine: &str, output: Vec<u8>) -> Result<()> {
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
