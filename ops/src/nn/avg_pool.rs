//! Average pooling.

use super::layout::{FORMAT_2D, FORMAT_3D, Layout};
use super::lower_pool;
use super::pool_window::{PoolWindow, pool_kernel, pooled_shape};
use super::sliding::{PADDING, listed_sizes, require_gradient_shape};
use crate::array::shape;
use crate::support::prelude::*;
use crate::support::reals::Real;

pub(super) static OPS: &[&Op] = &[&AVG_POOL, &AVG_POOL_GRAD, &AVG_POOL_3D, &AVG_POOL_3D_GRAD];

const fn attrs(format: Attr) -> [Attr; 5] {
    [Attr::ints("ksize"), Attr::ints("strides"), PADDING, format, Attr::dtype("T", DTypes::FLOAT)]
}

const ATTRS_2D: &[Attr] = &attrs(FORMAT_2D);
const ATTRS_3D: &[Attr] = &attrs(FORMAT_3D);

pub(super) static AVG_POOL: Op = Op::new("AvgPool")
    .inputs(&["value: T"])
    .outputs(&["output: T"])
    .attrs(ATTRS_2D)
    .shape(pooled_shape)
    .kernel(pool_kernel!(average))
    .lowering(lower_pool::average)
    .gradient(|cx| spread_gradient(cx, &AVG_POOL_GRAD));

static AVG_POOL_GRAD: Op = AVG_POOL
    .renamed("AvgPoolGrad")
    .inputs(&["orig_input_shape: int32", "grad: T"])
    .shape(|cx| Ok(vec![cx.as_shape(0)?.merge(&PartialShape::of_rank(Layout::of(cx.attrs())?.rank))?]))
    .kernel(pool_kernel!(spread))
    .lowering(lower_pool::spread)
    .gradient(|cx| pool_gradient(cx, &AVG_POOL));

pub(super) static AVG_POOL_3D: Op = AVG_POOL
    .renamed("AvgPool3D")
    .inputs(&["input: T"])
    .attrs(ATTRS_3D)
    .gradient(|cx| spread_gradient(cx, &AVG_POOL_3D_GRAD));

static AVG_POOL_3D_GRAD: Op =
    AVG_POOL_GRAD.renamed("AvgPool3DGrad").attrs(ATTRS_3D).gradient(|cx| pool_gradient(cx, &AVG_POOL_3D));

fn spread_gradient<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    Ok(vec![shape(cx.input(0)).apply(op).input(cx.upstream(0)).attrs_like(cx.node()).output().into()])
}

fn pool_gradient<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    Ok(vec![Grad::Absent, cx.upstream(0).apply(op).attrs_like(cx.node()).output().into()])
}

fn average<F: Real>(cx: &KernelContext<'_>, window: &PoolWindow) -> Result<Tensor> {
    let x = window.layout().read::<F>(&workers(cx), cx.input(0), "the input")?;
    let ((pooling, shape), x) = (window.plan(x.shape())?, x.as_slice::<F>()?);
    let y = Tensor::build(shape, |y| pooling.average(&workers(cx), x, y))?;
    window.layout().write(&workers(cx), y, cx.input(0).dtype())
}

fn spread<F: Real>(cx: &KernelContext<'_>, window: &PoolWindow) -> Result<Tensor> {
    let (workers, layout) = (workers(cx), window.layout());
    let sizes = layout.channels_last(&listed_sizes(cx.input(0))?, "orig_input_shape")?;
    let ((pooling, shape), dy) = (window.plan(&sizes)?, layout.read::<F>(&workers, cx.input(1), "the gradient")?);
    require_gradient_shape(dy.shape(), &shape)?;
    let mut dx = Tensor::for_overwrite(F::DTYPE, &sizes[..])?;
    pooling.average_gradient::<F>(&workers, dy.as_slice()?, dx.as_mut_slice()?);
    layout.write(&workers, dx, cx.input(1).dtype())
}
