//! Shares a module's functions out among threads.
//!
//! Each thread takes the next function from one queue, builds it and compiles it. The queue has the
//! largest first, so that the threads end together; splitting a range, as rayon would by itself, can
//! leave a giant function for last. After a failure only lower ids are still compiled, so the error that
//! is reported is the same on any number of threads.

use crate::link::Compiled;
use crate::worker::{Recipe, Worker};
use crate::{Error, Threads};
use davit_ir_core::FuncId;
use davit_ir_ssa::{Builder, Source};
use rayon::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Compiles the functions `ids`, which ascend, and gives them in that order.
pub(crate) fn compile(
    recipe: &Arc<Recipe>,
    source: &dyn Source,
    ids: Vec<FuncId>,
) -> Result<Vec<Compiled>, Error> {
    let job = Job { recipe, source, ids };
    match &recipe.options.threads {
        _ if recipe.options.observer.is_some() => job.in_order(),
        Threads::Count(_) => job.in_order(),
        Threads::Current => job.in_current_pool(),
        Threads::Pool(pool) => pool.install(|| job.in_current_pool()),
    }
}

struct Job<'a> {
    recipe: &'a Arc<Recipe>,
    source: &'a dyn Source,
    ids: Vec<FuncId>,
}

impl Job<'_> {
    fn in_order(&self) -> Result<Vec<Compiled>, Error> {
        self.ids.iter().copied().map(self.compiler()).collect()
    }

    fn in_current_pool(&self) -> Result<Vec<Compiled>, Error> {
        if self.ids.len() < 2 || rayon::current_num_threads() < 2 {
            return self.in_order();
        }
        let mut queue = Vec::from_iter(0..self.ids.len());
        queue.sort_by_cached_key(|&index| usize::MAX - self.source.size_hint(self.ids[index]).unwrap_or(0));

        let results: Vec<_> = self.ids.iter().map(|_| OnceLock::new()).collect();
        let (next, first_failure) = (AtomicUsize::new(0), AtomicUsize::new(usize::MAX));
        let (threads, span) = (rayon::current_num_threads().min(queue.len()), tracing::Span::current());
        (0..threads).into_par_iter().with_max_len(1).for_each(|_| {
            let (_span, mut compile) = (span.enter(), self.compiler());
            while let Some(&index) = queue.get(next.fetch_add(1, Relaxed)) {
                if index < first_failure.load(Relaxed)
                    && results[index].get_or_init(|| compile(self.ids[index])).is_err()
                {
                    first_failure.fetch_min(index, Relaxed);
                }
            }
        });
        // Only functions above a failure are skipped, and collecting stops at that failure.
        results.into_iter().map_while(OnceLock::into_inner).collect()
    }

    /// Compiles functions with buffers of its own. They go when it does, so that the memory that the
    /// largest function took is free again before the module is linked.
    fn compiler(&self) -> impl FnMut(FuncId) -> Result<Compiled, Error> {
        let (mut worker, mut builder) = (Worker::default(), Builder::default());
        move |id| {
            worker.compile(
                self.recipe,
                &self.recipe.options.target,
                self.source,
                id,
                &mut builder,
                |builder| {
                    builder.begin(self.source.declarations(), id);
                    self.source.build(id, builder)
                },
            )
        }
    }
}
