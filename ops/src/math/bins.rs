//! Finding the bin that a value falls in, and counting the values in each.

use tensorweir_cpu::{Serial, for_each_chunk};

use super::argmax::check_indexable;
use super::cast::mapped;
use super::*;
use crate::array::{expand_dims, reshape, shape};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&LOWER_BOUND, &UPPER_BOUND, &BUCKETIZE, &BINCOUNT, &DENSE_BINCOUNT, &HISTOGRAM];

const WIDE_TYPE: Attr = Attr::dtype("T", DTypes::REAL.union(DTypes::INDEX));

static LOWER_BOUND: Op = Op::new("LowerBound")
    .inputs(&["sorted_inputs: T", "values: T"])
    .outputs(&["output: out_type"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER), Attr::dtype_or("out_type", DTypes::INDEX, DType::I32)])
    .shape(|cx| {
        let ([rows, _], [value_rows, count]) = (cx.input(0).with_rank()?, cx.input(1).with_rank()?);
        Ok(vec![PartialShape::new([rows.merge(value_rows)?, count])])
    })
    .kernel(|setup| bound_kernel(setup, Side::Left))
    .lowering(|cx| lower_bounds(cx, Side::Left))
    .no_gradient();

static UPPER_BOUND: Op = LOWER_BOUND
    .renamed("UpperBound")
    .kernel(|setup| bound_kernel(setup, Side::Right))
    .lowering(|cx| lower_bounds(cx, Side::Right));

/// Where [`searchsorted`] puts a value among its equals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// A NaN goes before everything on the left and after everything on the right.
fn insertion_point<T: Working>(sorted: &[T], value: T, side: Side) -> usize {
    match side {
        Side::Left => sorted.partition_point(|&x| x < value),
        Side::Right => sorted.partition_point(|x| !value.lt(x)),
    }
}

fn bound_kernel(setup: &KernelSetup<'_>, side: Side) -> Result<Kernel> {
    let (working, index_type) = (working_dtype(setup.attr("T")?), setup.attr("out_type")?);
    Ok(Kernel::single(move |cx| {
        let workers = workers(cx);
        let (sorted, values) = (converted(&workers, cx.input(0), working)?, converted(&workers, cx.input(1), working)?);
        let (sizes, shape) = (sorted.shape(), values.shape());
        let fits = sizes.rank() == 2 && shape.rank() == 2 && sizes[0] == shape[0];
        ensure!(fits, InvalidArgument, "shapes {sizes} and {shape} must be matrices with as many rows");
        let (length, count) = (sizes[1], shape[1]);
        check_indexable(length + 1, index_type)?;
        let mut positions = Tensor::for_overwrite(DType::I64, shape)?;
        dispatch_working!(number, working, T => {
            let (sorted, values) = (sorted.as_slice::<T>()?, values.as_slice::<T>()?);
            for_each_chunk(&workers, values.len(), 100, positions.as_mut_slice::<i64>()?, |own, positions| {
                for (at, position) in own.zip(positions) {
                    *position = insertion_point(&sorted[at / count * length..][..length], values[at], side) as i64;
                }
            });
        });
        converted(&workers, &positions, index_type)
    }))
}

fn lower_bounds<'b>(cx: &Lowering<'_, 'b>, side: Side) -> Result<hlo::Value<'b>> {
    let (values, index_type) = (cx.input(1), cx.output_dtype(0));
    check_indexable(cx.shape(0)[1] + 1, index_type)?;
    let is_before = |x: hlo::Value<'b>| if side == Side::Left { x.lt(values) } else { !values.lt(x) };
    Ok(partition_points(cx.input(0), cx.shape(1)[1], is_before).convert(index_type))
}

static BUCKETIZE: Op = UNARY
    .renamed("Bucketize")
    .inputs(&["input: T"])
    .outputs(&["output: int32"])
    .attrs(&[WIDE_TYPE, Attr::floats("boundaries")])
    .kernel(|setup| {
        let (boundaries, dtype) = boundaries_of(setup)?;
        Ok(dispatch!(real, dtype, T => {
            let boundaries: Vec<T> = boundaries.into_iter().map(|x| x as _).collect();
            Kernel::single(move |cx| {
                let bucket = |x| insertion_point(&boundaries, x, Side::Right) as i32;
                mapped(&workers(cx), &converted(&workers(cx), cx.input(0), dtype)?, bucket)
            })
        }))
    })
    .lowering(|cx| {
        let (boundaries, dtype) = boundaries_of(cx.setup())?;
        let (sorted, x) = (cx.builder().constant(&boundaries[..]).convert(dtype), cx.input(0).convert(dtype));
        let is_passed = !x.expand_dims(x.rank()).lt(sorted);
        Ok(is_passed.convert(DType::I32).reduce(&[x.rank()], Reducer::Sum))
    })
    .no_gradient();

