//! Patches and morphological dilation in XLA.

use hlo::Value;
use tensorweir_cpu::SpatialDim;

use super::lower_windows::{along_all, fold, for_all_taps, tap_numbers, unfold, unfolded_shape};
use super::patches::{patch_size, sliding_of};
use super::sliding::require_gradient_shape;
use crate::math::working_dtype;
use crate::support::prelude::*;

/// Of unfolded images.
const TAP_AXES: [usize; 4] = [1, 3, 5, 7];

fn dims_of(cx: &Lowering<'_, '_>, window: &[usize]) -> Result<Vec<SpatialDim>> {
    let images = cx.shape(0);
    ensure!(images.rank() == 4, InvalidArgument, "images must have rank 4, but have shape {images}");
    Ok(along_all(images[0], &sliding_of(cx.attrs())?.spatial(&images, window)?, images[3]))
}

pub(super) fn extract<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (images, dims) = (cx.input(0), dims_of(cx, &patch_size(cx.attrs())?)?);
    Ok(unfold(images, &dims, images.like(0)).transpose(&[0, 1, 2, 4, 3, 5, 6, 7]).reshape(cx.output_shape(0)?))
}

fn filter_dims(cx: &Lowering<'_, '_>) -> Result<Vec<SpatialDim>> {
    let (images, filter) = (cx.shape(0), cx.shape(1));
    let fits = filter.rank() == 3 && images.last() == filter.last();
    ensure!(fits, InvalidArgument, "a filter of shape {filter} does not fit images of shape {images}");
    dims_of(cx, &filter)
}

/// The sum of each tap and its pixel, and whether that lies inside the image.
fn heights<'b>(cx: &Lowering<'_, 'b>, dims: &[SpatialDim]) -> (Value<'b>, Value<'b>) {
    let ([images, filter], builder) =
        ([0, 1].map(|index| cx.input(index).convert(working_dtype(cx.output_dtype(0)))), cx.builder());
    let filter = filter.broadcast_along(unfolded_shape(dims), &[3, 5, 6]);
    let is_inside = unfold(builder.constant(true).broadcast_to(images.shape()), dims, builder.constant(false));
    (unfold(images, dims, images.like(0)) + filter, is_inside)
}

/// The largest height of each window that is not NaN.
fn best_of<'b>(heights: Value<'b>, is_inside: Value<'b>) -> Value<'b> {
    let least = Reducer::Max.identity(heights.builder(), heights.dtype());
    (is_inside & heights.eq(heights)).select(heights, least).reduce_keeping(&TAP_AXES, Reducer::Max)
}

pub(super) fn dilate<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (heights, is_inside) = heights(cx, &filter_dims(cx)?);
    Ok(best_of(heights, is_inside).reshape(cx.output_shape(0)?).convert(cx.output_dtype(0)))
}

/// The gradient of each window at the first of its best taps, unless there are no windows or no pixels.
fn routed<'b>(cx: &Lowering<'_, 'b>, dims: &[SpatialDim]) -> Result<Option<Value<'b>>> {
    require_gradient_shape(&cx.shape(2), &dims.iter().map(SpatialDim::output).collect())?;
    if cx.shape(2).contains(&0) {
        return Ok(None);
    }
    let ((heights, is_inside), numbers) = (heights(cx, dims), tap_numbers(cx.builder(), dims));
    let first = |holds: Value<'b>| holds.select(numbers, i32::MAX).reduce_keeping(&TAP_AXES, Reducer::Min);
    let best = best_of(heights, is_inside);
    // Nothing beats a NaN, so one wins if it comes first.
    let is_best = (is_inside & heights.eq(best)) | (heights.ne(heights) & numbers.eq(first(is_inside)));
    Ok(Some(numbers.eq(first(is_best)).select(for_all_taps(cx.wide(2)), 0)))
}

pub(super) fn input_gradient<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let dims = filter_dims(cx)?;
    Ok(routed(cx, &dims)?.map_or_else(|| cx.input(0).full_like(0), |shares| fold(shares, &dims)))
}

pub(super) fn filter_gradient<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let shares = routed(cx, &filter_dims(cx)?)?;
    Ok(shares.map_or_else(|| cx.input(1).full_like(0), |shares| shares.reduce(&[0, 1, 2, 4, 7], Reducer::Sum)))
}
