//! Convolution of each channel by itself, with vectors along the channels.
//!
//! With a channel multiplier, each input channel is first repeated that often, which leaves a multiplier of one.
#![allow(unsafe_code)]

use super::Convolution;
use crate::parallel::{blocks, piece};
use crate::real::Float;
use crate::simd::{Level, Vector, at_level};
use crate::windows::Window;
use crate::{Reduction, Scratch, Windows, Workers, for_each_chunk, reduce};

/// The most elements with repeated channels that exist at once, unless one image has more.
const MAX_REPEATED: usize = 1 << 20;

/// Calls `visit` with a few images at a time: their windows, their first output element, and their input with one
/// channel for each output channel.
fn for_each_group<T: Float>(
    workers: &dyn Workers,
    conv: &Convolution,
    x: &[T],
    mut visit: impl FnMut(&Windows, usize, &[T]),
) {
    let (windows, multiplier) = (conv.windows, conv.group_channels().1);
    if multiplier == 1 {
        return visit(&windows, 0, x);
    }
    let image_len = x.len() / windows.batch;
    for images in blocks(0..windows.batch, (MAX_REPEATED / (image_len * multiplier)).max(1)) {
        let x = &x[images.start * image_len..images.end * image_len];
        let mut repeated = Scratch::new(x.len() * multiplier);
        for_each_chunk(workers, x.len(), 4 + multiplier, &mut repeated[..], |range, repeated| {
            repeated.chunks_exact_mut(multiplier).zip(&x[range]).for_each(|(copies, &value)| copies.fill(value));
        });
        let first_output = images.start * windows.output_pixels() * conv.out_channels;
        visit(&Windows { batch: images.len(), ..windows }, first_output, &repeated);
    }
}

fn pixel_cost(conv: &Convolution) -> usize {
    conv.windows.taps() * (conv.out_channels + 8)
}

pub(super) fn forward<T: Float>(workers: &dyn Workers, conv: &Convolution, x: &[T], w: &[T], y: &mut [T]) {
    let channels = conv.out_channels;
    for_each_group(workers, conv, x, |windows, first_output, x| {
        let pixels = windows.batch * windows.output_pixels();
        for_each_chunk(workers, pixels, pixel_cost(conv), &mut y[first_output..][..pixels * channels], |pixels, y| {
            let mut walk = windows.walk_from(pixels.start);
            at_level!(L => for y in y.chunks_exact_mut(channels) {
                // SAFETY: the level is the one in use, and the walk yields only pixels of `x` and taps of `w`.
                unsafe { weighted_pixel::<T::Vector<L>>(walk.next_window(), x.as_ptr(), w.as_ptr(), y) };
            });
        });
    });
}

/// # Safety
/// The machine supports `V`, and `x` and `w` hold `y.len()` channels for each of the window's pixels and taps.
#[inline(always)]
unsafe fn weighted_pixel<V: Vector>(
    window: Window<'_>,
    x: *const V::Element,
    w: *const V::Element,
    y: &mut [V::Element],
) {
    let (channels, mut first) = (y.len(), 0);
    // SAFETY: each run stays within the channels.
    unsafe {
        while first + 8 * V::LANES <= channels {
            first += weighted_run::<V, 8>(window, [x, w], y, first, V::LANES);
        }
        if first + 4 * V::LANES <= channels {
            first += weighted_run::<V, 4>(window, [x, w], y, first, V::LANES);
        }
        while first < channels {
            first += weighted_run::<V, 1>(window, [x, w], y, first, V::LANES.min(channels - first));
        }
    }
}

/// Computes `N` vectors of `lanes` channels from `first` on, and returns how many channels that was.
#[inline(always)]
unsafe fn weighted_run<V: Vector, const N: usize>(
    window: Window<'_>,
    [x, w]: [*const V::Element; 2],
    y: &mut [V::Element],
    first: usize,
    lanes: usize,
) -> usize {
    // SAFETY: as for `weighted_pixel`, whose channels include these.
    unsafe {
        let mut sums = [V::splat(bytemuck::Zeroable::zeroed()); N];
        for (pixel, tap) in window.taps() {
            let (x, w) = (x.add(pixel * y.len() + first), w.add(tap * y.len() + first));
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = V::load_up_to(x.add(index * lanes), lanes)
                    .mul_add(V::load_up_to(w.add(index * lanes), lanes), *sum);
            }
        }
        for (index, sum) in sums.iter().enumerate() {
            sum.store_up_to(y.as_mut_ptr().add(first + index * lanes), lanes);
        }
    }
    N * lanes
}

