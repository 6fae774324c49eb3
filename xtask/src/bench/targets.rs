//! The figures that Davit must reach, as data, and the judging of a run against them.

use std::fmt;

use self::Bound::{AtLeast, AtMost, Below};
use self::Scope::{Every, Mean, Module};
use super::engine::Engine::{self, Davit, DavitO0};
use super::figure::Figure;
use super::figure::Metric::{self, *};

const TARGETS: &[Target] = &[
    target("programs", Davit, CompileSpeed, Mean, AtLeast(10.0)),
    target("programs", Davit, CompileSpeed, Every, AtLeast(7.0)),
    target("programs", Davit, CodeSpeed, Mean, AtLeast(1.12)),
    target("programs", Davit, CodeSpeed, Every, AtLeast(0.95)),
    target("programs", Davit, CodeSize, Mean, AtMost(0.8)),
    target("programs", Davit, TwoThreads, Module("sqlite"), AtLeast(1.7)),
    target("programs", DavitO0, CompileSpeed, Mean, AtLeast(15.0)),
    target("programs", DavitO0, CodeSpeed, Mean, AtLeast(0.85)),
    target("simd", Davit, CompileSpeed, Mean, AtLeast(6.0)),
    target("simd", Davit, CodeSpeed, Mean, AtLeast(1.0)),
    target("large", Davit, CompileSpeed, Mean, AtLeast(10.0)),
    target("large", Davit, CompileSpeed, Every, AtLeast(7.0)),
    target("large", Davit, TwoThreads, Mean, AtLeast(1.8)),
    target("large", Davit, PeakMemory, Every, AtMost(0.5)),
    target("latency", Davit, CompileSpeed, Every, AtLeast(10.0)),
    target("latency", Davit, FunctionBytes, Module("10"), Below(1000.0)),
    target("growth", Davit, InstructionGrowth, Every, AtMost(13.0)),
    target("growth", Davit, MemoryGrowth, Every, AtMost(13.0)),
    target("growth", Davit, CompileSpeed, Every, AtLeast(5.0)),
    target("growth", Davit, CodeSpeed, Every, AtLeast(0.8)),
    target("guards", Davit, CompileSpeed, Every, AtLeast(20.0)),
    target("guards", Davit, GuardBytes, Every, AtMost(40.0)),
    target("guards", Davit, HotSpills, Module("poll"), AtMost(0.0)),
    target("guards", Davit, PollCost, Module("poll"), AtMost(1.15)),
    target("lox", Davit, OverInterpreter, Mean, AtLeast(5.0)),
    target("lox", Davit, OverNode, Mean, AtLeast(0.6)),
    target("lox", Davit, OverLua, Mean, AtLeast(0.5)),
    target("thrift", Davit, EncodeSpeed, Mean, AtLeast(4.0)),
    target("thrift", Davit, DecodeSpeed, Mean, AtLeast(2.5)),
];

const fn target(suite: &'static str, engine: Engine, metric: Metric, scope: Scope, bound: Bound) -> Target {
    Target { suite, engine, metric, scope, bound }
}

/// A bound on one of Davit's figures.
pub struct Target {
    /// The suite that measures it.
    pub suite: &'static str,
    /// Davit, at one of its levels.
    pub engine: Engine,
    /// The number that is bounded.
    pub metric: Metric,
    /// The modules that it speaks of.
    pub scope: Scope,
    /// The values that meet it.
    pub bound: Bound,
}

/// How a figure's values become the one number that is judged.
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
        let figure = Figure::find(figures, self.engine, self.metric)?;
        match (&self.scope, self.bound) {
            (Mean, _) => figure.mean(),
            (Every, AtLeast(_)) => figure.values()?.into_iter().reduce(f64::min),
            (Every, AtMost(_) | Below(_)) => figure.values()?.into_iter().reduce(f64::max),
            (Module(name), _) => figure.point(name)?.value,
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Mean => "geometric mean",
            Every => "worst row",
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
            |(module, ratio): (&str, f64)| Point { module: module.into(), amount: 0.0, value: Some(ratio) };
        Figure { metric: CodeSize, engine, points: ["a", "b"].into_iter().zip(ratios).map(point).collect() }
    }

    /// Whether a target is met when Davit's ratios on modules `a` and `b` are 2 and 8.
    fn met(metric: Metric, scope: Scope, bound: Bound) -> bool {
        let figures = [figure(Engine::Winch, [100.0, 100.0]), figure(Davit, [2.0, 8.0])];
        let target = Box::leak(Box::new(target("", Davit, metric, scope, bound)));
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
