//! A loop whose iterations several threads take, lending them the caller's buffers.
//!
//! Each thread starts on the same share of every loop, so it mostly reads what it wrote itself in the loop before, from
//! its own cache. Once its share is done it takes from the others'.
#![allow(unsafe_code)]

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;

use super::pool::{number_of_this_thread, spin_until};

type Body<'a> = dyn Fn(usize) + Sync + 'a;

pub(super) struct SharedLoop {
    /// Valid while any iteration is unfinished. A helper may hold the loop longer than that.
    body: *const Body<'static>,
    count: usize,
    shares: Box<[CachePadded<Share>]>,
    finished: AtomicUsize,
    owner: Thread,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The iterations `next..end`, which have not started.
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn is_empty(&self) -> bool {
        self.next.load(Ordering::Relaxed) >= self.end
    }

    fn take(&self) -> Option<usize> {
        // Looking first spares the owner of an empty share a write to its cache line.
        (!self.is_empty()).then(|| self.next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < self.end)
    }
}

// SAFETY: the pointer stands for a shared reference to a `Sync` closure, and the other fields are `Send`.
unsafe impl Send for SharedLoop {}
// SAFETY: as above; the other fields are `Sync`.
unsafe impl Sync for SharedLoop {}

impl SharedLoop {
    /// Runs `body` for each index below `count`, on up to `threads` threads: this one and those that get the loop
    /// from `publish`. `withdraw` is called once no iteration is left to start.
    pub(super) fn run(
        count: usize,
        threads: usize,
        body: &Body<'_>,
        publish: impl FnOnce(&Arc<SharedLoop>),
        withdraw: impl FnOnce(&Arc<SharedLoop>),
    ) {
        // SAFETY: only the lifetime changes. `Finish` keeps this frame, and so `body`, alive until every iteration
        // has ended, even if a callback panics.
        let body = unsafe { std::mem::transmute::<*const Body<'_>, *const Body<'static>>(body) };
        let start = |share: usize| share * (count / threads) + share.min(count % threads);
        let share = |share| CachePadded::new(Share { next: AtomicUsize::new(start(share)), end: start(share + 1) });
        let (shares, finished) = ((0..threads.min(count)).map(share).collect(), AtomicUsize::new(0));
        let shared =
            Arc::new(SharedLoop { body, count, shares, finished, owner: thread::current(), panic: Mutex::new(None) });
        let finish = Finish(&shared);
        publish(&shared);
        shared.take_iterations();
        withdraw(&shared);
        drop(finish);
        let payload = shared.panic.lock().take();
        if let Some(payload) = payload {
            panic::resume_unwind(payload);
        }
    }

    pub(super) fn has_iterations_left(&self) -> bool {
        !self.shares.iter().all(|share| share.is_empty())
    }

    /// Runs iterations on behalf of the owner until none is left to start.
    pub(super) fn help(&self) {
        if self.take_iterations() {
            self.owner.unpark();
        }
    }

    /// Returns whether this thread was the last to finish.
    fn take_iterations(&self) -> bool {
        let (earlier, own_and_later) = self.shares.split_at(number_of_this_thread() % self.shares.len());
        let mut taken = 0;
        for index in own_and_later.iter().chain(earlier).flat_map(|share| std::iter::from_fn(|| share.take())) {
            // SAFETY: this iteration is not yet counted as finished, so the owner is still inside `run`.
            let body = unsafe { &*self.body };
            if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| body(index))) {
                self.panic.lock().get_or_insert(payload);
            }
            taken += 1;
        }
        taken > 0 && self.finished.fetch_add(taken, Ordering::Release) + taken == self.count
    }
}

struct Finish<'a>(&'a SharedLoop);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        let done = || self.0.finished.load(Ordering::Acquire) == self.0.count;
        if self.0.has_iterations_left() {
            self.0.take_iterations();
        }
        if !spin_until(done) {
            while !done() {
                thread::park();
            }
        }
    }
}
