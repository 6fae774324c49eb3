//! Makes a failing record smaller while it still fails.
//!
//! Parts are visited from the root down, so that whole functions go before their instructions are
//! looked at. Runs of parts, and then of numbers, are removed or zeroed in ever shorter lengths. Every
//! accepted edit shortens the record or lowers a number, so the search ends.

use super::choices::Part;

/// Edits `record` until no edit leaves it failing. `fails` gives `None` to stop early.
pub fn shrink(record: &mut Vec<Part>, fails: impl FnMut(&[Part]) -> Option<bool>) {
    let mut search = Search { record, fails, progress: true };
    while std::mem::take(&mut search.progress) {
        if search.each_part(Search::prune).and_then(|()| search.each_part(Search::lower)).is_none() {
            break;
        }
    }
}

struct Search<'a, F> {
    record: &'a mut Vec<Part>,
    fails: F,
    progress: bool,
}

impl<F: FnMut(&[Part]) -> Option<bool>> Search<'_, F> {
    fn each_part(&mut self, visit: fn(&mut Self, usize) -> Option<()>) -> Option<()> {
        let mut queue = std::collections::VecDeque::from([0]);
        while let Some(part) = queue.pop_front() {
            visit(self, part)?;
            queue.extend(self.record[part].parts.iter().rev());
        }
        Some(())
    }

    fn prune(&mut self, part: usize) -> Option<()> {
        for run in runs(self.record[part].parts.len()) {
            if run.end <= self.record[part].parts.len() {
                self.attempt(part, |part| drop(part.parts.drain(run)))?;
            }
        }
        Some(())
    }

    fn lower(&mut self, part: usize) -> Option<()> {
        for run in runs(self.record[part].numbers.len()) {
            if self.record[part].numbers[run.clone()].iter().any(|&number| number != 0) {
                self.attempt(part, |part| part.numbers[run].fill(0))?;
            }
        }
        Some(())
    }

    fn attempt(&mut self, part: usize, edit: impl FnOnce(&mut Part)) -> Option<()> {
        let old = self.record[part].clone();
        edit(&mut self.record[part]);
        let verdict = (self.fails)(self.record);
        if verdict == Some(true) {
            self.progress = true;
        } else {
            self.record[part] = old;
        }
        verdict.map(drop)
    }
}

/// The whole of `0..len`, then its halves, and so on down to single indices, each size from the end.
fn runs(len: usize) -> impl Iterator<Item = std::ops::Range<usize>> {
    let sizes = std::iter::successors(Some(len.max(1)), |&size| (size > 1).then(|| size.div_ceil(2)));
    sizes.flat_map(move |size| (0..len).step_by(size).rev().map(move |start| start..len.min(start + size)))
}

#[cfg(test)]
mod tests {
    use crate::fuzz::{Choices, Input};

    #[test]
    fn only_what_the_failure_needs_remains() {
        let generate =
            |c: &Choices| -> Vec<_> { c.parts(99).iter().map(|c| (c.below(9), c.below(5))).collect() };
        let fails = |pairs: Vec<(usize, usize)>| pairs.iter().filter(|pair| pair.1 == 3).count() >= 2;
        let replay = |record: &[_]| generate(&Choices::new(Input::Record(record.to_vec())));
        let found = (0..).map(|seed| Choices::new(Input::Seed(seed))).find(|c| fails(generate(c)));
        let mut record = found.unwrap().record();
        super::shrink(&mut record, |record| Some(fails(replay(record))));
        assert_eq!(replay(&record), [(0, 3), (0, 3)]);
    }
}
