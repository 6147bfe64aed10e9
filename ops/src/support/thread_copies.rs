//! Reading one value from many threads without writing to memory that they share.

use std::sync::atomic::{AtomicBool, Ordering};

use crossbeam_utils::CachePadded;
use parking_lot::Mutex;
use thread_local::ThreadLocal;

/// Each thread's own handle to a value that a lock guards. Taking that lock, or counting a reference, moves a cache line
/// between cores, which takes as long as a small kernel.
pub(crate) struct ThreadCopies<T: Send> {
    copies: ThreadLocal<CachePadded<Mutex<Option<T>>>>,
    has_any: AtomicBool,
}

impl<T: Send> Default for ThreadCopies<T> {
    fn default() -> Self {
        ThreadCopies { copies: ThreadLocal::new(), has_any: AtomicBool::new(false) }
    }
}

impl<T: Clone + Send> ThreadCopies<T> {
    #[inline]
    pub fn get(&self) -> Option<T> {
        self.copies.get()?.lock().clone()
    }

    /// The caller holds the value's lock, at least for reading.
    pub fn set(&self, copy: T) {
        self.has_any.store(true, Ordering::Relaxed);
        *self.copies.get_or_default().lock() = Some(copy);
    }

    /// Drops the copies of all threads. The caller holds the value's lock for writing.
    #[inline]
    pub fn clear(&self) {
        if self.has_any.load(Ordering::Relaxed) {
            self.copies.iter().for_each(|copy| *copy.lock() = None);
            self.has_any.store(false, Ordering::Relaxed);
        }
    }
}
