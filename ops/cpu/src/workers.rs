//! The threads a kernel may use.

/// A source of threads. Results never depend on how many there are.
pub trait Workers: Sync {
    /// How many tasks can run at once, the caller included.
    fn threads(&self) -> usize;

    /// Calls `task` once for each index below `count` and returns when all calls have ended.
    /// The calling thread takes part. Kernels run fastest if each thread gets the same run of indices every time.
    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync));
}

/// Runs everything on the calling thread.
#[derive(Clone, Copy, Debug)]
pub struct Serial;

impl Workers for Serial {
    fn threads(&self) -> usize {
        1
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(task);
    }
}
