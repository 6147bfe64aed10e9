//! Max and average pooling, and their gradients.

use crate::real::Float;
use crate::windows::{Walk, Window, product};
use crate::{Real, Windows, Workers, for_each_chunk, vectorized};

/// The shape of a pooling over images with channels last. Padding takes no part in any result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pooling {
    /// The batch and the spatial dimensions.
    pub windows: Windows,
    /// The channels of both input and output.
    pub channels: usize,
}

impl Pooling {
    /// Writes the maximum of each window: NaN if it holds one, and the lowest finite number if it is all padding.
    pub fn max<T: Real>(&self, workers: &dyn Workers, input: &[T], output: &mut [T]) {
        T::pool_max(workers, self, input, output);
    }

    /// Like [`max`](Self::max), and also writes the flat index of each maximum, or -1 for a window of only padding.
    ///
    /// Ties take the first. Indices count from the start of the batch if `include_batch`, or else of their image.
    pub fn max_with_argmax<T: Real>(
        &self,
        workers: &dyn Workers,
        input: &[T],
        include_batch: bool,
        output: &mut [T],
        argmax: &mut [i64],
    ) {
        T::pool_argmax(workers, self, input, include_batch, output, argmax);
    }

    /// Sends each window's gradient to its first maximum.
    pub fn max_gradient<T: Real>(
        &self,
        workers: &dyn Workers,
        input: &[T],
        output_gradient: &[T],
        input_gradient: &mut [T],
    ) {
        T::pool_max_gradient(workers, self, input, output_gradient, input_gradient);
    }

    /// Writes the mean of each window, or zero if it is all padding.
    pub fn average<T: Real>(&self, workers: &dyn Workers, input: &[T], output: &mut [T]) {
        T::pool_average(workers, self, input, output);
    }

    /// Shares each window's gradient equally among its pixels.
    pub fn average_gradient<T: Real>(&self, workers: &dyn Workers, output_gradient: &[T], input_gradient: &mut [T]) {
        T::pool_average_gradient(workers, self, output_gradient, input_gradient);
    }

    /// Checks the lengths, and returns the number of output pixels, or zero if they have no channels.
    fn checked_pixels(&self, input: usize, output: usize) -> usize {
        let Self { windows, channels } = *self;
        assert_eq!(input, product(&[windows.batch, windows.input_pixels(), channels]), "wrong input length");
        assert_eq!(output, product(&[windows.batch, windows.output_pixels(), channels]), "wrong output length");
        output / channels.max(1)
    }

    fn pixel_cost(&self) -> usize {
        self.windows.taps().saturating_mul(self.channels + 8)
    }
}

/// Evaluates the body for consecutive runs of channels, with `$width` a constant so that each run fits in registers.
macro_rules! for_channel_runs {
    ($channels:expr, |$first:ident, $width:ident| $body:expr) => {{
        let mut $first = 0;
        for_channel_runs!($channels, $first, $width, $body; 32 8 1);
    }};
    ($channels:expr, $first:ident, $width:ident, $body:expr; $($size:literal)*) => {$(
        for _ in 0..($channels - $first) / $size {
            const $width: usize = $size;
            $body;
            $first += $size;
        }
    )*};
}

#[inline(always)]
fn run<T, const N: usize>(values: &[T], start: usize) -> &[T; N] {
    values[start..].first_chunk().expect("a run lies within its pixel")
}

#[inline(always)]
fn run_mut<T, const N: usize>(values: &mut [T], start: usize) -> &mut [T; N] {
    values[start..].first_chunk_mut().expect("a run lies within its pixel")
}

/// Sets each output to `finish` of the fold of its window and the number of pixels in that.
#[inline(always)]
fn fold_windows<T: Float>(
    workers: &dyn Workers,
    pooling: &Pooling,
    (x, y): (&[T], &mut [T]),
    identity: T,
    combine: impl Fn(T, T) -> T + Sync,
    finish: impl Fn(T, usize) -> T + Sync,
) {
    for_each_chunk(workers, pooling.checked_pixels(x.len(), y.len()), pooling.pixel_cost(), y, |pixels, y| {
        let (mut walk, channels) = (pooling.windows.walk_from(pixels.start), pooling.channels);
        vectorized(
            #[inline(always)]
            || {
                for y in y.chunks_exact_mut(channels) {
                    let window = walk.next_window();
                    for_channel_runs!(channels, |first, N| {
                        let mut totals = [identity; N];
                        for (pixel, _) in window.taps() {
                            let values = run::<T, N>(x, pixel * channels + first);
                            totals.iter_mut().zip(values).for_each(|(total, &value)| *total = combine(*total, value));
                        }
                        totals.iter_mut().for_each(|total| *total = finish(*total, window.taps().len()));
                        *run_mut(y, first) = totals;
                    });
                }
            },
        );
    });
}

pub(crate) fn max<T: Float>(workers: &dyn Workers, pooling: &Pooling, x: &[T], y: &mut [T]) {
    let finish = |largest, count| if count == 0 { T::min_value() } else { largest };
    fold_windows(workers, pooling, (x, y), T::LOWEST, T::larger, finish);
}

pub(crate) fn average<T: Float>(workers: &dyn Workers, pooling: &Pooling, x: &[T], y: &mut [T]) {
    fold_windows(workers, pooling, (x, y), T::ZERO, T::plus, |sum, count| sum / T::of(count.max(1) as f64));
}

