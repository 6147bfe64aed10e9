//! Reducing a sparse tensor to a dense one.

use super::entries::{Entries, NUMERIC_VALUES};
use super::{SparseTensor, lower};
use crate::array::{gather_nd, reshape, size};
use crate::math::{Working, axis_mask, equal, kernel_for, reduced_axes, reduced_shape, remaining, select};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&REDUCE_SUM, &REDUCE_MAX];

const REDUCTION: Op = Op::new("")
    .inputs(&["input_indices: int64", "input_values: T", "input_shape: int64", "reduction_axes: int32"])
    .outputs(&["output: T"])
    .attrs(&[Attr::flag("keep_dims", false), NUMERIC_VALUES])
    .shape(|cx| Ok(vec![reduced_shape(&cx.as_shape(2)?, cx, 3)?]));

static REDUCE_SUM: Op = REDUCTION
    .renamed("SparseReduceSum")
    .kernel(|setup| kernel_for!(setup, T: number => reduction_kernel(setup, T::ZERO, T::plus)?))
    .lowering(|cx| lower::reduce(cx, Reducer::Sum))
    .gradient(|cx| {
        let x = SparseTensor::input_of(cx);
        let is_kept = equal(axis_mask(size(x.dense_shape), cx.input(3)), 0);
        let grad = reshape(cx.upstream(0), select(is_kept, x.dense_shape, 1));
        Ok(vec![Grad::Absent, gather_nd(grad, select(is_kept, x.indices, 0)).into()])
    });

static REDUCE_MAX: Op = REDUCTION
    .renamed("SparseReduceMax")
    .kernel(|setup| kernel_for!(setup, T: number => reduction_kernel(setup, T::LOWEST, T::larger)?))
    .lowering(|cx| lower::reduce(cx, Reducer::Max));

fn reduction_kernel<T: Working>(setup: &KernelSetup<'_>, identity: T, combine: fn(T, T) -> T) -> Result<Kernel> {
    let keep_dims = setup.attr("keep_dims")?;
    Ok(Kernel::single(move |cx| {
        let (entries, shape) = Entries::input(cx, 0)?;
        entries.check_bounds(&shape)?;
        let reduced = reduced_axes(cx.input(3), shape.rank())?;
        let mut result = Tensor::try_zeros(T::DTYPE, remaining(&shape, &reduced, keep_dims))?;
        let (totals, layout) = (result.as_mut_slice::<T>()?, remaining(&shape, &reduced, true));
        entries.offsets(&layout).for_each(|at| totals[at] = identity);
        entries.offsets(&layout).zip(cx.input(1).as_slice()?).for_each(|(at, &x)| totals[at] = combine(totals[at], x));
        Ok(result)
    }))
}

/// The dense sum along `axes`: one axis or a list, counted from the end if negative.
#[track_caller]
pub fn reduce_sum<'g>(x: SparseTensor<'g>, axes: impl Operand<'g>) -> Output<'g> {
    x.apply(&REDUCE_SUM).input(axes).output()
}

/// The largest of the stored cells along `axes`, or zero where there are none.
#[track_caller]
pub fn reduce_max<'g>(x: SparseTensor<'g>, axes: impl Operand<'g>) -> Output<'g> {
    x.apply(&REDUCE_MAX).input(axes).output()
}
