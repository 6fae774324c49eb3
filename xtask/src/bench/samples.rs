//! What every suite does with its samples: taking turns, keeping the best, and checking outputs.

use anyhow::{Result, ensure};

use super::engine::Engine;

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

/// The engines and their indexes, in the order of this round.
pub fn turns<T>(engines: &[T], round: usize) -> impl Iterator<Item = (usize, &T)> {
    engines.iter().enumerate().cycle().skip(round).take(engines.len())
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
