//! Reductions in XLA.

use hlo::Value;

use super::kernels::{mean_dtype, reduced_axes, remaining};
use crate::math::{lower_converted, working_dtype};
use crate::support::prelude::*;

/// `fold` takes the axes away.
fn reduction<'b>(cx: &Lowering<'_, 'b>, fold: impl FnOnce(Value<'b>, &[usize]) -> Value<'b>) -> Result<Value<'b>> {
    let (x, reduced) = (cx.wide(0), reduced_axes(cx.constant(1)?, cx.shape(0).rank())?);
    let axes: Vec<_> = (0..x.rank()).filter(|&axis| reduced[axis]).collect();
    let shape = remaining(&x.shape(), &reduced, cx.attr("keep_dims")?);
    Ok(lower_converted(fold(x, &axes), cx.output_dtype(0)).reshape(shape))
}

pub(super) fn with<'b>(cx: &Lowering<'_, 'b>, reducer: Reducer) -> Result<Value<'b>> {
    reduction(cx, |x, axes| x.reduce(axes, reducer))
}

pub(super) fn mean<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    reduction(cx, |x, axes| {
        let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
        let total = x.convert(mean_dtype(x.dtype())).reduce(axes, Reducer::Sum);
        total / if x.dtype().is_float() { count } else { count.max(1) }
    })
}

pub(super) fn norm<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    reduction(cx, |x, axes| {
        let x = x.convert(working_dtype(x.dtype()));
        let total = (x * x).reduce(axes, Reducer::Sum);
        if x.dtype().is_float() { total.sqrt() } else { total.convert(DType::F64).sqrt() }
    })
}