/// `totals += a * b` over the length of `totals`, inside `at_level`.
#[inline(always)]
fn add_products<T: Float, L: Level>(totals: &mut [T], a: &[T], b: &[T]) {
    let (lanes, len) = (T::Vector::<L>::LANES, totals.len());
    let (totals, a, b) = (totals.as_mut_ptr(), a[..len].as_ptr(), b[..len].as_ptr());
    let mut first = 0;
    while first < len {
        let count = lanes.min(len - first);
        // SAFETY: `L` is the level in use, and all three slices have `len` elements.
        unsafe {
            let (a, b) = (T::Vector::<L>::load_up_to(a.add(first), count), Vector::load_up_to(b.add(first), count));
            a.mul_add(b, Vector::load_up_to(totals.add(first), count)).store_up_to(totals.add(first), count);
        }
        first += lanes;
    }
}

pub(super) fn input_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, w: &[T], dy: &[T], dx: &mut [T]) {
    let (windows, channels, multiplier) = (&conv.windows, conv.out_channels, conv.group_channels().1);
    let (input_len, output_len) = (dx.len() / windows.batch, dy.len() / windows.batch);
    let scatter = |image: usize, dx: &mut [T]| {
        dx.fill(T::ZERO);
        let mut walk = windows.walk_from(0);
        at_level!(L => for dy in dy[image * output_len..][..output_len].chunks_exact(channels) {
            for (pixel, tap) in walk.next_window().taps() {
                add_products::<T, L>(&mut dx[pixel * channels..][..channels], dy, &w[tap * channels..]);
            }
        });
    };
    for_each_chunk(workers, windows.batch, windows.output_pixels() * pixel_cost(conv), dx, |images, dx| {
        for (image, dx) in images.zip(dx.chunks_exact_mut(input_len)) {
            if multiplier == 1 {
                scatter(image, dx);
            } else {
                let mut repeated = Scratch::new(input_len * multiplier);
                scatter(image, &mut repeated);
                reduce(workers, Reduction::Sum, &repeated, [input_len, multiplier, 1], dx);
            }
        }
    });
}

pub(super) fn filter_gradient<T: Float>(workers: &dyn Workers, conv: &Convolution, x: &[T], dy: &[T], dw: &mut [T]) {
    let (channels, filter_len) = (conv.out_channels, dw.len());
    dw.fill(T::ZERO);
    for_each_group(workers, conv, x, |windows, first_output, x| {
        let pixels = windows.batch * windows.output_pixels();
        let parts = pixels.div_ceil(256).min((MAX_REPEATED / filter_len).max(1));
        // The gradient so far is one more part of the sum.
        let mut partial = Scratch::new((parts + 1) * filter_len);
        let (so_far, new) = partial.split_at_mut(filter_len);
        so_far.copy_from_slice(dw);
        for_each_chunk(workers, parts, pixels / parts * pixel_cost(conv), new, |range, partial| {
            partial.fill(T::ZERO);
            for (part, dw) in range.zip(partial.chunks_exact_mut(filter_len)) {
                let pixels = piece(pixels, parts, part);
                let mut walk = windows.walk_from(pixels.start);
                let dy = &dy[first_output + pixels.start * channels..][..pixels.len() * channels];
                at_level!(L => for dy in dy.chunks_exact(channels) {
                    for (pixel, tap) in walk.next_window().taps() {
                        add_products::<T, L>(&mut dw[tap * channels..][..channels], dy, &x[pixel * channels..]);
                    }
                });
            }
        });
        reduce(workers, Reduction::Sum, &partial, [1, parts + 1, filter_len], dw);
    });
}
