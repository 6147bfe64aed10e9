//! Sliding windows in XLA. Each function takes a [`SpatialDim`] for every axis, the batch and the channels too.

use hlo::{Value, Window};
use tensorweir_cpu::SpatialDim;

use crate::support::prelude::*;

/// Up to this many taps are written out one by one.
const MOST_SEPARATE_TAPS: usize = 64;

/// The windows along all axes of images with channels last.
pub(super) fn along_all(batch: usize, spatial: &[SpatialDim], channels: usize) -> Vec<SpatialDim> {
    [&[SpatialDim::new(batch, 1, 1)], spatial, &[SpatialDim::new(channels, 1, 1)]].concat()
}

/// How much of the padded input the windows cover.
fn span(dim: &SpatialDim) -> usize {
    dim.output().saturating_sub(1) * dim.stride + dim.reach()
}

/// The padding with which the last window ends where the input does. It is negative where no window reaches.
pub(super) fn exact_padding(dim: &SpatialDim) -> [i64; 2] {
    [dim.padding[0] as i64, span(dim) as i64 - (dim.padding[0] + dim.input) as i64]
}

pub(super) fn window(dim: &SpatialDim) -> Window {
    let padding = dim.padding.map(|amount| amount as i64);
    Window { size: dim.window, stride: dim.stride, padding, dilation: dim.dilation, input_dilation: 1 }
}

/// The window that slides over the output, and meets for each input element the windows that it is in.
pub(super) fn transposed_window(dim: &SpatialDim) -> Window {
    let padding = exact_padding(dim).map(|amount| dim.reach() as i64 - 1 - amount);
    Window { stride: 1, padding, input_dilation: dim.stride, ..window(dim) }
}

pub(super) fn are_few(dims: &[SpatialDim]) -> bool {
    dims.iter().fold(1, |count, dim| dim.window.saturating_mul(count)) <= MOST_SEPARATE_TAPS
}

/// For each tap in turn, the element that it sees in each window. There must be [few](are_few).
pub(super) fn taps<'b>(x: Value<'b>, windows: &[Window], filler: Value<'b>) -> Vec<Value<'b>> {
    let amounts = windows.iter().map(|window| [window.padding[0], window.padding[1], window.input_dilation as i64 - 1]);
    let (shape, padded) = (x.shape(), x.pad(filler, &Vec::from_iter(amounts)));
    let mut parts = vec![Vec::new()];
    for (window, &size) in windows.iter().zip(shape.iter()) {
        let length = window.positions(size).saturating_sub(1) * window.stride + 1;
        let range = |tap: usize| (tap * window.dilation..tap * window.dilation + length, window.stride);
        let extended =
            |outer: &Vec<_>| Vec::from_iter((0..window.size).map(|tap| [&outer[..], &[range(tap)]].concat()));
        parts = parts.iter().flat_map(extended).collect();
    }
    parts.iter().map(|ranges| padded.slice(ranges)).collect()
}

fn is_tiling(dim: &SpatialDim) -> bool {
    dim.dilation == 1 && (dim.stride == dim.window || dim.output() == 1)
}

/// Where in the padded input each tap of each window lies.
fn places<'b>(builder: &'b hlo::Builder, dim: &SpatialDim) -> Value<'b> {
    let iota = |axis| builder.iota(DType::I32, [dim.output(), dim.window], axis);
    iota(0) * dim.stride + iota(1) * dim.dilation
}

fn pad_axis<'b>(x: Value<'b>, axis: usize, amount: [i64; 3], filler: Value<'b>) -> Value<'b> {
    x.pad(filler, &Vec::from_iter((0..x.rank()).map(|own| if own == axis { amount } else { [0; 3] })))
}

/// The shape that [`unfold`] gives.
pub(super) fn unfolded_shape(dims: &[SpatialDim]) -> Shape {
    dims.iter().flat_map(|dim| [dim.output(), dim.window]).collect()
}

/// Replaces each axis by two: one for the windows, and one for their taps.
pub(super) fn unfold<'b>(x: Value<'b>, dims: &[SpatialDim], filler: Value<'b>) -> Value<'b> {
    dims.iter().enumerate().rev().fold(x, |x, (axis, dim)| {
        let ([before, after], own) = (exact_padding(dim), x.shape());
        let padded = pad_axis(x, axis, [before, after, 0], filler);
        if is_tiling(dim) {
            padded.reshape([&own[..axis], &[dim.output(), dim.window], &own[axis + 1..]].concat())
        } else if are_few(&[*dim]) {
            let mut windows = vec![Window::UNIT; own.rank()];
            windows[axis] = Window { padding: [0; 2], ..window(dim) };
            x.builder().stack(&taps(padded, &windows, filler), axis + 1)
        } else {
            padded.take(places(x.builder(), dim), axis)
        }
    })
}

/// The transpose of [`unfold`]: adds up the taps that lie on each element.
pub(super) fn fold<'b>(unfolded: Value<'b>, dims: &[SpatialDim]) -> Value<'b> {
    let (builder, zero) = (unfolded.builder(), unfolded.like(0));
    dims.iter().enumerate().fold(unfolded, |x, (axis, dim)| {
        let ([before, after], own) = (exact_padding(dim), x.shape());
        let shape = Shape::from([&own[..axis], &[span(dim)], &own[axis + 2..]].concat());
        let padded = if is_tiling(dim) {
            x.reshape(shape)
        } else if are_few(&[*dim]) {
            let placed = |tap: usize| {
                let amount = [tap * dim.dilation, (dim.window - 1 - tap) * dim.dilation, dim.stride - 1];
                pad_axis(x.at(axis + 1, tap), axis, amount.map(|amount| amount as i64), zero)
            };
            (1..dim.window).fold(placed(0), |sum, tap| sum + placed(tap))
        } else {
            let offsets = (0..axis).chain(axis + 2..own.rank()).collect();
            let how = hlo::Scatter { indexed: vec![axis], collapsed: vec![axis], offsets };
            zero.broadcast_to(shape).scatter(places(builder, dim).expand_dims(2), x, &how, |old, new| old + new)
        };
        pad_axis(padded, axis, [-before, -after, 0], zero)
    })
}

/// For each element of an [`unfold`]ed tensor, the number of its tap.
pub(super) fn tap_numbers<'b>(builder: &'b hlo::Builder, dims: &[SpatialDim]) -> Value<'b> {
    let shape = unfolded_shape(dims);
    let index = |axis: usize| builder.iota(DType::I32, &shape, 2 * axis + 1);
    dims.iter().enumerate().fold(builder.constant(0), |outer, (axis, dim)| outer * dim.window + index(axis))
}

/// Lines up a value for each window with an [`unfold`]ed tensor.
pub(super) fn for_all_taps(windowed: Value<'_>) -> Value<'_> {
    windowed.reshape(windowed.shape().iter().flat_map(|&size| [size, 1]).collect::<Shape>())
}
