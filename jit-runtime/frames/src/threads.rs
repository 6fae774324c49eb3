//! The threads that run compiled code or use a world, and how they wait for each other.
//!
//! A thread's stack may be read by another only while it is *parked*, and it leaves that state in a
//! section of the lock. In the child of a `fork`, all threads but one are struck off.

use crate::activation::Activation;
use crate::reclaim::IDLE;
use crate::roots::Rooted;
use crate::world::{World, WorldId};
use davit_heap::ForkLock;
use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

pub(crate) static THREADS: ForkLock<Threads> =
    ForkLock::new(Threads { members: Vec::new(), stops: Vec::new(), waiting: false, watches_forks: false });

/// A futex that counts the changes to [`THREADS`] that some thread was waiting for.
static CHANGES: AtomicU32 = AtomicU32::new(0);

/// What other threads need to know of one thread.
pub(crate) struct Local {
    pub innermost: Cell<*const Activation>,
    pub rooted: Cell<*const Rooted>,
    /// The code that it runs was reachable at this epoch or later, or is held by its activations.
    pub epoch: AtomicU64,
}

impl Local {
    #[inline]
    pub fn with<T>(work: impl FnOnce(&Self) -> T) -> T {
        thread_local! {
            static LOCAL: Local = const {
                Local { innermost: Cell::new(ptr::null()), rooted: Cell::new(ptr::null()), epoch: AtomicU64::new(IDLE) }
            };
        }
        // SAFETY: the value has no destructor, so it lasts as long as this thread.
        work(unsafe { &*LOCAL.with(ptr::from_ref) })
    }
}

/// A thread, by the address of its [`Local`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ThreadId(usize);

impl ThreadId {
    pub fn current() -> Self {
        Self(Local::with(|local| ptr::from_ref(local) as usize))
    }

    /// # Safety
    ///
    /// The thread must be a member for `'a`, and only its epoch may be used unless it is this one or is parked.
    pub unsafe fn local<'a>(self) -> &'a Local {
        // SAFETY: a thread is struck off before it ends.
        unsafe { &*(self.0 as *const Local) }
    }
}

pub(crate) struct Threads {
    pub members: Vec<Member>,
    /// The worlds that are stopped or stopping, each with the thread that asked.
    pub stops: Vec<(World, ThreadId)>,
    waiting: bool,
    watches_forks: bool,
}

/// A thread's part in one world, or with `None`, in running compiled code.
pub(crate) struct Member {
    pub thread: ThreadId,
    pub world: Option<WorldId>,
    pub parked: bool,
    /// How many times it has joined.
    count: usize,
}

impl Threads {
    pub fn member(&mut self, thread: ThreadId, world: Option<WorldId>) -> Option<&mut Member> {
        self.members.iter_mut().find(|member| member.thread == thread && member.world == world)
    }

    /// Whether a thread other than this one has asked `world` to stop.
    pub fn is_stopped_by_another(&self, world: WorldId) -> bool {
        self.stops.iter().any(|stop| stop.0.id() == world && stop.1 != ThreadId::current())
    }

    /// Wakes the threads that are in [`wait_until`].
    pub fn changed(&mut self) {
        if std::mem::take(&mut self.waiting) {
            CHANGES.fetch_add(1, Ordering::Relaxed);
            futex(libc::FUTEX_WAKE, i32::MAX as u32);
        }
    }
}

/// Runs `section` until it gives true, and sleeps in between.
pub(crate) fn wait_until(mut section: impl FnMut(&mut Threads) -> bool) {
    let mut attempt = |threads: &mut Threads| {
        let done = section(threads);
        threads.waiting |= !done;
        (!done).then(|| CHANGES.load(Ordering::Relaxed))
    };
    while let Some(seen) = THREADS.with(&mut attempt) {
        futex(libc::FUTEX_WAIT, seen);
    }
}

fn futex(operation: i32, value: u32) {
    let no_timeout = ptr::null::<libc::timespec>();
    // SAFETY: the word is static. A wait that fails or ends early only makes its caller look again.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            CHANGES.as_ptr(),
            operation | libc::FUTEX_PRIVATE_FLAG,
            value,
            no_timeout,
        )
    };
}

/// Lists this thread until it is dropped, on the same thread.
pub(crate) struct Membership(Option<WorldId>, std::marker::PhantomData<*const ()>);

impl Membership {
    /// Waits while `world` is stopped, unless this thread is a member already.
    pub fn new(world: Option<WorldId>) -> Self {
        let thread = ThreadId::current();
        let mut is_first = false;
        wait_until(|threads| {
            is_first |= !std::mem::replace(&mut threads.watches_forks, true);
            if let Some(member) = threads.member(thread, world) {
                member.count += 1;
            } else if world.is_some_and(|world| threads.is_stopped_by_another(world)) {
                return false;
            } else {
                threads.members.push(Member { thread, world, parked: false, count: 1 });
            }
            true
        });
        if is_first {
            // SAFETY: the handler lasts as long as this code. It is registered after the lock's own, and so
            // runs once that has released the lock.
            let error = unsafe { libc::pthread_atfork(None, None, Some(strike_off_others)) };
            assert_eq!(error, 0, "out of memory for the fork handler");
        }
        Self(world, std::marker::PhantomData)
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        THREADS.with(|threads| {
            threads.member(ThreadId::current(), self.0).expect("the thread has joined").count -= 1;
            threads.members.retain(|member| member.count != 0);
            threads.changed();
        });
    }
}

extern "C" fn strike_off_others() {
    let survivor = ThreadId::current();
    let stops: Vec<_> = THREADS.with(|threads| {
        threads.members.retain(|member| member.thread == survivor);
        threads.stops.extract_if(.., |stop| stop.1 != survivor).collect()
    });
    stops.iter().for_each(|stop| stop.0.set_flag(false));
}
