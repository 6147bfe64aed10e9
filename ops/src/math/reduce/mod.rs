//! Reductions over some or all axes.

mod builders;
mod gradients;
mod kernels;
mod lower;

pub use builders::*;
pub(crate) use gradients::axis_mask;
use kernels::{Reduced, mean_over, reduction_kernel};
pub(crate) use kernels::{reduce_over, reduced_axes, remaining};
use tensorweir_cpu::{Reduction, Workers};

use super::cast::mapped;
use super::{FLOATS, converted, dispatch_working, unary_gradient, working_dtype};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&SUM, &MEAN, &PROD, &MAX, &MIN, &ALL, &ANY, &EUCLIDEAN_NORM, &L2_LOSS];

const KEEP_DIMS: Attr = Attr::flag("keep_dims", false);
const AXIS_TYPE: Attr = Attr::dtype_or("Tidx", DTypes::INDEX, DType::I32);

static SUM: Op = Op::new("Sum")
    .inputs(&["input: T", "reduction_indices: Tidx"])
    .outputs(&["output: T"])
    .attrs(&[KEEP_DIMS, Attr::dtype("T", DTypes::NUMBER), AXIS_TYPE])
    .shape(|cx| Ok(vec![reduced_shape(cx.input(0), cx, 1)?]))
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Sum, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Sum))
    .gradient(gradients::of_sum);

static MEAN: Op = SUM
    .renamed("Mean")
    .kernel(|setup| reduction_kernel(setup, mean_over))
    .lowering(lower::mean)
    .gradient(gradients::of_mean);

static PROD: Op = SUM
    .renamed("Prod")
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Product, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Product))
    .gradient(gradients::of_product);

static MAX: Op = SUM
    .renamed("Max")
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Max, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Max))
    .gradient(gradients::of_extreme);

static MIN: Op = MAX
    .renamed("Min")
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Min, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Min));

const LOGICAL: Op = Op::new("")
    .inputs(&["input: bool", "reduction_indices: Tidx"])
    .outputs(&["output: bool"])
    .attrs(&[KEEP_DIMS, AXIS_TYPE])
    .shape(|cx| Ok(vec![reduced_shape(cx.input(0), cx, 1)?]))
    .no_gradient();

static ALL: Op = LOGICAL
    .renamed("All")
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Product, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Min));

static ANY: Op = LOGICAL
    .renamed("Any")
    .kernel(|setup| reduction_kernel(setup, |workers, x, axes| reduce_over(workers, Reduction::Max, x, axes)))
    .lowering(|cx| lower::with(cx, Reducer::Max));

static EUCLIDEAN_NORM: Op = SUM
    .renamed("EuclideanNorm")
    .kernel(|setup| {
        reduction_kernel(setup, |workers, x, axes| {
            let totals = converted(workers, &sum_of_squares(workers, x, axes)?, DType::F64)?;
            converted(workers, &mapped(workers, &totals, f64::sqrt)?, x.dtype())
        })
    })
    .lowering(lower::norm)
    .gradient(gradients::of_norm);

static L2_LOSS: Op = Op::new("L2Loss")
    .inputs(&["t: T"])
    .outputs(&["output: T"])
    .attrs(FLOATS)
    .shape(shapes::scalars)
    .kernel(|_| {
        Ok(Kernel::single(|cx| {
            let (workers, x) = (workers(cx), cx.input(0));
            let total = sum_of_squares(&workers, x, &Reduced::from_elem(true, x.rank()))?;
            let half = converted(&workers, &total, DType::F64)?.scalar::<f64>()? / 2.0;
            converted(&workers, &Tensor::from(half), x.dtype())
        }))
    })
    .lowering(|cx| Ok((cx.wide(0) * cx.wide(0)).reduce_all(Reducer::Sum) * 0.5))
    .gradient(|cx| unary_gradient(cx, |grad, x, _| x * grad));

/// The result has the working type.
fn sum_of_squares(workers: &dyn Workers, x: &Tensor, axes: &[bool]) -> Result<Tensor> {
    let x = converted(workers, x, working_dtype(x.dtype()))?;
    let squares = dispatch_working!(number, x.dtype(), T => mapped(workers, &x, |x: T| x.times(x))?);
    reduce_over(workers, Reduction::Sum, &squares, axes)
}

/// What is left of `shape` by the axes in the given input and the attribute `keep_dims`.
pub(crate) fn reduced_shape(shape: &PartialShape, cx: &ShapeContext<'_>, axes: usize) -> Result<PartialShape> {
    let keep_dims: bool = cx.attr("keep_dims")?;
    let Some(dims) = shape.dims() else { return Ok(PartialShape::UNKNOWN) };
    let Some(axes) = cx.constant(axes) else {
        return Ok(if keep_dims { PartialShape::of_rank(dims.len()) } else { PartialShape::UNKNOWN });
    };
    let left = |(&dim, is_reduced)| if is_reduced { keep_dims.then_some(Dim::from(1)) } else { Some(dim) };
    Ok(dims.iter().zip(reduced_axes(axes, dims.len())?).filter_map(left).collect())
}
