//! Joining sparse tensors, and cutting blocks out of one.

use super::SparseTensor;
use super::add::values_at;
use super::entries::{ANY_VALUES, Entries, NUMERIC_VALUES, index_matrix, picked, scatter, sizes_in, sparse_shapes};
use super::rearrange::in_order;
use crate::math::cast;
use crate::support::list_node;
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&CONCAT, &SLICE, &SLICE_GRAD, &SPLIT];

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
            set_outputs(cx, block(entries, cx.input(1), &start, &shape)?)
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

static SPLIT: Op = Op::new("SparseSplit")
    .inputs(&["split_dim: int64", "indices: int64", "values: T", "shape: int64"])
    .outputs(&["output_indices: num_split * int64", "output_values: num_split * T", "output_shape: num_split * int64"])
    .attrs(&[Attr::int("num_split").at_least(1), ANY_VALUES])
    .shape(|cx| {
        let shapes = sparse_shapes(cx, 3, Dim::UNKNOWN)?.into_iter();
        Ok(shapes.flat_map(|shape| vec![shape; cx.output_count() / 3]).collect())
    })
    .kernel(|_| Ok(Kernel::new(cut)))
    .no_gradient();

fn cut(cx: &mut KernelContext<'_>) -> Result<()> {
    let ((entries, mut shape), count) = (Entries::input(cx, 1)?, cx.output_count() / 3);
    entries.check_bounds(&shape)?;
    let axis = axis_index(int_of(cx.input(0), "split_dim")?, entries.rank)?;
    let (size, mut start, mut blocks) = (shape[axis], Shape::from(vec![0; entries.rank]), Vec::new());
    ensure!(count <= size, InvalidArgument, "cannot split size {size} into {count} parts");
    for part in 0..count {
        shape[axis] = size / count + usize::from(part < size % count);
        blocks.push(block(entries, cx.input(2), &start, &shape)?);
        start[axis] += shape[axis];
    }
    set_outputs(cx, (0..3).flat_map(|which| blocks.iter().map(move |block| block[which].clone())))
}

/// The three parts of the block of `shape` that begins at `start`.
fn block(entries: Entries<'_>, values: &Tensor, start: &[usize], shape: &[usize]) -> Result<[Tensor; 3]> {
    let is_inside =
        |&entry: &usize| shifted(entries.at(entry), start).zip(shape).all(|(at, &size)| (at as usize) < size);
    let kept: Vec<_> = (0..entries.count).filter(is_inside).collect();
    let cells = kept.iter().flat_map(|&entry| shifted(entries.at(entry), start));
    Ok([index_matrix(kept.len(), entries.rank, cells)?, picked(values, &kept)?, Tensor::from(shape)])
}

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
    SparseTensor::of(SparseTensor::apply_to_all(node, parts).attr("concat_dim", axis).outputs())
}

/// The block of at most `size` that starts at `begin`.
#[track_caller]
pub fn slice<'g>(x: SparseTensor<'g>, begin: impl Operand<'g>, size: impl Operand<'g>) -> SparseTensor<'g> {
    let graph = x.values.graph();
    let (begin, size) = (cast(graph.operand(begin), DType::I64), cast(graph.operand(size), DType::I64));
    SparseTensor::of(x.apply(&SLICE).input(begin).input(size).outputs())
}

/// `x` cut along `axis` into `count` parts. If the size does not divide, the first parts are one longer.
#[track_caller]
pub fn split(x: SparseTensor<'_>, count: usize, axis: i64) -> Vec<SparseTensor<'_>> {
    let node = x.values.graph().node(&SPLIT).input(axis).input(x.indices).input(x.values).input(x.dense_shape);
    let node = node.attr("num_split", count).operation();
    (0..count).map(|part| SparseTensor::of([0, 1, 2].map(|which| node.output(which * count + part)))).collect()
}
