//! Giving the same values other coordinates, or another order.

use super::SparseTensor;
use super::entries::{ANY_VALUES, Entries, index_matrix, picked, sparse_shapes};
use crate::array::{gather, invert_permutation, size};
use crate::math::{cast, range};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&REORDER, &RESHAPE];

static REORDER: Op = Op::new("SparseReorder")
    .inputs(&["input_indices: int64", "input_values: T", "input_shape: int64"])
    .outputs(&["output_indices: int64", "output_values: T"])
    .attrs(&[ANY_VALUES])
    .shape(|cx| {
        Ok(vec![PartialShape::new(cx.input(0).with_rank::<2>()?), PartialShape::new(cx.input(1).with_rank::<1>()?)])
    })
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let outputs = in_order(cx.input(0), cx.input(1), Entries::input(cx, 0)?.0)?;
            set_outputs(cx, outputs)
        }))
    })
    .gradient(|cx| {
        let sources =
            reorder(SparseTensor::input_of(cx).with_values(range(cx.graph(), 0, size(cx.input(1)), 1))).values;
        Ok(vec![Grad::Absent, gather(cx.upstream(1), invert_permutation(sources)).into()])
    });

/// The indices and the values in row-major order.
pub(super) fn in_order(indices: &Tensor, values: &Tensor, entries: Entries<'_>) -> Result<[Tensor; 2]> {
    if entries.iter().is_sorted() {
        return Ok([indices.clone(), values.clone()]);
    }
    let mut order: Vec<usize> = (0..entries.count).collect();
    order.sort_by_key(|&entry| entries.at(entry));
    let coordinates = order.iter().flat_map(|&entry| entries.at(entry)).copied();
    Ok([index_matrix(entries.count, entries.rank, coordinates)?, picked(values, &order)?])
}

static RESHAPE: Op = Op::new("SparseReshape")
    .inputs(&["input_indices: int64", "input_shape: int64", "new_shape: int64"])
    .outputs(&["output_indices: int64", "output_shape: int64"])
    .shape(|cx| {
        let mut shapes = sparse_shapes(cx, 2, cx.input(0).with_rank::<2>()?[0])?;
        shapes.remove(1);
        Ok(shapes)
    })
    .known(|cx, index| match cx.partial_ints(2).filter(|_| index == 1) {
        Some(sizes) => Known::Ints(sizes.into_iter().map(|size| size.filter(|&size| size >= 0)).collect()),
        None => Known::Nothing,
    })
    .kernel(|_| {
        Ok(Kernel::new(|cx| {
            let (entries, old) = Entries::within(cx.input(0), cx.input(1))?;
            let new = completed(&old, cx.input(2))?;
            entries.check_bounds(&old)?;
            let indices = Tensor::build([entries.count, new.rank()], |cells: &mut [i64]| {
                for (cell, mut rest) in cells.chunks_mut(new.rank().max(1)).zip(entries.offsets(&old)) {
                    for (at, &size) in cell.iter_mut().zip(&new[..]).rev() {
                        (*at, rest) = ((rest % size) as i64, rest / size);
                    }
                }
            })?;
            set_outputs(cx, [indices, Tensor::from(&new[..])])
        }))
    })
    .no_gradient();

/// The wanted shape, with the size that is given as -1 worked out.
fn completed(old: &Shape, wanted: &Tensor) -> Result<Shape> {
    let (count, sizes) = (old.element_count()?, wanted.as_slice::<i64>()?);
    let misfit = || error!(InvalidArgument, "cannot reshape {old} to {}", wanted.summary(8));
    let open = sizes.iter().position(|&size| size == -1);
    let size = |(axis, &size): (usize, &i64)| if Some(axis) == open { Some(1) } else { usize::try_from(size).ok() };
    let mut new = sizes.iter().enumerate().map(size).collect::<Option<Shape>>().ok_or_else(misfit)?;
    if let Some(axis) = open {
        new[axis] = count.checked_div(new.element_count()?).ok_or_else(misfit)?;
    }
    if wanted.rank() == 1 && new.element_count()? == count { Ok(new) } else { Err(misfit()) }
}

/// The same tensor with its cells in row-major order.
#[track_caller]
pub fn reorder(x: SparseTensor<'_>) -> SparseTensor<'_> {
    let [indices, values] = x.apply(&REORDER).outputs();
    SparseTensor::of([indices, values, x.dense_shape])
}

/// The same cells under another shape, in which one size may be -1 to have it worked out.
#[track_caller]
pub fn reshape<'g>(x: SparseTensor<'g>, shape: impl Operand<'g>) -> SparseTensor<'g> {
    let shape = cast(x.values.graph().operand(shape), DType::I64);
    let [indices, dense_shape] = x.indices.apply(&RESHAPE).input(x.dense_shape).input(shape).outputs();
    SparseTensor::of([indices, x.values, dense_shape])
}

/// Axis `i` of the result is axis `permutation[i]` of `x`.
#[track_caller]
pub fn transpose<'g>(x: SparseTensor<'g>, permutation: impl Operand<'g>) -> SparseTensor<'g> {
    let axes = x.values.graph().operand(permutation);
    reorder(SparseTensor::of([x.coordinates(axes), x.values, gather(x.dense_shape, axes)]))
}
