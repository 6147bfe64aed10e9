//! Reducing a tensor over any set of axes.

use smallvec::SmallVec;
use tensorweir_cpu::{Reduction, Serial, Workers, reduce};

use crate::math::{converted, dispatch_working};
use crate::support::prelude::*;

/// For each axis, whether it is reduced.
pub(crate) type Reduced = SmallVec<[bool; 8]>;

pub(crate) fn reduced_axes(axes: &Tensor, rank: usize) -> Result<Reduced> {
    let mut reduced = Reduced::from_elem(false, rank);
    let mut mark = |axis: i64| {
        let was_marked = std::mem::replace(&mut reduced[axis_index(axis, rank)?], true);
        ensure!(!was_marked, InvalidArgument, "axis {axis} is reduced twice");
        Ok(())
    };
    match axes.dtype() {
        DType::I32 => axes.as_slice::<i32>()?.iter().try_for_each(|&axis| mark(axis.into()))?,
        _ => converted(&Serial, axes, DType::I64)?.as_slice()?.iter().try_for_each(|&axis| mark(axis))?,
    }
    Ok(reduced)
}

/// `shape` without the reduced axes, or with ones in their place.
pub(crate) fn remaining(shape: &[usize], reduced: &[bool], keep_dims: bool) -> Shape {
    let left = |(&size, &is_reduced)| if is_reduced { keep_dims.then_some(1) } else { Some(size) };
    shape.iter().zip(reduced).filter_map(left).collect()
}

/// `fold` gives the elements of the result, under any shape.
pub(super) fn reduction_kernel(
    setup: &KernelSetup<'_>,
    fold: fn(&dyn Workers, &Tensor, &[bool]) -> Result<Tensor>,
) -> Result<Kernel> {
    let keep_dims = setup.attr("keep_dims")?;
    Ok(Kernel::single(move |cx| {
        let x = cx.input(0);
        let reduced = reduced_axes(cx.input(1), x.rank())?;
        fold(&workers(cx), x, &reduced)?.reshape(remaining(x.shape(), &reduced, keep_dims))
    }))
}

/// Reduces numbers or booleans. The reduced axes are left with size one.
pub(crate) fn reduce_over(workers: &dyn Workers, how: Reduction, x: &Tensor, reduced: &[bool]) -> Result<Tensor> {
    if let DType::F16 | DType::BF16 = x.dtype() {
        let wide = reduce_over(workers, how, &converted(workers, x, DType::F32)?, reduced)?;
        return converted(workers, &wide, x.dtype());
    }
    let mut partial = None;
    let mut first = 0;
    // Each run of neighbouring axes takes one pass.
    for run in reduced.chunk_by(|a, b| a == b) {
        let (axes, source) = (first..first + run.len(), partial.as_ref().unwrap_or(x));
        first = axes.end;
        let sizes = source.shape();
        let split = [&sizes[..axes.start], &sizes[axes.clone()], &sizes[axes.end..]].map(|part| part.iter().product());
        if !run[0] || split[1] == 1 {
            continue;
        }
        let mut shape = sizes.clone();
        shape[axes].fill(1);
        let mut result = Tensor::for_overwrite(x.dtype(), shape)?;
        if x.dtype() == DType::Bool {
            reduce::<u8>(workers, how, source.cells()?, split, result.cells_mut()?);
        } else {
            dispatch!([f32, f64, i32, i64, i8, i16, u8, u16, u32, u64], x.dtype(), T => {
                reduce::<T>(workers, how, source.as_slice()?, split, result.as_mut_slice()?);
            });
        }
        partial = Some(result);
    }
    Ok(partial.unwrap_or_else(|| x.clone()))
}

/// The type that the terms of a mean are summed in.
pub(super) fn mean_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        DType::F32 | DType::F64 | DType::U64 => dtype,
        _ => DType::I64,
    }
}

/// The mean of integers rounds toward zero.
pub(super) fn mean_over(workers: &dyn Workers, x: &Tensor, reduced: &[bool]) -> Result<Tensor> {
    let wide = mean_dtype(x.dtype());
    let mut means = reduce_over(workers, Reduction::Sum, &converted(workers, x, wide)?, reduced)?;
    let count = x.len().checked_div(means.len()).unwrap_or(1);
    if count > 1 || (count == 0 && wide.is_float()) {
        dispatch_working!(number, wide, T => means.as_mut_slice::<T>()?.iter_mut().for_each(|x| *x /= count as T));
    }
    converted(workers, &means, x.dtype())
}
