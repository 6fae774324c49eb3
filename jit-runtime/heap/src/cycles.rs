//! Finds counted objects that only keep each other alive, by trial deletion.
//!
//! Starting from the suspects, count the links that lead to each object. One whose `Arc` has more owners
//! than that is held from outside, and so is all that it reaches. The rest is garbage.
//!
//! Requires: while this runs, no link changes, and nobody follows one to make a new owner. Owners may be
//! cloned and dropped meanwhile, since an object with an owner outside is seen to have one.

use foldhash::fast::FixedState;
use indexmap::IndexMap;
use std::sync::Arc;

/// Every object that was reached, each with whether it is garbage. `links` shows each `Arc` that an object
/// holds. No count drops to zero before the result is dropped.
pub fn find<T>(
    suspects: impl IntoIterator<Item = Arc<T>>,
    links: impl Fn(&T, &mut dyn FnMut(&Arc<T>)),
) -> Vec<(Arc<T>, bool)> {
    // Each object has the number of its owners that are accounted for, which starts with the one here.
    let mut reached = IndexMap::<_, _, FixedState>::default();
    reached.extend(suspects.into_iter().map(|object| (Arc::as_ptr(&object), (object, 1))));
    let mut next = 0;
    while let Some(object) = reached.get_index(next).map(|(_, entry)| entry.0.clone()) {
        links(&object, &mut |to| reached.entry(Arc::as_ptr(to)).or_insert_with(|| (to.clone(), 1)).1 += 1);
        next += 1;
    }

    let mut garbage: Vec<_> =
        reached.values().map(|(object, known)| Arc::strong_count(object) == *known).collect();
    let mut pending: Vec<_> = (0..garbage.len()).filter(|&index| !garbage[index]).collect();
    while let Some(index) = pending.pop() {
        links(&reached[index].0, &mut |to| {
            let index = reached.get_index_of(&Arc::as_ptr(to)).expect("links do not change");
            pending.extend(std::mem::take(&mut garbage[index]).then_some(index));
        });
    }
    reached.into_values().map(|entry| entry.0).zip(garbage).collect()
}
