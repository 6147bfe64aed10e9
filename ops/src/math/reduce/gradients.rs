//! The gradients of reductions.

use super::{ReduceOptions, reduce_sum_with, reduced_axes};
use crate::array::{
    broadcast_to, expand_dims, invert_permutation, ones_like, rank, reshape, shape, size, stack, transpose,
};
use crate::math::*;
use crate::support::prelude::*;

/// One for each of `rank` axes that is among `axes`, and zero for the others.
pub(crate) fn axis_mask<'g>(rank: Output<'g>, axes: Output<'g>) -> Output<'g> {
    let axes = cast(axes, DType::I32);
    unsorted_segment_sum(ones_like(axes), floor_mod(axes, rank), rank)
}

/// Gives `reduced`, which is shaped like the node's result, the ones it needs to broadcast against the node's input.
fn aligned<'g>(cx: &GradientContext<'g>, reduced: Output<'g>) -> Result<Output<'g>> {
    if cx.attr("keep_dims")? || cx.output(0).shape().rank() == Some(0) {
        return Ok(reduced);
    }
    let (x, axes) = (cx.input(0), cx.input(1));
    let Some((axes, known_rank)) = axes.static_value().zip(x.shape().rank()) else {
        return Ok(reshape(reduced, select(equal(axis_mask(rank(x), axes), 0), shape(x), 1)));
    };
    // Broadcasting supplies leading axes by itself.
    let inner = reduced_axes(&axes, known_rank)?.into_iter().skip_while(|&is_reduced| is_reduced).enumerate();
    Ok(inner.filter(|&(_, is_reduced)| is_reduced).fold(reduced, |grown, (axis, _)| expand_dims(grown, axis)))
}

pub(super) fn of_sum<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![broadcast_to(aligned(cx, cx.upstream(0))?, shape(cx.input(0))).into()])
}

pub(super) fn of_mean<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let (x, y) = (cx.input(0), cx.output(0));
    let count = match [x, y].map(|tensor| tensor.shape().element_count().get()) {
        [Some(terms), Some(means)] => x.alike(terms / means.max(1)),
        [_, Some(1)] => cast(size(x), x.dtype()),
        _ => cast(size(x) / maximum(size(y), 1), x.dtype()),
    };
    Ok(vec![broadcast_to(aligned(cx, cx.upstream(0) / count)?, shape(x)).into()])
}

/// Elements that tie share the gradient equally.
pub(super) fn of_extreme<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let x = cx.input(0);
    let chosen = cast(equal(x, aligned(cx, cx.output(0))?), x.dtype());
    let ties = reduce_sum_with(chosen, cx.input(1), ReduceOptions::KEEP);
    Ok(vec![(chosen * (aligned(cx, cx.upstream(0))? / ties)).into()])
}

pub(super) fn of_norm<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![(cx.input(0) * aligned(cx, cx.upstream(0) / cx.output(0))?).into()])
}

/// The product of the other elements is that of those before times that of those after, which is right for zeros too.
pub(super) fn of_product<'g>(cx: &GradientContext<'g>) -> Result<Vec<Grad<'g>>> {
    let (x, axes, grad) = (cx.input(0), cx.input(1), aligned(cx, cx.upstream(0))?);
    let before = ScanOptions::default().exclusive(true);
    let others = |x, axis: Output<'g>| cumprod_with(x, axis, before) * cumprod_with(x, axis, before.reverse(true));
    if axes.shape().element_count().get() == Some(1) {
        return Ok(vec![(grad * others(x, sum(axes))).into()]);
    }
    let mask = axis_mask(rank(x), axes);
    let reduced_first = argsort(mask, -1, Order::Descending);
    let count = |mark: i32| prod(select(equal(mask, mark), shape(x), 1));
    let permuted = transpose(x, reduced_first);
    let matrix = reshape(permuted, stack(&[count(1), count(0)], 0));
    let products = reshape(others(matrix, mask.alike(0)), shape(permuted));
    Ok(vec![(grad * transpose(products, invert_permutation(reduced_first))).into()])
}
