//! Max pooling, with its gradient ops of first and second order.

use tensorweir_cpu::{Pooling, Workers};

use super::layout::{FORMAT_2D, FORMAT_3D};
use super::lower_pool;
use super::pool_window::{PoolWindow, WindowSource, pool_kernel, pooled_shape, unpooled_shape};
use super::sliding::{ANY_PADDING, EXPLICIT_PADDINGS, PADDING, require_gradient_shape};
use crate::array::zeros_like;
use crate::support::prelude::*;
use crate::support::reals::{Real, narrowed, real_dtype};

pub(super) static OPS: &[&Op] = &[
    &MAX_POOL,
    &GRAD,
    &GRAD_GRAD,
    &MAX_POOL_V2,
    &GRAD_V2,
    &GRAD_GRAD_V2,
    &MAX_POOL_3D,
    &GRAD_3D,
    &GRAD_GRAD_3D,
    &WITH_ARGMAX,
    &GRAD_WITH_ARGMAX,
    &GRAD_GRAD_WITH_ARGMAX,
];

const NUMBER: Attr = Attr::dtype_or("T", DTypes::NUMBER, DType::F32);
const KSIZE: Attr = Attr::ints("ksize");
const STRIDES: Attr = Attr::ints("strides");
const ANY_FORMAT: Attr = Attr::choice_or("data_format", &["NHWC", "NCHW", "NCHW_VECT_C"], "NHWC");
const ATTRS_V2: &[Attr] = &[NUMBER, PADDING, ANY_FORMAT];
const ATTRS_3D: &[Attr] = &[NUMBER, KSIZE, STRIDES, PADDING, FORMAT_3D];
const GRAD_INPUTS_V2: &[&str] = &["orig_input: T", "orig_output: T", "grad: T", "ksize: int32", "strides: int32"];

pub(super) static MAX_POOL: Op = Op::new("MaxPool")
    .inputs(&["input: T"])
    .outputs(&["output: T"])
    .attrs(&[NUMBER, KSIZE, STRIDES, ANY_PADDING, EXPLICIT_PADDINGS, ANY_FORMAT])
    .shape(pooled_shape)
    .kernel(pool_kernel!(maxima))
    .lowering(lower_pool::maxima)
    .gradient(|cx| first_order(cx, &GRAD));

static GRAD: Op = MAX_POOL
    .renamed("MaxPoolGrad")
    .inputs(&["orig_input: T", "orig_output: T", "grad: T"])
    .shape(unpooled_shape)
    .kernel(pool_kernel!(route_to_maxima))
    .lowering(lower_pool::route_to_maxima)
    .gradient(|cx| higher_order(cx, &GRAD_GRAD));

static GRAD_GRAD: Op = GRAD
    .renamed("MaxPoolGradGrad")
    .attrs(&[NUMBER, KSIZE, STRIDES, PADDING, FORMAT_2D])
    .shape(pooled_shape)
    .kernel(pool_kernel!(pick_at_maxima))
    .lowering(lower_pool::pick_at_maxima)
    .gradient(|cx| higher_order(cx, &GRAD));

static MAX_POOL_V2: Op = MAX_POOL
    .renamed("MaxPoolV2")
    .inputs(&["input: T", "ksize: int32", "strides: int32"])
    .attrs(ATTRS_V2)
    .gradient(|cx| first_order(cx, &GRAD_V2));

static GRAD_V2: Op =
    GRAD.renamed("MaxPoolGradV2").inputs(GRAD_INPUTS_V2).attrs(ATTRS_V2).gradient(|cx| higher_order(cx, &GRAD_GRAD_V2));

static GRAD_GRAD_V2: Op = GRAD_GRAD
    .renamed("MaxPoolGradGradV2")
    .inputs(GRAD_INPUTS_V2)
    .attrs(ATTRS_V2)
    .gradient(|cx| higher_order(cx, &GRAD_V2));

pub(super) static MAX_POOL_3D: Op =
    MAX_POOL.renamed("MaxPool3D").attrs(ATTRS_3D).gradient(|cx| first_order(cx, &GRAD_3D));

static GRAD_3D: Op = GRAD
    .renamed("MaxPool3DGrad")
    .inputs(&["orig_input: TInput", "orig_output: TInput", "grad: T"])
    .attrs(&[NUMBER, KSIZE, STRIDES, PADDING, FORMAT_3D, Attr::dtype_or("TInput", DTypes::FLOAT, DType::F32)])
    .gradient(|cx| higher_order(cx, &GRAD_GRAD_3D));

