//! Ranking and searching the rows of a matrix in XLA.

use hlo::Value;

use crate::support::prelude::*;

/// With all NaNs alike and above infinity, and without negative zeros, for XLA's total order.
pub(super) fn sort_key(x: Value<'_>) -> Value<'_> {
    if x.dtype().is_float() { x.eq(x).select(x.ne(0).select(x, 0), f32::NAN.abs()) } else { x }
}

/// For each row of `positions`, those elements of the same row of `matrix`.
pub(super) fn take_from_rows<'b>(matrix: Value<'b>, positions: Value<'b>) -> Value<'b> {
    let builder = matrix.builder();
    matrix.take_nd(builder.stack(&[builder.iota(positions.dtype(), positions.shape(), 0), positions], 2))
}

/// For each row of `sorted`, `count` binary searches for the first element that `is_before` does not hold for.
pub(crate) fn partition_points<'b>(
    sorted: Value<'b>,
    count: usize,
    is_before: impl Fn(Value<'b>) -> Value<'b>,
) -> Value<'b> {
    let (builder, mut length) = (sorted.builder(), sorted.shape()[1]);
    let counting = if i32::try_from(length).is_ok() { DType::I32 } else { DType::I64 };
    let start = builder.zeros(counting, [sorted.shape()[0], count]);
    if length == 0 {
        return start;
    }
    let mut strides = Vec::new();
    while length > 1 {
        strides.push((length / 2) as i64);
        length -= length / 2;
    }
    // Written out in a row, the steps would be fused into each other many times over.
    let table = builder.constant(&strides[..]).convert(counting);
    let step = |iteration: Value<'b>, base: &[Value<'b>]| {
        let middle = base[0] + table.dynamic_slice(&[iteration], [1]);
        vec![is_before(take_from_rows(sorted, middle)).select(middle, base[0])]
    };
    let base = if strides.is_empty() { start } else { builder.repeat_times(strides.len(), &[start], step)[0] };
    base + is_before(take_from_rows(sorted, base)).convert(counting)
}