/// With the type to compare in. Integers are compared as `float32`, as C++ compares them with such boundaries.
fn boundaries_of(setup: &KernelSetup<'_>) -> Result<(Vec<f32>, DType)> {
    let boundaries: Vec<f32> = setup.attr("boundaries")?;
    ensure!(boundaries.is_sorted(), InvalidArgument, "the boundaries must be sorted");
    Ok((boundaries, if setup.attr::<DType>("T")? == DType::F64 { DType::F64 } else { DType::F32 }))
}

static BINCOUNT: Op = Op::new("Bincount")
    .inputs(&["arr: int32", "size: int32", "weights: T"])
    .outputs(&["bins: T"])
    .attrs(&[WIDE_TYPE])
    .shape(|cx| Ok(vec![PartialShape::new([cx.int(1).map(bin_count).transpose()?])]))
    .kernel(|setup| kernel_for!(setup, T: number => Kernel::single(|cx| count_dense::<T>(cx, None, false))))
    .lowering(|cx| lower_counts(cx, None, false))
    .no_gradient()
    .lowered_when_empty();

pub(crate) const BINCOUNT_ATTRS: &[Attr] =
    &[Attr::dtype("Tidx", DTypes::INDEX), WIDE_TYPE, Attr::flag("binary_output", false)];

static DENSE_BINCOUNT: Op = BINCOUNT
    .renamed("DenseBincount")
    .inputs(&["input: Tidx", "size: Tidx", "weights: T"])
    .outputs(&["output: T"])
    .attrs(BINCOUNT_ATTRS)
    .shape(|cx| {
        let Some(dims) = cx.input(0).dims() else { return Ok(Vec::new()) };
        let bins = cx.int(1).map(bin_count).transpose()?;
        Ok(vec![dims.iter().copied().take(usize::from(dims.len() == 2)).chain([bins.into()]).collect()])
    })
    .kernel(|setup| {
        let is_binary = setup.attr("binary_output")?;
        kernel_for!(setup, T: number => Kernel::single(move |cx| count_dense::<T>(cx, rows_of(cx.input(0).shape())?, is_binary)))
    })
    .lowering(|cx| lower_counts(cx, rows_of(&cx.shape(0))?, cx.attr("binary_output")?));

fn rows_of(shape: &Shape) -> Result<Option<usize>> {
    ensure!(shape.rank() <= 2, InvalidArgument, "the input must have rank 2 at most, but has shape {shape}");
    Ok((shape.rank() == 2).then(|| shape[0]))
}

fn check_weights(weights: &Shape, values: &Shape) -> Result<()> {
    let fits = weights.contains(&0) || weights == values;
    ensure!(fits, InvalidArgument, "weights of shape {weights} do not fit values of shape {values}");
    Ok(())
}

pub(crate) fn bin_count(size: i64) -> Result<usize> {
    usize::try_from(size).map_err(|_| error!(InvalidArgument, "there cannot be {size} bins"))
}

fn count_dense<T: Working>(cx: &KernelContext<'_>, rows: Option<usize>, is_binary: bool) -> Result<Tensor> {
    let length = cx.input(0).len() / rows.unwrap_or(1).max(1);
    let row_of = |at| if rows.is_some() { at / length } else { 0 };
    count_bins::<T>([0, 1, 2].map(|index| cx.input(index)), rows, row_of, is_binary)
}

/// With `rows`, each row has bins of its own. Empty weights stand for ones.
pub(crate) fn count_bins<T: Working>(
    [values, size, weights]: [&Tensor; 3],
    rows: Option<usize>,
    row_of: impl Fn(usize) -> usize,
    is_binary: bool,
) -> Result<Tensor> {
    let values = converted(&Serial, values, DType::I64)?;
    check_weights(weights.shape(), values.shape())?;
    let count = bin_count(int_of(size, "the size")?)?;
    let mut result = Tensor::try_zeros(T::DTYPE, rows.into_iter().chain([count]).collect::<Shape>())?;
    let (bins, weights) = (result.as_mut_slice::<T>()?, weights.as_slice::<T>()?);
    for (at, &value) in values.as_slice::<i64>()?.iter().enumerate() {
        ensure!(value >= 0, InvalidArgument, "cannot count the negative value {value}");
        if let Some(bin) = bins[row_of(at) * count..][..count].get_mut(value as usize) {
            *bin = if is_binary { T::ONE } else { bin.plus(weights.get(at).copied().unwrap_or(T::ONE)) };
        }
    }
    Ok(result)
}

fn lower_counts<'b>(cx: &Lowering<'_, 'b>, rows: Option<usize>, is_binary: bool) -> Result<hlo::Value<'b>> {
    let (builder, values, weights) = (cx.builder(), cx.input(0), cx.input(2));
    check_weights(&weights.shape(), &values.shape())?;
    let count = bin_count(int_of(cx.constant(1)?, "the size")?)?;
    cx.require(values.ge(0), "cannot count a negative value");
    let weights = if is_binary || weights.is_empty() { weights.like(1).broadcast_to(values.shape()) } else { weights };
    let row = rows.map(|_| builder.iota(values.dtype(), values.shape(), 0));
    let places = builder.stack(&Vec::from_iter(row.into_iter().chain([values])), values.rank());
    let bins = builder.zeros(weights.dtype(), rows.into_iter().chain([count]).collect::<Shape>());
    Ok(bins.scatter_nd(places, weights, |old, new| if is_binary { new } else { old + new }))
}

