//! How long a plan's tasks take, and so whether running them side by side pays.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use crossbeam_utils::CachePadded;
use thread_local::ThreadLocal;

use super::Task;

/// The first runs are timed, since the very first is cold. After that one in this many of each thread's is, as shapes may change.
const RUNS_PER_TIMING: u64 = 512;
const EARLY_TIMED_RUNS: u64 = 2;
/// A task shorter than this ends before another thread could have taken over the rest of the work.
const CHEAP_NANOS: u32 = 4_000;
/// What the dataflow executor adds to each task and to each run.
const TASK_OVERHEAD_NANOS: u64 = 250;
const RUN_OVERHEAD_NANOS: u64 = 10_000;

/// Concurrent runs may mix their timings. That affects only speed.
pub(super) struct Profile {
    early_runs: AtomicU64,
    later_runs: ThreadLocal<CachePadded<Cell<u64>>>,
    favours_parallel: AtomicBool,
    timings: Box<[Timing]>,
}

struct Timing {
    nanos: AtomicU32,
    /// Whether the kernel kept all threads busy by itself.
    is_threaded: AtomicBool,
}

impl Profile {
    /// Standard kernels spread large work by themselves, and overlapping them before their times are known would only
    /// add to the peak of memory. A user's kernels may block.
    pub fn new(task_count: usize, has_custom_ops: bool) -> Profile {
        let unknown = |_| Timing { nanos: AtomicU32::new(u32::MAX), is_threaded: AtomicBool::new(false) };
        Profile {
            early_runs: AtomicU64::new(0),
            later_runs: ThreadLocal::new(),
            favours_parallel: AtomicBool::new(has_custom_ops),
            timings: (0..task_count).map(unknown).collect(),
        }
    }

    /// Counts a run, and says whether to time it.
    #[inline]
    pub fn is_due(&self) -> bool {
        if self.early_runs.load(Relaxed) < EARLY_TIMED_RUNS {
            self.early_runs.fetch_add(1, Relaxed);
            return true;
        }
        let runs = self.later_runs.get_or_default();
        runs.set(runs.get() + 1);
        runs.get().is_multiple_of(RUNS_PER_TIMING)
    }

    #[inline]
    pub fn favours_parallel(&self) -> bool {
        self.favours_parallel.load(Relaxed)
    }

    pub fn is_cheap(&self, task: usize) -> bool {
        self.timings[task].nanos.load(Relaxed) < CHEAP_NANOS
    }

    pub fn record(&self, task: usize, time: Duration, is_threaded: bool) {
        self.timings[task].nanos.store(u32::try_from(time.as_nanos()).unwrap_or(u32::MAX), Relaxed);
        self.timings[task].is_threaded.store(is_threaded, Relaxed);
    }

    /// Side by side, a run can be no shorter than its longest path, nor than its work spread evenly over the threads.
    pub fn decide(&self, tasks: &[Task], threads: usize) {
        let (mut sequential, mut spread) = (0, 0);
        let mut ends: Vec<u64> = Vec::with_capacity(tasks.len());
        for (task, timing) in tasks.iter().zip(&self.timings) {
            let nanos = u64::from(timing.nanos.load(Relaxed));
            let can_overlap = !timing.is_threaded.load(Relaxed) && nanos >= u64::from(CHEAP_NANOS);
            sequential += nanos;
            spread += if can_overlap { nanos / threads as u64 } else { nanos };
            ends.push(nanos + task.predecessors.iter().map(|&earlier| ends[earlier as usize]).max().unwrap_or(0));
        }
        let overhead = RUN_OVERHEAD_NANOS + TASK_OVERHEAD_NANOS * tasks.len() as u64;
        let parallel = ends.into_iter().fold(spread, u64::max) + overhead;
        // The estimate is a best case, so it has to win clearly.
        self.favours_parallel.store(parallel < sequential / 8 * 7, Relaxed);
    }
}
