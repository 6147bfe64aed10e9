//! The threads that run nodes and the loops inside them.

use std::cell::Cell;
use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Once, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::FlushDenormals;
use super::shared_loop::SharedLoop;

/// Waking a sleeping thread takes tens of microseconds, longer than many kernels, so an idle one stays awake this long.
const SPIN: Duration = Duration::from_micros(200);

type Task = Box<dyn FnOnce() + Send>;

thread_local! {
    static LOOPS_SHARED: Cell<u64> = const { Cell::new(0) };
    static KEEPS_LOOPS: Cell<bool> = const { Cell::new(false) };
    static NUMBER: Cell<usize> = const { Cell::new(0) };
}

/// A pool's threads count from 1, and all others are 0.
pub(super) fn number_of_this_thread() -> usize {
    NUMBER.get()
}

/// One pool for work between ops and inside them.
///
/// The calling thread counts as one of its threads, and the others start when first needed. A thread that waits for
/// its own loop takes no other work, so a kernel may hold a variable's lock across [`for_each`](ThreadPool::for_each).
pub struct ThreadPool {
    threads: usize,
    started: Once,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    work: Mutex<Work>,
    /// Changes, under the lock, whenever there is something new. Spinning threads watch it without the lock.
    epoch: AtomicUsize,
    changed: Condvar,
}

#[derive(Default)]
struct Work {
    loops: Vec<Arc<SharedLoop>>,
    tasks: VecDeque<Task>,
    closed: bool,
}

impl ThreadPool {
    /// A pool of `threads` threads, at least one.
    pub fn new(threads: usize) -> ThreadPool {
        ThreadPool { threads: threads.max(1), started: Once::new(), shared: Arc::default() }
    }

    /// The pool that sessions share by default, with a thread for each core that the process may use.
    #[doc(hidden)]
    pub fn global() -> &'static Arc<ThreadPool> {
        static GLOBAL: OnceLock<Arc<ThreadPool>> = OnceLock::new();
        GLOBAL.get_or_init(|| Arc::new(ThreadPool::new(thread::available_parallelism().map_or(1, NonZero::get))))
    }

    /// How many threads can work at once, the caller included.
    #[inline]
    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Calls `body` once for each index below `count`, in parallel, and returns when all calls have ended.
    /// A panic in `body` resumes on the calling thread.
    pub fn for_each(&self, count: usize, body: &(dyn Fn(usize) + Sync)) {
        if count < 2 || self.threads < 2 || KEEPS_LOOPS.get() {
            return (0..count).for_each(body);
        }
        LOOPS_SHARED.set(LOOPS_SHARED.get() + 1);
        SharedLoop::run(
            count,
            self.threads,
            body,
            |shared| self.offer(|work| work.loops.push(Arc::clone(shared))),
            |shared| self.shared.work.lock().loops.retain(|other| !Arc::ptr_eq(other, shared)),
        );
    }

    /// Makes this thread run its loops alone from now on, as suits one of many that work side by side.
    #[doc(hidden)]
    pub fn keep_loops_on_this_thread() {
        KEEPS_LOOPS.set(true);
    }

    /// How many loops this thread has shared with a pool. A change shows that the code in between ran in parallel.
    #[doc(hidden)]
    pub fn loops_shared_by_this_thread() -> u64 {
        LOOPS_SHARED.get()
    }

    /// Offers a task, which must not panic, to the other threads. If there are none it is dropped, so the caller must
    /// be able to do the same work itself.
    #[doc(hidden)]
    pub fn offer_task(&self, task: impl FnOnce() + Send + 'static) {
        if self.threads > 1 {
            self.offer(|work| work.tasks.push_back(Box::new(task)));
        }
    }

    /// Helps with other threads' loops until `ready` holds or `deadline` passes.
    /// Whoever makes `ready` true must call [`wake`](ThreadPool::wake) afterwards.
    #[doc(hidden)]
    pub fn help_until(&self, deadline: Option<Instant>, ready: impl Fn() -> bool) {
        loop {
            let epoch = self.shared.epoch.load(Ordering::Acquire);
            if ready() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return;
            }
            let open = self.shared.work.lock().open_loop();
            match open {
                Some(shared) => shared.help(),
                None => self.shared.wait_for_change(epoch, deadline),
            }
        }
    }

    /// Makes the threads in [`help_until`](ThreadPool::help_until) check their conditions.
    #[doc(hidden)]
    pub fn wake(&self) {
        self.shared.announce(self.shared.work.lock());
    }

    fn offer(&self, add: impl FnOnce(&mut Work)) {
        self.started.call_once(|| {
            for index in 1..self.threads {
                let shared = Arc::clone(&self.shared);
                // Callers take part in all work, so a thread that the system refuses only costs speed.
                let _ = thread::Builder::new().name(format!("tensorweir-{index}")).spawn(move || shared.serve(index));
            }
        });
        let mut work = self.shared.work.lock();
        add(&mut work);
        self.shared.announce(work);
    }
}

