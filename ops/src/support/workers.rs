//! The session's threads, as the CPU loops want them.

use tensorweir_core::op::KernelContext;
use tensorweir_core::runtime::ThreadPool;
use tensorweir_cpu::Workers;

#[derive(Clone, Copy)]
pub(crate) struct PoolWorkers<'a>(&'a ThreadPool);

/// The result does not borrow `cx`, so inputs can be taken afterwards.
#[inline]
pub(crate) fn workers<'a>(cx: &KernelContext<'a>) -> PoolWorkers<'a> {
    PoolWorkers(cx.pool())
}

impl Workers for PoolWorkers<'_> {
    fn threads(&self) -> usize {
        self.0.threads()
    }

    fn for_each(&self, count: usize, task: &(dyn Fn(usize) + Sync)) {
        self.0.for_each(count, task);
    }
}
