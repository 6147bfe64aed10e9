//! Resizing in XLA, as gathers at the kernels' own taps. A product with a matrix of weights would carry one pixel that
//! is not finite to all others.

use hlo::Value;

use super::grid::{Between, PixelGrid, Side, image_sizes};
use super::resize::plan;
use super::taps::Taps;
use crate::support::prelude::*;
use crate::support::reals::real_dtype;

/// Up to this many taps of a pixel are gathered one by one, so that the sum fuses with them.
const MOST_SEPARATE_TAPS: usize = 8;

fn sides_of(cx: &Lowering<'_, '_>) -> Result<[Side; 2]> {
    Ok(plan(&cx.shape(0), cx.constant(1)?, PixelGrid::of(cx.attrs())?)?.0)
}

/// The rows (axis 1) or columns at `pixels`, without a gather if they are evenly spaced or repeated.
fn pick<'b>(images: Value<'b>, axis: usize, pixels: &[usize]) -> Value<'b> {
    let (mut shape, first) = (images.shape(), pixels[0]);
    let (step, repeats) = (pixels.get(1).map_or(1, |next| next.saturating_sub(first)), pixels.len() / shape[axis]);
    let follows = |rule: &dyn Fn(usize) -> usize| pixels.iter().enumerate().all(|(at, &pixel)| pixel == rule(at));
    if step > 0 && follows(&|index| first + index * step) {
        let mut ranges = Vec::from_iter(shape.iter().map(|&size| (0..size, 1)));
        ranges[axis] = (first..pixels[pixels.len() - 1] + 1, step);
        images.slice(&ranges)
    } else if repeats > 0 && follows(&|index| index / repeats) {
        let repeated = [&shape[..=axis], &[repeats], &shape[axis + 1..]].concat();
        shape[axis] = pixels.len();
        images.expand_dims(axis + 1).broadcast_to(repeated).reshape(shape)
    } else {
        images.take(images.builder().constant(Vec::from_iter(pixels.iter().map(|&pixel| pixel as i32))), axis)
    }
}

/// A number for each row (axis 1) or column, shaped to broadcast over images.
fn along(images: Value<'_>, axis: usize, numbers: Vec<f32>) -> Value<'_> {
    let shape = [numbers.len(), 1, 1];
    images.builder().constant(numbers).convert(images.dtype()).reshape(&shape[..4 - axis])
}

pub(super) fn nearest<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let [down, across] = sides_of(cx)?.map(|side| Vec::from_iter((0..side.resized).map(|index| side.nearest(index))));
    Ok(pick(pick(cx.input(0), 2, &across), 1, &down))
}

pub(super) fn bilinear<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let mix = |images: Value<'b>, axis: usize, side: Side| {
        let places = Vec::from_iter((0..side.resized).map(|index| side.between(index)));
        let at = |pixel: fn(&Between) -> usize| pick(images, axis, &Vec::from_iter(places.iter().map(pixel)));
        let (low, high) = (at(|place| place.low), at(|place| place.high));
        low + (high - low) * along(images, axis, places.iter().map(|place| place.fraction).collect())
    };
    let [down, across] = sides_of(cx)?;
    Ok(mix(mix(cx.input(0).convert(DType::F32), 2, across), 1, down))
}

pub(super) fn by_taps<'b>(cx: &Lowering<'_, 'b>, taps: fn(Side) -> Taps) -> Result<Value<'b>> {
    let sides = sides_of(cx)?;
    resample(cx.input(0).convert(DType::F32), sides.map(|side| side.resized), &|axis| Ok(taps(sides[axis])))
}

/// The height and width of the images in input 1.
pub(super) fn original_size(cx: &Lowering<'_, '_>) -> Result<[usize; 2]> {
    image_sizes(&cx.shape(1)).map(|[_, height, width, _]| [height, width])
}

/// Sends the gradient in input 0 back to images of the `original` height and width.
pub(super) fn send_back<'b>(cx: &Lowering<'_, 'b>, original: [usize; 2], taps: fn(Side) -> Taps) -> Result<Value<'b>> {
    let (grid, resized, dtype) = (PixelGrid::of(cx.attrs())?, image_sizes(&cx.shape(0))?, cx.output_dtype(0));
    let along =
        |axis: usize| Ok(taps(Side { grid, original: original[axis], resized: resized[axis + 1] }).transposed());
    Ok(resample(cx.input(0).convert(real_dtype(dtype)), original, &along)?.convert(dtype))
}

/// Resamples images to a height and width. `taps` gives those of axis 0, the height, or 1.
pub(super) fn resample<'b>(
    images: Value<'b>,
    size: [usize; 2],
    taps: &dyn Fn(usize) -> Result<Taps>,
) -> Result<Value<'b>> {
    Ok(weighted_sums(weighted_sums(images, 1, &taps(0)?, size[0]), 2, &taps(1)?, size[1]))
}

fn weighted_sums<'b>(images: Value<'b>, axis: usize, taps: &Taps, outputs: usize) -> Value<'b> {
    let lists = Vec::from_iter((0..outputs).map(|output| taps.of(output)));
    let most = lists.iter().map(|list| list.len()).fold(1, usize::max);
    // Shorter lists are filled up with weights of zero, which no real tap has.
    let term = |taps: std::ops::Range<usize>| {
        let entries = taps.flat_map(|tap| lists.iter().map(move |list| list.get(tap).copied().unwrap_or_default()));
        let (pixels, weights): (Vec<_>, _) = entries.map(|(_, pixel, weight)| (pixel as usize, weight)).unzip();
        let weights = along(images, axis, weights);
        weights.ne(0).select(pick(images, axis, &pixels) * weights, 0)
    };
    if most <= MOST_SEPARATE_TAPS {
        return (1..most).fold(term(0..1), |sum, tap| sum + term(tap..tap + 1));
    }
    let shape = images.shape();
    term(0..most).reshape([&shape[..axis], &[most, outputs], &shape[axis + 1..]].concat()).reduce(&[axis], Reducer::Sum)
}