static HISTOGRAM: Op = Op::new("HistogramFixedWidth")
    .inputs(&["values: T", "value_range: T", "nbins: int32"])
    .outputs(&["out: dtype"])
    .attrs(&[WIDE_TYPE, Attr::dtype_or("dtype", DTypes::INDEX, DType::I32)])
    .shape(|cx| Ok(vec![PartialShape::new([cx.int(2).map(bin_count).transpose()?])]))
    .kernel(|setup| {
        let dtype = setup.attr("dtype")?;
        Ok(dispatch!(index, dtype, T => Kernel::single(|cx| count_equal_bins::<T>(cx))))
    })
    .lowering(lower_histogram)
    .no_gradient()
    .lowered_when_empty();

fn count_equal_bins<T: Working>(cx: &KernelContext<'_>) -> Result<Tensor> {
    let [values, bounds] = [0, 1].map(|index| converted(&workers(cx), cx.input(index), DType::F64));
    let (values, bounds, count) = (values?, bounds?, bin_count(int_of(cx.input(2), "nbins")?)?);
    ensure!(count > 0, InvalidArgument, "there cannot be 0 bins");
    let (low, step) = match *bounds.as_slice::<f64>()? {
        [low, high] if low < high && bounds.rank() == 1 => (low, high / count as f64 - low / count as f64),
        _ => bail!(InvalidArgument, "value_range must be two rising numbers, not {bounds}"),
    };
    let mut result = Tensor::try_zeros(T::DTYPE, [count])?;
    let bins = result.as_mut_slice::<T>()?;
    for value in values.as_slice::<f64>()? {
        ensure!(!value.is_nan(), InvalidArgument, "NaN belongs in no bin");
        let bin = &mut bins[(((value - low) / step) as usize).min(count - 1)];
        *bin = bin.plus(T::ONE);
    }
    Ok(result)
}

fn lower_histogram<'b>(cx: &Lowering<'_, 'b>) -> Result<hlo::Value<'b>> {
    const NOT_RISING: &str = "value_range must be two rising numbers";
    let count = bin_count(int_of(cx.constant(2)?, "nbins")?)?;
    ensure!(count > 0, InvalidArgument, "there cannot be 0 bins");
    ensure!(cx.shape(1) == [2], InvalidArgument, "{NOT_RISING}");
    let [values, bounds] = [0, 1].map(|index| cx.input(index).convert(DType::F64));
    let (low, high, bins) = (bounds.at(0, 0), bounds.at(0, 1), cx.builder().zeros(cx.output_dtype(0), [count]));
    cx.require(low.lt(high), NOT_RISING);
    cx.require(values.eq(values), "NaN belongs in no bin");
    let places = ((values - low) / (high / count - low / count)).convert(DType::I32).clamp(0, count - 1);
    Ok(bins.scatter_nd(places.expand_dims(values.rank()), bins.like(1).broadcast_to(values.shape()), |a, b| a + b))
}

builders! {
    /// The `int32` counts of the elements in `count` equal bins over `range`, which is `[low, high]`.
    /// Elements outside it count for the first or the last bin.
    histogram_fixed_width(x, range, count) = HISTOGRAM;
}

/// The `int32` positions at which `values` would go into `sorted`. Both are vectors, or matrices taken row by row.
#[track_caller]
pub fn searchsorted<'g>(sorted: Output<'g>, values: impl Operand<'g>, side: Side) -> Output<'g> {
    let (op, values) = (if side == Side::Left { &LOWER_BOUND } else { &UPPER_BOUND }, sorted.alike(values));
    if sorted.shape().rank() != Some(1) {
        return sorted.apply(op).input(values).output();
    }
    let positions = expand_dims(sorted, 0).apply(op).input(reshape(values, [1, -1])).output();
    reshape(positions, shape(values))
}

/// For each element, the `int32` number of the sorted `boundaries` that are not above it.
#[track_caller]
pub fn bucketize<'g>(x: Output<'g>, boundaries: &[f32]) -> Output<'g> {
    x.apply(&BUCKETIZE).attr("boundaries", boundaries).output()
}

/// How often each whole number below `count` occurs in an integer vector, or in each row of a matrix, as `int32`.
/// For a sum of weights instead, use [`unsorted_segment_sum`].
#[track_caller]
pub fn bincount<'g>(x: Output<'g>, count: impl Operand<'g>) -> Output<'g> {
    x.apply(&DENSE_BINCOUNT).input(count).input([0; 0]).output()
}
