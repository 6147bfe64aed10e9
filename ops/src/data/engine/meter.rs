//! Where a pipeline spends its time.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};

use crate::support::prelude::*;

/// A consumer that waits for less of its time would hardly notice a faster pipeline.
const NOTICEABLE_WAIT: f64 = 0.1;

thread_local! {
    /// The nanoseconds within the innermost measurement that were not that stage's own work.
    static ELSEWHERE: Cell<u64> = const { Cell::new(0) };
}

pub(super) struct Meter {
    pub name: Arc<str>,
    pub kind: &'static str,
    /// How many stages lie between this one and the consumer.
    pub depth: usize,
    pub elements: AtomicU64,
    busy_nanos: AtomicU64,
    pub threads: AtomicUsize,
    pub capacity: AtomicUsize,
}

pub(super) fn nanos_since(began: Instant) -> u64 {
    began.elapsed().as_nanos() as u64
}

/// Leaves the time that `wait` takes out of the stage's own.
pub(super) fn idly<T>(wait: impl FnOnce() -> T) -> T {
    let (began, before) = (Instant::now(), ELSEWHERE.get());
    let outcome = wait();
    ELSEWHERE.set(before + nanos_since(began));
    outcome
}

impl Meter {
    pub fn new(name: Arc<str>, kind: &'static str, depth: usize) -> Meter {
        Meter { name, kind, depth, elements: 0.into(), busy_nanos: 0.into(), threads: 0.into(), capacity: 0.into() }
    }

    /// Counts the time that `work` takes, without that of the stages that it reads from.
    #[inline]
    pub fn measure<T>(&self, work: impl FnOnce() -> T) -> T {
        let (began, before) = (Instant::now(), ELSEWHERE.replace(0));
        let outcome = work();
        let nanos = nanos_since(began);
        self.busy_nanos.fetch_add(nanos.saturating_sub(ELSEWHERE.replace(before + nanos)), Relaxed);
        outcome
    }

    pub fn reading(&self) -> StageStatistics {
        StageStatistics {
            name: self.name.to_string(),
            kind: self.kind.to_owned(),
            elements: self.elements.load(Relaxed),
            busy: Duration::from_nanos(self.busy_nanos.load(Relaxed)),
            threads: self.threads.load(Relaxed),
            buffer: self.capacity.load(Relaxed),
        }
    }
}

/// What one stage of a pipeline has done so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StageStatistics {
    /// The name of its node.
    pub name: String,
    /// What it does, such as `map`.
    pub kind: String,
    /// How many elements it has handed on.
    pub elements: u64,
    /// The time of its own work on all threads, without that of its inputs.
    pub busy: Duration,
    /// The threads of its own. With none, it works on the thread of the stage that reads it.
    pub threads: usize,
    /// How many elements it may have ready or under way.
    pub buffer: usize,
}

/// Where an iterator's time has gone. Printed, it is a table with a verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The time since the first element was asked for.
    pub elapsed: Duration,
    /// How much of that the consumer has spent waiting for elements.
    pub waited: Duration,
    /// The stages, sources first.
    pub stages: Vec<StageStatistics>,
}

impl Statistics {
    /// The share of its time that the consumer has waited for input, from 0 to 1.
    pub fn waiting_share(&self) -> f64 {
        if self.elapsed.is_zero() { 0.0 } else { self.waited.div_duration_f64(self.elapsed).min(1.0) }
    }

    /// If the consumer has waited for more than a tenth of its time, the stage with the most work for each thread.
    pub fn bottleneck(&self) -> Option<&StageStatistics> {
        let slowest = self.stages.iter().max_by_key(|stage| stage.busy.as_nanos() / stage.threads.max(1) as u128);
        slowest.filter(|_| self.waiting_share() > NOTICEABLE_WAIT)
    }

    /// The names and kinds, each stage's four numbers, and the two times.
    pub(crate) fn to_tensors(&self) -> Result<[Tensor; 3]> {
        let nanos = |time: Duration| time.as_nanos() as u64;
        let labels = self.stages.iter().flat_map(|stage| [&stage.name, &stage.kind]).cloned().map(Bytes::from);
        let numbers =
            |stage: &StageStatistics| [stage.elements, nanos(stage.busy), stage.threads as u64, stage.buffer as u64];
        Ok([
            Tensor::from_vec([self.stages.len(), 2], labels.collect())?,
            Tensor::from_vec([self.stages.len(), 4], self.stages.iter().flat_map(numbers).collect())?,
            [nanos(self.elapsed), nanos(self.waited)].into(),
        ])
    }

    #[doc(hidden)]
    pub fn from_tensors([labels, numbers, times]: &[Tensor; 3]) -> Statistics {
        let text = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        let labels = labels.as_slice::<Bytes>().unwrap_or_default().as_chunks().0;
        let numbers = numbers.as_slice::<u64>().unwrap_or_default().as_chunks().0;
        let stage = |([name, kind], &[elements, busy, threads, buffer]): (&[Bytes; 2], &[u64; 4])| StageStatistics {
            name: text(name),
            kind: text(kind),
            elements,
            busy: Duration::from_nanos(busy),
            threads: threads as usize,
            buffer: buffer as usize,
        };
        let times = times.as_slice::<u64>().unwrap_or_default().first_chunk().copied().unwrap_or([0; 2]);
        let [elapsed, waited] = times.map(Duration::from_nanos);
        Statistics { elapsed, waited, stages: labels.iter().zip(numbers).map(stage).collect() }
    }
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.stages.iter().map(|stage| stage.name.chars().count()).fold(5, usize::max);
        writeln!(f, "{:width$}  {:>10}  {:>10}  {:>10}  threads  buffer", "stage", "elements", "busy", "each")?;
        for StageStatistics { name, elements, busy, threads, buffer, .. } in &self.stages {
            let each = busy.div_f64((*elements).max(1) as f64);
            writeln!(f, "{name:width$}  {elements:>10}  {busy:>10.1?}  {each:>10.1?}  {threads:>7}  {buffer:>6}")?;
        }
        write!(f, "The consumer waited for {:.0}% of {:.1?}. ", self.waiting_share() * 100.0, self.elapsed)?;
        match self.bottleneck() {
            Some(stage) => write!(f, "Input is the bottleneck, and its slowest stage is {:?}.", stage.name),
            None => f.write_str("Input is not the bottleneck."),
        }
    }
}
