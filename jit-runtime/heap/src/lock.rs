//! A lock that no thread holds at the moment of a `fork`.
//!
//! A child has only the thread that forked, so a mutex that any other thread held would stay locked in
//! it for good. Every [`ForkLock`] is therefore the same mutex, which the `pthread_atfork` handlers take
//! before the fork and release on both sides of it. One mutex needs no lock order, and sections are short.

use crate::mapping::Copies;
use std::cell::{Cell, UnsafeCell};
use std::marker::PhantomData;
use std::sync::{Mutex, MutexGuard, PoisonError};

static MUTEX: Mutex<()> = Mutex::new(());

thread_local! {
    /// Whether this thread holds the mutex or waits for it.
    static HELD: Cell<bool> = const { Cell::new(false) };
}

/// The state of the fork in progress, which only the holder of the mutex touches.
static FORK: ForkLock<Option<Fork>> = ForkLock::new(None);

struct Fork(Held, Copies);

// SAFETY: a `Fork` is dropped by the thread that made it, or by that thread's image in a child. It is
// `Send` only to wait in `FORK` between the two handlers.
unsafe impl Send for Fork {}

/// Proof that this thread is in a section, with which it can reach any number of [`ForkLock`]s.
pub struct Held(Option<MutexGuard<'static, ()>>, PhantomData<*mut ()>);

impl Held {
    /// Starts a section, which lasts until the result is dropped.
    ///
    /// # Panics
    ///
    /// If this thread is in a section already.
    pub fn lock() -> Self {
        watch_forks();
        Self::take().expect("sections of a `ForkLock` do not nest")
    }

    /// `None` if this thread holds the mutex already.
    fn take() -> Option<Self> {
        let lock = || MUTEX.lock().unwrap_or_else(PoisonError::into_inner);
        (!HELD.replace(true)).then(|| Self(Some(lock()), PhantomData))
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0 = None;
        HELD.set(false);
    }
}

/// A value that threads share, and that stays usable in the child of a `fork`.
///
/// All such values have one lock, so sections must be short and cannot nest. Dropping an
/// [`Allocation`](crate::Allocation) is a section.
#[derive(Default)]
pub struct ForkLock<T>(UnsafeCell<T>);

// SAFETY: the value is reached only by the one thread that holds the mutex.
unsafe impl<T: Send> Sync for ForkLock<T> {}

// As with a mutex, a section that panics is for its own author to make safe.
impl<T> std::panic::RefUnwindSafe for ForkLock<T> {}

impl<T> ForkLock<T> {
    /// Guards `value`.
    pub const fn new(value: T) -> Self {
        Self(UnsafeCell::new(value))
    }

    /// Runs `section` on the value.
    ///
    /// # Panics
    ///
    /// If this thread is in a section already.
    pub fn with<R>(&self, section: impl FnOnce(&mut T) -> R) -> R {
        section(self.get(&mut Held::lock()))
    }

    /// Like [`ForkLock::with`], but `None` if this thread is in a section already. The handler of a
    /// fault may call this: it allocates nothing, and waits only for other threads.
    pub fn try_with<R>(&self, section: impl FnOnce(&mut T) -> R) -> Option<R> {
        Held::take().map(|mut held| section(self.get(&mut held)))
    }

    /// The value, to read during a section.
    pub fn read<'a>(&'a self, _: &'a Held) -> &'a T {
        // SAFETY: there is one `Held` at a time, which stays on its thread, and writing borrows it exclusively.
        unsafe { &*self.0.get() }
    }

    /// The value, which no other thread can reach.
    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }

    /// The value, to change during a section.
    pub fn get<'a>(&'a self, _: &'a mut Held) -> &'a mut T {
        // SAFETY: there is one `Held` at a time, and the result borrows it exclusively.
        unsafe { &mut *self.0.get() }
    }
}

/// Registers the handlers. Unlike `std::sync::Once`, glibc's `pthread_once` starts over in the child of
/// a fork that interrupts it; the handlers do nothing the second time that they run for one fork.
#[inline]
fn watch_forks() {
    use std::sync::atomic::AtomicI32;
    static ONCE: AtomicI32 = AtomicI32::new(libc::PTHREAD_ONCE_INIT);

    extern "C" fn register() {
        // SAFETY: the handlers are functions of the right type that last as long as this code.
        let error = unsafe { libc::pthread_atfork(Some(prepare), Some(parent), Some(child)) };
        assert_eq!(error, 0, "out of memory for the fork handlers");
    }
    // SAFETY: `ONCE` has the layout and first value of a `pthread_once_t`, and is used for nothing else.
    unsafe { libc::pthread_once(ONCE.as_ptr(), register) };
}

extern "C" fn prepare() {
    if let Some(mut held) = Held::take() {
        let copies = Copies::make(&mut held);
        // SAFETY: this thread holds the mutex.
        unsafe { *FORK.0.get() = Some(Fork(held, copies)) };
    }
}

extern "C" fn parent() {
    drop(finish_fork());
}

extern "C" fn child() {
    if let Some(Fork(_held, copies)) = finish_fork() {
        copies.adopt();
    }
}

fn finish_fork() -> Option<Fork> {
    // SAFETY: this thread holds the mutex.
    HELD.get().then(|| unsafe { (*FORK.0.get()).take() })?
}