impl Drop for ThreadPool {
    fn drop(&mut self) {
        self.shared.work.lock().closed = true;
        self.wake();
    }
}

impl Work {
    fn open_loop(&self) -> Option<Arc<SharedLoop>> {
        self.loops.iter().find(|shared| shared.has_iterations_left()).cloned()
    }
}

impl Shared {
    fn serve(&self, number: usize) {
        NUMBER.set(number);
        let _mode = FlushDenormals::begin();
        loop {
            let mut work = self.work.lock();
            let epoch = self.epoch.load(Ordering::Acquire);
            // A whole node comes first: it needs less coordination than a share of somebody's loop.
            if let Some(task) = work.tasks.pop_front() {
                drop(work);
                task();
            } else if let Some(shared) = work.open_loop() {
                drop(work);
                shared.help();
            } else if work.closed {
                return;
            } else {
                drop(work);
                self.wait_for_change(epoch, None);
            }
        }
    }

    fn announce(&self, work: MutexGuard<'_, Work>) {
        self.epoch.fetch_add(1, Ordering::Release);
        drop(work);
        self.changed.notify_all();
    }

    fn wait_for_change(&self, epoch: usize, deadline: Option<Instant>) {
        let changed = || self.epoch.load(Ordering::Acquire) != epoch;
        if spin_until(changed) {
            return;
        }
        let mut work = self.work.lock();
        match deadline {
            _ if changed() => {}
            Some(deadline) => drop(self.changed.wait_until(&mut work, deadline)),
            None => self.changed.wait(&mut work),
        }
    }
}

/// Polls `condition` for a short while, and returns whether it came to hold.
pub(super) fn spin_until(condition: impl Fn() -> bool) -> bool {
    let mut began = None;
    loop {
        for _ in 0..256 {
            if condition() {
                return true;
            }
            std::hint::spin_loop();
        }
        if began.get_or_insert_with(Instant::now).elapsed() > SPIN {
            return false;
        }
        // When cores are scarce, the thread being waited for may need this one.
        thread::yield_now();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn nested_loops_from_many_callers_run_each_index_once() {
        let pool = ThreadPool::new(3);
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    for count in 0..60 {
                        let hits: Vec<_> = (0..count * 3).map(|_| AtomicUsize::new(0)).collect();
                        pool.for_each(count, &|outer| {
                            pool.for_each(3, &|inner| _ = hits[outer * 3 + inner].fetch_add(1, Ordering::Relaxed));
                        });
                        assert!(hits.iter().all(|hit| hit.load(Ordering::Relaxed) == 1));
                    }
                });
            }
        });
    }

    #[test]
    fn iterations_really_overlap() {
        let barrier = Barrier::new(3);
        let leaders = AtomicUsize::new(0);
        ThreadPool::new(3)
            .for_each(3, &|_| _ = leaders.fetch_add(barrier.wait().is_leader().into(), Ordering::Relaxed));
        assert_eq!(leaders.into_inner(), 1);
    }

    #[test]
    fn each_thread_keeps_to_its_own_share_while_the_others_keep_up() {
        let (pool, in_step) = (ThreadPool::new(3), Barrier::new(3));
        let takers = Mutex::new([usize::MAX; 12]);
        pool.for_each(12, &|index| {
            takers.lock()[index] = number_of_this_thread();
            in_step.wait();
        });
        assert_eq!(takers.into_inner(), [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2]);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_spares_the_pool() {
        let pool = ThreadPool::new(2);
        let failing = std::panic::AssertUnwindSafe(|| pool.for_each(50, &|index| assert_ne!(index, 31)));
        assert!(std::panic::catch_unwind(failing).is_err());
        let sum = AtomicUsize::new(0);
        pool.for_each(10, &|index| _ = sum.fetch_add(index, Ordering::Relaxed));
        assert_eq!(sum.into_inner(), 45);
    }

    #[test]
    fn waiting_ends_on_a_wake_or_at_the_deadline() {
        let (pool, flag) = (Arc::new(ThreadPool::new(2)), Arc::new(AtomicBool::new(false)));
        pool.help_until(Some(Instant::now() + Duration::from_millis(2)), || false);
        let (waker, raised) = (Arc::clone(&pool), Arc::clone(&flag));
        pool.offer_task(move || {
            thread::sleep(Duration::from_millis(5));
            raised.store(true, Ordering::SeqCst);
            waker.wake();
        });
        pool.help_until(None, || flag.load(Ordering::SeqCst));
        assert!(flag.load(Ordering::SeqCst));
    }
}
