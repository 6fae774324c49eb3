//! Frees code that callers can no longer reach, once no frame is in it.
//!
//! What is unlinked is *retired* with the present epoch, which then goes up. A thread announces the epoch
//! when it enters compiled code from outside, with a plain store; `membarrier` is the fence that this lacks.
//! It cannot come upon what was retired earlier, so that is free once every thread is outside or has
//! announced a later epoch.
//!
//! A thread that stays inside does not hold everything up: whenever its stack can be walked, because it is
//! this one or is parked, its activations take hold of the code of their frames and its epoch moves on.

use crate::activation::Activation;
use crate::registry::{REGISTRY, Registry};
use crate::threads::{Local, THREADS, ThreadId};
use davit_heap::{ForkLock, Held, synchronize_cores};
use foldhash::HashMap;
use std::any::Any;
use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

/// Code, or anything else that running code may be using.
pub type Retired = Arc<dyn Any + Send + Sync>;

/// The epoch of a thread that is outside compiled code.
pub(crate) const IDLE: u64 = u64::MAX;
/// How many frames a search may walk for each thing that is retired.
const FRAMES_PER_RETIREMENT: usize = 64;

static EPOCH: AtomicU64 = AtomicU64::new(0);
static QUEUE: ForkLock<Queue> = ForkLock::new(Queue { retired: VecDeque::new(), due: 0 });

struct Queue {
    /// By ascending epoch.
    retired: VecDeque<(u64, Retired)>,
    /// The length beyond which a search is worth its cost.
    due: usize,
}

/// Says that its thread is in compiled code, until it is dropped.
pub(crate) struct Announcement<'a>(&'a AtomicU64);

impl Local {
    #[inline]
    pub fn announce(&self) -> Announcement<'_> {
        self.epoch.store(EPOCH.load(Ordering::Acquire), Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
        Announcement(&self.epoch)
    }
}

impl Drop for Announcement<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(IDLE, Ordering::Release);
    }
}

/// Drops `unlinked`, which code that runs from now on cannot reach, once no thread can be using it. The
/// [`Owner`](crate::Owner) of a frame is kept for as long as the frame needs it.
pub fn retire(unlinked: Retired) {
    let is_due = QUEUE.with(|queue| {
        queue.retired.push_back((EPOCH.fetch_add(1, Ordering::AcqRel), unlinked));
        queue.retired.len() > queue.due
    });
    if is_due {
        reclaim();
    }
}

/// Whether anything that was retired is still waiting.
pub fn has_retired() -> bool {
    QUEUE.with(|queue| !queue.retired.is_empty())
}

/// Drops all that was retired and that no thread can be using. It waits for no thread.
pub fn reclaim() {
    thread_local! {
        /// Whether there is more to do, if this thread is reclaiming: a drop may retire something in turn.
        static AGAIN: Cell<Option<bool>> = const { Cell::new(None) };
    }
    struct Done;

    impl Drop for Done {
        fn drop(&mut self) {
            AGAIN.set(None);
        }
    }

    if AGAIN.replace(Some(true)).is_none() {
        let _done = Done;
        while AGAIN.replace(Some(false)) == Some(true) {
            drop(search());
        }
    }
}

/// Takes out what can be dropped, which must happen outside the lock.
fn search() -> Vec<Retired> {
    let (me, mut oldest) = (ThreadId::current(), EPOCH.load(Ordering::Acquire));
    let is_alone = THREADS.with(|threads| threads.members.iter().all(|member| member.thread == me));
    let is_fenced = is_alone || synchronize_cores();

    let (mut held, mut freed, mut walked) = (Held::lock(), Vec::new(), 0);
    let members = &THREADS.read(&held).members;
    let parked: Vec<_> = members.iter().filter(|member| member.parked).map(|member| member.thread).collect();
    for member in members.iter().filter(|member| member.world.is_none()) {
        let is_still = member.thread == me || parked.contains(&member.thread);
        // SAFETY: the thread is a member, and cannot stop being one or being parked during this section.
        let local = unsafe { member.thread.local() };
        // SAFETY: likewise.
        if !is_still || !unsafe { hold_frames(REGISTRY.read(&held), local, &mut freed, &mut walked) } {
            oldest = oldest.min(if is_fenced || is_still { local.epoch.load(Ordering::Acquire) } else { 0 });
        }
    }
    let queue = QUEUE.get(&mut held);
    let count = queue.retired.partition_point(|entry| entry.0 < oldest);
    freed.extend(queue.retired.drain(..count).map(|entry| entry.1));
    queue.due = 2 * queue.retired.len() + walked / FRAMES_PER_RETIREMENT;
    freed
}

/// Makes the thread's activations hold the code of their frames, and adds what they held before to `freed`.
/// Tells whether all the frames were found.
///
/// # Safety
///
/// The thread must be this one, or be parked.
unsafe fn hold_frames(
    registry: &Registry,
    thread: &Local,
    freed: &mut Vec<Retired>,
    walked: &mut usize,
) -> bool {
    // SAFETY: the caller's promise.
    for activation in unsafe { Activation::chain(thread.innermost.get()) } {
        let mut places = HashMap::default();
        // SAFETY: likewise.
        let complete = unsafe {
            activation.walk(registry, |frame| {
                *walked += 1;
                places.insert(frame.cursor.site() - frame.place.offset as usize, frame.place);
            })
        };
        if !complete {
            return false;
        }
        let holds = places.values().filter_map(|place| Some(place.owner()? as Retired)).collect();
        freed.extend(activation.holds.replace(Some(holds)).unwrap_or_default());
    }
    if thread.epoch.load(Ordering::Relaxed) != IDLE {
        thread.epoch.store(EPOCH.load(Ordering::Acquire), Ordering::Relaxed);
    }
    true
}
