//! Joining sparse tensors, and cutting a block out of one.

use super::SparseTensor;
use super::add::values_at;
use super::entries::{
    ANY_VALUES, Entries, NUMERIC_VALUES, index_matrix, picked, scatter, set_outputs, sizes_in, sparse_shapes,
};
use super::rearrange::in_order;
use crate::math::cast;
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CONCAT, &SLICE, &SLICE_GRAD];

const SPARSE_RESULT: &[&str] = &["output_indices: int64", "output_values: T", "output_shape: int64"];

static CONCAT: Op = Op::new("SparseConcat")
    .inputs(&["indices: N * int64", "values: N * T", "shapes: N * int64"])
    .outputs(SPARSE_RESULT)
    .attrs(&[Attr::int("concat_dim"), Attr::int("N").at_least(2), ANY_VALUES])
    .shape(|cx| {
        let parts = cx.input_count() / 3;
        sparse_shapes(cx, 2 * parts, (0..parts).fold(0.into(), |count: Dim, part| count + cx.input(part).dim(0)))
    })
    .kernel(|setup| {
        let axis = setup.attr("concat_dim")?;
        Ok(Kernel::new(move |cx| join(cx, axis)))
    })
    .no_gradient();

fn join(cx: &mut KernelContext<'_>, axis: i64) -> Result<()> {
    let count = cx.input_count() / 3;
    let part = |index| Entries::of(cx.input(index), cx.input(count + index), cx.input(2 * count + index));
    let parts = (0..count).map(part).collect::<Result<Vec<_>>>()?;
    let (mut shape, total) = (parts[0].1.clone(), parts.iter().map(|(entries, _)| entries.count).sum());
    let (rank, axis) = (shape.rank(), axis_index(axis, shape.rank())?);
    let (mut coordinates, mut values) = (Vec::new(), Tensor::for_overwrite(cx.input(count).dtype(), [total])?);
    shape[axis] = 0;
    for (index, (entries, own)) in parts.iter().enumerate() {
        let fits = own.rank() == rank && (0..rank).all(|other| other == axis || own[other] == shape[other]);
        let fits = fits && own[axis] <= i64::MAX as usize - shape[axis];
        ensure!(fits, InvalidArgument, "cannot join shapes {} and {own} along axis {axis}", parts[0].1);
        entries.check_bounds(own)?;
        let first = coordinates.len();
        scatter(&mut values, (first / rank..).take(entries.count), cx.input(count + index))?;
        coordinates.extend(entries.iter().flatten().copied());
        coordinates[first..].iter_mut().skip(axis).step_by(rank).for_each(|at| *at += shape[axis] as i64);
        shape[axis] += own[axis];
    }
    let indices = Tensor::from_vec([total, rank], coordinates)?;
    let [indices, values] = in_order(&indices, &values, Entries::new(&indices)?)?;
    set_outputs(cx, [indices, values, Tensor::from(&shape[..])])
}

static SLICE: Op = Op::new("SparseSlice")
    .inputs(&["indices: int64", "values: T", "shape: int64", "start: int64", "size: int64"])
    .outputs(SPARSE_RESULT)
    .attrs(&[ANY_VALUES])
    .shape(|cx| sparse_shapes(cx, 2, Dim::UNKNOWN))
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let (entries, whole) = Entries::input(cx, 0)?;
            let (start, mut shape) = (per_axis(cx.input(3), entries)?, per_axis(cx.input(4), entries)?);
            (0..entries.rank).for_each(|axis| shape[axis] = shape[axis].min(whole[axis].saturating_sub(start[axis])));
            let is_inside = |&entry: &usize| {
                shifted(entries.at(entry), &start).zip(&shape[..]).all(|(at, &size)| (at as usize) < size)
            };
            let kept: Vec<_> = (0..entries.count).filter(is_inside).collect();
            let indices = index_matrix(
                kept.len(),
                entries.rank,
                kept.iter().flat_map(|&entry| shifted(entries.at(entry), &start)),
            )?;
            set_outputs(cx, [indices, picked(cx.input(1), &kept)?, Tensor::from(&shape[..])])
        }))
    })
    .gradient(|cx| {
        let node = cx.upstream(1).apply(&SLICE_GRAD).input(cx.input(0)).input(cx.input(3)).input(cx.output(0));
        Ok(vec![Grad::Absent, node.output().into()])
    });

static SLICE_GRAD: Op = Op::new("SparseSliceGrad")
    .inputs(&["backprop_val_grad: T", "input_indices: int64", "input_start: int64", "output_indices: int64"])
    .outputs(&["val_grad: T"])
    .attrs(&[NUMERIC_VALUES])
    .shape(|cx| Ok(vec![PartialShape::new([cx.input(1).dim(0)])]))
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let entries = Entries::new(cx.input(1))?;
            let start = per_axis(cx.input(2), entries)?;
            let moved =
                index_matrix(entries.count, entries.rank, entries.iter().flat_map(|cell| shifted(cell, &start)))?;
            values_at(Entries::new(&moved)?, Entries::new(cx.input(3))?, cx.input(0))
        }))
    });

fn per_axis(vector: &Tensor, entries: Entries<'_>) -> Result<Shape> {
    let sizes = sizes_in(vector)?;
    ensure!(sizes.rank() == entries.rank, InvalidArgument, "{sizes} does not fit rank {}", entries.rank);
    Ok(sizes)
}

fn shifted<'a>(cell: &'a [i64], start: &'a [usize]) -> impl Iterator<Item = i64> + 'a {
    cell.iter().zip(start).map(|(at, &start)| at.saturating_sub(start as i64))
}

/// Sparse tensors joined along `axis`. Their other sizes must be equal.
#[track_caller]
pub fn concat<'g>(parts: &[SparseTensor<'g>], axis: i64) -> SparseTensor<'g> {
    if let [only] = parts {
        return *only;
    }
    let node = list_node(&CONCAT, parts.first().map(|part| &part.values));
    let node = node.inputs(parts.iter().map(|part| part.indices)).inputs(parts.iter().map(|part| part.values));
    SparseTensor::of(node.inputs(parts.iter().map(|part| part.dense_shape)).attr("concat_dim", axis).outputs())
}

/// The block of at most `size` that starts at `begin`.
#[track_caller]
pub fn slice<'g>(x: SparseTensor<'g>, begin: impl Operand<'g>, size: impl Operand<'g>) -> SparseTensor<'g> {
    let graph = x.values.graph();
    let (begin, size) = (cast(graph.operand(begin), DType::I64), cast(graph.operand(size), DType::I64));
    SparseTensor::of(x.apply(&SLICE).input(begin).input(size).outputs())
}
