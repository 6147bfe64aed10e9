//! The sparse ops whose results have shapes that do not depend on the coordinates, in XLA.

use hlo::Value;

use super::Combiner;
use super::entries::sizes_in;
use crate::math::{MatMulOptions, reduced_axes, remaining, segment_count};
use crate::support::prelude::*;

/// The coordinates of a sparse tensor, which have been checked against its shape.
struct Cells<'b> {
    coordinates: Value<'b>,
    shape: Shape,
    count: usize,
}

impl<'b> Cells<'b> {
    fn within(cx: &Lowering<'_, 'b>, indices: Value<'b>, shape_input: usize) -> Result<Cells<'b>> {
        let (shape, given) = (sizes_in(cx.constant(shape_input)?)?, indices.shape());
        let fits = given.rank() == 2 && given[1] == shape.rank() && (shape.rank() > 0 || given[0] <= 1);
        ensure!(fits, InvalidArgument, "indices of shape {given} do not fit shape {shape}");
        let (coordinates, sizes) = (indices.convert(DType::I64), cx.builder().constant(&shape[..]).convert(DType::I64));
        cx.require(coordinates.ge(0) & coordinates.lt(sizes), format_args!("some cell is outside shape {shape}"));
        Ok(Cells { coordinates, shape, count: given[0] })
    }

    /// From the first three inputs.
    fn of(cx: &Lowering<'_, 'b>) -> Result<Cells<'b>> {
        let cells = Cells::within(cx, cx.input(0), 2)?;
        cells.check_values(&cx.shape(1)).map(|()| cells)
    }

    fn check_values(&self, shape: &Shape) -> Result<()> {
        ensure!(*shape == [self.count], InvalidArgument, "values of shape {shape} do not fit {} cells", self.count);
        Ok(())
    }

    /// Where each cell lies in a dense tensor, whose axes line up with the last ones, and match any coordinate at size one.
    fn offsets(&self, layout: &[usize]) -> Value<'b> {
        let axes = (self.shape.rank() - layout.len()..).zip(layout).filter(|&(_, &size)| size != 1);
        let start = self.coordinates.builder().zeros(DType::I64, [self.count]);
        axes.fold(start, |offset, (axis, &size)| offset * size + self.coordinates.at(1, axis))
    }

    /// `dense`, with each of `values` merged into its cell's element.
    fn merged(
        &self,
        dense: Value<'b>,
        values: Value<'b>,
        merge: impl FnOnce(Value<'b>, Value<'b>) -> Value<'b>,
    ) -> Value<'b> {
        let places = self.offsets(&dense.shape()).expand_dims(1);
        dense.reshape([dense.len()]).scatter_nd(places, values.broadcast_to([self.count]), merge).reshape(dense.shape())
    }
}

pub(super) fn to_dense<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let (indices, values, default) = (cx.input(0), cx.input(2), cx.input(3));
    let cells = Cells::within(cx, if indices.rank() < 2 { indices.reshape([indices.len(), 1]) } else { indices }, 1)?;
    if values.rank() > 0 {
        cells.check_values(&values.shape())?;
    }
    ensure!(default.rank() == 0, InvalidArgument, "the default must be a scalar, but has shape {}", default.shape());
    let (offsets, dense) = (cells.offsets(&cells.shape), default.broadcast_to(&cells.shape));
    if cx.attr("validate_indices")? {
        if cells.count > 1 {
            cx.require(offsets.pad(-1, &[[1, -1, 0]]).lt(offsets), "cells must be in order and distinct");
        }
        return Ok(cells.merged(dense, values, |_, new| new));
    }
    // XLA writes repeated cells in any order, and the last one must win.
    let (builder, positions) = (cx.builder(), cx.builder().iota(DType::I32, [cells.count], 0));
    let last = cells.merged(builder.constant(-1).broadcast_to(&cells.shape), positions, |a, b| a.max(b));
    Ok(builder.concatenate(&[default.reshape([1]), values.broadcast_to([cells.count])], 0).take(last + 1, 0))
}

pub(super) fn add_to_dense<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let cells = Cells::of(cx)?;
    ensure!(cells.shape == cx.shape(3), InvalidArgument, "shapes differ: {} and {}", cells.shape, cx.shape(3));
    Ok(cells.merged(cx.wide(3), cx.wide(1), |a, b| a + b))
}

