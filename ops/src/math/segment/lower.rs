//! Folding rows into segments in XLA.

use hlo::Value;

use super::kernels::{Fold, Ids, check_ids, segment_count, sorted_segment_count};
use crate::math::{known_ints, working_dtype};
use crate::support::prelude::*;

pub(super) fn fold_segments<'b>(cx: &Lowering<'_, 'b>, order: Ids, fold: Fold) -> Result<Value<'b>> {
    let (builder, dtype, sizes) = (cx.builder(), cx.output_dtype(0), cx.shape(0));
    check_ids(&sizes, &cx.shape(1), order)?;
    let (count, row) = (checked_count(cx, order)?, &sizes[cx.shape(1).rank()..]);
    let (data, ids) = (cx.input(0).convert(working_dtype(dtype)), wide_ids(cx, count));
    let ids = ids.expand_dims(ids.rank());
    let reducer = match fold {
        Fold::Sum | Fold::Mean => Reducer::Sum,
        Fold::Product => Reducer::Product,
        Fold::Max => Reducer::Max,
        Fold::Min => Reducer::Min,
    };
    let (identity, shape) = (reducer.identity(builder, data.dtype()), Shape::from([&[count], row].concat()));
    let empty = match fold {
        Fold::Sum | Fold::Mean | Fold::Product => identity,
        _ if cx.input_count() == 2 => data.like(0),
        _ => data.like(dispatch!(number, dtype, T => Tensor::from(if fold == Fold::Max { T::MIN } else { T::MAX }))),
    };
    let start = if order == Ids::Sorted { identity } else { empty };
    let totals = start.broadcast_to(&shape).scatter_nd(ids, data, |a, b| reducer.apply(a, b));
    let lengths = || {
        let ones = builder.constant(1).broadcast_to(cx.shape(1));
        builder.zeros(DType::I32, [count]).scatter_nd(ids, ones, |a, b| a + b).broadcast_along(&shape, &[0])
    };
    let result = match fold {
        Fold::Mean => totals / lengths().max(1).convert(totals.dtype()),
        Fold::Max | Fold::Min if order == Ids::Sorted => lengths().gt(0).select(totals, empty),
        _ => totals,
    };
    Ok(result.convert(dtype))
}

/// In a type that holds `count`.
fn wide_ids<'b>(cx: &Lowering<'_, 'b>, count: usize) -> Value<'b> {
    let ids = cx.input(1);
    ids.convert(if i32::try_from(count).is_ok() { working_dtype(ids.dtype()) } else { DType::I64 })
}

/// The number of segments, with the ids checked against it.
fn checked_count(cx: &Lowering<'_, '_>, order: Ids) -> Result<usize> {
    let known = known_ints(cx, 1);
    if cx.input_count() == 2 {
        let ids = known.ok_or_else(|| error!(Unimplemented, "the number of segments depends on data"))?;
        return sorted_segment_count(&ids);
    }
    let count = segment_count(int_of(cx.constant(2)?, "num_segments")?)?;
    let ids = wide_ids(cx, count);
    if known.is_none_or(|ids| ids.iter().any(|&id| id >= count as i64)) {
        cx.require(ids.lt(count), format_args!("some segment id is out of range for {count} segments"));
    }
    if order == Ids::Sorted && !ids.is_empty() {
        cx.require(ids.pad(0, &[[1, -1, 0]]).le(ids), "segment ids must be sorted, and not negative");
    }
    Ok(count)
}
