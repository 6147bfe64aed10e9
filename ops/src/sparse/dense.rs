//! Between sparse and dense tensors.

use super::entries::{ANY_VALUES, Entries, NUMERIC_VALUES, filled, scatter};
use super::{SparseTensor, lower};
use crate::array::{argwhere, gather_nd, reshape, shape_as, size, stack};
use crate::math::{Working, converted, kernel_for, not_equal, sum, unbroadcast};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&TO_DENSE, &DENSE_ADD];

const INDEX_TYPE: Attr = Attr::dtype("Tindices", DTypes::INDEX);

static TO_DENSE: Op = Op::new("SparseToDense")
    .inputs(&["sparse_indices: Tindices", "output_shape: Tindices", "sparse_values: T", "default_value: T"])
    .outputs(&["dense: T"])
    .attrs(&[Attr::flag("validate_indices", true), ANY_VALUES, INDEX_TYPE])
    .shape(|cx| Ok(vec![cx.as_shape(1)?]))
    .kernel(|setup| {
        let must_be_ordered = setup.attr("validate_indices")?;
        Ok(Kernel::single(move |cx| densify(cx, must_be_ordered)))
    })
    .lowering(lower::to_dense)
    .gradient(|cx| {
        let (grad, rank) = (cx.upstream(0), size(cx.input(1)));
        let of_cells = gather_nd(grad, reshape(cx.input(0), stack(&[rank.alike(-1), rank], 0)));
        let of_values = || unbroadcast(of_cells, cx.input(2), &PartialShape::of_rank(1));
        let of_values =
            if cx.input(2).shape().rank() == Some(1) { of_cells.into() } else { cx.if_wanted(2, of_values) };
        Ok(vec![Grad::Absent, Grad::Absent, of_values, cx.if_wanted(3, || sum(grad) - sum(of_cells))])
    });

fn densify(cx: &KernelContext<'_>, must_be_ordered: bool) -> Result<Tensor> {
    let (mut indices, values) = (converted(&workers(cx), cx.input(0), DType::I64)?, cx.input(2));
    if indices.rank() < 2 {
        indices = indices.reshape([cx.input(0).len(), 1])?;
    }
    let (entries, shape) = Entries::within(&indices, cx.input(1))?;
    if values.rank() > 0 {
        entries.check_values(values)?;
    }
    entries.check_bounds(&shape)?;
    if must_be_ordered && let Some((before, cell)) = entries.iter().zip(entries.iter().skip(1)).find(|(a, b)| a >= b) {
        bail!(InvalidArgument, "cells must be in order and distinct, but {cell:?} follows {before:?}");
    }
    let mut dense = filled(&shape, cx.input(3))?;
    scatter(&mut dense, entries.offsets(&shape), values)?;
    Ok(dense)
}

static DENSE_ADD: Op = Op::new("SparseTensorDenseAdd")
    .inputs(&["a_indices: Tindices", "a_values: T", "a_shape: Tindices", "b: T"])
    .outputs(&["output: T"])
    .attrs(&[NUMERIC_VALUES, INDEX_TYPE])
    .shape(|cx| Ok(vec![cx.input(3).clone()]))
    .kernel(|setup| kernel_for!(setup, T: number => Kernel::single(add_to_dense::<T>)))
    .lowering(lower::add_to_dense)
    .gradient(|cx| {
        let grad = cx.upstream(0);
        Ok(vec![Grad::Absent, cx.if_wanted(1, || gather_nd(grad, cx.input(0))), Grad::Absent, grad.into()])
    });

fn add_to_dense<T: Working>(cx: &mut KernelContext<'_>) -> Result<Tensor> {
    let (mut dense, indices) = (cx.take_input(3), converted(&workers(cx), cx.input(0), DType::I64)?);
    let (entries, shape) = Entries::of(&indices, cx.input(1), cx.input(2))?;
    ensure!(shape == *dense.shape(), InvalidArgument, "shapes differ: {shape} and {}", dense.shape());
    entries.check_bounds(&shape)?;
    let cells = dense.as_mut_slice::<T>()?;
    entries.offsets(&shape).zip(cx.input(1).as_slice()?).for_each(|(at, &value)| cells[at] = cells[at].plus(value));
    Ok(dense)
}

#[track_caller]
fn zero_like(x: Output<'_>) -> Output<'_> {
    match Tensor::try_zeros(x.dtype(), Shape::SCALAR) {
        Ok(zero) => x.graph().constant(zero),
        Err(error) => x.graph().mistake(error),
    }
}

/// The whole tensor, with zero, `false` or an empty string in the cells that are not stored.
#[track_caller]
pub fn to_dense(x: SparseTensor<'_>) -> Output<'_> {
    to_dense_or(x, zero_like(x.values))
}

/// The whole tensor, with the scalar `default` in the cells that are not stored.
#[track_caller]
pub fn to_dense_or<'g>(x: SparseTensor<'g>, default: impl Operand<'g>) -> Output<'g> {
    x.indices.apply(&TO_DENSE).input(x.dense_shape).input(x.values).input(default).output()
}

/// The cells of `x` that are not zero, `false` or an empty string.
#[track_caller]
pub fn from_dense(x: Output<'_>) -> SparseTensor<'_> {
    let indices = argwhere(not_equal(x, zero_like(x)));
    SparseTensor::of([indices, gather_nd(x, indices), shape_as(x, DType::I64)])
}

/// The sum of a sparse and a dense tensor of one shape.
#[track_caller]
pub fn add_dense<'g>(a: SparseTensor<'g>, b: impl Operand<'g>) -> Output<'g> {
    a.apply(&DENSE_ADD).input(b).output()
}
