//! Runs the subject in every setting, and in one of them under every stress mode, and compares each run with the model's.

use super::compiled::{self, Engine, Subject};
use super::world::Script;
use super::{Program, interpreted};
use crate::fuzz::settings;
use anyhow::{Context, Result, ensure};
use davit_jit_runtime::{CallFlags, Countdown, Options, Stress};
use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::Arc;

/// The most runs in one setting that fail a guard, and that invalidate. Each of the latter compiles anew.
const GUARD_RUNS: u64 = 24;
const INVALIDATION_RUNS: u64 = 4;

pub fn judge(subject: &Program, model: &Program) -> Result<()> {
    let (seed, subject) = (subject.seed, Subject::new(subject)?);
    let random = fastrand::Rng::with_seed(seed);
    let mut judge = Judge { subject: &subject, model, expected: BTreeMap::new(), random };
    let chosen = judge.random.usize(..settings::all().count());
    let mut settings = settings::sampled(seed).enumerate();
    settings.try_for_each(|(index, (name, options))| judge.setting(options, index == chosen).context(name))
}

struct Judge<'a> {
    subject: &'a Subject<'a>,
    model: &'a Program,
    /// The model's events for each script so far.
    expected: BTreeMap<Script, Vec<String>>,
    random: fastrand::Rng,
}

impl Judge<'_> {
    fn setting(&mut self, options: Options, is_stressed: bool) -> Result<()> {
        let subject = self.subject;
        let engine = |stress| Engine::new(subject, Options { stress, ..options.clone() });
        let (none, countdown) = (Stress::default, Countdown::default());

        let mut plain = engine(none())?;
        self.compare(&mut plain).context("without stress")?;
        if !is_stressed {
            return Ok(());
        }
        let mut moving = engine(Stress { collect: Some(Arc::new(compiled::collect)), ..none() })?;
        self.compare(&mut moving).context("collecting at every safepoint")?;

        let mut failing = engine(Stress { fail_guards: Some(countdown.clone()), ..none() })?;
        self.sweep(&mut failing, &countdown, GUARD_RUNS).context("failing a guard")?;
        for (engine, name) in [(&mut plain, "without stress"), (&mut failing, "failing a guard")] {
            if self.random.bool() {
                self.attach(engine).context("attaching continuations")?;
                self.sweep(engine, &countdown, GUARD_RUNS)
                    .with_context(|| format!("with continuations, {name}"))?;
            }
        }

        let collect = self.random.bool().then(|| Arc::new(compiled::collect) as _);
        let mut invalidating = engine(Stress { invalidate: Some(countdown.clone()), collect, ..none() })?;
        self.sweep(&mut invalidating, &countdown, INVALIDATION_RUNS).context("invalidating")
    }

    /// Fires `countdown` at each of its events in turn, or at `most` of them that are spread over the run.
    fn sweep(&mut self, engine: &mut Engine<'_>, countdown: &Countdown, most: u64) -> Result<()> {
        let mut event = 0;
        for run in 0..most {
            event += 1 + if 2 * run < most { 0 } else { self.random.u64(..=event / 2 + 4) };
            countdown.set(event, 0);
            self.compare(engine).with_context(|| format!("at event {event}"))?;
            if countdown.is_pending() {
                break;
            }
        }
        Ok(())
    }

    /// Gives some exits a continuation, and some of those continuations another.
    fn attach(&mut self, engine: &mut Engine<'_>) -> Result<()> {
        let mut sites: Vec<_> =
            engine.module()?.funcs().flat_map(|func| func.exits().collect::<Vec<_>>()).collect();
        for _ in 0..sites.len().min(8) {
            let site = sites.swap_remove(self.random.usize(..sites.len()));
            let flags = if self.random.bool() { CallFlags::PRESERVES } else { CallFlags::empty() };
            sites.extend(engine.attach(&site, self.random.bool(), flags)?.func().exits());
        }
        Ok(())
    }

    fn compare(&mut self, engine: &mut Engine<'_>) -> Result<()> {
        let (found, script) = engine.run()?;
        let expected = match self.expected.entry(script) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let events = interpreted::run(self.model, new.key()).context("the model")?;
                new.insert(events)
            }
        };
        let same = found.iter().zip(&*expected).take_while(|(ours, theirs)| ours == theirs).count();
        let at = |events: &[String]| events.get(same).cloned().unwrap_or_else(|| "nothing".into());
        let before = found[same.saturating_sub(3)..same].join("\n    ");
        ensure!(
            found == *expected,
            "event {same} is\n    {}\nand not\n    {}\nafter\n    {before}",
            at(&found),
            at(expected)
        );
        Ok(())
    }
}