/// The stored values, and the dense element that each meets.
pub(super) fn met<'b>(cx: &Lowering<'_, 'b>) -> Result<[Value<'b>; 2]> {
    let (cells, dense) = (Cells::of(cx)?, cx.wide(3));
    let fits = cells.shape.broadcast(&dense.shape())? == cells.shape;
    ensure!(fits, InvalidArgument, "cannot broadcast {} to {}", dense.shape(), cells.shape);
    Ok([cx.wide(1), dense.reshape([dense.len()]).take(cells.offsets(&dense.shape()), 0)])
}

pub(super) fn divide<'b>(cx: &Lowering<'_, 'b>) -> Result<Value<'b>> {
    let [x, y] = met(cx)?;
    if !y.dtype().is_float() {
        cx.require(y.ne(0), "integer division by zero");
    }
    Ok(x / y)
}

pub(super) fn reduce<'b>(cx: &Lowering<'_, 'b>, reducer: Reducer) -> Result<Value<'b>> {
    let (cells, values) = (Cells::of(cx)?, cx.wide(1));
    let reduced = reduced_axes(cx.constant(3)?, cells.shape.rank())?;
    let zeros = values.like(0).broadcast_to(remaining(&cells.shape, &reduced, true));
    let start = cells.merged(zeros, reducer.identity(cx.builder(), values.dtype()), |_, new| new);
    let totals = cells.merged(start, values, |a, b| reducer.apply(a, b));
    Ok(totals.reshape(remaining(&cells.shape, &reduced, cx.attr("keep_dims")?)))
}

/// So many rows, of which each of `targets` gets the sum of its `rows`.
fn summed_rows<'b>(rows: Value<'b>, targets: Value<'b>, count: usize) -> Value<'b> {
    let zeros = rows.like(0).broadcast_to([&[count], &rows.shape()[1..]].concat());
    zeros.scatter_nd(targets.convert(DType::I64).expand_dims(1), rows, |a, b| a + b)
}

pub(super) fn multiply<'b>(cx: &Lowering<'_, 'b>, options: MatMulOptions) -> Result<Value<'b>> {
    let (cells, b) = (Cells::of(cx)?, cx.wide(3));
    let (Ok(a_sizes), Ok(b_sizes)) = (cells.shape[..].try_into(), b.shape()[..].try_into()) else {
        bail!(InvalidArgument, "shapes {} and {} are not matrices", cells.shape, b.shape());
    };
    let [rows, depth, other_depth, _] = options.sizes(a_sizes, b_sizes);
    ensure!(depth == other_depth, InvalidArgument, "cannot multiply {depth} columns by {other_depth} rows");
    let (b, row_axis) = (if options.transpose_b { b.transpose(&[1, 0]) } else { b }, usize::from(options.transpose_a));
    let terms = b.take(cells.coordinates.at(1, 1 - row_axis), 0) * cx.wide(1).expand_dims(1);
    Ok(summed_rows(terms, cells.coordinates.at(1, row_axis), rows))
}

/// The forward op takes rows by their indices to their segments, and its gradient the other way.
pub(super) fn segments<'b>(cx: &Lowering<'_, 'b>, combiner: Combiner, is_gradient: bool) -> Result<Value<'b>> {
    let (source, indices, ids) = (cx.wide(0), cx.shape(1), cx.shape(2));
    let fits = indices.rank() == 1 && indices == ids;
    ensure!(fits, InvalidArgument, "indices and segment ids must be equally long vectors, not {indices} and {ids}");
    let rows = source.shape().first().copied().ok_or_else(|| error!(InvalidArgument, "a scalar has no rows"))?;
    let count = segment_count(int_of(cx.constant(3)?, "the number of rows")?)?;
    let (from, to, segments) = if is_gradient { (2, 1, rows) } else { (1, 2, count) };
    cx.require_indices(from, rows, "index")?;
    cx.require_indices(to, count, "index")?;
    let ids = cx.input(2);
    if !is_gradient && !ids.is_empty() {
        cx.require(ids.pad(0, &[[1, -1, 0]]).le(ids), "segment ids must be sorted");
    }
    let terms = source.take(cx.input(from), 0);
    let sizes = || summed_rows(terms.like(1).broadcast_to(ids.shape()), ids, segments).take(ids, 0);
    let shares = match combiner {
        Combiner::Sum => terms,
        Combiner::Mean => terms / sizes().broadcast_along(terms.shape(), &[0]),
        Combiner::SqrtN => terms / sizes().sqrt().broadcast_along(terms.shape(), &[0]),
    };
    Ok(summed_rows(shares, cx.input(to), count))
}
