//! Carries tiles of images, and filters, to Winograd's 36 points and back.
#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::transform::{Adjoint, Basis, Filter, Output, transform};
use crate::parallel::{SharedMut, blocks};
use crate::real::Float;
use crate::{Matrix, Scratch, Workers, for_each_range};

/// The side of a tile of the output.
pub(super) const TILE: usize = 4;
pub(super) const POINTS: usize = 36;
/// How many weights of each tap are transformed at a time.
const FILTER_RUN: usize = 1024;

/// One row-major matrix for each point.
pub(super) struct Points<T> {
    pub values: Scratch<T>,
    pub rows: usize,
    pub columns: usize,
    pub stride: usize,
}

impl<T: Float> Points<T> {
    pub fn new(rows: usize, columns: usize) -> Self {
        // An odd number of cache lines apart, the 36 streams of a transform fall into different cache sets.
        let stride = (rows * columns).next_multiple_of(128 / size_of::<T>()) + 64 / size_of::<T>();
        Self { values: Scratch::new(POINTS * stride), rows, columns, stride }
    }

    pub fn matrix(&self, point: usize) -> Matrix<'_, T> {
        Matrix::new(&self.values[point * self.stride..], self.rows, self.columns)
    }

    /// The same element of every matrix.
    fn sources(&self, offset: usize) -> [[*const T; 6]; 6] {
        square(|row, column| self.values.as_ptr().wrapping_add((row * 6 + column) * self.stride + offset))
    }

    /// Transforms a `[3, 3, rows, columns]` filter, turned by half a circle if `flip`.
    pub fn of_filter(workers: &dyn Workers, w: &[T], [rows, columns]: [usize; 2], flip: bool) -> Self {
        let (mut points, len) = (Self::new(rows, columns), rows * columns);
        assert_eq!(w.len(), 9 * len);
        let (stride, target) = (points.stride, SharedMut::new(&mut points.values));
        for_each_range(workers, len.div_ceil(FILTER_RUN), 2 * POINTS * FILTER_RUN, &|runs| {
            for run in blocks(runs.start * FILTER_RUN..len.min(runs.end * FILTER_RUN), FILTER_RUN) {
                let tap = |index: usize| if flip { 8 - index } else { index };
                let sources = square(|row, column| w[tap(row * 3 + column) * len + run.start..].as_ptr());
                let targets = square(|row, column| target.at((row * 6 + column) * stride + run.start));
                // SAFETY: the run lies within each tap and each matrix, and belongs to this task alone.
                unsafe { transform::<T, Filter, 3, 6>(&sources, &targets, run.len()) };
            }
        });
        points
    }

    /// Carries a gradient back to the filter, and returns whether it is finite.
    pub fn to_filter_gradient(&self, workers: &dyn Workers, dw: &mut [T]) -> bool {
        let len = self.rows * self.columns;
        assert_eq!(dw.len(), 9 * len);
        let (dw, is_finite) = (SharedMut::new(dw), AtomicBool::new(true));
        for_each_range(workers, len.div_ceil(FILTER_RUN), 2 * POINTS * FILTER_RUN, &|runs| {
            for run in blocks(runs.start * FILTER_RUN..len.min(runs.end * FILTER_RUN), FILTER_RUN) {
                let targets = square(|row, column| dw.at((row * 3 + column) * len + run.start));
                // SAFETY: the run lies within each matrix and each tap, and belongs to this task alone.
                if !unsafe { transform::<T, Adjoint<Filter>, 6, 3>(&self.sources(run.start), &targets, run.len()) } {
                    is_finite.store(false, Ordering::Relaxed);
                }
            }
        });
        is_finite.into_inner()
    }
}

#[inline(always)]
fn square<P, const N: usize>(element: impl Fn(usize, usize) -> P) -> [[P; N]; N] {
    from_fn(|row| from_fn(|column| element(row, column)))
}

/// A grid of tiles laid over each of a batch of images.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    /// The tiles down and across one image.
    pub grid: [usize; 2],
    /// The height and width of an image.
    pub sizes: [usize; 2],
    /// How far above and to the left of the image the first tile starts.
    pub margin: [usize; 2],
    pub channels: usize,
}

impl Tiling {
    /// The offset of each pixel in the square at a tile, or `None` outside the image.
    #[inline(always)]
    fn locate(&self, tile: usize) -> impl Fn(usize, usize) -> Option<usize> {
        let Self { grid: [down, across], sizes: [height, width], margin, channels } = *self;
        let (image, top, left) = (tile / across / down, tile / across % down * TILE, tile % across * TILE);
        move |row, column| {
            let (y, x) = ((top + row).wrapping_sub(margin[0]), (left + column).wrapping_sub(margin[1]));
            (y < height && x < width).then(|| ((image * height + y) * width + x) * channels)
        }
    }

    /// Transforms the square of side `N` at each of `tiles` into one row of the points.
    pub fn gather<T: Float, M: Basis<N, 6>, const N: usize>(
        &self,
        workers: &dyn Workers,
        images: &[T],
        tiles: Range<usize>,
    ) -> Points<T> {
        let (mut points, channels) = (Points::new(tiles.len(), self.channels), self.channels);
        let (stride, target, zeros) = (points.stride, SharedMut::new(&mut points.values), vec![T::ZERO; channels]);
        for_each_range(workers, tiles.len(), 4 * POINTS * channels, &|rows| {
            for row in rows {
                let locate = self.locate(tiles.start + row);
                let sources =
                    square(|y, x| locate(y, x).map_or(zeros.as_ptr(), |at| images[at..at + channels].as_ptr()));
                let targets = square(|y, x| target.at((y * 6 + x) * stride + row * channels));
                // SAFETY: every source is a slice of that many channels, and the row belongs to this task alone.
                unsafe { transform::<T, M, N, 6>(&sources, &targets, channels) };
            }
        });
        points
    }

    /// Transforms each row of `points` into a tile, from `first_tile` on, and returns whether all are finite.
    ///
    /// # Safety
    /// `images` holds those tiles, and nothing else uses them.
    pub unsafe fn scatter<T: Float>(
        &self,
        workers: &dyn Workers,
        points: &Points<T>,
        first_tile: usize,
        images: &SharedMut<T>,
    ) -> bool {
        assert_eq!(points.columns, self.channels);
        let is_finite = AtomicBool::new(true);
        for_each_range(workers, points.rows, 4 * POINTS * self.channels, &|rows| {
            let mut discarded = Scratch::<T>::new(self.channels);
            let discarded = discarded.as_mut_ptr();
            for row in rows {
                let locate = self.locate(first_tile + row);
                let targets = square(|y, x| locate(y, x).map_or(discarded, |at| images.at(at)));
                // SAFETY: tiles do not overlap, and the caller vouches for them.
                if !unsafe {
                    transform::<T, Output, 6, 4>(&points.sources(row * self.channels), &targets, self.channels)
                } {
                    is_finite.store(false, Ordering::Relaxed);
                }
            }
        });
        is_finite.into_inner()
    }
}