static GRAD_GRAD_3D: Op =
    GRAD_GRAD.renamed("MaxPool3DGradGrad").attrs(ATTRS_3D).gradient(|cx| higher_order(cx, &GRAD_3D));

const ARGMAX_ATTRS: &[Attr] = &[
    NUMBER,
    KSIZE,
    STRIDES,
    PADDING,
    Attr::dtype_or("Targmax", DTypes::INDEX, DType::I64),
    Attr::flag("include_batch_in_index", false),
];

pub(super) static WITH_ARGMAX: Op = MAX_POOL
    .renamed("MaxPoolWithArgmax")
    .outputs(&["output: T", "argmax: Targmax"])
    .attrs(ARGMAX_ATTRS)
    .kernel(|setup| {
        let (source, batched) = (WindowSource::new(setup.attrs())?, setup.attr("include_batch_in_index")?);
        let index_dtype = setup.attr("Targmax")?;
        Ok(dispatch!(real, real_dtype(setup.attr("T")?), F => Kernel::new(move |cx| {
            let (workers, window) = (workers(cx), source.get(cx)?);
            require_exact(cx.input(0))?;
            let x = window.layout().read::<F>(&workers, cx.input(0), "the input")?;
            let (pooling, shape) = window.plan(x.shape())?;
            let (y, argmax) = find_maxima::<F>(&workers, &pooling, &x, shape, batched)?;
            cx.output(0, narrowed(&workers, y, cx.input(0).dtype())?);
            cx.output(1, argmax.convert(index_dtype)?);
            Ok(())
        })))
    })
    .lowering_all(lower_pool::maxima_with_indices)
    .gradient(|cx| {
        let node = cx.input(0).apply(&GRAD_WITH_ARGMAX).input(cx.upstream(0)).input(cx.output(1));
        Ok(vec![node.attrs_like(cx.node()).output().into()])
    });

static GRAD_WITH_ARGMAX: Op = Op::new("MaxPoolGradWithArgmax")
    .inputs(&["input: T", "grad: T", "argmax: Targmax"])
    .outputs(&["output: T"])
    .attrs(ARGMAX_ATTRS)
    .shape(unpooled_shape)
    .kernel(argmax_kernel::<false>)
    .lowering(lower_pool::at_indices::<false>);

static GRAD_GRAD_WITH_ARGMAX: Op = GRAD_WITH_ARGMAX
    .renamed("MaxPoolGradGradWithArgmax")
    .shape(pooled_shape)
    .kernel(argmax_kernel::<true>)
    .lowering(lower_pool::at_indices::<true>);

/// Applies a gradient op to the upstream gradient. Inputs of the node from `window_start` on describe the window.
fn apply<'g>(cx: &GradientContext<'g>, op: &'static Op, pooled: Output<'g>, window_start: usize) -> Output<'g> {
    let node = cx.input(0).apply(op).input(pooled).input(cx.upstream(0)).attrs_like(cx.node());
    (window_start..cx.input_count()).fold(node, |node, index| node.input(cx.input(index))).output()
}

fn first_order<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    Ok(vec![apply(cx, op, cx.output(0), 1).into()])
}

fn higher_order<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    let flat = |index| cx.if_wanted(index, || zeros_like(cx.input(index)));
    Ok(vec![flat(0), flat(1), cx.if_wanted(2, || apply(cx, op, cx.input(1), 3))])
}

/// Integers are compared as `f64`, which holds only so many.
fn require_exact(x: &Tensor) -> Result<()> {
    let is_exact = match x.dtype() {
        DType::I64 => x.as_slice::<i64>()?.iter().all(|value| value.unsigned_abs() <= 1 << 53),
        DType::U64 => x.as_slice::<u64>()?.iter().all(|&value| value <= 1 << 53),
        _ => true,
    };
    ensure!(is_exact, Unimplemented, "pooling integers beyond 2^53 is not supported");
    Ok(())
}

fn maxima<F: Real>(cx: &KernelContext<'_>, window: &PoolWindow) -> Result<Tensor> {
    let (workers, layout, input) = (workers(cx), window.layout(), cx.input(0));
    require_exact(input)?;
    let x = layout.read::<F>(&workers, input, "the input")?;
    let (pooling, shape) = window.plan(x.shape())?;
    let mut y = Tensor::for_overwrite(F::DTYPE, shape)?;
    pooling.max::<F>(&workers, x.as_slice()?, y.as_mut_slice()?);
    layout.write(&workers, y, input.dtype())
}

