//! Splits loops, and the slices they write, among threads.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Workers;

/// The least cost worth a task: a few microseconds, against about one to hand it over.
const GRAIN: usize = 24 << 10;

/// More tasks than threads, so that a thread that starts late or is preempted delays the rest only a little.
const TASKS_PER_THREAD: usize = 4;

/// Whether work of this total cost stays on the calling thread.
#[inline(always)]
pub(crate) fn is_small(cost: usize) -> bool {
    cost < 2 * GRAIN
}

/// How many tasks to make of work with this total cost.
#[inline]
pub(crate) fn task_count(workers: &dyn Workers, cost: usize) -> usize {
    if is_small(cost) {
        return 1;
    }
    match (workers.threads(), cost / GRAIN) {
        (0 | 1, _) => 1,
        (threads, grains) if grains < threads => grains,
        (threads, grains) => threads * (grains / threads).min(TASKS_PER_THREAD),
    }
}

/// The `index`th of `parts` nearly equal pieces of `0..len`.
#[inline]
pub(crate) fn piece(len: usize, parts: usize, index: usize) -> Range<usize> {
    let (size, longer) = (len / parts, len % parts);
    let start = index * size + index.min(longer);
    start..start + size + usize::from(index < longer)
}

/// Consecutive pieces of `range`, each of `size` but the last.
#[inline]
pub(crate) fn blocks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut next = range.start;
    std::iter::from_fn(move || {
        let block = next..range.end.min(next + size);
        next = block.end;
        (!block.is_empty()).then_some(block)
    })
}

/// Calls `task` once for each index below `count`.
pub(crate) fn for_each_task(workers: &dyn Workers, count: usize, task: &(dyn Fn(usize) + Sync)) {
    if count <= 1 {
        return (0..count).for_each(task);
    }
    // Disjoint writes rest on no index running twice, which a safe trait cannot be trusted with.
    let started = Vec::from_iter((0..count).map(|_| AtomicBool::new(false)));
    workers.for_each(count, &|index| {
        if !started[index].swap(true, Ordering::Relaxed) {
            task(index);
        }
    });
}

/// Calls `body` on disjoint, non-empty ranges that together cover `0..rows`.
///
/// `row_cost` estimates the work for one row, in units of one element of a vectorised addition (about 0.2 ns). Cheap
/// loops run as one call on this thread. Where ranges end depends on the thread count, so results must not.
pub fn for_each_range(workers: &dyn Workers, rows: usize, row_cost: usize, body: &(dyn Fn(Range<usize>) + Sync)) {
    match task_count(workers, rows.saturating_mul(row_cost)).min(rows) {
        0 => {}
        1 => body(0..rows),
        tasks => for_each_task(workers, tasks, &|task| body(piece(rows, tasks, task))),
    }
}

/// Like [`for_each_range`], and also hands `body` those rows of `outputs`: one `&mut [T]`, or a tuple of up to four.
///
/// Each slice is cut into `rows` equal rows, so slices may differ in row length.
///
/// ```
/// # use tensorweir_cpu::{Serial, for_each_chunk};
/// let (mut pairs, mut squares) = ([0; 6], [0; 3]);
/// for_each_chunk(&Serial, 3, 2, (&mut pairs[..], &mut squares[..]), |rows, (pairs, squares)| {
///     for (local, row) in rows.enumerate() {
///         pairs[2 * local..][..2].fill(row);
///         squares[local] = row * row;
///     }
/// });
/// assert_eq!((pairs, squares), ([0, 0, 1, 1, 2, 2], [0, 1, 4]));
/// ```
#[inline]
pub fn for_each_chunk<O: Outputs>(
    workers: &dyn Workers,
    rows: usize,
    row_cost: usize,
    outputs: O,
    body: impl Fn(Range<usize>, O) + Sync,
) {
    if rows == 0 {
        return;
    }
    let shared = outputs.share(rows);
    // SAFETY: the ranges are disjoint and within `0..rows`, and `outputs` was given up to `share`.
    for_each_range(workers, rows, row_cost, &|range| body(range.clone(), unsafe { O::rows(&shared, range) }));
}

/// The start of a buffer whose disjoint parts several threads write.
pub struct SharedMut<T>(*mut T);

// SAFETY: holders reach only disjoint elements through the pointer, which is like sending each a `&mut [T]`.
unsafe impl<T: Send> Sync for SharedMut<T> {}

impl<T> SharedMut<T> {
    pub(crate) fn new(buffer: &mut [T]) -> Self {
        Self(buffer.as_mut_ptr())
    }

    /// The address of an element.
    #[inline(always)]
    pub(crate) fn at(&self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset)
    }
}

/// What [`for_each_chunk`] can split: `&mut [T]` for any `T: Send`, and tuples of two to four of them.
pub trait Outputs: Sized {
    #[doc(hidden)]
    type Shared: Sync;

    #[doc(hidden)]
    fn share(self, rows: usize) -> Self::Shared;

    /// # Safety
    /// `range` lies within the rows given to `share`, and overlaps no range taken before.
    #[doc(hidden)]
    unsafe fn rows(shared: &Self::Shared, range: Range<usize>) -> Self;
}

impl<T: Send> Outputs for &mut [T] {
    type Shared = (SharedMut<T>, usize);

    #[inline]
    fn share(self, rows: usize) -> Self::Shared {
        let row_len = if self.len() == rows { 1 } else { self.len() / rows };
        assert_eq!(row_len * rows, self.len(), "the slice does not divide into {rows} rows");
        (SharedMut::new(self), row_len)
    }

    #[inline]
    unsafe fn rows((start, row_len): &Self::Shared, range: Range<usize>) -> Self {
        // SAFETY: the caller keeps the range in bounds and exclusive.
        unsafe { std::slice::from_raw_parts_mut(start.at(range.start * row_len), range.len() * row_len) }
    }
}

macro_rules! tuple_outputs {
    ($($part:ident $index:tt),*) => {
        impl<$($part: Outputs),*> Outputs for ($($part,)*) {
            type Shared = ($($part::Shared,)*);

            #[inline]
            fn share(self, rows: usize) -> Self::Shared {
                ($(self.$index.share(rows),)*)
            }

            #[inline]
            unsafe fn rows(shared: &Self::Shared, range: Range<usize>) -> Self {
                // SAFETY: the caller's promise holds for each part.
                unsafe { ($($part::rows(&shared.$index, range.clone()),)*) }
            }
        }
    };
}

tuple_outputs!(A 0, B 1);
tuple_outputs!(A 0, B 1, C 2);
tuple_outputs!(A 0, B 1, C 2, D 3);
