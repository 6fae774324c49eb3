//! The figures that Davit must reach, as data, and the judging of a run against them.

use std::fmt;

use self::Bound::{AtLeast, AtMost, Below};
use self::Scope::{Every, Mean, Module};
use super::engine::Engine;
use super::figure::Figure;
use super::figure::Metric::{self, CodeSize, CodeSpeed, CompileSpeed, PeakMemory, TwoThreads};

const TARGETS: &[Target] = &[
    Target { suite: "programs", metric: CompileSpeed, scope: Mean, bound: AtLeast(6.0) },
    Target { suite: "programs", metric: CodeSpeed, scope: Mean, bound: AtLeast(0.95) },
    Target { suite: "programs", metric: CodeSize, scope: Mean, bound: AtMost(1.0) },
    Target { suite: "programs", metric: TwoThreads, scope: Module("sqlite"), bound: AtLeast(1.7) },
    Target { suite: "large", metric: PeakMemory, scope: Every, bound: Below(1.0) },
];

/// A bound on one of Davit's figures.
pub struct Target {
    /// The suite that measures it.
    pub suite: &'static str,
    /// The ratio that is bounded.
    pub metric: Metric,
    /// The modules that it speaks of.
    pub scope: Scope,
    /// The values that meet it.
    pub bound: Bound,
}

/// How a figure's ratios become the one number that is judged.
pub enum Scope {
    /// Their geometric mean.
    Mean,
    /// The worst of them.
    Every,
    /// That of one module.
    Module(&'static str),
}

/// The values that meet a target.
#[derive(Clone, Copy)]
pub enum Bound {
    /// This or more.
    AtLeast(f64),
    /// This or less.
    AtMost(f64),
    /// Strictly less than this.
    Below(f64),
}

/// A target beside what a run measured.
pub struct Verdict {
    /// The target.
    pub target: &'static Target,
    /// The number judged, unless the run lacks it.
    pub value: Option<f64>,
}

impl Verdict {
    /// A target that was not measured is not met.
    pub fn met(&self) -> bool {
        self.value.is_some_and(|value| match self.target.bound {
            AtLeast(limit) => value >= limit,
            AtMost(limit) => value <= limit,
            Below(limit) => value < limit,
        })
    }
}

/// Judges every target of `suite` by its figures.
pub fn judge(suite: &str, figures: &[Figure]) -> Vec<Verdict> {
    let targets = TARGETS.iter().filter(|target| target.suite == suite);
    targets.map(|target| Verdict { target, value: target.value(figures) }).collect()
}

impl Target {
    fn value(&self, figures: &[Figure]) -> Option<f64> {
        let figure =
            figures.iter().find(|figure| figure.engine == Engine::Davit && figure.metric == self.metric)?;
        match (&self.scope, self.bound) {
            (Mean, _) => figure.mean(),
            (Every, AtLeast(_)) => figure.ratios()?.into_iter().reduce(f64::min),
            (Every, AtMost(_) | Below(_)) => figure.ratios()?.into_iter().reduce(f64::max),
            (Module(name), _) => figure.point(name)?.ratio,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Mean => "geometric mean",
            Every => "worst module",
            Module(name) => name,
        })
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            AtLeast(limit) => write!(f, "at least {limit}"),
            AtMost(limit) => write!(f, "at most {limit}"),
            Below(limit) => write!(f, "below {limit}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::SUITES;
    use super::super::figure::Point;
    use super::*;

    fn figure(engine: Engine, ratios: [f64; 2]) -> Figure {
        let point =
            |(module, ratio): (&str, f64)| Point { module: module.into(), amount: 0.0, ratio: Some(ratio) };
        Figure { metric: CodeSize, engine, points: ["a", "b"].into_iter().zip(ratios).map(point).collect() }
    }

    /// Whether a target is met when Davit's ratios on modules `a` and `b` are 2 and 8.
    fn met(metric: Metric, scope: Scope, bound: Bound) -> bool {
        let figures = [figure(Engine::Winch, [100.0, 100.0]), figure(Engine::Davit, [2.0, 8.0])];
        let target = Box::leak(Box::new(Target { suite: "", metric, scope, bound }));
        Verdict { value: target.value(&figures), target }.met()
    }

    #[test]
    fn the_mean_is_geometric() {
        assert!(met(CodeSize, Mean, AtLeast(3.99)));
        assert!(!met(CodeSize, Mean, AtLeast(4.01)));
    }

    #[test]
    fn the_worst_module_depends_on_the_bound() {
        assert!(met(CodeSize, Every, AtLeast(2.0)));
        assert!(!met(CodeSize, Every, AtLeast(2.1)));
        assert!(met(CodeSize, Every, AtMost(8.0)));
        assert!(!met(CodeSize, Every, Below(8.0)));
    }

    #[test]
    fn what_was_not_measured_is_missed() {
        assert!(met(CodeSize, Module("b"), AtLeast(8.0)));
        assert!(!met(CodeSize, Module("c"), AtLeast(0.0)));
        assert!(!met(CodeSpeed, Mean, AtLeast(0.0)));
    }

    #[test]
    fn every_target_belongs_to_a_suite() {
        for target in TARGETS {
            assert!(SUITES.iter().any(|suite| suite.name == target.suite), "{}", target.suite);
        }
    }
}