/// The maxima of a run of channels, and the position of each among the window's taps.
#[inline(always)]
fn winners<T: Float, const N: usize>(window: Window<'_>, x: &[T], channels: usize, first: usize) -> ([T; N], [u32; N]) {
    let (mut best, mut positions) = ([T::LOWEST; N], [0; N]);
    for (position, (pixel, _)) in window.taps().enumerate() {
        let values = run::<T, N>(x, pixel * channels + first);
        for lane in 0..N {
            let wins = (values[lane] > best[lane]) | (values[lane].is_nan() & !best[lane].is_nan());
            best[lane] = if wins { values[lane] } else { best[lane] };
            positions[lane] = if wins { position as u32 } else { positions[lane] };
        }
    }
    (best, positions)
}

pub(crate) fn max_with_argmax<T: Float>(
    workers: &dyn Workers,
    pooling: &Pooling,
    x: &[T],
    include_batch: bool,
    y: &mut [T],
    argmax: &mut [i64],
) {
    assert_eq!(y.len(), argmax.len(), "output and argmax differ in length");
    let (pixels, Pooling { windows, channels }) = (pooling.checked_pixels(x.len(), y.len()), *pooling);
    let (input_pixels, output_pixels) = (windows.input_pixels(), windows.output_pixels());
    for_each_chunk(workers, pixels, pooling.pixel_cost().saturating_mul(2), (y, argmax), |pixels, (y, argmax)| {
        let mut walk = windows.walk_from(pixels.start);
        for ((pixel, y), argmax) in pixels.zip(y.chunks_exact_mut(channels)).zip(argmax.chunks_exact_mut(channels)) {
            let window = walk.next_window();
            if window.taps().len() == 0 {
                y.fill(T::min_value());
                argmax.fill(-1);
                continue;
            }
            let origin = if include_batch { 0 } else { pixel / output_pixels * input_pixels };
            for_channel_runs!(channels, |first, N| {
                let (best, positions) = winners::<T, N>(window, x, channels, first);
                *run_mut(y, first) = best;
                for (channel, position) in (first..).zip(positions) {
                    argmax[channel] = ((window.pixel(position as usize) - origin) * channels + channel) as i64;
                }
            });
        }
    });
}

/// Calls `scatter` for each image with a walk over its windows, its index, its part of `dy`, and its zeroed `dx`.
fn for_each_image<T: Float>(
    workers: &dyn Workers,
    pooling: &Pooling,
    dy: &[T],
    dx: &mut [T],
    scatter: impl Fn(Walk<'_>, usize, &[T], &mut [T]) + Sync,
) {
    if pooling.checked_pixels(dx.len(), dy.len()) == 0 || dx.is_empty() {
        return dx.fill(T::ZERO);
    }
    let windows = &pooling.windows;
    let (input_len, output_len) = (dx.len() / windows.batch, dy.len() / windows.batch);
    let cost = product(&[2, windows.output_pixels(), pooling.pixel_cost()]);
    for_each_chunk(workers, windows.batch, cost, dx, |images, dx| {
        for (image, dx) in images.zip(dx.chunks_exact_mut(input_len)) {
            dx.fill(T::ZERO);
            scatter(windows.walk_from(0), image, &dy[image * output_len..][..output_len], dx);
        }
    });
}

pub(crate) fn max_gradient<T: Float>(workers: &dyn Workers, pooling: &Pooling, x: &[T], dy: &[T], dx: &mut [T]) {
    assert_eq!(x.len(), dx.len(), "the input and its gradient differ in length");
    for_each_image(workers, pooling, dy, dx, |mut walk, image, dy, dx| {
        let (x, channels) = (&x[image * dx.len()..], pooling.channels);
        vectorized(
            #[inline(always)]
            || {
                for dy in dy.chunks_exact(channels) {
                    let window = walk.next_window();
                    for_channel_runs!(channels, |first, N| {
                        let ((_, positions), dy) =
                            (winners::<T, N>(window, x, channels, first), *run::<T, N>(dy, first));
                        for (position, (pixel, _)) in window.taps().enumerate() {
                            let dx = run_mut::<T, N>(dx, pixel * channels + first);
                            for lane in 0..N {
                                dx[lane] += if positions[lane] == position as u32 { dy[lane] } else { T::ZERO };
                            }
                        }
                    });
                }
            },
        );
    });
}

pub(crate) fn average_gradient<T: Float>(workers: &dyn Workers, pooling: &Pooling, dy: &[T], dx: &mut [T]) {
    for_each_image(workers, pooling, dy, dx, |mut walk, _, dy, dx| {
        let channels = pooling.channels;
        vectorized(
            #[inline(always)]
            || {
                for dy in dy.chunks_exact(channels) {
                    let window = walk.next_window();
                    let count = T::of(window.taps().len() as f64);
                    for_channel_runs!(channels, |first, N| {
                        let mut shares = *run::<T, N>(dy, first);
                        shares.iter_mut().for_each(|share| *share = *share / count);
                        for (pixel, _) in window.taps() {
                            let dx = run_mut::<T, N>(dx, pixel * channels + first);
                            dx.iter_mut().zip(&shares).for_each(|(dx, &share)| *dx += share);
                        }
                    });
                }
            },
        );
    });
}
