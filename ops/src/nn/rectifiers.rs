//! The activations that are made of straight pieces.

use num_traits::AsPrimitive;

use crate::array::zeros_like;
use crate::math::{common_shape, kernel_for, pairwise, unary};
use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&RELU, &RELU_GRAD, &RELU6, &RELU6_GRAD, &LEAKY_RELU, &LEAKY_RELU_GRAD];

const LEAKY_ATTRS: &[Attr] = &[Attr::float_or("alpha", 0.2), Attr::dtype_or("T", DTypes::FLOAT, DType::F32)];

pub(super) static RELU: Op = Op::new("Relu")
    .inputs(&["features: T"])
    .outputs(&["activations: T"])
    .attrs(&[Attr::dtype("T", DTypes::NUMBER)])
    .shape(shapes::unchanged)
    .kernel(|setup| {
        kernel_for!(setup, T: number => {
            // A compiler that sees most values stay as they are overwrites the others with masked stores, which are slow on AMD.
            let one = std::hint::black_box(T::ONE);
            unary(1, move |x: T| rectified(x.times(one)))
        })
    })
    .lowering(|cx| Ok(cx.input(0).max(0)))
    .gradient(|cx| backpropagate(cx, &RELU_GRAD, cx.output(0)));

pub(super) static RELU_GRAD: Op = RELU
    .renamed("ReluGrad")
    .inputs(&["gradients: T", "features: T"])
    .outputs(&["backprops: T"])
    .shape(common_shape)
    .kernel(|setup| kernel_for!(setup, T: number => pairwise(1, |gradient, x: T| gated(gradient, is_positive(x)))))
    .lowering(|cx| Ok(lower_gated(cx.input(0), cx.input(1).gt(0))))
    .gradient(|cx| second_order(cx, &RELU_GRAD));

static RELU6: Op = RELU
    .renamed("Relu6")
    .kernel(|setup| {
        kernel_for!(setup, T: number => {
            let six: T = 6f32.as_();
            unary(1, move |x: T| if x > six { six } else { rectified(x) })
        })
    })
    .lowering(|cx| Ok(cx.input(0).clamp(0, 6)))
    .gradient(|cx| backpropagate(cx, &RELU6_GRAD, cx.output(0)));

static RELU6_GRAD: Op = RELU_GRAD
    .renamed("Relu6Grad")
    .kernel(|setup| {
        kernel_for!(setup, T: number => {
            let six: T = 6f32.as_();
            pairwise(1, move |gradient, x: T| gated(gradient, is_positive(x) & (x < six)))
        })
    })
    .lowering(|cx| Ok(lower_gated(cx.input(0), cx.input(1).gt(0) & cx.input(1).lt(6))))
    .gradient(|cx| second_order(cx, &RELU6_GRAD));

static LEAKY_RELU: Op = RELU
    .renamed("LeakyRelu")
    .attrs(LEAKY_ATTRS)
    .kernel(|setup| {
        kernel_for!(setup, T: float => {
            let slope: T = setup.attr::<f32>("alpha")?.as_();
            unary(1, move |x: T| if is_positive(x) { x } else { x * slope })
        })
    })
    .lowering(|cx| lower_leaky(cx, 0))
    .gradient(|cx| backpropagate(cx, &LEAKY_RELU_GRAD, cx.input(0)));

static LEAKY_RELU_GRAD: Op = RELU_GRAD
    .renamed("LeakyReluGrad")
    .attrs(LEAKY_ATTRS)
    .kernel(|setup| {
        kernel_for!(setup, T: float => {
            let slope: T = setup.attr::<f32>("alpha")?.as_();
            pairwise(1, move |gradient, x: T| if is_positive(x) { gradient } else { gradient * slope })
        })
    })
    .lowering(|cx| lower_leaky(cx, 1))
    .gradient(|cx| second_order(cx, &LEAKY_RELU_GRAD));

#[inline(always)]
fn is_positive<T: Arithmetic>(x: T) -> bool {
    x > T::ZERO
}

/// NaN stays NaN.
#[inline(always)]
fn rectified<T: Arithmetic>(x: T) -> T {
    if x < T::ZERO { T::ZERO } else { x }
}

/// A product, so that a gradient that is not finite shows even where the gate is shut.
#[inline(always)]
fn gated<T: Arithmetic>(gradient: T, is_open: bool) -> T {
    gradient.times(if is_open { T::ONE } else { T::ZERO })
}

/// XLA turns a product with a converted predicate into a selection, which would hide a gradient that is not finite.
fn lower_gated<'b>(gradient: hlo::Value<'b>, is_open: hlo::Value<'b>) -> hlo::Value<'b> {
    is_open.select(gradient, gradient * gradient.like(0))
}

/// The first input, scaled wherever input `gate` is not positive.
fn lower_leaky<'b>(cx: &Lowering<'_, 'b>, gate: usize) -> Result<hlo::Value<'b>> {
    Ok(cx.input(gate).gt(0).select(cx.wide(0), cx.wide(0) * cx.attr::<f32>("alpha")?))
}

/// The gradient of an activation, as its gradient op computes it from `at`: the activation's input or output.
pub(super) fn backpropagate<'g>(cx: &GradientContext<'g>, op: &'static Op, at: Output<'g>) -> Result<Vec<Grad<'g>>> {
    Ok(vec![cx.upstream(0).apply(op).input(at).attrs_like(cx.node()).output().into()])
}

fn second_order<'g>(cx: &GradientContext<'g>, op: &'static Op) -> Result<Vec<Grad<'g>>> {
    let mut gradients = backpropagate(cx, op, cx.input(1))?;
    gradients.push(cx.if_wanted(1, || zeros_like(cx.input(1))));
    Ok(gradients)
}

/// `max(x, 0)`.
#[track_caller]
pub fn relu(x: Output<'_>) -> Output<'_> {
    x.apply(&RELU).output()
}

/// `min(max(x, 0), 6)`.
#[track_caller]
pub fn relu6(x: Output<'_>) -> Output<'_> {
    x.apply(&RELU6).output()
}

/// `x` where it is positive, and `slope * x` elsewhere.
#[track_caller]
pub fn leaky_relu(x: Output<'_>, slope: f32) -> Output<'_> {
    x.apply(&LEAKY_RELU).attr("alpha", slope).output()
}