fn find_maxima<F: Real>(
    workers: &dyn Workers,
    pooling: &Pooling,
    x: &Tensor,
    shape: Shape,
    batched: bool,
) -> Result<(Tensor, Tensor)> {
    let (mut y, mut argmax) = (Tensor::for_overwrite(F::DTYPE, &shape)?, Tensor::for_overwrite(DType::I64, shape)?);
    pooling.max_with_argmax::<F>(workers, x.as_slice()?, batched, y.as_mut_slice()?, argmax.as_mut_slice()?);
    Ok((y, argmax))
}

fn route_to_maxima<F: Real>(cx: &KernelContext<'_>, window: &PoolWindow) -> Result<Tensor> {
    let (workers, layout) = (workers(cx), window.layout());
    let x = layout.read::<F>(&workers, cx.input(0), "the input")?;
    let ((pooling, shape), dy) = (window.plan(x.shape())?, layout.read::<F>(&workers, cx.input(2), "the gradient")?);
    require_gradient_shape(dy.shape(), &shape)?;
    require_gradient_shape(cx.input(2).shape(), cx.input(1).shape())?;
    let mut dx = Tensor::for_overwrite(F::DTYPE, x.shape())?;
    pooling.max_gradient::<F>(&workers, x.as_slice()?, dy.as_slice()?, dx.as_mut_slice()?);
    layout.write(&workers, dx, cx.input(2).dtype())
}

fn pick_at_maxima<F: Real>(cx: &KernelContext<'_>, window: &PoolWindow) -> Result<Tensor> {
    let (workers, layout) = (workers(cx), window.layout());
    require_gradient_shape(cx.input(2).shape(), cx.input(0).shape())?;
    let x = layout.read::<F>(&workers, cx.input(0), "the input")?;
    let ((pooling, shape), from) = (window.plan(x.shape())?, layout.read::<F>(&workers, cx.input(2), "the gradient")?);
    let ((mut picked, argmax), from) = (find_maxima::<F>(&workers, &pooling, &x, shape, true)?, from.as_slice::<F>()?);
    for (picked, &index) in picked.as_mut_slice::<F>()?.iter_mut().zip(argmax.as_slice::<i64>()?) {
        *picked = from.get(index as usize).copied().unwrap_or_default();
    }
    layout.write(&workers, picked, cx.input(2).dtype())
}

/// Adds the gradient at the given indices of a zero input, or else (`PICK`) reads it there.
fn argmax_kernel<const PICK: bool>(setup: &KernelSetup<'_>) -> Result<Kernel> {
    let (source, batched) = (WindowSource::new(setup.attrs())?, setup.attr::<bool>("include_batch_in_index")?);
    Ok(Kernel::single(move |cx| {
        let (window, input, gradient) = (source.get(cx)?, cx.input(0), cx.input(1));
        let pooled = window.plan(&window.layout().channels_last(input.shape(), "the input")?)?.1;
        let (from, to) = if PICK { (input.shape(), &pooled) } else { (&pooled, input.shape()) };
        require_gradient_shape(gradient.shape(), from)?;
        ensure!(cx.input(2).shape() == &pooled, InvalidArgument, "argmax must have shape {pooled}");
        let (image_len, pooled_len) =
            (input.shape()[1..].iter().product::<usize>(), pooled[1..].iter().product::<usize>());
        let mut places = cx.input(2).to_i64s()?;
        for (position, place) in places.iter_mut().enumerate() {
            let start = (position / pooled_len * image_len) as i64;
            let (given, range) = (*place, start..start + image_len as i64);
            *place = given.saturating_add(if batched { 0 } else { start });
            ensure!(range.contains(place), InvalidArgument, "argmax {given} lies outside its image");
        }
        let mut output = Tensor::try_zeros(gradient.dtype(), to)?;
        dispatch!(number, gradient.dtype(), T => {
            let (gradient, output) = (gradient.as_slice::<T>()?, output.as_mut_slice::<T>()?);
            for (position, &place) in places.iter().enumerate() {
                let (from, to) = if PICK { (place as usize, position) } else { (position, place as usize) };
                output[to] = output[to].plus(gradient[from]);
            }
        });
        Ok(output)
    }))
}
